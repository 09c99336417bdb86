//! A conversation's whole history. Once the harness has compacted, no single request holds it.

use longhaul_providers::{Kind, Prompt, Section};
use longhaul_store::{BranchCall, Call, CallId, ConversationId, Result, Tenant};
use longhaul_strategies::{History, harness_summary, without_summary_request};

use crate::rebuild::Rebuilt;

/// A part of a conversation that ends where the harness dropped its history, or else with the newest request.
pub struct Stretch {
    pub last: Call,
    /// How many messages its first request had, among which are all that the harness has kept. Zero in the first.
    pub opening: usize,
    /// The answer to its last request, unless a later request holds that.
    pub reply: Option<Vec<u8>>,
    /// The harness's request for a summary, where that holds one more step.
    closing: Option<CallId>,
    /// Which history it follows is not certain.
    pub is_in_doubt: bool,
}

impl Stretch {
    /// Those of the branch that the conversation is on, oldest first. Empty if no request is stored.
    pub fn all_of(tenant: &Tenant, conversation: ConversationId) -> Result<Vec<Stretch>> {
        let calls = tenant.branch_calls(conversation)?;
        // The newest counts even if it was refused, since it may hold the user's last words.
        let newest = calls.iter().rposition(|entry| entry.is_step);
        let counts = |&at: &usize| calls[at].is_step && calls[at].is_answered || Some(at) == newest;
        let steps = Vec::from_iter((0..calls.len()).filter(counts));
        let newest = match newest {
            Some(at) => tenant.call(calls[at].call)?,
            None => tenant.newest_request(conversation)?,
        };
        let Some((newest, prompt)) = newest
            .map(|call| stored(tenant, call.id))
            .transpose()?
            .flatten()
        else {
            return Ok(Vec::new());
        };
        // Sizes are estimates, so they only tell which requests are worth comparing.
        let may_part = |last: &BranchCall, next: &BranchCall| {
            let has_shrunk = next.history_tokens < last.history_tokens * 3 / 4;
            prompt.is_delta || has_shrunk || next.follows_compaction || !next.is_answered
        };
        let mut stretches = Vec::new();
        let mut opening = 0;
        let mut is_in_doubt = false;
        for &[at, next_at] in steps
            .array_windows()
            .filter(|[at, next]| may_part(&calls[*at], &calls[*next]))
        {
            let Some((last, before)) = stored(tenant, calls[at].call)? else {
                continue;
            };
            let Some((first, after)) = stored(tenant, calls[next_at].call)? else {
                continue;
            };
            let earlier = History::new(&before);
            let later = History::new(&after);
            let is_retry = last.link.is_some() && last.link == first.link;
            if is_retry || !after.is_delta && goes_on(&earlier, &later) {
                continue;
            }
            let closing =
                closing_among(tenant, &calls[at..next_at], &earlier)?.map(|(call, _)| call);
            let mut reply = tenant.reply(&last)?;
            reply.take_if(|reply| closing.is_some() || repeats(&after, reply));
            stretches.push(Stretch {
                last,
                opening,
                reply,
                closing,
                is_in_doubt,
            });
            opening = after
                .entries
                .iter()
                .filter(|entry| entry.section == Section::History)
                .count();
            is_in_doubt = !after.is_delta && first.link.is_some_and(|link| link.parent.is_none());
        }
        stretches.push(Stretch {
            reply: tenant.reply(&newest)?,
            last: newest,
            opening,
            closing: None,
            is_in_doubt,
        });
        Ok(stretches)
    }

    /// All of it but its reply.
    pub fn prompt(&self, tenant: &Tenant) -> Result<Option<Prompt>> {
        match self.closing {
            Some(asking) => without_question(tenant, asking),
            None => Rebuilt::request(tenant, &self.last),
        }
    }
}

fn stored(tenant: &Tenant, id: CallId) -> Result<Option<(Call, Prompt)>> {
    let Some(call) = tenant.call(id)? else {
        return Ok(None);
    };
    Ok(Rebuilt::request(tenant, &call)?.map(|prompt| (call, prompt)))
}

/// Whether `later` extends that history or goes back in it, and so takes its place.
fn goes_on(earlier: &History, later: &History) -> bool {
    let summary = |history: &History| harness_summary(history).map(|summary| summary.id);
    let shared = later.steps.len().saturating_sub(2);
    let is_rewind =
        || earlier.steps[shared].keys.fingerprint == later.steps[shared].keys.fingerprint;
    summary(earlier) == summary(later) && (later.steps.len() >= earlier.steps.len() || is_rewind())
}

fn repeats(prompt: &Prompt, reply: &[u8]) -> bool {
    let Ok(reply) = Prompt::of_message(prompt.api, reply) else {
        return false;
    };
    let mut kept = prompt
        .items()
        .filter(|item| item.part.kind == Kind::Assistant);
    kept.any(|item| reply.items().any(|said| said.text() == item.text()))
}

/// The harness's newest request for a summary, if that holds one step more than `last`: the step that no other request
/// has, with the last reply or results. It comes without its question.
pub(crate) fn closing_among(
    tenant: &Tenant,
    calls: &[BranchCall],
    last: &History,
) -> Result<Option<(CallId, Prompt)>> {
    let Some(asking) = calls.iter().rfind(|entry| !entry.is_step) else {
        return Ok(None);
    };
    let Some(prompt) = without_question(tenant, asking.call)? else {
        return Ok(None);
    };
    let history = History::new(&prompt);
    let step_before = history.steps.iter().nth_back(1);
    let follows = step_before.is_some_and(|step| step.keys.fingerprint == last.keys().fingerprint);
    Ok(follows.then_some((asking.call, prompt)))
}

fn without_question(tenant: &Tenant, asking: CallId) -> Result<Option<Prompt>> {
    Ok(stored(tenant, asking)?
        .and_then(|(_, prompt)| without_summary_request(&History::new(&prompt))))
}
