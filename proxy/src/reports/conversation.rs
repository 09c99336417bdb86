//! One conversation, call by call.

use longhaul_engine::StepState;
use longhaul_harnesses::Harness;
use longhaul_providers::catalogue::Model;
use longhaul_providers::{Seconds, Stop, Usage};
use longhaul_store::reports::{Listing, Point};
use longhaul_store::{
    Break, Call, CallId, Controls, Conversation, ConversationId, CutKind, Notice, Purpose, SummaryAttempt, Tenant,
    Verdict,
};
use longhaul_strategies::Limits;
use longhaul_strategies::harm::Harm;
use serde::Serialize;

use super::Viewpoint;
use super::quota::{Estimate, Subscriptions, WithQuota};
use super::{ReportError, Result};

#[derive(Serialize)]
pub struct Story {
    #[serde(flatten)]
    row: WithQuota<Listing, Estimate>,
    controls: Controls,
    harm: Harm,
    /// Its parent, unless that is gone, and its own sub-agents and forks.
    ancestor: Option<Relative>,
    children: Vec<Relative>,
    timeline: Vec<Outcome>,
    summaries: Vec<Attempt>,
    notices: Vec<Notice>,
}

#[derive(Serialize)]
struct Relative {
    id: ConversationId,
    title: String,
    active_at: Seconds,
}

#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    point: Point,
    /// How it failed, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    failed: Option<String>,
}

impl Story {
    pub fn of(
        tenant: &Tenant,
        subscriptions: &Subscriptions,
        conversation: Conversation,
        notices: Vec<Notice>,
    ) -> Result<Story> {
        let (id, failed) = (conversation.id, tenant.failed_calls(conversation.id)?);
        let relative = |Conversation { id, title, active_at, .. }| Relative { id, title, active_at };
        let parent = conversation.parent.map(|parent| tenant.standing(parent)).transpose()?;
        Ok(Story {
            row: row(tenant, subscriptions, conversation)?,
            controls: controls(tenant, id)?,
            harm: harm(tenant, id)?,
            ancestor: parent.filter(|parent| !parent.is_erased).and_then(|parent| parent.conversation).map(relative),
            children: tenant.children(id)?.into_iter().map(relative).collect(),
            timeline: (tenant.timeline(id)?.into_iter())
                .map(|point| Outcome { failed: failed.get(&point.id).copied().map(failure), point })
                .collect(),
            summaries: tenant.summaries(id)?.into_iter().map(Attempt::from).collect(),
            notices,
        })
    }
}

fn failure(status: Option<u16>) -> String {
    match status {
        None => "no answer".to_owned(),
        Some(200) => "an error in the reply".to_owned(),
        Some(status) => format!("status {status}"),
    }
}

pub fn row(
    tenant: &Tenant,
    subscriptions: &Subscriptions,
    conversation: Conversation,
) -> Result<WithQuota<Listing, Estimate>> {
    let rows = Vec::from_iter(tenant.listing(conversation)?);
    subscriptions.beside(rows)?.pop().ok_or(ReportError::NotFound("the conversation is gone".into()))
}

pub fn controls(tenant: &Tenant, id: ConversationId) -> Result<Controls> {
    Ok(tenant.find_head(id)?.map(|head| head.controls).unwrap_or_default())
}

/// As of its newest step.
pub fn harm(tenant: &Tenant, id: ConversationId) -> Result<Harm> {
    Ok(newest_state(tenant, id)?.planner.harm())
}

/// One try at a summary.
#[derive(Serialize)]
pub struct Attempt {
    pub at: Seconds,
    pub reason: String,
    pub method: String,
    pub verdict: Verdict,
    pub findings: Vec<String>,
    pub usd: Option<f64>,
    /// The size of the view that it was written from, and its own.
    pub tokens_before: u64,
    pub tokens_after: u64,
    pub text: String,
}

impl From<SummaryAttempt> for Attempt {
    fn from(attempt: SummaryAttempt) -> Attempt {
        let SummaryAttempt { at, reason, method, verdict, findings, usd, tokens_before, tokens_after, text, .. } =
            attempt;
        Attempt { at, reason, method, verdict, findings, usd, tokens_before, tokens_after, text }
    }
}

/// A ledger row, without what only the proxy can read.
#[derive(Serialize)]
pub struct CallFacts {
    pub id: CallId,
    pub conversation: Option<ConversationId>,
    pub at: Seconds,
    pub purpose: Purpose,
    pub harness: String,
    pub model: String,
    pub status: Option<u16>,
    pub stop: Option<Stop>,
    pub usage: Option<Usage>,
    pub estimated: bool,
    pub subscription: bool,
    pub usd: Option<f64>,
    pub direct_estimate_usd: Option<f64>,
    pub window: Option<u64>,
    pub first_byte_ms: Option<f64>,
    pub duration_ms: f64,
    pub spilled: u32,
    pub cut: Option<CutKind>,
    pub decision: Option<String>,
    #[serde(rename = "break")]
    pub cache_break: Option<Break>,
}

impl From<&Call> for CallFacts {
    fn from(call: &Call) -> CallFacts {
        CallFacts {
            id: call.id,
            conversation: call.conversation,
            at: call.at,
            purpose: call.purpose,
            harness: call.harness.clone(),
            model: call.model.clone(),
            status: call.status,
            stop: call.stop,
            usage: call.usage,
            estimated: call.estimated,
            subscription: call.subscription,
            usd: call.usd.map(f64::from),
            direct_estimate_usd: call.direct_usd.map(f64::from),
            window: call.window,
            first_byte_ms: call.first_byte_ms,
            duration_ms: call.duration_ms,
            spilled: call.spilled,
            cut: call.cut,
            decision: call.decision.clone(),
            cache_break: call.cache_break.clone(),
        }
    }
}

/// The size that the planner keeps the view of this call under. `None` where it only observes.
pub fn limit_at(call: &Call, Viewpoint { config, models, .. }: Viewpoint) -> Option<u64> {
    let model = Model { window: call.window, ..models.find(&call.model, call.api, call.at) };
    let threshold = |is_long| (Harness::named(&call.harness).habits.threshold)(&model, &call.model, call.api, is_long);
    // The ledger has no headers, so only a prompt past the usual threshold shows that a long window was asked for.
    let is_long = call.usage.map(|usage| usage.prompt()) > threshold(false);
    let limits = Limits::of(&model, &config.policy(&call.upstream, &call.model), threshold(is_long));
    limits.filter(|_| !config.observe).map(|limits| limits.limit)
}

pub fn newest_state(tenant: &Tenant, id: ConversationId) -> Result<StepState> {
    Ok(tenant.find_head(id)?.and_then(|head| serde_json::from_str(&head.step.state).ok()).unwrap_or_default())
}
