//! What `longhaul run` prints when the harness exits.

use std::fmt;

use longhaul_store::{RunTotals, Sums, Tenant};
use longhaul_strategies::words::dollars;
use serde::{Deserialize, Serialize};

use crate::cli::output::counted;
use crate::reports::quota::Subscriptions;
use crate::reports::{Result, Viewpoint};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RunReport {
    pub calls: u64,
    unpriced_calls: u64,
    spend: Option<Bill>,
    subscription: Option<Bill>,
    hit_rate: Option<f64>,
    spilled: u64,
    cuts: u64,
    /// The ids of conversations that no longer fit the window without longhaul.
    pub outgrown: Vec<String>,
    /// For a subscription, in words: what the run used and saved, and each meter.
    #[serde(default)]
    pub quota: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Bill {
    usd: f64,
    direct_usd: f64,
}

impl RunReport {
    pub fn of(tenant: &Tenant, viewpoint: Viewpoint, run: &str) -> Result<RunReport> {
        let (mut report, subscriptions) =
            (RunReport::from(tenant.run_totals(run)?), Subscriptions::of(tenant, viewpoint)?);
        for estimate in subscriptions.in_run(run)? {
            report.quota.push(format!("estimated quota: {}", estimate.in_words()));
            let meters = subscriptions.account(&estimate.upstream).into_iter().flat_map(|account| &account.meters);
            report.quota.extend(meters.map(|meter| meter.in_words(viewpoint.now)));
        }
        Ok(report)
    }
}

impl From<RunTotals> for RunReport {
    fn from(totals: RunTotals) -> RunReport {
        let bill = |sums: Sums| {
            (sums.calls as i64 > sums.unpriced_calls).then_some(Bill { usd: sums.usd, direct_usd: sums.direct_usd })
        };
        let mut all = totals.spend;
        all += totals.subscription;
        RunReport {
            calls: all.calls,
            unpriced_calls: all.unpriced_calls.max(0) as u64,
            spend: bill(totals.spend),
            subscription: bill(totals.subscription),
            hit_rate: all.hit_rate(),
            spilled: all.spilled,
            cuts: all.cuts,
            outgrown: totals.outgrown.iter().map(ToString::to_string).collect(),
            quota: Vec::new(),
        }
    }
}

impl Bill {
    fn describe(&self) -> String {
        let saving = self.direct_usd - self.usd;
        let share = if self.direct_usd > 0.0 { (100.0 * saving / self.direct_usd).round() as i64 } else { 0 };
        format!("{}, estimated net saving {} ({share}%)", dollars(self.usd), dollars(saving))
    }
}

impl fmt::Display for RunReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut parts = vec![counted(self.calls, "call")];
        parts.extend(self.spend.as_ref().map(Bill::describe));
        let equivalent = |bill: &Bill| format!("{} API-equivalent on a subscription", dollars(bill.usd));
        parts.extend(self.subscription.as_ref().map(equivalent));
        parts.extend((self.unpriced_calls > 0).then(|| format!("{} of unknown cost", self.unpriced_calls)));
        parts
            .push(self.hit_rate.map_or("cache hits unknown".into(), |rate| format!("{:.0}% cache hits", 100.0 * rate)));
        parts.extend([format!("{} spilled", counted(self.spilled, "output")), counted(self.cuts, "cut")]);
        f.write_str(&parts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_is_negative_and_a_subscription_is_not_spend() {
        let spend =
            Sums { calls: 3, usd: 1.5, direct_usd: 1.2, cache_read: 9, cache_reported: 10, cuts: 1, ..Sums::default() };
        let subscription = Sums { calls: 1, usd: 0.01, direct_usd: 0.04, ..Sums::default() };
        assert_eq!(
            RunReport::from(RunTotals { spend, subscription, outgrown: Vec::new() }).to_string(),
            "4 calls, $1.50, estimated net saving -$0.30 (-25%), \
             $0.0100 API-equivalent on a subscription, \
             90% cache hits, 0 outputs spilled, 1 cut"
        );
    }

    #[test]
    fn an_unknown_cost_is_not_zero() {
        let spend = Sums { calls: 2, unpriced_calls: 2, ..Sums::default() };
        let line = RunReport::from(RunTotals { spend, ..RunTotals::default() }).to_string();
        assert_eq!(line, "2 calls, 2 of unknown cost, cache hits unknown, 0 outputs spilled, 0 cuts");
    }
}
