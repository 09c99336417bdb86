//! The webhook that hears of budgets.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method, header};
use longhaul_engine::Alert;
use longhaul_providers::Seconds;
use longhaul_store::{StoreError, Tenant};

use crate::host::blocking;
use crate::traffic::app::App;
use crate::upstream::route::Destination;

const PATIENCE: Duration = Duration::from_secs(15);
/// How long the store remembers that a webhook was called, across restarts and replicas.
const ALERT_MEMORY: Seconds = 30.0 * 86_400.0;
/// One replica has this long for a try, before another may make it.
const TRY: Seconds = 30.0;
/// The seconds before each try.
const WAITS: [u64; 9] = [0, 1, 5, 30, 120, 600, 1800, 3600, 3 * 3600];

/// Tries until the webhook has taken the alert, from this replica or another. If the process ends first, the next
/// one raises the alert again.
pub async fn call_webhook(app: Arc<App>, mut alert: Alert) {
    let Some(url) = app
        .config
        .budget
        .webhook
        .as_ref()
        .and_then(|url| url.parse().ok())
    else {
        return;
    };
    let subject = alert
        .conversation
        .map(|id| format!("conversation {id}: "))
        .unwrap_or_default();
    let failed = format!(
        "the budget webhook has not taken this, and the log says why: {subject}{}",
        alert.text
    );
    alert.text = format!("longhaul: {subject}{}", alert.text);
    let egress = alert
        .run
        .as_ref()
        .and_then(|id| app.runs.get(id))
        .map(|run| run.egress)
        .unwrap_or_default();
    let to = Destination::new("budget.webhook", url, egress, &app.config);
    let key = format!("alert/{}", alert.text);
    for wait in WAITS {
        tokio::time::sleep(Duration::from_secs(wait)).await;
        let now = app.clock.now();
        // While the store is away, an alert that comes twice is better than none.
        if let Ok(false) = in_store(&app, &alert, |tenant| tenant.claim(&key, now, now + TRY)) {
            continue;
        }
        let Err(problem) = post(&app, &to, &alert).await else {
            let _ = in_store(&app, &alert, |tenant| {
                tenant.prolong(&key, now + ALERT_MEMORY)?;
                app.recorder.flush();
                tenant.withdraw_notice(&failed)
            });
            return;
        };
        tracing::warn!("the budget webhook failed: {problem}");
        app.engine
            .warn(&alert.tenant, "webhook_failed", failed.clone(), now);
        let _ = in_store(&app, &alert, |tenant| tenant.release(&key));
    }
}

fn in_store<T>(
    app: &App,
    alert: &Alert,
    work: impl FnOnce(&Tenant) -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    blocking(|| work(&app.storage.tenant(&alert.tenant)?))
}

async fn post(app: &App, to: &Destination, alert: &Alert) -> Result<(), String> {
    let headers = HeaderMap::from_iter([(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    )]);
    let body = serde_json::to_vec(alert).unwrap_or_default();
    let sent = app.client.send(to, Method::POST, headers, body.into());
    match tokio::time::timeout(PATIENCE, sent).await {
        Ok(Ok(reply)) if reply.status().is_success() => Ok(()),
        Ok(Ok(reply)) => Err(format!("it answered {}", reply.status())),
        Ok(Err(failure)) => Err(failure.to_string()),
        Err(_) => Err("it did not answer".to_owned()),
    }
}
