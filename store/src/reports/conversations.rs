//! Finding conversations as a person thinks of them.

use std::collections::{HashMap, HashSet};

use longhaul_providers::Seconds;

use crate::conversations::{CONVERSATION_COLUMNS, read};
use crate::sql::Row;
use crate::{Conversation, ConversationId, Result, Tenant};

fn select_kept(rest: &str) -> String {
    format!(
        "SELECT {CONVERSATION_COLUMNS} FROM conversations c WHERE tenant = $1 AND erased = 0 {rest}"
    )
}

impl Tenant {
    /// A few of the conversations whose ids start with these hex digits.
    pub fn conversations_starting(&self, prefix: &str) -> Result<Vec<Conversation>> {
        let [first, last] = [format!("{prefix:0<16}"), format!("{prefix:f<16}")]
            .map(|id| id.parse::<ConversationId>());
        let (Ok(first), Ok(last)) = (first, last) else {
            return Ok(Vec::new());
        };
        let select = select_kept("AND id >= $2 AND id <= $3 LIMIT 5");
        self.read(|db| db.rows(&select, params![self.name(), first, last], read))
    }

    /// A few of the conversations whose harness's own id starts so, newest first. A sub-agent goes by its own id, and
    /// not by the session's.
    pub fn conversations_known_as(&self, start: &str) -> Result<Vec<Conversation>> {
        let select = select_kept(
            "AND side = 0 AND substr(COALESCE(agent, session), 1, length($2)) = $2 ORDER BY active_at DESC LIMIT 50",
        );
        self.read(|db| db.rows(&select, params![self.name(), start], read))
    }

    /// The conversation that a `longhaul run` carried last, if that was after this time.
    pub fn conversation_of_run(&self, run: &str, after: Seconds) -> Result<Option<Conversation>> {
        let select = select_kept(
            "AND active_at >= $3 AND run = $2 AND side = 0 AND agent IS NULL ORDER BY active_at DESC LIMIT 1",
        );
        self.read(|db| db.row(&select, params![self.name(), run, after], read))
    }

    /// The conversation that was active last. Sub-agents and one-off calls count only where there is nothing else.
    pub fn last_conversation(&self) -> Result<Option<Conversation>> {
        let main = select_kept("AND side = 0 AND agent IS NULL ORDER BY active_at DESC LIMIT 1");
        let any = select_kept("ORDER BY active_at DESC LIMIT 1");
        self.read(|db| {
            Ok(db.row(&main, params![self.name()], read)?.or(db.row(
                &any,
                params![self.name()],
                read,
            )?))
        })
    }

    pub fn titles(&self, ids: &[ConversationId]) -> Result<HashMap<ConversationId, String>> {
        let select = format!(
            "SELECT id, title FROM conversations WHERE tenant = $1 AND id {}",
            self.dialect().in_list("$2")
        );
        let ids: Vec<u64> = ids.iter().map(|id| id.0).collect();
        let titles = self.read(|db| {
            db.rows(&select, params![self.name(), ids], |row| {
                Ok((row.take()?, row.take()?))
            })
        });
        titles.map(HashMap::from_iter)
    }

    /// Those of these conversations that were forgotten or have expired.
    pub fn erased_among(&self, ids: &[ConversationId]) -> Result<HashSet<ConversationId>> {
        let select = format!(
            "SELECT id FROM conversations WHERE tenant = $1 AND erased > 0 AND id {}",
            self.dialect().in_list("$2")
        );
        let ids: Vec<u64> = ids.iter().map(|id| id.0).collect();
        self.read(|db| db.column(&select, params![self.name(), ids]))
            .map(HashSet::from_iter)
    }

    /// Every conversation with its parent, the one that was active last first.
    pub fn parentage(
        &self,
        with_side: bool,
    ) -> Result<Vec<(ConversationId, Option<ConversationId>)>> {
        let select =
            "SELECT id, parent FROM conversations WHERE tenant = $1 AND erased = 0 AND side <= $2
                      ORDER BY active_at DESC, id";
        self.read(|db| {
            db.rows(select, params![self.name(), with_side], |row| {
                Ok((row.take()?, row.take()?))
            })
        })
    }

    /// Every conversation with its title, harness, project, session and newest model as one text, newest first.
    pub fn descriptions(&self) -> Result<Vec<(ConversationId, String)>> {
        let select = "SELECT id, title, harness, project, session,
                             (SELECT model FROM calls WHERE tenant = $1 AND conversation = c.id AND purpose = 'step'
                              ORDER BY at DESC, serial DESC LIMIT 1)
                      FROM conversations c WHERE tenant = $1 AND erased = 0 ORDER BY active_at DESC, id";
        let read = |row: &mut Row| {
            let id = row.take()?;
            let facts = (0..5)
                .map(|_| row.or_default())
                .collect::<Result<Vec<String>>>()?;
            Ok((id, facts.join(" ")))
        };
        self.read(|db| db.rows(select, params![self.name()], read))
    }

    /// A conversation's sub-agents and forks, newest first.
    pub fn children(&self, parent: ConversationId) -> Result<Vec<Conversation>> {
        let select = select_kept("AND parent = $2 AND side = 0 ORDER BY started_at DESC, id");
        self.read(|db| db.rows(&select, params![self.name(), parent], read))
    }
}
