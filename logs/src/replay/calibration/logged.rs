//! What a log shows of one call.

use longhaul_harnesses::logs::LogEvent;
use longhaul_providers::catalogue::Prices;
use longhaul_providers::{Seconds, Usage};

/// An event's share of a prompt, in tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    pub text: f64,
    pub reasoning: f64,
}

impl Size {
    pub fn tokens(self) -> f64 {
        self.text + self.reasoning
    }
}

/// New sizes for earlier events, where the harness or the provider has cleared some of them.
pub type Resizing = Vec<(usize, Size)>;

/// How a logged call was priced.
#[derive(Clone, Debug, Default)]
pub struct CallPricing {
    /// The prices of the model that made it.
    pub prices: Option<Prices>,
    pub service_tier: Option<String>,
    /// What it cost besides its answer, such as for a fee or an advisor's pass. Every run pays that.
    pub surcharge_usd: f64,
}

#[derive(Clone, Debug)]
pub struct LoggedCall {
    pub usage: Usage,
    pub pricing: CallPricing,
    pub cache: CacheOutcome,
    pub resizing: Resizing,
    pub compaction: Option<Compaction>,
}

impl LoggedCall {
    /// Whether it found the prompt before in the cache, and changed nothing of it.
    pub fn only_extends(&self) -> bool {
        matches!(self.cache, CacheOutcome::Held { .. }) && self.resizing.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CacheOutcome {
    /// The entry was alive, whatever the pause, and served this many tokens fewer than it held. It may be negative.
    Held {
        short_by: f64,
    },
    Expired,
    /// Its prompt is not this conversation's, as on a call of several passes. It costs every run what it cost.
    Unrelated,
}

/// The harness compacted just before a call.
#[derive(Clone, Debug)]
pub struct Compaction {
    /// It would have done so at any size, since the user asked for it.
    pub by_user: bool,
    /// The size of the prompt before.
    pub tokens_before: f64,
    /// The first event that it kept.
    pub tail: usize,
    /// Its summary's index in the calibration's sizes.
    pub summary: usize,
    pub resizing: Resizing,
}

/// The size of an event without its reasoning.
pub fn visible_bytes(event: &LogEvent) -> usize {
    match event {
        LogEvent::User(text) | LogEvent::Output { text, .. } => text.len(),
        LogEvent::Assistant { text, calls, .. } => {
            let call_bytes = calls
                .iter()
                .map(|call| call.id.len() + call.name.len() + call.arguments.to_string().len());
            text.len() + call_bytes.sum::<usize>()
        }
    }
}

/// The time between the calls for two replies. A call is sent at the time of the event before its reply.
pub fn pause(events: &[(Seconds, LogEvent)], earlier: usize, later: usize) -> Seconds {
    events[later - 1].0 - events[earlier - 1].0
}
