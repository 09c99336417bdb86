//! Finds a request's place in the tree of histories: the deepest known step that it extends, and its conversation.
//!
//! A request's past is that step and its ancestors, and nothing else. Each step names its parent, and the first step
//! after a harness's own compaction names the last one that was compacted (`compacted`). All lie in one project
//! (`project`).

mod compacted;
mod deltas;
mod holdout;
mod inherit;
mod lineage;
mod origin;
mod passing;
mod position;
mod project;
mod rewritten;

use std::cell::OnceCell;

use longhaul_store::Result;
use longhaul_strategies::{History, OwnSummary};

pub use deltas::reply_print;
pub use position::{OwnStep, Position};
pub use project::Project;

use crate::context::Context;
use crate::records::{Known, Standing};
use crate::request::Request;

/// One request that is being recognised.
struct Search<'a> {
    cx: &'a Context,
    request: &'a Request,
    history: &'a History<'a>,
    /// Of each of the history's ends.
    prints: Vec<u64>,
    /// The agent's working directory.
    folder: Option<String>,
    summary: Option<OwnSummary>,
    own_session: OnceCell<Option<Standing>>,
}

/// A step that the request extends.
struct Match {
    known: Known,
    /// The harness has rewritten what lies before it.
    is_rewritten: bool,
}

pub fn recognise(cx: &Context, request: &Request, history: &History) -> Position {
    let folder = history.project().or_else(|| request.envelope.caller.folder.clone());
    let mut position = Position::new(cx, request, history, Project::of(folder.as_deref()));
    let (prints, summary) = (position.project.prints(history), history.own_summary());
    let mut search = Search { cx, request, history, prints, folder, summary, own_session: OnceCell::new() };
    if request.prompt.is_delta {
        search.continue_delta(&mut position);
    } else {
        search.place(&mut position);
    }
    position.state.opening = position.state.opening.or_else(|| position::opening(history));
    position.state.sizing = position.state.sizing.on(&request.route);
    position.state.is_observed = request.observe;
    position.is_observed |= search.is_held_out(&position);
    position.state.follows_hand_back |= position.standing.controls.handed_back_bytes > 0 && position.has_shrunk();
    position.charge_own_calls();
    position
}

impl Search<'_> {
    fn place(&mut self, position: &mut Position) {
        let mut exact = self.deepest_in_project(position);
        if let Some(deeper) = self.before_passing_message(exact.as_ref(), position) {
            exact = Some(deeper);
        }
        // Codex keeps the user's first message in front of its summary.
        exact.take_if(|known| self.summary.is_some_and(|summary| known.end < summary.end));
        let is_open = position.is_certain && !exact.as_ref().is_some_and(|exact| self.simply_follows(exact));
        if is_open && let Some(known) = self.rewritten(exact.as_ref(), position) {
            return self.inherit(position, Match { known, is_rewritten: true });
        }
        let after_deltas = exact.as_ref().filter(|_| is_open).and_then(|exact| self.view_after_deltas(exact));
        match (exact, after_deltas) {
            (Some(known), Some(view)) => self.inherit_after_deltas(position, known, view),
            (Some(known), None) if !self.is_another_start(&known, position) => {
                self.inherit(position, Match { known, is_rewritten: false })
            }
            _ => self.start(position),
        }
    }

    /// The newest conversation with the caller's ids.
    fn own_session(&self, position: &mut Position) -> Option<&Standing> {
        let caller = &self.request.envelope.caller;
        let session = caller.session.as_deref()?;
        let find = || position.ask(|| self.cx.records.of_session(session, caller.agent.as_deref()));
        self.own_session.get_or_init(find).as_ref()
    }

    /// From memory alone, and no longer certain, if the store does not answer.
    fn deepest(&self, prints: &[u64], position: &mut Position) -> Option<Known> {
        let stored = position.ask(|| self.cx.records.deepest(prints));
        if position.is_certain { stored } else { self.cx.records.deepest_remembered(prints) }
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
    /// Asks the store while it answers. After a failure nothing is stored for this request, so no guess lasts.
    fn ask<T: Default>(&mut self, question: impl FnOnce() -> Result<T>) -> T {
        let answer = if self.is_certain { question().ok() } else { None };
        self.is_certain = answer.is_some();
        answer.unwrap_or_default()
    }

    fn note_own_step(&mut self, deepest: Option<&Known>) {
        if let Some(own) = deepest.filter(|known| known.step.print == self.print) {
            (self.own_step, self.is_new) = (OwnStep::With(own.step.view), false);
        }
    }
}
