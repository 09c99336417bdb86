//! Conversations that carry another on.

use std::collections::HashMap;

use crate::conversations::{conversation_columns, read};
use crate::sql::{Json, Row};
use crate::{Controls, Conversation, ConversationId, Result, Tenant};

impl Tenant {
    /// The agent's conversations in this `longhaul run` that have had an answer, oldest first.
    pub fn answered_in_run(&self, run: &str) -> Result<Vec<Conversation>> {
        let select = concat!(
            "SELECT ",
            conversation_columns!(),
            " FROM conversations c WHERE tenant = ?1 AND side = 0 AND agent IS NULL AND id IN
              (SELECT conversation FROM calls WHERE tenant = ?1 AND run = ?2 AND status = 200) ORDER BY started_at"
        );
        self.read(|db| db.rows(select, params![self.name(), run], read))
    }

    /// These conversations, and all whose past one of them began with.
    pub fn with_origins(&self, mut ids: Vec<ConversationId>) -> Result<Vec<ConversationId>> {
        let select = "SELECT conversation, controls FROM controls WHERE tenant = ?1 AND controls LIKE '%carried_from%'";
        let read = |row: &mut Row| Ok((row.take()?, row.take::<Json<Controls>>()?.0.carried_from));
        let mut origins =
            HashMap::<ConversationId, _>::from_iter(self.read(|db| db.rows(select, params![self.name()], read))?);
        let mut next = 0;
        while let Some(id) = ids.get(next) {
            ids.extend(origins.remove(id).flatten());
            next += 1;
        }
        Ok(ids)
    }
}
