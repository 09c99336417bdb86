//! The store's own upkeep: retention, the search index, and this machine's spill files.

use longhaul_providers::Seconds;
use longhaul_store::{StoreError, Tenant};
use parking_lot::Mutex;

use crate::traffic::app::App;

/// How soon files follow a `forget` on another machine.
const TIDY_INTERVAL: Seconds = 60.0;
const SWEEP_INTERVAL: Seconds = 3600.0;
const DAY: Seconds = 86_400.0;

/// When the last round began.
#[derive(Default)]
pub struct Housekeeping(Mutex<Option<Seconds>>);

impl Housekeeping {
    /// Does a round if one is due and none is running. The first waits too, which keeps the start quick.
    pub fn run_if_due(&self, app: &App) {
        let (Some(mut last), now) = (self.0.try_lock(), app.clock.now()) else { return };
        if (now - *last.get_or_insert(now)).abs() < TIDY_INTERVAL {
            return;
        }
        *last = Some(now);
        // The health route tells of a store that is away.
        for name in app.storage.store().and_then(|store| store.tenant_names().ok()).unwrap_or_default() {
            if let Err(error) = app.storage.tenant(&name).and_then(|tenant| keep_house(app, &tenant, now)) {
                tracing::warn!("old conversations could not be tidied away: {error}");
            }
        }
    }
}

fn keep_house(app: &App, tenant: &Tenant, now: Seconds) -> Result<(), StoreError> {
    // The claim is never released, so one replica sweeps once in each interval.
    if tenant.claim("sweep", now, now + SWEEP_INTERVAL)? {
        let days = app.config.history.retention_days;
        match tenant.expire(if days == 0 { Seconds::MIN } else { now - Seconds::from(days) * DAY })? {
            0 => {}
            count => tracing::info!("conversations removed after {days} idle days: {count}"),
        }
        tenant.update_index()?;
    }
    tenant.tidy_files(&app.machine, &app.config.spill_folder()).map(drop)
}

/// Prices the calls of models that have got a price since.
pub fn reprice(app: &App) {
    for name in app.storage.store().and_then(|store| store.tenant_names().ok()).unwrap_or_default() {
        match app.storage.tenant(&name).and_then(|tenant| app.models.reprice(&tenant)) {
            Ok(0) => {}
            Ok(calls) => tracing::info!("priced {calls} earlier calls"),
            Err(error) => tracing::warn!("earlier calls could not be priced: {error}"),
        }
    }
}
