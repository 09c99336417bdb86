//! Where a request stands: its conversation, its step and the view that it inherits.

use std::sync::Arc;

use longhaul_providers::{Item, Kind, Voice, hash, mix, own};
use longhaul_store::{Conversation, ConversationId, Link, Purpose, Result, ViewId};
use longhaul_strategies::{History, HistoryKeys, State, View, is_harness_compaction};

use super::ending::with_ending;
use super::project::Project;
use crate::context::{Incoming, TenantContext};
use crate::health::Part;
use crate::records::{KnownStep, Snapshot, StepMatch, StepState};
use crate::request::Request;

#[derive(Clone)]
pub struct Position {
    /// The fingerprint of this request's history, which is the key of its own step.
    pub fingerprint: u64,
    pub project: Project,
    /// The fingerprint of the known step that it extends, repeats, or is a flattened copy of.
    pub extends: Option<u64>,
    /// It is the first request after the harness's own compaction.
    pub follows_summary: bool,
    pub snapshot: Snapshot,
    pub view: Arc<View>,
    /// `None` for a view that is not stored as it is, for this conversation.
    pub view_id: Option<ViewId>,
    pub own_step: OwnStep,
    /// No request had this fingerprint before.
    pub is_new: bool,
    /// What the step before has left, or a default.
    pub state: StepState,
    /// There is a step before it.
    pub has_past: bool,
    /// It repeats a step that its conversation has long left behind, and so does not move the conversation's head.
    pub is_stale_repeat: bool,
    /// It is only observed, by the user's setting or as part of a holdout.
    pub is_observed: bool,
    /// Its pins, its pause or its steering differ from the store's.
    pub has_unstored_controls: bool,
    /// The store answered, so nothing newer is hidden from us.
    pub is_confirmed: bool,
    /// See [`crate::Host::store_epoch`].
    pub epoch: u64,
}

/// What is kept under a request's own fingerprint.
#[derive(Clone, Copy, PartialEq)]
pub enum OwnStep {
    Absent,
    With(Option<ViewId>),
}

impl Position {
    /// At the start of a new conversation.
    pub(super) fn new(
        cx: &TenantContext,
        request: &Request,
        history: &History,
        project: Project,
    ) -> Position {
        let fingerprint = project.fingerprint(history, &history.keys());
        let caller = &request.envelope.caller;
        let at = request.envelope.at;
        let conversation = Conversation {
            id: ConversationId::random(),
            parent: None,
            title: String::new(),
            harness: caller.name_as(request.harness(history)),
            project: None,
            session: caller.session.clone(),
            agent: caller.agent.clone(),
            run: None,
            side: !history.has_tools() && !request.prompt.is_delta,
            head: fingerprint,
            started_at: at,
            active_at: at,
        };
        Position {
            fingerprint,
            project,
            extends: None,
            follows_summary: false,
            snapshot: Snapshot::new(conversation),
            view: Arc::default(),
            view_id: None,
            own_step: OwnStep::Absent,
            is_new: true,
            state: StepState::default(),
            has_past: false,
            is_stale_repeat: false,
            is_observed: request.observe,
            has_unstored_controls: false,
            is_confirmed: !cx.health.has(Part::Store),
            epoch: cx.host.store_epoch(),
        }
    }

    pub fn id(&self) -> ConversationId {
        self.snapshot.conversation.id
    }

    pub fn prior(&self) -> Option<&State> {
        self.has_past.then_some(&self.state.planner)
    }

    /// The harness has just compacted its own history, or nothing is known of it.
    pub fn has_shrunk(&self) -> bool {
        self.prior().is_none_or(State::has_shrunk)
    }

    /// Its view comes from another conversation, a rewritten past or a store that has gone.
    pub fn has_unstored_view(&self) -> bool {
        self.view_id.is_none() && !self.view.is_empty()
    }

    /// The client sends it only to keep its cache warm. Without tools, a new history may be a question with a short answer.
    pub fn is_renewal(&self, history: &History) -> bool {
        (history.has_tools() || !self.is_new) && own::wants_no_answer(history.prompt)
    }

    pub fn purpose(&self, history: &History) -> Purpose {
        let has_lost_tools = !history.has_tools() && self.state.planner.had_tools();
        let is_one_off = self.snapshot.conversation.side && history.steps.len() == 1;
        let is_side = has_lost_tools
            || is_one_off
            || is_harness_compaction(history)
            || self.is_renewal(history);
        if is_side {
            Purpose::Side
        } else {
            Purpose::Step
        }
    }

    /// The answer to a harness's own question, such as that for a summary, is no part of the dialogue.
    pub fn is_dialogue(&self, history: &History) -> bool {
        self.purpose(history) == Purpose::Step
            || self.snapshot.conversation.side && !self.is_renewal(history)
    }

    /// Charges the planner with what our own calls have cost since its state was kept, whenever they ended.
    pub fn charge_own_calls(&mut self) {
        let own_usd = self.snapshot.own_usd;
        let charged = self.state.charged_usd.unwrap_or(own_usd);
        self.state.planner.charge((own_usd - charged).max(0.0));
        self.state.charged_usd = Some(own_usd.max(charged));
    }

    /// Its conversation, once this request is part of it.
    pub fn conversation_after(&self, request: &Request, purpose: Purpose) -> Conversation {
        let before = &self.snapshot.conversation;
        let head = if purpose == Purpose::Step && !self.is_stale_repeat {
            self.fingerprint
        } else {
            before.head
        };
        let run = request.envelope.caller.run.clone().or(before.run.clone());
        Conversation {
            head,
            run,
            active_at: request.envelope.at,
            ..before.clone()
        }
    }

    pub fn link(&self) -> Link {
        Link {
            step: self.fingerprint,
            parent: (self.state.parent != 0).then_some(self.state.parent),
        }
    }

    /// This request's own step.
    pub fn step(&self, request: &Request, history: &History) -> KnownStep {
        let HistoryKeys { loose, anchor, .. } = history.keys();
        let step = KnownStep {
            fingerprint: self.fingerprint,
            loose,
            anchor,
            conversation: self.id(),
            view: self.view_id,
            at: request.envelope.at,
            state: self.state.clone(),
            epoch: self.epoch,
            is_new: self.is_new,
            is_unconfirmed: !self.is_confirmed,
        };
        with_ending(step, history, self.project)
    }

    /// The store has another view for its step, or lacks this one.
    pub fn needs_storing(&self) -> bool {
        self.has_unstored_view()
            || matches!(self.own_step, OwnStep::With(own) if own != self.view_id)
    }

    /// The replica that took the step before writes its outcome a moment after the reply. Without
    /// that, this step would be planned on a stale cache and bill.
    pub fn awaits_outcome(&self, history: &History) -> bool {
        let step_before = history
            .ends
            .iter()
            .nth_back(1)
            .map(|end| self.project.fingerprint(history, end));
        let follows = self.own_step == OwnStep::Absent && Some(self.state.parent) == step_before;
        follows && self.state.is_in_flight && self.is_confirmed
    }

    /// Asks the store while it answers. After a failure nothing is stored for this request, so no guess lasts.
    pub(super) fn ask<T: Default>(&mut self, question: impl FnOnce() -> Result<T>) -> T {
        let answer = if self.is_confirmed {
            question().ok()
        } else {
            None
        };
        self.is_confirmed = answer.is_some();
        answer.unwrap_or_default()
    }

    pub(super) fn note_own_step(&mut self, deepest: Option<&StepMatch>) {
        if let Some(own) = deepest.filter(|known| known.step.fingerprint == self.fingerprint) {
            self.own_step = OwnStep::With(own.step.view);
            self.is_new = false;
        }
    }

    pub(super) fn follow_summary(&mut self, compacted: Option<u64>) {
        self.state.before_compaction = compacted;
        if self.snapshot.controls.release {
            self.state.before_compaction = None;
            self.view = self.view.without_past().into();
            self.view_id = None;
        }
        self.follows_summary = true;
        self.state.follows_compaction = true;
        self.drop_pins();
    }

    /// They name outputs by their place in the old history.
    pub(super) fn drop_pins(&mut self) {
        self.has_unstored_controls |= !std::mem::take(&mut self.snapshot.controls.pins).is_empty();
    }

    /// The step that it extends was last taken by a conversation with another past.
    pub(super) fn return_to_origin(&mut self) {
        self.view = View::default().into();
        self.state.awaits_past = self.snapshot.controls.carried_from.is_some();
    }

    /// Makes the step known to later requests, unless that could hide edits from them.
    pub fn keep(
        &mut self,
        Incoming {
            cx,
            request,
            history,
        }: Incoming,
    ) {
        if self.view_id.is_some() || self.is_confirmed && self.view.is_empty() {
            cx.steps().keep(self.step(request, history));
            if self.own_step == OwnStep::Absent {
                self.own_step = OwnStep::With(self.view_id);
            }
        }
    }
}

/// See [`StepState::opening`]. A harness may put other context in front of the same words when it resumes.
pub(super) fn opening(history: &History) -> Option<u64> {
    let typed = |item: &Item| {
        Some(Voice::without_preamble(&item.text()))
            .filter(|text| !text.is_empty())
            .map(hash)
    };
    let items = history.items[history.steps[0].items.clone()].iter();
    items
        .filter(|item| item.part.kind == Kind::User)
        .filter_map(typed)
        .reduce(mix)
}
