//! Which conversation of a `longhaul run --from` carries the named one on. Such conversations often open with the same
//! few words, as others do too, so the opening step proves nothing about whose past is whose.

use longhaul_store::Result;

use super::position::Position;
use super::search::Search;
use crate::records::{Snapshot, StepMatch};

/// How many of a project's newest conversations are looked through for the one that a run has begun.
const RECENT_CONVERSATIONS: usize = 20;

/// For a new conversation. Only the agent's first carries on: no title call, no sub-agent, and none after `/clear`.
pub(super) fn carry_on_if_asked(search: &Search, position: &mut Position) {
    let caller = &search.request.envelope.caller;
    // Any other program may do without tools.
    let is_unknown = !search.request.harness(search.history).is_known();
    let is_agent = caller.agent.is_none() && (search.history.has_tools() || is_unknown);
    if let Some(from) = caller.from
        && is_agent
        && !search.request.prompt.is_delta
        && position.ask(|| is_first_in_run(search))
        && let Some(parent) = position.ask(|| search.cx.conversations().snapshot(from))
    {
        let Snapshot {
            conversation,
            controls,
            steering,
            ..
        } = &mut position.snapshot;
        conversation.parent = Some(from);
        conversation.side = false;
        controls.carried_from = Some(from);
        *steering = parent.steering;
        position.has_unstored_controls = true;
        position.state.parent = parent.conversation.head;
        position.state.awaits_past = true;
    }
}

/// A first message that failed does not count, nor one that the user has gone back to.
fn is_first_in_run(search: &Search) -> Result<bool> {
    let cx = &search.cx;
    let run = search
        .request
        .envelope
        .caller
        .run
        .as_deref()
        .unwrap_or_default();
    cx.flush();
    let answered = cx.records.ask(|tenant| tenant.answered_in_run(run))?;
    Ok(answered
        .first()
        .is_none_or(|first| search.is_same_caller(first)))
}

/// Whether `known` is another run's, and one of the two runs has carried a conversation on.
pub(super) fn may_have_other_origin(search: &Search, known: &StepMatch) -> bool {
    let caller = &search.request.envelope.caller;
    let has_origin = caller.from.is_some() || known.snapshot.controls.carried_from.is_some();
    has_origin && known.snapshot.conversation.run != caller.run
}

/// For a harness without ids: the conversation of this run that stands at `known` too.
pub(super) fn twin_in_run(search: &Search, known: &StepMatch) -> Option<Snapshot> {
    let run = &search.request.envelope.caller.run;
    let recent = search
        .cx
        .conversations()
        .recent_in(search.folder.as_deref(), RECENT_CONVERSATIONS)
        .ok()?;
    recent
        .into_iter()
        .find(|it| it.conversation.run == *run && it.conversation.head == known.step.fingerprint)
}
