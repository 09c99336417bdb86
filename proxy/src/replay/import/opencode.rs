//! opencode's sessions, in its SQLite database, in the folders that came before that, or as `opencode export` prints
//! them. A row or a file counts as a line.

use std::path::{Path, PathBuf};
use std::{fs, io};

use longhaul_providers::{Seconds, Usage};
use longhaul_strategies::Harness;
use rusqlite::{Connection, OpenFlags};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::builder::{Builder, Reply};
use super::content::Tokens;
use super::{Log, Record};
use crate::replay::ToolCall;

/// A message, or the session itself, which has no role.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    role: String,
    time: Times,
    #[serde(rename = "modelID")]
    model: String,
    tokens: Option<Reported>,
    /// `true` on opencode's own compaction.
    summary: Value,
    path: Option<Place>,
    title: Option<String>,
}

#[derive(Deserialize)]
struct Place {
    cwd: Option<String>,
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

fn add(builder: &mut Builder, message: Record, parts: &[Record]) {
    let (mut said, mut results) = (Reply::default(), Vec::new());
    for part in builder.flaws.read_all(parts) {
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
    let Some(message) = builder.flaws.read::<Message>(message) else { return };
    builder.title = builder.title.take().or(message.title);
    builder.project = builder.project.take().or(message.path.and_then(|path| path.cwd));
    let has_failed = said.text.is_empty() && said.calls.is_empty();
    if message.role == "user" {
        builder.at(seconds(message.time.created)).user(said.text);
    } else if message.role == "assistant" && message.summary != true && !has_failed {
        let reply = Reply { usage: message.tokens.map(Into::into), ..said };
        builder.at(seconds(message.time.created)).reply(&message.model, reply);
        for (id, state) in results {
            let (is_error, text) = (state.output.is_none(), state.output.or(state.error).unwrap_or_default());
            builder.at(seconds(state.time.end)).output(id, text, is_error);
        }
    }
}

/// Adds the message with this number, from rows or files.
fn add_stored(builder: &mut Builder, line: usize, message: &[u8], parts: &[Vec<u8>]) {
    let parts: Vec<_> = parts.iter().map(|part| String::from_utf8_lossy(part)).collect();
    let parts: Vec<Record> = parts.iter().map(|json| Record { line, json }).collect();
    add(builder, Record { line, json: &String::from_utf8_lossy(message) }, &parts);
}

fn seconds(milliseconds: Option<f64>) -> Option<Seconds> {
    milliseconds.map(|time| time / 1000.0)
}

#[derive(Deserialize)]
struct Exported {
    info: Option<Box<RawValue>>,
    #[serde(default)]
    parts: Vec<Box<RawValue>>,
}

pub fn read_export(records: &[Record]) -> Log {
    let mut builder = Builder::default();
    for &record in records {
        if let Some(Exported { info: Some(info), parts }) = builder.flaws.read(record) {
            let parts: Vec<Record> = parts.iter().map(|part| Record { json: part.get(), ..record }).collect();
            add(&mut builder, Record { json: info.get(), ..record }, &parts);
        }
    }
    builder.finish(Harness::Opencode)
}

fn open(database: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

pub fn sessions(database: &Path) -> rusqlite::Result<Vec<String>> {
    let connection = open(database)?;
    let mut query = connection.prepare("SELECT DISTINCT session_id FROM message ORDER BY session_id")?;
    query.query_map([], |row| row.get(0))?.collect()
}

pub fn read_session(database: &Path, session: &str) -> rusqlite::Result<Log> {
    let (connection, mut builder) = (open(database)?, Builder::default());
    builder.title = connection.query_row("SELECT title FROM session WHERE id = ?", [session], |row| row.get(0)).ok();
    let mut messages = connection
        .prepare("SELECT id, CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id")?;
    let mut parts = connection.prepare("SELECT CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id")?;
    let rows = messages.query_map([session], |row| Ok((row.get::<_, String>(0)?, row.get::<_, Vec<u8>>(1)?)))?;
    for (row, number) in rows.zip(1..) {
        let (id, message) = row?;
        let parts: Vec<Vec<u8>> = parts.query_map([id], |row| row.get(0))?.collect::<Result<_, _>>()?;
        add_stored(&mut builder, number, &message, &parts);
    }
    Ok(builder.finish(Harness::Opencode))
}

/// Whether it is `storage/message/SESSION`, whose messages have their parts in `storage/part/MESSAGE`.
pub fn is_session_folder(folder: &Path) -> bool {
    folder.parent().is_some_and(|parent| parent.ends_with("message") && parent.with_file_name("part").is_dir())
}

/// The files' names sort by time.
pub fn read_folder(folder: &Path) -> io::Result<Log> {
    let files = |folder: &Path| {
        let mut paths: Vec<PathBuf> =
            fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
        paths.sort();
        io::Result::Ok(paths)
    };
    let mut builder = Builder::default();
    for (message, number) in files(folder)?.into_iter().zip(1..) {
        let parts = files(&folder.join("../../part").join(message.file_stem().unwrap_or_default())).unwrap_or_default();
        let parts: Vec<Vec<u8>> = parts.iter().map(fs::read).collect::<io::Result<_>>()?;
        add_stored(&mut builder, number, &fs::read(&message)?, &parts);
    }
    Ok(builder.finish(Harness::Opencode))
}
