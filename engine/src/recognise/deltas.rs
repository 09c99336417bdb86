//! Requests that carry only what is new, and name the reply that they continue.

use std::sync::Arc;

use longhaul_providers::{hash, mix};
use longhaul_strategies::View;

use super::position::Position;
use super::search::Search;
use crate::records::StepMatch;

/// The key of the step under which a reply's id is kept.
pub fn reply_fingerprint(id: &str) -> u64 {
    mix(hash(id), 1)
}

pub(super) fn continue_delta(search: &Search, position: &mut Position) {
    let reply = reply_fingerprint(&search.request.prompt.continues().unwrap_or_default());
    position.fingerprint = mix(reply, position.fingerprint);
    position.snapshot.conversation.head = position.fingerprint;
    let Some(known) = search.deepest(&[reply, position.fingerprint], position) else {
        return;
    };
    position.note_own_step(Some(&known));
    let StepMatch { step, snapshot, .. } = known;
    position.snapshot = snapshot;
    position.snapshot.conversation.side = false;
    position.view = search.cx.records.view(step.view).unwrap_or_default();
    position.view_id = step.view;
    if position.is_new
        && let Some(view) = position.view.behind_delta()
    {
        position.view = view.into();
        position.view_id = None;
    }
    position.state.calls = step.state.calls.clone();
}

/// A client that sends its whole history again after deltas gets the edits that were made in those.
pub(super) fn view_after_deltas(search: &Search, known: &StepMatch) -> Option<Arc<View>> {
    if !search.request.prompt.is_kept_by_provider() {
        return None;
    }
    let cx = search.cx;
    let head = cx.steps().head(&known.snapshot.conversation).ok()??;
    let view = cx.records.view(known.step.view).ok()?;
    let later = cx.records.view(head.step.view).ok()?;
    view.with_edits_from(&later, search.history, known.step.state.planner.outputs)
        .map(Arc::new)
}
