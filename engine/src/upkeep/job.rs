//! A piece of upkeep, as a series of calls that the host makes. Each is in the ledger like any other.

use std::sync::Arc;

use longhaul_providers::{Extras, Seconds, Stop, Usage};
use longhaul_store::{Call, CallId, Purpose, Record};
use longhaul_strategies::upkeep::UpkeepTask;

use super::held::Held;
use super::keep_warm::Renewal;
use super::own_call::{OwnCall, Progress};
use super::round::Round;
use crate::answer::Answer;
use crate::context::TenantContext;
use crate::ledger::{self, log_call, tokens};
use crate::plan_inputs::PlanInputs;
use crate::recognise::Position;
use crate::records::Completion;
use crate::request::Request;

pub struct Job {
    pub(crate) held: Held,
    work: Work,
    /// The call that is under way, and since when.
    in_flight: Option<(OwnCall, Seconds)>,
}

enum Work {
    KeepWarm(Renewal),
    Summary(Box<Round>),
}

impl Job {
    pub(crate) fn new(held: Held, task: UpkeepTask) -> Job {
        let work = match task {
            UpkeepTask::KeepWarm => Work::KeepWarm(Renewal::default()),
            UpkeepTask::Summarise(trigger) => {
                Work::Summary(Round::new(trigger.to_string(), false).into())
            }
        };
        Job {
            held,
            work,
            in_flight: None,
        }
    }

    /// For a request that cannot fit without a summary. Nothing says that the cache holds any of it.
    pub(crate) fn to_fit(
        cx: Arc<TenantContext>,
        request: Arc<Request>,
        mut position: Position,
        inputs: &PlanInputs,
        extras: Extras,
    ) -> Job {
        position.state.planner = Default::default();
        if let Some(window) = inputs.model.window {
            position.state.sizing.set_ceiling(window, inputs.now);
        }
        let round = Round::new("the history no longer fits in the window".to_owned(), true);
        Job {
            held: Held::new(cx, request, position, extras),
            work: Work::Summary(round.into()),
            in_flight: None,
        }
    }

    /// The request that its calls build on.
    pub fn request(&self) -> &Request {
        &self.held.request
    }

    pub(crate) fn advance(&mut self, now: Seconds) -> Progress {
        let progress = match &mut self.work {
            Work::KeepWarm(renewal) => renewal.advance(&self.held, now),
            Work::Summary(round) => round.advance(&self.held, now),
        };
        if let Progress::Call(call) = &progress {
            self.in_flight = Some((call.clone(), now));
        }
        progress
    }

    pub(crate) fn on_reply(&mut self, answer: &Answer, now: Seconds) {
        let Some((call, at)) = self.in_flight.take() else {
            return;
        };
        let id = if let Work::KeepWarm(renewal) = &self.work {
            renewal.reserved
        } else {
            None
        };
        let row = self.record(&call, id.unwrap_or_else(CallId::random), at, answer);
        match &mut self.work {
            Work::KeepWarm(renewal) => renewal.on_reply(&mut self.held, answer, &row),
            Work::Summary(round) => round.on_reply(&mut self.held, answer, &row, now),
        }
    }

    /// The call under way was lost with its connection, and is being sent again. Whether it was billed is unknown.
    pub(crate) fn on_resend(&self, answer: &Answer) {
        if let Some((call, at)) = &self.in_flight {
            let row = Call {
                stop: Some(Stop::Error),
                ..self.row(call, *at, answer)
            };
            log_call(&row);
            self.held
                .cx
                .records
                .add(Record::Call(Box::new(row), None), None);
        }
    }

    pub(crate) fn prolong(&self, now: Seconds) {
        if let Work::Summary(round) = &self.work {
            round.prolong(now);
        }
    }

    /// Returns its request, and whether that is worth holding on. `None` if it was never held.
    pub(crate) fn finish(self) -> Option<(Held, bool)> {
        // Other replicas must find its outcome before its lease ends, and later steps its cost.
        self.held.cx.flush();
        let goes_on = match &self.work {
            Work::KeepWarm(renewal) => renewal.is_warm,
            Work::Summary(round) if round.is_awaited => return None,
            Work::Summary(_) => self.held.is_fresh,
        };
        Some((self.held, goes_on))
    }

    fn row(&self, call: &OwnCall, at: Seconds, answer: &Answer) -> Call {
        let Held {
            cx,
            request,
            position,
            ..
        } = &self.held;
        let model = cx.host.model(&call.model, request.prompt.api, at);
        let mut row = ledger::row(
            cx,
            &request.envelope,
            call.purpose,
            &call.model,
            &model,
            at,
            answer,
        );
        if call.repeats_prompt {
            ledger::assume_tier(&mut row, &request.envelope, &request.prompt);
        }
        ledger::set_price(cx, &mut row);
        Call {
            conversation: Some(position.id()),
            harness: position.snapshot.conversation.harness.clone(),
            ..row
        }
    }

    /// Without usage the provider may yet have done the work, so the row is an estimate and not zero.
    fn record(&self, call: &OwnCall, id: CallId, at: Seconds, answer: &Answer) -> Call {
        let mut row = Call {
            id,
            ..self.row(call, at, answer)
        };
        // A keep-warm call asks for no output, so its reply is not one that the limit cut off.
        if call.purpose == Purpose::KeepWarm
            && answer.status.is_some()
            && row.stop != Some(Stop::Error)
        {
            row.stop = Some(Stop::EndTurn);
        }
        let completion = row.usage.is_none().then(|| {
            let host = self.held.cx.host.clone();
            let body = call.body.clone();
            let text = answer.reply.text.clone();
            let api = row.api;
            let price = move |row: &mut Call, input, output| {
                row.usage = Some(Usage {
                    input,
                    output,
                    ..Usage::default()
                });
                row.estimated = true;
                ledger::price(row, |name| host.model(name, api, at));
            };
            price(&mut row, body.len() as u64 / 4, text.len() as u64 / 4);
            Box::new(move |row: &mut Call, _: Option<&_>| {
                price(
                    row,
                    tokens::in_text(&String::from_utf8_lossy(&body)),
                    tokens::in_text(&text),
                );
                log_call(row);
            }) as Completion
        });
        if completion.is_none() {
            log_call(&row);
        }
        ledger::record(
            &self.held.cx,
            &self.held.request.envelope,
            row.clone(),
            None,
            completion,
        );
        row
    }
}
