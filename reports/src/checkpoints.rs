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
    origin: Origin,
}

/// What stands behind a checkpoint.
#[derive(Default, Serialize)]
pub struct Origin {
    /// `None` if it was made without a summary of all the steps that left.
    verdict: Option<Verdict>,
    findings: Vec<String>,
}

/// The summaries that a conversation's checkpoints may hold, newest first: its own, and those that a fork inherits.
pub struct Summaries(Vec<(Summary, Verdict, Vec<String>)>);

impl Summaries {
    pub fn of(tenant: &Tenant, conversation: Option<ConversationId>) -> Result<Summaries> {
        let (mut usable, mut line) = (Vec::new(), Vec::new());
        let mut next = conversation;
        while let Some(id) = next.filter(|id| !line.contains(id)) {
            usable.extend(
                tenant
                    .summaries(id)?
                    .into_iter()
                    .rev()
                    .filter_map(|attempt| {
                        Some((
                            serde_json::from_str(&attempt.summary?).ok()?,
                            attempt.verdict,
                            attempt.findings,
                        ))
                    }),
            );
            line.push(id);
            next = tenant
                .conversation_state(id)?
                .conversation
                .and_then(|conversation| conversation.parent);
        }
        Ok(Summaries(usable))
    }

    pub fn behind(&self, checkpoint: &Checkpoint) -> Origin {
        let found = self
            .0
            .iter()
            .rfind(|(summary, ..)| checkpoint.is_made_from(summary));
        found
            .map(|(_, verdict, findings)| Origin {
                verdict: Some(*verdict),
                findings: findings.clone(),
            })
            .unwrap_or_default()
    }
}

/// Oldest first.
pub fn compactions(tenant: &Tenant, conversation: ConversationId) -> Result<Vec<ListedCompaction>> {
    let (timeline, summaries) = (
        tenant.timeline(conversation)?,
        Summaries::of(tenant, Some(conversation))?,
    );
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
            tokens_before: earlier.rev().find_map(prompt),
            tokens_after: prompt(&timeline[index]),
            origin: checkpoint_of(tenant, compaction.view)?
                .map(|found| summaries.behind(&found))
                .unwrap_or_default(),
        });
    }
    Ok(all)
}

/// `None` for a refused call too.
fn prompt(point: &Point) -> Option<u64> {
    let parts = [point.fresh, point.read, point.written]
        .into_iter()
        .flatten();
    Some(parts.fold(0, u64::saturating_add)).filter(|tokens| *tokens > 0)
}

/// Reads back only as far as the revision that brought it.
fn checkpoint_of(tenant: &Tenant, mut view: Option<ViewId>) -> Result<Option<Arc<Checkpoint>>> {
    while let Some(revision) = view.map(|id| tenant.revision(id)).transpose()?.flatten() {
        let added: View = serde_json::from_str(&revision.edits).map_err(StoreError::from)?;
        if added.checkpoint.is_some() {
            return Ok(added.checkpoint);
        }
        view = revision.parent;
    }
    Ok(None)
}
