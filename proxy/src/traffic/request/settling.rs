//! Settles a call once its reply has left, and yet before any later request can tell.

use std::time::Duration;

use tokio::sync::watch;

use super::proxied::ProxiedRequest;

/// Settling takes a moment, unless it has to wait for a store that is away.
const PATIENCE: Duration = Duration::from_secs(2);

/// Whether a call is yet to be settled. Only one is left so at a time, so that no request waits for more.
#[derive(Default)]
pub struct Settling(watch::Sender<bool>);

impl Settling {
    /// Any other is settled at once.
    pub(super) fn after_delivery(&self, proxied: ProxiedRequest) {
        if proxied.settles_quickly()
            && self
                .0
                .send_if_modified(|is_open| !std::mem::replace(is_open, true))
        {
            let is_open = self.0.clone();
            tokio::spawn(async move {
                drop(proxied);
                is_open.send_replace(false);
            });
        }
    }

    /// Returns when all calls whose replies have ended are settled.
    pub async fn finish(&self) {
        let mut is_open = self.0.subscribe();
        if *is_open.borrow_and_update() {
            let _ = tokio::time::timeout(PATIENCE, is_open.changed()).await;
        }
    }
}
