//! Lets one replica at a time write a conversation's summary.

use std::sync::Arc;
use std::time::Duration;

use longhaul_providers::Seconds;
use longhaul_store::ConversationId;
use tokio::task::{AbortHandle, block_in_place};
use tokio::time::sleep;

use crate::traffic::request::Arrival;

/// How long the others wait for a replica that has died.
const TERM: Seconds = 60.0;
const RENEWAL: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(250);

/// Renewed while it lives, and given back when dropped.
pub(super) struct Lease {
    arrival: Arc<Arrival>,
    key: String,
    renewing: Option<AbortHandle>,
}

fn key(conversation: ConversationId) -> String {
    format!("summary/{conversation}")
}

impl Lease {
    /// `None` while another replica has it, or the store cannot say.
    pub fn take(arrival: &Arc<Arrival>, conversation: ConversationId) -> Option<Lease> {
        let (arrival, key, now) = (arrival.clone(), key(conversation), arrival.app.clock.now());
        // One process needs no claim, and after a crash would only wait for its own to run out.
        if !arrival.app.storage.is_shared() {
            return Some(Lease { arrival, key, renewing: None });
        }
        block_in_place(|| arrival.memory.ask(|tenant| tenant.claim(&key, now, now + TERM)))
            .filter(|is_ours| *is_ours)?;
        let renewing = Some(tokio::spawn(keep_renewing(arrival.clone(), key.clone())).abort_handle());
        Some(Lease { arrival, key, renewing })
    }

    /// Returns once no replica has it, and tells whether one had.
    pub async fn wait_out(Arrival { app, memory, .. }: &Arrival, conversation: ConversationId) -> bool {
        let is_taken = || memory.ask(|tenant| tenant.is_claimed(&key(conversation), app.clock.now())) == Some(true);
        let mut has_waited = false;
        while app.storage.is_shared() && block_in_place(is_taken) {
            has_waited = true;
            sleep(POLL).await;
        }
        has_waited
    }
}

async fn keep_renewing(arrival: Arc<Arrival>, key: String) {
    loop {
        sleep(RENEWAL).await;
        block_in_place(|| arrival.memory.ask(|tenant| tenant.prolong(&key, arrival.app.clock.now() + TERM)));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(renewing) = &self.renewing {
            renewing.abort();
            block_in_place(|| self.arrival.memory.ask(|tenant| tenant.release(&self.key)));
        }
    }
}
