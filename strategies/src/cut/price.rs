//! What a cut saves and costs, and over how many calls.

use crate::state::Pace;
use crate::words::{dollars, grouped};

/// The calls until the next cut: after a free one, and otherwise as a share of those since the last.
const CALLS_AFTER_FREE_CUT: f64 = 40.0;
const SHARE_OF_LAST_INTERVAL: f64 = 0.7;
/// The share of expired caches at which the same cut would have been made for nothing.
const USED_EXPIRIES: f64 = 0.5;
/// A conversation's chance of ending at each call, times its length so far.
const ENDING: f64 = 0.2;

/// The moment for which a cut is priced.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub is_cold: bool,
    pub is_human_turn: bool,
}

/// In dollars.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Price {
    pub calls: f64,
    pub saving: f64,
    /// Negative where the cache has expired, since less is written.
    pub rewrite: f64,
    pub summary: f64,
    pub reasoning: f64,
    pub misses: f64,
}

impl Price {
    pub fn net(&self) -> f64 {
        self.saving - self.rewrite - self.summary - self.reasoning - self.misses
    }

    /// What is paid at once, and lost if the conversation ends there.
    pub fn stake(&self) -> f64 {
        self.rewrite.max(0.0)
    }

    pub fn in_words(&self) -> String {
        let costs = [
            (self.rewrite.max(0.0), "to rewrite the cache"),
            (self.summary, "for the summary and what it loses"),
            (self.reasoning, "of lost reasoning"),
            (self.misses, "for what the agent may miss"),
        ];
        let costs: Vec<_> =
            costs.iter().filter(|(usd, _)| *usd > 0.0).map(|(usd, what)| format!("{} {what}", dollars(*usd))).collect();
        let saving = dollars(self.saving - self.rewrite.min(0.0));
        let costs = if costs.is_empty() { "nothing".to_owned() } else { costs.join(", ") };
        format!("saves {saving} over about {} calls, against {costs}", grouped(self.calls as u64))
    }
}

/// A cut pays until the next one would have come anyway: by growth, by an expired cache, or by the end.
pub(super) fn horizon(pace: Pace, steps: usize, moment: Moment) -> f64 {
    let age = f64::from(pace.calls).max(steps as f64);
    let since_cut = if pace.cut_at == 0 { age } else { f64::from(pace.calls.saturating_sub(pace.cut_at)) };
    // Until it has shown its own pace, a conversation is taken to outlast its cache once in 200 calls.
    let expiries_per_call = (f64::from(pace.expiries) + 0.5) / (f64::from(pace.calls) + 100.0);
    let by_growth = if moment.is_cold { CALLS_AFTER_FREE_CUT } else { SHARE_OF_LAST_INTERVAL * since_cut + 1.0 };
    1.0 / (1.0 / by_growth + USED_EXPIRIES * expiries_per_call + ENDING / age)
}
