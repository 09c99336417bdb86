//! A conversation's last request, held until its next one comes or its cache expires.

use std::sync::Arc;

use bytes::Bytes;
use longhaul_providers::{Extras, Prompt, Seconds, Usd};
use longhaul_store::{Purpose, Spend};
use longhaul_strategies::upkeep::{self, UpkeepTask};
use longhaul_strategies::words::abridged;
use longhaul_strategies::{History, State};

use super::own_call::OwnCall;
use crate::budget::{self, Overspent};
use crate::context::TenantContext;
use crate::plan_inputs::PlanInputs;
use crate::rebuild::forwarded;
use crate::recognise::Position;
use crate::records::KnownStep;
use crate::request::Request;

/// The reply stays in the view, so a summary needs only enough of it to tell what was answered.
const REPLY_BYTES: usize = 3000;
/// The daily cap on keep-warm calls covers the last 24 hours.
pub(super) const DAY: Seconds = 86_400.0;

pub struct Held<R = Arc<Request>> {
    pub cx: Arc<TenantContext>,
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
        let Held {
            cx,
            position,
            extras,
            reply,
            is_fresh,
            due,
            keep_warm_usd,
            ..
        } = self;
        Held {
            cx,
            request,
            position,
            extras,
            reply,
            is_fresh,
            due,
            keep_warm_usd,
        }
    }
}

impl Held {
    pub fn new(
        cx: Arc<TenantContext>,
        request: Arc<Request>,
        position: Position,
        extras: Extras,
    ) -> Held {
        let due = request.envelope.at;
        Held {
            cx,
            request,
            position,
            extras,
            reply: None,
            is_fresh: false,
            due,
            keep_warm_usd: 0.0,
        }
    }

    /// A request, and with it a credential, is held only if there may be a use for it. `last_reply` is the
    /// text of a reply that ended the turn.
    pub fn if_needed(self, history: &History, last_reply: Option<&str>) -> Option<Held> {
        let ends_turn = last_reply.is_some();
        let inputs = self.inputs(self.request.envelope.at);
        let context = inputs.context(&self.request, history);
        let is_finished_sub_agent =
            ends_turn && self.position.snapshot.conversation.agent.is_some();
        let before_expiry = upkeep::due(self.state())?;
        if is_finished_sub_agent || !upkeep::may_be_needed(&context, history, self.state()) {
            return None;
        }
        let is_fresh = upkeep::may_summarise_now(&context, history, self.state(), ends_turn);
        let reply = last_reply.map(|text| abridged(text, REPLY_BYTES));
        Some(Held {
            reply,
            is_fresh,
            due: if is_fresh { self.due } else { before_expiry },
            ..self
        })
    }

    /// What is worth doing now. Nothing is, for a conversation that has been forgotten.
    pub fn decide(&mut self, now: Seconds) -> Option<UpkeepTask> {
        self.check_budget(now).ok()?;
        // The user may have given orders since, and another replica may have written a summary or taken a step.
        self.position.snapshot = self
            .cx
            .conversations()
            .snapshot(self.position.id())
            .ok()??;
        if !self.is_fresh && self.is_left_to_client(now) {
            return None;
        }
        self.position.charge_own_calls();
        let history = History::new(&self.request.prompt);
        let inputs = self.inputs(now);
        let context = inputs.context(&self.request, &history);
        let view = &self.position.view;
        if self.is_fresh {
            return upkeep::after_reply(
                &context,
                &history,
                view,
                self.state(),
                self.reply.is_some(),
            )
            .map(UpkeepTask::Summarise);
        }
        if self.position.snapshot.conversation.head != self.position.fingerprint {
            return None;
        }
        let spent = self.may_keep_warm(&inputs).then_some(self.keep_warm_usd);
        upkeep::before_expiry(
            &context,
            &history,
            view,
            self.state(),
            spent,
            self.reply.is_some(),
        )
    }

    /// Whether keep-warm is on, the agent is open and has not renewed the cache itself in this pause, and the daily cap has room for one more call.
    fn may_keep_warm(&self, inputs: &PlanInputs) -> bool {
        let cx = &self.cx;
        let policy = &self.request.policy.cache;
        let has_exited = || {
            self.request
                .envelope
                .caller
                .run
                .as_ref()
                .is_some_and(|run| cx.host.has_run_ended(run))
        };
        let has_room =
            |spent: Usd| spent.dollars() + self.renewal_usd(inputs) <= policy.keep_warm_daily_usd;
        let is_clients_job = self
            .state()
            .sent
            .as_ref()
            .is_some_and(|sent| sent.at > self.request.envelope.at);
        policy.keep_warm
            && !is_clients_job
            && !has_exited()
            && cx
                .spending()
                .spent(Spend::KeepWarmSince(inputs.now - DAY))
                .is_ok_and(has_room)
    }

    pub fn renewal_usd(&self, inputs: &PlanInputs) -> f64 {
        let tokens = self.state().sent.as_ref().map_or(0, |sent| sent.tokens);
        inputs.billed_model().prices.map_or(0.0, |prices| {
            prices.rates_at(tokens).read * tokens as f64 / 1e6
        })
    }

    /// Takes in the client's own renewals. The cache is not about to expire while it makes them, or is going to.
    fn is_left_to_client(&mut self, now: Seconds) -> bool {
        let last_call = |state: &State| state.sent.as_ref().map_or(0.0, |sent| sent.at);
        if let Ok(Some(known)) = self.cx.steps().deepest(&[self.position.fingerprint])
            && known.step.conversation == self.position.id()
            && last_call(&known.step.state.planner) > last_call(self.state())
        {
            self.position.state = known.step.state.clone();
        }
        let next_renewal = self
            .position
            .state
            .client_renews_after
            .map(|interval| last_call(self.state()) + interval);
        upkeep::due(self.state())
            .into_iter()
            .chain(next_renewal)
            .any(|time| time > now)
    }

    /// Until its cache is about to expire, if that is still to come.
    pub fn held_on(self, now: Seconds) -> Option<Held> {
        let due = upkeep::due(self.state()).filter(|due| self.is_fresh || *due > now)?;
        Some(Held {
            due,
            is_fresh: false,
            ..self
        })
    }

    pub fn state(&self) -> &State {
        &self.position.state.planner
    }

    pub fn inputs(&self, now: Seconds) -> PlanInputs {
        PlanInputs::of(&self.cx, &self.request, &self.position, now)
    }

    pub fn check_budget(&self, now: Seconds) -> Result<(), Overspent> {
        budget::check(
            &self.cx,
            &self.request.envelope,
            Some(self.position.id()),
            now,
        )
    }

    pub fn forwarded(&self) -> Option<Prompt> {
        forwarded(
            &self.request.prompt,
            &self.position.view,
            &self.extras,
            &self.request.route,
        )
    }

    /// A call that repeats the held one, with the betas that its view needs.
    pub fn own_call(&self, purpose: Purpose, body: impl Into<Bytes>) -> OwnCall {
        let model = self.request.prompt.model.clone();
        let betas = self.request.betas(&self.position.view, &self.extras);
        OwnCall {
            purpose,
            model,
            path_suffix: "",
            body: body.into(),
            betas,
            repeats_prompt: true,
        }
    }

    /// A call of ours has read the held prompt from the cache.
    pub fn note_renewal(&mut self, at: Seconds) {
        self.position.state.planner.renew(at);
        if !self.position.has_unstored_view() {
            let step = self
                .position
                .step(&self.request, &History::new(&self.request.prompt));
            self.cx.steps().keep(KnownStep { at, ..step });
        }
    }
}
