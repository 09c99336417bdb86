//! Finds a request's place in the tree of histories: the deepest known step that it extends, and its conversation.

mod deltas;
mod holdout;
mod inherit;
mod lineage;
mod position;
mod rewritten;

use longhaul_strategies::History;

pub use deltas::reply_print;
pub use position::{OwnStep, Position, print};

use crate::context::Context;
use crate::records::Known;
use crate::request::Request;

/// One request that is being recognised.
struct Search<'a> {
    cx: &'a Context,
    request: &'a Request,
    history: &'a History<'a>,
    /// Of each of the history's ends.
    prints: Vec<u64>,
}

/// A step that the request extends.
struct Match {
    known: Known,
    /// The harness has rewritten what lies before it.
    is_rewritten: bool,
}

pub fn recognise(cx: &Context, request: &Request, history: &History) -> Position {
    let search = Search { cx, request, history, prints: history.ends.iter().map(|end| print(history, end)).collect() };
    let mut position = Position::new(cx, request, history);
    if request.prompt.is_delta {
        search.continue_delta(&mut position);
    } else {
        search.place(&mut position);
    }
    position.state.opening = position.state.opening.or_else(|| position::opening(history));
    position.state.sizing = position.state.sizing.on(&request.route);
    position.is_observed |= search.is_held_out(&position);
    position.state.follows_hand_back |= position.standing.controls.handed_back_bytes > 0 && position.has_shrunk();
    position.charge_own_calls();
    position
}

impl Search<'_> {
    fn place(&self, position: &mut Position) {
        let exact = self.deepest(&self.prints, position);
        position.note_own_step(exact.as_ref());
        let is_open = position.is_certain && !exact.as_ref().is_some_and(|exact| self.simply_follows(exact));
        let after_exact = exact.as_ref().map_or(0, |exact| exact.end + 1);
        if let Some(known) = is_open.then(|| self.deepest_rewritten(after_exact)).flatten() {
            return self.inherit(position, Match { known, is_rewritten: true });
        }
        let after_deltas = exact.as_ref().filter(|_| is_open).and_then(|exact| self.view_after_deltas(exact));
        match (exact, after_deltas) {
            (Some(known), Some(view)) => self.inherit_after_deltas(position, known, view),
            (Some(known), None) if !self.is_another_start(&known) => {
                self.inherit(position, Match { known, is_rewritten: false })
            }
            _ => self.start(position),
        }
    }

    /// From memory alone, and no longer certain, if the store does not answer.
    fn deepest(&self, prints: &[u64], position: &mut Position) -> Option<Known> {
        let answer = position.is_certain.then(|| self.cx.records.deepest(prints).ok()).flatten();
        position.is_certain = answer.is_some();
        answer.unwrap_or_else(|| self.cx.records.deepest_remembered(prints))
    }

    /// The request follows its conversation's newest step, so there is nothing more to find.
    fn simply_follows(&self, known: &Known) -> bool {
        known.standing.conversation.head == known.step.print && self.is_next_to(known)
    }

    fn is_next_to(&self, known: &Known) -> bool {
        self.history.ends[known.end].steps + 1 >= self.history.steps.len()
    }
}

impl Position {
    fn note_own_step(&mut self, deepest: Option<&Known>) {
        if let Some(own) = deepest.filter(|known| known.step.print == self.print) {
            (self.own_step, self.is_new) = (OwnStep::With(own.step.view), false);
        }
    }
}
