//! Estimates what the harness would have sent and paid alone, with its own cache and compactions.
//!
//! Some of that cannot be known, so there are two estimates. The cheaper one decides every doubt
//! against longhaul, and the dearer one decides it for longhaul.

use longhaul_providers::{Kind, Seconds, Usage};
use serde::{Deserialize, Serialize};

use crate::harness::{FLATTENED_ITEM_BYTES, RETHINKING_TOKENS, SUMMARY_TOKENS};
use crate::{History, KeptTail, PlanContext, cache};

/// Providers often keep an entry past its lifetime, and a cut hides whether they did. The cheaper
/// estimate allows this much extra time.
const CACHE_GRACE: Seconds = 120.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct DirectRun {
    #[serde(flatten)]
    pub cheaper: DirectEstimate,
    /// `None` while it equals the cheaper estimate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dearer: Option<DirectEstimate>,
    /// Whether it has ever differed from the real run.
    pub has_diverged: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct DirectEstimate {
    /// The size and time of its last prompt.
    pub tokens: u64,
    weight: usize,
    at: Seconds,
    /// The steps before this one would have been compacted.
    first_step: usize,
    /// The weight of the calls and outputs since then that only made up for what we had removed.
    read_back_weight: usize,
    /// The last step that held only such calls, and that the direct run would not have taken.
    needless_step: usize,
    /// The output tokens that were last counted. If they only led to a needless step, they are
    /// subtracted from the next step's.
    last_output: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Assumption {
    Cheaper,
    Dearer,
}

/// An output that the agent may have fetched only because we had removed something.
#[derive(Clone, Copy)]
pub(crate) struct Refetch {
    pub output: usize,
    /// The step that held what was removed.
    pub source_step: usize,
    /// It came from our own files, which a direct run does not have.
    pub is_certain: bool,
}

/// The real call, as far as the direct one follows from it.
pub(crate) struct RealCall {
    pub usage: Usage,
    pub tokens: u64,
    pub weight: usize,
    pub tokens_per_byte: f64,
    pub growth: Growth,
    /// The client's own cache lifetime.
    pub is_long: bool,
    /// What the cache held with no help from us. Providers often keep an entry for longer than they promise.
    pub unaided: UnaidedCache,
    pub shared_miss: Option<SharedMiss>,
    /// Our cut took the reasoning of its open turn.
    pub has_lost_reasoning: bool,
}

/// How the real prompt differs from the one before.
#[derive(Clone, Copy)]
pub(crate) enum Growth {
    /// It grew by this much, with no cut between them.
    Counted {
        tokens: f64,
        weight: f64,
    },
    Cut,
    /// There was no prompt before, or another model counted it.
    Unknown,
}

/// What the cache would have held without our keep-warm calls and longer lifetimes.
#[derive(Clone, Copy)]
pub(crate) enum UnaidedCache {
    /// The entry of the prompt before.
    Everything,
    Tokens(u64),
}

/// A cache miss that the harness or the provider caused, which the direct run would have had too.
#[derive(Clone, Copy)]
pub(crate) enum SharedMiss {
    /// None of the history was read.
    Whole,
    Tokens(u64),
}

impl DirectRun {
    /// Copies the real call, while we have changed nothing.
    pub fn follow(&mut self, real: &RealCall, now: Seconds) {
        let RealCall {
            tokens,
            weight,
            usage,
            ..
        } = *real;
        self.cheaper = DirectEstimate {
            tokens,
            weight,
            at: now,
            last_output: usage.output,
            ..self.cheaper
        };
    }

    /// The harness has renewed its cache by itself.
    pub fn renew(&mut self, now: Seconds) {
        self.with_both(|estimate, _| estimate.at = now);
    }

    /// The oldest step that either estimate has not compacted.
    pub fn first_step(&self) -> usize {
        self.cheaper
            .first_step
            .min(self.dearer.unwrap_or(self.cheaper).first_step)
    }

    /// Takes these outputs of the newest step out of the run. Call it once for a step, before [`DirectRun::step`].
    pub fn leave_out(&mut self, history: &History, refetches: &[Refetch]) {
        self.with_both(|estimate, assumption| {
            // What its own compaction had dropped, it would have fetched again too.
            let is_ours = |it: &&Refetch| {
                it.is_certain
                    || assumption == Assumption::Cheaper && it.source_step >= estimate.first_step
            };
            let ours: Vec<usize> = refetches
                .iter()
                .filter(is_ours)
                .map(|refetch| refetch.output)
                .collect();
            if !ours.is_empty() && ours.len() == history.newest().outputs.len() {
                estimate.read_back_weight += history.weight(history.newest().items.clone());
                estimate.needless_step = history.steps.len();
            } else {
                let items = ours
                    .into_iter()
                    .flat_map(|it| [Some(history.output(it)), history.call_of(it)]);
                estimate.read_back_weight +=
                    items.flatten().map(|item| item.part.weight).sum::<usize>();
            }
        });
    }

    /// The calls that the harness would have made for this step, by the cheaper estimate and by the
    /// dearer.
    pub fn step(
        &mut self,
        context: &PlanContext,
        history: &History,
        real: &RealCall,
    ) -> [Vec<Usage>; 2] {
        // If the larger prompt compacted sooner, it could come out as the cheaper of the two.
        let mut compacts = None;
        self.with_both(|estimate, assumption| {
            estimate.step(context, history, real, assumption, &mut compacts)
        })
    }

    fn with_both<T>(
        &mut self,
        mut work: impl FnMut(&mut DirectEstimate, Assumption) -> T,
    ) -> [T; 2] {
        let mut dearer = self.dearer.unwrap_or(self.cheaper);
        let outcomes = [
            work(&mut self.cheaper, Assumption::Cheaper),
            work(&mut dearer, Assumption::Dearer),
        ];
        self.dearer = (dearer != self.cheaper).then_some(dearer);
        outcomes
    }
}

impl DirectEstimate {
    /// Takes one step. The first estimate to do so sets `compacts`, so that both compact at the
    /// same step.
    fn step(
        &mut self,
        context: &PlanContext,
        history: &History,
        real: &RealCall,
        assumption: Assumption,
        compacts: &mut Option<bool>,
    ) -> Vec<Usage> {
        let rethinking = if real.has_lost_reasoning && assumption == Assumption::Cheaper {
            RETHINKING_TOKENS
        } else {
            0
        };
        let output = real.usage.output.saturating_sub(rethinking);
        let counted = std::mem::replace(&mut self.last_output, output);
        let pause = context.now - std::mem::replace(&mut self.at, context.now);
        if self.needless_step == history.steps.len() {
            // The harness alone would have got this answer one call earlier, in place of the one that we counted then.
            self.last_output = output.max(counted);
            compacts.get_or_insert(false);
            return vec![Usage {
                output: output.saturating_sub(counted),
                ..Usage::default()
            }];
        }
        let lifetime = cache::lifetime(context.model.cache, real.is_long);
        let is_in_doubt = assumption == Assumption::Cheaper && matches!(real.growth, Growth::Cut);
        let is_warm = pause <= lifetime + if is_in_doubt { CACHE_GRACE } else { 0.0 };
        let mut cached = match real.unaided {
            UnaidedCache::Everything if self.tokens == 0 => u64::MAX,
            UnaidedCache::Tokens(tokens) if self.tokens == 0 || !is_warm => tokens,
            _ => real.after_miss(self.tokens, assumption),
        };
        if self.first_step >= history.steps.len() {
            self.first_step = 0;
            self.read_back_weight = 0;
            self.weight = 0;
        }
        let mut calls = Vec::new();
        let mut tokens = self.size(context, history, real, assumption);
        let judged = if context.harness.counts_new_outputs && self.tokens > 0 {
            tokens
        } else {
            self.tokens
        };
        let is_due = context
            .threshold(history.prompt)
            .is_some_and(|threshold| judged > threshold);
        if *compacts.get_or_insert(is_due) {
            let tokens_per_byte = tokens as f64 / self.weight_of(history) as f64;
            calls.push(self.compact(context, history, tokens_per_byte, cached));
            cached = cached.min((history.weight(0..history.head) as f64 * tokens_per_byte) as u64);
            tokens = (self.weight_of(history) as f64 * tokens_per_byte + SUMMARY_TOKENS) as u64;
        }
        self.tokens = tokens;
        self.weight = self.weight_of(history);
        calls.push(Usage {
            output,
            ..real.prompt_like(context, self.tokens, cached)
        });
        calls
    }

    fn weight_of(&self, history: &History) -> usize {
        let start = if self.first_step == 0 {
            history.base
        } else {
            history.steps[self.first_step].items.start
        };
        let kept = history
            .weight(start..history.items.len())
            .saturating_sub(self.read_back_weight);
        (history.weight(0..history.head) + kept).max(1)
    }

    /// The size of the prompt in tokens. It grows by what the provider counted for each new step. A
    /// view has other tokens per byte than the history, so scaling the whole from the view would
    /// make the size jump at each cut, and each jump would be billed as new input.
    fn size(
        &self,
        context: &PlanContext,
        history: &History,
        real: &RealCall,
        assumption: Assumption,
    ) -> u64 {
        let weight = self.weight_of(history) as f64;
        let added = weight - self.weight as f64;
        let own_scale = self.tokens as f64 / self.weight as f64;
        let tokens = match real.growth {
            Growth::Counted { tokens, weight } if self.weight > 0 => {
                self.tokens as f64 + tokens + (added - weight) * own_scale
            }
            Growth::Cut if self.weight > 0 => self.tokens as f64 + added * own_scale,
            _ => {
                let usual = real
                    .tokens_per_byte
                    .min(1.0 / context.model.bytes_per_token);
                let scale = if assumption == Assumption::Cheaper {
                    usual
                } else {
                    real.tokens_per_byte
                };
                real.tokens as f64 + (weight - real.weight as f64) * scale
            }
        };
        tokens as u64
    }

    fn compact(
        &mut self,
        context: &PlanContext,
        history: &History,
        tokens_per_byte: f64,
        cached: u64,
    ) -> Usage {
        let tail_tokens = match context.harness.tail {
            KeptTail::Tokens(tokens) => tokens,
            KeptTail::Share(share) => share * self.tokens as f64,
        };
        let mut kept = 0.0;
        let is_tail_full = |step: &usize| {
            kept += history.weight(history.steps[*step].items.clone()) as f64 * tokens_per_byte;
            kept >= tail_tokens
        };
        let first_step = (self.first_step + 1..history.steps.len())
            .rev()
            .find(is_tail_full)
            .unwrap_or(history.steps.len() - 1);
        let summarised = history.steps[self.first_step].items.start.max(history.head)
            ..history.steps[first_step].items.start;
        let shown = history
            .items
            .get(summarised)
            .unwrap_or_default()
            .iter()
            .filter(|item| item.part.kind != Kind::Thinking);
        let flattened = shown
            .map(|item| item.part.weight.min(FLATTENED_ITEM_BYTES))
            .sum::<usize>() as f64
            * tokens_per_byte;
        let (input, read) = if context.harness.compacts_warm {
            (self.tokens.saturating_sub(cached), cached.min(self.tokens))
        } else {
            (flattened as u64, 0)
        };
        self.first_step = first_step;
        self.read_back_weight = 0;
        Usage {
            input,
            cache_read: Some(read),
            output: SUMMARY_TOKENS as u64,
            ..Usage::default()
        }
    }
}

impl RealCall {
    /// How much of its `cached` tokens the direct run would have read. A miss of some tokens costs it as many, or at
    /// most the same share.
    fn after_miss(&self, cached: u64, assumption: Assumption) -> u64 {
        let read = self.usage.read();
        match self.shared_miss {
            None => cached,
            Some(SharedMiss::Whole) => cached.min(read),
            Some(SharedMiss::Tokens(lost)) if assumption == Assumption::Cheaper => {
                cached.saturating_sub(lost)
            }
            Some(SharedMiss::Tokens(lost)) => {
                let share_read = read as f64 / (read + lost) as f64;
                cached
                    .saturating_sub(lost)
                    .min((cached as f64 * share_read) as u64)
            }
        }
    }

    /// A prompt of `tokens`, of which the cache holds `cached`, as this upstream would report it.
    fn prompt_like(&self, context: &PlanContext, tokens: u64, cached: u64) -> Usage {
        let rules = context.model.cache;
        if self.usage.cache_read.is_none() {
            return Usage {
                input: tokens,
                ..Usage::default()
            };
        }
        let read = if cached.min(tokens) < rules.minimum_tokens {
            0
        } else {
            cached.min(tokens)
        };
        let mut usage = Usage {
            cache_read: Some(read),
            ..Usage::default()
        };
        let unread = tokens - read;
        if tokens < rules.minimum_tokens {
            usage.input = unread;
        } else {
            cache::add_unread(&mut usage, rules, self.is_long, unread);
        }
        usage
    }
}
