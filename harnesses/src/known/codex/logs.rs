//! Codex's rollout files: the items of the Responses API, one a line, among events of Codex's own.
//! Until September 2025 the items had no envelope, and the log no model, usage or time but that of its start.

use longhaul_providers::{Api, Fee, Usage};
use longhaul_store::Purpose;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use crate::logs::builder::{LogBuilder, LoggedReply};
use crate::logs::content::{LoggedContent, Tokens};
use crate::logs::{Billed, FormatHints, LogReader, LogRecord, Logs, ToolCall};

pub static LOGS: Logs = Logs {
    places: |environment| {
        let home = environment.user_folder("CODEX_HOME", ".codex");
        vec![home.join("sessions"), home.join("archived_sessions")]
    },
    reader,
    api: Some(Api::Responses),
    // The default until its logs began to name the model.
    unnamed_model: "gpt-5",
    ..Logs::DEFAULT
};

fn reader(told: &FormatHints) -> Option<Box<dyn LogReader>> {
    let is_rollout = match told.kind()? {
        "session_meta" | "response_item" => told.has("payload"),
        "message" => told.has("role") && !told.has("message"),
        kind => matches!(kind, "function_call" | "local_shell_call"),
    };
    if is_rollout {
        Some(Box::<CodexReader>::default())
    } else {
        None
    }
}

/// What tells how to read the rest of a line.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CodexRecord {
    timestamp: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    payload: Option<Box<CodexRecord>>,
    /// The start of a log that is one document.
    session: Option<Box<CodexRecord>>,
    model: Option<String>,
    cwd: Option<String>,
    service_tier: Option<String>,
    thread_settings: Option<Box<CodexRecord>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SessionMeta {
    id: Option<String>,
    /// A sub-agent's is that of the thread at the top.
    session_id: Option<String>,
    forked_from_id: Option<String>,
    model_provider: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CodexCompaction {
    message: String,
}

#[derive(Deserialize)]
struct CodexEnvelope<T> {
    payload: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CodexItem {
    #[serde(rename = "type")]
    kind: Option<String>,
    role: String,
    content: LoggedContent,
    summary: LoggedContent,
    call_id: String,
    name: Option<String>,
    arguments: Value,
    input: Value,
    action: Value,
    output: Value,
}

/// Newer releases log each call's usage so, and then again as a count.
#[derive(Default, Deserialize)]
#[serde(default)]
struct UsageRecord {
    thread_id: Option<String>,
    model: Option<String>,
    usage: CodexUsage,
}

#[derive(Deserialize)]
struct TokenCountEvent {
    info: Option<TokenCount>,
    rate_limits: Option<RateLimits>,
}

/// Only a ChatGPT login has these.
#[derive(Deserialize)]
struct RateLimits {
    primary: Option<IgnoredAny>,
    plan_type: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenCount {
    total_token_usage: Option<TokenTotal>,
    last_token_usage: CodexUsage,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default)]
struct TokenTotal {
    input_tokens: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CodexUsage {
    /// The input tokens, including those read from the cache and written to it.
    input_tokens: u32,
    cached_input_tokens: u32,
    cache_write_input_tokens: u32,
    output_tokens: u32,
}

impl From<CodexUsage> for Usage {
    fn from(reported: CodexUsage) -> Usage {
        let cache_read = reported.cached_input_tokens;
        let cache_write = reported.cache_write_input_tokens;
        let input = reported
            .input_tokens
            .saturating_sub(cache_read)
            .saturating_sub(cache_write);
        Usage::from(Tokens {
            input,
            cache_read,
            cache_write,
            cache_write_1h: 0,
            output: reported.output_tokens,
        })
    }
}

#[derive(Default)]
struct CodexReader {
    model: String,
    service_tier: Option<String>,
    /// The session's own id. A fork's log goes on with the ids of its ancestors.
    thread: Option<String>,
    is_fork: bool,
    /// The last item was the model's, so a further one belongs to the same reply.
    is_replying: bool,
    awaits_usage: bool,
    searches: u64,
    total: Option<TokenTotal>,
    /// The usage of the last record, kept until the count that repeats it has come too.
    recorded: Option<Usage>,
    /// Usage that came with no reply, after its model. The next lines tell whether it paid for a compaction.
    unexplained: Option<(String, Billed)>,
}

impl LogReader for CodexReader {
    fn read(&mut self, record: LogRecord, builder: &mut LogBuilder) {
        builder.log.harness = super::HARNESS.as_log_author();
        self.line(record, builder);
    }

    fn finish(&mut self, builder: &mut LogBuilder) {
        self.explain(Purpose::Side, builder);
    }
}

fn payload<T: DeserializeOwned>(record: LogRecord, builder: &mut LogBuilder) -> Option<T> {
    builder
        .log
        .flaws
        .read(record)
        .map(|CodexEnvelope { payload }| payload)
}

impl CodexReader {
    fn line(&mut self, record: LogRecord, builder: &mut LogBuilder) -> Option<()> {
        let line: CodexRecord = builder.log.flaws.read(record)?;
        let has_envelope = line.payload.is_some();
        let inner = line.payload.or(line.session).unwrap_or_default();
        builder.at_timestamp(line.timestamp.or(inner.timestamp).as_deref());
        match (line.kind.as_deref(), inner.kind.as_deref()) {
            (kind @ (None | Some("session_meta" | "turn_context")), _) => {
                self.model = inner
                    .model
                    .or(line.model)
                    .unwrap_or_else(|| self.model.clone());
                self.service_tier = inner.service_tier.or(self.service_tier.take());
                builder.log.project = builder.log.project.take().or(inner.cwd).or(line.cwd);
                if kind == Some("session_meta") {
                    self.note_thread(payload(record, builder)?, builder);
                }
            }
            (Some("response_item"), _) => self.item(payload(record, builder)?, builder),
            (Some("event_msg"), Some("token_count")) => {
                self.count(payload(record, builder)?, builder)
            }
            (Some("event_msg"), Some("thread_settings_applied")) => {
                self.service_tier = inner.thread_settings?.service_tier;
            }
            (Some("token_usage_record"), _) => self.record(payload(record, builder)?, builder),
            (Some("compacted"), _) => {
                let CodexCompaction { message } = payload(record, builder)?;
                // A summary that the model wrote as text has been logged as a reply.
                if self.unexplained.is_none() && message.is_empty() {
                    builder.log.unbilled_compactions += 1;
                }
                self.explain(Purpose::Compaction, builder);
                builder.summary(&message);
            }
            (Some(_), _) if !has_envelope => self.item(builder.log.flaws.read(record)?, builder),
            (Some(_), _) => {}
        }
        Some(())
    }

    fn note_thread(&mut self, meta: SessionMeta, builder: &mut LogBuilder) {
        self.is_fork |= meta.forked_from_id.is_some();
        builder.origin = meta.forked_from_id.or(meta.id.clone());
        if self.thread.is_none() {
            let log = &mut builder.log;
            log.session = meta.session_id.or(meta.id.clone());
            log.agent = meta
                .id
                .clone()
                .filter(|id| Some(id) != log.session.as_ref());
            log.provider = meta.model_provider;
            self.thread = meta.id;
        }
    }

    fn item(&mut self, item: CodexItem, builder: &mut LogBuilder) {
        let call = |arguments| {
            let id = item.call_id.clone();
            let name = item.name.clone().unwrap_or_else(|| "shell".to_owned());
            LoggedReply {
                calls: vec![ToolCall {
                    id,
                    name,
                    arguments,
                }],
                ..LoggedReply::default()
            }
        };
        let flaws = &mut builder.log.flaws;
        let piece = match item.kind.as_deref().unwrap_or("message") {
            "message" if item.role == "assistant" => item.content.into_reply(flaws),
            "reasoning" => LoggedReply {
                thinking: item.summary.into_text(flaws),
                ..LoggedReply::default()
            },
            "custom_tool_call" => call(json!({"input": item.input})),
            "local_shell_call" => call(item.action),
            "function_call" => call(match item.arguments {
                // A model may write arguments that are not JSON.
                Value::String(text) => {
                    serde_json::from_str(&text).unwrap_or_else(|_| json!({"input": text}))
                }
                arguments => arguments,
            }),
            "web_search_call" => {
                self.searches +=
                    u64::from(item.action.get("type").is_none_or(|kind| kind == "search"));
                LoggedReply::default()
            }
            "message" if item.role == "user" => {
                self.is_replying = false;
                let text = item.content.into_text(flaws);
                let named = text
                    .split_once("<cwd>")
                    .and_then(|(_, rest)| Some(rest.split_once("</cwd>")?.0.to_owned()));
                builder.log.project = builder.log.project.take().or(named);
                return builder.user(text);
            }
            "function_call_output" | "custom_tool_call_output" | "local_shell_call_output" => {
                self.is_replying = false;
                let output = item.output.get("content").unwrap_or(&item.output);
                let text = LoggedContent::deserialize(output)
                    .map_or_else(|_| output.to_string(), |it| it.into_text(flaws));
                return builder.output(item.call_id, text, false);
            }
            // The instructions, the tools and the settings, which only the usage tells of on any harness.
            "message"
            | "additional_tools"
            | "configuration_update"
            | "compaction"
            | "ghost_snapshot" => return,
            kind => return flaws.pass_over(kind),
        };
        self.explain(Purpose::Side, builder);
        if self.is_replying {
            builder.continue_reply(piece);
        } else {
            builder.reply(&self.model, piece);
        }
        self.is_replying = true;
        self.awaits_usage = true;
    }

    fn record(
        &mut self,
        UsageRecord {
            thread_id,
            model,
            usage,
        }: UsageRecord,
        builder: &mut LogBuilder,
    ) {
        let usage = Usage::from(usage);
        self.recorded = Some(usage);
        if self.awaits_usage || thread_id == self.thread || thread_id.is_none() {
            self.bill(usage, model, builder);
        }
    }

    /// Codex repeats its last count whenever it has other news, so only a new total marks a call.
    fn count(
        &mut self,
        TokenCountEvent { info, rate_limits }: TokenCountEvent,
        builder: &mut LogBuilder,
    ) {
        if let Some(limits) = rate_limits {
            let has_plan = limits.primary.is_some() || limits.plan_type.is_some();
            builder.log.subscription = builder.log.subscription.max(Some(has_plan));
        }
        let Some(count) = info else { return };
        let is_new = std::mem::replace(&mut self.total, count.total_token_usage) != self.total;
        let usage = Usage::from(count.last_token_usage);
        if self.recorded == Some(usage) || usage.prompt() == 0 {
            return;
        }
        if self.awaits_usage && (is_new || self.total.is_none()) || is_new && !self.is_fork {
            self.bill(usage, None, builder);
        } else if is_new {
            // A sub-agent gets its parent's counts without the calls that they were for.
            builder.log.flaws.pass_over("a fork's usage with no reply");
        }
    }

    fn bill(&mut self, usage: Usage, model: Option<String>, builder: &mut LogBuilder) {
        self.explain(Purpose::Side, builder);
        let mut billed = Billed {
            service_tier: self.service_tier.clone(),
            ..Billed::of(Some(usage))
        };
        billed
            .basis
            .fees
            .raise(Fee::WebSearch, std::mem::take(&mut self.searches));
        if self.awaits_usage {
            builder.continue_reply(LoggedReply {
                billed,
                ..LoggedReply::default()
            });
        } else {
            self.unexplained = Some((model.unwrap_or_else(|| self.model.clone()), billed));
        }
        self.is_replying = false;
        self.awaits_usage = false;
    }

    fn explain(&mut self, purpose: Purpose, builder: &mut LogBuilder) {
        if let Some((model, billed)) = self.unexplained.take() {
            builder.other_call(purpose, &model, billed);
        }
    }
}
