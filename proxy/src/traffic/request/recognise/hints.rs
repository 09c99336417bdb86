//! Places a request by an id, where its content cannot.

use std::sync::Arc;

use longhaul_providers::{hash, mix};
use longhaul_store::{Controls, Conversation};
use longhaul_strategies::{History, View};

use super::{Exchange, Position};
use crate::storage::memory::Known;

impl Exchange {
    /// With no step to go by, the session header may still tell whose compaction, side call or sub-agent this is.
    pub(super) fn join_session(&self, mut position: Position, history: &History) -> Position {
        let (memory, caller) = (self.memory(), &self.arrival.caller);
        (position.conversation.title, position.conversation.project) = (history.title(), history.project());
        let Some(session) = caller.session.as_deref().filter(|_| position.is_certain) else { return position };
        self.app().recorder.catch_up();
        let find = |agent| memory.ask(|tenant| tenant.find_session(session, agent)).flatten();
        let goes_on =
            |controls: &Controls| history.is_harness_compaction() || controls.harness_compacting && history.has_tools();
        match find(caller.agent.as_deref()) {
            Some(found) if goes_on(&found.controls) => {
                (position.conversation, position.controls) = (found.conversation, found.controls)
            }
            _ if position.conversation.side || caller.agent.is_some() => {
                position.conversation.parent = find(None).map(|found| found.conversation.id)
            }
            _ => {}
        }
        position
    }

    /// A delta has no history to go by, only the id of the reply that it continues.
    pub(super) fn continue_delta(&self, mut position: Position) -> Position {
        let memory = self.memory();
        let print = reply_print(&self.prompt.continues().unwrap_or_default());
        position.print = mix(print, position.print);
        let stored = || memory.ask(|tenant| tenant.find(&[print], &[], &[]))?.pop().map(|found| memory.decode(found));
        if let Some(known) = stored().or_else(|| memory.step(print).map(Arc::unwrap_or_clone)) {
            (position.conversation, position.controls) =
                (Conversation { side: false, ..known.conversation }, known.controls);
            let view = memory.view(known.view).unwrap_or_default();
            (position.view, position.view_id) =
                view.behind_delta().map_or((view, known.view), |new| (new.into(), None));
            position.unseen_calls = known.state.calls;
        }
        position
    }

    /// A client that sends its whole history again after deltas gets the edits that were made in those.
    pub(super) fn view_after_deltas(&self, history: &History, known: &Known) -> Option<Arc<View>> {
        let memory = Some(self.memory()).filter(|_| self.prompt.is_kept_by_provider())?;
        self.app().recorder.catch_up();
        let head = memory.ask(|tenant| tenant.find_head(known.conversation.id))??;
        let (view, later) = (memory.view(known.view)?, memory.view(head.step.view)?);
        view.with_edits_from(&later, history, known.state.planner.outputs).map(Arc::new)
    }
}

/// The key of the step under which a reply's id is stored.
pub fn reply_print(id: &str) -> u64 {
    mix(hash(id), 1)
}
