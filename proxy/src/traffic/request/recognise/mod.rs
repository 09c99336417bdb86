//! Finds a request's place in the tree of histories: the deepest stored step that it extends.

mod exact;
mod hints;
mod inherit;
mod position;
mod rewritten;

use longhaul_providers::mix;
use longhaul_store::{Conversation, ConversationId};
use longhaul_strategies::{History, Keys};

pub(super) use hints::reply_print;
pub use position::Position;

use super::Exchange;
use crate::host::health::Part;
use crate::storage::memory::Known;

/// A stored step, and the index of the end of this history that it matches.
struct Match {
    known: Known,
    end: usize,
    /// The harness has rewritten what lies before it.
    is_rewritten: bool,
}

impl Match {
    /// The request simply follows its conversation's newest step, so there is nothing more to find.
    fn is_plain(&self, history: &History) -> bool {
        self.known.conversation.head == self.known.print && history.ends[self.end].steps + 1 >= history.steps.len()
    }
}

impl Exchange {
    pub(super) fn recognise(&self, history: &History) -> Position {
        let mut position = self.new_position(history);
        if self.prompt.is_delta {
            return self.continue_delta(position);
        }
        let prints: Vec<u64> = history.ends.iter().map(|end| print(history, end)).collect();
        let exact = self.deepest_settled(&prints, &mut position.is_certain);
        position.is_first = exact.as_ref().is_none_or(|exact| exact.known.print != position.print);
        let is_open = position.is_certain && !exact.as_ref().is_some_and(|exact| exact.is_plain(history));
        let after_exact = exact.as_ref().map_or(0, |exact| exact.end + 1);
        let rewritten = is_open.then(|| self.deepest_rewritten(history, after_exact)).flatten();
        let after_deltas = exact.as_ref().filter(|_| is_open && rewritten.is_none());
        let after_deltas = after_deltas.and_then(|exact| self.view_after_deltas(history, &exact.known));
        let exact = exact
            .filter(|exact| rewritten.is_some() || after_deltas.is_some() || !self.is_another_start(history, exact));
        match (rewritten.or(exact), after_deltas) {
            (Some(found), Some(view)) => Position { view, view_id: None, ..self.inherit(position, history, found) },
            (Some(found), None) => self.inherit(position, history, found),
            (None, _) => self.join_session(position, history),
        }
    }

    fn new_position(&self, history: &History) -> Position {
        let arrival = &self.arrival;
        let print = print(history, &history.keys());
        let conversation = Conversation {
            id: ConversationId::random(),
            parent: None,
            title: String::new(),
            harness: arrival.caller.harness(history).name().to_owned(),
            project: None,
            session: arrival.caller.session.clone(),
            agent: arrival.caller.agent.clone(),
            run: None,
            side: !history.has_tools() && !self.prompt.is_delta,
            head: print,
            started_at: arrival.at,
            active_at: arrival.at,
        };
        let is_certain = !arrival.app.health.has(Part::Store);
        let (controls, view, view_id, own_view, state, summary, unseen_calls) = Default::default();
        Position {
            print,
            conversation,
            controls,
            view,
            view_id,
            own_view,
            is_first: false,
            state,
            summary,
            is_in_flight: true,
            unseen_calls,
            is_certain,
        }
    }

    /// Two conversations may open with the same words. Once one has gone on, that opening starts another.
    fn is_another_start(&self, history: &History, found: &Match) -> bool {
        let (conversation, caller) = (&found.known.conversation, &self.arrival.caller);
        let has_gone_on = || {
            self.app().recorder.catch_up();
            let head = self.memory().ask(|tenant| tenant.find_head(conversation.id)).flatten();
            head.is_some_and(|head| head.step.print != found.known.print)
        };
        let is_opening = history.ends[found.end].steps == 1;
        let is_other_caller = conversation.session != caller.session || conversation.agent != caller.agent;
        is_opening && (is_other_caller && caller.session.is_some() || has_gone_on())
    }
}

/// A title or routing call may repeat a conversation's first message, but it has no tools.
fn print(history: &History, end: &Keys) -> u64 {
    if end.steps == 1 && !history.has_tools() { mix(end.print, 0) } else { end.print }
}
