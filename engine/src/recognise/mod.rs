//! Finds a request's place in the tree of histories: the deepest known step that it extends, and its conversation.
//!
//! A request's past is that step and its ancestors, and nothing else. Each step names its parent, and the first step
//! after a harness's own compaction names the last one that was compacted (`compacted`). All lie in one project
//! (`project`).

mod compacted;
mod deltas;
mod ending;
mod exact;
mod holdout;
mod inherit;
mod lineage;
mod origin;
mod passing;
mod position;
mod project;
mod rewritten;
mod search;

use longhaul_strategies::{harness_summary, working_directory};
use std::cell::OnceCell;

pub use deltas::reply_fingerprint;
pub use position::{OwnStep, Position};
pub use project::Project;

use crate::context::Incoming;
use deltas::{continue_delta, view_after_deltas};
use exact::deepest_in_project;
use holdout::is_held_out;
use inherit::{inherit, inherit_after_deltas, start};
use lineage::is_another_start;
use passing::before_passing_message;
use rewritten::rewritten;
use search::Search;

pub fn recognise(
    Incoming {
        cx,
        request,
        history,
    }: Incoming,
) -> Position {
    let folder = working_directory(history).or_else(|| request.envelope.caller.folder.clone());
    let mut position = Position::new(cx, request, history, Project::of(folder.as_deref()));
    let fingerprints = position.project.fingerprints(history);
    let summary = harness_summary(history);
    let mut search = Search {
        cx,
        request,
        history,
        fingerprints,
        folder,
        summary,
        own_session: OnceCell::new(),
    };
    if request.prompt.is_delta {
        continue_delta(&search, &mut position);
    } else {
        place(&mut search, &mut position);
    }
    position.state.opening = position
        .state
        .opening
        .or_else(|| position::opening(history));
    position.state.sizing = position.state.sizing.on(&request.route);
    position.state.is_observed = request.observe;
    position.is_observed |= is_held_out(&search, &position);
    position.state.follows_hand_back |=
        position.snapshot.controls.handed_back_bytes > 0 && position.has_shrunk();
    position.charge_own_calls();
    position
}

fn place(search: &mut Search, position: &mut Position) {
    let mut exact = deepest_in_project(search, position);
    if let Some(deeper) = before_passing_message(search, exact.as_ref(), position) {
        exact = Some(deeper);
    }
    // Codex keeps the user's first message in front of its summary.
    exact.take_if(|known| {
        search
            .summary
            .is_some_and(|summary| known.end < summary.end)
    });
    let is_open = position.is_confirmed
        && !exact
            .as_ref()
            .is_some_and(|exact| search.simply_follows(exact));
    if is_open && let Some(known) = rewritten(search, exact.as_ref(), position) {
        return inherit(search, position, &known, true);
    }
    let after_deltas = match &exact {
        Some(exact) if is_open => view_after_deltas(search, exact),
        _ => None,
    };
    match (exact, after_deltas) {
        (Some(known), Some(view)) => inherit_after_deltas(search, position, known, view),
        (Some(known), None) if !is_another_start(search, &known, position) => {
            inherit(search, position, &known, false)
        }
        _ => start(search, position),
    }
}
