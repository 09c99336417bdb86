//! The past that a history lacks comes from the archive: what the harness's own compaction dropped, or the conversation
//! that this one carries on.

use longhaul_providers::Endpoint;
use longhaul_store::{ConversationId, Tenant};
use longhaul_strategies::{Earlier, File, History, Mode, Situation, View, recall};

use super::Exchange;
use crate::recognise::Position;
use crate::stretches::closing_among;
use crate::{Bequest, Stretch};

impl Exchange {
    /// The position's view with the past that it waits for, and the files that this names.
    pub(super) fn with_past(
        &self,
        position: &mut Position,
        situation: &Situation,
        history: &History,
    ) -> Option<(View, Vec<File>)> {
        let before = position.state.before_compaction.take();
        if situation.orders.mode != Mode::Free || situation.orders.hold.is_some() {
            return None;
        }
        let (past, files) = match position.standing.controls.carried_from {
            Some(from) if position.state.awaits_past => self.carried(from, position, situation, history)?,
            _ if situation.policy.compact.enabled => self.recalled(before?, situation, history)?,
            _ => return None,
        };
        Some((position.view.following(&past, situation, history), files))
    }

    /// What was said up to the step `before`. `None` if that is not archived.
    fn recalled(&self, before: u64, situation: &Situation, history: &History) -> Option<(View, Vec<File>)> {
        let (records, prompt) = (&self.cx.records, &self.request.prompt);
        let last = records.deepest(&[before]).ok()??;
        let state = &last.step.state.planner;
        let last_prompt = records.last_prompt(&Endpoint::generate(prompt.api, &prompt.model), state).ok()??;
        let closing = |tenant: &Tenant| {
            closing_among(tenant, &tenant.waypoints(last.step.conversation)?, &History::new(&last_prompt))
        };
        let last_prompt = records.ask(closing).ok().flatten().map_or(last_prompt, |(_, prompt)| prompt);
        let view = records.view(last.step.view).ok()?;
        let earlier = Earlier { history: &History::new(&last_prompt), view: &view, state };
        let (mut past, files) = recall(situation, earlier, history);
        past.end_past_at(before);
        Some((past, files))
    }

    /// If the store fails, the next request tries again.
    fn carried(
        &self,
        from: ConversationId,
        position: &mut Position,
        situation: &Situation,
        history: &History,
    ) -> Option<(View, Vec<File>)> {
        let limits = situation.limits_for(history.prompt);
        let carry = |tenant: &Tenant| {
            let stretches = &Stretch::all_of(tenant, from)?;
            Bequest { conversation: from, stretches, shown_from: None, limits }.carry(tenant, situation)
        };
        self.cx.records.write();
        let carried = self.cx.records.ask(carry).ok()?;
        position.state.awaits_past = false;
        if carried.is_none() {
            let text = format!("conversation {from} is no longer stored, so this one starts without its past");
            self.cx.warn(Some(position.id()), "not_carried", text, situation.now);
        }
        carried.map(|carried| (carried.view, carried.files))
    }
}
