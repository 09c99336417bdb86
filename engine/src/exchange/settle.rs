//! Turns a finished or broken call into a ledger row, and into the state that the next request
//! starts from.

use std::sync::Arc;

use longhaul_providers::{Refusal, Reply, Stop};
use longhaul_store::{Call, CutKind, Purpose};
use longhaul_strategies::breaks::{Cause, Occasion, keep_warm_would_have_helped};
use longhaul_strategies::{
    Cut, History, PlanContext, Reason, Settled, State, count_harm, is_harness_compaction, settle,
};

use super::attempt::Attempt;
use super::commit::{self, Positions};
use super::learning::{Learning, Refusals};
use super::recovery::Recovery;
use super::{controls, rows};
use crate::answer::Answer;
use crate::context::{Incoming, TenantContext};
use crate::host::Event;
use crate::ledger::{self, Forwarded, raise_alarms};
use crate::recognise::{OwnStep, Position, reply_fingerprint};
use crate::records::{Completion, EmergencyView, KnownStep, StepState};
use crate::request::Request;
use crate::upkeep::Held;

/// An exchange whose last attempt has ended.
pub(super) struct Settlement<'a> {
    pub cx: &'a Arc<TenantContext>,
    pub request: &'a Arc<Request>,
    pub history: &'a History<'a>,
    pub positions: Positions,
    pub sent: Attempt,
    pub recovery: Recovery,
    pub refusals: Refusals,
}

impl<'a> Settlement<'a> {
    /// Returns the request, if it is worth holding for calls of our own.
    pub fn finish(mut self, answer: &Answer) -> Option<Held> {
        let incoming = self.incoming();
        let Incoming {
            cx,
            request,
            history,
        } = incoming;
        self.note_late_overflow(answer);
        if answer.is_refused() {
            commit::take_back(incoming, &self.sent, &self.positions);
            rows::record_last(
                cx,
                request,
                rows::row(cx, request, &self.sent, answer),
                None,
                None,
            );
            return None;
        }
        let mut answer = answer.clone();
        if !request.prompt.is_delta {
            answer.reply.check_against(self.sent.plan.tokens);
        }
        let reply = &answer.reply;
        let has_failed = answer.status.is_none() || reply.error.is_some();
        let is_answered = !has_failed || !reply.text.is_empty() || !reply.other_output.is_empty();
        let is_taken_back = !is_answered && self.sent.plan.cut.is_some();
        let mut position = self.sent.position.clone();
        let tokens = if is_answered {
            self.learning()
                .learn_from_answer(&answer, &mut position.state.sizing)
        } else {
            reply.context_tokens().unwrap_or(self.sent.plan.tokens)
        };

        let mut call = self.row(&answer, is_taken_back);
        raise_alarms(cx, history, &call);
        if self.sent.purpose == Purpose::Step && !is_taken_back {
            self.count_harm();
        }
        let settled = self.settle(&answer, tokens, &mut call);
        let stop = call.stop;
        let completion = self.completion(&call, &answer, &settled);
        let is_dialogue = position.is_dialogue(history);
        let has_room = cx.records.has_room_for_a_body(reply.text.len());
        let is_reply_archived = is_dialogue && !reply.text.trim().is_empty() && has_room;
        rows::record_last(
            cx,
            request,
            call,
            is_reply_archived.then_some(&reply.text),
            completion,
        );

        if is_taken_back {
            commit::take_back(incoming, &self.sent, &self.positions);
            return None;
        }
        if is_answered && position.is_renewal(history) {
            self.note_clients_renewal();
        }
        if !is_dialogue {
            controls::note_summary(incoming, &self.positions.start, reply);
            return None;
        }
        self.keep_answered(&mut position, settled.state, reply);
        self.hold(position, reply, stop)
    }

    fn incoming(&self) -> Incoming<'a> {
        Incoming {
            cx: self.cx,
            request: self.request,
            history: self.history,
        }
    }

    fn learning(&self) -> Learning<'_> {
        Learning {
            incoming: self.incoming(),
            start: &self.positions.start,
            sent: &self.sent,
            recovery: &self.recovery,
            refusals: &self.refusals,
        }
    }

    /// An overflow that comes once the reply is on its way is too late for this request, so the
    /// next is made smaller.
    fn note_late_overflow(&mut self, answer: &Answer) {
        let is_late = answer.status == Some(200) && self.recovery.overflows == 0;
        if !is_late
            || !matches!(
                answer.refusal(&self.request.prompt.body),
                Some(Refusal::Overflow(_))
            )
        {
            return;
        }
        let prompt_tokens = answer
            .reply
            .context_tokens()
            .unwrap_or(self.sent.plan.tokens);
        let size = prompt_tokens + answer.reply.output_tokens();
        for position in [&mut self.positions.start, &mut self.sent.position] {
            position
                .state
                .sizing
                .set_ceiling(size * 9 / 10, self.request.envelope.at);
        }
    }

    fn row(&self, answer: &Answer, is_taken_back: bool) -> Call {
        let Attempt {
            plan,
            position,
            purpose,
            ..
        } = &self.sent;
        let mut call = rows::row(self.cx, self.request, &self.sent, answer);
        if is_harness_compaction(self.history) {
            call.purpose = Purpose::Compaction;
        }
        call.follows_compaction = *purpose == Purpose::Step && position.state.follows_compaction;
        if is_taken_back {
            return call;
        }
        let mut reasons: Vec<String> = plan.reasons.iter().map(Reason::to_string).collect();
        if plan.cut.is_some()
            && let Some(dropped @ 1..) = answer.reply.dropped_reasoning
        {
            let blocks = if dropped == 1 { "block" } else { "blocks" };
            reasons.push(format!(
                "The provider dropped {dropped} reasoning {blocks}."
            ));
        }
        call.cut = plan.cut.map(cut_kind);
        call.spilled = plan.spilled;
        call.decision = (!reasons.is_empty()).then(|| reasons.join(" "));
        call
    }

    fn count_harm(&mut self) {
        let Attempt {
            plan, inputs, view, ..
        } = &mut self.sent;
        let context = inputs.context(self.request, self.history);
        let added = count_harm(
            plan,
            &context,
            self.history,
            &self.positions.start.view,
            view,
        );
        self.cx.host.notify(Event::Metered(added));
    }

    /// Learns from the reply's usage, and puts the direct run's figures in the row.
    fn settle(&self, answer: &Answer, tokens: u64, call: &mut Call) -> Settled {
        let Attempt {
            plan,
            inputs,
            purpose,
            view,
            ..
        } = &self.sent;
        call.estimated |= call.usage.is_none();
        let usage = *call.usage.get_or_insert_with(|| plan.guess_usage(call.at));
        let model = &inputs.billed_model();
        let context = PlanContext {
            model,
            ..inputs.context(self.request, self.history)
        };
        let mut settled = settle(&context, self.history, view, plan, usage, tokens, call.id.0);
        if call.subscription
            && let Some(weights) = &inputs.model.prices
        {
            settled.restate(&plan.state, usage, weights);
        }
        if *purpose != Purpose::Step || answer.reply.usage.is_none() {
            settled.shortfall = None;
            settled.hit_rate = None;
        }
        if !call.follows_compaction {
            call.carried_tokens = plan
                .state
                .sent
                .as_ref()
                .map_or(0, |before| before.tokens.min(tokens));
        }
        call.basis.direct_at_most = std::mem::take(&mut settled.direct_at_most);
        call.direct = std::mem::take(&mut settled.direct);
        call.history_tokens = settled.history_tokens;
        if self.request.envelope.can_keep_warm() {
            call.keep_warm_saved_usd = settled.keep_warm_saved_usd.into();
            call.keep_warm_forgone_usd = settled.keep_warm_forgone_usd.into();
        }
        if let Some(rate) = settled.hit_rate {
            let _ = self
                .cx
                .facts()
                .learn(&self.request.route, call.at, |learned| {
                    learned.note_hit_rate(rate)
                });
        }
        settled
    }

    fn completion(&self, call: &Call, answer: &Answer, settled: &Settled) -> Option<Completion> {
        let forwarded = || Forwarded {
            request: self.request.clone(),
            view: self.sent.view.clone(),
            extras: self.sent.plan.extras.clone(),
            host: self.cx.host.clone(),
        };
        let shortfall = settled
            .shortfall
            .clone()
            .map(|shortfall| (self.occasion(shortfall.cause), shortfall));
        ledger::completion(forwarded, call, answer, shortfall)
    }

    fn occasion(&self, cause: Cause) -> Option<Occasion> {
        let Attempt { plan, inputs, .. } = &self.sent;
        let could_be_bridged = || {
            let context = inputs.context(self.request, self.history);
            self.request.envelope.can_keep_warm()
                && keep_warm_would_have_helped(&context, &plan.state)
        };
        match cause {
            Cause::HistoryChanged if self.positions.start.state.follows_hand_back => {
                Some(Occasion::HandBack)
            }
            Cause::Pruned if plan.cut == Some(Cut::Restored) => Some(Occasion::Order),
            Cause::Expired if !could_be_bridged() => Some(Occasion::LongPause),
            _ => None,
        }
    }

    /// The client has renewed the cache of its conversation's newest step, as it would have
    /// without us.
    fn note_clients_renewal(&self) {
        let position = &self.sent.position;
        let Ok(Some(head)) = self.cx.steps().head(&position.snapshot.conversation) else {
            return;
        };
        let mut step = KnownStep::clone(&head.step);
        let at = self.request.envelope.at;
        if [position.fingerprint, position.state.parent].contains(&step.fingerprint)
            && let Some(interval) = step
                .state
                .planner
                .note_clients_renewal(&self.request.route, at)
        {
            step.state.client_renews_after = Some(interval);
            self.cx.steps().keep(KnownStep { at, ..step });
        }
    }

    fn keep_answered(&self, position: &mut Position, state: State, reply: &Reply) {
        if self.sent.is_emergency {
            let emergency = EmergencyView {
                view: self.sent.view.clone(),
                state: state.clone(),
            };
            self.cx
                .records
                .set_emergency_view(position.fingerprint, Some(emergency));
        }
        position.state.planner = state;
        position.state.is_in_flight = false;
        position.state.follows_hand_back = false;
        position.state.follows_compaction = false;
        // A copy of this request was refused, and has taken back the view that the model has now answered.
        if let Some(step) = self.cx.steps().remembered(position.fingerprint)
            && step.view != position.view_id
            && position.is_confirmed
            && step.state.planner.sent == self.positions.start.state.planner.sent
        {
            position.own_step = OwnStep::With(step.view);
            commit::store(
                self.incoming(),
                position,
                self.sent.purpose,
                position.view.clone(),
                Vec::new(),
            );
        }
        position.keep(self.incoming());
        if self.request.prompt.is_kept_by_provider()
            && let Some(id) = &reply.id
        {
            self.keep_for_deltas(position, id, &reply.other_output);
        }
    }

    /// Keeps the step that a delta request finds when it continues this reply.
    fn keep_for_deltas(&self, position: &Position, reply_id: &str, calls: &str) {
        let mut state = StepState::default();
        if !position.view.is_empty() && calls.contains(position.view.folder_name()) {
            state.calls = calls.to_owned();
        }
        let step = position.step(self.request, self.history);
        let fingerprint = reply_fingerprint(reply_id);
        self.cx.steps().keep(KnownStep {
            fingerprint,
            loose: 0,
            anchor: None,
            state,
            is_unconfirmed: false,
            ..step
        });
    }

    fn hold(self, mut position: Position, reply: &Reply, stop: Option<Stop>) -> Option<Held> {
        if self.sent.purpose != Purpose::Step || self.sent.is_emergency {
            return None;
        }
        controls::note_carried_out(self.cx, &self.positions.start, &self.sent);
        if stop == Some(Stop::Aborted) {
            return None;
        }
        position.snapshot.controls.compact &= !self.sent.plan.obeys_compact();
        let held = Held::new(
            self.cx.clone(),
            self.request.clone(),
            position,
            self.sent.plan.extras,
        );
        let last_reply = (stop != Some(Stop::ToolCall)).then_some(reply.text.as_str());
        held.if_needed(self.history, last_reply)
    }
}

fn cut_kind(cut: Cut) -> CutKind {
    match cut {
        Cut::Pruned => CutKind::Pruned,
        Cut::Compacted => CutKind::Compacted,
        Cut::Restored => CutKind::Restored,
    }
}
