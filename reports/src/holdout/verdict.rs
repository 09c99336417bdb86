//! A comparison's result in words.

use super::ratio::{Finding, LEAST_CONVERSATIONS, RelativeChange};

/// `cost` and `calls` are for each human turn.
pub fn verdict(
    finding: Finding,
    subscription: bool,
    cost: Option<RelativeChange>,
    calls: Option<RelativeChange>,
) -> String {
    let measure = if subscription { "quota" } else { "cost" };
    let verdict = match finding {
        Finding::Lower => format!("longhaul lowered the {measure} of a turn"),
        Finding::Higher => format!("longhaul RAISED the {measure} of a turn"),
        Finding::NoDifference => {
            format!("longhaul made no difference to speak of in the {measure} of a turn")
        }
        Finding::TooFew => "Too few to tell".to_owned(),
    };
    let figure = match cost {
        Some(change) if finding == Finding::TooFew => {
            format!("the change in {measure} lies in {}", interval(change))
        }
        Some(change) => with_interval(change),
        None => format!("each arm needs at least {LEAST_CONVERSATIONS} conversations"),
    };
    let calls = calls
        .map(|change| format!("\nCalls a turn: {}.", with_interval(change)))
        .unwrap_or_default();
    format!("{verdict}: {figure}.{calls}")
}

fn signed(share: f64) -> String {
    // Adding zero turns a negative zero into a positive one.
    format!("{:+.0}%", (share * 100.0).round() + 0.0)
}

fn interval(change: RelativeChange) -> String {
    format!(
        "{} to {}, at 95% confidence",
        signed(change.least),
        signed(change.most)
    )
}

fn with_interval(change: RelativeChange) -> String {
    format!("{} ({})", signed(change.estimate), interval(change))
}
