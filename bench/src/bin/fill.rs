//! Fills a store with a team's made-up ledger, for timing reports and start-up.
//!
//! The newest conversation is one long one. Only its last request is archived, so the store holds little text.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use fastrand::Rng;
use longhaul_providers::catalogue::{Catalogue, Model, Prices};
use longhaul_providers::{Api, Endpoint, NoMemo, Prompt, Seconds, Section, Stop, Usage};
use longhaul_sim::WorkScript;
use longhaul_store::{
    Access, Break, Call, CallId, Conversation, ConversationId, CutKind, Purpose, Record, Request,
    Step, Store, Tenant,
};

const DAYS: f64 = 90.0;
const BATCH: usize = 50_000;
const MACHINES: u32 = 6;
const PROJECTS: u32 = 40;
const CACHE_SECONDS: Seconds = 300.0;
const OPENING_TOKENS: u64 = 14_000;
const VIEW_LIMIT: u64 = 160_000;
/// Each harness with its API and model.
const SETUPS: [(&str, Api, &str); 5] = [
    ("claude-code", Api::Anthropic, "claude-sonnet-5-6"),
    ("pi", Api::Anthropic, "claude-sonnet-4-6"),
    ("codex", Api::Responses, "gpt-6.2-sol"),
    ("opencode", Api::Chat, "gpt-5.5"),
    ("gemini-cli", Api::Gemini, "gemini-4-neon"),
];

/// Fill a store with a made-up ledger of the last 90 days
#[derive(Parser)]
struct Args {
    /// The data folder, which must hold no calls yet
    data_dir: PathBuf,
    /// How many calls to write, at least
    #[arg(long, default_value_t = 1_000_000)]
    calls: usize,
    /// How many steps the newest conversation has
    #[arg(long, default_value_t = 10_000)]
    longest: usize,
    /// A PostgreSQL URL, in place of SQLite
    #[arg(long)]
    store: Option<String>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let tenant =
        Store::open(&args.data_dir, args.store.as_deref(), Access::Serve)?.tenant("local")?;
    ensure!(
        tenant.last_conversation()?.is_none(),
        "this store is in use; name an empty one"
    );
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64();
    let titles = WorkScript::new(1)
        .take(1000)
        .filter_map(|step| step.user)
        .collect();
    let mut team = Team {
        tenant,
        rng: Rng::with_seed(1),
        titles,
        waiting: Vec::new(),
        calls: 0,
        conversations: 0,
    };
    let ordinary = args.calls.saturating_sub(args.longest);
    while team.calls < ordinary {
        let days_ago = 1.0 + (DAYS - 1.0) * (1.0 - team.calls as f64 / ordinary as f64);
        team.work_session(now - days_ago * 86_400.0, now - 60.0)?;
    }
    team.long_conversation(args.longest, now)?;
    println!(
        "{} calls in {} conversations, one-off calls included",
        team.calls, team.conversations
    );
    Ok(())
}

struct Team {
    tenant: Tenant,
    rng: Rng,
    titles: Vec<String>,
    waiting: Vec<Record>,
    calls: usize,
    conversations: usize,
}

/// A conversation in the making.
#[derive(Clone)]
struct Agent {
    conversation: Conversation,
    api: Api,
    model: &'static str,
    prices: Prices,
    window: Option<u64>,
    machine: String,
    /// The sizes of the last prompt and of the harness's history.
    view: u64,
    history: u64,
}

impl Team {
    /// A title call, a conversation of 5 to 400 steps, and now and then a sub-agent.
    fn work_session(&mut self, start: Seconds, latest: Seconds) -> Result<()> {
        let setup = self.rng.usize(..SETUPS.len());
        let main = self.agent(setup, start)?;
        let relative = |parent, side| Agent {
            conversation: Conversation {
                id: ConversationId::random(),
                parent,
                side,
                ..main.conversation.clone()
            },
            ..main.clone()
        };
        self.play(relative(None, true), &[start]);
        if self.rng.u8(..5) == 0 {
            let mut child = relative(Some(main.conversation.id), false);
            child.conversation.agent = Some("explore".into());
            let times = self.times(12, start + 30.0, latest);
            self.play(child, &times);
        }
        let steps = (5.0 * 80_f64.powf(self.rng.f64())) as usize;
        let times = self.times(steps, start, latest);
        self.play(main, &times);
        if self.waiting.len() >= BATCH {
            self.flush()?;
        }
        Ok(())
    }

    fn long_conversation(&mut self, steps: usize, end: Seconds) -> Result<()> {
        let offsets = self.times(steps, 0.0, Seconds::MAX);
        let start = end - offsets.last().context("--longest must be at least 1")?;
        let agent = self.agent(0, start)?;
        let request = long_request(steps, agent.model)?;
        let times: Vec<Seconds> = offsets.iter().map(|offset| start + offset).collect();
        self.play(agent, &times);
        let newest = self.waiting.iter_mut().rev().find_map(|entry| match entry {
            Record::Call(_, archived) => Some(archived),
            _ => None,
        });
        *newest.context("no call was made")? = Some(request);
        self.flush()
    }

    fn agent(&mut self, setup: usize, start: Seconds) -> Result<Agent> {
        let (harness, api, model) = SETUPS[setup];
        let Model { prices, window, .. } = Catalogue::default().find(model, api, start);
        let conversation = Conversation {
            id: ConversationId::random(),
            parent: None,
            title: self.rng.choice(&self.titles).cloned().unwrap_or_default(),
            harness: harness.into(),
            project: Some(format!("/work/service-{}", self.rng.u32(..PROJECTS))),
            session: Some(format!("{:032x}", self.rng.u128(..))),
            agent: None,
            run: None,
            side: false,
            head: 0,
            started_at: start,
            active_at: start,
        };
        let prices = prices.with_context(|| format!("{model} has no price"))?;
        let machine = format!("host-{}", self.rng.u32(..MACHINES));
        Ok(Agent {
            conversation,
            api,
            model,
            prices,
            window,
            machine,
            view: 0,
            history: 0,
        })
    }

    /// About one gap in 50 outlasts the cache.
    fn times(&mut self, steps: usize, mut at: Seconds, latest: Seconds) -> Vec<Seconds> {
        let mut times = Vec::new();
        for _ in 0..steps {
            let gap = if self.rng.u8(..50) == 0 {
                self.rng.u32(400..5400)
            } else {
                self.rng.u32(3..40)
            };
            at += f64::from(gap);
            times.push(at.min(latest));
        }
        times
    }

    /// Records one step of `agent` at each of these times.
    fn play(&mut self, mut agent: Agent, times: &[Seconds]) {
        for &at in times {
            let call = agent.step(at, &mut self.rng);
            if call.cut == Some(CutKind::Compacted) {
                self.add_call(Call {
                    id: CallId::random(),
                    purpose: Purpose::Summary,
                    direct: Vec::new(),
                    direct_usd: Some(0.0.into()),
                    cut: None,
                    cache_break: None,
                    ..call.clone()
                });
            }
            self.add_call(call);
            let fingerprint = self.rng.u64(..);
            self.waiting.push(Record::Step(Step {
                fingerprint,
                loose: self.rng.u64(..),
                anchor: Some(self.rng.u64(..)),
                conversation: agent.conversation.id,
                view: None,
                at,
                state: "{}".into(),
            }));
            agent.conversation.head = fingerprint;
            agent.conversation.active_at = at;
        }
        self.waiting.push(Record::Conversation(agent.conversation));
        self.conversations += 1;
    }

    fn add_call(&mut self, call: Call) {
        self.waiting.push(Record::Call(Box::new(call), None));
        self.calls += 1;
    }

    fn flush(&mut self) -> Result<()> {
        Ok(self.tenant.write(&std::mem::take(&mut self.waiting))?)
    }
}

impl Agent {
    fn step(&mut self, at: Seconds, rng: &mut Rng) -> Call {
        let before = self.view;
        let pause = at - self.conversation.active_at;
        let added = if before == 0 {
            OPENING_TOKENS
        } else {
            rng.u64(100..2600)
        };
        let is_cold = before > 0 && pause > CACHE_SECONDS;
        let (cut, kept) = match before {
            VIEW_LIMIT.. => (Some(CutKind::Compacted), 2 * OPENING_TOKENS),
            60_000.. if is_cold => (Some(CutKind::Pruned), before / 2),
            _ => (None, before),
        };
        self.view = kept + added;
        self.history += added;
        let cause = if is_cold {
            Some(BreakCause::Pause(pause))
        } else if cut.is_some() {
            Some(BreakCause::Cut)
        } else if before > 0 && rng.u8(..100) == 0 {
            Some(BreakCause::SystemLine(rng.u8(1..30)))
        } else {
            None
        };
        let output = rng.u64(40..900);
        let usage_of = |prompt: u64| {
            let read = if cause.is_some() { 0 } else { prompt - added };
            Usage {
                input: 4,
                cache_read: Some(read),
                cache_write: prompt - read - 4,
                cache_write_long: 0,
                output,
            }
        };
        let usage = usage_of(self.view);
        let direct = usage_of(self.view.max(self.history % (2 * VIEW_LIMIT)));
        let rates = self.prices.rates_at(self.view);
        let break_usd = kept as f64 * (rates.write - rates.read) / 1e6;
        let cache_break = cause.map(|cause| cause.to_break(kept, break_usd));
        Call {
            id: CallId::random(),
            logged_as: None,
            conversation: Some(self.conversation.id),
            at,
            purpose: if self.conversation.side {
                Purpose::Side
            } else {
                Purpose::Step
            },
            api: self.api,
            upstream: self.api.name().into(),
            model: self.model.into(),
            service_tier: None,
            harness: self.conversation.harness.clone(),
            machine: self.machine.clone(),
            run: None,
            subscription: false,
            quota: Default::default(),
            status: Some(200),
            stop: Some(Stop::ToolCall),
            usage: Some(usage),
            estimated: false,
            usd: Some(self.prices.usd(&usage, None).into()),
            direct: vec![direct],
            direct_usd: Some(self.prices.usd(&direct, None).into()),
            keep_warm_saved_usd: Default::default(),
            keep_warm_forgone_usd: Default::default(),
            login: None,
            answered_at: None,
            basis: Default::default(),
            carried_tokens: 0,
            follows_compaction: false,
            has_unpriced_fee: false,
            doubt_usd: Default::default(),
            split: Default::default(),
            history_tokens: self.history,
            error: None,
            link: None,
            window: self.window,
            first_byte_ms: Some(f64::from(rng.u32(400..3000))),
            duration_ms: f64::from(rng.u32(3000..20_000)),
            added_ms: 1.0,
            view: None,
            extras: None,
            spilled: (rng.u8(..25) == 0).into(),
            cut,
            decision: cut.map(|_| format!("the view goes from {before} to {} tokens", self.view)),
            cache_break,
        }
    }
}

/// Why a call read nothing from the cache.
#[derive(Clone, Copy)]
enum BreakCause {
    Pause(Seconds),
    Cut,
    /// The harness changed this line of its system prompt.
    SystemLine(u8),
}

impl BreakCause {
    fn to_break(self, tokens: u64, usd: f64) -> Break {
        let (cause, by, place) = match self {
            BreakCause::Pause(seconds) => (
                "expired",
                "pause",
                format!("a pause of {:.0} min", seconds / 60.0),
            ),
            BreakCause::Cut => (
                "compacted",
                "longhaul",
                "message 1 (user text), line 1".to_owned(),
            ),
            BreakCause::SystemLine(line) => (
                "system_changed",
                "harness",
                format!("system prompt, line {line}"),
            ),
        };
        let (advice, diff) = match self {
            BreakCause::Pause(_) => ("pauses outlast the cache".to_owned(), ""),
            _ => (
                format!("the prompt changes at {place}"),
                "-The time is 09:00.\n+The time is 09:05.",
            ),
        };
        Break {
            also: None,
            cause: cause.into(),
            by: by.into(),
            advice,
            diff: diff.into(),
            place,
            tokens,
            usd: Some(usd.into()),
        }
    }
}

/// What a harness sends after this many steps: about 4 KB for each.
fn long_request(steps: usize, model: &str) -> Result<Request> {
    let mut harness = longhaul_sim::SimClient::new(longhaul_sim::SimApi::Anthropic);
    for step in WorkScript::new(1).take(steps) {
        step.append_to(&mut harness);
    }
    let prompt = Prompt::read(
        &Endpoint::generate(Api::Anthropic, model),
        harness.request().body,
        &NoMemo,
    )?;
    let messages = prompt
        .entries
        .iter()
        .filter(|entry| entry.section == Section::History)
        .map(|entry| (entry.span.clone(), entry.hash))
        .collect();
    Ok(Request {
        body: prompt.body,
        messages,
        reply: None,
    })
}
