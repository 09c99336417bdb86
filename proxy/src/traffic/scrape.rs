//! One scrape of the metrics: the counters, and gauges that are read from the store each time.

use longhaul_engine::Part;
use longhaul_reports::dates::{local, midnight};
use longhaul_reports::quota::Subscriptions;
use longhaul_store::{Spend, Tenant};
use prometheus::{GaugeVec, IntCounter, Opts, Registry, Result, TextEncoder};

use super::app::App;
use super::metrics::{billing, registered};

/// It blocks.
pub fn render(app: &App) -> Result<String> {
    let names = app.tenant_names();
    let tenants: Vec<Tenant> = names
        .iter()
        .filter_map(|name| app.storage.tenant(name).ok())
        .collect();
    let gauges = Registry::new();
    add_health(&gauges, app)?;
    // A total that leaves a tenant out would seem to have fallen.
    if tenants.len() == names.len() {
        add_ledger(&gauges, &tenants)?;
    }
    add_budgets(&gauges, app, &tenants)?;
    add_quota(&gauges, app, &tenants)?;
    let families = [app.metrics.registry.gather(), gauges.gather()].concat();
    TextEncoder::new().encode_to_string(&families)
}

fn add_health(registry: &Registry, app: &App) -> Result<()> {
    let faults = IntCounter::new(
        "longhaul_store_faults_total",
        "Failures of the store or the spill folder.",
    );
    registered(registry, faults)?.inc_by(app.health.faults());
    let help = "1 while a part fails. The health route says why.";
    let degraded = gauge(registry, "degraded", help, &["part"])?;
    for (part, name) in Part::ALL {
        set(&degraded, &[name], Some(app.health.has(part).into()));
    }
    Ok(())
}

fn add_ledger(registry: &Registry, tenants: &[Tenant]) -> Result<()> {
    let help = "The whole store's total, which outlasts restarts.";
    let ledger = gauge(registry, "ledger_usd", help, &["billing"])?;
    let totals: Option<Vec<_>> = tenants.iter().map(|tenant| tenant.totals().ok()).collect();
    for totals in totals.unwrap_or_default() {
        ledger
            .with_label_values(&[billing(false)])
            .add(totals.total_usd);
        ledger
            .with_label_values(&[billing(true)])
            .add(totals.subscription.total_usd);
    }
    Ok(())
}

fn add_budgets(registry: &Registry, app: &App, tenants: &[Tenant]) -> Result<()> {
    let help = "A tenant's spend since midnight, on all replicas.";
    let spent = gauge(registry, "tenant_spent_today_usd", help, &["tenant"])?;
    let help = "The daily budget of a tenant that has one.";
    let budget = gauge(registry, "tenant_daily_budget_usd", help, &["tenant"])?;
    let today = Spend::Since(midnight(local(app.clock.now()).date()));
    for tenant in tenants {
        let labels = [tenant.name()];
        set(&spent, &labels, tenant.spent(today).ok().map(f64::from));
        if let Ok(own) = tenant.daily_budget() {
            set(&budget, &labels, own.or(app.config.budget.daily_usd));
        }
    }
    Ok(())
}

fn add_quota(registry: &Registry, app: &App, tenants: &[Tenant]) -> Result<()> {
    let labels = ["tenant", "upstream", "login", "window_minutes"];
    let help = "A subscription's meter, as the provider last gave it.";
    let used = gauge(registry, "quota_used_ratio", help, &labels)?;
    let help = "When that meter resets.";
    let resets = gauge(registry, "quota_reset_timestamp_seconds", help, &labels)?;
    let help = "When it will be full at the present pace, if before it resets.";
    let limit = gauge(registry, "quota_limit_timestamp_seconds", help, &labels)?;
    for tenant in tenants {
        let Ok(subscriptions) = Subscriptions::of(tenant, app.report_inputs()) else {
            continue;
        };
        for account in &subscriptions.accounts {
            let login = account.login.as_deref().unwrap_or_default();
            for meter in account.current() {
                let minutes = format!("{:.0}", meter.window_seconds / 60.0);
                let labels = [tenant.name(), &account.upstream, login, &minutes];
                set(&used, &labels, Some(meter.used));
                set(&resets, &labels, meter.resets_at);
                set(&limit, &labels, meter.limit_at);
            }
        }
    }
    Ok(())
}

fn gauge(registry: &Registry, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
    let options = Opts::new(format!("longhaul_{name}"), help);
    registered(registry, GaugeVec::new(options, labels))
}

/// A value that is not known gets no line.
fn set(gauge: &GaugeVec, labels: &[&str], value: Option<f64>) {
    if let Some(value) = value {
        gauge.with_label_values(labels).set(value);
    }
}
