//! What calls cost, and what longhaul saved.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use longhaul_store::reports::{Group, Grouping, Period, Quota};
use longhaul_store::{ConversationId, Purpose, Sums, Tenant};
use serde::Serialize;

use super::breaks::Breaks;
use super::causes::{BestChange, Causes, Share};
use super::holdout::Holdout;
use super::quota::{Account, Estimate, Subscriptions};
use super::{ReportInputs, Result};

/// Dollars are those of the priced calls.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Bill {
    pub calls: u64,
    pub unpriced_calls: i64,
    pub estimated_calls: u64,
    /// The agent's calls and all of longhaul's own together.
    pub total_usd: f64,
    pub agent_usd: f64,
    pub summary_calls: u64,
    pub summary_usd: f64,
    pub keep_warm_calls: u64,
    pub keep_warm_usd: f64,
    /// Those of `quiz` and `doctor --live`.
    pub check_calls: u64,
    pub check_usd: f64,
    /// Those of the agent's calls that came from logs, and so saved nothing.
    pub imported_calls: u64,
    pub imported_usd: f64,
    pub causes: Causes,
    /// The misses that keep-warm calls avoided, less their cost.
    pub keep_warm_net_usd: f64,
    /// The same for the time when it was off, had it been on.
    pub keep_warm_forgone_usd: f64,
    /// What the harness alone would have paid, with its own caching and compaction. It is the low end of a
    /// range, and so is the saving.
    pub direct_estimate_usd: f64,
    pub net_saving_usd: f64,
    pub direct_estimate_at_most_usd: f64,
    pub net_saving_at_most_usd: f64,
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    /// `None` where no provider gave cache figures.
    pub hit_rate: Option<f64>,
    pub cuts: u64,
    pub breaks: u64,
    pub break_usd: f64,
}

/// Sums on their way to a [`Bill`].
#[derive(Clone, Copy, Default)]
pub struct Tally {
    all: Sums,
    agent: Sums,
    summaries: Sums,
    keep_warm: Sums,
    compactions: Sums,
    checks: Sums,
}

impl Tally {
    pub fn add(&mut self, group: &Group) {
        self.all += group.sums;
        *match group.purpose {
            Purpose::Step | Purpose::Side => &mut self.agent,
            Purpose::Compaction => &mut self.compactions,
            Purpose::Check => &mut self.checks,
            Purpose::Summary => &mut self.summaries,
            Purpose::KeepWarm => &mut self.keep_warm,
        } += group.sums;
    }

    pub fn bill(&self) -> Bill {
        let Tally {
            all,
            agent,
            summaries,
            keep_warm,
            compactions,
            checks,
        } = self;
        Bill {
            calls: all.calls,
            unpriced_calls: all.unpriced_calls,
            estimated_calls: all.estimated_calls,
            total_usd: all.usd.dollars(),
            agent_usd: (agent.usd + compactions.usd).dollars(),
            summary_calls: summaries.calls,
            summary_usd: summaries.usd.dollars(),
            keep_warm_calls: keep_warm.calls,
            keep_warm_usd: keep_warm.usd.dollars(),
            keep_warm_net_usd: (all.keep_warm_saved_usd - keep_warm.usd).dollars(),
            keep_warm_forgone_usd: all.keep_warm_forgone_usd.dollars(),
            direct_estimate_usd: all.direct_usd.dollars(),
            net_saving_usd: (all.direct_usd - all.usd).dollars(),
            direct_estimate_at_most_usd: (all.direct_usd + all.doubt_usd).dollars(),
            net_saving_at_most_usd: (all.direct_usd + all.doubt_usd - all.usd).dollars(),
            check_calls: checks.calls,
            check_usd: checks.usd.dollars(),
            imported_calls: all.imported_calls,
            imported_usd: all.imported_usd.dollars(),
            causes: Causes::of(
                agent,
                compactions.usd,
                summaries.usd + keep_warm.usd + checks.usd,
            ),
            input_tokens: all.input,
            cache_read_tokens: all.cache_read,
            cache_write_tokens: all.cache_write,
            output_tokens: all.output,
            hit_rate: all.hit_rate(),
            cuts: all.cuts,
            breaks: all.breaks,
            break_usd: all.break_usd.dollars(),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Cost {
    /// Leaves out calls on a subscription.
    #[serde(flatten)]
    pub spend: Bill,
    /// API-equivalent dollars, not spend.
    pub subscription: Bill,
    pub quotas: Vec<Quota>,
    pub by: Grouping,
    /// Days in order; anything else dearest first.
    pub rows: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    /// Empty for calls that have no project, or no conversation.
    pub key: String,
    /// A conversation's title.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The conversation was forgotten or has expired.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub forgotten: bool,
    pub subscription: bool,
    #[serde(flatten)]
    pub bill: Bill,
}

/// All that `longhaul cost` tells.
#[derive(Serialize)]
pub struct CostReport {
    #[serde(flatten)]
    pub cost: Cost,
    /// For the spend, and for the use of subscriptions.
    pub by_cause: Vec<Share>,
    pub subscription_by_cause: Vec<Share>,
    pub best_change: Option<BestChange>,
    pub subscription_best_change: Option<BestChange>,
    /// Where each subscription's meters stand now, whatever the period.
    pub accounts: Vec<Account>,
    pub quota_estimates: Vec<Estimate>,
    /// The newest trial, whole, whatever the period.
    pub holdout: Option<Holdout>,
}

impl CostReport {
    pub fn of(
        tenant: &Tenant,
        inputs: ReportInputs,
        by: Grouping,
        period: Period,
    ) -> Result<CostReport> {
        let (cost, subscriptions) = (
            Cost::of(tenant, by, period)?,
            Subscriptions::of(tenant, inputs)?,
        );
        let quota_estimates = if cost.subscription.calls > 0 {
            subscriptions.in_period(period)?
        } else {
            Vec::new()
        };
        let mut accounts = subscriptions.accounts;
        accounts
            .retain(|account| account.current().next().is_some() || cost.subscription.calls > 0);
        let breaks = Breaks::of(tenant, inputs, None, period)?;
        let best_change = BestChange::of(&cost.spend, false, &breaks)?;
        let subscription_best_change = BestChange::of(&cost.subscription, true, &breaks)?;
        Ok(CostReport {
            by_cause: Share::all_of(&cost.spend),
            subscription_by_cause: Share::all_of(&cost.subscription),
            cost,
            best_change,
            subscription_best_change,
            accounts,
            quota_estimates,
            holdout: Holdout::of(tenant, inputs)?,
        })
    }
}

impl Cost {
    pub fn of(tenant: &Tenant, by: Grouping, period: Period) -> Result<Cost> {
        let mut cost = Cost::from_groups(by, &tenant.sums_by(by, period, &TimeZone::system())?);
        if cost.subscription.calls > 0 {
            cost.quotas = tenant.quotas()?;
        }
        if by == Grouping::Conversation {
            let id = |row: &Row| row.key.parse::<ConversationId>().ok();
            let ids: Vec<_> = cost.rows.iter().filter_map(id).collect();
            let (titles, erased) = (tenant.titles(&ids)?, tenant.erased_among(&ids)?);
            for row in &mut cost.rows {
                row.title = id(row).and_then(|id| titles.get(&id).cloned());
                row.forgotten = id(row).is_some_and(|id| erased.contains(&id));
            }
        }
        Ok(cost)
    }

    pub fn from_groups(by: Grouping, groups: &[Group]) -> Cost {
        let (mut totals, mut tallies) = ([Tally::default(); 2], BTreeMap::<_, Tally>::new());
        for group in groups {
            totals[usize::from(group.subscription)].add(group);
            tallies
                .entry((group.key.as_str(), group.subscription))
                .or_default()
                .add(group);
        }
        let row = |(&(key, subscription), tally): (&(&str, bool), &Tally)| Row {
            key: key.to_owned(),
            title: None,
            forgotten: false,
            subscription,
            bill: tally.bill(),
        };
        let mut rows: Vec<Row> = tallies.iter().map(row).collect();
        if by != Grouping::Day {
            rows.sort_by(|a, b| b.bill.total_usd.total_cmp(&a.bill.total_usd));
        }
        Cost {
            spend: totals[0].bill(),
            subscription: totals[1].bill(),
            quotas: Vec::new(),
            by,
            rows,
        }
    }
}
