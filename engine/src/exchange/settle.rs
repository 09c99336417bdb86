//! Turns a finished or broken call into a ledger row, and into the state that the next request starts from.

use longhaul_providers::{Extras, Section, Stop};
use longhaul_store::{Call, CutKind, Purpose};
use longhaul_strategies::breaks::{Cause, Occasion, keep_warm_would_have_helped};
use longhaul_strategies::{Cut, History, Reason, Settled, Situation, settle};

use super::Exchange;
use super::planning::Try;
use crate::answer::Answer;
use crate::host::Event;
use crate::ledger::{self, Forwarded, log_call, raise_alarms};
use crate::recognise::{OwnStep, Position, reply_print};
use crate::records::{Completion, KnownStep, Makeshift, StepState};
use crate::upkeep::Held;

impl Exchange {
    /// Returns the request, if it is worth holding for calls of our own.
    pub(crate) fn on_reply(mut self, answer: &Answer) -> Option<Held> {
        let Some(mut sent) = self.sent.take() else {
            ledger::record_unread(&self.cx, &self.request.envelope, &self.request.prompt.model, answer);
            return None;
        };
        self.learn_from_late_overflow(&mut sent, answer);
        let (request, history) = (&self.request, History::new(&self.request.prompt));
        if answer.is_refused() {
            self.take_back(&history, &sent);
            self.record_refusal(&sent, answer, true);
            return None;
        }
        let mut answer = answer.clone();
        if !request.prompt.is_delta {
            answer.reply.check_against(sent.plan.tokens);
        }
        let answer = &answer;
        let (mut position, reply) = (sent.position.clone(), &answer.reply);
        let has_failed = answer.status.is_none() || reply.error.is_some();
        let is_answered = !has_failed || !reply.text.is_empty() || !reply.other_output.is_empty();
        let tokens = match is_answered {
            true => self.learn_from_answer(&history, &sent, answer, &mut position.state.sizing),
            false => reply.context_tokens().unwrap_or(sent.plan.tokens),
        };
        let mut call = self.row(&sent, answer);
        if history.is_harness_compaction() {
            call.purpose = Purpose::Compaction;
        }
        call.follows_compaction = sent.purpose == Purpose::Step && position.state.follows_compaction;
        let is_taken_back = !is_answered && sent.plan.cut.is_some();
        if !is_taken_back {
            let reasons: Vec<String> = sent.plan.reasons.iter().map(Reason::to_string).collect();
            call.cut = sent.plan.cut.map(cut_kind);
            call.spilled = sent.plan.spilled;
            call.decision = (!reasons.is_empty()).then(|| reasons.join(" "));
        }
        if let Some(dropped @ 1..) = reply.dropped_reasoning.filter(|_| call.cut.is_some()) {
            let blocks = if dropped == 1 { "block" } else { "blocks" };
            call.decision
                .get_or_insert_default()
                .push_str(&format!(" The provider dropped {dropped} reasoning {blocks}."));
        }
        raise_alarms(&self.cx, &history, &call);
        if sent.purpose == Purpose::Step && !is_taken_back {
            let situation = sent.circumstances.situation(request, &history);
            let added = sent.plan.count_harm(&situation, &history, &self.start().view, &sent.view);
            self.cx.host.notify(Event::Metered(added));
        }
        let settled = self.settle(&history, &sent, answer, tokens, &mut call);
        let (stop, completion) = (call.stop, self.completion(&history, &sent, &call, answer, &settled));
        let is_dialogue = position.is_dialogue(&history);
        if is_dialogue && !reply.text.trim().is_empty() && self.cx.records.has_room_for_a_body(reply.text.len()) {
            self.cx.records.add_reply(call.id, &reply.text);
        }
        self.record(call, completion, true);
        if is_taken_back {
            self.take_back(&history, &sent);
            return None;
        }
        if is_answered && position.is_renewal(&history) {
            self.note_renewal(&sent);
        }
        if !is_dialogue {
            self.note_summary(&history, reply);
            return None;
        }
        if sent.is_makeshift {
            let makeshift = Makeshift { view: sent.view.clone(), state: settled.state.clone() };
            self.cx.records.set_makeshift(position.print, Some(makeshift));
        }
        (position.state.planner, position.state.is_in_flight) = (settled.state, false);
        (position.state.follows_hand_back, position.state.follows_compaction) = (false, false);
        self.keep_answered(&history, &mut position, sent.purpose, answer);
        if sent.purpose != Purpose::Step || sent.is_makeshift {
            return None;
        }
        self.note_carried_out(&sent);
        position.standing.controls.compact &= !sent.plan.obeys_compact();
        let held = Held::new(self.cx.clone(), request.clone(), position, sent.plan.extras);
        let last_reply = (stop != Some(Stop::ToolCall)).then_some(reply.text.as_str());
        held.if_needed(&history, last_reply).filter(|_| stop != Some(Stop::Aborted))
    }

    /// The client has renewed the cache of its conversation's newest step, as it would have without us.
    fn note_renewal(&self, Try { position, .. }: &Try) {
        let Ok(Some(head)) = self.cx.records.head(&position.standing.conversation) else { return };
        let (mut step, at) = (KnownStep::clone(&head.step), self.request.envelope.at);
        if [position.print, position.state.parent].contains(&step.print)
            && let Some(interval) = step.state.planner.note_clients_renewal(&self.request.route, at)
        {
            step.state.client_renews_after = Some(interval);
            self.cx.records.keep(KnownStep { at, ..step });
        }
    }

    /// The newest try was lost with its connection, and is being sent again. Whether it was billed is unknown.
    pub(crate) fn on_resend(&self, answer: &Answer) {
        if let Some(sent) = &self.sent {
            self.record(Call { stop: Some(Stop::Error), ..self.row(sent, answer) }, None, false);
        }
    }

    pub(super) fn record_refusal(&self, sent: &Try, answer: &Answer, is_last_try: bool) {
        self.record(self.row(sent, answer), None, is_last_try);
    }

    fn row(&self, Try { position, plan, circumstances, purpose, is_makeshift, .. }: &Try, answer: &Answer) -> Call {
        let (envelope, name) = (&self.request.envelope, &self.request.prompt.model);
        let mut call = Call {
            conversation: Some(position.id()),
            harness: position.standing.conversation.harness.clone(),
            view: position.view_id.filter(|_| !is_makeshift),
            history_tokens: plan.tokens,
            link: (*purpose == Purpose::Step).then(|| position.link()),
            extras: (plan.extras != Extras::default()).then(|| serde_json::to_string(&plan.extras).ok()).flatten(),
            ..ledger::row(&self.cx, envelope, *purpose, name, &circumstances.billed_model(), envelope.at, answer)
        };
        ledger::assume_tier(&mut call, envelope, &self.request.prompt);
        call
    }

    /// Memory comes first, and both the archive and a completion hold the body.
    fn record(&self, mut call: Call, completion: Option<Completion>, is_archived: bool) {
        ledger::set_price(&self.cx, &mut call);
        let prompt = &self.request.prompt;
        let has_room = self.cx.records.has_room_for_a_body(prompt.body.len());
        let completion = completion.filter(|_| has_room);
        if completion.is_none() {
            log_call(&call);
        }
        let request = (is_archived && has_room).then(|| {
            let messages = prompt.entries.iter().filter(|entry| entry.section == Section::History);
            let messages = messages.map(|entry| (entry.span.clone(), entry.hash)).collect();
            longhaul_store::Request { body: prompt.body.clone(), messages }
        });
        ledger::record(&self.cx, &self.request.envelope, call, request, completion);
    }

    /// Learns from the reply's usage, and puts the direct run's figures in the row.
    fn settle(&self, history: &History, sent: &Try, answer: &Answer, tokens: u64, call: &mut Call) -> Settled {
        let Try { plan, circumstances, purpose, view, .. } = sent;
        call.estimated |= call.usage.is_none();
        let usage = *call.usage.get_or_insert_with(|| plan.guess_usage(call.at));
        let model = &circumstances.billed_model();
        let situation = Situation { model, ..circumstances.situation(&self.request, history) };
        let mut settled = settle(&situation, history, view, plan, usage, tokens, call.id.0);
        if let Some(weights) = circumstances.model.prices.filter(|_| call.subscription) {
            settled.restate(&plan.state, usage, &weights);
        }
        if *purpose != Purpose::Step || answer.reply.usage.is_none() {
            (settled.shortfall, settled.hit_rate) = (None, None);
        }
        if !call.follows_compaction {
            call.carried_tokens = plan.state.sent.as_ref().map_or(0, |before| before.tokens.min(tokens));
        }
        call.basis.direct_at_most = std::mem::take(&mut settled.direct_at_most);
        (call.direct, call.history_tokens) = (std::mem::take(&mut settled.direct), settled.history_tokens);
        if self.request.envelope.can_keep_warm() {
            (call.keep_warm_saved_usd, call.keep_warm_forgone_usd) =
                (settled.keep_warm_saved_usd.into(), settled.keep_warm_forgone_usd.into());
        }
        if let Some(rate) = settled.hit_rate {
            let _ = self.cx.records.learn(&self.request.route, call.at, |learned| learned.note_hit_rate(rate));
        }
        settled
    }

    fn completion(
        &self,
        history: &History,
        sent: &Try,
        call: &Call,
        answer: &Answer,
        settled: &Settled,
    ) -> Option<Completion> {
        let forwarded = || Forwarded {
            request: self.request.clone(),
            view: sent.view.clone(),
            extras: sent.plan.extras.clone(),
            host: self.cx.host.clone(),
        };
        let shortfall =
            settled.shortfall.clone().map(|shortfall| (self.occasion(history, sent, shortfall.cause), shortfall));
        ledger::completion(forwarded, call, answer, shortfall)
    }

    fn occasion(&self, history: &History, Try { plan, circumstances, .. }: &Try, cause: Cause) -> Option<Occasion> {
        let could_be_bridged = || {
            let situation = circumstances.situation(&self.request, history);
            self.request.envelope.can_keep_warm() && keep_warm_would_have_helped(&situation, &plan.state)
        };
        match cause {
            Cause::HistoryChanged if self.start().state.follows_hand_back => Some(Occasion::HandBack),
            Cause::Pruned if plan.cut == Some(Cut::Restored) => Some(Occasion::Order),
            Cause::Expired if !could_be_bridged() => Some(Occasion::LongPause),
            _ => None,
        }
    }

    fn keep_answered(&self, history: &History, position: &mut Position, purpose: Purpose, answer: &Answer) {
        let (request, records) = (&self.request, &self.cx.records);
        // A copy of this request was refused, and has taken back the view that the model has now answered.
        let taken_back = records.remembered(position.print).filter(|step| step.view != position.view_id);
        if let Some(step) =
            taken_back.filter(|step| position.is_certain && step.state.planner.sent == self.start().state.planner.sent)
        {
            position.own_step = OwnStep::With(step.view);
            self.store(history, position, purpose, position.view.clone(), Vec::new());
        }
        position.keep(&self.cx, request, history);
        // What a delta request that continues this reply finds.
        if let Some(id) = answer.reply.id.as_deref().filter(|_| request.prompt.is_kept_by_provider()) {
            let said = &answer.reply.other_output;
            let names_a_file = !position.view.is_empty() && said.contains(position.view.folder_name());
            let state =
                StepState { calls: if names_a_file { said.clone() } else { String::new() }, ..StepState::default() };
            let (print, step) = (reply_print(id), position.step(request, history));
            records.keep(KnownStep { print, loose: 0, anchor: None, state, is_unconfirmed: false, ..step });
        }
    }
}

fn cut_kind(cut: Cut) -> CutKind {
    match cut {
        Cut::Pruned => CutKind::Pruned,
        Cut::Compacted => CutKind::Compacted,
        Cut::Restored => CutKind::Restored,
    }
}
