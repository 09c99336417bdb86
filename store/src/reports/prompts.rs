//! How large prompts were, beside those of the direct run.

use std::collections::BTreeMap;

use longhaul_providers::Usage;

use super::Period;
use crate::ledger::read_usage;
use crate::{ConversationId, Result, Tenant};

/// The prompt tokens of some of the agent's answered steps, added up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PromptSizes {
    pub calls: u64,
    pub forwarded: f64,
    pub direct: f64,
}

impl Tenant {
    /// By conversation, for at most `limit` of the period's newest steps through the proxy.
    pub fn prompt_sizes(
        &self,
        period: Period,
        limit: u32,
    ) -> Result<BTreeMap<ConversationId, PromptSizes>> {
        let select = "SELECT conversation, input, cache_read, cache_write, cache_write_long, output, direct FROM calls
                      WHERE tenant = $1 AND at >= $2 AND at < $3 AND purpose = 'step' AND status = 200
                      AND conversation IS NOT NULL AND logged_as IS DISTINCT FROM id
                      ORDER BY at DESC, serial DESC LIMIT $4";
        let mut by_conversation = BTreeMap::<_, PromptSizes>::new();
        for mut row in
            self.read(|db| db.query(select, params![self.name(), period.from, period.to, limit]))?
        {
            let id = row.take()?;
            let usage = read_usage(&mut row)?;
            let direct = row.json::<Vec<Usage>>()?;
            // Any direct call before the last is the harness's own compaction.
            let Some((usage, direct)) = usage.zip(direct.last()) else {
                continue;
            };
            let sizes = by_conversation.entry(id).or_default();
            sizes.calls += 1;
            sizes.forwarded += usage.prompt() as f64;
            sizes.direct += direct.prompt() as f64;
        }
        Ok(by_conversation)
    }
}
