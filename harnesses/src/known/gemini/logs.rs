//! Gemini CLI's chats: a message a line, written again whenever it gains a call or its usage. Older ones are one document,
//! and a saved checkpoint is the API's own list of contents.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use longhaul_providers::Usage;
use longhaul_store::Purpose;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::logs::builder::{LogBuilder, LoggedReply};
use crate::logs::content::{Parts, Tokens};
use crate::logs::{Billed, FormatHints, LogReader, LogRecord, Logs, Subscribed, ToolCall};

pub static LOGS: Logs = Logs {
    places: |environment| {
        vec![
            environment
                .user_folder("GEMINI_CLI_HOME", "")
                .join(".gemini/tmp"),
        ]
    },
    reader,
    subscribed: |environment| Subscribed::Wholly(super::has_google_login(environment)),
    is_copy,
    project_of,
    ..Logs::DEFAULT
};

fn reader(told: &FormatHints) -> Option<Box<dyn LogReader>> {
    let is_chat = match told.kind() {
        None if told.has("parts") => !told.has("info"),
        None => told.has("$set"),
        Some(kind) => kind == "gemini",
    };
    if is_chat {
        Some(Box::<GeminiReader>::default())
    } else {
        None
    }
}

/// Checkpoints repeat the chats, without usage.
fn is_copy(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("checkpoint") && file.with_file_name("chats").is_dir()
}

/// How the summary of Gemini CLI's own compaction starts.
const SNAPSHOT: &str = "<state_snapshot>";

/// A message, or news of the session. Patches are not read: they hold the harness's own masks and compactions.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GeminiRecord {
    id: Option<String>,
    #[serde(rename = "type", alias = "role")]
    speaker: GeminiRole,
    timestamp: Option<String>,
    #[serde(alias = "parts")]
    content: Parts<GeminiPart>,
    thoughts: Vec<Thought>,
    tool_calls: Vec<GeminiCall>,
    tokens: Option<GeminiUsage>,
    model: Option<String>,
    summary: Option<String>,
    session_id: Option<String>,
    #[serde(rename = "$rewindTo")]
    rewind_to: Option<String>,
    #[serde(rename = "$set")]
    update: Option<GeminiUpdate>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GeminiUpdate {
    summary: Option<String>,
    messages: Vec<GeminiRecord>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum GeminiRole {
    User,
    #[serde(alias = "model")]
    Gemini,
    #[default]
    #[serde(other)]
    Nobody,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GeminiPart {
    text: String,
    thought: bool,
    function_call: Option<GeminiCall>,
    function_response: Option<GeminiResponse>,
    inline_data: Option<IgnoredAny>,
    file_data: Option<IgnoredAny>,
}

impl From<String> for GeminiPart {
    fn from(text: String) -> GeminiPart {
        GeminiPart {
            text,
            ..GeminiPart::default()
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Thought {
    description: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GeminiCall {
    id: Option<String>,
    name: String,
    args: Value,
    result: Parts<GeminiPart>,
    timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GeminiResponse {
    id: Option<String>,
    response: Value,
}

impl GeminiResponse {
    /// Its text, and whether that is an error.
    fn read(&self) -> (String, bool) {
        let error = self.response.get("error");
        let said = error
            .or(self.response.get("output"))
            .unwrap_or(&self.response);
        (
            said.as_str()
                .map_or_else(|| said.to_string(), str::to_owned),
            error.is_some(),
        )
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GeminiUsage {
    /// The input tokens, including those read from the cache.
    input: u32,
    cached: u32,
    output: u32,
    thoughts: u32,
    /// What the provider's own tools read.
    tool: u32,
}

impl From<GeminiUsage> for Usage {
    fn from(
        GeminiUsage {
            input,
            cached,
            output,
            thoughts,
            tool,
        }: GeminiUsage,
    ) -> Usage {
        let input = input.saturating_sub(cached).saturating_add(tool);
        let output = output.saturating_add(thoughts);
        Usage::from(Tokens {
            input,
            cache_read: cached,
            output,
            ..Tokens::default()
        })
    }
}

/// Only the newest messages are written again, so older ones need not stay in memory.
const OPEN_MESSAGES: usize = 64;

#[derive(Default)]
struct GeminiReader {
    /// Each message in its newest form, until it has gone to the builder.
    open: VecDeque<GeminiRecord>,
    /// The number of each message, by its id. Messages are numbered as they first come.
    numbers: HashMap<String, usize>,
    parents: Vec<Option<usize>>,
    /// The message that the next one follows.
    last: Option<usize>,
    names_models: bool,
    /// The ids that we gave to calls without one, until they are answered.
    unnamed: VecDeque<String>,
    calls: usize,
}

impl LogReader for GeminiReader {
    fn read(&mut self, record: LogRecord, builder: &mut LogBuilder) {
        builder.log.harness = super::HARNESS.as_log_author();
        let Some(mut entry) = builder.log.flaws.read::<GeminiRecord>(record) else {
            return;
        };
        let update = entry.update.take().unwrap_or_default();
        builder.title = update
            .summary
            .or(entry.summary.take())
            .or(builder.title.take());
        builder.log.session = builder.log.session.take().or(entry.session_id.take());
        if let Some(first_gone) = entry.rewind_to.as_ref().and_then(|id| self.numbers.get(id)) {
            self.last = self.parents[*first_gone];
        }
        for message in update.messages {
            self.take(message, false);
        }
        self.take(entry, true);
        self.pass_on(OPEN_MESSAGES, builder);
    }

    fn finish(&mut self, builder: &mut LogBuilder) {
        self.pass_on(0, builder);
    }
}

/// Gemini CLI keeps a project's path beside its `chats` folder.
fn project_of(log: &Path) -> Option<String> {
    let chats = log
        .ancestors()
        .take(3)
        .find(|folder| folder.ends_with("chats"))?;
    Some(
        std::fs::read_to_string(chats.with_file_name(".project_root"))
            .ok()?
            .trim()
            .to_owned(),
    )
}

impl GeminiReader {
    fn take(&mut self, message: GeminiRecord, replaces: bool) {
        if message.speaker == GeminiRole::Nobody {
            return;
        }
        self.names_models |= message.model.is_some();
        let first_open = self.parents.len() - self.open.len();
        match message.id.as_ref().and_then(|id| self.numbers.get(id)) {
            Some(&number) if replaces && number >= first_open => {
                self.open[number - first_open] = message
            }
            Some(_) => {}
            None => {
                self.numbers
                    .extend(message.id.clone().map(|id| (id, self.parents.len())));
                self.parents.push(self.last);
                self.last = Some(self.parents.len() - 1);
                self.open.push_back(message);
            }
        }
    }

    /// Gives the builder all but the newest messages.
    fn pass_on(&mut self, kept: usize, builder: &mut LogBuilder) {
        while self.open.len() > kept {
            let number = self.parents.len() - self.open.len();
            let Some(message) = self.open.pop_front() else {
                return;
            };
            let parent = self.parents[number].map(|parent| parent.to_string());
            builder
                .tree
                .add(Some(&number.to_string()), parent.as_deref());
            builder.at_timestamp(message.timestamp.as_deref());
            let results = message.tool_calls.iter().flat_map(|call| &call.result.0);
            for part in message.content.0.iter().chain(results) {
                if part.inline_data.is_some() || part.file_data.is_some() {
                    builder.log.flaws.pass_over("attachment");
                }
            }
            // Beside real replies, one without a model is made up or copied by the harness.
            if message.speaker == GeminiRole::User {
                self.user(message.content, builder);
            } else if message.model.is_some() || message.tokens.is_some() || !self.names_models {
                self.reply(message, builder);
            }
        }
    }

    fn user(&mut self, Parts(parts): Parts<GeminiPart>, builder: &mut LogBuilder) {
        for response in parts
            .iter()
            .filter_map(|part| part.function_response.as_ref())
        {
            let id = self.unnamed.pop_front().or(response.id.clone());
            let (text, is_error) = response.read();
            builder.output(id.unwrap_or_default(), text, is_error);
        }
        let (summaries, said): (Vec<String>, Vec<String>) = parts
            .into_iter()
            .map(|part| part.text)
            .partition(|text| text.trim_start().starts_with(SNAPSHOT));
        for summary in summaries {
            builder.other_call(Purpose::Compaction, "", Billed::default());
            builder.summary(summary.trim_start());
        }
        builder.user(said.concat());
    }

    fn reply(&mut self, message: GeminiRecord, builder: &mut LogBuilder) {
        let thinking = message
            .thoughts
            .into_iter()
            .map(|thought| thought.description)
            .collect();
        let mut reply = LoggedReply {
            id: message.id,
            thinking,
            billed: Billed::of(message.tokens),
            ..LoggedReply::default()
        };
        let mut calls = message.tool_calls;
        let mut results = Vec::new();
        let has_listed_calls = !calls.is_empty();
        for part in message.content.0 {
            *if part.thought {
                &mut reply.thinking
            } else {
                &mut reply.text
            } += &part.text;
            if !has_listed_calls {
                calls.extend(part.function_call);
            }
        }
        self.unnamed.clear();
        for call in calls {
            self.calls += 1;
            let id = call
                .id
                .clone()
                .unwrap_or_else(|| format!("call-{}", self.calls));
            if call.id.is_none() {
                self.unnamed.push_back(id.clone());
            }
            results.extend(result(&call).map(|result| (id.clone(), call.timestamp, result)));
            reply.calls.push(ToolCall {
                id,
                name: call.name,
                arguments: call.args,
            });
        }
        builder.reply(&message.model.unwrap_or_default(), reply);
        builder.leaf = builder.tree.newest();
        for (id, timestamp, (text, is_error)) in results {
            builder
                .at_timestamp(timestamp.as_deref())
                .output(id, text, is_error);
        }
    }
}

/// A call's result may hold those of the calls made beside it too.
fn result(call: &GeminiCall) -> Option<(String, bool)> {
    let parts = &call.result.0;
    let mut responses = parts
        .iter()
        .filter_map(|part| part.function_response.as_ref());
    let own = responses
        .clone()
        .find(|response| response.id == call.id)
        .or(responses.next());
    let (text, is_error) = own.map(GeminiResponse::read).unwrap_or_default();
    (!parts.is_empty()).then(|| {
        (
            parts.iter().fold(text, |text, part| text + &part.text),
            is_error,
        )
    })
}
