//! A conversation's compactions, each with the summary that its checkpoint was made from.

use std::sync::Arc;

use longhaul_providers::Seconds;
use longhaul_store::reports::Point;
use longhaul_store::{CallId, ConversationId, Purpose, StoreError, Tenant, Verdict, ViewId};
use longhaul_strategies::summary::Summary;
use longhaul_strategies::{Checkpoint, View};
use serde::Serialize;

use super::Result;

#[derive(Serialize)]
pub struct ListedCompaction {
    call: CallId,
    number: usize,
    at: Seconds,
    /// The prompt of the agent's call before, where there is one, and of this one.
    tokens_before: Option<u64>,
    tokens_after: Option<u64>,
    #[serde(flatten)]
    check: SummaryCheck,
}

/// How the summary in a checkpoint was judged.
#[derive(Clone, Default, Serialize)]
pub struct SummaryCheck {
    /// `None` if it was made without a summary of all the steps that left.
    verdict: Option<Verdict>,
    findings: Vec<String>,
}

/// The summaries that a conversation's checkpoints may hold, newest first: its own, and those that a fork inherits.
pub(crate) struct Summaries(Vec<(Summary, SummaryCheck)>);

impl Summaries {
    pub fn of(tenant: &Tenant, conversation: Option<ConversationId>) -> Result<Summaries> {
        let mut usable = Vec::new();
        let mut visited = Vec::new();
        let mut next = conversation;
        while let Some(id) = next
            && !visited.contains(&id)
        {
            for attempt in tenant.summaries(id)?.into_iter().rev() {
                if let Some(json) = attempt.summary
                    && let Ok(summary) = serde_json::from_str(&json)
                {
                    let check = SummaryCheck {
                        verdict: Some(attempt.verdict),
                        findings: attempt.findings,
                    };
                    usable.push((summary, check));
                }
            }
            visited.push(id);
            let state = tenant.conversation_state(id)?;
            next = state
                .conversation
                .and_then(|conversation| conversation.parent);
        }
        Ok(Summaries(usable))
    }

    pub fn check_of(&self, checkpoint: &Checkpoint) -> SummaryCheck {
        let found = self
            .0
            .iter()
            .rfind(|(summary, _)| checkpoint.is_made_from(summary));
        found.map(|(_, check)| check.clone()).unwrap_or_default()
    }
}

/// Oldest first.
pub fn compactions(tenant: &Tenant, conversation: ConversationId) -> Result<Vec<ListedCompaction>> {
    let timeline = tenant.timeline(conversation)?;
    let summaries = Summaries::of(tenant, Some(conversation))?;
    let mut all = Vec::new();
    for compaction in tenant.compactions(conversation)? {
        let Some(index) = timeline
            .iter()
            .position(|point| point.id == compaction.call)
        else {
            continue;
        };
        let earlier = timeline[..index]
            .iter()
            .filter(|point| point.purpose == Purpose::Step);
        all.push(ListedCompaction {
            call: compaction.call,
            number: index + 1,
            at: timeline[index].at,
            tokens_before: earlier.rev().find_map(prompt_tokens),
            tokens_after: prompt_tokens(&timeline[index]),
            check: checkpoint_of(tenant, compaction.view)?
                .map(|found| summaries.check_of(&found))
                .unwrap_or_default(),
        });
    }
    Ok(all)
}

/// `None` if the call has no usage, or was refused.
fn prompt_tokens(point: &Point) -> Option<u64> {
    let parts = [point.fresh, point.read, point.written]
        .into_iter()
        .flatten();
    Some(parts.fold(0, u64::saturating_add)).filter(|tokens| *tokens > 0)
}

/// The view's checkpoint. This reads back only as far as the revision that added it.
fn checkpoint_of(tenant: &Tenant, mut view: Option<ViewId>) -> Result<Option<Arc<Checkpoint>>> {
    while let Some(id) = view
        && let Some(revision) = tenant.revision(id)?
    {
        let added: View = serde_json::from_str(&revision.edits).map_err(StoreError::from)?;
        if added.checkpoint.is_some() {
            return Ok(added.checkpoint);
        }
        view = revision.parent;
    }
    Ok(None)
}
