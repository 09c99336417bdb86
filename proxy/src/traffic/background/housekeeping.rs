//! The store's own upkeep: retention, the search index, and this machine's spill files.

use longhaul_providers::Seconds;
use longhaul_store::{StoreError, Sweep, Tenant};

use crate::host::clock::Clock;
use crate::traffic::app::App;

/// How soon files follow a `forget` on another machine.
const TIDY_INTERVAL: Seconds = 60.0;
const HOUR: Seconds = 3600.0;
const DAY: Seconds = 86_400.0;

/// Does a round if one is due and none is running. The first waits too, which keeps the start quick.
pub fn run_if_due(app: &App) {
    let Some(mut last) = app.pending.last_housekeeping.try_lock() else {
        return;
    };
    let now = app.clock.now();
    let earlier = *last.get_or_insert(now);
    if (now - earlier).abs() < TIDY_INTERVAL {
        return;
    }
    *last = Some(now);
    let days = app.config.history.retention_days;
    let sweep = Sweep {
        now,
        earlier,
        // A machine's clock can be wrong for hours. A manual one is set on purpose.
        proof: if let Clock::System = app.clock {
            DAY
        } else {
            HOUR
        },
        period: (days > 0).then(|| Seconds::from(days) * DAY),
    };
    for name in app.tenant_names() {
        let tenant = app.storage.tenant(&name);
        if let Err(error) = tenant.and_then(|tenant| keep_house(app, &tenant, sweep)) {
            tracing::warn!("old conversations could not be tidied away: {error}");
        }
    }
}

fn keep_house(app: &App, tenant: &Tenant, sweep: Sweep) -> Result<(), StoreError> {
    let removed = tenant.sweep(sweep)?;
    if removed > 0 {
        tracing::info!(
            "conversations removed after {} idle days: {removed}",
            app.config.history.retention_days
        );
    }
    let spill_folder = app.config.spill_folder();
    tenant.tidy_files(&app.machine, &spill_folder)?;
    tenant.restore_files(&spill_folder)
}
