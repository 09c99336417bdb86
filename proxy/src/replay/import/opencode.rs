//! opencode's sessions, in its SQLite database or as `opencode export` prints them. A damaged row counts as a line.

use std::path::Path;

use longhaul_providers::{Seconds, Usage};
use longhaul_strategies::Harness;
use rusqlite::{Connection, OpenFlags};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::builder::{Builder, Reply};
use super::content::Tokens;
use crate::replay::{ToolCall, Transcript};

#[derive(Deserialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Message {
    User {
        time: Times,
    },
    Assistant {
        time: Times,
        #[serde(rename = "modelID")]
        model: String,
        tokens: Option<Reported>,
        /// It is opencode's own compaction.
        summary: Option<bool>,
    },
}

/// In milliseconds.
#[derive(Default, Deserialize)]
struct Times {
    created: Option<f64>,
    end: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reported {
    input: u32,
    output: u32,
    reasoning: u32,
    cache: Cached,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cached {
    read: u32,
    write: u32,
}

impl From<Reported> for Usage {
    fn from(Reported { input, output, reasoning, cache }: Reported) -> Usage {
        let output = output.saturating_add(reasoning);
        Usage::from(Tokens { input, cache_read: cache.read, cache_write: cache.write, cache_write_1h: 0, output })
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Part {
    Text {
        text: String,
        ignored: Option<bool>,
        metadata: Option<Marks>,
    },
    Reasoning {
        text: String,
    },
    Tool {
        #[serde(rename = "callID")]
        id: String,
        tool: String,
        state: Box<ToolState>,
    },
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Marks {
    compaction_continue: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolState {
    input: Value,
    output: Option<String>,
    error: Option<String>,
    time: Times,
}

#[derive(Default)]
struct Reader {
    builder: Builder,
    damaged: usize,
}

impl Reader {
    fn parse<T: DeserializeOwned>(&mut self, json: &[u8]) -> Option<T> {
        serde_json::from_slice(json).inspect_err(|_| self.damaged += 1).ok()
    }

    fn add(&mut self, message: &[u8], parts: impl Iterator<Item = impl AsRef<[u8]>>) {
        let (mut said, mut results) = (Reply::default(), Vec::new());
        for part in parts.filter_map(|part| self.parse(part.as_ref())) {
            match part {
                Part::Text { ignored: Some(true), .. } | Part::Other => {}
                Part::Text { metadata: Some(Marks { compaction_continue: true }), .. } => {}
                Part::Text { text, .. } => said.text += &text,
                Part::Reasoning { text } => said.thinking += &text,
                Part::Tool { id, tool, mut state } => {
                    said.calls.push(ToolCall { id: id.clone(), name: tool, arguments: state.input.take() });
                    results.push((id, state));
                }
            }
        }
        match self.parse(message) {
            Some(Message::User { time }) => self.builder.at(seconds(time.created)).user(said.text),
            Some(Message::Assistant { summary: Some(true), .. }) | None => {}
            // The call failed.
            Some(Message::Assistant { .. }) if said.text.is_empty() && said.calls.is_empty() => {}
            Some(Message::Assistant { time, model, tokens, .. }) => {
                self.builder.at(seconds(time.created)).reply(&model, Reply { usage: tokens.map(Into::into), ..said });
                for (id, state) in results {
                    let (is_error, text) = (state.output.is_none(), state.output.or(state.error).unwrap_or_default());
                    self.builder.at(seconds(state.time.end)).output(id, text, is_error);
                }
            }
        }
    }

    fn finish(self) -> Transcript {
        self.builder.finish(Harness::Opencode, self.damaged)
    }
}

fn seconds(milliseconds: Option<f64>) -> Option<Seconds> {
    milliseconds.map(|time| time / 1000.0)
}

#[derive(Deserialize)]
struct Export<'a> {
    #[serde(borrow)]
    messages: Vec<Exported<'a>>,
}

#[derive(Deserialize)]
struct Exported<'a> {
    #[serde(borrow)]
    info: &'a RawValue,
    parts: Vec<&'a RawValue>,
}

pub fn read_export(text: &str) -> Option<Transcript> {
    let mut reader = Reader::default();
    for message in serde_json::from_str::<Export>(text).ok()?.messages {
        reader.add(message.info.get().as_bytes(), message.parts.iter().map(|part| part.get()));
    }
    Some(reader.finish())
}

fn open(database: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

pub fn sessions(database: &Path) -> rusqlite::Result<Vec<String>> {
    let connection = open(database)?;
    let mut query = connection.prepare("SELECT DISTINCT session_id FROM message ORDER BY session_id")?;
    query.query_map([], |row| row.get(0))?.collect()
}

pub fn read_session(database: &Path, session: &str) -> rusqlite::Result<Transcript> {
    let (connection, mut reader) = (open(database)?, Reader::default());
    let mut messages = connection
        .prepare("SELECT id, CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id")?;
    let mut parts = connection.prepare("SELECT CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id")?;
    for row in messages.query_map([session], |row| Ok((row.get::<_, String>(0)?, row.get::<_, Vec<u8>>(1)?)))? {
        let (id, message) = row?;
        let parts: Vec<Vec<u8>> = parts.query_map([id], |row| row.get(0))?.collect::<Result<_, _>>()?;
        reader.add(&message, parts.into_iter());
    }
    Ok(reader.finish())
}
