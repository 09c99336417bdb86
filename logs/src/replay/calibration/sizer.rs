//! Gives each event of a log a size in tokens, so that every prompt adds up to its logged usage.

use std::ops::Range;

use longhaul_harnesses::logs::LogEvent;
use longhaul_providers::{Seconds, Usage};
use longhaul_strategies::{USUAL_TAIL_TOKENS, cache};

use super::logged::{CacheOutcome, Compaction, LoggedCall, Resizing, Size, pause, visible_bytes};
use crate::compaction::looks_compacted;
use crate::replay::setup::Setup;

/// A harness that compacts by itself does so near the largest prompt that it sends, and never below this size.
const AUTOMATIC_SHARE: f64 = 0.75;
const LEAST_AUTOMATIC_TOKENS: f64 = 100_000.0;
/// Output may be this much denser than usual. What a step adds beyond that is not in the log, and no prune removes it.
const MOST_DENSITY: f64 = 1.5;

/// Takes a log's calls in order.
pub struct EventSizer<'a> {
    events: &'a [(Seconds, LogEvent)],
    lifetime: Seconds,
    largest_prompt: f64,
    pub system_tokens: f64,
    /// The size of each event when it entered the prompt.
    pub first_sizes: Vec<Size>,
    /// The size of each event as of the last call.
    sizes: Vec<Size>,
    /// The first event in the harness's history, and the summary before it.
    start: usize,
    summary: Option<usize>,
    /// The last call, with the index of its reply.
    last: Option<(usize, Usage)>,
}

impl<'a> EventSizer<'a> {
    pub fn new(
        events: &'a [(Seconds, LogEvent)],
        setup: &Setup,
        largest_prompt: f64,
    ) -> EventSizer<'a> {
        let guess = |(_, event): &(Seconds, LogEvent)| Size {
            text: visible_bytes(event) as f64 / setup.model.bytes_per_token,
            reasoning: 0.0,
        };
        let sizes: Vec<Size> = events.iter().map(guess).collect();
        EventSizer {
            events,
            lifetime: cache::lifetime(setup.model.cache, setup.long_cache),
            largest_prompt,
            system_tokens: 0.0,
            first_sizes: sizes.clone(),
            sizes,
            start: 0,
            summary: None,
            last: None,
        }
    }

    /// Sizes the events up to the reply at `index`, and notes in `call` what the cache and the harness did.
    pub fn fit(&mut self, index: usize, call: &mut LoggedCall) {
        let prompt = call.usage.prompt() as f64;
        let read = call.usage.read() as f64;
        let Some((from, earlier)) = self.last.replace((index, call.usage)) else {
            let said = self.tokens(0..index).min(prompt);
            self.spread(0..index, said, 0.0);
            self.system_tokens = prompt - said;
            call.cache = CacheOutcome::Held { short_by: -read };
            return;
        };
        let before = earlier.prompt() as f64;
        let held = if looks_compacted(earlier.prompt(), call.usage.prompt()) {
            call.compaction = Some(self.compact(from..index, before, prompt));
            self.system_tokens.min(prompt)
        } else {
            // Far less growth than text means that the harness cut the new output short, or else cleared something older.
            let guess = self.tokens(from..index);
            let growth = prompt - before;
            let has_only_grown = growth >= guess / 2.0 || growth >= 0.0 && read >= before * 0.95;
            let added = if has_only_grown {
                growth
            } else {
                guess.min(prompt - read).max(growth)
            };
            self.spread(from..index, added, earlier.output as f64);
            call.resizing = self.shrink(self.start..from, added - growth);
            prompt - added
        };
        let short_by = held - read;
        let has_expired = pause(self.events, from, index) > self.lifetime
            && short_by > (held - self.system_tokens) / 2.0;
        call.cache = if has_expired {
            CacheOutcome::Expired
        } else {
            CacheOutcome::Held { short_by }
        };
    }

    fn tokens(&self, events: Range<usize>) -> f64 {
        self.sizes[events].iter().map(|size| size.tokens()).sum()
    }

    /// Shares `added` tokens out over new events, of which the first is a reply that was billed `output`.
    fn spread(&mut self, events: Range<usize>, added: f64, output: f64) {
        let guess = self.tokens(events.clone());
        let first = events.start;
        let reasoning = (added - guess)
            .min(output - self.sizes[first].text)
            .max(0.0);
        let scale = ((added - reasoning) / guess.max(1.0)).min(MOST_DENSITY);
        for size in &mut self.sizes[events.clone()] {
            size.text *= scale;
        }
        self.sizes[first] = Size {
            text: self.sizes[first].text + added - reasoning - guess * scale,
            reasoning,
        };
        self.first_sizes[events.clone()].copy_from_slice(&self.sizes[events]);
    }

    /// Takes tokens from the reasoning first, then from the oldest outputs, then from anything.
    fn shrink(&mut self, events: Range<usize>, mut tokens: f64) -> Resizing {
        let outputs = events
            .clone()
            .filter(|event| matches!(self.events[*event].1, LogEvent::Output { .. }));
        let texts = outputs
            .chain(events.clone())
            .chain(self.summary)
            .map(|event| (event, false));
        let mut resizing = Resizing::new();
        for (event, is_reasoning) in events.map(|event| (event, true)).chain(texts) {
            if tokens <= 0.0 {
                break;
            }
            let size = &mut self.sizes[event];
            let part = if is_reasoning {
                &mut size.reasoning
            } else {
                &mut size.text
            };
            let taken = part.min(tokens);
            *part -= taken;
            tokens -= taken;
            if taken > 0.0 {
                resizing.push((event, *size));
            }
        }
        resizing
    }

    /// Keeps the newest step, and as many before it as fit in half of what is left. The summary is the rest.
    fn compact(&mut self, newest: Range<usize>, before: f64, after: f64) -> Compaction {
        let room = (after - self.system_tokens).max(0.0);
        let replies = (self.start..newest.start)
            .rev()
            .filter(|event| matches!(self.events[*event].1, LogEvent::Assistant { .. }));
        let fits =
            |event: &usize| self.tokens(*event..newest.end) <= USUAL_TAIL_TOKENS.min(room / 2.0);
        let tail = replies.take_while(fits).last().unwrap_or(newest.start);
        let resizing = self.shrink(tail..newest.end, self.tokens(tail..newest.end) - room);
        let summary = Size {
            text: (room - self.tokens(tail..newest.end)).max(0.0),
            reasoning: 0.0,
        };
        self.start = tail;
        self.summary = Some(self.sizes.len());
        self.sizes.push(summary);
        self.first_sizes.push(summary);
        let by_user = before < LEAST_AUTOMATIC_TOKENS.max(self.largest_prompt * AUTOMATIC_SHARE);
        Compaction {
            by_user,
            tokens_before: before,
            tail,
            summary: self.sizes.len() - 1,
            resizing,
        }
    }
}
