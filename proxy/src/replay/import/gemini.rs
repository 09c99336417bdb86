//! Gemini CLI's chats: a message a line, written again whenever it gains a call or its usage. Older ones are one document,
//! and a saved checkpoint is the API's own list of contents.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use longhaul_providers::Usage;
use longhaul_strategies::Harness;
use serde::Deserialize;
use serde_json::Value;

use super::builder::{Builder, Reply};
use super::content::{Parts, Tokens};
use super::{Log, Record};
use crate::replay::ToolCall;

/// How the summary of Gemini CLI's own compaction starts.
const SNAPSHOT: &str = "<state_snapshot>";

/// A message, or news of the session. Patches are not read: they hold the harness's own masks and compactions.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Logged {
    id: Option<String>,
    #[serde(rename = "type", alias = "role")]
    speaker: Speaker,
    timestamp: Option<String>,
    #[serde(alias = "parts")]
    content: Parts<Part>,
    thoughts: Vec<Thought>,
    tool_calls: Vec<Call>,
    tokens: Option<Reported>,
    model: Option<String>,
    summary: Option<String>,
    #[serde(rename = "$rewindTo")]
    rewind_to: Option<String>,
    #[serde(rename = "$set")]
    update: Option<Update>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Update {
    summary: Option<String>,
    messages: Vec<Logged>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Speaker {
    User,
    #[serde(alias = "model")]
    Gemini,
    #[default]
    #[serde(other)]
    Nobody,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Part {
    text: String,
    thought: bool,
    function_call: Option<Call>,
    function_response: Option<Response>,
}

impl From<String> for Part {
    fn from(text: String) -> Part {
        Part { text, ..Part::default() }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Thought {
    description: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Call {
    id: Option<String>,
    name: String,
    args: Value,
    result: Parts<Part>,
    timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Response {
    id: Option<String>,
    response: Value,
}

impl Response {
    /// Its text, and whether that is an error.
    fn read(&self) -> (String, bool) {
        let error = self.response.get("error");
        let said = error.or(self.response.get("output")).unwrap_or(&self.response);
        (said.as_str().map_or_else(|| said.to_string(), str::to_owned), error.is_some())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reported {
    /// With those read from the cache.
    input: u32,
    cached: u32,
    output: u32,
    thoughts: u32,
}

impl From<Reported> for Usage {
    fn from(Reported { input, cached, output, thoughts }: Reported) -> Usage {
        let (input, output) = (input.saturating_sub(cached), output.saturating_add(thoughts));
        Usage::from(Tokens { input, cache_read: cached, output, ..Tokens::default() })
    }
}

pub fn read(records: &[Record]) -> Log {
    let mut reader = Reader::default();
    let entries = reader.builder.flaws.read_all(records);
    let messages = reader.final_messages(entries);
    // Beside real replies, one without a model is made up or copied by the harness.
    let names_models = messages.iter().any(|message| message.model.is_some());
    for message in messages {
        reader.builder.at_timestamp(message.timestamp.as_deref());
        match message.speaker {
            Speaker::User => reader.user(message.content),
            Speaker::Gemini if message.model.is_some() || message.tokens.is_some() || !names_models => {
                reader.reply(message)
            }
            Speaker::Gemini | Speaker::Nobody => {}
        }
    }
    reader.builder.finish(Harness::GeminiCli)
}

/// Gemini CLI keeps a project's path beside its `chats` folder.
pub fn project_of(log: &Path) -> Option<String> {
    let chats = log.ancestors().take(3).find(|folder| folder.ends_with("chats"))?;
    Some(std::fs::read_to_string(chats.with_file_name(".project_root")).ok()?.trim().to_owned())
}

#[derive(Default)]
struct Reader {
    builder: Builder,
    /// The ids that we gave to calls without one, until they are answered.
    unnamed: VecDeque<String>,
    calls: usize,
}

impl Reader {
    /// Each message in its last form, without those that a rewind took back.
    fn final_messages(&mut self, entries: Vec<Logged>) -> Vec<Logged> {
        let (mut messages, mut places) = (Vec::<Logged>::new(), HashMap::<String, usize>::new());
        for mut entry in entries {
            let update = entry.update.take().unwrap_or_default();
            self.builder.title = update.summary.or(entry.summary.take()).or(self.builder.title.take());
            let rewound = entry.rewind_to.as_ref().and_then(|id| places.get(id).copied());
            // A rewind of every reply would leave nothing to play, though all were paid for.
            if let Some(end) = rewound.filter(|end| messages[..*end].iter().any(|kept| kept.speaker == Speaker::Gemini))
            {
                messages.truncate(end);
                places.retain(|_, place| *place < end);
            }
            let restated = update.messages.into_iter().map(|message| (message, false));
            for (message, replaces) in restated.chain([(entry, true)]).filter(|(it, _)| it.speaker != Speaker::Nobody) {
                match message.id.as_ref().and_then(|id| places.get(id)) {
                    Some(&place) if replaces => messages[place] = message,
                    Some(_) => {}
                    None => {
                        places.extend(message.id.clone().map(|id| (id, messages.len())));
                        messages.push(message);
                    }
                }
            }
        }
        messages
    }

    fn user(&mut self, Parts(parts): Parts<Part>) {
        for response in parts.iter().filter_map(|part| part.function_response.as_ref()) {
            let (id, (text, is_error)) = (self.unnamed.pop_front().or(response.id.clone()), response.read());
            self.builder.output(id.unwrap_or_default(), text, is_error);
        }
        let said = parts.into_iter().filter(|part| !part.text.trim_start().starts_with(SNAPSHOT));
        self.builder.user(said.map(|part| part.text).collect());
    }

    fn reply(&mut self, message: Logged) {
        let thinking = message.thoughts.into_iter().map(|thought| thought.description).collect();
        let mut reply = Reply { thinking, usage: message.tokens.map(Into::into), ..Reply::default() };
        let (mut calls, mut results) = (message.tool_calls, Vec::new());
        let has_listed_calls = !calls.is_empty();
        for part in message.content.0 {
            *if part.thought { &mut reply.thinking } else { &mut reply.text } += &part.text;
            calls.extend(part.function_call.filter(|_| !has_listed_calls));
        }
        self.unnamed.clear();
        for call in calls {
            self.calls += 1;
            let id = call.id.clone().unwrap_or_else(|| format!("call-{}", self.calls));
            self.unnamed.extend(call.id.is_none().then(|| id.clone()));
            results.extend(result(&call).map(|result| (id.clone(), call.timestamp, result)));
            reply.calls.push(ToolCall { id, name: call.name, arguments: call.args });
        }
        self.builder.reply(&message.model.unwrap_or_default(), reply);
        for (id, timestamp, (text, is_error)) in results {
            self.builder.at_timestamp(timestamp.as_deref()).output(id, text, is_error);
        }
    }
}

/// A call's result may hold those of the calls made beside it too.
fn result(call: &Call) -> Option<(String, bool)> {
    let parts = &call.result.0;
    let mut responses = parts.iter().filter_map(|part| part.function_response.as_ref());
    let own = responses.clone().find(|response| response.id == call.id).or(responses.next());
    let (text, is_error) = own.map(Response::read).unwrap_or_default();
    (!parts.is_empty()).then(|| (parts.iter().fold(text, |text, part| text + &part.text), is_error))
}
