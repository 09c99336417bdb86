//! Brings a new or corrected price to the calls that were made before it.

use longhaul_providers::Seconds;
use longhaul_store::{StoreError, Tenant};

use crate::traffic::app::App;

/// Longer than any day, so that it covers all that a daily budget counts.
const RECENT: Seconds = 2.0 * 86_400.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Period {
    /// Quick enough to come before the first request, which a mistyped price could otherwise stop.
    Recent,
    All,
}

/// Does nothing where the prices are those of this machine's last start.
pub fn reprice(app: &App, period: Period) {
    for name in app.tenant_names() {
        let tenant = app.storage.tenant(&name);
        match tenant.and_then(|tenant| reprice_tenant(app, &tenant, period)) {
            Ok(0) => {}
            Ok(calls) => tracing::info!("priced {calls} earlier calls anew"),
            Err(error) => tracing::warn!("earlier calls could not be priced: {error}"),
        }
    }
}

/// Each replica keeps its own note, since it went on writing by the old prices until it was restarted.
fn reprice_tenant(app: &App, tenant: &Tenant, period: Period) -> Result<u64, StoreError> {
    let key = format!("prices/{}", app.machine);
    let edition = app.models.edition.to_string();
    if tenant.fact(&key)?.as_ref() == Some(&edition) {
        return Ok(0);
    }
    if period == Period::Recent {
        tenant.set_fact(&key, "")?;
        return app.models.reprice(tenant, app.clock.now() - RECENT);
    }
    let changed = app.models.reprice(tenant, Seconds::MIN)?;
    tenant.set_fact(&key, &edition)?;
    Ok(changed)
}
