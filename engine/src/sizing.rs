//! What one conversation has shown of how large its prompts are, and may be.
//!
//! A provider's count is believed only where it agrees with our estimate: a server-side tool sums several passes into
//! it, and a server that truncates reports only what it kept.

use longhaul_providers::{Item, Kind, Role, Seconds, hash};
use longhaul_strategies::History;
use serde::{Deserialize, Serialize};

/// How long a size that failed is avoided.
const CEILING_MEMORY: Seconds = 6.0 * 3600.0;
/// What providers add to a prompt, and below which no count says much.
const SLACK_TOKENS: u64 = 1000;
/// Counts must have risen this often with the prompt before their stalling means anything.
const RISES: u8 = 2;
/// One count that stalls proves nothing.
const STALLS: u8 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sizing {
    /// Of the route that all this is true of.
    route: u64,
    /// Stands in for the window, and since when.
    ceiling: Option<(u64, Seconds)>,
    /// The last count, and the last that was believed.
    reported: u64,
    believed: u64,
    rises: u8,
    stalls: u8,
}

/// A prompt that was answered.
pub struct Measured<'a> {
    pub history: &'a History<'a>,
    pub counted: u64,
    pub estimate: u64,
    /// The size of the prompt before it, if this one extends that with no cut.
    pub before: Option<u64>,
    /// The size of the body, if it was sent whole.
    pub unedited_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CountCheck {
    Believed,
    Doubted,
    /// The server drops part of a prompt that has more tokens than this, where that is known.
    Truncated(Option<u64>),
}

impl Sizing {
    /// What still holds on `route`.
    pub fn on(self, route: &str) -> Sizing {
        let route = hash(route);
        if self.route == route {
            self
        } else {
            Sizing {
                route,
                ..Sizing::default()
            }
        }
    }

    pub fn ceiling(&self, now: Seconds) -> Option<u64> {
        self.ceiling
            .filter(|(_, since)| now - since < CEILING_MEMORY)
            .map(|(tokens, _)| tokens)
    }

    /// The size of the last prompt that was accepted.
    pub fn believed(&self) -> u64 {
        self.believed
    }

    pub fn set_ceiling(&mut self, tokens: u64, now: Seconds) {
        self.ceiling = Some((tokens, now));
    }

    pub fn check(&mut self, prompt: &Measured) -> CountCheck {
        let has_stalled = prompt.counted <= self.reported;
        self.reported = prompt.counted;
        if self.is_too_high(prompt) {
            return CountCheck::Doubted;
        }
        let has_grown = prompt.before.is_some_and(|before| prompt.estimate > before)
            && !may_shrink(prompt.history);
        if has_grown
            && self.rises >= RISES
            && self.falls_short(prompt)
            && (has_stalled || self.stalls > 0)
        {
            self.stalls = self.stalls.saturating_add(has_stalled.into());
            return if self.stalls >= STALLS {
                CountCheck::Truncated(Some(self.believed))
            } else {
                CountCheck::Doubted
            };
        }
        // It may have been too long from its first call on.
        let is_far_too_low =
            (SLACK_TOKENS..prompt.unedited_bytes as u64 / 10).contains(&prompt.counted);
        let is_stuck = has_grown && has_stalled && self.rises == 0 && is_far_too_low;
        self.stalls = if is_stuck {
            self.stalls.saturating_add(1)
        } else {
            0
        };
        self.rises = self
            .rises
            .saturating_add((has_grown && !has_stalled).into());
        self.believed = prompt.counted;
        if self.stalls >= STALLS {
            CountCheck::Truncated(None)
        } else {
            CountCheck::Believed
        }
    }

    /// What is new may be three times as dense as the rest, and an attachment any size.
    fn is_too_high(
        &self,
        Measured {
            history,
            counted,
            estimate,
            before,
            ..
        }: &Measured,
    ) -> bool {
        let (unmeasured, most) = match (self.believed, before) {
            (0, _) => (&history.items[..], estimate * 5 / 2),
            (_, None) => (&history.items[..], estimate * 2),
            (believed, Some(before)) => {
                let most = believed.max(*estimate) * 3 / 2 + 2 * estimate.saturating_sub(*before);
                (&history.items[history.newest().items.clone()], most)
            }
        };
        let is_attachment =
            |item: &Item| is_opaque(item) || matches!(item.part.kind, Kind::Image { .. });
        *counted > most + SLACK_TOKENS
            && !history.prompt.is_delta
            && !unmeasured.iter().any(is_attachment)
    }

    /// The prompt has grown and its count has not. A count that is a small part of the last one is of something
    /// else, such as the tokens that a cache did not serve.
    fn falls_short(
        &self,
        Measured {
            counted, estimate, ..
        }: &Measured,
    ) -> bool {
        let expected_rise = estimate.saturating_sub(self.believed);
        let is_whole = *counted >= SLACK_TOKENS.max(self.believed * 2 / 5);
        is_whole
            && expected_rise >= SLACK_TOKENS / 5
            && *counted < self.believed + expected_rise / 10
    }
}

/// Our estimate says nothing of a past that the provider holds, or of a document.
pub fn is_opaque(item: &Item) -> bool {
    matches!(item.part.kind, Kind::Reference | Kind::Compaction)
        || item.part.kind == Kind::Unknown && item.role != Role::Assistant
}

/// Providers drop the thinking of past turns, and whatever the client has asked them to clear.
fn may_shrink(history: &History) -> bool {
    let prompt = history.prompt;
    let drops_thinking = history.is_human_turn()
        && history
            .items
            .iter()
            .any(|item| item.part.kind == Kind::Thinking);
    drops_thinking || prompt.is_delta || prompt.provider_prunes() || prompt.provider_compacts()
}
