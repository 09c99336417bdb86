//! Turns a finished or broken call into a ledger row, and into the state that the next request starts from.

use std::sync::Arc;
use std::time::Instant;

use http::HeaderMap;
use longhaul_providers::catalogue::Model;
use longhaul_providers::json::Node;
use longhaul_providers::{Extras, Reply, Seconds, Stop, Usage};
use longhaul_store::{Break, Call, CallId, CutKind, Entry, Purpose, Request, Step, Tenant};
use longhaul_strategies::breaks::Shortfall;
use longhaul_strategies::words::{dollars, grouped};
use longhaul_strategies::{Cut, History, Settled, settle};

use super::exchange::Arrival;
use super::recognise::reply_print;
use super::{Exchange, Prepared, ReplyReader};
use crate::app::label;
use crate::failure::Failure;
use crate::health::contain;
use crate::inspect::{self, Rebuilt};
use crate::memory::Known;
use crate::recorder::Completion;
use crate::{models, tokens};

const QUOTA_HEADERS: [&str; 4] = ["anthropic-ratelimit-", "x-ratelimit-", "x-codex-", "x-quota-"];

/// How a provider has answered so far.
pub struct Answer {
    pub sent: Instant,
    pub status: Option<u16>,
    pub headers: HeaderMap,
    pub first_byte: Option<Instant>,
    pub reply: Reply,
    /// The provider cannot have done any work.
    pub was_not_sent: bool,
}

impl Answer {
    pub fn awaited() -> Answer {
        Answer {
            sent: Instant::now(),
            status: None,
            headers: HeaderMap::new(),
            first_byte: None,
            reply: Reply::default(),
            was_not_sent: false,
        }
    }

    pub fn is_refused(&self) -> bool {
        let has_failed_at_once = self.reply.error.is_some() && self.reply.usage.is_none() && self.reply.text.is_empty();
        self.was_not_sent || has_failed_at_once || self.status.is_some_and(|status| status >= 300)
    }
}

/// A call in flight. It is recorded when dropped, however it has ended.
pub struct Recording {
    arrival: Arc<Arrival>,
    /// `None` for a body that we could not read.
    planned: Option<(Arc<Exchange>, Arc<Prepared>)>,
    answer: Answer,
    pub reader: ReplyReader,
    is_read: bool,
    is_last_try: bool,
}

impl Recording {
    pub fn start(arrival: Arc<Arrival>, planned: Option<(Arc<Exchange>, Arc<Prepared>)>) -> Recording {
        let reader = ReplyReader::new(arrival.endpoint.api, &HeaderMap::new());
        Recording { arrival, planned, answer: Answer::awaited(), reader, is_read: false, is_last_try: true }
    }

    pub fn sent(&mut self, outcome: Result<reqwest::Response, Failure>) -> Result<reqwest::Response, Failure> {
        self.answer.was_not_sent = matches!(outcome, Err(Failure::Unreachable { was_sent: false, .. }));
        let response = outcome?;
        (self.answer.status, self.answer.headers) = (Some(response.status().as_u16()), response.headers().clone());
        self.reader = ReplyReader::new(self.arrival.endpoint.api, response.headers());
        Ok(response)
    }

    pub fn received(&mut self, bytes: &[u8]) {
        self.answer.first_byte.get_or_insert_with(Instant::now);
        self.reader.feed(bytes);
    }

    /// Returns the provider's error, if the reply held one.
    pub fn finish_reading(&mut self) -> Option<String> {
        if !std::mem::replace(&mut self.is_read, true) {
            self.answer.reply = self.reader.finish();
        }
        self.answer.reply.error.clone()
    }

    pub fn hides_usage(&self) -> bool {
        self.planned.as_ref().is_some_and(|(_, prepared)| prepared.plan.extras.include_usage)
    }

    /// The whole reply has come.
    pub fn ended(mut self) {
        self.finish_reading();
        let reply = &mut self.answer.reply;
        reply.stop = reply.stop.or(reply
            .usage
            .filter(|_| {
                !self.answer.headers.get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(b"text/"))
            })
            .map(|_| Stop::EndTurn));
    }

    pub fn retried(mut self) {
        self.is_last_try = false;
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.finish_reading();
        contain("recording a call", || match &self.planned {
            Some((exchange, prepared)) => exchange.record(prepared, &self.answer, self.is_last_try),
            None => self.arrival.record_unread(&self.answer),
        });
        if self.is_last_try {
            self.arrival.release();
        }
    }
}

/// What every row has, whoever made the call. A refused call costs nothing.
pub fn ledger_row(
    arrival: &Arrival,
    purpose: Purpose,
    model_name: &str,
    model: &Model,
    at: Seconds,
    answer: &Answer,
) -> Call {
    let (route, reply) = (&arrival.route, &answer.reply);
    let milliseconds = |from: Instant, to: Instant| to.saturating_duration_since(from).as_secs_f64() * 1e3;
    let is_quota = |name: &str| {
        route.subscription && QUOTA_HEADERS.iter().any(|start| name.starts_with(start)) && !name.contains("state")
    };
    let quota = answer.headers.iter().filter(|(name, _)| is_quota(name.as_str()));
    let usage = if answer.is_refused() { Some(Usage::default()) } else { reply.usage };
    let service_tier = reply.service_tier.as_deref().map(label);
    Call {
        id: CallId::random(),
        conversation: None,
        at,
        purpose,
        api: arrival.endpoint.api,
        upstream: route.upstream.clone(),
        model: model_name.to_owned(),
        harness: arrival.caller.harness.name().to_owned(),
        machine: arrival.app.machine.clone(),
        run: route.run.as_ref().map(|run| run.id.clone()),
        subscription: route.subscription,
        quota: quota.filter_map(|(name, value)| Some((name.to_string(), label(value.to_str().ok()?)))).collect(),
        status: answer.status,
        stop: if answer.is_refused() { Some(Stop::Error) } else { reply.stop.or(Some(Stop::Aborted)) },
        usage,
        estimated: false,
        usd: if answer.is_refused() {
            Some(0.0)
        } else {
            usage.and_then(|usage| models::usd(model, &[usage], service_tier.as_deref()))
        },
        service_tier,
        direct: Vec::new(),
        direct_usd: Some(0.0),
        keep_warm_saved_usd: 0.0,
        keep_warm_forgone_usd: 0.0,
        history_tokens: 0,
        window: model.window,
        first_byte_ms: answer.first_byte.map(|first| milliseconds(answer.sent, first)),
        duration_ms: milliseconds(answer.sent, Instant::now()),
        added_ms: if matches!(purpose, Purpose::Step | Purpose::Side) {
            milliseconds(arrival.started, answer.sent)
        } else {
            0.0
        },
        view: None,
        extras: None,
        spilled: 0,
        cut: None,
        decision: None,
        cache_break: None,
    }
}

pub fn log_call(call: &Call) {
    let conversation = call.conversation.map_or("--------".to_owned(), |id| id.to_string()[..8].to_owned());
    let status = call.status.map_or("no answer".to_owned(), |status| status.to_string());
    let tokens = call.usage.map_or("tokens unknown".to_owned(), |usage| {
        let cached = usage
            .cache_read
            .map_or("cache unknown".to_owned(), |read| format!("{}% cached", read * 100 / usage.prompt().max(1)));
        format!("{} in ({cached}), {} out", grouped(usage.prompt()), grouped(usage.output))
    });
    let notes = [
        (call.purpose != Purpose::Step).then(|| format!("{:?} call", call.purpose).to_lowercase()),
        call.estimated.then(|| "estimated".to_owned()),
        (call.stop == Some(Stop::Aborted)).then(|| "aborted".to_owned()),
        call.subscription.then(|| "subscription, API-equivalent".to_owned()),
        (call.spilled > 0).then(|| format!("spilled {}", call.spilled)),
        call.cache_break.as_ref().map(|found| format!("cache break: {} ({})", found.cause, label(&found.place))),
        call.cut.and(call.decision.clone()),
    ];
    let notes: String = notes.into_iter().flatten().map(|note| format!("; {note}")).collect();
    let usd = call.usd.map_or("unpriced".to_owned(), dollars);
    tracing::info!(
        "{conversation} {} {} {status}: {tokens}, {usd}, {:.1} s{notes}",
        call.upstream,
        call.model,
        call.duration_ms / 1e3
    );
}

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

    /// A provider's words, fit to be logged: some errors quote the key.
    pub fn without_credentials(&self, words: &str) -> String {
        let headers = ["authorization", "x-api-key", "api-key", "x-goog-api-key"]
            .map(|name| self.headers.get(name)?.to_str().ok()?.rsplit(' ').next().map(String::from));
        let in_query = self.route.url.query_pairs().filter(|(name, _)| name == "key").map(|(_, key)| key.into_owned());
        let secrets = headers.into_iter().flatten().chain(in_query).filter(|secret| !secret.is_empty());
        label(&secrets.fold(words.to_owned(), |words, secret| words.replace(&secret, "[credential]")))
    }
}

impl Exchange {
    fn record(self: &Arc<Self>, prepared: &Arc<Prepared>, answer: &Answer, is_last_try: bool) {
        let Prepared { position, plan, circumstances, purpose, .. } = &**prepared;
        let history = History::new(&self.prompt);
        let mut call =
            ledger_row(&self.arrival, *purpose, &self.prompt.model, &circumstances.model, self.arrival.at, answer);
        (call.conversation, call.harness) = (Some(position.conversation.id), position.conversation.harness.clone());
        (call.view, call.history_tokens) = (position.view_id, plan.tokens);
        call.extras = (plan.extras != Extras::default()).then(|| serde_json::to_string(&plan.extras).ok()).flatten();
        (call.spilled, call.decision) = (plan.spilled, plan.decision.clone());
        call.cut = plan.cut.map(|cut| match cut {
            Cut::Pruned => CutKind::Pruned,
            Cut::Compacted => CutKind::Compacted,
            Cut::Restored => CutKind::Restored,
        });
        let request = is_last_try.then(|| self.request_to_archive());
        let conversation = Entry::Conversation(self.touched(position, *purpose));
        if answer.is_refused() {
            log_call(&call);
            self.app().recorder.write(&self.memory().name, vec![conversation, Entry::Call(Box::new(call), request)]);
            return;
        }

        self.raise_alarms(&history, &call);
        call.estimated = call.usage.is_none();
        let usage = *call.usage.get_or_insert_with(|| plan.guess_usage(self.arrival.at));
        let tokens = answer.reply.context_tokens().unwrap_or(plan.tokens);
        let mut settled =
            settle(&self.situation(circumstances, &history), &history, &position.view, plan, usage, tokens, call.id.0);
        if *purpose != Purpose::Step || answer.reply.usage.is_none() {
            (settled.shortfall, settled.hit_rate) = (None, None);
        }
        call.direct_usd = models::usd(&circumstances.model, &settled.direct, call.service_tier.as_deref());
        (call.direct, call.history_tokens) = (std::mem::take(&mut settled.direct), settled.history_tokens);
        (call.keep_warm_saved_usd, call.keep_warm_forgone_usd) =
            (settled.keep_warm_saved_usd, settled.keep_warm_forgone_usd);
        let completion = self.completion(prepared, &call, answer, &settled);
        if completion.is_none() {
            log_call(&call);
        }
        let (stop, mut entries) = (call.stop, vec![Entry::Call(Box::new(call), request)]);
        if *purpose != Purpose::Step && !position.conversation.side {
            entries.insert(0, conversation);
            self.app().recorder.write_completed(&self.memory().name, entries, completion);
            return;
        }
        let mut position = position.clone();
        position.state.get_or_insert_default().accepted = position.view_id;
        let reply_step = answer.reply.id.as_deref().filter(|_| self.prompt.is_kept_by_provider()).map(reply_print);
        let step = |print| Step {
            print,
            loose: 0,
            anchor: None,
            conversation: position.conversation.id,
            view: None,
            at: self.arrival.at,
            state: "{}".into(),
        };
        entries.extend(reply_step.map(step).map(Entry::Step));
        self.remember(&history, &position, *purpose, &settled.state, entries, completion);
        if let Some((print, own)) = reply_step.zip(self.memory().step(position.print)) {
            self.memory().remember(Known { print, ..Known::clone(&own) });
        }
        if *purpose == Purpose::Step && stop != Some(Stop::Aborted) {
            self.app().background.hold(self, &history, prepared, position, settled.state, stop != Some(Stop::ToolCall));
        }
    }

    fn request_to_archive(&self) -> Request {
        let messages = self.prompt.entries.iter().filter(|entry| entry.section == longhaul_providers::Section::History);
        Request {
            body: self.prompt.body.clone(),
            messages: messages.map(|entry| (entry.span.clone(), entry.hash)).collect(),
        }
    }

    /// The slow part of a row, if it has one: a count of tokens, a diagnosis, or a change in the hit rate.
    fn completion(
        self: &Arc<Self>,
        prepared: &Arc<Prepared>,
        call: &Call,
        answer: &Answer,
        settled: &Settled,
    ) -> Option<Completion> {
        let lacks_prompt = answer.reply.usage.is_none();
        let output = (lacks_prompt || call.stop == Some(Stop::Aborted))
            .then(|| format!("{}{}", answer.reply.other_output, answer.reply.text));
        let hit_rate = settled.hit_rate.filter(|rate| *rate < 1.0 || prepared.circumstances.hit_rate < 1.0);
        let shortfall = settled.shortfall.clone();
        if output.is_none() && shortfall.is_none() && hit_rate.is_none() {
            return None;
        }
        let (exchange, prepared) = (self.clone(), prepared.clone());
        Some(Box::new(move |call, tenant| {
            let forwarded = || {
                inspect::forwarded(&exchange.prompt, &prepared.position.view, &prepared.plan.extras, &exchange.route)
            };
            if let Some(output) = output {
                let prompt = lacks_prompt.then(forwarded).flatten().map(|prompt| tokens::in_prompt(&prompt));
                count(call, &prepared.circumstances.model, prompt, tokens::in_text(&output));
            }
            call.cache_break = shortfall.map(|shortfall| diagnose(&shortfall, tenant, forwarded));
            hit_rate.into_iter().for_each(|rate| exchange.memory().learn_hit_rate(&exchange.route, rate));
            log_call(call);
        }))
    }
}

/// Puts our own counts in place of what the provider left out, in the real call and in its direct twin alike.
fn count(call: &mut Call, model: &Model, prompt: Option<u64>, output: u64) {
    let correction = prompt.zip(call.usage).map_or(0, |(counted, guess)| counted as i64 - guess.prompt() as i64);
    for usage in call.usage.iter_mut().chain(call.direct.last_mut()) {
        let fresh = usage.input as i64 + correction;
        (usage.input, usage.output) = (fresh.max(0) as u64, usage.output.max(output));
        usage.cache_read = usage.cache_read.map(|read| read.saturating_add_signed(fresh.min(0)));
    }
    call.estimated = true;
    call.usd = models::usd(model, call.usage.as_slice(), call.service_tier.as_deref());
    call.direct_usd = models::usd(model, &call.direct, call.service_tier.as_deref());
}

fn diagnose(
    shortfall: &Shortfall,
    tenant: Option<&Tenant>,
    forwarded: impl FnOnce() -> Option<longhaul_providers::Prompt>,
) -> Break {
    let earlier = tenant.filter(|_| shortfall.cause.has_a_place()).and_then(|tenant| {
        let call = tenant.call(CallId(shortfall.earlier_call)).ok()??;
        Rebuilt::of(tenant, &call).ok()??.forwarded()
    });
    let prompts = earlier.and_then(|earlier| Some((earlier, forwarded()?)));
    let diagnosis = shortfall.diagnose(prompts.as_ref().map(|(earlier, later)| (earlier, later)));
    Break {
        cause: shortfall.cause.name().to_owned(),
        by: shortfall.cause.by().to_owned(),
        place: diagnosis.place,
        diff: diagnosis.diff,
        advice: diagnosis.advice,
        tokens: shortfall.tokens,
        usd: shortfall.usd,
    }
}
