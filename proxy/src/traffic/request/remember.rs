//! Makes a step known to later requests: in memory at once, and in the store soon after.

use longhaul_providers::Seconds;
use longhaul_store::{Conversation, Entry, Purpose};
use longhaul_strategies::{History, State};

use super::{Exchange, Position};
use crate::storage::memory::Known;
use crate::traffic::recorder::Completion;

impl Exchange {
    /// Records a step and its conversation, with whatever else is to be written, without waiting for the store.
    pub(super) fn remember(
        &self,
        history: &History,
        position: &Position,
        purpose: Purpose,
        state: &State,
        more: Vec<Entry>,
        completion: Option<Completion>,
    ) {
        let position = Position { conversation: self.touched(position, purpose), ..position.clone() };
        let mut entries = vec![Entry::Conversation(position.conversation.clone())];
        // Without the store's word on this step, writing it could hide a view that only the store has.
        if position.is_certain {
            entries.push(Entry::Step(position.step(history, position.view_id, state, self.arrival.at)));
        }
        entries.extend(more);
        let ticket = self.app().recorder.write_completed(&self.memory().name, entries, completion);
        self.keep_in_memory(position, state, ticket);
    }

    /// Records a change in a step's state, which is no activity of the conversation.
    pub fn update_step(&self, history: &History, position: &Position, state: &State, at: Seconds) {
        let step = Entry::Step(position.step(history, position.view_id, state, at));
        let position = Position { conversation: self.touched(position, Purpose::Step), ..position.clone() };
        self.keep_in_memory(position, state, self.app().recorder.write(&self.memory().name, vec![step]));
    }

    fn keep_in_memory(&self, position: Position, state: &State, ticket: u64) {
        let (state, epoch) = (position.state_with(state), self.app().storage.epoch());
        let Position { print, conversation, controls, view_id: view, summary, is_certain, .. } = position;
        if is_certain || view.is_some() {
            let ticket = if is_certain { ticket } else { u64::MAX };
            self.memory().remember(Known { print, conversation, controls, view, state, summary, ticket, epoch });
        }
    }

    pub(super) fn touched(&self, position: &Position, purpose: Purpose) -> Conversation {
        let known = &position.conversation;
        let head = if purpose == Purpose::Step { position.print } else { known.head };
        let run = self.arrival.route.run.as_ref().map(|run| run.id.clone()).or(known.run.clone());
        Conversation { head, run, active_at: self.arrival.at, ..known.clone() }
    }
}
