//! The ledger rows of a client's request: one for each attempt.

use longhaul_providers::{Extras, Section};
use longhaul_store::{Call, Purpose};

use super::attempt::Attempt;
use crate::answer::Answer;
use crate::context::TenantContext;
use crate::ledger::{self, log_call};
use crate::records::Completion;
use crate::request::Request;

pub(super) fn row(
    cx: &TenantContext,
    request: &Request,
    attempt: &Attempt,
    answer: &Answer,
) -> Call {
    let Attempt {
        position,
        plan,
        inputs,
        purpose,
        ..
    } = attempt;
    let Request {
        envelope, prompt, ..
    } = request;
    let mut call = ledger::row(
        cx,
        envelope,
        *purpose,
        &prompt.model,
        &inputs.billed_model(),
        envelope.at,
        answer,
    );
    call.conversation = Some(position.id());
    call.harness = position.snapshot.conversation.harness.clone();
    call.history_tokens = plan.tokens;
    if !attempt.is_emergency {
        call.view = position.view_id;
    }
    if *purpose == Purpose::Step {
        call.link = Some(position.link());
    }
    if plan.extras != Extras::default() {
        call.extras = serde_json::to_string(&plan.extras).ok();
    }
    ledger::assume_tier(&mut call, envelope, prompt);
    call
}

/// For an attempt that another follows. The last one archives the request.
pub(super) fn record_unarchived(cx: &TenantContext, request: &Request, mut call: Call) {
    ledger::set_price(cx, &mut call);
    log_call(&call);
    ledger::record(cx, &request.envelope, call, None, None);
}

/// Both the archive and a completion hold the body, so they are left out when memory is short.
pub(super) fn record_last(
    cx: &TenantContext,
    request: &Request,
    mut call: Call,
    reply: Option<&str>,
    completion: Option<Completion>,
) {
    let prompt = &request.prompt;
    if !cx.records.has_room_for_a_body(prompt.body.len()) {
        return record_unarchived(cx, request, call);
    }
    ledger::set_price(cx, &mut call);
    if completion.is_none() {
        log_call(&call);
    }
    let messages = prompt
        .entries
        .iter()
        .filter(|entry| entry.section == Section::History);
    let messages = messages
        .map(|entry| (entry.span.clone(), entry.hash))
        .collect();
    let archived = longhaul_store::Request {
        body: prompt.body.clone(),
        messages,
        reply: reply.map(Into::into),
    };
    ledger::record(cx, &request.envelope, call, Some(archived), completion);
}
