//! The run that the harness would have made alone, with its own cache and its own compactions.

use longhaul_providers::catalogue::CacheStyle;
use longhaul_providers::{Kind, Seconds, Usage};
use serde::{Deserialize, Serialize};

use crate::{History, Situation};

/// What the known harnesses keep word for word when they compact.
const TAIL_TOKENS: f64 = 20_000.0;
/// About how long their summaries are.
const SUMMARY_TOKENS: f64 = 2000.0;
/// What they show of one output or call in a flattened summary request.
const FLATTENED_ITEM_BYTES: usize = 2000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct DirectRun {
    /// The size and time of its last prompt.
    pub tokens: u64,
    pub at: Seconds,
    /// The steps before this one would have been compacted.
    pub first_step: usize,
    /// The weight of the steps since then that only made up for what we had removed.
    pub read_back_weight: usize,
    /// Whether it has ever differed from the real run.
    pub has_diverged: bool,
}

/// The real call, as far as the direct one follows from it.
pub(crate) struct RealCall {
    pub usage: Usage,
    pub tokens: u64,
    pub weight: usize,
    pub tokens_per_byte: f64,
    /// The client's own cache lifetime.
    pub is_long: bool,
    /// What the cache held with no help from us. Providers often keep an entry for longer than they promise.
    pub unaided: Held,
    /// The harness or the provider spoiled the cache, which would have happened alike.
    pub shared_miss: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Held {
    /// The prompt before, or most of it.
    Everything,
    Tokens(u64),
}

impl DirectRun {
    /// The calls that the harness would have made for this step.
    pub fn step(&mut self, situation: &Situation, history: &History, real: &RealCall) -> Vec<Usage> {
        let rules = situation.model.cache;
        let is_warm = situation.now - self.at <= if real.is_long { rules.long_lifetime } else { rules.lifetime };
        let mut cached = match real.unaided {
            Held::Everything if self.tokens == 0 => u64::MAX,
            Held::Tokens(tokens) if self.tokens == 0 || !is_warm => tokens,
            _ => self.tokens,
        };
        let mut calls = Vec::new();
        if self.first_step >= history.steps.len() {
            (self.first_step, self.read_back_weight) = (0, 0);
        }
        if situation.threshold(history.prompt).is_some_and(|threshold| self.tokens > threshold) {
            calls.push(self.compact(situation, history, real, cached));
            cached = cached.min((weight(history, 0..history.head) as f64 * real.tokens_per_byte) as u64);
        }
        self.tokens = self.size(history, real);
        self.at = situation.now;
        let read = if real.shared_miss { cached.min(real.usage.read()) } else { cached }.min(self.tokens);
        let read = if read < rules.minimum_tokens { 0 } else { read };
        let mut usage = Usage { cache_read: Some(read), output: real.usage.output, ..Usage::default() };
        *match rules.style {
            CacheStyle::Prefix => &mut usage.input,
            _ if self.tokens < rules.minimum_tokens => &mut usage.input,
            _ if real.is_long => &mut usage.cache_write_long,
            _ => &mut usage.cache_write,
        } = self.tokens - read;
        calls.push(usage);
        calls
    }

    /// The provider's count for the view, corrected by what the two prompts do not share.
    fn size(&self, history: &History, real: &RealCall) -> u64 {
        let (start, summary) = match self.first_step {
            0 => (history.base, 0.0),
            step => (history.steps[step].items.start, SUMMARY_TOKENS),
        };
        let whole = weight(history, 0..history.head) + weight(history, start..history.items.len());
        let difference = whole as f64 - self.read_back_weight as f64 - real.weight as f64;
        (real.tokens as f64 + difference * real.tokens_per_byte + summary) as u64
    }

    fn compact(&mut self, situation: &Situation, history: &History, real: &RealCall, cached: u64) -> Usage {
        let mut kept = 0.0;
        let is_tail_full = |step: &usize| {
            kept += weight(history, history.steps[*step].items.clone()) as f64 * real.tokens_per_byte;
            kept >= TAIL_TOKENS
        };
        let first_step =
            (self.first_step + 1..history.steps.len()).rev().find(is_tail_full).unwrap_or(history.steps.len() - 1);
        let summarised =
            history.steps[self.first_step].items.start.max(history.head)..history.steps[first_step].items.start;
        let shown =
            history.items.get(summarised).unwrap_or_default().iter().filter(|item| item.part.kind != Kind::Thinking);
        let flattened =
            shown.map(|item| item.part.weight.min(FLATTENED_ITEM_BYTES)).sum::<usize>() as f64 * real.tokens_per_byte;
        let (input, read) = if situation.harness.compacts_warm() {
            (self.tokens.saturating_sub(cached), cached.min(self.tokens))
        } else {
            (flattened as u64, 0)
        };
        (self.first_step, self.read_back_weight) = (first_step, 0);
        Usage { input, cache_read: Some(read), output: SUMMARY_TOKENS as u64, ..Usage::default() }
    }
}

pub(crate) fn weight(history: &History, items: std::ops::Range<usize>) -> usize {
    history.items[items].iter().map(|item| item.part.weight).sum()
}
