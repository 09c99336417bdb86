//! Which conversation a request belongs to. Equal steps do not make one conversation: jobs may start alike, and a
//! fork shares a past. It inherits that past's edits, and then has a budget and summaries of its own.

use longhaul_providers::Seconds;
use longhaul_store::Controls;
use longhaul_strategies::is_harness_compaction;

use super::compacted::go_on_from_summary;
use super::origin::{may_have_other_origin, twin_in_run};
use super::position::Position;
use super::search::Search;
use crate::records::{Snapshot, StepMatch};

/// An opening that comes again after this long is no retry.
const LATEST_RETRY: Seconds = 900.0;

/// `is_other_task` says that the steps are alike, but the user's first message is not.
pub(super) fn join(
    search: &Search,
    position: &mut Position,
    known: &StepMatch,
    is_rewritten: bool,
    is_other_task: bool,
) {
    let found = &known.snapshot;
    let is_own_step = search.fingerprints.last() == Some(&known.step.fingerprint);
    let is_other_caller = search.is_other_caller(&found.conversation);
    let has_no_ids = search.request.envelope.caller.session.is_none() && position.is_confirmed;
    // Without ids, only the shape of the tree tells a fork. A request for a summary of the older steps is none.
    let may_part = has_no_ids && !is_rewritten && !is_harness_compaction(search.history);
    let is_off_line =
        may_part && !search.leads_here(&found.conversation) && search.is_next_to(known);
    let own = match (is_other_caller, is_off_line) {
        (true, _) => search.own_session(position).cloned(),
        (_, true) => of_earlier_step(search, known),
        _ if has_no_ids && may_have_other_origin(search, known) => twin_in_run(search, known),
        _ => None,
    };
    let follows_summary = is_rewritten && search.summary.is_some() && position.has_shrunk();
    let parts = is_off_line && !is_own_step && !replaces_head(search, known)
        || follows_summary && has_no_ids && found.conversation.head != known.step.fingerprint;
    if let Some(own) = own {
        let its = &own.conversation;
        let is_main = own.conversation.agent.is_none();
        let has_gone_on_unseen = its.head != known.step.fingerprint && search.leads_here(its);
        let lacks_notes =
            its.parent == Some(found.conversation.id) && own.steering.all().is_empty();
        position.snapshot = own;
        // It forked while the store was away.
        if is_main && has_gone_on_unseen && lacks_notes {
            position.snapshot.steering = found.steering.clone();
            position.has_unstored_controls = true;
        }
        leave_behind(search, position, found);
    } else if is_other_caller || parts || is_other_task && has_no_ids {
        fork(search, position, found, is_other_task);
    } else {
        position.snapshot = found.clone();
        position.snapshot.conversation.side &= is_own_step;
        position.is_stale_repeat = is_off_line && is_own_step;
    }
}

/// Two conversations may open with the same words. Once one has gone on, that opening starts another, unless the
/// session's id or a harness's summary shows that the user has only gone back to it.
pub(super) fn is_another_start(
    search: &Search,
    known: &StepMatch,
    position: &mut Position,
) -> bool {
    let conversation = &known.snapshot.conversation;
    let caller = &search.request.envelope.caller;
    let has_other_ids =
        conversation.session != caller.session || conversation.agent != caller.agent;
    let is_opening = search.history.ends[known.end].steps == 1;
    let is_first_message =
        is_opening && search.history.ends.len() == known.end + 1 && search.summary.is_none();
    if is_first_message
        && !search.is_same_caller(conversation)
        && may_have_other_origin(search, known)
    {
        return true;
    }
    let mut goes_on = || {
        search.summary.is_some()
            || search.is_same_caller(conversation)
            || search
                .own_session(position)
                .is_some_and(|own| own.conversation.head == known.step.fingerprint)
    };
    let is_left =
        conversation.head != known.step.fingerprint || has_other_ids && caller.session.is_some();
    // Notes must not go to whoever opens alike on another day.
    let is_late = search.request.envelope.at - known.step.at > LATEST_RETRY
        && search.history.steps.len() == 1;
    let is_left =
        is_left || is_late && caller.session.is_none() && !known.snapshot.steering.all().is_empty();
    is_opening && is_left && !(search.history.steps.len() > 1 && goes_on())
}

/// The request goes on in its own conversation from a step that `other` took last. Of that step's view, the notes
/// and the past may be the other's alone.
fn leave_behind(search: &Search, position: &mut Position, other: &Snapshot) {
    let compacted = |snapshot| {
        search
            .taken_up_in(snapshot)
            .map(|compaction| compaction.step)
    };
    let has_other_origin = position.snapshot.controls.carried_from != other.controls.carried_from;
    let is_sub_agent = search.request.envelope.caller.agent.is_some();
    if let Some((own, its)) = compacted(&position.snapshot).zip(compacted(other))
        && own != its
    {
        go_on_from_summary(search, position, own);
    } else if !is_sub_agent && search.summary.is_none() && has_other_origin {
        position.return_to_origin();
    } else if !is_sub_agent
        && let Some(view) = position.view.with_notes_of(&position.snapshot.steering)
    {
        position.view = view.into();
    }
}

/// The conversation that stands one step short of `known`, and so is only now catching up with another.
fn of_earlier_step(search: &Search, known: &StepMatch) -> Option<Snapshot> {
    let earlier = search
        .cx
        .steps()
        .deepest(&search.fingerprints[..known.end])
        .ok()??;
    (earlier.snapshot.conversation.head == earlier.step.fingerprint).then_some(earlier.snapshot)
}

/// The request takes the place of its conversation's newest step, as when the user rewords a message.
fn replaces_head(search: &Search, known: &StepMatch) -> bool {
    let head = search
        .cx
        .steps()
        .head(&known.snapshot.conversation)
        .ok()
        .flatten();
    head.is_none_or(|head| head.step.state.parent == known.step.fingerprint)
}

pub(super) fn fork(
    search: &Search,
    position: &mut Position,
    parent: &Snapshot,
    is_other_task: bool,
) {
    search.name(position);
    position.snapshot.conversation.parent = Some(parent.conversation.id);
    if search.request.envelope.caller.agent.is_none() && !is_other_task {
        // It may be the same work, resumed under a new id. A summary's seal says whether it is of this past.
        let Controls {
            paused,
            pins,
            carried_from,
            ..
        } = parent.controls.clone();
        position.snapshot.controls = Controls {
            paused,
            pins,
            carried_from,
            ..Controls::default()
        };
        position.snapshot.summary = parent.summary.clone();
        position.has_unstored_controls =
            position.snapshot.controls != Controls::default() || !parent.steering.all().is_empty();
        position.snapshot.steering = parent.steering.clone();
    }
}
