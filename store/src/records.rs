//! What the store keeps. The planner's own state passes through as JSON text that the store never interprets.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use longhaul_providers::{Api, Fees, Seconds, Stop, Usage, Usd};
use serde::{Deserialize, Serialize};

use crate::{CallId, ConversationId, Excerpt, ViewId};

#[derive(Clone, Debug, PartialEq)]
pub struct Conversation {
    pub id: ConversationId,
    /// The conversation that this one forked from or carries on, or that started it as a sub-agent.
    pub parent: Option<ConversationId>,
    pub title: String,
    /// Such as `claude-code`, or `unknown`.
    pub harness: String,
    /// The agent's working directory, where the prompt tells it.
    pub project: Option<String>,
    /// The harness's session header, which title calls and sub-agents may share.
    pub session: Option<String>,
    /// The harness's id for a sub-agent or thread.
    pub agent: Option<String>,
    /// The id of the `longhaul run` that last carried it.
    pub run: Option<String>,
    /// A one-off request with no tools, such as a title call. False once a request extends it.
    pub side: bool,
    /// The fingerprint of the newest step.
    pub head: u64,
    pub started_at: Seconds,
    pub active_at: Seconds,
}

impl Conversation {
    /// The conversation that it works for, as a sub-agent or a side call. A fork works for none.
    pub fn serves(&self) -> Option<ConversationId> {
        if self.agent.is_some() || self.side {
            self.parent
        } else {
            None
        }
    }
}

/// What the user, or a fault, has ordered for a conversation. Recording a call never overwrites these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Controls {
    /// Make no new edit.
    pub paused: bool,
    /// Make only the cuts that keep it inside its window. Only stores of earlier releases have it set.
    pub withdrawn: bool,
    /// Write a summary and swap it in as soon as possible.
    pub compact: bool,
    /// Make the harness compact at its next call.
    pub release: bool,
    /// It has done so, and there has been no cut since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub released: bool,
    /// The conversation whose past it began with, by `longhaul run --from`. Its forks have that past too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub carried_from: Option<ConversationId>,
    /// The harness is compacting by itself, or has been told to.
    pub harness_compacting: bool,
    /// Its newest few compactions, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub compactions: Vec<Compaction>,
    /// The size of the upload at which the harness was last told to compact, until it has.
    pub handed_back_bytes: usize,
    /// Outputs that stay whole, by their number in the history.
    pub pins: BTreeSet<usize>,
    /// Bring every original back at the next call.
    pub restore_all: bool,
}

/// One of a harness's own compactions: what links the history that follows it to the one that it summed up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Compaction {
    /// The fingerprint of the last step that was compacted. `None` where that is in doubt.
    pub step: Option<u64>,
    /// Hashes of some phrases of the model's summary. `None` until the model has answered.
    pub phrases: Option<Vec<u32>>,
    /// The harness has neither taken the summary up nor gone on without it.
    pub is_open: bool,
    /// A hash of the summary as the harness sends it, once it has.
    pub summary: Option<u64>,
}

/// A step and the one that it follows, by their fingerprints. A harness's own compaction does not break the chain.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    pub step: u64,
    /// `None` for an opening, and where the past is in doubt.
    pub parent: Option<u64>,
}

/// One request's place in the tree of histories.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// The key: a hash of the history up to here. Its column is called `print`.
    pub fingerprint: u64,
    /// The same without call ids and outputs. Not unique.
    pub loose: u64,
    /// A hash of the newest call ids alone. Not unique.
    pub anchor: Option<u64>,
    pub conversation: ConversationId,
    /// `None` while there is no edit.
    pub view: Option<ViewId>,
    pub at: Seconds,
    pub state: String,
}

/// The edits that one request added. Its ancestors belong to the same conversation.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub id: ViewId,
    pub parent: Option<ViewId>,
    pub conversation: ConversationId,
    pub edits: String,
}

/// A file that a view names.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedFile {
    pub path: PathBuf,
    pub content: Bytes,
}

/// New edits, with all that must be stored before they are sent.
#[derive(Clone, Debug)]
pub struct Commit {
    pub conversation: Conversation,
    pub step: Step,
    pub revision: Option<Revision>,
    pub files: Vec<NamedFile>,
    /// The view that the planner started from. A stored step with another view wins over this commit.
    pub expected: Option<ViewId>,
    /// The planner knew of no step with this fingerprint, so any stored one wins, even one without edits.
    pub is_first: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// A step of the agent.
    Step,
    /// Any other call of the client's, such as for a title or an embedding.
    Side,
    /// The harness asks for its own summary.
    Compaction,
    Summary,
    KeepWarm,
    /// A call of `longhaul quiz` or `longhaul doctor --live`.
    Check,
}

impl Purpose {
    /// longhaul made the call, and not the client.
    pub fn is_own(self) -> bool {
        matches!(self, Purpose::Summary | Purpose::KeepWarm | Purpose::Check)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CutKind {
    Pruned,
    Compacted,
    Restored,
}

/// One ledger row.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: CallId,
    /// Its key in its harness's log, once `longhaul import` has seen it there. An imported call has that as its id too.
    pub logged_as: Option<u64>,
    /// `None` for a body that we could not read.
    pub conversation: Option<ConversationId>,
    pub at: Seconds,
    pub purpose: Purpose,
    pub api: Api,
    pub upstream: String,
    pub model: String,
    /// The provider's price modifier, such as `priority`.
    pub service_tier: Option<String>,
    pub harness: String,
    pub machine: String,
    pub run: Option<String>,
    /// Its dollars are API-equivalent, not spend.
    pub subscription: bool,
    /// The provider's rate-limit and quota headers, on a subscription.
    pub quota: BTreeMap<String, String>,
    /// Tells the subscriptions on one upstream apart. It is a short hash, of no use as a credential.
    pub login: Option<String>,
    /// When the reply began, on a subscription.
    pub answered_at: Option<Seconds>,
    /// `None` when no answer came.
    pub status: Option<u16>,
    pub stop: Option<Stop>,
    /// The provider's words for a failure, without any credential.
    pub error: Option<String>,
    /// `None` when unknown. A refused call has zeros.
    pub usage: Option<Usage>,
    /// We counted the tokens, since the provider did not.
    pub estimated: bool,
    pub basis: Basis,
    /// How much of its prompt the call before had sent too.
    pub carried_tokens: u64,
    /// It is the first step after the harness has compacted its own history.
    pub follows_compaction: bool,
    /// `None` when unpriced.
    pub usd: Option<Usd>,
    /// `usd` leaves out a fee whose price is unknown.
    pub has_unpriced_fee: bool,
    pub split: Split,
    /// The calls that the harness alone would have made for this one: none for ours, two where it would have compacted.
    /// Where that is in doubt, these are the cheaper guess.
    pub direct: Vec<Usage>,
    pub direct_usd: Option<Usd>,
    /// How much more the dearer guess comes to.
    pub doubt_usd: Usd,
    /// On a step after a pause: the miss that keep-warm calls avoided. Their cost is in their own rows.
    pub keep_warm_saved_usd: Usd,
    /// While keep-warm is off: the miss that it would have avoided, less the calls that it would have made.
    pub keep_warm_forgone_usd: Usd,
    /// The size of the harness's whole history, estimated.
    pub history_tokens: u64,
    pub window: Option<u64>,
    pub first_byte_ms: Option<f64>,
    pub duration_ms: f64,
    /// The time that the request spent in longhaul before it was sent.
    pub added_ms: f64,
    pub view: Option<ViewId>,
    /// The cache markers and options that we added, as JSON. With `view` it rebuilds the forwarded body.
    pub extras: Option<String>,
    pub spilled: u32,
    pub cut: Option<CutKind>,
    /// The planner's decision and its numbers, in words.
    pub decision: Option<String>,
    pub cache_break: Option<Break>,
    /// For a step of the agent.
    pub link: Option<Link>,
}

impl Call {
    /// It came from a harness's log, and never passed through the proxy.
    pub fn is_imported(&self) -> bool {
        self.logged_as == Some(self.id.0)
    }

    pub fn failure(&self) -> Option<String> {
        failure(self.status, self.stop)
    }
}

/// How a call failed, in words.
pub(crate) fn failure(status: Option<u16>, stop: Option<Stop>) -> Option<String> {
    match status {
        None => Some("no answer".to_owned()),
        Some(_) if stop != Some(Stop::Error) => None,
        Some(200) => Some("an error in the reply".to_owned()),
        Some(status) => Some(format!("status {status}")),
    }
}

/// What the price of a call rests on besides its usage, so that it can be worked out again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Basis {
    /// What the call is known to have cost. It comes before any price of ours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charge: Option<Usd>,
    /// The parts of the usage where the provider made several passes, each with its model if that is another.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passes: Vec<(Option<String>, Usage)>,
    #[serde(skip_serializing_if = "Fees::is_empty")]
    pub fees: Fees,
    /// The dearer guess at [`Call::direct`], where there is a doubt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub direct_at_most: Vec<Usage>,
}

/// What a step or a side call paid for. The rest of its price is new input.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Split {
    pub output: Usd,
    /// Sending again what had been sent before, without what a break added to that.
    pub carried: Usd,
    /// A break after a pause.
    pub pause: Usd,
    pub other_break: Usd,
    /// Writing the cache anew after the harness's own compaction.
    pub compaction: Usd,
    /// The provider's own tools, or all of a charge that no price of ours can split.
    pub fees: Usd,
}

/// A call that read less from the cache than it could have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Break {
    /// Such as `expired` or `system_changed`.
    pub cause: String,
    /// After a pause: what the harness has changed that would have broken even a warm cache.
    pub also: Option<String>,
    /// `harness`, `longhaul`, `provider` or `pause`.
    pub by: String,
    /// The first place that differs, such as `system prompt, line 12`.
    pub place: String,
    /// Lines that start with `-` and `+`. Empty where nothing differs.
    pub diff: String,
    /// What to change. Equal for repeats of one fault, so that reports can group by it.
    pub advice: String,
    pub tokens: u64,
    pub usd: Option<Usd>,
}

/// What is archived of a call.
#[derive(Clone, Debug)]
pub struct Request {
    /// As the client sent it, decompressed.
    pub body: Bytes,
    /// Each message's place in `body`, in order, and a hash of its bytes that is stable across processes.
    pub messages: Vec<(Range<usize>, u128)>,
    /// What the assistant said in answer.
    pub reply: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Accepted,
    Mended,
    Rejected,
    /// The provider gave no reply to judge.
    Failed,
}

stored_by_name!(Purpose, CutKind, Verdict);

/// One try at a summary.
#[derive(Clone, Debug, PartialEq)]
pub struct SummaryAttempt {
    pub conversation: ConversationId,
    pub at: Seconds,
    /// Why a summary was wanted.
    pub reason: String,
    /// `warm`, `flattened` or `native`.
    pub method: String,
    pub verdict: Verdict,
    /// What was wrong or mended.
    pub findings: Vec<String>,
    pub usd: Option<f64>,
    pub tokens_before: u64,
    pub tokens_after: u64,
    pub text: String,
    /// For an accepted or mended one: what the planner needs to swap it in, as JSON.
    pub summary: Option<String>,
}

/// Something that the user should hear of.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Notice {
    pub conversation: Option<ConversationId>,
    pub at: Seconds,
    /// Such as `unpriced_model` or `runaway_loop`.
    pub kind: String,
    pub text: String,
}

/// A write that stays off the request path. Writing one twice is harmless.
#[derive(Clone, Debug)]
pub enum Record {
    /// Adds the conversation, or updates all but its start and controls, unless the stored one is newer.
    Conversation(Conversation),
    /// Adds the step, or updates its conversation, time and state if the stored one has the same view.
    Step(Step),
    /// The request is archived if the call has a conversation.
    Call(Box<Call>, Option<Request>),
    /// Holds the requests of calls that follow it.
    Excerpt(Excerpt),
    Notice(Notice),
}

impl Record {
    pub(crate) fn conversation(&self) -> Option<ConversationId> {
        match self {
            Record::Conversation(conversation) => Some(conversation.id),
            Record::Step(step) => Some(step.conversation),
            Record::Call(call, _) => call.conversation,
            Record::Excerpt(excerpt) => Some(excerpt.conversation),
            Record::Notice(notice) => notice.conversation,
        }
    }
}
