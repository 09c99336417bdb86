//! A call's row in the ledger.

mod alarms;
mod completion;
mod log_line;
pub mod tokens;

use longhaul_providers::catalogue::Model;
use longhaul_providers::{Seconds, Stop, Usage};
use longhaul_store::{Call, CallId, Purpose, Record, Request};

pub use alarms::raise_alarms;
pub use completion::{Forwarded, completion};
pub use log_line::log_call;

use crate::answer::Answer;
use crate::budget;
use crate::context::Context;
use crate::records::Completion;
use crate::request::{Envelope, label};

/// The part of a row that every call has, whoever made it. A refused call costs nothing.
pub fn row(
    cx: &Context,
    envelope: &Envelope,
    purpose: Purpose,
    model_name: &str,
    model: &Model,
    at: Seconds,
    answer: &Answer,
) -> Call {
    let reply = &answer.reply;
    let service_tier = reply.service_tier.as_deref().map(label);
    let (stop, usage, usd) = if answer.is_refused() {
        (Stop::Error, Some(Usage::default()), Some(0.0))
    } else {
        let price = |(name, usage): &(Option<String>, Usage)| {
            let other = name.as_ref().map(|name| cx.host.model(&label(name), envelope.api, at));
            usd(other.as_ref().unwrap_or(model), &[*usage], service_tier.as_deref())
        };
        let whole = || price(&(None, reply.usage?));
        let usd = if reply.passes.is_empty() { whole() } else { reply.passes.iter().map(price).sum() };
        (reply.stop.unwrap_or(Stop::Aborted), reply.usage, reply.charge.or(usd))
    };
    Call {
        id: CallId::random(),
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
        quota: if envelope.subscription { answer.quota.clone() } else { Default::default() },
        status: answer.status,
        stop: Some(stop),
        usage,
        estimated: reply.is_estimated,
        usd,
        service_tier,
        direct: Vec::new(),
        direct_usd: Some(0.0),
        keep_warm_saved_usd: 0.0,
        keep_warm_forgone_usd: 0.0,
        history_tokens: 0,
        window: model.window,
        first_byte_ms: answer.timing.first_byte_ms,
        duration_ms: answer.timing.duration_ms,
        added_ms: if purpose.is_own() { 0.0 } else { answer.timing.added_ms },
        view: None,
        extras: None,
        spilled: 0,
        cut: None,
        decision: None,
        cache_break: None,
    }
}

/// A body that we could not read still has its place in the ledger.
pub fn record_unread(cx: &Context, envelope: &Envelope, model_name: &str, answer: &Answer) {
    let model = cx.host.model(model_name, envelope.api, envelope.at);
    let mut call = row(cx, envelope, Purpose::Side, model_name, &model, envelope.at, answer);
    (call.direct, call.direct_usd) = (call.usage.into_iter().collect(), call.usd);
    log_call(&call);
    record(cx, envelope, call, None, None);
}

/// Adds a row, and tells at once of a budget that it has used up.
pub fn record(cx: &Context, envelope: &Envelope, call: Call, request: Option<Request>, completion: Option<Completion>) {
    let (conversation, at) = (call.conversation, call.at);
    cx.records.add(Record::Call(Box::new(call), request), completion);
    // It is the next call that is stopped.
    let _ = budget::check(cx, envelope, conversation, at);
}

/// What the harness alone would have paid, where the upstream has said what this `call` cost: as much more or less as
/// our own prices make it. Without those, no saving is claimed.
pub fn direct_by_charge(model: &Model, call: &Call, direct: &[Usage], charge: f64) -> f64 {
    let (ours, theirs) = (usd(model, call.usage.as_slice(), None).filter(|usd| *usd > 0.0), usd(model, direct, None));
    charge * ours.zip(theirs).map_or(1.0, |(ours, theirs)| theirs / ours)
}

/// `None` for an unpriced model.
pub fn usd(model: &Model, calls: &[Usage], service_tier: Option<&str>) -> Option<f64> {
    model.prices.map(|prices| calls.iter().fold(0.0, |sum, usage| sum + prices.usd(usage, service_tier)))
}

/// What to tell the user, once, of a model without a price.
pub fn unpriced_warning(name: &str) -> String {
    let key = serde_json::Value::from(name);
    format!(
        "{name} has no price, so its calls count as unpriced and its view is cut only to fit. To price it, past calls \
         too, add this to the settings file, in US dollars per million tokens:\n\n[models.{key}]\n\
         prices = {{ input = 3.0, cache_read = 0.3, output = 15.0 }}\nwindow = 200000\n\
         # or, for another name of a known model: alias = \"claude-sonnet-4-6\"\n"
    )
}

/// The model that an [`unpriced_warning`] is about.
pub fn unpriced_model(warning: &str) -> Option<&str> {
    Some(warning.split_once(" has no price, so ")?.0)
}
