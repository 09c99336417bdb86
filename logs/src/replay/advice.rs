//! What a replay's figures suggest that the user do.

use longhaul_config::Preset;
use longhaul_strategies::words::dollars;

use super::totals::{Figures, PresetFigures, Totals};

/// A smaller saving is within what a simulation gets wrong.
const LEAST_SAVING: f64 = 0.05;
/// A setting is suggested if it adds this much to the saving.
const LEAST_GAIN: f64 = 0.02;

/// The verdict, followed by the settings that would save more.
pub fn recommend(total: &Totals, subscription: bool) -> Vec<String> {
    let yours = &total.with_your_settings;
    let Some(saving) = yours.saving else {
        return vec!["None, since no model here has a price.".to_owned()];
    };
    let mut amount = yours.saving_in_words();
    if subscription {
        amount += " of the quota";
    } else if let Some((usd, direct)) = yours.usd.zip(total.direct.usd) {
        amount += &format!(", or {} of {}", dollars(direct - usd), dollars(direct));
    }
    let verdict = if saving >= LEAST_SAVING {
        format!("Try `longhaul run`: with your settings it would have saved {amount}.")
    } else {
        format!(
            "Expect little on work like this: with your settings the saving would have been {amount}."
        )
    };

    let mut advice = vec![verdict];
    if let Some(better) = if_better(total.with_summaries.as_ref(), saving) {
        advice.push(format!(
            "Allowing summary calls on your login (compact.on_subscription) would make that {}; see the vendor's terms.",
            better.saving_in_words()
        ));
    }
    if let Some(better) = if_better(total.with_keep_warm.as_ref(), saving) {
        advice.push(format!(
            "--keep-warm would make that {}.",
            better.saving_in_words()
        ));
    }
    let thrifty = total
        .presets
        .iter()
        .find(|run| run.preset == Preset::Thrifty);
    if let Some(better) = if_better(thrifty, saving) {
        advice.push(format!(
            "--preset thrifty would make it {}, and keep {} of the quotes in place of {}.",
            better.saving_in_words(),
            better.recall_in_words(),
            yours.recall_in_words()
        ));
    }
    let caveat = "A real agent may act differently on a shorter view. Set holdout.share to measure that on your own work.";
    advice.push(caveat.to_owned());
    advice
}

/// The figures of another run, if it saves clearly more than `saving`.
fn if_better(other: Option<&PresetFigures>, saving: f64) -> Option<&Figures> {
    let figures = &other?.figures;
    let least = (saving + LEAST_GAIN).max(LEAST_SAVING);
    (figures.saving? >= least).then_some(figures)
}
