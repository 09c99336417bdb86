//! What a copy leaves out, so that nothing forgotten is in the target even for a moment.

use std::collections::HashSet;
use std::sync::Arc;

use crate::files::{COPIED_IN, TIDIED};
use crate::forgotten::FORGOTTEN;
use crate::purge::clean_row;
use crate::retention::SWEEP_TIMES;
use crate::scan::{Fields, Table};
use crate::sql::{FromValue, Value};
use crate::{ConversationId, Forgotten, Result, Secret, StoreError, Tenant};

/// The key prefixes of the facts that are not copied here: they are about one store alone, or were copied beforehand.
const OTHER_FACTS: [&str; 4] = [SWEEP_TIMES, TIDIED, COPIED_IN, FORGOTTEN];

pub(super) struct CopyFilter {
    forgotten: Arc<Forgotten>,
    /// Those that are forgotten, or half removed from the source.
    conversations: HashSet<ConversationId>,
    /// Those that no other conversation holds.
    contents: HashSet<Vec<u8>>,
    /// The forgotten ones that the source still has.
    secrets: Option<Secret>,
}

impl CopyFilter {
    pub fn between(from: &Tenant, to: &Tenant) -> Result<CopyFilter> {
        let half_removed = "SELECT id FROM conversations WHERE tenant = $1 AND erased = 1";
        let is_left_out = format!("conversation {}", from.dialect().in_list("$2"));
        let held_alone = format!(
            "SELECT content FROM holds h WHERE tenant = $1 AND {is_left_out}
             AND NOT EXISTS (SELECT 1 FROM holds WHERE tenant = $1 AND content = h.content AND NOT ({is_left_out}))"
        );
        let forgotten = to.forgotten()?;
        let mut conversations = forgotten.conversations.clone();
        conversations.extend(
            from.read(|db| db.column::<ConversationId>(half_removed, params![from.name()]))?,
        );
        let ids: Vec<u64> = conversations.iter().map(|id| id.0).collect();
        let contents = from
            .read(|db| db.column(&held_alone, params![from.name(), ids]))?
            .into_iter()
            .collect();
        Ok(CopyFilter {
            secrets: from.stored_secrets(&forgotten)?,
            forgotten,
            conversations,
            contents,
        })
    }

    /// Fails if the target has forgotten more since this was made.
    pub fn check(&self, newest: &Forgotten) -> Result<()> {
        if newest.facts == self.forgotten.facts {
            Ok(())
        } else {
            Err(StoreError::Busy)
        }
    }

    /// What may be written of a row.
    pub fn apply(&self, table: Table, mut row: Fields) -> Result<Option<Vec<Value<'static>>>> {
        if self.excludes(table, &row) {
            if table.name != Table::CALLS.name {
                return Ok(None);
            }
            // Tokens and dollars stay in the ledger.
            for column in ["request", "view", "extras", "break_diff", "error"] {
                row.set(column, Value::Null);
            }
        }
        if let Some(secrets) = &self.secrets {
            clean_row(table, &mut row, secrets)?;
        }
        Ok(Some(row.values))
    }

    fn excludes(&self, table: Table, row: &Fields) -> bool {
        let is_conversation = |column| {
            let id = row
                .get(column)
                .cloned()
                .and_then(ConversationId::from_value);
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
