//! One run of a transcript. The calls to the planner are those that the live proxy makes, in the same order.

use std::collections::HashMap;
use std::ops::AddAssign;
use std::path::Path;

use longhaul_config::Policy;
use longhaul_providers::catalogue::{CacheStyle, Model};
use longhaul_providers::{Api, Endpoint, Extras, Place, Prompt, Seconds, Unreadable, Usage, hash};
use longhaul_strategies::summary::{Section, Sections, Summary};
use longhaul_strategies::upkeep::{self, Task};
use longhaul_strategies::words::{head, tail};
use longhaul_strategies::{Files, Harness, History, Layout, Orders, Situation, State, View, plan, settle};
use serde::Serialize;

use super::cache::{Cache, Mark};
use super::client::Client;
use super::quotes::{self, Quote};
use super::{Event, ToolCall, Transcript};

const ROUTE: &str = "replay";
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

    /// Plays it through the planner under `policy`, or directly.
    pub fn play(&self, setup: &Setup, policy: Option<&Policy>) -> Result<Outcome, Unreadable> {
        let (events, bytes_per_token) = (&self.transcript.events, setup.model.bytes_per_token);
        let (endpoint, system_bytes) =
            (Endpoint::generate(setup.api, &setup.name), (SYSTEM_TOKENS * bytes_per_token) as usize);
        let mut run = Run {
            setup,
            policy: policy.cloned().unwrap_or_default(),
            orders: Orders { observe: policy.is_none(), ..Orders::default() },
            client: Client::new(&self.transcript, endpoint, system_bytes, setup.long_cache),
            cache: Cache::new(setup.model.cache, bytes_per_token),
            now: events.iter().map(|(at, _)| *at).find(|at| *at > 0.0).unwrap_or(0.0),
            planner: Planner::default(),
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

/// What the live proxy keeps in its store and its memory.
#[derive(Default)]
struct Planner {
    view: View,
    state: Option<State>,
    summary: Option<Summary>,
    /// The last request, its markers, and whether its reply ended the turn.
    held: Option<(Prompt, Vec<Mark>, bool)>,
}

struct Run<'a> {
    setup: &'a Setup,
    policy: Policy,
    orders: Orders,
    client: Client,
    cache: Cache,
    now: Seconds,
    planner: Planner,
    outcome: Outcome,
}

struct NoFiles;

impl Files for NoFiles {
    fn root(&self) -> &Path {
        Path::new("/home/user/.local/share/longhaul/spill")
    }

    fn name(&self, content: &[u8]) -> String {
        format!("{:020x}", hash(content))
    }

    fn read(&self, _: &Path) -> Option<Vec<u8>> {
        None
    }
}

impl Run<'_> {
    fn situation(&self) -> Situation<'_> {
        Situation {
            now: self.now,
            route: ROUTE,
            model: &self.setup.model,
            policy: &self.policy,
            harness: Harness::Unknown,
            first_party: true,
            may_call: true,
            hit_rate: 1.0,
            orders: &self.orders,
            summary: self.planner.summary.as_ref(),
            files: &NoFiles,
            new_folder: "0123456789",
        }
    }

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
        let prompt = self.client.prompt()?;
        let history = History::new(&prompt);
        let mut plan = plan(&self.situation(), &history, &self.planner.view, self.planner.state.as_ref());
        let view = plan.view.take().unwrap_or_else(|| std::mem::take(&mut self.planner.view));
        let layout = Layout::new(&history, &view, ROUTE);
        let marks = self.marks(&history, &layout, &plan.extras);
        let mut usage = self.cache.serve(&layout, &marks, self.now);

        let missed = (!quotes.is_empty())
            .then(|| quotes::missed(quotes, &layout.rewrite(&Extras::default()).apply(&prompt)))
            .flatten();
        let reread = missed.map(|quote| (quote, file_of(&events[quote.source].1, &view)));
        let loses_reasoning = plan.cut.is_some() && self.setup.model.binds_thinking && !history.is_human_turn();
        let said = if reread.is_some() { 0 } else { self.tokens_in(answer) };
        usage.output = said + if loses_reasoning { RETHINK_TOKENS } else { 0 };
        self.pay(usage);
        let (cuts, reasoning_cuts) = (u64::from(plan.cut.is_some()), u64::from(loses_reasoning));
        self.outcome += Outcome { calls: 1, prompt_tokens: usage.prompt(), cuts, reasoning_cuts, ..Outcome::default() };

        self.planner.state = Some(settle(&self.situation(), &history, &view, &plan, usage, usage.prompt(), 0).state);
        let ends_turn = matches!(answer, Event::Assistant { calls, .. } if calls.is_empty());
        drop(history);
        (self.planner.view, self.planner.held) = (view, Some((prompt, marks, ends_turn)));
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
        let tokens = self.planner.state.as_ref().and_then(|state| state.sent.as_ref()).map_or(0, |sent| sent.tokens);
        if Harness::compacts_at(&self.setup.model, self.setup.api).is_some_and(|threshold| tokens > threshold) {
            let bytes_per_token = self.setup.model.bytes_per_token;
            self.outcome.harness_compactions += 1;
            let summary = format!("{}{}", self.outcome.harness_compactions, self.summary_text());
            let flattened = self.client.compact((HARNESS_TAIL_TOKENS * bytes_per_token) as usize, summary);
            self.pay(Usage {
                input: (flattened as f64 / bytes_per_token) as u64,
                output: SUMMARY_TOKENS,
                ..Usage::default()
            });
            self.planner = Planner::default();
        }
    }

    /// A summary's size is all that a replay can know of it.
    fn summary_text(&self) -> String {
        "x".repeat((SUMMARY_TOKENS as f64 * self.setup.model.bytes_per_token) as usize)
    }

    /// Does what the proxy would do between the last reply and `then`.
    fn wait_until(&mut self, then: Seconds) {
        if let (Some((prompt, marks, ends_turn)), Some(mut state)) =
            (self.planner.held.take(), self.planner.state.clone())
        {
            let history = History::new(&prompt);
            let is_held = upkeep::may_be_needed(&self.situation(), &history, &state);
            if is_held
                && upkeep::may_summarise_now(&self.situation(), &history, &state, ends_turn)
                && let Some(reason) =
                    upkeep::after_reply(&self.situation(), &history, &self.planner.view, &state, ends_turn)
            {
                self.own_call(&Task::Summarise(reason), &history, &marks, &mut state);
            }
            let mut spent = 0.0;
            while let Some(due) = upkeep::due(&state).filter(|due| is_held && *due < then) {
                self.now = due;
                let task = upkeep::before_expiry(
                    &self.situation(),
                    &history,
                    &self.planner.view,
                    &state,
                    Some(spent),
                    ends_turn,
                );
                spent += task.as_ref().map_or(0.0, |task| self.own_call(task, &history, &marks, &mut state));
                if task != Some(Task::KeepWarm) {
                    break;
                }
            }
            self.planner.state = Some(state);
        }
        self.now = self.now.max(then);
    }

    /// Returns its cost.
    fn own_call(&mut self, task: &Task, history: &History, marks: &[Mark], state: &mut State) -> f64 {
        let mut usage = self.cache.serve(&Layout::new(history, &self.planner.view, ROUTE), marks, self.now);
        if *task == Task::KeepWarm {
            self.outcome.keep_warm_calls += 1;
        } else {
            let sections = Sections([(Section::Progress, vec![self.summary_text()])].into());
            (self.planner.summary, usage.output) = (Summary::of(history, sections, None), SUMMARY_TOKENS);
            self.outcome.summaries += 1;
        }
        state.renew(self.now);
        let before = self.outcome.usd;
        self.pay(usage);
        state.charge(self.outcome.usd - before);
        self.outcome.usd - before
    }
}

/// The file that the view names for an output, or a stand-in where the agent has to look for itself.
fn file_of(output: &Event, view: &View) -> String {
    let (Event::Output { text, .. } | Event::User(text) | Event::Assistant { text, .. }) = output;
    let file = view.edits.values().find(|edit| edit.hash == hash(text)).and_then(|edit| edit.file.as_ref());
    file.map_or("elsewhere".to_owned(), |path| path.display().to_string())
}
