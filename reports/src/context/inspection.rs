//! All that is known of one call.

use std::collections::BTreeSet;

use longhaul_engine::Rebuilt;
use longhaul_store::reports::Period;
use longhaul_store::{Call, Tenant};
use longhaul_strategies::harm::Harm;
use serde::Serialize;

use super::breakdown::ContextBreakdown;
use super::view::CallView;
use crate::breaks::Breaks;
use crate::call_facts::CallFacts;
use crate::checkpoints::{Summaries, SummaryCheck};
use crate::{ReportInputs, Result, conversation};

/// One call, with its context where the request is stored.
#[derive(Serialize)]
pub struct Inspection {
    pub number: u64,
    #[serde(flatten)]
    pub call: CallFacts,
    /// How the summary in its checkpoint was judged.
    pub summary: Option<SummaryCheck>,
    pub context: Option<ContextBreakdown>,
    /// What the agent has had to do again in the whole conversation so far.
    pub harm: Harm,
}

impl Inspection {
    pub fn of(
        tenant: &Tenant,
        inputs: ReportInputs,
        call: &Call,
        rebuilt: Option<&Rebuilt>,
    ) -> Result<Inspection> {
        let mut pins = BTreeSet::new();
        let mut harm = Harm::default();
        if let Some(id) = call.conversation {
            pins = conversation::controls(tenant, id)?.pins;
            harm = conversation::harm(tenant, id)?;
        }
        let context =
            rebuilt.map(|rebuilt| ContextBreakdown::of(&CallView::new(call, rebuilt), &pins));
        let cache_break = Breaks::of(tenant, inputs, call.conversation, Period::ALL)?.at(call);
        let summary = match rebuilt.and_then(|rebuilt| rebuilt.view.checkpoint.as_ref()) {
            Some(checkpoint) => {
                Some(Summaries::of(tenant, call.conversation)?.check_of(checkpoint))
            }
            None => None,
        };
        Ok(Inspection {
            number: tenant.call_number(call.id)?,
            call: CallFacts {
                cache_break,
                ..call.into()
            },
            summary,
            context,
            harm,
        })
    }
}
