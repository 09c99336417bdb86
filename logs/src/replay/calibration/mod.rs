//! What a log's usage tells that its text does not: real sizes, hidden reasoning, the cache's behaviour and the
//! harness's compactions. Every run of that log is played by these.

mod logged;
mod sizer;

use std::collections::{BTreeMap, BTreeSet};

use longhaul_harnesses::logs::{LogEvent, LogTranscript};
use longhaul_providers::catalogue::{CacheStyle, Model};
use longhaul_providers::{Api, Seconds, Usage};

use super::setup::Setup;
use crate::compaction::COMPACTED_SHARE;
use logged::pause;
pub use logged::{CacheOutcome, CallPricing, Compaction, LoggedCall, Size, visible_bytes};
use sizer::EventSizer;

/// A step must add this much output to show how many bytes make a token.
const LEAST_SAMPLE_BYTES: f64 = 4000.0;

/// The index of a reply's event, and the usage of its call.
type Reply = (usize, Usage);

/// The default knows nothing, and leaves a replay to its assumptions.
#[derive(Clone, Debug, Default)]
pub struct Calibration {
    /// The system prompt, the tools, and any history from before the log starts.
    pub system_tokens: Option<f64>,
    /// The size of each event, followed by those of the harness's summaries.
    pub sizes: Vec<Size>,
    /// By the index of the reply's event.
    pub calls: BTreeMap<usize, LoggedCall>,
    /// Where the log shows the harness compacting by itself: the largest prompt that it let pass.
    pub compacts_above: Option<u64>,
}

impl Calibration {
    /// Also corrects `setup` by the log, and gives the replies' reasoning the length that it really had.
    pub fn of(
        transcript: &mut LogTranscript,
        setup: &mut Setup,
        pricing: impl Fn(usize) -> CallPricing,
    ) -> Calibration {
        let events = &transcript.events;
        let mut replies: Vec<Reply> = Vec::new();
        for (index, (_, event)) in events.iter().enumerate().skip(1) {
            if let LogEvent::Assistant {
                usage: Some(usage), ..
            } = event
            {
                replies.push((index, *usage));
            }
        }
        let unrelated: BTreeSet<usize> = replies
            .array_windows()
            .filter(|calls| is_middle_unrelated(calls))
            .map(|[_, (index, _), _]| *index)
            .collect();
        let mut related = replies.clone();
        related.retain(|(index, _)| !unrelated.contains(index));
        let Some(largest) = related.iter().map(|(_, usage)| usage.prompt()).max() else {
            return Calibration::default();
        };

        if let Some(measured) = bytes_per_token(events, &related) {
            setup.model.bytes_per_token = measured;
        }
        setup.long_cache |= outlives_short_cache(events, &related, &setup.model);
        let mut sizer = EventSizer::new(events, setup, largest as f64);
        let mut calls = BTreeMap::new();
        for (index, usage) in replies {
            let mut call = LoggedCall {
                usage,
                pricing: pricing(index),
                cache: CacheOutcome::Unrelated,
                resizing: Vec::new(),
                compaction: None,
            };
            if !unrelated.contains(&index) {
                sizer.fit(index, &mut call);
            }
            calls.insert(index, call);
        }
        let system_tokens = Some(sizer.system_tokens);
        let sizes = sizer.first_sizes;
        if matches!(setup.api, Api::Anthropic | Api::Responses) {
            pad_reasoning(transcript, &sizes, setup.model.bytes_per_token);
        }
        let mut compactions = calls.values().filter_map(|call| call.compaction.as_ref());
        let is_automatic = compactions.any(|compaction| !compaction.by_user);
        Calibration {
            system_tokens,
            sizes,
            calls,
            compacts_above: is_automatic.then_some(largest),
        }
    }

    pub fn compactions(&self) -> usize {
        self.calls
            .values()
            .filter(|call| call.compaction.is_some())
            .count()
    }
}

/// Lengthens each reply's reasoning to its size, since a log holds only a part of it.
fn pad_reasoning(transcript: &mut LogTranscript, sizes: &[Size], bytes_per_token: f64) {
    for ((_, event), size) in transcript.events.iter_mut().zip(sizes) {
        if let LogEvent::Assistant { thinking, .. } = event {
            let bytes = (size.reasoning * bytes_per_token) as usize;
            let missing = bytes.saturating_sub(thinking.len());
            thinking.extend(std::iter::repeat_n('.', missing));
        }
    }
}

/// Whether the middle call's prompt is far from those of its neighbours, which follow on from each other.
fn is_middle_unrelated(calls: &[Reply; 3]) -> bool {
    let [before, middle, after] = calls.map(|(_, usage)| usage.prompt() as f64);
    let is_far_smaller = middle < before * COMPACTED_SHARE;
    let is_far_larger =
        after < middle * COMPACTED_SHARE && middle > before * 1.5 && after < before * 1.5;
    after >= before && (is_far_smaller || is_far_larger)
}

/// The median over the steps that added much output to a short reply.
fn bytes_per_token(events: &[(Seconds, LogEvent)], calls: &[Reply]) -> Option<f64> {
    let bytes = |(_, event): &(Seconds, LogEvent)| visible_bytes(event) as f64;
    let mut ratios = Vec::new();
    for &[(from, before), (to, after)] in calls.array_windows() {
        let reply_bytes = bytes(&events[from]);
        let added_bytes: f64 = events[from + 1..to].iter().map(bytes).sum();
        let reply_tokens = (before.output as f64).max(reply_bytes / 3.0);
        let added_tokens = after.prompt() as f64 - before.prompt() as f64 - reply_tokens;
        let ratio = added_bytes / added_tokens;
        if added_bytes >= LEAST_SAMPLE_BYTES.max(4.0 * reply_bytes) && (1.0..8.0).contains(&ratio) {
            ratios.push(ratio);
        }
    }
    ratios.sort_by(f64::total_cmp);
    (ratios.len() >= 3).then(|| ratios[ratios.len() / 2])
}

/// Whether the cache survived most of the pauses that only the long lifetime covers. A log may not say which it had.
fn outlives_short_cache(events: &[(Seconds, LogEvent)], calls: &[Reply], model: &Model) -> bool {
    let long_pauses = 2.0 * model.cache.lifetime..model.cache.long_lifetime;
    let mut hits = 0;
    let mut misses = 0;
    for &[(from, before), (to, after)] in calls.array_windows() {
        if !long_pauses.contains(&pause(events, from, to)) {
            continue;
        }
        if after.read() * 10 >= before.prompt() * 9 {
            hits += 1;
        } else {
            misses += 1;
        }
    }
    model.cache.style == CacheStyle::Markers && hits > misses
}
