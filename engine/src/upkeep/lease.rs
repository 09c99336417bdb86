//! Lets one job at a time, on one replica, write a conversation's summary.

use std::sync::Arc;

use longhaul_providers::Seconds;
use longhaul_store::{ConversationId, Result};

use crate::context::TenantContext;

/// How long the others wait for a replica that has died.
const TERM: Seconds = 60.0;

/// Given back when dropped.
pub struct Lease {
    cx: Arc<TenantContext>,
    conversation: ConversationId,
    /// One process needs no claim in the store, and after a crash would only wait for its own to run out.
    is_claimed: bool,
}

fn key(conversation: ConversationId) -> String {
    format!("summary/{conversation}")
}

impl Lease {
    /// `None` while another has it.
    pub fn take(
        cx: &Arc<TenantContext>,
        conversation: ConversationId,
        now: Seconds,
    ) -> Result<Option<Lease>> {
        if !cx.summarising.lock().insert(conversation) {
            return Ok(None);
        }
        let mut lease = Lease {
            cx: cx.clone(),
            conversation,
            is_claimed: false,
        };
        let key = key(conversation);
        if !cx.host.is_store_shared() {
            return Ok(Some(lease));
        }
        lease.is_claimed = cx
            .records
            .ask(|it| Ok(!it.is_claimed(&key, now)? && it.claim(&key, now, now + TERM)?))?;
        Ok(lease.is_claimed.then_some(lease))
    }

    pub fn prolong(&self, now: Seconds) {
        if self.is_claimed {
            let _ = self
                .cx
                .records
                .ask(|tenant| tenant.prolong(&key(self.conversation), now + TERM));
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.is_claimed {
            // If this fails, the lease runs out.
            let _ = self
                .cx
                .records
                .ask(|tenant| tenant.release(&key(self.conversation)));
        }
        self.cx.summarising.lock().remove(&self.conversation);
    }
}
