//! `longhaul doctor --live`: a short, made-up conversation with a real provider, through a proxy of its own.

use std::io;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use longhaul_config::Config;
use longhaul_engine::Rebuilt;
use longhaul_providers::{Item, Kind, Tap, Usage};
use longhaul_sim::{ModelAnswer, SimApi, SimClient, SimRequest};
use longhaul_store::{Call, CutKind, Verdict};
use longhaul_strategies::History;
use longhaul_strategies::words::dollars;
use serde_json::{Value, json};

use super::{Finding, Level};
use crate::cli::Settings;
use crate::cli::output::{Amount, agrees, counted, print, tokens};
use crate::host::clock::Clock;
use crate::server::scratch_proxy::{AnsweredCall, ScratchProxy};
use crate::upstream::names::base_url;
use longhaul_engine::{Models, usd};

/// A limit so low that a few outputs force a cut.
const POLICY: [(&str, &str); 7] = [
    ("LONGHAUL_COMPACT_LIMIT_TOKENS", "16000"),
    ("LONGHAUL_COMPACT_ENABLED", "true"),
    ("LONGHAUL_COMPACT_ON_SUBSCRIPTION", "true"),
    ("LONGHAUL_PRUNE_ENABLED", "true"),
    ("LONGHAUL_PRUNE_KEEP_RECENT_TOKENS", "1500"),
    ("LONGHAUL_SPILL_ENABLED", "false"),
    ("LONGHAUL_CACHE_KEEP_WARM", "false"),
];
/// Enough for the largest minimum that a provider's cache has, 4,096 tokens.
const SYSTEM_LINES: usize = 300;
/// Each round adds one output, so that the model's last answer is among the two newest steps, which a cut spares.
const OUTPUT_LINES: usize = 110;
const MOST_ROUNDS: usize = 6;
/// Caches that need no marker may miss now and then.
const CACHE_TRIES: usize = 3;
const MOST_OUTPUT_TOKENS: u32 = 4000;
/// A usual check, if nothing is cached.
const USUAL_CALLS: [Usage; 10] = [Usage {
    input: 0,
    cache_read: None,
    cache_write: 12_000,
    cache_write_long: 0,
    output: 300,
}; 10];

/// The name, API, a cheap model and the key's variable.
const BUILT_IN: [(&str, Wire, &str, &str); 3] = [
    (
        "anthropic",
        Wire::Anthropic,
        "claude-haiku-4-5",
        "ANTHROPIC_API_KEY",
    ),
    ("openai", Wire::Responses, "gpt-6.1-terra", "OPENAI_API_KEY"),
    ("gemini", Wire::Gemini, "gemini-3.8-flash", "GEMINI_API_KEY"),
];

#[derive(clap::Args)]
pub struct Options {
    /// The model to check [default: a cheap one, on anthropic, openai and gemini]
    #[arg(long, requires = "live")]
    model: Option<String>,
    /// The API to speak [default: the provider's own, or else chat]
    #[arg(long, value_enum, requires = "live")]
    api: Option<Wire>,
    /// The variable that holds the key [default: the provider's usual one, or else no key]
    #[arg(long, value_name = "NAME", requires = "live")]
    key_variable: Option<String>,
    /// Do not ask before spending
    #[arg(short, long, requires = "live")]
    yes: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Wire {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

impl Wire {
    fn apis(self) -> (SimApi, longhaul_providers::Api) {
        match self {
            Wire::Chat => (SimApi::Chat, longhaul_providers::Api::Chat),
            Wire::Responses => (SimApi::Responses, longhaul_providers::Api::Responses),
            Wire::Anthropic => (SimApi::Anthropic, longhaul_providers::Api::Anthropic),
            Wire::Gemini => (SimApi::Gemini, longhaul_providers::Api::Gemini),
        }
    }
}

pub async fn run(
    upstream: String,
    options: Options,
    settings: &Settings,
) -> anyhow::Result<ExitCode> {
    let config = settings.load_with(&POLICY)?;
    let url = base_url(&config, &upstream).with_context(|| {
        format!("there is no upstream {upstream:?}; name anthropic, openai, gemini or a section of [upstreams]")
    })?;
    let known = BUILT_IN.iter().find(|row| row.0 == upstream);
    let wire = options.api.or(known.map(|row| row.1)).unwrap_or(Wire::Chat);
    let model = options.model.or(known.map(|row| row.2.to_owned()));
    let model =
        model.with_context(|| format!("name a model that {upstream} serves, with --model"))?;
    let variable = options.key_variable.or(known.map(|row| row.3.to_owned()));
    let read_key = |name: &String| {
        let key = std::env::var(name)
            .ok()
            .map(|key| key.trim().to_owned())
            .filter(|key| !key.is_empty());
        key.with_context(|| {
            format!("{name} is not set; set it, or name another variable with --key-variable")
        })
    };
    let key = variable.as_ref().map(read_key).transpose()?;

    let payer = variable.map_or("with no key".to_owned(), |name| {
        format!("with the key in {name}")
    });
    print(format!(
        "This makes about ten calls to {model} at {url}, {payer}.\n{}",
        price(&config, &model, wire)?
    ))?;
    if !options.yes && !agrees("Go ahead?")? {
        bail!("nothing was sent; answer y, or give --yes");
    }
    let mut conversation = SimClient {
        model,
        path_prefix: format!("/{upstream}"),
        ..SimClient::new(wire.apis().0)
    };
    conversation.system = system_prompt();
    let proxy = ScratchProxy::start_paid(config).await?;
    let mut probe = Probe {
        proxy,
        conversation,
        key,
        outputs: 0,
        thinking: None,
        has_failed: false,
    };
    let outcome = probe.check().await;
    let bill = probe.proxy.bill()?;
    if let Err(error) = outcome {
        let remedy = "check the key, the model's name and --api; if an earlier line is ok, use --observe there for now";
        probe.report(Finding::failure("call", format!("{error:#}"), remedy))?;
    }
    let spent = Amount {
        has_unpriced: bill.unpriced_calls > 0,
        ..Amount::of(Some(bill.total_usd), false)
    };
    print(format!(
        "Cost of {}: {}",
        counted(bill.calls, "call"),
        spent.shown()
    ))?;
    Ok(if probe.has_failed {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn price(config: &Config, model: &str, wire: Wire) -> anyhow::Result<String> {
    let model = Models::new(config.clone().into())?.find(model, wire.apis().1, Clock::System.now());
    let size = format!(
        "They hold about {} tokens",
        tokens(USUAL_CALLS.iter().map(Usage::prompt).sum())
    );
    Ok(match usd(&model, &USUAL_CALLS, None) {
        Some(usd) => format!(
            "{size}, and cost about {} if nothing is cached.",
            dollars(usd)
        ),
        None => format!("{size}. The model's price is unknown."),
    })
}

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

struct Probe {
    proxy: ScratchProxy,
    conversation: SimClient,
    key: Option<String>,
    outputs: usize,
    /// Anthropic's setting, once reasoning is wanted.
    thinking: Option<Value>,
    has_failed: bool,
}

impl Probe {
    async fn check(&mut self) -> anyhow::Result<()> {
        let finding = self.caching().await?;
        self.report(finding)?;
        let (finding, cut) = self.cut().await?;
        self.report(finding)?;
        if let Some(cut) = cut {
            let finding = self.reasoning(&cut)?;
            self.report(finding)?;
        }
        let finding = self.summary().await?;
        Ok(self.report(finding)?)
    }

    fn report(&mut self, finding: Finding) -> io::Result<()> {
        self.has_failed |= finding.level == Level::Failure;
        finding.print()
    }

    async fn caching(&mut self) -> anyhow::Result<Finding> {
        let mut call = self.step().await?;
        for _ in 0..CACHE_TRIES {
            call = self.step().await?;
            let usage = call.usage.unwrap_or_default();
            if usage.read() > 0 {
                let (read, all) = (tokens(usage.read()), tokens(usage.prompt()));
                return Ok(Finding::ok(
                    "caching",
                    format!("{read} of {all} prompt tokens came from the cache"),
                ));
            }
        }
        Ok(
            if call.estimated || call.usage.is_none_or(|usage| usage.cache_read.is_none()) {
                Finding::warning(
                    "caching",
                    "the replies have no cache figures",
                    "none; hit rates there will be unknown",
                )
            } else {
                let remedy = "see whether this model has a prompt cache, and set first_party if it takes cache markers";
                Finding::warning(
                    "caching",
                    format!("{CACHE_TRIES} repeats of a prompt read nothing from the cache"),
                    remedy,
                )
            },
        )
    }

    /// Where a provider can bind reasoning, the cut comes in the middle of a turn and after the model's real answers.
    async fn cut(&mut self) -> anyhow::Result<(Finding, Option<AnsweredCall>)> {
        let SimClient { api, model, .. } = &self.conversation;
        let may_bind = matches!(api, SimApi::Anthropic | SimApi::Responses);
        self.thinking =
            (*api == SimApi::Anthropic && model.contains("claude")).then(|| {
                match model.contains("-4-5") {
                    true => json!({"type": "enabled", "budget_tokens": 1024}),
                    false => json!({"type": "adaptive"}),
                }
            });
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
                let (sent, whole) = (
                    tokens(call.usage.unwrap_or_default().prompt()),
                    tokens(call.history_tokens),
                );
                let text = format!("the provider accepted {sent} tokens in place of about {whole}");
                return Ok((Finding::ok("cut", text), Some(answered)));
            }
        }
        Ok((
            Finding::failure(
                "cut",
                "longhaul made no cut",
                "turn prune.enabled on for this upstream and model",
            ),
            None,
        ))
    }

    fn reasoning(&self, AnsweredCall { body, call }: &AnsweredCall) -> anyhow::Result<Finding> {
        let rebuilt = self
            .proxy
            .ask(|tenant| Ok(Rebuilt::of(tenant, call)?))?
            .context("the request was not stored")?;
        let history = History::new(&rebuilt.original);
        let is_thinking = |item: &Item| item.part.kind == Kind::Thinking;
        let spared = &history.items[history.steps[rebuilt.view.boundary()].items.start..];
        let all = spared.iter().copied().filter(is_thinking).count() as u64;
        let sent = rebuilt.forwarded().map_or(0, |prompt| {
            prompt.items().filter(is_thinking).count() as u64
        });
        let mut tap = Tap::new(call.api, true);
        tap.feed(body);
        let of_all = |some| format!("{some} of {}", counted(all, "block"));
        let text = match tap.finish().dropped_reasoning.map(u64::from) {
            _ if all == 0 => {
                let remedy =
                    "to find out, name a model that reasons, on the anthropic or responses API";
                return Ok(Finding::warning(
                    "reasoning",
                    "there was none before the cut to survive it",
                    remedy,
                ));
            }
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
        Ok(Finding::ok("reasoning", text))
    }

    /// It starts afresh, so that no cut is forced before there is a summary.
    async fn summary(&mut self) -> anyhow::Result<Finding> {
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
            None => Finding::failure("summary", "longhaul asked for no summary", remedy),
            Some(attempt) if matches!(attempt.verdict, Verdict::Rejected | Verdict::Failed) => {
                Finding::failure(
                    "summary",
                    format!("no valid summary: {}", attempt.findings.join("; ")),
                    remedy,
                )
            }
            Some(_) if !cuts.contains(&Some(CutKind::Compacted)) => Finding::failure(
                "summary",
                "a valid summary was written, but not swapped in",
                remedy,
            ),
            Some(attempt) => Finding::ok(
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
                fields.extend(
                    self.thinking
                        .clone()
                        .map(|thinking| ("thinking".to_owned(), thinking)),
                );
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
