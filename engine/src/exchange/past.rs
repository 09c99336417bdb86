//! The past that a history lacks comes from the archive: what the harness's own compaction dropped,
//! or the conversation that this one carries on.

use longhaul_providers::Endpoint;
use longhaul_store::{ConversationId, Tenant};
use longhaul_strategies::{
    EndedHistory, History, Mode, PlanContext, SpillFile, View, prepend_past, recall,
};

use crate::carry::CarryOver;
use crate::context::Incoming;
use crate::recognise::Position;
use crate::stretches::{Stretch, closing_among};

/// The position's view with the past that it waits for, and the files that this names.
pub(super) fn with_past(
    incoming: Incoming,
    position: &mut Position,
    context: &PlanContext,
) -> Option<(View, Vec<SpillFile>)> {
    let before = position.state.before_compaction.take();
    if context.orders.mode != Mode::Free || context.orders.hold.is_some() {
        return None;
    }
    let (past, files) = match position.snapshot.controls.carried_from {
        Some(from) if position.state.awaits_past => carried(incoming, from, position, context)?,
        _ if context.policy.compact.enabled => recalled(incoming, before?, context)?,
        _ => return None,
    };
    Some((
        prepend_past(&position.view, &past, context, incoming.history),
        files,
    ))
}

/// What was said up to the step `before`. `None` if that is not archived.
fn recalled(
    incoming: Incoming,
    before: u64,
    context: &PlanContext,
) -> Option<(View, Vec<SpillFile>)> {
    let Incoming {
        cx,
        request,
        history,
    } = incoming;
    let last = cx.steps().deepest(&[before]).ok()??;
    let state = &last.step.state.planner;
    let endpoint = Endpoint::generate(request.prompt.api, &request.prompt.model);
    let mut last_prompt = cx.conversations().last_prompt(&endpoint, state).ok()??;
    let closing = cx.records.ask(|tenant| {
        let calls = tenant.branch_calls(last.step.conversation)?;
        closing_among(tenant, &calls, &History::new(&last_prompt))
    });
    if let Ok(Some((_, prompt))) = closing {
        last_prompt = prompt;
    }
    let view = cx.records.view(last.step.view).ok()?;
    let earlier = EndedHistory {
        history: &History::new(&last_prompt),
        view: &view,
        state,
    };
    let (mut past, files) = recall(context, earlier, history);
    past.end_past_at(before);
    Some((past, files))
}

/// If the store fails, the next request tries again.
fn carried(
    incoming: Incoming,
    from: ConversationId,
    position: &mut Position,
    context: &PlanContext,
) -> Option<(View, Vec<SpillFile>)> {
    let Incoming { cx, history, .. } = incoming;
    let limits = context.limits_for(history.prompt);
    let carry = |tenant: &Tenant| {
        let stretches = &Stretch::all_of(tenant, from)?;
        CarryOver {
            conversation: from,
            stretches,
            shown_from: None,
            limits,
        }
        .carry(tenant, context)
    };
    cx.flush();
    let carried = cx.records.ask(carry).ok()?;
    position.state.awaits_past = false;
    if carried.is_none() {
        let text =
            format!("conversation {from} is no longer stored, so this one starts without its past");
        cx.warn(Some(position.id()), "not_carried", text, context.now);
    }
    carried.map(|carried| (carried.view, carried.files))
}
