//! One run of a transcript: passes each request from the simulated harness, through the engine, to the simulated provider.

use std::sync::Arc;

use bytes::Bytes;
use longhaul_config::Policy;
use longhaul_engine::{Answer, Caller, Engine, Envelope, Job, Next, Progress, Request};
use longhaul_harnesses::logs::{LogEvent, LogTranscript};
use longhaul_providers::{Api, Seconds, Seller, Stop, Unreadable, Usage};
use longhaul_store::Purpose;
use longhaul_strategies::cache::CacheMark;
use longhaul_strategies::{
    History, Layout, RETHINKING_TOKENS, USUAL_TAIL_TOKENS, View, usual_threshold,
};

use super::calibration::{Calibration, Compaction, LoggedCall, visible_bytes};
use super::client::Client;
use super::extra_read::{ExtraRead, READING_TOKENS};
use super::look_ups::LookUps;
use super::marks::cache_marks;
use super::outcome::{Outcome, RunResult};
use super::provider::{Provider, SentPrompt};
use super::quotes::{self, Quote};
use super::sandbox;
use super::setup::{RunOptions, Setup};
use super::skipping::{PlannedRequest, RecordedStep};
use super::summary::{self, SUMMARY_TOKENS};

/// An automatic compaction in the log also happens in a run whose prompt has reached this share of the logged one.
const COMPACTING_SHARE: f64 = 0.9;

pub struct Player<'a> {
    events: &'a [(Seconds, LogEvent)],
    calibration: &'a Calibration,
    setup: &'a Setup,
    options: RunOptions,
    policy: Policy,
    /// In the direct run, the engine only observes.
    is_direct: bool,
    engine: Engine<()>,
    client: Client,
    provider: Provider<'a>,
    /// What the log says of the step that is being played.
    logged: Option<&'a LoggedCall>,
    now: Seconds,
    last: LastRequest,
    look_ups: LookUps,
    /// The harness has just compacted where its log does not, so the agent has to find its place again.
    has_lost_place: bool,
    outcome: Outcome,
}

/// The last request that went through the engine, as the provider saw it.
#[derive(Default)]
struct LastRequest {
    view: Arc<View>,
    body: Bytes,
    marks: Vec<CacheMark>,
    /// How many of the client's messages it had.
    messages: usize,
    /// `None` if the engine must see the next request.
    planned: Option<PlannedRequest>,
    /// The size of the newest request, even if that one skipped the engine.
    newest_tokens: u64,
    newest_messages: usize,
}

impl<'a> Player<'a> {
    pub fn new(
        transcript: &'a LogTranscript,
        calibration: &'a Calibration,
        setup: &'a Setup,
        policy: Option<&Policy>,
        options: RunOptions,
    ) -> Player<'a> {
        let mut times = transcript.events.iter().map(|(at, _)| *at);
        Player {
            events: &transcript.events,
            calibration,
            setup,
            options,
            policy: policy.cloned().unwrap_or_default(),
            is_direct: policy.is_none(),
            engine: sandbox::engine(setup.model.clone(), options.weights),
            client: Client::new(transcript, setup, calibration.system_tokens),
            provider: Provider::new(setup, calibration, options.weights),
            logged: None,
            now: times.find(|at| *at > 0.0).unwrap_or(0.0),
            last: LastRequest::default(),
            look_ups: LookUps::default(),
            has_lost_place: false,
            outcome: Outcome::default(),
        }
    }

    /// Adds the transcript's event at `index` to the harness's history.
    pub fn add_event(&mut self, event: &LogEvent, index: usize) {
        self.client.add(event, Some(index));
    }

    /// Begins the step whose reply is at `event`. The harness compacts first, if its log shows that it did or its
    /// prompt has grown too large. A step that is inherited from an older log is not played, and costs nothing.
    pub fn start_step(&mut self, event: usize, is_played: bool) {
        self.logged = self.provider.start_step(event);
        let bytes_per_token = self.setup.model.bytes_per_token;
        let summarised_bytes = if let Some(compaction) = self.logged_compaction(is_played) {
            self.provider.note_compaction(&compaction.resizing);
            // The log holds the look-ups that followed, and every run plays those.
            self.look_ups.forget_prompt();
            let tail = self.client.index_of(compaction.tail);
            let tokens = self.calibration.sizes[compaction.summary].text;
            let summary = summary::by_harness(event, tokens, bytes_per_token);
            self.client.compact(tail, summary, Some(compaction.summary))
        } else if self.is_above_threshold() {
            self.provider.note_compaction(&[]);
            self.has_lost_place = true;
            let tail = self
                .client
                .tail_start((USUAL_TAIL_TOKENS * bytes_per_token) as usize);
            let summary = summary::by_harness(event, SUMMARY_TOKENS as f64, bytes_per_token);
            self.client.compact(tail, summary, None)
        } else {
            return;
        };
        if is_played {
            self.outcome.harness_compactions += 1;
            self.provider.pay(&Usage {
                input: self.tokens_in(summarised_bytes),
                output: SUMMARY_TOKENS,
                ..Usage::default()
            });
        }
        self.last = LastRequest::default();
    }

    /// The compaction that the log shows before this step, unless a smaller view has made it needless.
    fn logged_compaction(&self, is_played: bool) -> Option<&'a Compaction> {
        let compaction = self.logged?.compaction.as_ref()?;
        let is_as_large =
            self.last.newest_tokens as f64 >= compaction.tokens_before * COMPACTING_SHARE;
        let happens = compaction.by_user || !is_played || self.is_direct || is_as_large;
        happens.then_some(compaction)
    }

    /// Whether the harness would compact because of the size of the last prompt.
    fn is_above_threshold(&self) -> bool {
        let threshold = if self.calibration.calls.is_empty() {
            usual_threshold(&self.setup.model, self.setup.api)
        } else if self.is_direct {
            None
        } else {
            self.calibration.compacts_above
        };
        threshold.is_some_and(|threshold| self.last.newest_tokens > threshold)
    }

    /// Makes the step's request, after any extra reads that the agent needs first.
    pub fn play_step(&mut self, step: &RecordedStep) -> Result<(), Unreadable> {
        self.outcome.quoting_steps += u64::from(!step.quotes.is_empty());
        if self.options.may_skip && self.may_skip_engine(step) {
            return self.send_without_engine(step.answer);
        }
        let mut quotes = step.quotes;
        while let Some(read) = self.send(step.answer, quotes)? {
            if read.is_reread {
                self.outcome.rereads += 1;
                quotes = &[];
            } else {
                self.outcome.look_ups += 1;
            }
            for event in read.into_events(format!("extra-{}", self.outcome.calls)) {
                self.client.add(&event, None);
            }
        }
        Ok(())
    }

    fn may_skip_engine(&self, step: &RecordedStep) -> bool {
        let Some(planned) = self.last.planned else {
            return false;
        };
        let lifetime = self.setup.model.cache.lifetime;
        let spills_above = self.policy.numbers().spill_bytes as usize;
        planned.is_recent(self.client.len(), self.last.newest_tokens)
            && planned.covers(step, lifetime, spills_above)
            && self.logged.is_none_or(LoggedCall::only_extends)
            && self.prompt_holds(step.quotes)
    }

    /// Whether the last forwarded body and the messages since then hold enough of these quotes.
    fn prompt_holds(&self, quotes: &[Quote]) -> bool {
        let new_messages = self.client.since(self.last.messages);
        let mut parts: Vec<&[u8]> = new_messages.map(|(json, _)| json.as_bytes()).collect();
        parts.push(&self.last.body);
        quotes::missed(quotes, &parts).is_none()
    }

    /// Bills a request that only extends the one before.
    fn send_without_engine(&mut self, answer: &LogEvent) -> Result<(), Unreadable> {
        let is_long = self.last.marks.last().is_some_and(|(_, is_long)| *is_long);
        let new_messages = self.client.since(self.last.newest_messages);
        let mut usage = self.provider.serve_extension(
            new_messages,
            self.last.newest_tokens,
            is_long,
            self.now,
        )?;
        usage.output = self.output_tokens(answer);
        self.provider.pay_for_answer(&usage);
        self.outcome.add_call(&usage);
        self.last.newest_tokens = usage.prompt();
        self.last.newest_messages = self.client.len();
        if let Some(planned) = &mut self.last.planned {
            planned.skipped_since += 1;
        }
        Ok(())
    }

    /// Sends one request through the engine. If the agent has lost its place or a quote, it does not give the answer,
    /// and this returns what it reads instead.
    fn send(
        &mut self,
        answer: &LogEvent,
        quotes: &[Quote],
    ) -> Result<Option<ExtraRead>, Unreadable> {
        let mut exchange = self.engine.open(self.request()?);
        let outgoing = loop {
            match self.engine.prepare(&mut exchange, self.now) {
                Ok(Next::Summarise(job)) => self.run_job(*job),
                Ok(Next::Send(outgoing)) => break outgoing,
                // Nothing here has a budget, is refused or has another replica to wait for.
                _ => return Ok(None),
            }
        };
        let Some(shown) = exchange.shown() else {
            return Ok(None);
        };
        let request = exchange.request();
        let history = History::new(&request.prompt);
        let layout = Layout::new(&history, shown.view, &request.route);
        let marks = cache_marks(self.setup, &history, &layout, shown.extras);
        let mut usage = self.provider.serve(&SentPrompt {
            history: &history,
            layout: &layout,
            origins: &self.client.origins(),
            marks: &marks,
            now: self.now,
        });

        let is_cut = shown.cut.is_some();
        let mut extra = self.look_up(&history, &layout, is_cut);
        if extra.is_none()
            && let Some(quote) = quotes::missed(quotes, &[&outgoing.body])
        {
            extra = Some(ExtraRead::of_quote(quote, self.events, shown.view));
        }
        let is_answered = extra.is_none();
        usage.output = if is_answered {
            self.output_tokens(answer)
        } else {
            READING_TOKENS
        };
        if is_cut && self.setup.model.binds_thinking && !history.is_human_turn() {
            usage.output += RETHINKING_TOKENS;
            self.outcome.reasoning_cuts += 1;
        }
        if is_answered {
            self.provider.pay_for_answer(&usage);
        } else {
            self.provider.pay(&usage);
        }
        self.outcome.add_call(&usage);
        self.outcome.cuts += u64::from(is_cut);

        self.last = LastRequest {
            view: shown.view.clone(),
            body: outgoing.body,
            marks,
            messages: self.client.len(),
            planned: Some(PlannedRequest {
                at: self.now,
                tokens: usage.prompt(),
                is_human_turn: history.is_human_turn(),
                skipped_since: 0,
            }),
            newest_tokens: usage.prompt(),
            newest_messages: self.client.len(),
        };
        let is_final = matches!(answer, LogEvent::Assistant { calls, .. } if calls.is_empty());
        let stop = if is_answered && is_final {
            Stop::EndTurn
        } else {
            Stop::ToolCall
        };
        self.engine
            .on_reply(exchange, &success(usage, stop, String::new()), ());
        Ok(extra)
    }

    fn request(&self) -> Result<Request, Unreadable> {
        let subscription = self.options.subscription;
        let seller = if subscription && self.setup.api == Api::Responses {
            Seller::ChatGpt
        } else {
            Seller::default()
        };
        let envelope = Envelope {
            tenant: "replay".to_owned(),
            caller: Caller::default(),
            api: self.setup.api,
            upstream: "replay".to_owned(),
            first_party: true,
            subscription,
            seller,
            at: self.now,
        };
        let prompt = self.client.prompt()?;
        Ok(Request::new(
            envelope,
            prompt,
            self.policy.clone(),
            self.is_direct,
        ))
    }

    /// Shows the agent this prompt. Returns the look-up that it makes next, if it needs one.
    fn look_up(&mut self, history: &History, layout: &Layout, is_cut: bool) -> Option<ExtraRead> {
        if self.has_lost_place || is_cut {
            self.look_ups.charge_loss(history, layout);
        }
        self.has_lost_place = false;
        self.look_ups
            .note_prompt(history, layout, self.setup.model.bytes_per_token);
        Some(ExtraRead {
            text: self.look_ups.take()?,
            path: format!("look-up-{}", self.outcome.look_ups),
            is_reread: false,
        })
    }

    fn output_tokens(&self, answer: &LogEvent) -> u64 {
        match (self.logged, answer) {
            (Some(call), _) => call.usage.output,
            (None, LogEvent::Assistant { thinking, .. }) => {
                self.tokens_in(visible_bytes(answer) + thinking.len())
            }
            (None, _) => 0,
        }
    }

    fn tokens_in(&self, bytes: usize) -> u64 {
        (bytes as f64 / self.setup.model.bytes_per_token) as u64
    }

    /// Runs the jobs that the proxy would run between the last reply and `then`.
    pub fn wait_until(&mut self, then: Seconds) {
        while let Some(due) = self.engine.next_upkeep()
            && (due <= self.now || due < then)
        {
            self.now = self.now.max(due);
            while let Some((job, ())) = self.engine.poll_upkeep(self.now) {
                self.run_job(job);
            }
        }
        self.now = self.now.max(then);
    }

    /// Makes the calls of a summary or a keep-warm job.
    fn run_job(&mut self, mut job: Job) {
        self.last.planned = None;
        while let Progress::Call(call) = self.engine.advance(&mut job, self.now) {
            let mut usage = if call.repeats_prompt {
                self.repeat_prompt(job.request())
            } else {
                Usage {
                    input: self.tokens_in(call.body.len()),
                    ..Usage::default()
                }
            };
            let mut text = String::new();
            if call.purpose == Purpose::KeepWarm {
                self.outcome.keep_warm_calls += 1;
            } else {
                text = summary::in_sections(self.setup.model.bytes_per_token);
                usage.output = SUMMARY_TOKENS;
                self.outcome.summaries += 1;
            }
            self.provider.pay(&usage);
            self.engine
                .on_own_reply(&mut job, &success(usage, Stop::EndTurn, text), self.now);
        }
        self.engine.finish(job, self.now);
    }

    /// Sends the last view again, for one of longhaul's own calls.
    fn repeat_prompt(&mut self, request: &Request) -> Usage {
        let history = History::new(&request.prompt);
        let layout = Layout::new(&history, &self.last.view, &request.route);
        self.provider.serve_own(&SentPrompt {
            history: &history,
            layout: &layout,
            origins: &self.client.origins(),
            marks: &self.last.marks,
            now: self.now,
        })
    }

    /// Runs the jobs that follow the last reply, and ends the run.
    pub fn finish(mut self) -> RunResult {
        self.wait_until(f64::MAX);
        self.outcome.usd = self.provider.paid_usd;
        RunResult {
            outcome: self.outcome,
            quota: self.provider.paid_quota,
        }
    }
}

fn success(usage: Usage, stop: Stop, text: String) -> Answer {
    let mut answer = Answer {
        status: Some(200),
        ..Answer::default()
    };
    answer.reply.usage = Some(usage);
    answer.reply.stop = Some(stop);
    answer.reply.text = text;
    answer
}
