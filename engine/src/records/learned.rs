//! What an upstream has shown of one model. None of it but the binding of thinking is believed for ever.

use std::collections::BTreeMap;

use longhaul_providers::Seconds;
use serde::{Deserialize, Serialize};

const DAY: Seconds = 86_400.0;
/// A provider may raise a window, or lower it.
const WINDOW_MEMORY: Seconds = 7.0 * DAY;
const ACCEPTED_MEMORY: Seconds = DAY;
/// The weight of one call in an upstream's hit rate.
const HIT_RATE_STEP: f64 = 0.03;
/// One lucky retry proves nothing.
const STRIKES: u32 = 2;
/// How long a feature is first left out. Each further refusal makes that four times as long, up to a day.
const FIRST_SUSPENSION: Seconds = 600.0;

/// Something of ours in a request, which an upstream may refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    Markers,
    IncludeUsage,
    DropBlock,
    /// New edits. Those that a view needs in order to fit are never left out.
    Edits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Strikes {
    /// Requests in a row that were refused with the feature and accepted without it.
    count: u32,
    suspended_until: Seconds,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learned {
    /// The window that an overflow error showed, and when.
    window: Option<(u64, Seconds)>,
    /// About the largest prompt that it has accepted lately, and when.
    accepted: Option<(u64, Seconds)>,
    miss_rate: f64,
    /// It has refused or dropped thinking after an edit, whatever the catalogue says.
    pub binds_thinking: bool,
    refused: BTreeMap<Feature, Strikes>,
}

impl Learned {
    pub fn window(&self, now: Seconds) -> Option<u64> {
        self.window
            .filter(|(_, at)| now - at < WINDOW_MEMORY)
            .map(|(tokens, _)| tokens)
    }

    pub fn note_window(&mut self, tokens: u64, now: Seconds) {
        self.window = Some((tokens, now));
    }

    pub fn largest_accepted(&self, now: Seconds) -> u64 {
        self.accepted
            .filter(|(_, at)| now - at < ACCEPTED_MEMORY)
            .map_or(0, |(tokens, _)| tokens)
    }

    /// Small gains are passed over, so that most calls change nothing here.
    pub fn note_accepted(&mut self, tokens: u64, now: Seconds) {
        if tokens > self.largest_accepted(now) * 9 / 8 {
            self.accepted = Some((tokens, now));
        }
        self.window.take_if(|(window, _)| tokens > *window * 9 / 8);
    }

    pub fn hit_rate(&self) -> f64 {
        1.0 - self.miss_rate
    }

    /// Moves the hit rate towards what one call showed.
    pub fn note_hit_rate(&mut self, hit_rate: f64) {
        let miss_rate = self.miss_rate + (1.0 - hit_rate - self.miss_rate) * HIT_RATE_STEP;
        self.miss_rate = if miss_rate < 0.001 { 0.0 } else { miss_rate };
    }

    pub fn suspended(&self, now: Seconds) -> impl Iterator<Item = Feature> {
        self.refused
            .iter()
            .filter(move |(_, strikes)| now < strikes.suspended_until)
            .map(|(feature, _)| *feature)
    }

    /// Returns for how long the feature is now left out, if it is.
    pub fn note_refused(&mut self, feature: Feature, now: Seconds) -> Option<Seconds> {
        let strikes = self.refused.entry(feature).or_default();
        strikes.count += 1;
        let term =
            DAY.min(FIRST_SUSPENSION * 4f64.powf(strikes.count.checked_sub(STRIKES)?.into()));
        strikes.suspended_until = now + term;
        Some(term)
    }

    pub fn note_taken(&mut self, feature: Feature) {
        self.refused.remove(&feature);
    }
}
