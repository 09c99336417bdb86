//! Turns a finished or broken call into a ledger row, and into the state that the next request starts from.

mod completion;
mod log_line;
mod recording;
mod row;

use std::sync::Arc;

use longhaul_providers::json::Node;
use longhaul_providers::{Extras, Section, Stop, Usage};
use longhaul_store::{Call, CutKind, Entry, Purpose, Request, Step};
use longhaul_strategies::{Cut, History, Settled, State, settle};

pub use log_line::log_call;
pub use recording::{Answer, Recording};
pub use row::ledger_row;

use super::recognise::reply_print;
use super::{Arrival, Exchange, Position, Prepared};
use crate::storage::memory::{Known, StepState};
use crate::traffic::app::label;
use crate::traffic::recorder::Completion;
use crate::upstream::models;

impl Arrival {
    fn record_unread(&self, answer: &Answer) {
        let named = Some(Node::root(&self.raw).word("model")).filter(|name| !name.is_empty()).map(|name| label(&name));
        let name = named.or(self.endpoint.model.clone()).unwrap_or_else(|| "unknown".to_owned());
        let model = self.app.models.find(&name, self.endpoint.api, self.at);
        let mut call = ledger_row(self, Purpose::Side, &name, &model, self.at, answer);
        (call.direct, call.direct_usd) = (call.usage.into_iter().collect(), call.usd);
        log_call(&call);
        self.app.recorder.write(&self.memory.name, vec![Entry::Call(Box::new(call), None)]);
    }
}

impl Exchange {
    fn record(self: &Arc<Self>, prepared: &Arc<Prepared>, answer: &Answer, is_last_try: bool) {
        let mut call = self.planned_row(prepared, answer);
        let request = is_last_try.then(|| self.request_to_archive());
        if answer.is_refused() {
            log_call(&call);
            return self.record_aside(prepared, Entry::Call(Box::new(call), request), None);
        }
        let history = History::new(&self.prompt);
        self.raise_alarms(&history, &call);
        let settled = self.settle(&history, prepared, answer, &mut call);
        let completion = self.completion(prepared, &call, answer, &settled);
        if completion.is_none() {
            log_call(&call);
        }
        let (stop, entry) = (call.stop, Entry::Call(Box::new(call), request));
        if prepared.purpose != Purpose::Step && !prepared.position.conversation.side {
            return self.record_aside(prepared, entry, completion);
        }
        let position = self.record_step(&history, prepared, answer, &settled.state, entry, completion);
        if prepared.purpose == Purpose::Step && stop != Some(Stop::Aborted) {
            self.app().background.hold(self, &history, prepared, position, settled.state, stop != Some(Stop::ToolCall));
        }
    }

    /// The row, with what was decided before the request was sent.
    fn planned_row(&self, prepared: &Prepared, answer: &Answer) -> Call {
        let Prepared { position, plan, circumstances, purpose } = prepared;
        Call {
            conversation: Some(position.conversation.id),
            harness: position.conversation.harness.clone(),
            view: position.view_id,
            history_tokens: plan.tokens,
            extras: (plan.extras != Extras::default()).then(|| serde_json::to_string(&plan.extras).ok()).flatten(),
            spilled: plan.spilled,
            decision: plan.decision.clone(),
            cut: plan.cut.map(cut_kind),
            ..ledger_row(&self.arrival, *purpose, &self.prompt.model, &circumstances.model, self.arrival.at, answer)
        }
    }

    /// Learns from the reply's usage, and puts the direct run's figures in the row.
    fn settle(&self, history: &History, prepared: &Prepared, answer: &Answer, call: &mut Call) -> Settled {
        let Prepared { position, plan, circumstances, purpose } = prepared;
        call.estimated = call.usage.is_none();
        let usage = *call.usage.get_or_insert_with(|| plan.guess_usage(self.arrival.at));
        let tokens = answer.reply.context_tokens().unwrap_or(plan.tokens);
        let mut settled =
            settle(&self.situation(circumstances, history), history, &position.view, plan, usage, tokens, call.id.0);
        if *purpose != Purpose::Step || answer.reply.usage.is_none() {
            (settled.shortfall, settled.hit_rate) = (None, None);
        }
        // A pass on another model, or under another tier, would have cost the harness the same.
        let usd = |calls: &[Usage]| models::usd(&circumstances.model, calls, call.service_tier.as_deref());
        let surcharge = call.usd.zip(usd(&[usage])).map_or(0.0, |(paid, plain)| paid - plain);
        call.direct_usd = usd(&settled.direct).map(|direct| direct + surcharge);
        (call.direct, call.history_tokens) = (std::mem::take(&mut settled.direct), settled.history_tokens);
        (call.keep_warm_saved_usd, call.keep_warm_forgone_usd) =
            (settled.keep_warm_saved_usd, settled.keep_warm_forgone_usd);
        settled
    }

    /// Records a call that takes its conversation no further.
    fn record_aside(&self, prepared: &Prepared, call: Entry, completion: Option<Completion>) {
        let conversation = Entry::Conversation(self.touched(&prepared.position, prepared.purpose));
        self.app().recorder.write_completed(&self.memory().name, vec![conversation, call], completion);
    }

    /// Returns the position with its view noted as accepted.
    fn record_step(
        &self,
        history: &History,
        prepared: &Prepared,
        answer: &Answer,
        state: &State,
        call: Entry,
        completion: Option<Completion>,
    ) -> Position {
        let mut position = prepared.position.clone();
        position.state.get_or_insert_default().accepted = position.view_id;
        position.is_in_flight = false;
        let reply = answer.reply.id.as_deref().filter(|_| self.prompt.is_kept_by_provider()).map(reply_print);
        let said = &answer.reply.other_output;
        let names_a_file = reply.is_some() && !position.view.is_empty() && said.contains(&position.view.folder);
        let replied =
            StepState { calls: if names_a_file { said.clone() } else { String::new() }, ..StepState::default() };
        let entries =
            [call].into_iter().chain(reply.map(|print| self.reply_step(&position, print, &replied))).collect();
        self.remember(history, &position, prepared.purpose, state, entries, completion);
        if let Some(print) = reply
            && let Some(own) = self.memory().step(position.print)
        {
            self.memory().remember(Known { print, state: replied, ..Known::clone(&own) });
        }
        position
    }

    /// What a delta request that continues this reply finds.
    fn reply_step(&self, position: &Position, print: u64, state: &StepState) -> Entry {
        let (conversation, view, at) = (position.conversation.id, position.view_id, self.arrival.at);
        let state = serde_json::to_string(state).unwrap_or_default();
        Entry::Step(Step { print, loose: 0, anchor: None, conversation, view, at, state })
    }

    fn request_to_archive(&self) -> Request {
        let messages = self.prompt.entries.iter().filter(|entry| entry.section == Section::History);
        Request {
            body: self.prompt.body.clone(),
            messages: messages.map(|entry| (entry.span.clone(), entry.hash)).collect(),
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
