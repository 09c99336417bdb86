//! Finding and listing conversations as a person thinks of them.

use std::collections::HashMap;

use longhaul_providers::Seconds;

use super::owner;
use crate::conversations::{conversation_columns, read};
use crate::rollups::sum_columns;
use crate::sql::Db;
use crate::{Conversation, ConversationId, ConversationRow, Result, Sums, Tenant};

/// A title call comes at most this many seconds before its conversation's first.
const TITLE_LEAD: f64 = 600.0;

macro_rules! select_kept {
    ($rest:literal) => {
        concat!("SELECT ", conversation_columns!(), " FROM conversations c WHERE tenant = ?1 AND erased = 0 ", $rest)
    };
}

impl Tenant {
    /// A few of the conversations whose ids start with these hex digits.
    pub fn conversations_starting(&self, prefix: &str) -> Result<Vec<Conversation>> {
        let [first, last] = [format!("{prefix:0<16}"), format!("{prefix:f<16}")].map(|id| id.parse::<ConversationId>());
        let (Ok(first), Ok(last)) = (first, last) else { return Ok(Vec::new()) };
        let select = select_kept!("AND id >= ?2 AND id <= ?3 LIMIT 5");
        self.read(|db| db.rows(select, params![self.name(), first, last], read))
    }

    /// A few of the conversations whose harness's own id starts so, newest first. A sub-agent goes by its own id, and
    /// not by the session's.
    pub fn conversations_known_as(&self, start: &str) -> Result<Vec<Conversation>> {
        let select = select_kept!(
            "AND side = 0 AND substr(COALESCE(agent, session), 1, length(?2)) = ?2 ORDER BY active_at DESC LIMIT 50"
        );
        self.read(|db| db.rows(select, params![self.name(), start], read))
    }

    /// The conversation that a `longhaul run` carried last, if that was after this time.
    pub fn conversation_of_run(&self, run: &str, after: Seconds) -> Result<Option<Conversation>> {
        let select = select_kept!(
            "AND active_at >= ?3 AND run = ?2 AND side = 0 AND agent IS NULL ORDER BY active_at DESC LIMIT 1"
        );
        self.read(|db| db.row(select, params![self.name(), run, after], read))
    }

    /// The conversation that was active last. Sub-agents and one-off calls count only where there is nothing else.
    pub fn last_conversation(&self) -> Result<Option<Conversation>> {
        let main = select_kept!("AND side = 0 AND parent IS NULL ORDER BY active_at DESC LIMIT 1");
        let any = select_kept!("ORDER BY active_at DESC LIMIT 1");
        self.read(|db| Ok(db.row(main, params![self.name()], read)?.or(db.row(any, params![self.name()], read)?)))
    }

    /// Newest first. Title and routing calls are either rows of their own, or in the sums of what they served.
    pub fn listed(&self, limit: usize, with_side: bool) -> Result<Vec<ConversationRow>> {
        if with_side {
            return self.conversations(limit);
        }
        let select = select_kept!("AND side = 0 ORDER BY active_at DESC LIMIT ?2");
        self.read(|db| {
            let conversations = db.rows(select, params![self.name(), limit.min(i32::MAX as usize)], read)?;
            self.with_side_calls(db, conversations)
        })
    }

    pub fn conversation_row(&self, conversation: Conversation) -> Result<Option<ConversationRow>> {
        self.read(|db| Ok(self.with_side_calls(db, vec![conversation])?.pop()))
    }

    pub fn titles(&self, ids: &[ConversationId]) -> Result<HashMap<ConversationId, String>> {
        let select = "SELECT id, title FROM conversations WHERE tenant = ?1 AND id IN (SELECT value FROM list(?2))";
        let ids: Vec<u64> = ids.iter().map(|id| id.0).collect();
        let titles = self.read(|db| db.rows(select, params![self.name(), ids], |row| Ok((row.take()?, row.take()?))));
        titles.map(HashMap::from_iter)
    }

    fn with_side_calls(&self, db: &mut Db, conversations: Vec<Conversation>) -> Result<Vec<ConversationRow>> {
        let select = concat!(
            "SELECT ",
            owner!(),
            ", subscription, ",
            sum_columns!(),
            " FROM conversations c JOIN conversation_sums s ON s.tenant = c.tenant AND s.conversation = c.id
              WHERE c.tenant = ?1 AND c.erased = 0 AND c.active_at >= ?2 AND c.side = 1"
        );
        let Some(since) = conversations.iter().map(|row| row.started_at - TITLE_LEAD).reduce(f64::min) else {
            return Ok(Vec::new());
        };
        let mut rows = self.conversation_rows(db, conversations)?;
        let mut by_id: HashMap<_, _> = rows.iter_mut().map(|row| (Some(row.id), row)).collect();
        for mut side in db.query(select, params![self.name(), since])? {
            if let Some(row) = by_id.get_mut(&side.take()?) {
                row.subscription |= side.take::<bool>()?;
                row.sums += Sums::read(&mut side)?;
            }
        }
        Ok(rows)
    }
}
