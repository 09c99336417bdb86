//! Which arm of the holdout a conversation is in.

use longhaul_providers::Seconds;
use longhaul_store::reports::Trial;

use super::{Position, Search};

/// How soon a replica hears that another has started or ended a trial.
const STALENESS: Seconds = 60.0;

impl Search<'_> {
    /// One that has edits, as a fork may, needs more of them to go on fitting. The user's orders stand too.
    pub(super) fn is_held_out(&self, position: &Position) -> bool {
        let has_orders = position.standing.controls.compact || position.standing.steering.in_force().next().is_some();
        let is_untouched = position.view.is_empty() && !has_orders && !position.state.awaits_past;
        let is_worth_asking = position.is_certain || self.cx.settings.holdout_share > 0.0;
        let trial = is_worth_asking.then(|| self.trial()).flatten();
        is_untouched && trial.is_some_and(|trial| trial.holds_out(&position.standing.conversation))
    }

    /// Starts or ends one, where the setting has changed.
    fn trial(&self) -> Option<Trial> {
        let (records, now) = (&self.cx.records, self.request.envelope.at);
        let last = records.fact(Trial::FACT, now, STALENESS).ok()?.and_then(|json| serde_json::from_str(&json).ok());
        let trial = Trial::after(last, self.cx.settings.holdout_share, now);
        if trial != last {
            records.set_fact(Trial::FACT.to_owned(), &trial, now);
        }
        trial
    }
}
