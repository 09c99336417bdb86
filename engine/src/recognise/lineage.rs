//! Which conversation a request belongs to. Equal steps do not make one conversation: jobs may start alike, and a
//! fork shares a past. It inherits that past's edits, and then has a budget and summaries of its own.

use longhaul_providers::Seconds;
use longhaul_store::{Controls, Conversation};

use super::position::Position;
use super::{Match, Search};
use crate::records::{Known, Standing};

/// An opening that comes again after this long is no retry.
const LATEST_RETRY: Seconds = 900.0;

impl Search<'_> {
    /// `is_other_task` says that the steps are alike, but the user's first message is not.
    pub(super) fn join(&self, position: &mut Position, Match { known, is_rewritten }: &Match, is_other_task: bool) {
        let found = &known.standing;
        let is_own_step = self.prints.last() == Some(&known.step.print);
        let is_other_caller = self.is_other_caller(&found.conversation);
        let has_no_ids = self.request.envelope.caller.session.is_none() && position.is_certain;
        // Without ids, only the shape of the tree tells a fork. A request for a summary of the older steps is none.
        let may_part = has_no_ids && !is_rewritten && !self.history.is_harness_compaction();
        let is_off_line = may_part && !self.leads_here(&found.conversation) && self.is_next_to(known);
        let own = match (is_other_caller, is_off_line) {
            (true, _) => self.own_session(position).cloned(),
            (_, true) => self.of_earlier_step(known),
            _ if has_no_ids && self.may_have_other_origin(known) => self.twin_in_run(known),
            _ => None,
        };
        let is_sequel = *is_rewritten && self.summary.is_some() && position.has_shrunk();
        let parts = is_off_line && !is_own_step && !self.replaces_head(known)
            || is_sequel && has_no_ids && found.conversation.head != known.step.print;
        if let Some(own) = own {
            let (its, is_main) = (&own.conversation, own.conversation.agent.is_none());
            let has_gone_on_unseen = its.head != known.step.print && self.leads_here(its);
            let lacks_notes = its.parent == Some(found.conversation.id) && own.steering.all().is_empty();
            position.standing = own;
            // It forked while the store was away.
            if is_main && has_gone_on_unseen && lacks_notes {
                (position.standing.steering, position.has_unstored_controls) = (found.steering.clone(), true);
            }
            self.leave_behind(position, found);
        } else if is_other_caller || parts || is_other_task && has_no_ids {
            self.fork(position, found, is_other_task);
        } else {
            position.standing = found.clone();
            position.standing.conversation.side &= is_own_step;
            position.is_echo = is_off_line && is_own_step;
        }
    }

    /// Two conversations may open with the same words. Once one has gone on, that opening starts another, unless the
    /// session's id or a harness's summary shows that the user has only gone back to it.
    pub(super) fn is_another_start(&self, known: &Known, position: &mut Position) -> bool {
        let (conversation, caller) = (&known.standing.conversation, &self.request.envelope.caller);
        let has_other_ids = conversation.session != caller.session || conversation.agent != caller.agent;
        let is_opening = self.history.ends[known.end].steps == 1;
        let is_first_message = is_opening && self.history.ends.len() == known.end + 1 && self.summary.is_none();
        if is_first_message && !self.is_same_caller(conversation) && self.may_have_other_origin(known) {
            return true;
        }
        let mut goes_on = || {
            self.summary.is_some()
                || self.is_same_caller(conversation)
                || self.own_session(position).is_some_and(|own| own.conversation.head == known.step.print)
        };
        let is_left = conversation.head != known.step.print || has_other_ids && caller.session.is_some();
        // Notes must not go to whoever opens alike on another day.
        let is_late = self.request.envelope.at - known.step.at > LATEST_RETRY && self.history.steps.len() == 1;
        let is_left = is_left || is_late && caller.session.is_none() && !known.standing.steering.all().is_empty();
        is_opening && is_left && !(self.history.steps.len() > 1 && goes_on())
    }

    pub(super) fn is_same_caller(&self, conversation: &Conversation) -> bool {
        let caller = &self.request.envelope.caller;
        caller.session.is_some() && caller.session == conversation.session && caller.agent == conversation.agent
    }

    pub(super) fn is_other_caller(&self, conversation: &Conversation) -> bool {
        let caller = &self.request.envelope.caller;
        match caller.session.as_ref().zip(conversation.session.as_ref()) {
            Some((ours, its)) => ours != its || caller.agent != conversation.agent,
            None => caller.agent.is_some() && caller.agent != conversation.agent,
        }
    }

    /// The conversation's newest step is in this history.
    fn leads_here(&self, conversation: &Conversation) -> bool {
        self.prints.iter().rev().any(|print| *print == conversation.head)
    }

    /// The request goes on in its own conversation from a step that `other` took last. Of that step's view, the notes
    /// and the past may be the other's alone.
    fn leave_behind(&self, position: &mut Position, other: &Standing) {
        let compacted = |standing| self.taken_up_in(standing).map(|compaction| compaction.step);
        let has_other_origin = position.standing.controls.carried_from != other.controls.carried_from;
        let is_sub_agent = self.request.envelope.caller.agent.is_some();
        if let Some((own, its)) = compacted(&position.standing).zip(compacted(other))
            && own != its
        {
            self.go_on_from_summary(position, own);
        } else if !is_sub_agent && self.summary.is_none() && has_other_origin {
            position.return_to_origin();
        } else if !is_sub_agent && let Some(view) = position.view.with_notes_of(&position.standing.steering) {
            position.view = view.into();
        }
    }

    /// The conversation that stands one step short of `known`, and so is only now catching up with another.
    fn of_earlier_step(&self, known: &Known) -> Option<Standing> {
        let earlier = self.cx.records.deepest(&self.prints[..known.end]).ok()??;
        (earlier.standing.conversation.head == earlier.step.print).then_some(earlier.standing)
    }

    /// The request takes the place of its conversation's newest step, as when the user rewords a message.
    fn replaces_head(&self, known: &Known) -> bool {
        let head = self.cx.records.head(&known.standing.conversation).ok().flatten();
        head.is_none_or(|head| head.step.state.parent == known.step.print)
    }

    pub(super) fn fork(&self, position: &mut Position, parent: &Standing, is_other_task: bool) {
        self.name(position);
        position.standing.conversation.parent = Some(parent.conversation.id);
        if self.request.envelope.caller.agent.is_none() && !is_other_task {
            // It may be the same work, resumed under a new id. A summary's seal says whether it is of this past.
            let Controls { paused, pins, carried_from, .. } = parent.controls.clone();
            position.standing.controls = Controls { paused, pins, carried_from, ..Controls::default() };
            position.standing.summary = parent.summary.clone();
            position.has_unstored_controls =
                position.standing.controls != Controls::default() || !parent.steering.all().is_empty();
            position.standing.steering = parent.steering.clone();
        }
    }
}
