//! A call's row in the ledger.

mod alarms;
mod completion;
mod log_line;
mod price;
pub mod tokens;

use longhaul_providers::catalogue::Model;
use longhaul_providers::{Prompt, Seconds, Seller, Stop, Usage, Usd};
use longhaul_store::{Basis, Call, CallId, Purpose, Record, Request, Split};

pub use alarms::raise_alarms;
pub use completion::{Forwarded, completion};
pub use log_line::log_call;
pub use price::{price, reprice};

use crate::answer::Answer;
use crate::budget;
use crate::context::TenantContext;
use crate::records::Completion;
use crate::request::{Envelope, label};

/// The part of a row that every call has, whoever made it, as yet without its dollars. A refused call costs nothing.
pub fn row(
    cx: &TenantContext,
    envelope: &Envelope,
    purpose: Purpose,
    model_name: &str,
    model: &Model,
    at: Seconds,
    answer: &Answer,
) -> Call {
    let reply = &answer.reply;
    let (stop, usage, basis) = if answer.is_refused() {
        (
            Stop::Error,
            Some(Usage::default()),
            Basis {
                charge: Some(Usd::ZERO),
                ..Basis::default()
            },
        )
    } else {
        let passes = reply
            .passes
            .iter()
            .map(|(name, usage)| (name.as_deref().map(label), *usage))
            .collect();
        let basis = Basis {
            charge: reply.charge.map(Usd::from),
            passes,
            fees: reply.fees.clone(),
            ..Basis::default()
        };
        (reply.stop.unwrap_or(Stop::Aborted), reply.usage, basis)
    };
    Call {
        id: CallId::random(),
        logged_as: None,
        conversation: None,
        at,
        purpose,
        api: envelope.api,
        upstream: envelope.upstream.clone(),
        model: model_name.to_owned(),
        harness: envelope.caller.name_as(envelope.caller.harness),
        machine: cx.settings.machine.clone(),
        run: envelope.caller.run.clone(),
        subscription: envelope.subscription,
        quota: if envelope.subscription {
            answer.quota.clone()
        } else {
            Default::default()
        },
        login: answer.login.clone(),
        answered_at: answer.begun_at,
        status: answer.status,
        stop: Some(stop),
        error: (!answer.error_text.is_empty()).then(|| answer.error_text.clone()),
        usage,
        estimated: reply.is_estimated,
        basis,
        carried_tokens: 0,
        follows_compaction: false,
        usd: None,
        has_unpriced_fee: false,
        split: Split::default(),
        service_tier: reply.service_tier.as_deref().map(label),
        direct: Vec::new(),
        direct_usd: None,
        doubt_usd: Usd::ZERO,
        keep_warm_saved_usd: Usd::ZERO,
        keep_warm_forgone_usd: Usd::ZERO,
        history_tokens: 0,
        link: None,
        window: model.window,
        first_byte_ms: answer.timing.first_byte_ms,
        duration_ms: answer.timing.duration_ms,
        added_ms: if purpose.is_own() {
            0.0
        } else {
            answer.timing.added_ms
        },
        view: None,
        extras: None,
        spilled: 0,
        cut: None,
        decision: None,
        cache_break: None,
    }
}

/// ChatGPT calls every tier `default`, and a reply that broke off had yet to name its own.
pub fn assume_tier(call: &mut Call, envelope: &Envelope, asked: &Prompt) {
    let goes_unnamed = envelope.seller == Seller::ChatGpt || call.usage.is_none();
    if goes_unnamed && call.service_tier.is_none() {
        call.service_tier = asked.dearer_tier().map(String::from);
    }
}

/// By the prices at the time of the call.
pub fn set_price(cx: &TenantContext, call: &mut Call) {
    let api = call.api;
    let at = call.at;
    price(call, |name| cx.host.model(name, api, at));
}

/// A body that holds no prompt, or that we could not read, still has its place in the ledger.
pub fn record_unread(cx: &TenantContext, envelope: &Envelope, model_name: &str, answer: &Answer) {
    let model = cx.host.model(model_name, envelope.api, envelope.at);
    let mut call = row(
        cx,
        envelope,
        Purpose::Side,
        model_name,
        &model,
        envelope.at,
        answer,
    );
    call.direct = call.usage.into_iter().collect();
    set_price(cx, &mut call);
    log_call(&call);
    record(cx, envelope, call, None, None);
}

/// Adds a row, and tells at once of a budget that it has used up.
pub fn record(
    cx: &TenantContext,
    envelope: &Envelope,
    call: Call,
    request: Option<Request>,
    completion: Option<Completion>,
) {
    let conversation = call.conversation;
    let at = call.at;
    cx.records
        .add(Record::Call(Box::new(call), request), completion);
    // It is the next call that is stopped.
    let _ = budget::check(cx, envelope, conversation, at);
}

/// `None` for an unpriced model.
pub fn usd(model: &Model, calls: &[Usage], service_tier: Option<&str>) -> Option<f64> {
    model.prices.map(|prices| {
        calls
            .iter()
            .fold(0.0, |sum, usage| sum + prices.usd(usage, service_tier))
    })
}

/// What to tell the user, once, of a model without a price.
pub fn unpriced_warning(name: &str) -> String {
    let key = serde_json::Value::from(name);
    format!(
        "{name} has no price, so its calls count as unpriced. To price it, past calls too, add this to the settings \
         file, in US dollars per million tokens:\n\n[models.{key}]\n\
         prices = {{ input = 3.0, cache_read = 0.3, output = 15.0 }}\nwindow = 200000\n\
         # or, for another name of a known model: alias = \"claude-sonnet-4-6\"\n"
    )
}

/// The model that an [`unpriced_warning`] is about.
pub fn unpriced_model(warning: &str) -> Option<&str> {
    Some(warning.split_once(" has no price, so ")?.0)
}
