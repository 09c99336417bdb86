//! The figures of a replay, as `--json` prints them.

use longhaul_harnesses::logs::Skipped;
use serde::Serialize;

use super::advice::recommend;
pub use super::played::LogDescription;
use super::played::PlayedLog;
use super::totals::Totals;
pub use super::totals::{Figures, RecordedComparison};

#[derive(Serialize)]
pub struct Report {
    /// Always true: no model ran, and nothing was billed.
    pub simulated: bool,
    /// Keep-warm was on for every conversation.
    pub keep_warm: bool,
    /// Savings are in quota, and dollars are API-equivalent.
    pub subscription: bool,
    /// The user's own settings that applied.
    pub settings: Vec<String>,
    pub total: Totals,
    pub recommendation: Vec<String>,
    /// The most expensive first.
    pub conversations: Vec<Conversation>,
    pub skipped: Vec<Skipped>,
}

#[derive(Serialize)]
pub struct Conversation {
    #[serde(flatten)]
    pub about: LogDescription,
    #[serde(flatten)]
    pub totals: Totals,
}

impl Report {
    pub(super) fn new(
        mut played: Vec<PlayedLog>,
        skipped: Vec<Skipped>,
        subscription: bool,
        settings: Vec<String>,
    ) -> Report {
        let cost = |log: &PlayedLog| log.direct.outcome.usd;
        played.sort_by(|a, b| {
            cost(b)
                .total_cmp(&cost(a))
                .then_with(|| a.about.name.cmp(&b.about.name))
        });
        let total = Totals::of(&played, subscription);
        let keep_warm = played.iter().all(|log| log.keeps_warm);
        let conversation = |log: PlayedLog| Conversation {
            totals: Totals::of(std::slice::from_ref(&log), subscription),
            about: log.about,
        };
        Report {
            simulated: true,
            keep_warm,
            subscription,
            settings,
            recommendation: recommend(&total, subscription),
            total,
            conversations: played.into_iter().map(conversation).collect(),
            skipped,
        }
    }
}
