//! The present state of a conversation, apart from its steps.

use crate::conversations::{self, CONVERSATION_COLUMNS};
use crate::sql::Row;
use crate::{Controls, Conversation, ConversationId, Result, Stamp, Tenant};

#[derive(Clone, Debug)]
pub struct ConversationState {
    /// `None` if it is not stored yet.
    pub conversation: Option<Conversation>,
    /// It was forgotten or has expired.
    pub is_erased: bool,
    pub controls: Controls,
    /// See [`Tenant::update_steering`].
    pub steering: Option<String>,
    /// The newest usable summary, as JSON.
    pub summary: Option<String>,
    /// What longhaul's own calls for it have cost.
    pub own_usd: f64,
    /// Goes up whenever stored text is purged or deleted, so that every process knows to drop its caches.
    pub generation: u64,
}

impl Tenant {
    pub fn conversation_state(&self, id: ConversationId) -> Result<ConversationState> {
        let select = format!(
            "SELECT t.generation,
                    (SELECT controls FROM controls WHERE tenant = $1 AND conversation = $2),
                    (SELECT steering FROM controls WHERE tenant = $1 AND conversation = $2),
                    (SELECT summary FROM summaries WHERE tenant = $1 AND conversation = $2 AND summary IS NOT NULL
                     ORDER BY number DESC LIMIT 1),
                    (SELECT SUM(usd) FROM conversation_sums
                     WHERE tenant = $1 AND conversation = $2 AND purpose IN ('summary', 'keep_warm')),
                    c.erased, {CONVERSATION_COLUMNS}
             FROM tenants t LEFT JOIN conversations c ON c.tenant = $1 AND c.id = $2 WHERE t.name = $1"
        );
        let read = |row: &mut Row| {
            let generation = row.take()?;
            let controls = row.json_or_default()?;
            let steering = row.take()?;
            let summary = row.take()?;
            let own_usd = row.or_default::<longhaul_providers::Usd>()?.dollars();
            let erased = row.take::<Option<i64>>()?;
            let conversation = erased.map(|_| conversations::read(row)).transpose()?;
            Ok(ConversationState {
                conversation,
                is_erased: erased > Some(0),
                controls,
                steering,
                summary,
                own_usd,
                generation,
            })
        };
        let state = self.read_urgently(|db| db.row(&select, params![self.name(), id], read))?;
        state.ok_or_else(|| crate::StoreError::Corrupt(format!("tenant {} has gone", self.name())))
    }

    /// The newest conversation with these hints, side conversations and imported ones apart.
    pub fn conversation_of_session(
        &self,
        session: &str,
        agent: Option<&str>,
    ) -> Result<Option<Conversation>> {
        let select = format!(
            "SELECT {CONVERSATION_COLUMNS} FROM conversations c
             WHERE tenant = $1 AND session = $2 AND agent IS NOT DISTINCT FROM $3 AND side + erased = 0 AND id <> $4
             ORDER BY active_at DESC LIMIT 1"
        );
        let imported = ConversationId::of_logged(session, agent);
        self.read_urgently(|db| {
            db.row(
                &select,
                params![self.name(), session, agent, imported],
                conversations::read,
            )
        })
    }

    /// Those that were active last in this folder, or in no known one. Side conversations are left out.
    pub fn conversations_in(
        &self,
        project: Option<&str>,
        limit: usize,
    ) -> Result<Vec<ConversationId>> {
        let select = "SELECT id FROM conversations WHERE tenant = $1 AND erased = 0 AND side = 0
                      AND project IS NOT DISTINCT FROM $2 ORDER BY active_at DESC LIMIT $3";
        self.read_urgently(|db| db.column(select, params![self.name(), project, limit]))
    }

    /// Tells whether what was read earlier still holds, without a query. `None` where that cannot be told.
    pub fn stamp(&self) -> Option<Stamp> {
        if self.shared {
            None
        } else {
            self.database.stamp()
        }
    }
}
