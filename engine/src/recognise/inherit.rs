//! What a request takes over from the step that it extends.

use std::sync::Arc;

use longhaul_strategies::{HistoryKeys, View, is_harness_compaction};

use super::compacted::{candidates, compaction_among, flattened_step, go_on_from_summary};
use super::lineage::{fork, join};
use super::origin::carry_on_if_asked;
use super::position::{Position, opening};
use super::search::Search;
use crate::records::StepMatch;

pub(super) fn inherit(
    search: &Search,
    position: &mut Position,
    known: &StepMatch,
    is_rewritten: bool,
) {
    let step = &known.step;
    take_step(search, position, known);
    // An equal fingerprint stands for an equal first message, which need not be read again.
    if is_rewritten {
        position.state.opening = opening(search.history);
    }
    let is_other_opening = step
        .state
        .opening
        .zip(position.state.opening)
        .is_some_and(|(its, ours)| its != ours);
    if is_rewritten {
        rebase(
            search,
            position,
            search.history.ends[known.end],
            known,
            is_other_opening,
        );
    }
    let has_shrunk = is_rewritten && position.has_shrunk();
    let is_summed_up = search.summary.is_some() && (has_shrunk || is_other_opening);
    let is_other_task = is_other_opening && !has_shrunk && !is_summed_up;
    if is_other_task {
        position.view = position.view.for_another_task().into();
        position.view_id = None;
    }
    join(search, position, known, is_rewritten, is_other_task);
    if position.id() != step.conversation {
        // A view's revisions go with their conversation, so another needs a copy.
        position.view_id = None;
        position.state.charged_usd = None;
    }
    if is_summed_up {
        position.follow_summary(Some(step.fingerprint));
    } else if has_shrunk && position.id() == step.conversation {
        // A client that slides a window drops a few steps on purpose.
        let has_halved = 2 * search.history.steps.len() <= step.state.planner.steps;
        let is_compacted = has_halved || position.snapshot.controls.harness_compacting;
        if is_compacted {
            position.follow_summary(Some(step.fingerprint));
        } else {
            position.drop_pins();
        }
    }
}

pub(super) fn inherit_after_deltas(
    search: &Search,
    position: &mut Position,
    known: StepMatch,
    view: Arc<View>,
) {
    take_step(search, position, &known);
    position.view = view;
    position.view_id = None;
    position.snapshot = known.snapshot;
}

fn take_step(search: &Search, position: &mut Position, StepMatch { step, .. }: &StepMatch) {
    let view = search.cx.records.view(step.view);
    position.is_confirmed &= view.is_ok();
    position.view = view.unwrap_or_default();
    let is_stored = step.epoch == position.epoch && !position.view.is_empty();
    position.view_id = if is_stored { step.view } else { None };
    position.state = step.state.clone();
    position.has_past = true;
    position.extends = Some(step.fingerprint);
    if step.fingerprint != position.fingerprint {
        position.state.parent = step.fingerprint;
    }
}

/// Moves the view and the state to `end`, where their step lies in the rewritten history.
fn rebase(
    search: &Search,
    position: &mut Position,
    end: HistoryKeys,
    known: &StepMatch,
    is_other_opening: bool,
) {
    let planner = &mut position.state.planner;
    let lost_steps = planner.steps as isize - end.steps as isize;
    let lost_outputs = planner.outputs as isize - end.outputs as isize;
    planner.rebase(end, lost_steps > 0);
    let mut rebased = position
        .view
        .rebased(search.history, lost_steps, lost_outputs);
    if lost_steps == 0 && rebased.checkpoint.is_none() && position.view.checkpoint.is_some() {
        search.warn_of_unknown_history(Some(known.step.conversation));
    }
    // A checkpoint speaks in place of the first message, so it must be of this one.
    if is_other_opening {
        rebased.checkpoint = None;
    }
    if rebased != *position.view {
        position.view = Arc::new(rebased);
        position.view_id = None;
    }
}

/// With no step to go by, a summary or the session's id may still tell whose sequel, compaction, side call or
/// sub-agent this is.
pub(super) fn start(search: &Search, position: &mut Position) {
    let caller = &search.request.envelope.caller;
    let history = search.history;
    search.name(position);
    let own = search.own_session(position);
    if let Some(own) = own
        && is_harness_compaction(history)
    {
        position.snapshot = own.clone();
        position.extends = position.ask(|| flattened_step(search, own));
        return;
    }
    let candidates = if history.has_tools() {
        position.ask(|| candidates(search, own))
    } else {
        Vec::new()
    };
    let compacted = compaction_among(search, &candidates)
        .map(|(snapshot, compaction)| (snapshot, compaction.step));
    let in_doubt = match own {
        Some(own) if history.has_tools() && search.summary.is_some() => Some((own, None)),
        _ => None,
    };
    if let Some((snapshot, step)) = compacted.or(in_doubt) {
        let is_off_line = caller.session.is_none() && step != Some(snapshot.conversation.head);
        if is_off_line || search.is_other_caller(&snapshot.conversation) {
            fork(search, position, snapshot, false);
        } else {
            position.snapshot = snapshot.clone();
        }
        go_on_from_summary(search, position, step);
    } else if let Some(session) = &caller.session
        && (position.snapshot.conversation.side || caller.agent.is_some())
    {
        let parent = position.ask(|| search.cx.conversations().of_session(session, None));
        position.snapshot.conversation.parent = parent.map(|snapshot| snapshot.conversation.id);
    }
    if !position.follows_summary && !is_harness_compaction(history) {
        carry_on_if_asked(search, position);
    }
}
