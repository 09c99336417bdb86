//! The one report that spans tenants. It holds figures and machine names, and nothing that anyone said.

use longhaul_providers::Seconds;
use longhaul_store::reports::Grouping;
use longhaul_store::{Spend, Store};
use serde::Serialize;

use super::Result;
use super::cost::Cost;
use super::dates::{Days, local, midnight};

#[derive(Serialize)]
pub struct TenantCost {
    pub tenant: String,
    pub spent_today_usd: f64,
    /// The tenant's own, or else the one in the settings.
    pub daily_usd: Option<f64>,
    /// By machine.
    #[serde(flatten)]
    pub cost: Cost,
}

/// Most expensive first.
pub fn by_tenant(
    store: &Store,
    days: Days,
    now: Seconds,
    usual_daily_usd: Option<f64>,
) -> Result<Vec<TenantCost>> {
    let today = midnight(local(now).date());
    let mut rows = Vec::new();
    for name in store.tenant_names()? {
        let tenant = store.tenant(&name)?;
        rows.push(TenantCost {
            tenant: name,
            spent_today_usd: tenant.spent(Spend::Since(today))?.dollars(),
            daily_usd: tenant.daily_budget()?.or(usual_daily_usd),
            cost: Cost::of(&tenant, Grouping::Machine, days.period(now)?)?,
        });
    }
    rows.sort_by(|a, b| b.cost.spend.total_usd.total_cmp(&a.cost.spend.total_usd));
    Ok(rows)
}
