//! One conversation, call by call.

use longhaul_engine::{BudgetStatus, StepState};
use longhaul_harnesses::Harness;
use longhaul_providers::catalogue::Model;
use longhaul_providers::{Seconds, Stop, Usage};
use longhaul_store::reports::Point;
use longhaul_store::{
    Break, Call, CallId, Controls, Conversation, ConversationId, CutKind, Purpose, SummaryAttempt,
    Tenant, Verdict,
};
use longhaul_strategies::ViewLimits;
use longhaul_strategies::harm::{Harm, Rework};
use longhaul_strategies::words::{grouped, percent};
use serde::Serialize;

use super::list::ListedConversation;
use super::notices::Warning;
use super::quota::Subscriptions;
use super::{ReportError, ReportInputs, Result};

/// The shortest lifetime of any provider's cache.
const LONG_PAUSE: Seconds = 300.0;

#[derive(Serialize)]
pub struct ConversationDetails {
    #[serde(flatten)]
    row: ListedConversation,
    /// The estimate of its whole history at its newest step.
    history_tokens: Option<u64>,
    /// Its own budget.
    allowances: Vec<BudgetStatus>,
    controls: Controls,
    harm: Harm,
    done_again: [[String; 3]; 5],
    /// Its parent, unless that is gone, and its own sub-agents and forks.
    ancestor: Option<Relative>,
    children: Vec<Relative>,
    timeline: Vec<Entry>,
    summaries: Vec<Attempt>,
    notices: Vec<Warning>,
}

#[derive(Serialize)]
struct Relative {
    id: ConversationId,
    title: String,
    active_at: Seconds,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    point: Point,
    number: usize,
    /// It is a step of the agent, or the conversation has only one-off calls to show.
    charted: bool,
    /// The time since the step before, if that was long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pause: Option<Seconds>,
}

impl ConversationDetails {
    pub fn of(
        tenant: &Tenant,
        subscriptions: &Subscriptions,
        conversation: Conversation,
        notices: Vec<Warning>,
        mut allowances: Vec<BudgetStatus>,
    ) -> Result<ConversationDetails> {
        let id = conversation.id;
        let harm = harm(tenant, id)?;
        let relative = |Conversation {
                            id,
                            title,
                            active_at,
                            ..
                        }| Relative {
            id,
            title,
            active_at,
        };
        let parent = conversation
            .parent
            .map(|parent| tenant.conversation_state(parent))
            .transpose()?;
        let row = row(tenant, subscriptions, conversation)?;
        let answered = row
            .row
            .newest
            .as_ref()
            .filter(|call| call.failure().is_none());
        allowances.retain(|allowance| allowance.conversation.is_some());
        Ok(ConversationDetails {
            history_tokens: answered
                .map(|call| call.history_tokens)
                .filter(|tokens| *tokens > 0),
            row,
            allowances,
            controls: controls(tenant, id)?,
            done_again: done_again(&harm),
            harm,
            ancestor: parent
                .filter(|parent| !parent.is_erased)
                .and_then(|parent| parent.conversation)
                .map(relative),
            children: tenant.children(id)?.into_iter().map(relative).collect(),
            timeline: entries(tenant.timeline(id)?),
            summaries: tenant
                .summaries(id)?
                .into_iter()
                .map(Attempt::from)
                .collect(),
            notices,
        })
    }
}

fn entries(points: Vec<Point>) -> Vec<Entry> {
    let has_steps = points.iter().any(|point| point.purpose == Purpose::Step);
    let mut last_step_at = None;
    let entry = |(point, number): (Point, usize)| {
        let is_step = point.purpose == Purpose::Step;
        let before = if is_step {
            last_step_at.replace(point.at)
        } else {
            None
        };
        let pause = before
            .map(|at| point.at - at)
            .filter(|gap| *gap > LONG_PAUSE);
        Entry {
            point,
            number,
            charted: is_step || !has_steps,
            pause,
        }
    };
    points.into_iter().zip(1..).map(entry).collect()
}

pub fn row(
    tenant: &Tenant,
    subscriptions: &Subscriptions,
    conversation: Conversation,
) -> Result<ListedConversation> {
    let rows = Vec::from_iter(tenant.listing(conversation)?);
    ListedConversation::all(subscriptions, rows)?
        .pop()
        .ok_or(ReportError::NotFound("the conversation is gone".into()))
}

pub fn controls(tenant: &Tenant, id: ConversationId) -> Result<Controls> {
    Ok(tenant.conversation_state(id)?.controls)
}

/// As of its newest step.
pub fn harm(tenant: &Tenant, id: ConversationId) -> Result<Harm> {
    Ok(newest_state(tenant, id)?.planner.harm())
}

/// The harm meter as a table: what is counted, and its figures for removed outputs and for those in view.
pub fn done_again(harm: &Harm) -> [[String; 3]; 5] {
    let row = |name: &str, figure: fn(&Rework) -> String| {
        [
            name.to_owned(),
            figure(&harm.removed),
            figure(&harm.in_view),
        ]
    };
    [
        row("Outputs", |it| grouped(it.outputs.into())),
        row("Reads and searches", |it| {
            grouped((it.read_backs + it.reads).into())
        }),
        row("Repeated calls", |it| grouped(it.calls.into())),
        row("Failed edits", |it| {
            format!("{} of {}", it.failed_edits, it.edits)
        }),
        row("All, for each output", |it| {
            if it.outputs > 0 {
                percent(f64::from(it.total()) / f64::from(it.outputs))
            } else {
                "unknown".to_owned()
            }
        }),
    ]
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
        let SummaryAttempt {
            at,
            reason,
            method,
            verdict,
            findings,
            usd,
            tokens_before,
            tokens_after,
            text,
            ..
        } = attempt;
        Attempt {
            at,
            reason,
            method,
            verdict,
            findings,
            usd,
            tokens_before,
            tokens_after,
            text,
        }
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
    /// How it failed, and the provider's words for that.
    pub failed: Option<String>,
    pub error: Option<String>,
    /// It came from a harness's log, and never passed through the proxy.
    pub imported: bool,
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
            failed: call.failure(),
            error: call.error.clone(),
            imported: call.is_imported(),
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
pub fn limit_at(call: &Call, ReportInputs { config, models, .. }: ReportInputs) -> Option<u64> {
    let model = Model {
        window: call.window,
        ..models.find(&call.model, call.api, call.at)
    };
    let threshold = |is_long| {
        (Harness::named(&call.harness).habits.threshold)(&model, &call.model, call.api, is_long)
    };
    // The ledger has no headers, so only a prompt past the usual threshold shows that a long window was asked for.
    let is_long = call.usage.map(|usage| usage.prompt()) > threshold(false);
    let limits = ViewLimits::of(
        &model,
        &config.policy(&call.upstream, &call.model),
        threshold(is_long),
    );
    limits
        .filter(|_| !config.observe && !call.is_imported())
        .map(|limits| limits.limit)
}

pub fn newest_state(tenant: &Tenant, id: ConversationId) -> Result<StepState> {
    Ok(tenant
        .newest_step(id)?
        .and_then(|head| serde_json::from_str(&head.state).ok())
        .unwrap_or_default())
}
