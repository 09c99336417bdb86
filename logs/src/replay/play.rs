//! One run of a transcript, through the engine that the live proxy uses.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use longhaul_config::{Config, Policy, QuotaWeights};
use longhaul_engine::{Answer, Caller, Engine, Envelope, Job, Next, Progress, Request};
use longhaul_harnesses::logs::{LogEvent, LogTranscript, ToolCall};
use longhaul_providers::catalogue::{CacheStyle, Model};
use longhaul_providers::{
    Api, Endpoint, Extras, Place, Seconds, Seller, Stop, Unreadable, Usage, hash,
};
use longhaul_store::Purpose;
use longhaul_strategies::cache::CacheMark;
use longhaul_strategies::summary::SummarySection;
use longhaul_strategies::words::{head, tail};
use longhaul_strategies::{
    History, Layout, RETHINKING_TOKENS, USUAL_TAIL_TOKENS, View, usual_threshold,
};
use serde_json::json;

use super::calibration::{CacheOutcome, Calibration, LoggedCall};
use super::client::Client;
use super::look_ups::LookUps;
use super::provider::{Bill, Provider, Sent};
use super::quotes::{self, Quote};
use super::stride::{Look, Upcoming};
use super::{Outcome, sandbox};

/// Logs lack the system prompt and the tools. This is a usual size for both together.
const SYSTEM_TOKENS: f64 = 12_500.0;
const SUMMARY_TOKENS: u64 = 2200;
/// What the agent gets when it reads an output again.
const REREAD_BYTES: usize = 12_000;
/// What the model spends on a step that only reads.
const READING_TOKENS: u64 = 60;

/// The model that a transcript is played on.
#[derive(Clone)]
pub struct Setup {
    pub name: String,
    pub api: Api,
    pub model: Model,
    /// The harness asks for the long cache lifetime.
    pub long_cache: bool,
}

/// How the user pays, and how closely the run follows the engine.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub subscription: bool,
    pub weights: QuotaWeights,
    /// See [`super::stride`].
    pub may_stride: bool,
}

/// A transcript, ready to be played any number of times.
pub struct Recording {
    pub transcript: LogTranscript,
    quotes: HashMap<usize, Vec<Quote>>,
    pub(super) calibration: Calibration,
}

impl Recording {
    pub fn new(transcript: LogTranscript) -> Recording {
        Recording {
            quotes: quotes::find(&transcript),
            transcript,
            calibration: Calibration::default(),
        }
    }

    /// Plays it through the engine under `policy`, or directly. The engine sees every step.
    pub fn play(&self, setup: &Setup, policy: Option<&Policy>) -> Result<Outcome, Unreadable> {
        Ok(self
            .run(
                setup,
                policy,
                Terms {
                    subscription: false,
                    weights: Config::default().quota,
                    may_stride: false,
                },
            )?
            .0)
    }

    pub(super) fn run(
        &self,
        setup: &Setup,
        policy: Option<&Policy>,
        terms: Terms,
    ) -> Result<(Outcome, Bill), Unreadable> {
        let (events, endpoint) = (
            &self.transcript.events,
            Endpoint::generate(setup.api, &setup.name),
        );
        let system_bytes = self
            .calibration
            .system_tokens
            .unwrap_or(SYSTEM_TOKENS)
            .max(1.0)
            * setup.model.bytes_per_token;
        let mut run = Run {
            setup,
            policy: policy.cloned().unwrap_or_default(),
            observes: policy.is_none(),
            subscription: terms.subscription,
            engine: sandbox::engine(setup.model.clone(), terms.weights),
            client: Client::new(
                &self.transcript,
                endpoint,
                system_bytes as usize,
                setup.long_cache,
            ),
            provider: Provider::new(setup, &self.calibration, terms.weights),
            calibration: &self.calibration,
            logged: None,
            now: events
                .iter()
                .map(|(at, _)| *at)
                .find(|at| *at > 0.0)
                .unwrap_or(0.0),
            last: Last::default(),
            look_ups: LookUps::default(),
            has_lost_place: false,
            outcome: Outcome::default(),
        };
        let is_reply = |index: &usize| matches!(events[*index].1, LogEvent::Assistant { .. });
        let mut last_reply = 0;
        for (index, (_, event)) in events.iter().enumerate() {
            if is_reply(&index) && index > self.transcript.inherited {
                run.wait_until(events[index - 1].0);
                run.start_step(index, true);
                let quotes = self.quotes.get(&index).map_or(&[][..], Vec::as_slice);
                run.outcome.quoting_steps += u64::from(!quotes.is_empty());
                let upcoming = Upcoming {
                    news: &events[last_reply..index],
                    answer: event,
                    messages: run.client.len(),
                    tokens: run.last.tokens,
                    next_at: (index + 1..events.len())
                        .find(is_reply)
                        .map_or(f64::MAX, |next| events[next - 1].0),
                };
                if terms.may_stride && run.may_pass(&upcoming, quotes) {
                    run.pass(event)?;
                } else {
                    run.step(event, quotes, events)?;
                }
                last_reply = index;
            } else if is_reply(&index) {
                run.start_step(index, false);
            }
            run.client.add(event, Some(index));
        }
        run.wait_until(f64::MAX);
        Ok((
            Outcome {
                usd: run.provider.bill.usd,
                ..run.outcome
            },
            run.provider.bill,
        ))
    }
}

/// The last request that went through the engine, as the provider saw it.
#[derive(Default)]
struct Last {
    view: Arc<View>,
    body: Bytes,
    marks: Vec<CacheMark>,
    /// How many of the client's messages it had.
    messages: usize,
    /// `None` once the engine must see the next.
    look: Option<Look>,
    /// These two are of the newest request, also if that passed the engine by.
    tokens: u64,
    sent_messages: usize,
}

struct Run<'a> {
    setup: &'a Setup,
    policy: Policy,
    observes: bool,
    subscription: bool,
    engine: Engine<()>,
    client: Client,
    provider: Provider<'a>,
    calibration: &'a Calibration,
    /// What the log says of the step that is being played.
    logged: Option<&'a LoggedCall>,
    now: Seconds,
    last: Last,
    look_ups: LookUps,
    /// The harness has just compacted where its log does not.
    has_lost_place: bool,
    outcome: Outcome,
}

/// A step that the recorded agent did not take.
struct ExtraRead {
    path: String,
    text: String,
    /// It fetches what the recorded step quoted.
    is_reread: bool,
}

impl Run<'_> {
    fn may_pass(&self, step: &Upcoming, quotes: &[Quote]) -> bool {
        let Some(look) = self.last.look else {
            return false;
        };
        let is_plain = |call: &LoggedCall| {
            matches!(call.cache, CacheOutcome::Held { .. }) && call.resizing.is_empty()
        };
        let spills_above = self.policy.numbers().spill_bytes as usize;
        let holds_quotes = || {
            let news = self
                .client
                .since(self.last.messages)
                .map(|(json, _)| json.as_bytes());
            quotes::missed(quotes, &Vec::from_iter(news.chain([&self.last.body[..]]))).is_none()
        };
        look.may_pass(step, self.setup.model.cache.lifetime, spills_above)
            && self.logged.is_none_or(is_plain)
            && holds_quotes()
    }

    /// Bills a request that only extends the one before.
    fn pass(&mut self, answer: &LogEvent) -> Result<(), Unreadable> {
        let is_long = self.last.marks.last().is_some_and(|(_, is_long)| *is_long);
        let news = self.client.since(self.last.sent_messages);
        let mut usage = self
            .provider
            .serve_extension(news, self.last.tokens, is_long, self.now)?;
        usage.output = self.tokens_in(answer);
        self.provider.pay(&usage);
        self.provider.pay_surcharge();
        self.outcome += Outcome {
            calls: 1,
            prompt_tokens: usage.prompt(),
            ..Outcome::default()
        };
        self.last.tokens = usage.prompt();
        self.last.sent_messages = self.client.len();
        self.last
            .look
            .iter_mut()
            .for_each(|look| look.steps_since += 1);
        Ok(())
    }

    fn step(
        &mut self,
        answer: &LogEvent,
        mut quotes: &[Quote],
        events: &[(Seconds, LogEvent)],
    ) -> Result<(), Unreadable> {
        while let Some(ExtraRead {
            path,
            text,
            is_reread,
        }) = self.call(answer, quotes, events)?
        {
            if is_reread {
                self.outcome.rereads += 1;
                quotes = &[];
            } else {
                self.outcome.look_ups += 1;
            }
            let id = format!("extra-{}", self.outcome.calls);
            let call = ToolCall {
                id: id.clone(),
                name: "read".to_owned(),
                arguments: json!({"path": path}),
            };
            let reply = LogEvent::Assistant {
                text: String::new(),
                thinking: String::new(),
                calls: vec![call],
                usage: None,
            };
            self.client.add(&reply, None);
            self.client.add(
                &LogEvent::Output {
                    id,
                    text,
                    is_error: false,
                },
                None,
            );
        }
        Ok(())
    }

    /// One request. Returns what the agent reads instead of giving the answer, if it has lost its place or a quote.
    fn call(
        &mut self,
        answer: &LogEvent,
        quotes: &[Quote],
        events: &[(Seconds, LogEvent)],
    ) -> Result<Option<ExtraRead>, Unreadable> {
        let envelope = Envelope {
            tenant: "replay".to_owned(),
            caller: Caller::default(),
            api: self.setup.api,
            upstream: "replay".to_owned(),
            first_party: true,
            subscription: self.subscription,
            seller: if self.subscription && self.setup.api == Api::Responses {
                Seller::ChatGpt
            } else {
                Seller::default()
            },
            at: self.now,
        };
        let request = Request::new(
            envelope,
            self.client.prompt()?,
            self.policy.clone(),
            self.observes,
        );
        let mut exchange = self.engine.open(request);
        let outgoing = loop {
            match self.engine.prepare(&mut exchange, self.now) {
                Ok(Next::Summarise(job)) => self.work(*job),
                Ok(Next::Send(outgoing)) => break outgoing,
                // Nothing here has a budget, is refused or has another replica to wait for.
                _ => return Ok(None),
            }
        };
        let (request, Some(shown)) = (exchange.request(), exchange.shown()) else {
            return Ok(None);
        };
        let history = History::new(&request.prompt);
        let layout = Layout::new(&history, shown.view, &request.route);
        let marks = self.marks(&history, &layout, shown.extras);
        let origins = &self.client.origins();
        let mut usage = self.provider.serve(&Sent {
            history: &history,
            layout: &layout,
            origins,
            marks: &marks,
            now: self.now,
        });

        if std::mem::take(&mut self.has_lost_place) || shown.cut.is_some() {
            self.look_ups.charge_loss(&history, &layout);
        }
        self.look_ups
            .note_prompt(&history, &layout, self.setup.model.bytes_per_token);
        let extra = match self.look_ups.take() {
            Some(text) => Some(ExtraRead {
                path: format!("look-up-{}", self.outcome.look_ups),
                text,
                is_reread: false,
            }),
            None => quotes::missed(quotes, &[&outgoing.body])
                .map(|quote| reread(quote, events, shown.view)),
        };
        let loses_reasoning =
            shown.cut.is_some() && self.setup.model.binds_thinking && !history.is_human_turn();
        let said = if extra.is_some() {
            READING_TOKENS
        } else {
            self.tokens_in(answer)
        };
        usage.output = said
            + if loses_reasoning {
                RETHINKING_TOKENS
            } else {
                0
            };
        let apart = self
            .logged
            .filter(|call| call.cache == CacheOutcome::Apart && extra.is_none());
        self.provider.pay(apart.map_or(&usage, |call| &call.usage));
        if extra.is_none() {
            self.provider.pay_surcharge();
        }
        let (cuts, reasoning_cuts) = (u64::from(shown.cut.is_some()), u64::from(loses_reasoning));
        self.outcome += Outcome {
            calls: 1,
            prompt_tokens: usage.prompt(),
            cuts,
            reasoning_cuts,
            ..Outcome::default()
        };

        let (tokens, messages) = (usage.prompt(), self.client.len());
        let look = Some(Look {
            at: self.now,
            tokens,
            is_human_turn: history.is_human_turn(),
            steps_since: 0,
        });
        let (view, body) = (shown.view.clone(), outgoing.body);
        self.last = Last {
            view,
            body,
            marks,
            messages,
            look,
            tokens,
            sent_messages: messages,
        };
        let ends_turn = extra.is_none()
            && matches!(answer, LogEvent::Assistant { calls, .. } if calls.is_empty());
        let stop = if ends_turn {
            Stop::EndTurn
        } else {
            Stop::ToolCall
        };
        self.engine
            .on_reply(exchange, &answered(usage, stop, String::new()), ());
        Ok(extra)
    }

    fn tokens_in(&self, answer: &LogEvent) -> u64 {
        if let Some(call) = self.logged {
            return call.usage.output;
        }
        let LogEvent::Assistant {
            text,
            thinking,
            calls,
            ..
        } = answer
        else {
            return 0;
        };
        let arguments: usize = calls
            .iter()
            .map(|call| call.id.len() + call.name.len() + call.arguments.to_string().len())
            .sum();
        ((text.len() + thinking.len() + arguments) as f64 / self.setup.model.bytes_per_token) as u64
    }

    /// The harness marks the system prompt and the end; the planner may add to that.
    fn marks(&self, history: &History, layout: &Layout, extras: &Extras) -> Vec<CacheMark> {
        let is_long = |item: usize| {
            self.setup.model.cache.style == CacheStyle::Markers
                && (self.setup.long_cache || item < extras.lengthen_before)
        };
        let end_of = |place| {
            layout
                .pieces
                .iter()
                .position(|piece| piece.place == place)
                .map(|at| at + 1)
        };
        let system =
            end_of(Place::Item(history.head - 1)).map(|end| (end, is_long(history.head - 1)));
        let given = system
            .into_iter()
            .chain([(layout.pieces.len(), is_long(history.items.len() - 1))]);
        let mut marks: Vec<CacheMark> = given
            .chain(
                extras
                    .markers
                    .iter()
                    .filter_map(|&(place, long)| Some((end_of(place)?, long))),
            )
            .collect();
        marks.sort_unstable();
        marks
    }

    /// The harness compacts first, where its log shows that it did or its prompt has grown too large.
    fn start_step(&mut self, event: usize, is_played: bool) {
        self.logged = self.provider.start_step(event);
        let (tokens, bytes_per_token) = (self.last.tokens, self.setup.model.bytes_per_token);
        let logged = self.logged.and_then(|call| call.compaction.as_ref());
        let logged = logged.filter(|it| {
            it.by_user || !is_played || self.observes || tokens as f64 >= it.tokens_before * 0.9
        });
        let usual = usual_threshold(&self.setup.model, self.setup.api);
        let threshold = match self.calibration.calls.is_empty() {
            true => usual,
            false => self.calibration.compacts_above.filter(|_| !self.observes),
        };
        let (tail, origin, summary_tokens) = match logged {
            Some(it) => {
                // The log holds the look-ups that followed, and every run plays those.
                self.provider.note_compaction(&it.resizing);
                self.look_ups.forget_prompt();
                (
                    self.client.place_of(it.tail),
                    Some(it.summary),
                    self.calibration.sizes[it.summary].text,
                )
            }
            None if threshold.is_some_and(|threshold| tokens > threshold) => {
                self.provider.note_compaction(&[]);
                self.has_lost_place = true;
                (
                    self.client
                        .tail_of((USUAL_TAIL_TOKENS * bytes_per_token) as usize),
                    None,
                    SUMMARY_TOKENS as f64,
                )
            }
            None => return,
        };
        let summary = format!(
            "{event}{}",
            "x".repeat((summary_tokens * bytes_per_token) as usize)
        );
        let input = (self.client.compact(tail, summary, origin) as f64 / bytes_per_token) as u64;
        if is_played {
            self.outcome.harness_compactions += 1;
            self.provider.pay(&Usage {
                input,
                output: SUMMARY_TOKENS,
                ..Usage::default()
            });
        }
        self.last = Last::default();
    }

    /// A summary's size is all that a replay can know of it. It has the sections that the engine asks for.
    fn summary_in_sections(&self) -> String {
        let text = "x".repeat((SUMMARY_TOKENS as f64 * self.setup.model.bytes_per_token) as usize);
        let lines = (0..text.len())
            .step_by(200)
            .map(|start| format!("- {}\n", head(&text[start..], 197)));
        let progress: String = lines.collect();
        let body = |section| {
            if section == SummarySection::Progress {
                progress.as_str()
            } else {
                "- none\n"
            }
        };
        SummarySection::ALL
            .map(|section| format!("## {}\n{}", section.heading(), body(section)))
            .concat()
    }

    /// Does what the proxy would do between the last reply and `then`.
    fn wait_until(&mut self, then: Seconds) {
        while let Some(due) = self
            .engine
            .next_upkeep()
            .filter(|due| *due <= self.now || *due < then)
        {
            self.now = self.now.max(due);
            while let Some((job, ())) = self.engine.poll_upkeep(self.now) {
                self.work(job);
            }
        }
        self.now = self.now.max(then);
    }

    fn work(&mut self, mut job: Job) {
        self.last.look = None;
        while let Progress::Call(call) = self.engine.advance(&mut job, self.now) {
            let (request, Last { view, marks, .. }) = (job.request(), &self.last);
            let mut usage = match call.repeats_prompt {
                true => {
                    let (history, origins) =
                        (&History::new(&request.prompt), &self.client.origins());
                    let layout = &Layout::new(history, view, &request.route);
                    self.provider.serve_own(&Sent {
                        history,
                        layout,
                        origins,
                        marks,
                        now: self.now,
                    })
                }
                false => Usage {
                    input: (call.body.len() as f64 / self.setup.model.bytes_per_token) as u64,
                    ..Usage::default()
                },
            };
            let mut text = String::new();
            if call.purpose == Purpose::KeepWarm {
                self.outcome.keep_warm_calls += 1;
            } else {
                (text, usage.output) = (self.summary_in_sections(), SUMMARY_TOKENS);
                self.outcome.summaries += 1;
            }
            self.provider.pay(&usage);
            self.engine
                .on_own_reply(&mut job, &answered(usage, Stop::EndTurn, text), self.now);
        }
        self.engine.finish(job, self.now);
    }
}

fn answered(usage: Usage, stop: Stop, text: String) -> Answer {
    let mut answer = Answer {
        status: Some(200),
        ..Answer::default()
    };
    (answer.reply.usage, answer.reply.stop, answer.reply.text) = (Some(usage), Some(stop), text);
    answer
}

/// Reads around a quote, in the file that the view names for its output, or elsewhere if it names none.
fn reread(quote: &Quote, events: &[(Seconds, LogEvent)], view: &View) -> ExtraRead {
    let (LogEvent::Output { text, .. } | LogEvent::User(text) | LogEvent::Assistant { text, .. }) =
        &events[quote.source].1;
    let content = hash(text);
    let file = view
        .edits
        .values()
        .find(|edit| edit.hash == content)
        .and_then(|edit| edit.file.as_ref());
    let path = file.map_or("elsewhere".to_owned(), |path| path.display().to_string());
    let (before, after) = text.split_at(text.find(&quote.line).unwrap_or(0));
    let before = tail(before, REREAD_BYTES / 2);
    ExtraRead {
        path,
        text: [before, head(after, REREAD_BYTES - before.len())].concat(),
        is_reread: true,
    }
}

#[cfg(test)]
mod tests {
    use longhaul_providers::catalogue::Catalogue;

    use super::*;

    /// Rounds of forty calls, each after the user has spoken. Every fourth follows a long pause.
    fn long_transcript() -> LogTranscript {
        let (mut events, mut at) = (Vec::new(), 1.79e9);
        for round in 0..8 {
            at += if round % 4 == 0 { 5000.0 } else { 30.0 };
            events.push((at, LogEvent::User(format!("Do part {round}."))));
            for step in 0..=40 {
                at += 5.0;
                let id = format!("call-{round}-{step}");
                let call = ToolCall {
                    id: id.clone(),
                    name: "bash".into(),
                    arguments: json!({"command": id}),
                };
                let calls = if step < 40 { vec![call] } else { Vec::new() };
                events.push((
                    at,
                    LogEvent::Assistant {
                        text: "So.".into(),
                        thinking: String::new(),
                        calls,
                        usage: None,
                    },
                ));
                if step < 40 {
                    events.push((
                        at,
                        LogEvent::Output {
                            text: format!("{id} went well\n").repeat(60),
                            id,
                            is_error: false,
                        },
                    ));
                }
            }
        }
        LogTranscript {
            events,
            ..LogTranscript::default()
        }
    }

    #[test]
    fn steps_that_pass_the_engine_by_cost_what_they_would_through_it() {
        let recording = Recording::new(long_transcript());
        for (name, api) in [
            ("claude-sonnet-4-6", Api::Anthropic),
            ("gpt-5.5", Api::Responses),
        ] {
            let setup = Setup {
                name: name.into(),
                api,
                model: Catalogue::default().find(name, api, 1.79e9),
                long_cache: false,
            };
            let terms = Terms {
                subscription: false,
                weights: Config::default().quota,
                may_stride: true,
            };
            for (policy, tolerance) in [(None, 0.001), (Some(&Policy::default()), 0.03)] {
                let exact = recording.play(&setup, policy).unwrap();
                let (quick, _) = recording.run(&setup, policy, terms).unwrap();
                assert!(
                    (quick.usd / exact.usd - 1.0).abs() < tolerance,
                    "{name}: {quick:?} against {exact:?}"
                );
                assert_eq!(exact.cuts > 0, policy.is_some());
            }
        }
    }
}
