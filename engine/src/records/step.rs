//! A step and its conversation, as the engine holds them.

use std::sync::Arc;

use longhaul_providers::Seconds;
use longhaul_store::{Controls, Conversation, ConversationId, Step, ViewId};
use longhaul_strategies::State;
use longhaul_strategies::steering::Steering;
use longhaul_strategies::summary::Summary;
use serde::{Deserialize, Serialize};

use crate::sizing::Sizing;

/// What a step's `state` holds in the store. Every field must have a default.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepState {
    pub planner: State,
    /// It has been sent, and its outcome is yet to come.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_in_flight: bool,
    /// The harness has compacted because we told it to, and no step has been answered since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) follows_hand_back: bool,
    /// The same, whoever asked for the compaction.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) follows_compaction: bool,
    /// Of a reply that a delta request may continue, and of that request: the arguments of the reply's calls, where
    /// they name one of our files.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) calls: String,
    /// The proxy that took it was set only to observe.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_observed: bool,
    /// The fingerprint of the step that it extends, or of the last one that the harness compacted.
    pub(crate) parent: u64,
    /// A hash of the user's first message, if there is one.
    pub(crate) opening: Option<u64>,
    /// How much of the cost of our own calls for this conversation `planner` has been charged.
    pub(crate) charged_usd: Option<f64>,
    pub(crate) sizing: Sizing,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ending: Option<Ending>,
    /// How long the client waited before it last renewed its own cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) client_renews_after: Option<Seconds>,
    /// The fingerprint of the last step before the harness's own compaction, until what was said there has been recalled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) before_compaction: Option<u64>,
    /// Its conversation carries another on, whose past has yet to be put in the view.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub awaits_past: bool,
}

/// The end of a request whose last messages the next request may leave out. Its step's loose key
/// and anchor are those from before these messages.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    /// The fingerprint before each.
    #[serde(rename = "prints")]
    pub fingerprints: Vec<u64>,
    /// The anchor after them all.
    pub anchor: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct KnownStep {
    /// The fingerprint of its history.
    pub fingerprint: u64,
    /// Weaker keys, which find it after the harness has rewritten the history.
    pub loose: u64,
    pub anchor: Option<u64>,
    pub conversation: ConversationId,
    pub view: Option<ViewId>,
    pub at: Seconds,
    pub state: StepState,
    /// The epoch of the store that holds its view. See [`crate::Host::store_epoch`].
    pub epoch: u64,
    /// This process was the first to take it, so no step extends it unless this process has seen that too.
    pub is_new: bool,
    /// The store could not be read when this step came. Writing the step could therefore hide a
    /// view that only the store has.
    pub is_unconfirmed: bool,
}

/// All that is stored about a conversation, as it was when it was read.
#[derive(Clone)]
pub struct Snapshot {
    pub conversation: Conversation,
    pub controls: Controls,
    pub steering: Arc<Steering>,
    /// The newest, which may belong to another branch.
    pub summary: Option<Arc<Summary>>,
    /// What our own calls for it have cost.
    pub own_usd: f64,
}

/// A step, and the index of the end of a history at which it lies.
pub struct StepMatch {
    pub end: usize,
    pub step: Arc<KnownStep>,
    pub snapshot: Snapshot,
}

impl KnownStep {
    pub(super) fn decode(
        Step {
            fingerprint,
            loose,
            anchor,
            conversation,
            view,
            at,
            state,
        }: Step,
        epoch: u64,
    ) -> KnownStep {
        let state = serde_json::from_str(&state).unwrap_or_default();
        KnownStep {
            fingerprint,
            loose,
            anchor,
            conversation,
            view,
            at,
            state,
            epoch,
            is_new: false,
            is_unconfirmed: false,
        }
    }

    pub(super) fn encode(&self) -> Step {
        let KnownStep {
            fingerprint,
            loose,
            anchor,
            conversation,
            view,
            at,
            ..
        } = *self;
        let state = serde_json::to_string(&self.state).unwrap_or_default();
        Step {
            fingerprint,
            loose,
            anchor,
            conversation,
            view,
            at,
            state,
        }
    }
}

impl Snapshot {
    pub fn new(conversation: Conversation) -> Snapshot {
        Snapshot {
            conversation,
            controls: Controls::default(),
            steering: Arc::default(),
            summary: None,
            own_usd: 0.0,
        }
    }
}
