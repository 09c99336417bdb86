//! The part of a ledger row that every call has.

use std::time::Instant;

use http::HeaderMap;
use longhaul_providers::catalogue::Model;
use longhaul_providers::{Seconds, Stop, Usage};
use longhaul_store::{Call, CallId, Purpose};

use super::Answer;
use crate::traffic::app::label;
use crate::traffic::request::Arrival;
use crate::upstream::models;

const QUOTA_HEADERS: [&str; 4] = ["anthropic-ratelimit-", "x-ratelimit-", "x-codex-", "x-quota-"];

/// Whoever made the call. A refused call costs nothing.
pub fn ledger_row(
    arrival: &Arrival,
    purpose: Purpose,
    model_name: &str,
    model: &Model,
    at: Seconds,
    answer: &Answer,
) -> Call {
    let (route, reply) = (&arrival.route, &answer.reply);
    let service_tier = reply.service_tier.as_deref().map(label);
    let (stop, usage, usd) = if answer.is_refused() {
        (Stop::Error, Some(Usage::default()), Some(0.0))
    } else {
        let price = |(name, usage): &(Option<String>, Usage)| {
            let other = name.as_ref().map(|name| arrival.app.models.find(&label(name), arrival.endpoint.api, at));
            models::usd(other.as_ref().unwrap_or(model), &[*usage], service_tier.as_deref())
        };
        let whole = || price(&(None, reply.usage?));
        let usd = if reply.passes.is_empty() { whole() } else { reply.passes.iter().map(price).sum() };
        (reply.stop.unwrap_or(Stop::Aborted), reply.usage, usd)
    };
    let is_clients = matches!(purpose, Purpose::Step | Purpose::Side);
    Call {
        id: CallId::random(),
        conversation: None,
        at,
        purpose,
        api: arrival.endpoint.api,
        upstream: route.upstream.clone(),
        model: model_name.to_owned(),
        harness: arrival.caller.harness.name().to_owned(),
        machine: arrival.app.machine.clone(),
        run: route.run.as_ref().map(|run| run.id.clone()),
        subscription: route.subscription,
        quota: quota(&answer.headers).filter(|_| route.subscription).collect(),
        status: answer.status,
        stop: Some(stop),
        usage,
        estimated: false,
        usd,
        service_tier,
        direct: Vec::new(),
        direct_usd: Some(0.0),
        keep_warm_saved_usd: 0.0,
        keep_warm_forgone_usd: 0.0,
        history_tokens: 0,
        window: model.window,
        first_byte_ms: answer.first_byte.map(|first| milliseconds(answer.sent, first)),
        duration_ms: milliseconds(answer.sent, Instant::now()),
        added_ms: if is_clients { milliseconds(arrival.started, answer.sent) } else { 0.0 },
        view: None,
        extras: None,
        spilled: 0,
        cut: None,
        decision: None,
        cache_break: None,
    }
}

/// What the provider says is left of a subscription.
fn quota(headers: &HeaderMap) -> impl Iterator<Item = (String, String)> {
    let is_quota = |name: &str| QUOTA_HEADERS.iter().any(|start| name.starts_with(start)) && !name.contains("state");
    let headers = headers.iter().filter(move |(name, _)| is_quota(name.as_str()));
    headers.filter_map(|(name, value)| Some((name.to_string(), label(value.to_str().ok()?))))
}

fn milliseconds(from: Instant, to: Instant) -> f64 {
    to.saturating_duration_since(from).as_secs_f64() * 1e3
}
