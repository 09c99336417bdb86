//! What one `longhaul run` adds up to.

use std::collections::BTreeMap;

use longhaul_providers::Seconds;

use crate::ledger::{self, CALL_COLUMNS};
use crate::{ConversationId, Purpose, Result, Sums, Tenant};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunTotals {
    pub spend: Sums,
    pub subscription: Sums,
    /// The conversations whose whole history, at their last step, was larger than the model's window.
    pub outgrown: Vec<ConversationId>,
    /// Times that the harness compacted its own history, and that we told it to.
    pub harness_compactions: u64,
    pub hand_backs: u64,
}

/// A hand-back is no call, so it may come this long before the first call of its run.
const HAND_BACK_LEAD: Seconds = 60.0;

impl Tenant {
    pub fn run_totals(&self, run: &str) -> Result<RunTotals> {
        let select = format!(
            "SELECT {CALL_COLUMNS} FROM calls WHERE tenant = $1 AND run = $2 ORDER BY at, serial"
        );
        let mut totals = RunTotals::default();
        let mut is_outgrown = BTreeMap::new();
        let calls = self.read(|db| db.rows(&select, params![self.name(), run], ledger::read))?;
        let since = calls.first().map_or(0.0, |first| first.at - HAND_BACK_LEAD);
        let hand_backs = "SELECT COUNT(*) FROM notices WHERE tenant = $1 AND kind = 'handed_back' AND at >= $3
                          AND conversation IN (SELECT id FROM conversations WHERE tenant = $1 AND run = $2)";
        totals.hand_backs = self
            .read(|db| db.value(hand_backs, params![self.name(), run, since]))?
            .unwrap_or(0);
        // One compaction shows as one or more calls for its summary, or as the step after it, or as both.
        let mut is_compacting = false;
        for call in calls {
            let is_summary = call.purpose == Purpose::Compaction && call.status == Some(200);
            totals.harness_compactions +=
                u64::from((is_summary || call.follows_compaction) && !is_compacting);
            is_compacting = is_summary || is_compacting && call.purpose != Purpose::Step;
            *(if call.subscription {
                &mut totals.subscription
            } else {
                &mut totals.spend
            }) += Sums::of(&call);
            if let (Purpose::Step, Some(conversation), Some(window)) =
                (call.purpose, call.conversation, call.window)
            {
                is_outgrown.insert(conversation, call.history_tokens > window);
            }
        }
        totals.outgrown = is_outgrown
            .into_iter()
            .filter_map(|(id, is_outgrown)| is_outgrown.then_some(id))
            .collect();
        Ok(totals)
    }
}
