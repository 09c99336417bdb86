//! Decides which steps of a long history may skip the engine.
//!
//! The engine reads the whole history on every request, so asking it at every step would take a time that grows with
//! the square of a log's length. Most steps only extend the view. The longer the history, the more of those in a row
//! are billed as such without asking, so a cut that is due by size alone may come a few steps late.

use longhaul_harnesses::logs::LogEvent;
use longhaul_providers::Seconds;

use super::quotes::Quote;

/// For every so many messages in the history, one more step in a row may skip the engine.
const MESSAGES_PER_STEP: usize = 256;
/// The view may grow by this share before the engine sees it again.
const MOST_GROWTH: f64 = 0.125;
/// The engine sees a request within this share of the cache's lifetime, so that it does not expect an expiry.
const SHARE_OF_LIFETIME: f64 = 0.8;

/// The step that is to be played.
pub struct RecordedStep<'a> {
    /// The last reply, and what followed it.
    pub new_events: &'a [(Seconds, LogEvent)],
    pub answer: &'a LogEvent,
    /// The lines of earlier output that the answer repeats.
    pub quotes: &'a [Quote],
    /// When the request after it is sent.
    pub next_at: Seconds,
}

/// The last request that the engine saw.
#[derive(Clone, Copy)]
pub struct PlannedRequest {
    pub at: Seconds,
    pub tokens: u64,
    pub is_human_turn: bool,
    /// How many steps have skipped the engine since.
    pub skipped_since: usize,
}

impl PlannedRequest {
    /// Whether few steps and tokens have been added since, given the history's messages and the last prompt's tokens.
    pub fn is_recent(&self, messages: usize, tokens: u64) -> bool {
        self.skipped_since < messages / MESSAGES_PER_STEP
            && (tokens as f64) < self.tokens as f64 * (1.0 + MOST_GROWTH)
    }

    /// Whether its plan holds for `step` too. The engine must see each step before and after a pause, each start and
    /// end of a round of tool calls, and each output that it might spill.
    pub fn covers(
        &self,
        step: &RecordedStep,
        cache_lifetime: Seconds,
        spills_above: usize,
    ) -> bool {
        let is_routine = |event: &LogEvent| match event {
            LogEvent::Assistant { calls, .. } => calls.is_empty() == self.is_human_turn,
            LogEvent::User(_) => true,
            LogEvent::Output { text, .. } => text.len() <= spills_above,
        };
        step.next_at < self.at + cache_lifetime * SHARE_OF_LIFETIME
            && step.new_events.iter().all(|(_, event)| is_routine(event))
            && is_routine(step.answer)
    }
}
