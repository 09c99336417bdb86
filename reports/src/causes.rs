//! Why a period cost what it did, and the one change that would save most.

use std::cmp::Reverse;

use longhaul_providers::Usd;
use serde::Serialize;

use super::Result;
use super::bill::Bill;
use super::breaks::Breaks;

/// Where no figure says how much a change would take off its cause, it is compared at this share.
const ASSUMED_SHARE: f64 = 0.25;

/// One cause's part of a bill.
#[derive(Serialize)]
pub struct CauseShare {
    pub name: &'static str,
    pub usd: Usd,
    pub share: f64,
}

impl CauseShare {
    /// Most expensive first, and none for a bill of nothing.
    pub fn all_of(bill: &Bill) -> Vec<CauseShare> {
        if bill.total_usd <= 0.0 {
            return Vec::new();
        }
        let mut shares = bill.causes.named().map(|(name, usd)| CauseShare {
            name,
            usd,
            share: usd.dollars() / bill.total_usd,
        });
        shares.sort_by_key(|share| Reverse(share.usd));
        shares.into()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct BestChange {
    /// A sentence without its full stop.
    pub advice: String,
    /// What it would have saved in the period.
    pub usd: Usd,
    /// What `usd` assumes, where it was not worked out call by call.
    pub assuming: Option<&'static str>,
}

impl BestChange {
    /// `None` where no change would save anything.
    pub(crate) fn of(
        bill: &Bill,
        subscription: bool,
        breaks: &Breaks,
    ) -> Result<Option<BestChange>> {
        let causes = &bill.causes;
        let known = |advice: &str, usd| BestChange {
            advice: advice.to_owned(),
            usd,
            assuming: None,
        };
        let assumed = |advice, cause: Usd, assuming| BestChange {
            assuming: Some(assuming),
            ..known(advice, cause.times(ASSUMED_SHARE))
        };
        let keep_warm = if breaks.would_keep_warm_pay(subscription) {
            bill.keep_warm_forgone_usd
        } else {
            0.0
        };
        let loss = -(bill.net_saving_at_most_usd + bill.check_usd);
        let mut changes = vec![
            assumed(
                "Keep the context smaller: start a new conversation for a new task, or let `longhaul replay` choose a preset",
                causes.carrying_usd + causes.pauses_usd,
                "a quarter less context",
            ),
            assumed(
                "Lower the reasoning effort, or use a cheaper model",
                causes.output_usd,
                "a quarter less output",
            ),
            assumed(
                "Have the agent read less at a time, or lower spill.above_bytes",
                causes.new_input_usd,
                "a quarter less new input",
            ),
            assumed(
                "Have the agent search less with the provider's tools",
                causes.fees_usd,
                "a quarter fewer uses",
            ),
            known(
                "Turn on --keep-warm, which renews the cache in a pause",
                keep_warm.into(),
            ),
            known(
                "Use --observe: longhaul's edits cost more than they saved",
                loss.into(),
            ),
        ];
        if changes
            .iter()
            .all(|change| change.usd < causes.other_breaks_usd)
        {
            for fault in breaks.advice()? {
                if fault.subscription == subscription && fault.by == "harness" {
                    let usd = fault.usd.unwrap_or_default().min(causes.other_breaks_usd);
                    changes.push(known(&format!("Mend a cache break: {}", fault.advice), usd));
                }
            }
        }
        Ok(changes
            .into_iter()
            .filter(|change| change.usd > Usd::ZERO)
            .max_by_key(|change| change.usd))
    }
}
