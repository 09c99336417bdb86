//! Which conversation of a `longhaul run --from` carries the named one on. Such conversations often open with the same
//! few words, as others do too, so the opening step proves nothing about whose past is whose.

use longhaul_store::Result;
use longhaul_strategies::View;

use super::{Position, Search};
use crate::records::{Known, Standing};

/// How many of a project's newest conversations are looked through for the one that a run has begun.
const RECENT_CONVERSATIONS: usize = 20;

impl Search<'_> {
    /// For a new conversation. Only the agent's first carries on: no title call, no sub-agent, and none after `/clear`.
    pub(super) fn carry_on_if_asked(&self, position: &mut Position) {
        let caller = &self.request.envelope.caller;
        // Any other program may do without tools.
        let is_unknown = !self.request.harness(self.history).is_known();
        let is_agent = caller.agent.is_none() && (self.history.has_tools() || is_unknown);
        let Some(from) = caller.from.filter(|_| is_agent && !self.request.prompt.is_delta) else { return };
        if position.ask(|| self.is_first_in_run())
            && let Some(parent) = position.ask(|| self.cx.records.standing(from))
        {
            let Standing { conversation, controls, steering, .. } = &mut position.standing;
            (conversation.parent, conversation.side) = (Some(from), false);
            (controls.carried_from, *steering) = (Some(from), parent.steering);
            position.has_unstored_controls = true;
            (position.state.parent, position.state.awaits_past) = (parent.conversation.head, true);
        }
    }

    /// A first message that failed does not count, nor one that the user has gone back to.
    fn is_first_in_run(&self) -> Result<bool> {
        let (records, run) = (&self.cx.records, self.request.envelope.caller.run.as_deref().unwrap_or_default());
        records.write();
        let answered = records.ask(|tenant| tenant.answered_in_run(run))?;
        Ok(answered.first().is_none_or(|first| self.is_same_caller(first)))
    }

    /// Whether `known` is another run's, and one of the two runs has carried a conversation on.
    pub(super) fn may_have_other_origin(&self, known: &Known) -> bool {
        let caller = &self.request.envelope.caller;
        let has_origin = caller.from.is_some() || known.standing.controls.carried_from.is_some();
        has_origin && known.standing.conversation.run != caller.run
    }

    /// For a harness without ids: the conversation of this run that stands at `known` too.
    pub(super) fn twin_in_run(&self, known: &Known) -> Option<Standing> {
        let run = &self.request.envelope.caller.run;
        let recent = self.cx.records.recent_in(self.folder.as_deref(), RECENT_CONVERSATIONS).ok()?;
        recent.into_iter().find(|it| it.conversation.run == *run && it.conversation.head == known.step.print)
    }
}

impl Position {
    /// The step that it extends was last taken by a conversation with another past.
    pub(super) fn return_to_origin(&mut self) {
        self.view = View::default().into();
        self.state.awaits_past = self.standing.controls.carried_from.is_some();
    }
}
