//! What a request takes over from the step that it extends.

use std::sync::Arc;

use longhaul_providers::Kind;
use longhaul_strategies::{Keys, View};

use super::position::{Position, opening};
use super::{Match, Search};
use crate::records::Known;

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
        let has_shrunk = found.is_rewritten && position.has_shrunk();
        let is_summed_up = self.summary.is_some() && (has_shrunk || is_other_opening);
        let is_other_task = is_other_opening && !has_shrunk && !is_summed_up;
        if is_other_task {
            (position.view, position.view_id) = (position.view.for_another_task().into(), None);
        }
        self.join(position, &found, is_other_task);
        if position.id() != step.conversation {
            // A view's revisions go with their conversation, so another needs a copy.
            (position.view_id, position.state.charged_usd) = (None, None);
        }
        if is_summed_up {
            position.begin_sequel(Some(step.print));
        } else if has_shrunk && position.id() == step.conversation {
            // A client that slides a window drops a few steps on purpose.
            let has_halved = 2 * self.history.steps.len() <= step.state.planner.steps;
            let is_compacted = has_halved || position.standing.controls.harness_compacting;
            if is_compacted {
                position.begin_sequel(Some(step.print));
            } else {
                position.drop_pins();
            }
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
        position.extends = Some(step.print);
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

    /// With no step to go by, a summary or the session's id may still tell whose sequel, compaction, side call or
    /// sub-agent this is.
    pub(super) fn start(&self, position: &mut Position) {
        let (caller, history) = (&self.request.envelope.caller, self.history);
        self.name(position);
        let own = self.own_session(position);
        if let Some(own) = own.filter(|_| history.is_harness_compaction()) {
            position.standing = own.clone();
            position.extends = position.ask(|| self.flattened_step(own));
            return;
        }
        let candidates = if history.has_tools() { position.ask(|| self.candidates(own)) } else { Vec::new() };
        let compacted = self.compaction_among(&candidates).map(|(standing, compaction)| (standing, compaction.step));
        let in_doubt = own.filter(|_| history.has_tools() && self.summary.is_some()).map(|own| (own, None));
        if let Some((standing, step)) = compacted.or(in_doubt) {
            let is_off_line = caller.session.is_none() && step != Some(standing.conversation.head);
            if is_off_line || self.is_other_caller(&standing.conversation) {
                self.fork(position, standing, false);
            } else {
                position.standing = standing.clone();
            }
            self.go_on_from_summary(position, step);
        } else if let Some(session) = &caller.session
            && (position.standing.conversation.side || caller.agent.is_some())
        {
            let parent = position.ask(|| self.cx.records.of_session(session, None));
            position.standing.conversation.parent = parent.map(|standing| standing.conversation.id);
        }
        if !position.is_sequel && !history.is_harness_compaction() {
            self.carry_on_if_asked(position);
        }
    }

    /// The history has none of the steps that were compacted, of which `compacted` was the last. Where that is in
    /// doubt, only the conversation's notes go on.
    pub(super) fn go_on_from_summary(&self, position: &mut Position, compacted: Option<u64>) {
        let (records, last) = (&self.cx.records, compacted.unwrap_or(position.standing.conversation.head));
        if let Some(Known { step, .. }) = position.ask(|| records.deepest(&[last])) {
            position.state.planner.continue_harm_of(&step.state.planner);
            position.view = position.ask(|| records.view(step.view)).notes_alone().into();
        }
        if !position.has_past {
            position.state.parent = compacted.unwrap_or_default();
        }
        position.begin_sequel(compacted);
    }

    /// Gives a new conversation its title and project.
    pub(super) fn name(&self, position: &mut Position) {
        let (history, conversation) = (self.history, &mut position.standing.conversation);
        let first = history.items.iter().find(|item| item.part.kind == Kind::User);
        let source = first.map(|item| item.text()).unwrap_or_default();
        conversation.title = self.cx.without_secrets(history.title(), source.as_bytes());
        conversation.project = self.folder.clone();
    }
}

impl Position {
    fn begin_sequel(&mut self, compacted: Option<u64>) {
        self.state.before_compaction = compacted;
        if self.standing.controls.release {
            self.state.before_compaction = None;
            (self.view, self.view_id) = (self.view.without_past().into(), None);
        }
        (self.is_sequel, self.state.follows_compaction) = (true, true);
        self.drop_pins();
    }

    /// They name outputs by their place in the old history.
    fn drop_pins(&mut self) {
        self.has_unstored_controls |= !std::mem::take(&mut self.standing.controls.pins).is_empty();
    }
}
