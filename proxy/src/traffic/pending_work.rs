//! What requests leave for the background tasks to do.

use longhaul_engine::Alert;
use longhaul_providers::Seconds;
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub struct PendingWork {
    /// Notified when the engine may have a call of its own to make.
    pub upkeep_due: Notify,
    /// When the last round of housekeeping began. A round holds the lock while it runs.
    pub last_housekeeping: Mutex<Option<Seconds>>,
    alerts: Mutex<Vec<Alert>>,
    alert_added: Notify,
}

impl PendingWork {
    pub fn add_alert(&self, alert: Alert) {
        self.alerts.lock().push(alert);
        self.alert_added.notify_one();
    }

    pub async fn next_alerts(&self) -> Vec<Alert> {
        self.alert_added.notified().await;
        std::mem::take(&mut *self.alerts.lock())
    }
}
