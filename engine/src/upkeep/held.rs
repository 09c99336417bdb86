//! A conversation's last request, held until its next one comes or its cache expires.

use std::sync::Arc;

use bytes::Bytes;
use longhaul_providers::{Extras, Prompt, Seconds};
use longhaul_store::Purpose;
use longhaul_strategies::upkeep::{self, Task};
use longhaul_strategies::words::abridged;
use longhaul_strategies::{History, State};

use super::{OwnCall, keep_warm};
use crate::budget::{self, Overspent};
use crate::circumstances::Circumstances;
use crate::context::Context;
use crate::rebuild::forwarded;
use crate::recognise::Position;
use crate::records::KnownStep;
use crate::request::Request;

/// The reply stays in the view, so a summary needs only enough of it to tell what was answered.
const REPLY_BYTES: usize = 3000;

pub struct Held<R = Arc<Request>> {
    pub cx: Arc<Context>,
    pub request: R,
    pub position: Position,
    extras: Extras,
    /// The reply, if it ended the turn, so that the user speaks next.
    pub(super) reply: Option<String>,
    /// It is yet to be looked at after its reply.
    pub is_fresh: bool,
    pub due: Seconds,
    /// What keep-warm calls have cost in this pause.
    pub keep_warm_usd: f64,
}

impl<R> Held<R> {
    pub(super) fn with_request<T>(self, request: T) -> Held<T> {
        let Held { cx, position, extras, reply, is_fresh, due, keep_warm_usd, .. } = self;
        Held { cx, request, position, extras, reply, is_fresh, due, keep_warm_usd }
    }
}

impl Held {
    pub fn new(cx: Arc<Context>, request: Arc<Request>, position: Position, extras: Extras) -> Held {
        let due = request.envelope.at;
        Held { cx, request, position, extras, reply: None, is_fresh: false, due, keep_warm_usd: 0.0 }
    }

    /// A request, and with it a credential, is held only if there may be a use for it. `last_reply` is the
    /// text of a reply that ended the turn.
    pub fn if_needed(self, history: &History, last_reply: Option<&str>) -> Option<Held> {
        let ends_turn = last_reply.is_some();
        let circumstances = self.circumstances(self.request.envelope.at);
        let situation = circumstances.situation(&self.request, history);
        let is_finished_sub_agent = ends_turn && self.position.standing.conversation.agent.is_some();
        let before_expiry = upkeep::due(self.state())?;
        if is_finished_sub_agent || !upkeep::may_be_needed(&situation, history, self.state()) {
            return None;
        }
        let is_fresh = upkeep::may_summarise_now(&situation, history, self.state(), ends_turn);
        let reply = last_reply.map(|text| abridged(text, REPLY_BYTES));
        Some(Held { reply, is_fresh, due: if is_fresh { self.due } else { before_expiry }, ..self })
    }

    /// What is worth doing now. Nothing is, for a conversation that has been forgotten.
    pub fn decide(&mut self, now: Seconds) -> Option<Task> {
        self.check_budget(now).ok()?;
        // The user may have given orders since, and another replica may have written a summary or taken a step.
        self.position.standing = self.cx.records.standing(self.position.id()).ok()??;
        if !self.is_fresh && self.is_left_to_client(now) {
            return None;
        }
        self.position.charge_own_calls();
        let (history, circumstances) = (History::new(&self.request.prompt), self.circumstances(now));
        let (situation, view) = (circumstances.situation(&self.request, &history), &self.position.view);
        if self.is_fresh {
            return upkeep::after_reply(&situation, &history, view, self.state(), self.reply.is_some())
                .map(Task::Summarise);
        }
        let is_newest = self.position.standing.conversation.head == self.position.print;
        let spent = keep_warm::is_allowed(self, &circumstances).then_some(self.keep_warm_usd);
        upkeep::before_expiry(&situation, &history, view, self.state(), spent, self.reply.is_some())
            .filter(|_| is_newest)
    }

    /// Takes in the client's own renewals. The cache is not about to expire while it makes them, or is going to.
    fn is_left_to_client(&mut self, now: Seconds) -> bool {
        let last_call = |state: &State| state.sent.as_ref().map_or(0.0, |sent| sent.at);
        if let Ok(Some(known)) = self.cx.records.deepest(&[self.position.print])
            && known.step.conversation == self.position.id()
            && last_call(&known.step.state.planner) > last_call(self.state())
        {
            self.position.state = known.step.state.clone();
        }
        let next_renewal = self.position.state.client_renews_after.map(|interval| last_call(self.state()) + interval);
        upkeep::due(self.state()).into_iter().chain(next_renewal).any(|time| time > now)
    }

    /// Until its cache is about to expire, if that is still to come.
    pub fn held_on(self, now: Seconds) -> Option<Held> {
        let due = upkeep::due(self.state()).filter(|due| self.is_fresh || *due > now)?;
        Some(Held { due, is_fresh: false, ..self })
    }

    pub fn state(&self) -> &State {
        &self.position.state.planner
    }

    pub fn circumstances(&self, now: Seconds) -> Circumstances {
        Circumstances::of(&self.cx, &self.request, &self.position, now)
    }

    pub fn check_budget(&self, now: Seconds) -> Result<(), Overspent> {
        budget::check(&self.cx, &self.request.envelope, Some(self.position.id()), now)
    }

    pub fn forwarded(&self) -> Option<Prompt> {
        forwarded(&self.request.prompt, &self.position.view, &self.extras, &self.request.route)
    }

    /// A call that repeats the held one, with the betas that its view needs.
    pub fn own_call(&self, purpose: Purpose, body: impl Into<Bytes>) -> OwnCall {
        let (model, betas) = (self.request.prompt.model.clone(), self.request.betas(&self.position.view, &self.extras));
        OwnCall { purpose, model, path_suffix: "", body: body.into(), betas, repeats_prompt: true }
    }

    /// A call of ours has read the held prompt from the cache.
    pub fn note_renewal(&mut self, at: Seconds) {
        self.position.state.planner.renew(at);
        if !self.position.has_unstored_view() {
            let step = self.position.step(&self.request, &History::new(&self.request.prompt));
            self.cx.records.keep(KnownStep { at, ..step });
        }
    }
}
