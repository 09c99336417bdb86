//! Which steps of a long history are played without the engine.
//!
//! The engine reads the whole history on every request, so asking it at every step would take a time that grows with
//! the square of a log's length. Most steps only extend the view. The longer the history, the more of those in a row
//! are billed as such without asking, so a cut that is due by size alone may come a few steps late.

use longhaul_harnesses::logs::LogEvent;
use longhaul_providers::Seconds;

/// For every so many messages in the history, one more step may pass.
const MESSAGES_PER_STEP: usize = 256;
/// Of the view, between two looks.
const MOST_GROWTH: f64 = 0.125;
/// The engine must not take the cache to have expired, nor plan for that.
const SHARE_OF_LIFETIME: f64 = 0.8;

/// The last request that the engine saw.
#[derive(Clone, Copy)]
pub struct Look {
    pub at: Seconds,
    pub tokens: u64,
    pub is_human_turn: bool,
    pub steps_since: usize,
}

/// The step that is to be played.
pub struct Upcoming<'a> {
    /// Since the last request: a reply, and what followed it.
    pub news: &'a [(Seconds, LogEvent)],
    pub answer: &'a LogEvent,
    pub messages: usize,
    /// Of the last prompt.
    pub tokens: u64,
    /// When the request after it is sent.
    pub next_at: Seconds,
}

impl Look {
    /// The engine sees each step before and after a pause, each start and end of a round of tool calls, and each output
    /// that it might spill.
    pub fn may_pass(&self, step: &Upcoming, cache_lifetime: Seconds, spills_above: usize) -> bool {
        let is_alike = |event: &LogEvent| match event {
            LogEvent::Assistant { calls, .. } => calls.is_empty() == self.is_human_turn,
            LogEvent::User(_) => true,
            LogEvent::Output { text, .. } => text.len() <= spills_above,
        };
        self.steps_since < step.messages / MESSAGES_PER_STEP
            && (step.tokens as f64) < self.tokens as f64 * (1.0 + MOST_GROWTH)
            && step.next_at < self.at + cache_lifetime * SHARE_OF_LIFETIME
            && step
                .news
                .iter()
                .map(|(_, event)| event)
                .chain([step.answer])
                .all(is_alike)
    }
}
