//! What a copy leaves out, so that nothing forgotten is in the target even for a moment.

use std::collections::HashSet;
use std::sync::Arc;

use crate::files::{COPIED_IN, TIDIED};
use crate::purge::{FORGOTTEN, clean_row};
use crate::retention::READINGS;
use crate::scan::{Fields, Table};
use crate::sql::{FromValue, Value};
use crate::{ConversationId, Forgotten, Result, Secret, StoreError, Tenant};

/// How the keys start of the facts that are about one store alone, or that are copied beforehand.
const OTHER_FACTS: [&str; 4] = [READINGS, TIDIED, COPIED_IN, FORGOTTEN];

pub(super) struct Sieve {
    forgotten: Arc<Forgotten>,
    /// Those that are forgotten, or half removed from the source.
    conversations: HashSet<ConversationId>,
    /// Those that no other conversation holds.
    contents: HashSet<Vec<u8>>,
    /// The forgotten ones that the source still has.
    secrets: Option<Secret>,
}

impl Sieve {
    pub fn between(from: &Tenant, to: &Tenant) -> Result<Sieve> {
        let half_removed = "SELECT id FROM conversations WHERE tenant = ?1 AND erased = 1";
        let held_alone = "SELECT content FROM holds h
                          WHERE tenant = ?1 AND conversation IN (SELECT value FROM list(?2)) AND NOT EXISTS (
                              SELECT 1 FROM holds WHERE tenant = ?1 AND content = h.content
                              AND conversation NOT IN (SELECT value FROM list(?2)))";
        let forgotten = to.forgotten()?;
        let mut conversations = forgotten.conversations.clone();
        conversations.extend(from.read(|db| db.column::<ConversationId>(half_removed, params![from.name()]))?);
        let ids: Vec<u64> = conversations.iter().map(|id| id.0).collect();
        let contents = from.read(|db| db.column(held_alone, params![from.name(), ids]))?.into_iter().collect();
        Ok(Sieve { secrets: from.stored_secrets(&forgotten)?, forgotten, conversations, contents })
    }

    /// Fails if the target has forgotten more since this was made.
    pub fn check(&self, newest: &Forgotten) -> Result<()> {
        if newest.facts == self.forgotten.facts { Ok(()) } else { Err(StoreError::Busy) }
    }

    /// What may be written of a row.
    pub fn pass(&self, table: Table, mut row: Fields) -> Result<Option<Vec<Value<'static>>>> {
        if self.bars(table, &row) {
            if table.name != Table::CALLS.name {
                return Ok(None);
            }
            // Tokens and dollars stay in the ledger.
            ["request", "view", "extras", "break_diff", "error"]
                .into_iter()
                .for_each(|column| row.set(column, Value::Null));
        }
        if let Some(secrets) = &self.secrets {
            clean_row(table, &mut row, secrets)?;
        }
        Ok(Some(row.values))
    }

    fn bars(&self, table: Table, row: &Fields) -> bool {
        let is_conversation = |column| {
            let id = row.get(column).cloned().and_then(ConversationId::from_value);
            id.is_some_and(|id| self.conversations.contains(&id))
        };
        let is_content = |column| matches!(row.get(column), Some(Value::Blob(name)) if self.contents.contains(&**name));
        match table.name {
            // The row of one that is erased holds no text, and tells the ledger whose calls those were.
            "conversations" => is_conversation("id") && row.get("erased") != Some(&Value::Int(2)),
            "contents" => is_content("name"),
            "files" => is_content("content"),
            "facts" => {
                matches!(row.get("key"), Some(Value::Text(key)) if OTHER_FACTS.iter().any(|start| key.starts_with(start)))
            }
            _ => is_conversation("conversation"),
        }
    }
}
