//! Codex's rollout files: the items of the Responses API, one a line, among events of Codex's own.

use longhaul_providers::Usage;
use longhaul_strategies::Harness;
use serde::Deserialize;
use serde_json::{Value, json};

use super::builder::{Builder, Reply};
use super::content::{Content, Tokens};
use super::json_lines;
use crate::replay::{ToolCall, Transcript};

#[derive(Deserialize)]
struct Line {
    timestamp: Option<String>,
    #[serde(flatten)]
    record: Record,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Record {
    TurnContext {
        payload: Turn,
    },
    ResponseItem {
        payload: Item,
    },
    EventMsg {
        payload: Notice,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Turn {
    model: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    Message {
        role: String,
        content: Content,
    },
    Reasoning {
        #[serde(default)]
        summary: Content,
    },
    FunctionCall {
        call_id: String,
        name: String,
        arguments: String,
    },
    CustomToolCall {
        call_id: String,
        name: String,
        input: String,
    },
    #[serde(alias = "custom_tool_call_output")]
    FunctionCallOutput {
        call_id: String,
        output: Content,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Notice {
    TokenCount {
        info: Option<Count>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Count {
    total_token_usage: Total,
    last_token_usage: Reported,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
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
    total: Total,
}

pub fn read(text: &str) -> Transcript {
    let (lines, damaged) = json_lines::<Line>(text);
    let mut reader = Reader::default();
    for line in lines {
        reader.builder.at_timestamp(line.timestamp.as_deref());
        match line.record {
            Record::TurnContext { payload } => reader.model = payload.model,
            Record::ResponseItem { payload } => reader.item(payload),
            Record::EventMsg { payload: Notice::TokenCount { info: Some(count) } } => reader.count(count),
            Record::EventMsg { .. } | Record::Other => {}
        }
    }
    reader.builder.finish(Harness::Codex, damaged)
}

impl Reader {
    fn item(&mut self, item: Item) {
        let call = |id, name, arguments| Reply { calls: vec![ToolCall { id, name, arguments }], ..Reply::default() };
        match item {
            Item::Message { role, content } if role == "assistant" => self.say(content.into_reply(None)),
            Item::Reasoning { summary } => self.say(Reply { thinking: summary.into_text(), ..Reply::default() }),
            Item::CustomToolCall { call_id, name, input } => self.say(call(call_id, name, json!({"input": input}))),
            Item::FunctionCall { call_id, name, arguments } => {
                // A model may write arguments that are not JSON.
                let arguments = serde_json::from_str::<Value>(&arguments).unwrap_or(json!({"input": arguments}));
                self.say(call(call_id, name, arguments));
            }
            Item::Message { role, content } if role == "user" => {
                self.is_replying = false;
                self.builder.user(content.into_text());
            }
            Item::FunctionCallOutput { call_id, output } => {
                self.is_replying = false;
                self.builder.output(call_id, output.into_text(), false);
            }
            Item::Message { .. } | Item::Other => {}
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
        if std::mem::replace(&mut self.total, count.total_token_usage) != self.total && self.awaits_usage {
            self.builder.continue_reply(Reply { usage: Some(count.last_token_usage.into()), ..Reply::default() });
            (self.is_replying, self.awaits_usage) = (false, false);
        }
    }
}
