//! The webhook that hears of budgets.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method, header};
use longhaul_engine::Alert;
use longhaul_providers::Seconds;

use crate::host::blocking;
use crate::traffic::app::App;
use crate::upstream::route::Destination;

const PATIENCE: Duration = Duration::from_secs(15);
/// How long the store remembers that a webhook was called, across restarts and replicas.
const ALERT_MEMORY: Seconds = 30.0 * 86_400.0;

pub async fn call_webhook(app: Arc<App>, mut alert: Alert) {
    let Some(url) = app.config.budget.webhook.as_ref().and_then(|url| url.parse().ok()) else { return };
    let subject = alert.conversation.map(|id| format!("conversation {id}: ")).unwrap_or_default();
    alert.text = format!("longhaul: {subject}{}", alert.text);
    let (key, now) = (format!("alert/{}", alert.text), app.clock.now());
    if let Ok(false) = blocking(|| app.storage.tenant(&alert.tenant)?.claim(&key, now, now + ALERT_MEMORY)) {
        return;
    }
    let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    let body = serde_json::to_vec(&alert).unwrap_or_default();
    let egress = alert.run.as_ref().and_then(|id| app.runs.get(id)).map(|run| run.egress).unwrap_or_default();
    let to = Destination::new("budget.webhook", url, egress, &app.config);
    let sent = app.client.send(&to, Method::POST, headers, body.into());
    let problem = match tokio::time::timeout(PATIENCE, sent).await {
        Ok(Ok(reply)) if reply.status().is_success() => return,
        Ok(Ok(reply)) => format!("it answered {}", reply.status()),
        Ok(Err(failure)) => failure.to_string(),
        Err(_) => "it did not answer".to_owned(),
    };
    app.engine.warn(&alert.tenant, "webhook_failed", format!("the budget webhook failed: {problem}"), now);
}
