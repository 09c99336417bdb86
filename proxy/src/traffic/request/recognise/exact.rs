//! Finds the deepest step whose history this request repeats.
//!
//! Memory has the steps that the recorder has yet to write. For all others the store is right.

use std::thread::sleep;
use std::time::Duration;

use super::{Exchange, Match};
use crate::storage::memory::Known;

/// How many of a history's newest ends are tried before all of them are.
const NEAR_ENDS: usize = 4;
const POLL: Duration = Duration::from_millis(10);
/// A replica that has died never writes the outcome.
const MOST_POLLS: u32 = 100;

impl Exchange {
    /// Clears `is_certain` if the store does not answer. The replica that took the step before writes its outcome a
    /// moment after the reply, and without that this step would be planned on a stale cache and bill.
    pub(super) fn deepest_settled(&self, prints: &[u64], is_certain: &mut bool) -> Option<Match> {
        let is_awaited = |found: &Match| found.known.state.is_in_flight && found.end + 2 == prints.len();
        for _ in 0..MOST_POLLS {
            match self.deepest_exact(prints, is_certain) {
                Some(found) if is_awaited(&found) && *is_certain && self.app().storage.is_shared() => sleep(POLL),
                found => return found,
            }
        }
        self.deepest_exact(prints, is_certain)
    }

    fn deepest_exact(&self, prints: &[u64], is_certain: &mut bool) -> Option<Match> {
        let remembered = self.deepest_remembered(prints);
        let near = remembered.as_ref().map_or(prints.len().saturating_sub(NEAR_ENDS), |found| found.end);
        let is_store_behind = remembered.as_ref().is_some_and(|found| !self.is_written(&found.known));
        let answer = match is_certain.then(|| self.deepest_stored(prints, near)).flatten() {
            Some(None) if near > 0 && !is_store_behind => self.deepest_stored(&prints[..near], 0),
            answer => answer,
        };
        *is_certain = answer.is_some();
        match (remembered, answer) {
            (Some(remembered), Some(stored)) if is_store_behind => Some(self.reconcile(remembered, stored)),
            (_, Some(stored)) => stored,
            (remembered, None) => remembered,
        }
    }

    fn is_written(&self, known: &Known) -> bool {
        self.app().recorder.has_written(known.ticket) && known.epoch == self.app().storage.epoch()
    }

    fn deepest_remembered(&self, prints: &[u64]) -> Option<Match> {
        let (end, step) =
            prints.iter().enumerate().rev().find_map(|(end, print)| Some((end, self.memory().step(*print)?)))?;
        Some(Match { known: Known::clone(&step), end, is_rewritten: false })
    }

    /// Among the ends from `from` on. The outer `None` is a store that has failed.
    fn deepest_stored(&self, prints: &[u64], from: usize) -> Option<Option<Match>> {
        let steps = self.memory().ask(|tenant| tenant.find(&prints[from..], &[], &[]))?;
        let ends = steps
            .into_iter()
            .filter_map(|found| Some((prints.iter().rposition(|print| *print == found.step.print)?, found)));
        let deepest = ends.max_by_key(|(end, _)| *end);
        Some(deepest.map(|(end, found)| Match { known: self.memory().decode(found), end, is_rewritten: false }))
    }

    /// Another process may have gone further or edited the step. If not, only its orders and summary can be news.
    fn reconcile(&self, mut remembered: Match, stored: Option<Match>) -> Match {
        let (memory, ours) = (self.memory(), &mut remembered.known);
        let is_edited = |theirs: &Known| theirs.view != ours.view && theirs.epoch == ours.epoch;
        let newest = match stored {
            Some(stored) if stored.end > remembered.end || is_edited(&stored.known) => return stored,
            Some(stored) => Some(stored.known),
            None => {
                memory.ask(|tenant| tenant.find_head(ours.conversation.id)).flatten().map(|head| memory.decode(head))
            }
        };
        if let Some(newest) = newest.filter(|newest| newest.conversation.id == ours.conversation.id) {
            (ours.controls, ours.summary) = (newest.controls, newest.summary);
        }
        remembered
    }
}
