//! How a conversation's last summaries have gone, and so when another may be paid for.

use longhaul_providers::Seconds;
use longhaul_store::ConversationId;
use serde::{Deserialize, Serialize};

use crate::storage::memory::Memory;

const FIRST_BACK_OFF: Seconds = 30.0;
/// After this many rounds in a row have given nothing, we stop paying for a day.
pub(super) const MOST_REJECTED: u32 = 3;
const DAY: Seconds = 86_400.0;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Failures {
    rejected: u32,
    unanswered: u32,
    not_before: Seconds,
}

fn key(conversation: ConversationId) -> String {
    format!("summary-failures/{conversation}")
}

impl Failures {
    /// What replicas have told each other, or `None` if the store cannot say.
    pub fn shared(memory: &Memory, conversation: ConversationId) -> Option<Failures> {
        let json = memory.ask(|tenant| tenant.fact(&key(conversation)))?;
        Some(json.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default())
    }

    pub fn share(&self, memory: &Memory, conversation: ConversationId) {
        memory.ask(|tenant| tenant.set_fact(&key(conversation), &serde_json::to_string(self)?));
    }

    pub fn allow_a_try(&self, now: Seconds) -> bool {
        now >= self.not_before
    }

    pub fn note_unanswered(&mut self, now: Seconds, retry_after: Seconds) {
        self.not_before = now + retry_after.max(FIRST_BACK_OFF * 2f64.powi(self.unanswered.min(7) as i32));
        self.unanswered += 1;
    }

    /// Returns whether that was one too many.
    pub fn note_rejected(&mut self, now: Seconds) -> bool {
        self.rejected += 1;
        let gives_up = self.rejected >= MOST_REJECTED;
        if gives_up {
            self.not_before = now + DAY;
        }
        gives_up
    }
}
