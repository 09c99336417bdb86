//! What a replay's figures suggest that the user do.

use longhaul_config::Preset;
use longhaul_strategies::words::{dollars, percent};

use super::report::{Figures, Totals};
use longhaul_reports::quota::percent_range;

/// A smaller saving is within what a simulation gets wrong.
const LEAST_SAVING: f64 = 0.05;
/// A setting is worth a word if it adds this much.
const LEAST_GAIN: f64 = 0.02;

impl Figures {
    /// `26%`, or a range where it is in quota.
    pub fn saving_in_words(&self) -> String {
        let share = self.saving.map(percent);
        self.quota_saving
            .map(percent_range)
            .or(share)
            .unwrap_or_else(|| "unknown".to_owned())
    }

    pub fn recall_in_words(&self) -> String {
        self.recall.map_or("unknown".to_owned(), |recall| {
            format!("{:.1}%", recall * 100.0)
        })
    }
}

/// One sentence each.
pub fn recommend(total: &Totals, subscription: bool) -> Vec<String> {
    let run = |preset| {
        total
            .presets
            .iter()
            .find(|run| run.preset == preset)
            .map(|run| &run.figures)
    };
    let yours = &total.with_your_settings;
    let Some(saving) = yours.saving else {
        return vec!["None, since no model here has a price.".to_owned()];
    };
    let amount = match yours.usd.zip(total.direct.usd) {
        _ if subscription => format!("{} of the quota", yours.saving_in_words()),
        Some((usd, direct)) => {
            format!(
                "{}, or {} of {}",
                yours.saving_in_words(),
                dollars(direct - usd),
                dollars(direct)
            )
        }
        None => yours.saving_in_words(),
    };
    let gains = |figures: &&Figures| {
        figures
            .saving
            .is_some_and(|other| other >= (saving + LEAST_GAIN).max(LEAST_SAVING))
    };
    let summaries = total.with_summaries.as_ref().map(|run| &run.figures).filter(gains).map(|figures| {
        let saving = figures.saving_in_words();
        format!("Allowing summary calls on your login (compact.on_subscription) would make that {saving}; see the vendor's terms.")
    });
    let keep_warm = total
        .with_keep_warm
        .as_ref()
        .map(|run| &run.figures)
        .filter(gains);
    let keep_warm = keep_warm
        .map(|figures| format!("--keep-warm would make that {}.", figures.saving_in_words()));
    let thrifty = run(Preset::Thrifty).filter(gains).map(|figures| {
        let (saving, recall) = (figures.saving_in_words(), figures.recall_in_words());
        format!(
            "--preset thrifty would make it {saving}, with a recall of {recall} in place of {}.",
            yours.recall_in_words()
        )
    });
    let verdict = match saving >= LEAST_SAVING {
        true => format!("Try `longhaul run`: with your settings it would have saved {amount}."),
        false => format!(
            "Expect little on work like this: with your settings the saving would have been {amount}."
        ),
    };
    let check = "A real agent may act differently on a shorter view. Set holdout.share to measure that on your own work.";
    [
        Some(verdict),
        summaries,
        keep_warm,
        thrifty,
        Some(check.to_owned()),
    ]
    .into_iter()
    .flatten()
    .collect()
}
