//! The checks of `longhaul doctor --live`: caching, a cut, reasoning and a summary.

use std::io;

use anyhow::{Context, ensure};
use longhaul_engine::Rebuilt;
use longhaul_providers::{Item, Kind, Tap};
use longhaul_sim::{ModelAnswer, SimApi, SimClient, SimRequest};
use longhaul_store::{Call, CutKind, Verdict};
use longhaul_strategies::History;
use serde_json::{Value, json};

use super::{Diagnosis, Level};
use crate::cli::output::{counted, tokens};
use crate::host::clock::Clock;
use crate::server::scratch_proxy::{AnsweredCall, ScratchProxy};

/// Enough for the largest minimum that a provider's cache has, 4,096 tokens.
const SYSTEM_LINES: usize = 300;
/// Each round adds one output, so that the model's last answer is among the two newest steps, which a cut spares.
const OUTPUT_LINES: usize = 110;
const MOST_ROUNDS: usize = 6;
/// Caches that need no marker may miss now and then.
const CACHE_TRIES: usize = 3;
const MOST_OUTPUT_TOKENS: u32 = 4000;

/// The number at the start keeps an earlier check's cache from answering this one.
fn system_prompt() -> String {
    let shelf = |number| {
        format!("The shelf with the number {number} holds spare parts and is counted every week.\n")
    };
    let shelves: String = (0..SYSTEM_LINES).map(shelf).collect();
    format!(
        "You help with stocktaking in warehouse {}. Keep your answers short.\n{shelves}",
        fastrand::u64(..)
    )
}

pub struct Probe {
    pub proxy: ScratchProxy,
    conversation: SimClient,
    key: Option<String>,
    outputs: usize,
    /// Anthropic's setting, once reasoning is wanted.
    thinking: Option<Value>,
    pub has_failed: bool,
}

impl Probe {
    pub fn new(proxy: ScratchProxy, mut conversation: SimClient, key: Option<String>) -> Probe {
        conversation.system = system_prompt();
        Probe {
            proxy,
            conversation,
            key,
            outputs: 0,
            thinking: None,
            has_failed: false,
        }
    }

    pub async fn check(&mut self) -> anyhow::Result<()> {
        let diagnosis = self.caching().await?;
        self.report(diagnosis)?;
        let (diagnosis, cut) = self.cut().await?;
        self.report(diagnosis)?;
        if let Some(cut) = cut {
            let diagnosis = self.reasoning(&cut)?;
            self.report(diagnosis)?;
        }
        let diagnosis = self.summary().await?;
        Ok(self.report(diagnosis)?)
    }

    pub fn report(&mut self, diagnosis: Diagnosis) -> io::Result<()> {
        self.has_failed |= diagnosis.level == Level::Failure;
        diagnosis.print()
    }

    async fn caching(&mut self) -> anyhow::Result<Diagnosis> {
        let mut call = self.step().await?;
        for _ in 0..CACHE_TRIES {
            call = self.step().await?;
            let usage = call.usage.unwrap_or_default();
            if usage.read() > 0 {
                let read = tokens(usage.read());
                let all = tokens(usage.prompt());
                let text = format!("{read} of {all} prompt tokens came from the cache");
                return Ok(Diagnosis::ok("caching", text));
            }
        }
        if call.estimated || call.usage.is_none_or(|usage| usage.cache_read.is_none()) {
            return Ok(Diagnosis::warning(
                "caching",
                "the replies have no cache figures",
                "none; hit rates there will be unknown",
            ));
        }
        let text = format!("{CACHE_TRIES} repeats of a prompt read nothing from the cache");
        let remedy = "see whether this model has a prompt cache, and set first_party if it takes cache markers";
        Ok(Diagnosis::warning("caching", text, remedy))
    }

    /// Where a provider can bind reasoning, the cut comes in the middle of a turn and after the model's real answers.
    async fn cut(&mut self) -> anyhow::Result<(Diagnosis, Option<AnsweredCall>)> {
        let SimClient { api, model, .. } = &self.conversation;
        let may_bind = matches!(api, SimApi::Anthropic | SimApi::Responses);
        self.thinking = thinking_setting(*api, model);
        for _ in 0..MOST_ROUNDS {
            self.add_output();
            if !may_bind {
                self.conversation
                    .assistant(ModelAnswer::text("I have read them."));
                self.conversation.user("Answer with the number.");
            }
            let answered = self.send().await?;
            let mut continued = self.conversation.clone();
            match continued.receive(&answered.body) {
                Ok(answer) if may_bind && answer.calls.is_empty() && !answer.text.is_empty() => {
                    self.conversation = continued
                }
                _ => self.conversation.assistant(ModelAnswer::text("OK")),
            }
            let call = &answered.call;
            if call.cut.is_some() {
                let sent = tokens(call.usage.unwrap_or_default().prompt());
                let whole = tokens(call.history_tokens);
                let text = format!("the provider accepted {sent} tokens in place of about {whole}");
                return Ok((Diagnosis::ok("cut", text), Some(answered)));
            }
        }
        let remedy = "turn prune.enabled on for this upstream and model";
        let failure = Diagnosis::failure("cut", "longhaul made no cut", remedy);
        Ok((failure, None))
    }

    fn reasoning(&self, AnsweredCall { body, call }: &AnsweredCall) -> anyhow::Result<Diagnosis> {
        let rebuilt = self
            .proxy
            .ask(|tenant| Ok(Rebuilt::of(tenant, call)?))?
            .context("the request was not stored")?;
        let history = History::new(&rebuilt.original);
        let is_thinking = |item: &Item| item.part.kind == Kind::Thinking;
        let first_kept = history.steps[rebuilt.view.boundary()].items.start;
        let spared = &history.items[first_kept..];
        let all = spared.iter().copied().filter(is_thinking).count() as u64;
        let sent = rebuilt.forwarded().map_or(0, |prompt| {
            prompt.items().filter(is_thinking).count() as u64
        });
        if all == 0 {
            let text = "there was none before the cut to survive it";
            let remedy =
                "to find out, name a model that reasons, on the anthropic or responses API";
            return Ok(Diagnosis::warning("reasoning", text, remedy));
        }
        let mut tap = Tap::new(call.api, true);
        tap.feed(body);
        let of_all = |some| format!("{some} of {}", counted(all, "block"));
        let text = match tap.finish().dropped_reasoning.map(u64::from) {
            Some(dropped @ 1..) => format!(
                "did not survive the cut: the provider dropped {}",
                of_all(dropped)
            ),
            _ if sent < all => format!(
                "did not survive the cut: longhaul had to remove {}",
                of_all(all - sent)
            ),
            Some(_) => format!("survived the cut: the provider kept {}", of_all(all)),
            None => format!(
                "seems to have survived the cut: the provider took {} and reported no drop",
                of_all(all)
            ),
        };
        Ok(Diagnosis::ok("reasoning", text))
    }

    /// It starts afresh, so that no cut is forced before there is a summary.
    async fn summary(&mut self) -> anyhow::Result<Diagnosis> {
        self.conversation.messages.clear();
        self.add_output();
        self.conversation
            .assistant(ModelAnswer::text("I have read them."));
        let before = self.step().await?;
        self.proxy.order_compaction(&before)?;
        let cuts = [self.step().await?.cut, self.step().await?.cut];
        let attempts = self.proxy.ask(|tenant| {
            Ok(before
                .conversation
                .map(|id| tenant.summaries(id))
                .transpose()?)
        })?;
        let remedy = "try another compact.method or compact.model for this upstream, with compact.enabled on";
        Ok(match attempts.unwrap_or_default().pop() {
            None => Diagnosis::failure("summary", "longhaul asked for no summary", remedy),
            Some(attempt) if matches!(attempt.verdict, Verdict::Rejected | Verdict::Failed) => {
                Diagnosis::failure(
                    "summary",
                    format!("no valid summary: {}", attempt.findings.join("; ")),
                    remedy,
                )
            }
            Some(_) if !cuts.contains(&Some(CutKind::Compacted)) => Diagnosis::failure(
                "summary",
                "a valid summary was written, but not swapped in",
                remedy,
            ),
            Some(attempt) => Diagnosis::ok(
                "summary",
                format!(
                    "a {} request gave a valid summary, and the provider accepted the checkpoint",
                    attempt.method
                ),
            ),
        })
    }

    fn add_output(&mut self) {
        self.conversation
            .user("Read the next stock list, and work out how many rows all so far have. Never throw a list away.");
        let list = self.outputs;
        let line = |row| {
            format!(
                "List {list}, row {row}: the bolts and washers were counted and are all there.\n"
            )
        };
        self.conversation.assistant(ModelAnswer::call(
            "read",
            json!({"path": format!("stock/list-{list}.txt")}),
        ));
        self.conversation
            .results([(0..OUTPUT_LINES).map(line).collect::<String>()]);
        self.outputs += 1;
    }

    /// One turn. The history gets a fixed answer, so that it stays valid whatever the model says.
    async fn step(&mut self) -> anyhow::Result<Call> {
        self.conversation.user("Answer with the one word OK.");
        let answered = self.send().await?;
        self.conversation.assistant(ModelAnswer::text("OK"));
        Ok(answered.call)
    }

    async fn send(&self) -> anyhow::Result<AnsweredCall> {
        self.proxy.set_clock(Clock::System.now()).await;
        let answered = self.proxy.send(self.request()?).await?;
        self.conversation
            .clone()
            .receive(&answered.body)
            .map_err(anyhow::Error::msg)?;
        // The proxy hides a refusal by sending the request again without its edits.
        let call = &answered.call;
        let rows = self
            .proxy
            .ask(|tenant| Ok(tenant.newest_calls(call.conversation, 10)?))?;
        let had_other_edits = |row: &Call| {
            row.at == call.at
                && row.status >= Some(400)
                && row.view.is_some()
                && row.view != call.view
        };
        let has_kept_cut = matches!(call.cut, Some(CutKind::Pruned | CutKind::Compacted));
        ensure!(
            has_kept_cut || !rows.iter().any(|(row, _)| had_other_edits(row)),
            "the provider refused longhaul's edits"
        );
        Ok(answered)
    }

    /// With the user's key, a low output limit, and no setting that only some models take.
    fn request(&self) -> io::Result<SimRequest> {
        let mut request = self.conversation.request().edited(|body| {
            for name in ["max_tokens", "max_completion_tokens", "max_output_tokens"] {
                if let Some(limit) = body.get_mut(name) {
                    *limit = json!(MOST_OUTPUT_TOKENS);
                }
            }
            if let Some(generation) = body.get_mut("generationConfig") {
                *generation = json!({"maxOutputTokens": MOST_OUTPUT_TOKENS});
            }
            if let Some(fields) = body.as_object_mut() {
                fields.retain(|name, _| name != "thinking" && name != "reasoning");
                if let Some(thinking) = &self.thinking {
                    fields.insert("thinking".to_owned(), thinking.clone());
                }
            }
        })?;
        request.headers.retain_mut(|(_, value)| {
            let is_credential = value.contains(SimClient::KEY);
            *value = value.replace(SimClient::KEY, self.key.as_deref().unwrap_or_default());
            !is_credential || self.key.is_some()
        });
        Ok(request)
    }
}

/// `None` for any model but Claude on Anthropic's API.
fn thinking_setting(api: SimApi, model: &str) -> Option<Value> {
    if api != SimApi::Anthropic || !model.contains("claude") {
        None
    } else if model.contains("-4-5") {
        Some(json!({"type": "enabled", "budget_tokens": 1024}))
    } else {
        Some(json!({"type": "adaptive"}))
    }
}
