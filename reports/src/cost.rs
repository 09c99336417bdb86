//! What calls cost, and what longhaul saved.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use longhaul_store::reports::{Group, Grouping, Period, Quota};
use longhaul_store::{ConversationId, Tenant};
use serde::Serialize;

pub use super::bill::Bill;
use super::bill::SumsByPurpose;
use super::breaks::Breaks;
use super::causes::{BestChange, CauseShare};
use super::holdout::Holdout;
use super::quota::{Account, Estimate, Subscriptions};
use super::{ReportInputs, Result};

#[derive(Debug, Serialize)]
pub struct Cost {
    /// Leaves out calls on a subscription.
    #[serde(flatten)]
    pub spend: Bill,
    /// API-equivalent dollars, not spend.
    pub subscription: Bill,
    pub quotas: Vec<Quota>,
    pub by: Grouping,
    /// Days are in order, and anything else has the most expensive first.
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
    pub by_cause: Vec<CauseShare>,
    pub subscription_by_cause: Vec<CauseShare>,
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
        let cost = Cost::of(tenant, by, period)?;
        let subscriptions = Subscriptions::of(tenant, inputs)?;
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
            by_cause: CauseShare::all_of(&cost.spend),
            subscription_by_cause: CauseShare::all_of(&cost.subscription),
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
            let titles = tenant.titles(&ids)?;
            let erased = tenant.erased_among(&ids)?;
            for row in &mut cost.rows {
                row.title = id(row).and_then(|id| titles.get(&id).cloned());
                row.forgotten = id(row).is_some_and(|id| erased.contains(&id));
            }
        }
        Ok(cost)
    }

    fn from_groups(by: Grouping, groups: &[Group]) -> Cost {
        let mut spend = SumsByPurpose::default();
        let mut subscription = SumsByPurpose::default();
        let mut by_row = BTreeMap::<_, SumsByPurpose>::new();
        for group in groups {
            if group.subscription {
                subscription.add(group);
            } else {
                spend.add(group);
            }
            let key = (group.key.as_str(), group.subscription);
            by_row.entry(key).or_default().add(group);
        }
        let mut rows = Vec::new();
        for ((key, subscription), sums) in by_row {
            rows.push(Row {
                key: key.to_owned(),
                title: None,
                forgotten: false,
                subscription,
                bill: sums.bill(),
            });
        }
        if by != Grouping::Day {
            rows.sort_by(|a, b| b.bill.total_usd.total_cmp(&a.bill.total_usd));
        }
        Cost {
            spend: spend.bill(),
            subscription: subscription.bill(),
            quotas: Vec::new(),
            by,
            rows,
        }
    }
}
