//! One run of a transcript, through the engine that the live proxy uses.

use std::collections::HashMap;
use std::ops::AddAssign;
use std::sync::Arc;

use longhaul_config::Policy;
use longhaul_engine::{Answer, Caller, Engine, Envelope, Job, Next, Progress, Request};
use longhaul_providers::catalogue::{CacheStyle, Model};
use longhaul_providers::{Api, Endpoint, Extras, Place, Seconds, Stop, Unreadable, Usage, hash};
use longhaul_store::Purpose;
use longhaul_strategies::summary::Section;
use longhaul_strategies::words::{head, tail};
use longhaul_strategies::{Harness, History, Layout, View};
use serde::Serialize;

use super::cache::{Cache, Mark};
use super::client::Client;
use super::quotes::{self, Quote};
use super::sandbox;
use super::{Event, ToolCall, Transcript};

/// Logs lack the system prompt and the tools. This is a usual size for both together.
const SYSTEM_TOKENS: f64 = 12_500.0;
const SUMMARY_TOKENS: u64 = 2200;
const HARNESS_TAIL_TOKENS: f64 = 20_000.0;
/// What the agent gets when it reads an output again.
const REREAD_BYTES: usize = 12_000;
/// What the model spends to think again when a cut in the middle of a turn takes its reasoning.
const RETHINK_TOKENS: u64 = 1000;

/// The model that a transcript is played on.
#[derive(Clone)]
pub struct Setup {
    pub name: String,
    pub api: Api,
    pub model: Model,
    /// The harness asks for the long cache lifetime.
    pub long_cache: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Outcome {
    /// With summaries, keep-warm calls and second reads. Zero for an unpriced model.
    pub usd: f64,
    /// The agent's calls, second reads included, and the sum of their prompts.
    pub calls: u64,
    pub prompt_tokens: u64,
    /// Steps that quoted earlier output, and those for which the prompt no longer held it.
    pub quoting_steps: u64,
    pub rereads: u64,
    pub cuts: u64,
    pub reasoning_cuts: u64,
    pub summaries: u64,
    pub keep_warm_calls: u64,
    pub harness_compactions: u64,
}

impl Outcome {
    pub fn recall(&self) -> Option<f64> {
        (self.quoting_steps > 0).then(|| 1.0 - self.rereads as f64 / self.quoting_steps as f64)
    }
}

impl AddAssign for Outcome {
    fn add_assign(&mut self, other: Outcome) {
        self.usd += other.usd;
        self.calls += other.calls;
        self.prompt_tokens += other.prompt_tokens;
        self.quoting_steps += other.quoting_steps;
        self.rereads += other.rereads;
        self.cuts += other.cuts;
        self.reasoning_cuts += other.reasoning_cuts;
        self.summaries += other.summaries;
        self.keep_warm_calls += other.keep_warm_calls;
        self.harness_compactions += other.harness_compactions;
    }
}

/// A transcript, ready to be played any number of times.
pub struct Recording {
    pub transcript: Transcript,
    quotes: HashMap<usize, Vec<Quote>>,
}

impl Recording {
    pub fn new(transcript: Transcript) -> Recording {
        Recording { quotes: quotes::find(&transcript), transcript }
    }

    /// Plays it through the engine under `policy`, or directly.
    pub fn play(&self, setup: &Setup, policy: Option<&Policy>) -> Result<Outcome, Unreadable> {
        let (events, bytes_per_token) = (&self.transcript.events, setup.model.bytes_per_token);
        let (endpoint, system_bytes) =
            (Endpoint::generate(setup.api, &setup.name), (SYSTEM_TOKENS * bytes_per_token) as usize);
        let mut run = Run {
            setup,
            policy: policy.cloned().unwrap_or_default(),
            observes: policy.is_none(),
            engine: sandbox::engine(setup.model.clone()),
            client: Client::new(&self.transcript, endpoint, system_bytes, setup.long_cache),
            cache: Cache::new(setup.model.cache, bytes_per_token),
            now: events.iter().map(|(at, _)| *at).find(|at| *at > 0.0).unwrap_or(0.0),
            last: Last::default(),
            outcome: Outcome::default(),
        };
        for (index, (_, event)) in events.iter().enumerate() {
            if matches!(event, Event::Assistant { .. }) && index > self.transcript.inherited {
                run.wait_until(events[index - 1].0);
                run.step(event, self.quotes.get(&index).map_or(&[], Vec::as_slice), events)?;
            }
            run.client.add(event);
        }
        run.wait_until(f64::MAX);
        Ok(run.outcome)
    }
}

/// The last request as the provider saw it.
#[derive(Default)]
struct Last {
    view: Arc<View>,
    marks: Vec<Mark>,
    tokens: u64,
}

struct Run<'a> {
    setup: &'a Setup,
    policy: Policy,
    observes: bool,
    engine: Engine<()>,
    client: Client,
    cache: Cache,
    now: Seconds,
    last: Last,
    outcome: Outcome,
}

impl Run<'_> {
    fn pay(&mut self, usage: Usage) {
        self.outcome.usd += self.setup.model.prices.map_or(0.0, |prices| prices.usd(&usage, None));
    }

    fn step(&mut self, answer: &Event, quotes: &[Quote], events: &[(Seconds, Event)]) -> Result<(), Unreadable> {
        self.outcome.quoting_steps += u64::from(!quotes.is_empty());
        if let Some((quote, path)) = self.call(answer, quotes, events)?
            && let Event::Output { text, .. } = &events[quote.source].1
        {
            self.outcome.rereads += 1;
            let id = format!("reread-{}", self.outcome.rereads);
            let (before, after) = text.split_at(text.find(&quote.line).unwrap_or(0));
            let before = tail(before, REREAD_BYTES / 2);
            let text = [before, head(after, REREAD_BYTES - before.len())].concat();
            let calls = vec![ToolCall {
                id: id.clone(),
                name: "read".to_owned(),
                arguments: serde_json::json!({"path": path}),
            }];
            self.client.add(&Event::Assistant { text: String::new(), thinking: String::new(), calls, usage: None });
            self.client.add(&Event::Output { id, text, is_error: false });
            self.call(answer, &[], events)?;
        }
        Ok(())
    }

    /// One request. If its prompt lacks what the answer quotes, the agent reads that instead: returns it, and its file.
    fn call<'q>(
        &mut self,
        answer: &Event,
        quotes: &'q [Quote],
        events: &[(Seconds, Event)],
    ) -> Result<Option<(&'q Quote, String)>, Unreadable> {
        self.compact_as_harness();
        let envelope = Envelope {
            tenant: "replay".to_owned(),
            caller: Caller::default(),
            api: self.setup.api,
            upstream: "replay".to_owned(),
            first_party: true,
            subscription: false,
            seller: Default::default(),
            at: self.now,
        };
        let request = Request::new(envelope, self.client.prompt()?, self.policy.clone(), self.observes);
        let mut exchange = self.engine.open(request);
        let outgoing = loop {
            match self.engine.prepare(&mut exchange, self.now) {
                Ok(Next::Summarise(job)) => self.work(*job),
                Ok(Next::Send(outgoing)) => break outgoing,
                // Nothing here has a budget, is refused or has another replica to wait for.
                _ => return Ok(None),
            }
        };
        let (request, Some(shown)) = (exchange.request(), exchange.shown()) else { return Ok(None) };
        let history = History::new(&request.prompt);
        let layout = Layout::new(&history, shown.view, &request.route);
        let marks = self.marks(&history, &layout, shown.extras);
        let mut usage = self.cache.serve(&layout, &marks, self.now);

        let missed = (!quotes.is_empty()).then(|| quotes::missed(quotes, &outgoing.body)).flatten();
        let reread = missed.map(|quote| (quote, file_of(&events[quote.source].1, shown.view)));
        let loses_reasoning = shown.cut.is_some() && self.setup.model.binds_thinking && !history.is_human_turn();
        let said = if reread.is_some() { 0 } else { self.tokens_in(answer) };
        usage.output = said + if loses_reasoning { RETHINK_TOKENS } else { 0 };
        self.pay(usage);
        let (cuts, reasoning_cuts) = (u64::from(shown.cut.is_some()), u64::from(loses_reasoning));
        self.outcome += Outcome { calls: 1, prompt_tokens: usage.prompt(), cuts, reasoning_cuts, ..Outcome::default() };

        self.last = Last { view: shown.view.clone(), marks, tokens: usage.prompt() };
        let ends_turn = matches!(answer, Event::Assistant { calls, .. } if calls.is_empty());
        let stop = if ends_turn { Stop::EndTurn } else { Stop::ToolCall };
        self.engine.on_reply(exchange, &answered(usage, stop, String::new()), ());
        Ok(reread)
    }

    fn tokens_in(&self, answer: &Event) -> u64 {
        let Event::Assistant { text, thinking, calls, .. } = answer else { return 0 };
        let arguments: usize =
            calls.iter().map(|call| call.id.len() + call.name.len() + call.arguments.to_string().len()).sum();
        ((text.len() + thinking.len() + arguments) as f64 / self.setup.model.bytes_per_token) as u64
    }

    /// The harness marks the system prompt and the end; the planner may add to that.
    fn marks(&self, history: &History, layout: &Layout, extras: &Extras) -> Vec<Mark> {
        let is_long = self.setup.model.cache.style == CacheStyle::Markers
            && (self.setup.long_cache || extras.lengthen_before > 0);
        let end_of = |place| layout.pieces.iter().position(|piece| piece.place == place).map(|at| at + 1);
        let given = [end_of(Place::Item(history.head - 1)), Some(layout.pieces.len())]
            .into_iter()
            .flatten()
            .map(|end| (end, is_long));
        let mut marks: Vec<Mark> =
            given.chain(extras.markers.iter().filter_map(|&(place, long)| Some((end_of(place)?, long)))).collect();
        marks.sort_unstable();
        marks
    }

    fn compact_as_harness(&mut self) {
        if Harness::compacts_at(&self.setup.model, self.setup.api).is_some_and(|threshold| self.last.tokens > threshold)
        {
            let bytes_per_token = self.setup.model.bytes_per_token;
            self.outcome.harness_compactions += 1;
            let summary = format!("{}{}", self.outcome.harness_compactions, self.summary_text());
            let flattened = self.client.compact((HARNESS_TAIL_TOKENS * bytes_per_token) as usize, summary);
            self.pay(Usage {
                input: (flattened as f64 / bytes_per_token) as u64,
                output: SUMMARY_TOKENS,
                ..Usage::default()
            });
            self.last = Last::default();
        }
    }

    /// A summary's size is all that a replay can know of it.
    fn summary_text(&self) -> String {
        "x".repeat((SUMMARY_TOKENS as f64 * self.setup.model.bytes_per_token) as usize)
    }

    /// The same with the sections that the engine asks for.
    fn summary_in_sections(&self) -> String {
        let text = self.summary_text();
        let lines = (0..text.len()).step_by(200).map(|start| format!("- {}\n", head(&text[start..], 197)));
        let progress: String = lines.collect();
        let body = |section| if section == Section::Progress { progress.as_str() } else { "- none\n" };
        Section::ALL.map(|section| format!("## {}\n{}", section.heading(), body(section))).concat()
    }

    /// Does what the proxy would do between the last reply and `then`.
    fn wait_until(&mut self, then: Seconds) {
        while let Some(due) = self.engine.next_upkeep().filter(|due| *due <= self.now || *due < then) {
            self.now = self.now.max(due);
            while let Some((job, ())) = self.engine.poll_upkeep(self.now) {
                self.work(job);
            }
        }
        self.now = self.now.max(then);
    }

    fn work(&mut self, mut job: Job) {
        while let Progress::Call(call) = self.engine.advance(&mut job, self.now) {
            let (request, Last { view, marks, .. }) = (job.request(), &self.last);
            let mut usage = match call.repeats_prompt {
                true => self.cache.serve(
                    &Layout::new(&History::new(&request.prompt), view, &request.route),
                    marks,
                    self.now,
                ),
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
            self.pay(usage);
            self.engine.on_own_reply(&mut job, &answered(usage, Stop::EndTurn, text), self.now);
        }
        self.engine.finish(job, self.now);
    }
}

fn answered(usage: Usage, stop: Stop, text: String) -> Answer {
    let mut answer = Answer { status: Some(200), ..Answer::default() };
    (answer.reply.usage, answer.reply.stop, answer.reply.text) = (Some(usage), Some(stop), text);
    answer
}

/// The file that the view names for an output, or a stand-in where the agent has to look for itself.
fn file_of(output: &Event, view: &View) -> String {
    let (Event::Output { text, .. } | Event::User(text) | Event::Assistant { text, .. }) = output;
    let file = view.edits.values().find(|edit| edit.hash == hash(text)).and_then(|edit| edit.file.as_ref());
    file.map_or("elsewhere".to_owned(), |path| path.display().to_string())
}
