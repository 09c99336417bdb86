//! Which arm of the holdout a conversation is in.

use longhaul_providers::Seconds;
use longhaul_store::reports::Trial;

use super::position::Position;
use super::search::Search;

/// How soon a replica hears that another has started or ended a trial.
const STALENESS: Seconds = 60.0;

/// One that has edits, as a fork may, needs more of them to go on fitting. The user's orders stand too.
pub(super) fn is_held_out(search: &Search, position: &Position) -> bool {
    let has_orders = position.snapshot.controls.compact
        || position.snapshot.steering.in_force().next().is_some();
    let is_untouched = position.view.is_empty() && !has_orders && !position.state.awaits_past;
    let is_worth_asking = position.is_confirmed || search.cx.settings.holdout_share > 0.0;
    let trial = if is_worth_asking { trial(search) } else { None };
    is_untouched && trial.is_some_and(|trial| trial.holds_out(&position.snapshot.conversation))
}

/// Starts or ends one, where the setting has changed.
fn trial(search: &Search) -> Option<Trial> {
    let cx = &search.cx;
    let now = search.request.envelope.at;
    let last = cx
        .facts()
        .get(Trial::FACT, now, STALENESS)
        .ok()?
        .and_then(|json| serde_json::from_str(&json).ok());
    let trial = Trial::after(last, search.cx.settings.holdout_share, now);
    if trial != last {
        cx.facts().set(Trial::FACT.to_owned(), &trial, now);
    }
    trial
}
