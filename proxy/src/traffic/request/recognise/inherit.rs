//! What a request takes over from the step that it extends.

use std::sync::Arc;

use longhaul_store::{Conversation, ConversationId};
use longhaul_strategies::{History, Keys};

use super::{Exchange, Match, Position};

impl Exchange {
    pub(super) fn inherit(&self, mut position: Position, history: &History, found: Match) -> Position {
        let Match { known, end, is_rewritten } = found;
        let view = self.memory().view(known.view);
        position.is_certain &= view.is_some();
        position.view = view.unwrap_or_default();
        position.own_view = known.view.filter(|_| known.print == position.print);
        position.view_id =
            known.view.filter(|_| known.epoch == self.app().storage.epoch() && !position.view.is_empty());
        position.state = Some(known.state);
        if is_rewritten {
            self.rebase(&mut position, history, history.ends[end], known.conversation.id);
        }
        let is_fork = self.arrival.caller.agent.is_some() && known.conversation.agent != self.arrival.caller.agent;
        if is_fork {
            (position.conversation.parent, position.view_id) = (Some(known.conversation.id), None);
        } else {
            position.conversation =
                Conversation { side: known.conversation.side && known.print == position.print, ..known.conversation };
            (position.controls, position.summary) = (known.controls, known.summary);
        }
        position
    }

    /// Moves the view and the state to `end`, where their step lies in the rewritten history.
    fn rebase(&self, position: &mut Position, history: &History, end: Keys, conversation: ConversationId) {
        let Some(state) = &mut position.state else { return };
        let lost_steps = state.planner.steps as isize - end.steps as isize;
        let lost_outputs = state.planner.outputs as isize - end.outputs as isize;
        let rebased = position.view.rebased(history, lost_steps, lost_outputs);
        if lost_steps == 0 && rebased.checkpoint.is_none() && position.view.checkpoint.is_some() {
            self.warn_of_unknown_history(Some(conversation));
        }
        if rebased != *position.view {
            (position.view, position.view_id, state.accepted) = (Arc::new(rebased), None, None);
        }
        state.planner.rebase(end, lost_steps > 0);
    }
}
