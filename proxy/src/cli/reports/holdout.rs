//! The holdout's part of `longhaul cost`.

use longhaul_strategies::words::{dollars, grouped};

use crate::cli::output::{percent, table};
use longhaul_reports::dates::local;
use longhaul_reports::holdout::{Arm, Comparison, Holdout};

pub fn describe(Holdout { trial, comparisons }: &Holdout) -> String {
    let until = trial
        .until
        .map(|until| format!(" until {}", local(until).date()))
        .unwrap_or_default();
    let share = percent(Some(trial.share));
    let since = local(trial.since).date();
    let heading = format!("Measured by holding out {share} of conversations, from {since}{until}");
    if comparisons.is_empty() {
        return format!("{heading}\n\nToo few to tell: it has no priced conversation yet.");
    }
    let tables: Vec<_> = comparisons.iter().map(comparison).collect();
    format!("{heading}\n\n{}", tables.join("\n\n"))
}

fn comparison(comparison: &Comparison) -> String {
    let Comparison {
        subscription,
        held_out,
        edited,
        verdict,
        ..
    } = comparison;
    let row = |(name, arm): (&str, &Arm)| {
        let calls = arm
            .calls_per_turn
            .map(|calls| format!("{calls:.1}"))
            .unwrap_or_default();
        let usd = arm.usd_per_turn.map(dollars).unwrap_or_default();
        [
            name.to_owned(),
            grouped(arm.conversations as u64),
            grouped(arm.turns),
            calls,
            usd,
        ]
    };
    let (first, last) = if *subscription {
        ("SUBSCRIPTION", "")
    } else {
        ("SPEND", ">COST A TURN")
    };
    let arms = [("Held out", held_out), ("With longhaul", edited)].map(row);
    let arms = table(
        [
            first,
            ">CONVERSATIONS",
            ">HUMAN TURNS",
            ">CALLS A TURN",
            last,
        ],
        arms,
    );
    format!("{arms}\n{verdict}")
}
