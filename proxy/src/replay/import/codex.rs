//! Codex's rollout files: the items of the Responses API, one a line, among events of Codex's own.
//! Until September 2025 the items had no envelope, and the log no model, usage or time but that of its start.

use longhaul_providers::Usage;
use longhaul_strategies::Harness;
use serde::Deserialize;
use serde_json::{Value, json};

use super::builder::{Builder, Reply};
use super::content::{Content, Tokens};
use super::{Log, Record};
use crate::replay::ToolCall;

/// What tells how to read the rest of a line.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    timestamp: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    payload: Option<Box<Line>>,
    /// The start of a log that is one document.
    session: Option<Box<Line>>,
    model: Option<String>,
    cwd: Option<String>,
}

#[derive(Deserialize)]
struct Envelope<T> {
    payload: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    #[serde(rename = "type")]
    kind: ItemKind,
    role: String,
    content: Content,
    summary: Content,
    call_id: String,
    name: Option<String>,
    arguments: Value,
    input: Value,
    action: Value,
    output: Value,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ItemKind {
    #[default]
    Message,
    Reasoning,
    FunctionCall,
    CustomToolCall,
    LocalShellCall,
    #[serde(alias = "custom_tool_call_output", alias = "local_shell_call_output")]
    FunctionCallOutput,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Counted {
    info: Option<Count>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Count {
    total_token_usage: Option<Total>,
    last_token_usage: Reported,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Total {
    input_tokens: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reported {
    /// With those read from the cache and written to it.
    input_tokens: u32,
    cached_input_tokens: u32,
    cache_write_input_tokens: u32,
    output_tokens: u32,
}

impl From<Reported> for Usage {
    fn from(reported: Reported) -> Usage {
        let (cache_read, cache_write) = (reported.cached_input_tokens, reported.cache_write_input_tokens);
        let input = reported.input_tokens.saturating_sub(cache_read).saturating_sub(cache_write);
        Usage::from(Tokens { input, cache_read, cache_write, cache_write_1h: 0, output: reported.output_tokens })
    }
}

#[derive(Default)]
struct Reader {
    builder: Builder,
    model: String,
    /// The last item was the model's, so a further one belongs to the same reply.
    is_replying: bool,
    awaits_usage: bool,
    total: Option<Total>,
}

pub fn read(records: &[Record]) -> Log {
    let mut reader = Reader::default();
    for &record in records {
        reader.line(record);
    }
    reader.builder.finish(Harness::Codex)
}

impl Reader {
    fn line(&mut self, record: Record) -> Option<()> {
        let line: Line = self.builder.flaws.read(record)?;
        let inner = line.payload.or(line.session).unwrap_or_default();
        self.builder.at_timestamp(line.timestamp.or(inner.timestamp).as_deref());
        let flaws = &mut self.builder.flaws;
        match (line.kind.as_deref(), inner.kind.as_deref()) {
            (None | Some("session_meta" | "turn_context"), _) => {
                self.model = inner.model.or(line.model).unwrap_or_else(|| self.model.clone());
                self.builder.project = self.builder.project.take().or(inner.cwd).or(line.cwd);
            }
            (Some("response_item"), _) => flaws.read(record).map(|Envelope { payload }| self.item(payload))?,
            (Some("event_msg"), Some("token_count")) => {
                let count = flaws.read::<Envelope<Counted>>(record)?.payload.info?;
                self.count(count);
            }
            (Some(_), None) => flaws.read(record).map(|item| self.item(item))?,
            (Some(_), Some(_)) => {}
        }
        Some(())
    }

    fn item(&mut self, item: Item) {
        let call = |arguments| {
            let (id, name) = (item.call_id.clone(), item.name.clone().unwrap_or_else(|| "shell".to_owned()));
            Reply { calls: vec![ToolCall { id, name, arguments }], ..Reply::default() }
        };
        match item.kind {
            ItemKind::Message if item.role == "assistant" => self.say(item.content.into_reply(None)),
            ItemKind::Reasoning => self.say(Reply { thinking: item.summary.into_text(), ..Reply::default() }),
            ItemKind::CustomToolCall => self.say(call(json!({"input": item.input}))),
            ItemKind::LocalShellCall => self.say(call(item.action)),
            ItemKind::FunctionCall => self.say(call(match item.arguments {
                // A model may write arguments that are not JSON.
                Value::String(text) => serde_json::from_str(&text).unwrap_or_else(|_| json!({"input": text})),
                arguments => arguments,
            })),
            ItemKind::Message if item.role == "user" => {
                self.is_replying = false;
                let text = item.content.into_text();
                let named =
                    text.split_once("<cwd>").and_then(|(_, rest)| Some(rest.split_once("</cwd>")?.0.to_owned()));
                self.builder.project = self.builder.project.take().or(named);
                self.builder.user(text);
            }
            ItemKind::FunctionCallOutput => {
                self.is_replying = false;
                let output = item.output.get("content").unwrap_or(&item.output);
                let text = Content::deserialize(output).map_or_else(|_| output.to_string(), Content::into_text);
                self.builder.output(item.call_id, text, false);
            }
            ItemKind::Message | ItemKind::Other => {}
        }
    }

    fn say(&mut self, piece: Reply) {
        if self.is_replying {
            self.builder.continue_reply(piece);
        } else {
            self.builder.reply(&self.model, piece);
        }
        (self.is_replying, self.awaits_usage) = (true, true);
    }

    /// Codex repeats its last count whenever it has other news, so only a new total marks a call.
    fn count(&mut self, count: Count) {
        let is_new = std::mem::replace(&mut self.total, count.total_token_usage) != self.total || self.total.is_none();
        if is_new && self.awaits_usage {
            self.builder.continue_reply(Reply { usage: Some(count.last_token_usage.into()), ..Reply::default() });
            (self.is_replying, self.awaits_usage) = (false, false);
        }
    }
}
