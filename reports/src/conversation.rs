//! One conversation, call by call.

use longhaul_engine::{BudgetStatus, StepState};
use longhaul_providers::Seconds;
use longhaul_store::reports::Point;
use longhaul_store::{
    Controls, Conversation, ConversationId, Purpose, SummaryAttempt, Tenant, Verdict,
};
use longhaul_strategies::harm::{Harm, Rework};
use longhaul_strategies::words::{grouped, percent};
use serde::Serialize;

pub use super::call_facts::CallFacts;
use super::list::ListedConversation;
use super::notices::Warning;
use super::quota::Subscriptions;
use super::{ReportError, Result};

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
    timeline: Vec<TimelineEntry>,
    summaries: Vec<ListedSummary>,
    notices: Vec<Warning>,
}

#[derive(Serialize)]
struct Relative {
    id: ConversationId,
    title: String,
    active_at: Seconds,
}

impl From<Conversation> for Relative {
    fn from(conversation: Conversation) -> Relative {
        Relative {
            id: conversation.id,
            title: conversation.title,
            active_at: conversation.active_at,
        }
    }
}

#[derive(Serialize)]
struct TimelineEntry {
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
        let mut ancestor = None;
        if let Some(parent) = conversation.parent {
            let state = tenant.conversation_state(parent)?;
            if !state.is_erased {
                ancestor = state.conversation.map(Relative::from);
            }
        }
        let row = row(tenant, subscriptions, conversation)?;
        let history_tokens = match &row.row.newest {
            Some(call) if call.failure().is_none() && call.history_tokens > 0 => {
                Some(call.history_tokens)
            }
            _ => None,
        };
        allowances.retain(|allowance| allowance.conversation.is_some());
        Ok(ConversationDetails {
            history_tokens,
            row,
            allowances,
            controls: controls(tenant, id)?,
            done_again: done_again(&harm),
            harm,
            ancestor,
            children: tenant
                .children(id)?
                .into_iter()
                .map(Relative::from)
                .collect(),
            timeline: timeline(tenant.timeline(id)?),
            summaries: tenant
                .summaries(id)?
                .into_iter()
                .map(ListedSummary::from)
                .collect(),
            notices,
        })
    }
}

fn timeline(points: Vec<Point>) -> Vec<TimelineEntry> {
    let has_steps = points.iter().any(|point| point.purpose == Purpose::Step);
    let mut last_step_at = None;
    let mut entries = Vec::new();
    for (point, number) in points.into_iter().zip(1..) {
        let is_step = point.purpose == Purpose::Step;
        let mut pause = None;
        if is_step {
            pause = last_step_at
                .map(|at| point.at - at)
                .filter(|gap| *gap > LONG_PAUSE);
            last_step_at = Some(point.at);
        }
        entries.push(TimelineEntry {
            point,
            number,
            charted: is_step || !has_steps,
            pause,
        });
    }
    entries
}

/// The conversation as a list would show it.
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

/// What the agent has had to do again, as of its newest step.
pub(crate) fn harm(tenant: &Tenant, id: ConversationId) -> Result<Harm> {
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
        row("Outputs", |rework| grouped(rework.outputs.into())),
        row("Reads and searches", |rework| {
            grouped((rework.read_backs + rework.reads).into())
        }),
        row("Repeated calls", |rework| grouped(rework.calls.into())),
        row("Failed edits", |rework| {
            format!("{} of {}", rework.failed_edits, rework.edits)
        }),
        row("All, for each output", |rework| {
            if rework.outputs > 0 {
                percent(f64::from(rework.total()) / f64::from(rework.outputs))
            } else {
                "unknown".to_owned()
            }
        }),
    ]
}

/// One try at a summary.
#[derive(Serialize)]
struct ListedSummary {
    at: Seconds,
    reason: String,
    method: String,
    verdict: Verdict,
    findings: Vec<String>,
    usd: Option<f64>,
    /// The size of the view that it was written from, and its own.
    tokens_before: u64,
    tokens_after: u64,
    text: String,
}

impl From<SummaryAttempt> for ListedSummary {
    fn from(attempt: SummaryAttempt) -> ListedSummary {
        ListedSummary {
            at: attempt.at,
            reason: attempt.reason,
            method: attempt.method,
            verdict: attempt.verdict,
            findings: attempt.findings,
            usd: attempt.usd,
            tokens_before: attempt.tokens_before,
            tokens_after: attempt.tokens_after,
            text: attempt.text,
        }
    }
}

/// The engine's state after the conversation's newest step.
pub fn newest_state(tenant: &Tenant, id: ConversationId) -> Result<StepState> {
    Ok(tenant
        .newest_step(id)?
        .and_then(|head| serde_json::from_str(&head.state).ok())
        .unwrap_or_default())
}
