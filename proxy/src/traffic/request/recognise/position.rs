//! What recognition finds out.

use std::sync::Arc;

use longhaul_providers::Seconds;
use longhaul_store::{Controls, Conversation, Step, ViewId};
use longhaul_strategies::summary::Summary;
use longhaul_strategies::{History, Keys, State, View};

use crate::storage::memory::StepState;

/// Where a request stands.
#[derive(Clone)]
pub struct Position {
    /// The key of this request's own step.
    pub print: u64,
    pub conversation: Conversation,
    pub controls: Controls,
    pub view: Arc<View>,
    /// `None` for a view that is not stored as it is, for this conversation.
    pub view_id: Option<ViewId>,
    /// The view of the stored step with this request's own print, if there is one.
    pub own_view: Option<ViewId>,
    /// No step with this request's own print is known.
    pub is_first: bool,
    /// `None` if no stored step precedes it.
    pub state: Option<StepState>,
    pub summary: Option<Arc<Summary>>,
    /// Its outcome is yet to come.
    pub is_in_flight: bool,
    /// See [`StepState::calls`].
    pub unseen_calls: String,
    /// The store answered, so nothing newer is hidden from us.
    pub is_certain: bool,
}

impl Position {
    /// The newest view that the provider has accepted.
    pub fn accepted(&self) -> Option<ViewId> {
        self.state.as_ref().and_then(|state| state.accepted)
    }

    /// Its view comes from a parent, a rewritten past or a store that has gone.
    pub fn has_unstored_view(&self) -> bool {
        self.view_id.is_none() && !self.view.is_empty()
    }

    pub fn state_with(&self, planner: &State) -> StepState {
        StepState {
            planner: planner.clone(),
            accepted: self.accepted(),
            is_in_flight: self.is_in_flight,
            calls: String::new(),
        }
    }

    /// This request's own step, as it is stored.
    pub fn step(&self, history: &History, view: Option<ViewId>, planner: &State, at: Seconds) -> Step {
        let Keys { loose, anchor, .. } = history.keys();
        let state = serde_json::to_string(&self.state_with(planner)).unwrap_or_default();
        Step { print: self.print, loose, anchor, conversation: self.conversation.id, view, at, state }
    }
}
