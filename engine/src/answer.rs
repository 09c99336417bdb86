//! What came of one call to a provider.

use std::collections::BTreeMap;

use longhaul_providers::{Overflow, Refusal, Reply, Seconds};

#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// `None` if no reply began.
    pub status: Option<u16>,
    pub reply: Reply,
    /// The provider cannot have done any work.
    pub was_not_sent: bool,
    /// The words of the reply's error, without any credential, and so fit to be logged.
    pub error_text: String,
    /// How long the provider asked us to wait.
    pub retry_after: Seconds,
    /// What the provider says is left of a subscription.
    pub quota: BTreeMap<String, String>,
    /// Which subscription that is. See [`longhaul_store::Call::login`].
    pub login: Option<String>,
    /// When the reply began, on a subscription.
    pub begun_at: Option<Seconds>,
    pub timing: Timing,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    /// The time that a client's request spent in longhaul before it was sent.
    pub added_ms: f64,
    pub first_byte_ms: Option<f64>,
    pub duration_ms: f64,
}

impl Answer {
    /// No model answered, and nothing is billed.
    pub fn is_refused(&self) -> bool {
        let has_failed_at_once =
            self.reply.error.is_some() && self.reply.usage.is_none() && self.reply.text.is_empty();
        self.was_not_sent || has_failed_at_once || self.status.is_some_and(|status| status >= 300)
    }

    /// What it holds against `request`, if another view could avoid that. An error under a 200 counts as a 400.
    pub(crate) fn refusal(&self, request: &[u8]) -> Option<Refusal> {
        let status = self.status?;
        let words = self.reply.error.as_deref();
        if self.reply.has_filled_window {
            Some(Refusal::Overflow(Overflow::default()))
        } else if status >= 400 {
            Refusal::of_request(status, words.unwrap_or_default(), request)
        } else {
            // An unknown error in a reply that has begun is the model's, or the provider's load.
            Refusal::of_request(400, words?, request).filter(|refusal| *refusal != Refusal::Other)
        }
    }
}
