//! Requests that carry only what is new, and name the reply that they continue.

use std::sync::Arc;

use longhaul_providers::{hash, mix};
use longhaul_strategies::View;

use super::Search;
use super::position::Position;
use crate::records::Known;

/// The key of the step under which a reply's id is kept.
pub fn reply_print(id: &str) -> u64 {
    mix(hash(id), 1)
}

impl Search<'_> {
    pub(super) fn continue_delta(&self, position: &mut Position) {
        let reply = reply_print(&self.request.prompt.continues().unwrap_or_default());
        position.print = mix(reply, position.print);
        position.standing.conversation.head = position.print;
        let Some(known) = self.deepest(&[reply, position.print], position) else { return };
        position.note_own_step(Some(&known));
        let Known { step, standing, .. } = known;
        position.standing = standing;
        position.standing.conversation.side = false;
        let view = self.cx.records.view(step.view).unwrap_or_default();
        let behind = view.behind_delta().filter(|_| position.is_new);
        (position.view, position.view_id) = behind.map_or((view, step.view), |new| (new.into(), None));
        position.state.calls = step.state.calls.clone();
    }

    /// A client that sends its whole history again after deltas gets the edits that were made in those.
    pub(super) fn view_after_deltas(&self, known: &Known) -> Option<Arc<View>> {
        let records = self.request.prompt.is_kept_by_provider().then_some(&self.cx.records)?;
        let head = records.head(&known.standing.conversation).ok()??;
        let (view, later) = (records.view(known.step.view).ok()?, records.view(head.step.view).ok()?);
        view.with_edits_from(&later, self.history, known.step.state.planner.outputs).map(Arc::new)
    }
}
