//! What a request takes over from the step that it extends.

use std::sync::Arc;

use longhaul_providers::Kind;
use longhaul_strategies::{Keys, View};

use super::position::{Position, opening};
use super::{Match, Search};
use crate::records::{Known, Standing};

impl Search<'_> {
    pub(super) fn inherit(&self, position: &mut Position, found: Match) {
        let step = &found.known.step;
        self.take_step(position, &found.known);
        // An equal print stands for an equal first message, which need not be read again.
        if found.is_rewritten {
            position.state.opening = opening(self.history);
        }
        let is_other_opening = step.state.opening.zip(position.state.opening).is_some_and(|(its, ours)| its != ours);
        if found.is_rewritten {
            self.rebase(position, self.history.ends[found.known.end], &found.known, is_other_opening);
        }
        let is_other_task = is_other_opening && !position.has_shrunk();
        self.join(position, &found, is_other_task);
        if position.id() != step.conversation {
            // A view's revisions go with their conversation, so another needs a copy.
            (position.view_id, position.state.charged_usd) = (None, None);
        } else if found.is_rewritten && position.has_shrunk() {
            // A client that slides a window drops a few steps on purpose.
            let has_halved = 2 * self.history.steps.len() <= step.state.planner.steps;
            self.go_on_after_compaction(position, has_halved);
        }
    }

    pub(super) fn inherit_after_deltas(&self, position: &mut Position, known: Known, view: Arc<View>) {
        self.take_step(position, &known);
        (position.view, position.view_id, position.standing) = (view, None, known.standing);
    }

    fn take_step(&self, position: &mut Position, Known { step, .. }: &Known) {
        let view = self.cx.records.view(step.view);
        position.is_certain &= view.is_ok();
        position.view = view.unwrap_or_default();
        position.view_id = step.view.filter(|_| step.epoch == position.epoch && !position.view.is_empty());
        (position.state, position.has_past) = (step.state.clone(), true);
        if step.print != position.print {
            position.state.parent = step.print;
        }
    }

    /// Moves the view and the state to `end`, where their step lies in the rewritten history.
    fn rebase(&self, position: &mut Position, end: Keys, known: &Known, is_other_opening: bool) {
        let planner = &mut position.state.planner;
        let lost_steps = planner.steps as isize - end.steps as isize;
        let lost_outputs = planner.outputs as isize - end.outputs as isize;
        planner.rebase(end, lost_steps > 0);
        let mut rebased = position.view.rebased(self.history, lost_steps, lost_outputs);
        if lost_steps == 0 && rebased.checkpoint.is_none() && position.view.checkpoint.is_some() {
            self.warn_of_unknown_history(Some(known.step.conversation));
        }
        // A checkpoint speaks in place of the first message, so it must be of this one.
        rebased.checkpoint.take_if(|_| is_other_opening);
        if rebased != *position.view {
            (position.view, position.view_id) = (Arc::new(rebased), None);
        }
    }

    /// With no step to go by, the session header may still tell whose compaction, side call or sub-agent this is.
    pub(super) fn start(&self, position: &mut Position) {
        let (caller, history) = (&self.request.envelope.caller, self.history);
        self.name(position);
        let Some(session) = caller.session.as_deref().filter(|_| position.is_certain) else { return };
        let find = |agent| self.cx.records.of_session(session, agent).ok().flatten();
        match find(caller.agent.as_deref()) {
            Some(standing) if history.is_harness_compaction() => position.standing = standing,
            Some(standing) if standing.controls.harness_compacting && history.has_tools() => {
                position.standing = standing;
                self.go_on_after_compaction(position, true);
            }
            _ if position.standing.conversation.side || caller.agent.is_some() => {
                position.standing.conversation.parent = find(None).map(|standing| standing.conversation.id)
            }
            _ => {}
        }
    }

    /// The harness has compacted its own history, and this request is the first of what follows. The conversation's
    /// head is still the last step from before.
    fn go_on_after_compaction(&self, position: &mut Position, is_evident: bool) {
        let Standing { conversation, controls, .. } = &position.standing;
        let is_recalled = (is_evident || controls.harness_compacting) && !controls.release;
        position.state.follows_compaction = is_evident || controls.harness_compacting;
        position.state.before_compaction = is_recalled.then_some(conversation.head);
        if !position.has_past
            && let Ok(Some(head)) = self.cx.records.head(&position.standing.conversation)
        {
            position.state.planner.continue_harm_of(&head.step.state.planner);
        }
        // Pins name outputs by their place in the old history.
        position.has_unstored_controls = !std::mem::take(&mut position.standing.controls.pins).is_empty();
    }

    /// Gives a new conversation its title and project.
    pub(super) fn name(&self, position: &mut Position) {
        let (history, conversation) = (self.history, &mut position.standing.conversation);
        let first = history.items.iter().find(|item| item.part.kind == Kind::User);
        let source = first.map(|item| item.text()).unwrap_or_default();
        conversation.title = self.cx.without_secrets(history.title(), source.as_bytes());
        conversation.project = history.project().or_else(|| self.request.envelope.caller.folder.clone());
    }
}
