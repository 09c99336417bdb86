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

/// Dearest first.
pub fn by_tenant(
    store: &Store,
    days: Days,
    now: Seconds,
    usual_daily_usd: Option<f64>,
) -> Result<Vec<TenantCost>> {
    let row = |name: String| {
        let tenant = store.tenant(&name)?;
        Ok(TenantCost {
            tenant: name,
            spent_today_usd: tenant
                .spent(Spend::Since(midnight(local(now).date())))?
                .dollars(),
            daily_usd: tenant.daily_budget()?.or(usual_daily_usd),
            cost: Cost::of(&tenant, Grouping::Machine, days.period(now)?)?,
        })
    };
    let mut rows = store
        .tenant_names()?
        .into_iter()
        .map(row)
        .collect::<Result<Vec<_>>>()?;
    rows.sort_by(|a, b| b.cost.spend.total_usd.total_cmp(&a.cost.spend.total_usd));
    Ok(rows)
}
