//! What longhaul has done to the agent's memory.

use longhaul_providers::Seconds;
use serde::{Deserialize, Serialize};

use crate::sql::Row;
use crate::{ConversationId, CutKind, Result, Tenant};

/// How many outputs of a conversation were spilled, and how many cuts of each kind it had.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub conversation: ConversationId,
    pub spilled: u64,
    pub pruned: u64,
    pub compacted: u64,
    pub restored: u64,
}

impl Tenant {
    /// For each conversation that a `longhaul run` has changed, in the order of their first changes.
    pub fn changes_in_run(&self, run: &str) -> Result<Vec<Changes>> {
        let select = "SELECT conversation, SUM(spilled), COUNT(*) FILTER (WHERE cut = 'pruned'),
                             COUNT(*) FILTER (WHERE cut = 'compacted'), COUNT(*) FILTER (WHERE cut = 'restored')
                      FROM calls WHERE tenant = $1 AND run = $2 AND conversation IS NOT NULL
                      AND (spilled > 0 OR cut IS NOT NULL) GROUP BY conversation ORDER BY MIN(at)";
        let read = |row: &mut Row| {
            let conversation = row.take()?;
            let spilled = row.take()?;
            Ok(Changes {
                conversation,
                spilled,
                pruned: row.take()?,
                compacted: row.take()?,
                restored: row.take()?,
            })
        };
        self.read(|db| db.rows(select, params![self.name(), run], read))
    }

    /// When the harness last compacted the conversation by itself, and when we last told it to.
    pub fn last_harness_compaction(
        &self,
        conversation: ConversationId,
    ) -> Result<[Option<Seconds>; 2]> {
        let select = "SELECT (SELECT MAX(at) FROM calls WHERE tenant = $1 AND conversation = $2
                              AND status = 200 AND (follows_compaction = 1 OR purpose = 'compaction')),
                             (SELECT MAX(at) FROM notices WHERE tenant = $1 AND conversation = $2 AND kind = 'handed_back')";
        let read = |row: &mut Row| Ok([row.take()?, row.take()?]);
        Ok(self
            .read(|db| db.row(select, params![self.name(), conversation], read))?
            .unwrap_or_default())
    }

    /// The newest cut, or else the newest spill, which has no kind.
    pub fn last_change(
        &self,
        conversation: ConversationId,
    ) -> Result<Option<(Option<CutKind>, Seconds)>> {
        let select = "SELECT cut, at FROM calls WHERE tenant = $1 AND conversation = $2
                      AND (spilled > 0 OR cut IS NOT NULL) ORDER BY cut IS NULL, at DESC, serial DESC LIMIT 1";
        self.read(|db| {
            db.row(select, params![self.name(), conversation], |row| {
                Ok((row.take()?, row.take()?))
            })
        })
    }
}
