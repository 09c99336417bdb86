//! Which conversation a request belongs to. Equal steps do not make one conversation: jobs may start alike, and a
//! fork shares a past. It inherits that past's edits, and then has a budget and summaries of its own.

use longhaul_store::{Controls, Conversation};

use super::position::Position;
use super::{Match, Search};
use crate::records::{Known, Standing};

impl Search<'_> {
    /// `is_other_task` says that the steps are alike, but the user's first message is not.
    pub(super) fn join(&self, position: &mut Position, Match { known, is_rewritten }: &Match, is_other_task: bool) {
        let found = &known.standing;
        let is_own_step = known.step.print == position.print;
        let is_other_caller = self.is_other_caller(&found.conversation);
        let has_no_ids = self.request.envelope.caller.session.is_none() && position.is_certain;
        // Without ids, only the shape of the tree tells a fork.
        let is_off_line =
            has_no_ids && !is_rewritten && !self.leads_here(&found.conversation) && self.is_next_to(known);
        let own = match (is_other_caller, is_off_line) {
            (true, _) => self.of_own_session(position),
            (_, true) => self.of_earlier_step(known),
            _ => None,
        };
        let parts = is_off_line && !is_own_step && !self.replaces_head(known);
        if let Some(own) = own {
            position.standing = own;
        } else if is_other_caller || parts || is_other_task && has_no_ids {
            self.fork(position, found, is_other_task);
        } else {
            position.standing = found.clone();
            position.standing.conversation.side &= is_own_step;
            position.is_echo = is_off_line && is_own_step;
        }
    }

    /// Two conversations may open with the same words. Once one has gone on, that opening starts another.
    pub(super) fn is_another_start(&self, known: &Known) -> bool {
        let (conversation, caller) = (&known.standing.conversation, &self.request.envelope.caller);
        let has_other_ids = conversation.session != caller.session || conversation.agent != caller.agent;
        let is_opening = self.history.ends[known.end].steps == 1;
        let goes_on_in_own_session = || {
            let own =
                caller.session.as_deref().and_then(|id| self.cx.records.of_session(id, caller.agent.as_deref()).ok());
            self.history.steps.len() > 1 && own.flatten().is_some_and(|own| own.conversation.head == known.step.print)
        };
        let is_left = conversation.head != known.step.print || has_other_ids && caller.session.is_some();
        is_opening && is_left && !goes_on_in_own_session()
    }

    fn is_other_caller(&self, conversation: &Conversation) -> bool {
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

    /// The caller's own conversation, where another has taken the same steps since.
    fn of_own_session(&self, position: &Position) -> Option<Standing> {
        let caller = &self.request.envelope.caller;
        let session = caller.session.as_deref().filter(|_| position.is_certain)?;
        let own = self.cx.records.of_session(session, caller.agent.as_deref()).ok()??;
        self.leads_here(&own.conversation).then_some(own)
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

    fn fork(&self, position: &mut Position, parent: &Standing, is_other_task: bool) {
        self.name(position);
        position.standing.conversation.parent = Some(parent.conversation.id);
        if self.request.envelope.caller.agent.is_none() && !is_other_task {
            // It may be the same work, resumed under a new id. A summary's seal says whether it is of this past.
            let Controls { paused, pins, .. } = parent.controls.clone();
            position.standing.controls = Controls { paused, pins, ..Controls::default() };
            position.standing.summary = parent.summary.clone();
            position.has_unstored_controls =
                position.standing.controls != Controls::default() || !parent.steering.all().is_empty();
            position.standing.steering = parent.steering.clone();
        }
    }
}
