//! Gets a summary from the model, has it checked, and stores every try.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use longhaul_config::SummaryMethod;
use longhaul_providers::own::{self, COMPACTION_BETA};
use longhaul_providers::{Api, Prompt, Refusal, Seconds, Stop};
use longhaul_store::{Purpose, SummaryAttempt, Verdict};
use longhaul_strategies::summary::{
    Checked, FLATTENED_SYSTEM, Flattened, Native, Rejection, Rules, Sections, Source, Summary, instruction, validate,
};
use longhaul_strategies::{History, Layout, Limits};
use parking_lot::Mutex;
use tokio::task::block_in_place;

use super::failures::{Failures, MOST_REJECTED};
use super::lease::Lease;
use super::own_call::OwnCall;
use super::{Held, Key};
use crate::traffic::request::{Answer, Exchange, Prepared};

/// What the instruction and the answer need of the window.
const ROOM_TOKENS: u64 = 4000;
/// Stands in for an unknown window.
const SMALL_WINDOW: u64 = 32_000;

/// Per conversation: one summary at a time, and how the last ones have gone.
#[derive(Default)]
pub struct Summaries(Mutex<HashMap<Key, Arc<tokio::sync::Mutex<Failures>>>>);

enum Miss {
    Rejected(Rejection),
    /// The request itself was at fault, so another method may work.
    Refused(String),
    /// With the seconds that the provider asked us to wait.
    Unavailable(String, Seconds),
}

/// For a request that cannot fit without a summary: waits for one, but not for long.
pub async fn summarise_now(exchange: &Arc<Exchange>, prepared: Prepared) {
    let Prepared { position, circumstances, plan, .. } = prepared;
    let mut held = Held {
        exchange: exchange.clone(),
        position,
        orders: circumstances.orders,
        extras: plan.extras,
        state: Default::default(),
        ends_turn: false,
        is_fresh: false,
        due: 0.0,
        keep_warm_usd: 0.0,
    };
    let job = tokio::spawn(async move {
        let slot = held.exchange.app().background.summaries.slot(held.key());
        let was_running = slot.try_lock().is_err();
        drop((slot.lock().await, slot.clone()));
        if !was_running && !Lease::wait_out(&held.exchange.arrival, held.position.conversation.id).await {
            summarise(&mut held, "the history no longer fits in the window").await;
        }
    });
    let _ = tokio::time::timeout(Duration::from_secs(exchange.policy.compact.wait_seconds), job).await;
}

impl Summaries {
    fn slot(&self, key: Key) -> Arc<tokio::sync::Mutex<Failures>> {
        let mut slots = self.0.lock();
        let is_idle = |failures: tokio::sync::MutexGuard<Failures>| *failures == Failures::default();
        slots.retain(|_, slot| Arc::strong_count(slot) > 1 || !slot.try_lock().is_ok_and(is_idle));
        slots.entry(key).or_default().clone()
    }
}

pub(super) async fn summarise(held: &mut Held, reason: &str) {
    let (exchange, id) = (held.exchange.clone(), held.position.conversation.id);
    let (app, memory, now) = (exchange.app(), exchange.memory(), exchange.app().clock.now());
    let slot = app.background.summaries.slot(held.key());
    let Ok(mut failures) = slot.try_lock() else { return };
    let Some(lease) = Lease::take(&exchange.arrival, id) else { return };
    if app.storage.is_shared() {
        *failures = block_in_place(|| Failures::shared(memory, id)).unwrap_or(*failures);
    }
    if !failures.allow_a_try(now) {
        return;
    }
    let Some(job) = block_in_place(|| (!held.is_overtaken()).then(|| Job::new(held, reason))?) else { return };
    let outcome = job.run().await;
    let (renewed_at, paid_usd) = (*job.renewed_at.lock(), *job.paid_usd.lock());
    held.state.charge(paid_usd);
    renewed_at.into_iter().for_each(|at| held.note_renewal(at));

    let before = *failures;
    match outcome {
        Ok(()) => *failures = Failures::default(),
        Err(Miss::Unavailable(_, retry_after)) => failures.note_unanswered(now, retry_after),
        Err(miss) => {
            if failures.note_rejected(now) {
                let text = format!(
                    "no more summaries are paid for today, after {MOST_REJECTED} failed in a row; the last: {}",
                    miss.words()
                );
                app.warn(&memory.name, Some(id), "summaries_stopped", text);
            }
        }
    }
    if app.storage.is_shared() && *failures != before {
        block_in_place(|| failures.share(memory, id));
    }
    drop(lease);
}

impl Miss {
    fn words(&self) -> String {
        match self {
            Miss::Rejected(rejection) => rejection.to_string(),
            Miss::Refused(words) | Miss::Unavailable(words, _) => words.clone(),
        }
    }
}

/// One round: a try, and one more if that is rejected.
struct Job<'a> {
    held: &'a Held,
    reason: &'a str,
    history: History<'a>,
    forwarded: Prompt,
    source: Source,
    limits: Option<Limits>,
    window: u64,
    view_bytes: usize,
    bytes_per_token: f64,
    can_be_warm: bool,
    renewed_at: Mutex<Option<Seconds>>,
    paid_usd: Mutex<f64>,
}

impl<'a> Job<'a> {
    fn new(held: &'a Held, reason: &'a str) -> Option<Job<'a>> {
        let (exchange, circumstances) = (&held.exchange, held.circumstances());
        exchange.app().recorder.flush();
        let history = History::new(&exchange.prompt);
        let situation = exchange.situation(&circumstances, &history);
        let (policy, tokens) = (&exchange.policy.compact, held.state.sent.as_ref().map(|sent| sent.tokens));
        let has_room = tokens.is_some_and(|tokens| {
            situation.model.window.is_none_or(|window| tokens + ROOM_TOKENS.min(window / 8) < window)
        });
        let can_be_warm = has_room
            && match policy.method {
                SummaryMethod::Flattened => false,
                SummaryMethod::Warm => true,
                SummaryMethod::Auto | SummaryMethod::Native => policy.model.is_none() && held.state.is_warm(&situation),
            };
        let writer =
            policy.model.as_ref().map(|name| exchange.app().models.find(name, exchange.prompt.api, circumstances.now));
        let view_bytes = Layout::new(&history, &held.position.view, &exchange.route).weight();
        Some(Job {
            held,
            reason,
            forwarded: held.forwarded()?,
            source: Source::of(&history).with_files_of(&held.position.view),
            limits: situation.limits(exchange.prompt.api),
            window: writer.and_then(|model| model.window).or(situation.model.window).unwrap_or(SMALL_WINDOW),
            view_bytes,
            bytes_per_token: tokens
                .map_or(situation.model.bytes_per_token, |tokens| view_bytes as f64 / tokens.max(1) as f64),
            can_be_warm,
            renewed_at: Mutex::new(None),
            paid_usd: Mutex::new(0.0),
            history,
        })
    }

    fn rules<'b>(&self, earlier: Option<&'b Sections>) -> Rules<'b> {
        Rules::new(self.view_bytes, self.limits, earlier)
    }

    fn earlier(&self) -> Option<&'a Sections> {
        self.held.position.view.checkpoint.as_ref()?.sections.as_ref()
    }

    async fn run(&self) -> Result<(), Miss> {
        match self.attempt(self.can_be_warm, None).await {
            // A warm request has the caller's tools and output limit, so it is likely to end the same way again.
            Err(Miss::Rejected(why @ (Rejection::ToolCall | Rejection::CutOff))) => {
                self.attempt(false, Some(&why)).await
            }
            Err(Miss::Rejected(why)) => self.attempt(self.can_be_warm, Some(&why)).await,
            Err(Miss::Refused(_)) if self.can_be_warm => self.attempt(false, None).await,
            outcome => outcome,
        }
    }

    async fn attempt(&self, is_warm: bool, rejected: Option<&Rejection>) -> Result<(), Miss> {
        let text = instruction(&self.rules(None), rejected);
        let warm = is_warm.then(|| own::with_instruction(&self.forwarded, &text)).flatten();
        let mut attempt = self.new_attempt(if warm.is_some() { "warm" } else { "flattened" });
        let outcome = match warm {
            Some(body) => self.ask(self.held.own_call(Purpose::Summary, body), self.earlier(), &mut attempt).await,
            None => self.ask_flattened(&text, &mut attempt).await,
        };
        if attempt.method == "warm" && matches!(outcome, Ok(_) | Err(Miss::Rejected(_))) {
            *self.renewed_at.lock() = Some(attempt.at);
        }
        match &outcome {
            Ok(Checked { sections, mends }) => {
                attempt.verdict = if mends.is_empty() { Verdict::Accepted } else { Verdict::Mended };
                (attempt.findings, attempt.text) = (mends.clone(), sections.to_string());
                let summary = Summary::of(&self.history, sections.clone(), self.ask_native().await);
                attempt.summary = summary.and_then(|summary| serde_json::to_string(&summary).ok());
            }
            Err(miss) => {
                attempt.verdict = if matches!(miss, Miss::Rejected(_)) { Verdict::Rejected } else { Verdict::Failed };
                attempt.findings.push(miss.words());
            }
        }
        self.store(attempt);
        outcome.map(drop)
    }

    /// Each chunk's summary builds on the one before.
    async fn ask_flattened(&self, instruction: &str, attempt: &mut SummaryAttempt) -> Result<Checked, Miss> {
        let (held, prompt) = (self.held, &self.held.exchange.prompt);
        let chunk_bytes = (self.window.min(200_000) as f64 * self.bytes_per_token.min(3.0) / 2.0) as usize;
        let model = held.exchange.policy.compact.model.as_ref().unwrap_or(&prompt.model);
        let mut checked = Checked { sections: Sections::default(), mends: Vec::new() };
        let mut earlier = self.earlier().cloned();
        for chunk in block_in_place(|| Flattened::new(&self.history, &held.position.view, chunk_bytes)).chunks {
            let message = Flattened::message(&chunk, earlier.as_ref(), instruction);
            let mut call =
                held.own_call(Purpose::Summary, own::flattened(&self.forwarded, model, FLATTENED_SYSTEM, &message));
            // Gemini and Azure name the model in the path.
            let path = call.url.path().replace(&format!("/{}:", prompt.model), &format!("/{model}:"));
            let path = match path.split_once("/deployments/").filter(|_| *model != prompt.model) {
                Some((start, rest)) => format!("{start}/deployments/{model}{}", rest.trim_start_matches(|c| c != '/')),
                None => path,
            };
            call.url.set_path(&path);
            let next = self
                .ask(OwnCall { model: model.clone(), betas: Vec::new(), ..call }, earlier.as_ref(), attempt)
                .await?;
            checked.mends.extend(next.mends);
            (earlier, checked.sections) = (Some(next.sections.clone()), next.sections);
        }
        Ok(checked)
    }

    async fn ask(
        &self,
        call: OwnCall,
        earlier: Option<&Sections>,
        attempt: &mut SummaryAttempt,
    ) -> Result<Checked, Miss> {
        let answer = self.pay(call, attempt).await?;
        attempt.text = answer.reply.text.clone();
        block_in_place(|| validate(&answer.reply, &self.source, &self.rules(earlier))).map_err(Miss::Rejected)
    }

    /// The provider's own summary, beside the portable one. If it fails, the portable one serves alone.
    async fn ask_native(&self) -> Option<Native> {
        let exchange = &self.held.exchange;
        let is_wanted = exchange.policy.compact.method == SummaryMethod::Native && self.held.state.sent.is_some();
        let (body, suffix) = own::native_compaction(&self.forwarded).filter(|_| is_wanted)?;
        let (mut call, mut attempt) = (self.held.own_call(Purpose::Summary, body), self.new_attempt("native"));
        let path = format!("{}{suffix}", call.url.path());
        call.url.set_path(&path);
        call.betas.extend((exchange.prompt.api == Api::Anthropic).then_some(COMPACTION_BETA));
        let json = self.pay(call, &mut attempt).await.and_then(|Answer { reply, .. }| {
            let compaction = reply.compaction.filter(|_| reply.stop == Some(Stop::Compaction));
            compaction
                .and_then(|json| own::native_summary(exchange.prompt.api, &json))
                .ok_or(Miss::Rejected(Rejection::Blank))
        });
        attempt.verdict = if json.is_ok() { Verdict::Accepted } else { Verdict::Failed };
        attempt.findings.extend(json.as_ref().err().map(Miss::words));
        self.store(attempt);
        Some(Native { route: exchange.route.clone(), json: json.ok()? })
    }

    async fn pay(&self, call: OwnCall, attempt: &mut SummaryAttempt) -> Result<Answer, Miss> {
        block_in_place(|| self.held.check_budget()).map_err(|_| Miss::Unavailable("a budget is spent".into(), 0.0))?;
        let (answer, row) = self.held.make(call).await;
        *self.paid_usd.lock() += row.usd.unwrap_or(0.0);
        attempt.usd = attempt.usd.zip(row.usd).map(|(before, now)| before + now);
        let retry_after = answer.headers.get("retry-after").and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        let is_overflow = || {
            matches!(Refusal::of(400, answer.reply.error.as_deref().unwrap_or_default()), Some(Refusal::Overflow(_)))
        };
        match answer.status {
            None => Err(Miss::Unavailable(self.held.failure_words(&answer), 0.0)),
            _ if !answer.is_refused() => Ok(answer),
            Some(400 | 404 | 413 | 422) => Err(Miss::Refused(self.held.failure_words(&answer))),
            _ if is_overflow() => Err(Miss::Refused(self.held.failure_words(&answer))),
            _ => Err(Miss::Unavailable(self.held.failure_words(&answer), retry_after.unwrap_or(0).into())),
        }
    }

    fn new_attempt(&self, method: &str) -> SummaryAttempt {
        SummaryAttempt {
            conversation: self.held.position.conversation.id,
            at: self.held.exchange.app().clock.now(),
            reason: self.reason.to_owned(),
            method: method.to_owned(),
            verdict: Verdict::Failed,
            findings: Vec::new(),
            usd: Some(0.0),
            tokens_before: (self.view_bytes as f64 / self.bytes_per_token) as u64,
            tokens_after: 0,
            text: String::new(),
            summary: None,
        }
    }

    fn store(&self, mut attempt: SummaryAttempt) {
        attempt.tokens_after = (attempt.text.len() as f64 / self.bytes_per_token) as u64;
        self.held.exchange.app().metrics.count_summary(attempt.verdict);
        let findings = crate::traffic::app::label(&attempt.findings.join("; "));
        tracing::info!(
            "{} {} summary: {:?} {findings}",
            &attempt.conversation.to_string()[..8],
            attempt.method,
            attempt.verdict
        );
        block_in_place(|| self.held.exchange.memory().ask(|tenant| tenant.add_summary(&attempt)));
    }
}
