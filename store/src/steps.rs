//! The tree of histories: finding a request's place in it, and committing new edits.

use std::collections::HashMap;

use crate::conversations;
use crate::files::NewFiles;
use crate::packing::{pack_state, unpack};
use crate::sql::{Db, Insert, Intent, Row};
use crate::{Commit, ConversationId, Result, Revision, Step, Tenant, ViewId};

/// What [`step`] reads.
const STEP_COLUMNS: &str = "print, loose, anchor, conversation, view, at, state, packed_state";

fn step(row: &mut Row) -> Result<Step> {
    Ok(Step {
        fingerprint: row.take()?,
        loose: row.take()?,
        anchor: row.take()?,
        conversation: row.take()?,
        view: row.take()?,
        at: row.take()?,
        state: match (row.take()?, row.take::<Option<Vec<u8>>>()?) {
            (_, Some(packed)) => String::from_utf8_lossy(&unpack(&packed)?).into_owned(),
            (of_format_1, None) => of_format_1,
        },
    })
}

/// For steps that differ in their fingerprints. One that is stored with another view stays as it is.
pub(crate) fn upsert(tenant: &str, steps: &[&Step]) -> Insert {
    let into = "steps (tenant, print, loose, anchor, conversation, view, at, state, packed_state)";
    let ending = "ON CONFLICT (tenant, print) DO UPDATE SET conversation = excluded.conversation, at = excluded.at,
                      state = excluded.state, packed_state = excluded.packed_state
                  WHERE steps.view IS NOT DISTINCT FROM excluded.view";
    let mut upsert = Insert::new(into, ending);
    for Step {
        fingerprint,
        loose,
        anchor,
        conversation,
        view,
        at,
        state,
    } in steps
    {
        upsert.add(params![
            tenant,
            fingerprint,
            loose,
            anchor,
            conversation,
            view,
            at,
            *"",
            pack_state(state.as_bytes())
        ]);
    }
    upsert
}

/// Stores a step, unless one is stored whose view is not `expected`, or that `is_first` rules out.
/// Returns whether it did.
fn put(
    db: &mut Db,
    tenant: &str,
    step: &Step,
    expected: Option<ViewId>,
    is_first: bool,
) -> Result<bool> {
    let upsert = "INSERT INTO steps (tenant, print, loose, anchor, conversation, view, at, state, packed_state)
                  VALUES ($1, $2, $3, $4, $5, $6, $7, '', $8) ON CONFLICT (tenant, print)
                  DO UPDATE SET conversation = $5, view = $6, at = $7, state = '', packed_state = $8
                  WHERE steps.view IS NOT DISTINCT FROM $9 AND $10 = 0";
    let Step {
        fingerprint,
        loose,
        anchor,
        conversation,
        view,
        at,
        state,
    } = step;
    let state = pack_state(state.as_bytes());
    let values = params![
        tenant,
        fingerprint,
        loose,
        anchor,
        conversation,
        view,
        at,
        state,
        expected,
        is_first
    ];
    Ok(db.execute(upsert, values)? > 0)
}

impl Tenant {
    /// The steps with these fingerprints.
    pub fn steps(&self, fingerprints: &[u64]) -> Result<Vec<Step>> {
        let steps = self
            .dialect()
            .rows_by_key("steps", "tenant = $1", "print", "$2");
        let select = format!("SELECT {STEP_COLUMNS} FROM {steps}");
        self.read_urgently(|db| db.rows(&select, params![self.name(), fingerprints], step))
    }

    /// The newest few steps for each loose key or anchor.
    pub fn similar_steps(&self, loose: &[u64], anchors: &[u64]) -> Result<Vec<Step>> {
        let newest_by = |key: &str, list: &str| {
            format!(
                "SELECT print FROM (SELECT print, ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY at DESC) AS place
                                    FROM {}) AS ranked WHERE place <= 4",
                self.dialect().rows_by_key("steps", "tenant = $1", key, list)
            )
        };
        let select = format!(
            "SELECT {STEP_COLUMNS} FROM steps WHERE tenant = $1 AND print IN ({} UNION {})",
            newest_by("loose", "$2"),
            newest_by("anchor", "$3")
        );
        self.read_urgently(|db| db.rows(&select, params![self.name(), loose, anchors], step))
    }

    /// The conversation's newest step, even if another conversation has since taken the same step.
    pub fn newest_step(&self, conversation: ConversationId) -> Result<Option<Step>> {
        let select = format!(
            "SELECT {STEP_COLUMNS} FROM steps
             WHERE tenant = $1 AND print IN (SELECT head FROM conversations WHERE tenant = $1 AND id = $2)"
        );
        self.read_urgently(|db| db.row(&select, params![self.name(), conversation], step))
    }

    /// The revisions that add up to a view, root first. Empty if any of them has been removed.
    pub fn revisions(&self, view: ViewId) -> Result<Vec<Revision>> {
        let select = "WITH RECURSIVE chain (id) AS (
                          SELECT CAST($2 AS BIGINT)
                          UNION SELECT (SELECT parent FROM revisions r WHERE r.tenant = $1 AND r.id = chain.id) FROM chain
                      )
                      SELECT id, parent, conversation, edits FROM revisions
                      WHERE tenant = $1 AND id IN (SELECT id FROM chain)";
        let read = |row: &mut Row| {
            let id = row.take()?;
            Ok((
                id,
                Revision {
                    id,
                    parent: row.take()?,
                    conversation: row.take()?,
                    edits: row.take()?,
                },
            ))
        };
        let mut by_id: HashMap<_, _> = self
            .read_urgently(|db| db.rows(select, params![self.name(), view], read))?
            .into_iter()
            .collect();
        let mut chain = Vec::new();
        let mut next = Some(view);
        while let Some(id) = next {
            let Some(revision) = by_id.remove(&id) else {
                return Ok(Vec::new());
            };
            next = revision.parent;
            chain.push(revision);
        }
        chain.reverse();
        Ok(chain)
    }

    /// One revision, without its ancestors.
    pub fn revision(&self, id: ViewId) -> Result<Option<Revision>> {
        let select =
            "SELECT parent, conversation, edits FROM revisions WHERE tenant = $1 AND id = $2";
        let read = |row: &mut Row| {
            Ok(Revision {
                id,
                parent: row.take()?,
                conversation: row.take()?,
                edits: row.take()?,
            })
        };
        self.read(|db| db.row(select, params![self.name(), id], read))
    }

    /// Adds a step that is new, of a conversation and with a view that are stored, in one statement. If it does not,
    /// [`Tenant::commit`] tells why.
    pub fn add_step(
        &self,
        Step {
            fingerprint,
            loose,
            anchor,
            conversation,
            view,
            at,
            state,
        }: &Step,
    ) -> Result<bool> {
        let insert = format!(
            "INSERT INTO steps (tenant, print, loose, anchor, conversation, view, at, state, packed_state)
             SELECT $1, $2, $3, $4, $5, $6, $7, '', $8 FROM conversations
             WHERE tenant = $1 AND id = $5 AND erased = 0 AND {}
             ON CONFLICT DO NOTHING",
            self.database.backend.may_write()
        );
        let tenant = self.name();
        let state = pack_state(&self.last_forgotten()?.clean(state.as_bytes()));
        let added = self.database.write_alone(
            &insert,
            params![
                tenant,
                fingerprint,
                loose,
                anchor,
                conversation,
                view,
                at,
                state
            ],
        )?;
        Ok(added > 0)
    }

    /// Stores all of a commit, or returns the stored step that wins over it and stores nothing. A commit for a
    /// forgotten conversation gets its own step back.
    pub fn commit(&self, commit: &Commit) -> Result<Option<Step>> {
        let tenant = self.name();
        let files = NewFiles::prepare(self, commit.conversation.id, &commit.files);
        self.transaction(Intent::Urgent, |db| {
            let forgotten = self.forgotten_in(db)?;
            if forgotten.has(commit.conversation.id) {
                return Ok(Some(commit.step.clone()));
            }
            let cleaned = Step {
                state: forgotten.clean_text(&commit.step.state),
                ..commit.step
            };
            if !put(db, tenant, &cleaned, commit.expected, commit.is_first)? {
                return db.row(
                    &format!("SELECT {STEP_COLUMNS} FROM steps WHERE tenant = $1 AND print = $2"),
                    params![tenant, commit.step.fingerprint],
                    step,
                );
            }
            db.insert(&[conversations::upsert(
                tenant,
                [&commit.conversation],
                &forgotten,
            )])?;
            if let Some(Revision {
                id,
                parent,
                conversation,
                edits,
            }) = &commit.revision
            {
                let insert = "INSERT INTO revisions (tenant, id, parent, conversation, edits)
                              VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
                let edits = forgotten.clean_text(edits);
                db.execute(insert, params![tenant, id, parent, conversation, edits])?;
            }
            files.store(db, &forgotten)?;
            Ok(None)
        })
    }
}
