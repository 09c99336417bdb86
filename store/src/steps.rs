//! The tree of histories: finding a request's place in it, and committing new edits.

use std::collections::HashMap;

use crate::contents::NewContents;
use crate::conversations::{self, conversation_columns};
use crate::sql::{Db, Intent, Json, Row};
use crate::{Commit, ConversationId, Found, Result, Revision, Step, Tenant, ViewId};

/// Selects what `found` reads, for the steps that a condition on `s` picks.
macro_rules! select_found {
    ($($condition:expr),+) => {
        concat!(
            "SELECT s.print, s.loose, s.anchor, s.conversation, s.view, s.at, s.state, ",
            conversation_columns!(),
            ", (SELECT controls FROM controls WHERE tenant = ?1 AND conversation = c.id),
               (SELECT summary FROM summaries WHERE tenant = ?1 AND conversation = c.id AND summary IS NOT NULL
                ORDER BY number DESC LIMIT 1),
               (SELECT generation FROM tenants WHERE name = ?1)
             FROM steps s CROSS JOIN conversations c
             WHERE s.tenant = ?1 AND c.tenant = ?1 AND c.id = s.conversation AND ",
            $($condition),+
        )
    };
}

/// Selects the prints of the newest steps for each value of a key that is not unique.
macro_rules! newest_by {
    ($key:literal, $list:literal) => {
        concat!(
            " UNION SELECT print FROM (SELECT print, ROW_NUMBER() OVER (PARTITION BY ",
            $key,
            " ORDER BY at DESC) AS place FROM steps WHERE tenant = ?1 AND ",
            $key,
            " IN (SELECT value FROM list(",
            $list,
            "))) AS ranked WHERE place <= 4"
        )
    };
}

fn step(row: &mut Row) -> Result<Step> {
    Ok(Step {
        print: row.take()?,
        loose: row.take()?,
        anchor: row.take()?,
        conversation: row.take()?,
        view: row.take()?,
        at: row.take()?,
        state: row.take()?,
    })
}

fn found(row: &mut Row) -> Result<Found> {
    Ok(Found {
        step: step(row)?,
        conversation: conversations::read(row)?,
        controls: row.take::<Option<_>>()?.map(|Json(controls)| controls).unwrap_or_default(),
        summary: row.take()?,
        generation: row.take()?,
    })
}

/// Stores a step, unless one is stored whose view is not `expected`, or that `is_first` rules out.
/// Returns whether it did.
pub(crate) fn put(db: &mut Db, tenant: &str, step: &Step, expected: Option<ViewId>, is_first: bool) -> Result<bool> {
    let upsert = "INSERT INTO steps (tenant, print, loose, anchor, conversation, view, at, state)
                  VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
                  ON CONFLICT (tenant, print) DO UPDATE SET conversation = ?5, view = ?6, at = ?7, state = ?8
                  WHERE steps.view IS NOT DISTINCT FROM ?9 AND ?10 = 0";
    let Step { print, loose, anchor, conversation, view, at, state } = step;
    Ok(db.execute(upsert, params![tenant, print, loose, anchor, conversation, view, at, state, expected, is_first])?
        > 0)
}

impl Tenant {
    /// The steps that match any key: all by print, and the newest few for each loose print or anchor.
    pub fn find(&self, prints: &[u64], loose: &[u64], anchors: &[u64]) -> Result<Vec<Found>> {
        self.database.read_urgently(|db| {
            if loose.is_empty() && anchors.is_empty() {
                let select = select_found!("s.print IN (SELECT value FROM list(?2))");
                return db.rows(select, params![self.name(), prints], found);
            }
            let select = select_found!(
                "s.print IN (SELECT value FROM list(?2)",
                newest_by!("loose", "?3"),
                newest_by!("anchor", "?4"),
                ")"
            );
            db.rows(select, params![self.name(), prints, loose, anchors], found)
        })
    }

    /// The head of the newest conversation with these hints, side conversations apart.
    pub fn find_session(&self, session: &str, agent: Option<&str>) -> Result<Option<Found>> {
        let select = select_found!(
            "s.print = (SELECT head FROM conversations
                        WHERE tenant = ?1 AND session = ?2 AND agent IS NOT DISTINCT FROM ?3 AND side + erased = 0
                        ORDER BY active_at DESC LIMIT 1)"
        );
        self.database.read_urgently(|db| db.row(select, params![self.name(), session, agent], found))
    }

    pub fn find_head(&self, conversation: ConversationId) -> Result<Option<Found>> {
        let select = select_found!("s.print = (SELECT head FROM conversations WHERE tenant = ?1 AND id = ?2)");
        self.database.read_urgently(|db| db.row(select, params![self.name(), conversation], found))
    }

    /// The revisions that add up to a view, root first. Empty if any of them has been removed.
    pub fn revisions(&self, view: ViewId) -> Result<Vec<Revision>> {
        let select = "WITH RECURSIVE chain (id) AS (
                          SELECT CAST(?2 AS BIGINT)
                          UNION SELECT (SELECT parent FROM revisions r WHERE r.tenant = ?1 AND r.id = chain.id) FROM chain
                      )
                      SELECT id, parent, conversation, edits FROM revisions
                      WHERE tenant = ?1 AND id IN (SELECT id FROM chain)";
        let read = |row: &mut Row| {
            let id = row.take()?;
            Ok((id, Revision { id, parent: row.take()?, conversation: row.take()?, edits: row.take()? }))
        };
        let mut by_id: HashMap<_, _> =
            self.database.read_urgently(|db| db.rows(select, params![self.name(), view], read))?.into_iter().collect();
        let mut chain = Vec::new();
        let mut next = Some(view);
        while let Some(id) = next {
            let Some(revision) = by_id.remove(&id) else { return Ok(Vec::new()) };
            next = revision.parent;
            chain.push(revision);
        }
        chain.reverse();
        Ok(chain)
    }

    /// Stores all of a commit, or returns the stored step that wins over it and stores nothing.
    pub fn commit(&self, commit: &Commit) -> Result<Option<Step>> {
        let tenant = self.name();
        let mut contents = NewContents::default();
        let mut files = Vec::new();
        for file in &commit.files {
            let name = self.name_of(&file.content);
            if !contents.hold(name, commit.conversation.id) {
                contents.add(name, &file.content);
            }
            files.push((file.path.to_string_lossy(), name));
        }
        files.sort_unstable();
        self.transaction(Intent::Urgent, |db| {
            if !put(db, tenant, &commit.step, commit.expected, commit.is_first)? {
                let select = "SELECT print, loose, anchor, conversation, view, at, state FROM steps
                              WHERE tenant = ?1 AND print = ?2";
                return db.row(select, params![tenant, commit.step.print], step);
            }
            conversations::put(db, tenant, &commit.conversation)?;
            if let Some(Revision { id, parent, conversation, edits }) = &commit.revision {
                let insert = "INSERT INTO revisions (tenant, id, parent, conversation, edits)
                              VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING";
                db.execute(insert, params![tenant, id, parent, conversation, edits])?;
            }
            contents.store(db, tenant)?;
            for (path, name) in &files {
                let upsert = "INSERT INTO files (tenant, path, content) VALUES (?1, ?2, ?3)
                              ON CONFLICT (tenant, path) DO UPDATE SET content = ?3 WHERE files.content <> ?3";
                db.execute(upsert, params![tenant, **path, name[..]])?;
            }
            Ok(None)
        })
    }
}
