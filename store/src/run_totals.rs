//! What one `longhaul run` adds up to.

use std::collections::BTreeMap;

use crate::ledger::{self, call_columns};
use crate::{ConversationId, Purpose, Result, Sums, Tenant};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunTotals {
    pub spend: Sums,
    pub subscription: Sums,
    /// The conversations whose whole history, at their last step, was larger than the model's window.
    pub outgrown: Vec<ConversationId>,
}

impl Tenant {
    pub fn run_totals(&self, run: &str) -> Result<RunTotals> {
        let select =
            concat!("SELECT ", call_columns!(), " FROM calls WHERE tenant = ?1 AND run = ?2 ORDER BY at, serial");
        let (mut totals, mut is_outgrown) = (RunTotals::default(), BTreeMap::new());
        for call in self.read(|db| db.rows(select, params![self.name(), run], ledger::read))? {
            *(if call.subscription { &mut totals.subscription } else { &mut totals.spend }) += Sums::of(&call);
            if let (Purpose::Step, Some(conversation), Some(window)) = (call.purpose, call.conversation, call.window) {
                is_outgrown.insert(conversation, call.history_tokens > window);
            }
        }
        totals.outgrown = is_outgrown.into_iter().filter_map(|(id, is_outgrown)| is_outgrown.then_some(id)).collect();
        Ok(totals)
    }
}
