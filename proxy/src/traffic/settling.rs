//! Settles a call once its reply has left, and yet before any later request can tell.

use std::time::Duration;

use tokio::sync::watch;

/// Settling takes a moment, unless it has to wait for a store that is away.
const PATIENCE: Duration = Duration::from_secs(2);

/// Whether a call is yet to be settled. Only one is left so at a time, so that no request waits for more.
#[derive(Default)]
pub struct Settling(watch::Sender<bool>);

impl Settling {
    /// Runs `settle` after the reply has left, or at once if another call is already waiting for that.
    pub fn after_delivery(&self, settle: impl FnOnce() + Send + 'static) {
        let is_first = self
            .0
            .send_if_modified(|is_open| !std::mem::replace(is_open, true));
        if !is_first {
            return settle();
        }
        let is_open = self.0.clone();
        tokio::spawn(async move {
            settle();
            is_open.send_replace(false);
        });
    }

    /// Returns when all calls whose replies have ended are settled.
    pub async fn finish(&self) {
        let mut is_open = self.0.subscribe();
        if *is_open.borrow_and_update() {
            let _ = tokio::time::timeout(PATIENCE, is_open.changed()).await;
        }
    }
}
