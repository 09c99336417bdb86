//! Conversations and their controls.

use std::collections::HashMap;

use crate::ids::next_serial;
use crate::sql::{Insert, Intent, Json, Row, next_version};
use crate::{Controls, Conversation, ConversationId, Forgotten, Result, Tenant};

/// What [`read`] reads, from `conversations c`.
pub(crate) const CONVERSATION_COLUMNS: &str =
    "c.id, c.parent, c.title, c.harness, c.project, c.session, c.agent, c.run,
    c.side, c.head, c.started_at, c.active_at";

pub(crate) fn read(row: &mut Row) -> Result<Conversation> {
    Ok(Conversation {
        id: row.take()?,
        parent: row.take()?,
        title: row.take()?,
        harness: row.take()?,
        project: row.take()?,
        session: row.take()?,
        agent: row.take()?,
        run: row.take()?,
        side: row.take()?,
        head: row.take()?,
        started_at: row.take()?,
        active_at: row.take()?,
    })
}

/// Stores each, at most once, and returns the id and project of those that it changes. It marks those for the search
/// index. When a secret has been purged, a stored title stays, since the caller's may be from before that.
pub(crate) fn upsert<'a>(
    tenant: &str,
    conversations: impl IntoIterator<Item = &'a Conversation>,
    forgotten: &Forgotten,
) -> Insert {
    let title = if forgotten.has_secrets() {
        "CASE WHEN conversations.erased = 0 THEN conversations.title ELSE excluded.title END"
    } else {
        "excluded.title"
    };
    let ending = format!(
        "ON CONFLICT (tenant, id) DO UPDATE SET title = {title}, parent = excluded.parent, harness = excluded.harness,
             project = excluded.project, session = excluded.session, agent = excluded.agent, run = excluded.run,
             side = excluded.side, head = excluded.head, active_at = excluded.active_at,
             erased = 0, searchable = 0, kept_from = NULL
         WHERE conversations.active_at <= excluded.active_at RETURNING id, project"
    );
    let into = "conversations (tenant, id, parent, title, harness, project, session, agent, run, side, head,
                               started_at, active_at)";
    let mut upsert = Insert::new(into, &ending);
    for conversation in conversations {
        let title = forgotten.clean_text(&conversation.title);
        upsert.add(params![
            tenant,
            conversation.id,
            conversation.parent,
            title,
            conversation.harness,
            conversation.project,
            conversation.session,
            conversation.agent,
            conversation.run,
            conversation.side,
            conversation.head,
            conversation.started_at,
            conversation.active_at,
        ]);
    }
    upsert
}

impl Tenant {
    /// Changes a conversation's controls in one transaction, and returns the result.
    pub fn update_controls(
        &self,
        id: ConversationId,
        change: impl FnOnce(&mut Controls),
    ) -> Result<Controls> {
        self.transaction(Intent::Background, |db| {
            // The update changes nothing, but locks the row.
            let lock = "INSERT INTO controls (tenant, conversation, controls) VALUES ($1, $2, '{}')
                        ON CONFLICT (tenant, conversation) DO UPDATE SET controls = controls.controls RETURNING controls";
            let mut controls = db.row(lock, params![self.name(), id], Row::json)?.unwrap_or_default();
            change(&mut controls);
            self.database.outdate_stamps();
            let update = format!(
            "UPDATE controls SET controls = $3, controls_version = {}
                 WHERE tenant = $1 AND conversation = $2", next_version("controls_version", "$4"));
            db.execute(&update, params![self.name(), id, Json(&controls), next_serial()])?;
            Ok(controls)
        })
    }

    /// The agent's conversations in this `longhaul run` that have had an answer, oldest first.
    pub fn answered_in_run(&self, run: &str) -> Result<Vec<Conversation>> {
        let select = format!(
            "SELECT {CONVERSATION_COLUMNS} FROM conversations c WHERE tenant = $1 AND side = 0 AND agent IS NULL
             AND id IN
             (SELECT conversation FROM calls WHERE tenant = $1 AND run = $2 AND status = 200) ORDER BY started_at"
        );
        self.read(|db| db.rows(&select, params![self.name(), run], read))
    }

    /// These conversations, and all whose past one of them began with.
    pub fn with_origins(&self, mut ids: Vec<ConversationId>) -> Result<Vec<ConversationId>> {
        let select = "SELECT conversation, controls FROM controls WHERE tenant = $1 AND controls LIKE '%carried_from%'";
        let read = |row: &mut Row| Ok((row.take()?, row.take::<Json<Controls>>()?.0.carried_from));
        let mut origins = HashMap::<ConversationId, _>::from_iter(
            self.read(|db| db.rows(select, params![self.name()], read))?,
        );
        let mut next = 0;
        while let Some(id) = ids.get(next) {
            ids.extend(origins.remove(id).flatten());
            next += 1;
        }
        Ok(ids)
    }
}
