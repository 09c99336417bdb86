//! The holdout's part of `longhaul cost`.

use longhaul_strategies::words::{dollars, grouped};

use crate::cli::output::{percent, table};
use crate::reports::dates::local;
use crate::reports::holdout::{Arm, Change, Comparison, Finding, Holdout, LEAST_CONVERSATIONS};

pub fn describe(Holdout { trial, comparisons }: &Holdout) -> String {
    let until = trial.until.map(|until| format!(" until {}", local(until).date())).unwrap_or_default();
    let (share, since) = (percent(Some(trial.share)), local(trial.since).date());
    let heading = format!("Measured by holding out {share} of conversations, from {since}{until}");
    let body = comparisons.iter().map(comparison).reduce(|all, one| format!("{all}\n\n{one}"));
    format!("{heading}\n\n{}", body.unwrap_or_else(|| "Too few to tell: it has no priced conversation yet.".to_owned()))
}

fn comparison(Comparison { subscription, held_out, edited, cost, calls, finding }: &Comparison) -> String {
    let row = |(name, arm): (&str, &Arm)| {
        let calls = arm.calls_per_turn.map(|calls| format!("{calls:.1}")).unwrap_or_default();
        let usd = arm.usd_per_turn.map(dollars).unwrap_or_default();
        [name.to_owned(), grouped(arm.conversations as u64), grouped(arm.turns), calls, usd]
    };
    let (first, measure, last) =
        if *subscription { ("SUBSCRIPTION", "quota", "") } else { ("SPEND", "cost", ">COST A TURN") };
    let arms = [("Held out", held_out), ("With longhaul", edited)].map(row);
    let arms = table([first, ">CONVERSATIONS", ">HUMAN TURNS", ">CALLS A TURN", last], arms);
    let verdict = match finding {
        Finding::Lower => format!("longhaul lowered the {measure} of a turn"),
        Finding::Higher => format!("longhaul RAISED the {measure} of a turn"),
        Finding::NoDifference => format!("longhaul made no difference to speak of in the {measure} of a turn"),
        Finding::TooFew => "Too few to tell".to_owned(),
    };
    let figure = match cost {
        Some(change) if *finding == Finding::TooFew => format!("the change in {measure} lies in {}", interval(change)),
        Some(change) => with_interval(change),
        None => format!("each arm needs at least {LEAST_CONVERSATIONS} conversations"),
    };
    let calls = calls.map(|change| format!("\nCalls a turn: {}.", with_interval(&change))).unwrap_or_default();
    format!("{arms}\n{verdict}: {figure}.{calls}")
}

fn signed(share: f64) -> String {
    format!("{:+.0}%", (share * 100.0).round() + 0.0)
}

fn interval(change: &Change) -> String {
    format!("{} to {}, at 95% confidence", signed(change.least), signed(change.most))
}

fn with_interval(change: &Change) -> String {
    format!("{} ({})", signed(change.estimate), interval(change))
}
