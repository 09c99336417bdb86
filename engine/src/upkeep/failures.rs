//! How a conversation's last summaries have gone, and so when another may be paid for.

use longhaul_providers::Seconds;
use longhaul_store::{ConversationId, Result};
use serde::{Deserialize, Serialize};

use crate::context::TenantContext;

const FIRST_BACK_OFF: Seconds = 30.0;
/// After this many rounds in a row have been paid for and given nothing, we stop paying for a day.
pub const MOST_REJECTED: u32 = 3;
const DAY: Seconds = 86_400.0;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Failures {
    rejected: u32,
    unanswered: u32,
    not_before: Seconds,
}

fn key(conversation: ConversationId) -> String {
    format!("summary-failures/{conversation}")
}

impl Failures {
    pub fn read(
        cx: &TenantContext,
        conversation: ConversationId,
        now: Seconds,
    ) -> Result<Failures> {
        let json = cx.facts().get(&key(conversation), now, 0.0)?;
        Ok(json
            .and_then(|json| serde_json::from_str(&json).ok())
            .unwrap_or_default())
    }

    pub fn keep(&self, cx: &TenantContext, conversation: ConversationId, now: Seconds) {
        cx.facts().set(key(conversation), self, now);
    }

    /// A call that was refused cost nothing, so it holds no summary back that a request is waiting for.
    pub fn allow_a_try(&self, now: Seconds, is_awaited: bool) -> bool {
        now >= self.not_before || is_awaited && self.rejected < MOST_REJECTED
    }

    /// No answer tells for sure whether the method was at fault, so rounds that fail take turns.
    pub fn call_for_another_method(&self) -> bool {
        (self.rejected + self.unanswered) % 2 == 1
    }

    pub fn note_unanswered(&mut self, now: Seconds, retry_after: Seconds) {
        self.not_before =
            now + retry_after.max(FIRST_BACK_OFF * 2f64.powi(self.unanswered.min(7) as i32));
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
