//! opencode's sessions, in its SQLite database, in the folders that came before that, or as `opencode export` prints
//! them. A row or a file counts as a line.
//!
//! Version 1 keeps a message's parts apart from it, and version 2 within it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use longhaul_providers::{Seconds, Usage};
use longhaul_store::Purpose;
use rusqlite::{Connection, OpenFlags, Row};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::logs::builder::{LogBuilder, LoggedReply};
use crate::logs::content::{LoggedContent, Tokens};
use crate::logs::{
    Billed, EventSink, FormatHints, ListedSession, Log, LogReader, LogRecord, Logs, SessionStorage,
    Subscribed, ToolCall,
};

pub static LOGS: Logs = Logs {
    places: |environment| {
        ["opencode.db", "storage/message"]
            .map(|name| super::data_folder(environment).join(name))
            .into()
    },
    reader,
    subscribed: |environment| {
        Subscribed::by_provider(&super::data_folder(environment).join("auth.json"))
    },
    storage: Some(SessionStorage {
        is_database,
        sessions,
        read_session,
        is_session_folder,
        read_folder,
    }),
    ..Logs::DEFAULT
};

fn reader(told: &FormatHints) -> Option<Box<dyn LogReader>> {
    match told.kind() {
        None if told.has("parts") && told.has("info") => Some(Box::new(OpencodeReader)),
        Some("user" | "assistant") if told.has("time") && !told.has("message") => {
            Some(Box::new(OpencodeReader))
        }
        _ => None,
    }
}

/// A message of either version, or the session itself, which has no role.
#[derive(Default, Deserialize)]
#[serde(default)]
struct OpencodeMessage {
    #[serde(alias = "type")]
    role: String,
    time: Times,
    id: Option<String>,
    #[serde(rename = "modelID")]
    model_id: Option<String>,
    #[serde(rename = "providerID")]
    provider: Option<String>,
    model: Option<OpencodeModel>,
    tokens: Option<OpencodeUsage>,
    /// On opencode's own compaction: `true`, or in version 2 the text.
    summary: Value,
    /// An object in a message, and a text in a session.
    path: Value,
    directory: Option<String>,
    title: Option<String>,
    #[serde(rename = "sessionID")]
    session: Option<String>,
    #[serde(rename = "parentID")]
    parent: Option<String>,
    text: String,
    content: Vec<OpencodePart>,
    files: Vec<IgnoredAny>,
    command: String,
    output: Value,
}

#[derive(Default, Deserialize)]
struct OpencodeModel {
    #[serde(alias = "modelID")]
    id: Option<String>,
    #[serde(rename = "providerID")]
    provider: Option<String>,
}

/// In milliseconds.
#[derive(Default, Deserialize)]
struct Times {
    created: Option<f64>,
    #[serde(alias = "completed")]
    end: Option<f64>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct OpencodeUsage {
    input: u32,
    output: u32,
    reasoning: u32,
    cache: OpencodeCacheUsage,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct OpencodeCacheUsage {
    read: u32,
    write: u32,
}

impl From<OpencodeUsage> for Usage {
    fn from(
        OpencodeUsage {
            input,
            output,
            reasoning,
            cache,
        }: OpencodeUsage,
    ) -> Usage {
        let output = output.saturating_add(reasoning);
        Usage::from(Tokens {
            input,
            cache_read: cache.read,
            cache_write: cache.write,
            cache_write_1h: 0,
            output,
        })
    }
}

/// Each kind has only some of these fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct OpencodePart {
    #[serde(rename = "type")]
    kind: String,
    text: String,
    ignored: Option<bool>,
    metadata: Option<PartFlags>,
    id: String,
    #[serde(rename = "callID")]
    call_id: Option<String>,
    #[serde(alias = "name")]
    tool: String,
    state: Option<ToolState>,
    time: Times,
    tokens: Option<OpencodeUsage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PartFlags {
    compaction_continue: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolState {
    status: String,
    input: Value,
    #[serde(alias = "content")]
    output: Option<LoggedContent>,
    /// A text, or in version 2 an object.
    error: Value,
    time: Times,
}

/// What one call of the model led to.
#[derive(Default)]
struct OpencodeStep {
    reply: LoggedReply,
    results: Vec<ToolResult>,
}

struct ToolResult {
    at: Option<Seconds>,
    id: String,
    text: String,
    is_error: bool,
}

impl OpencodeStep {
    fn add(&mut self, part: OpencodePart, builder: &mut LogBuilder) {
        let flaws = &mut builder.log.flaws;
        match part.kind.as_str() {
            "text"
                if part.ignored == Some(true)
                    || part.metadata.is_some_and(|it| it.compaction_continue) => {}
            "text" => self.reply.text += &part.text,
            "reasoning" => self.reply.thinking += &part.text,
            "tool" => {
                let id = part.call_id.unwrap_or(part.id);
                let state = part.state.unwrap_or_default();
                let is_error = state.output.is_none() || state.status == "error";
                let error = state
                    .error
                    .get("message")
                    .unwrap_or(&state.error)
                    .as_str()
                    .map(str::to_owned);
                let text = error
                    .or(state.output.map(|output| output.into_text(flaws)))
                    .unwrap_or_default();
                self.results.push(ToolResult {
                    at: seconds(state.time.end.or(part.time.end)),
                    id: id.clone(),
                    text,
                    is_error,
                });
                self.reply.calls.push(ToolCall {
                    id,
                    name: part.tool,
                    arguments: state.input,
                });
            }
            // The model sees none of these.
            "step-start" | "step-finish" | "snapshot" | "patch" | "retry" | "compaction"
            | "agent" => {}
            kind => flaws.pass_over(kind),
        }
    }

    fn is_empty(&self) -> bool {
        self.reply.text.is_empty() && self.reply.calls.is_empty()
    }

    fn finish(self, model: &str, billed: Billed, builder: &mut LogBuilder) {
        if self.is_empty() {
            return builder.other_call(Purpose::Side, model, billed);
        }
        builder.reply(
            model,
            LoggedReply {
                billed,
                ..self.reply
            },
        );
        for ToolResult {
            at,
            id,
            text,
            is_error,
        } in self.results
        {
            builder.at(at).output(id, text, is_error);
        }
    }
}

fn add(builder: &mut LogBuilder, mut message: OpencodeMessage, mut parts: Vec<OpencodePart>) {
    let log = &mut builder.log;
    log.harness = super::HARNESS.as_log_author();
    builder.title = builder.title.take().or(message.title);
    let folder = message
        .path
        .get("cwd")
        .and_then(Value::as_str)
        .map(str::to_owned);
    log.project = log.project.take().or(message.directory).or(folder);
    if message.role.is_empty() {
        return name_session(log, message.id, message.parent);
    }
    log.session = log.session.take().or(message.session);
    for _ in &message.files {
        log.flaws.pass_over("file");
    }
    let chosen = message.model.unwrap_or_default();
    log.provider = message.provider.or(chosen.provider).or(log.provider.take());
    let model = message.model_id.or(chosen.id).unwrap_or_default();
    builder.at(seconds(message.time.created));

    let is_step = message.role == "assistant" && message.summary != true;
    let mut step = OpencodeStep::default();
    step.reply.text = message.text;
    parts.append(&mut message.content);
    // Older releases put several calls in one message, which has the usage of only the last.
    let has_several = is_step && parts.iter().filter(|part| part.tokens.is_some()).count() > 1;
    for part in parts {
        match part.tokens {
            Some(tokens) if has_several => {
                std::mem::take(&mut step).finish(&model, Billed::of(Some(tokens)), builder)
            }
            _ => step.add(part, builder),
        }
    }
    let billed = if has_several {
        Billed::default()
    } else {
        Billed::of(message.tokens)
    };
    match message.role.as_str() {
        _ if is_step => step.finish(&model, billed, builder),
        "assistant" | "compaction" => {
            builder.other_call(Purpose::Compaction, &model, billed);
            let text = message.summary.as_str().unwrap_or(&step.reply.text);
            if !text.is_empty() {
                builder.summary(text);
            }
        }
        "user" => builder.user(step.reply.text),
        "synthetic" | "system" | "skill" => builder.reminder(&step.reply.text),
        "shell" => {
            let output = message
                .output
                .get("output")
                .unwrap_or(&message.output)
                .as_str()
                .unwrap_or_default();
            builder.user(format!("Ran `{}`\n{output}", message.command));
        }
        role if role.ends_with("-switched") || role == "idle" => {}
        role => {
            builder.log.flaws.pass_over(role);
            builder.other_call(Purpose::Side, &model, billed);
        }
    }
}

fn name_session(log: &mut Log, id: Option<String>, parent: Option<String>) {
    (log.session, log.agent) = if parent.is_some() {
        (parent, id)
    } else {
        (id, None)
    };
}

/// `role` is given where the message's own text lacks it.
fn add_records(
    builder: &mut LogBuilder,
    role: Option<String>,
    message: LogRecord,
    parts: &[LogRecord],
) {
    let flaws = &mut builder.log.flaws;
    let parts = parts.iter().filter_map(|part| flaws.read(*part)).collect();
    if let Some(mut message) = flaws.read::<OpencodeMessage>(message) {
        message.role = role.unwrap_or(message.role);
        add(builder, message, parts);
    }
}

/// Adds the message with this number, from rows or files.
fn add_stored(
    builder: &mut LogBuilder,
    line: usize,
    role: Option<String>,
    message: &[u8],
    parts: &[Vec<u8>],
) {
    let parts: Vec<_> = parts
        .iter()
        .map(|part| String::from_utf8_lossy(part))
        .collect();
    let parts: Vec<LogRecord> = parts.iter().map(|json| LogRecord { line, json }).collect();
    add_records(
        builder,
        role,
        LogRecord {
            line,
            json: &String::from_utf8_lossy(message),
        },
        &parts,
    );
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

struct OpencodeReader;

impl LogReader for OpencodeReader {
    fn read(&mut self, record: LogRecord, builder: &mut LogBuilder) {
        let Some(Exported { info, parts }) = builder.log.flaws.read(record) else {
            return;
        };
        let parts: Vec<LogRecord> = parts
            .iter()
            .map(|part| LogRecord {
                json: part.get(),
                ..record
            })
            .collect();
        let json = info.as_deref().map_or(record.json, RawValue::get);
        add_records(builder, None, LogRecord { json, ..record }, &parts);
    }
}

fn is_database(file: &Path, is_named: bool) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with(".db") && (is_named || name.starts_with("opencode"))
}

fn open(database: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

/// Oldest first.
fn sessions(database: &Path) -> rusqlite::Result<Vec<ListedSession>> {
    let connection = open(database)?;
    let rows_of = |table| format!("SELECT session_id, time_created, time_updated FROM {table}");
    let rows = match (
        connection.table_exists(None, "message")?,
        connection.table_exists(None, "session_message")?,
    ) {
        (true, true) => format!(
            "{} UNION ALL {}",
            rows_of("message"),
            rows_of("session_message")
        ),
        (false, true) => rows_of("session_message"),
        (_, false) => rows_of("message"),
    };
    let select = format!(
        "SELECT session_id, IFNULL(MIN(time_created), 0), COUNT(*) || '/' || TOTAL(time_updated)
         FROM ({rows}) GROUP BY session_id ORDER BY 2, MAX(time_created), session_id"
    );
    let read = |row: &Row| {
        Ok(ListedSession {
            id: row.get(0)?,
            started_at: row.get::<_, f64>(1)? / 1e3,
            version: row.get(2)?,
        })
    };
    connection.prepare(&select)?.query_map([], read)?.collect()
}

fn read_session(database: &Path, session: &str, sink: EventSink) -> rusqlite::Result<Log> {
    let connection = open(database)?;
    let mut builder = LogBuilder::new(sink);
    let about = |column: &str| {
        let ask = |table| format!("SELECT {column} FROM {table} WHERE id = ?");
        ["session_v2", "session"].iter().find_map(|table| {
            connection
                .query_row(&ask(table), [session], |row| row.get(0))
                .ok()
        })
    };
    builder.title = about("title");
    builder.log.project = about("directory");
    name_session(
        &mut builder.log,
        Some(session.to_owned()),
        about("parent_id"),
    );
    let mut number = 0;
    let mut newest = f64::MIN;
    if connection.table_exists(None, "message")? {
        let select = "SELECT id, CAST(data AS BLOB), time_created FROM message WHERE session_id = ? ORDER BY 3, id";
        let mut parts = connection
            .prepare("SELECT CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id")?;
        let mut select = connection.prepare(select)?;
        let mut rows = select.query([session])?;
        while let Some(row) = rows.next()? {
            let parts = parts.query_map([row.get::<_, String>(0)?], |row| row.get(0))?;
            let parts: Vec<Vec<u8>> = parts.collect::<Result<_, _>>()?;
            number += 1;
            newest = row.get(2).unwrap_or(newest);
            add_stored(
                &mut builder,
                number,
                None,
                &row.get::<_, Vec<u8>>(1)?,
                &parts,
            );
        }
    }
    if connection.table_exists(None, "session_message")? {
        // A session that was moved to version 2 has its earlier messages in both tables.
        let order = if connection.column_exists(None, "session_message", "seq")? {
            "seq"
        } else {
            "time_created, id"
        };
        let mut select = connection.prepare(&format!(
            "SELECT type, CAST(data AS BLOB) FROM session_message
             WHERE session_id = ?1 AND time_created > ?2 ORDER BY {order}"
        ))?;
        let mut rows = select.query((session, newest))?;
        while let Some(row) = rows.next()? {
            number += 1;
            add_stored(
                &mut builder,
                number,
                Some(row.get(0)?),
                &row.get::<_, Vec<u8>>(1)?,
                &[],
            );
        }
    }
    Ok(builder.finish())
}

/// Whether it is `storage/message/SESSION`, whose messages have their parts in `storage/part/MESSAGE`.
fn is_session_folder(folder: &Path) -> bool {
    folder
        .parent()
        .is_some_and(|parent| parent.ends_with("message") && parent.with_file_name("part").is_dir())
}

/// The files' names sort by time.
fn read_folder(folder: &Path, sink: EventSink) -> io::Result<Log> {
    let files = |folder: &Path| {
        let mut paths: Vec<PathBuf> = fs::read_dir(folder)?
            .map(|entry| Ok(entry?.path()))
            .collect::<io::Result<_>>()?;
        paths.sort();
        io::Result::Ok(paths)
    };
    let mut builder = LogBuilder::new(sink);
    for (message, number) in files(folder)?.into_iter().zip(1..) {
        let parts = files(
            &folder
                .join("../../part")
                .join(message.file_stem().unwrap_or_default()),
        )
        .unwrap_or_default();
        let parts: Vec<Vec<u8>> = parts.iter().map(fs::read).collect::<io::Result<_>>()?;
        add_stored(&mut builder, number, None, &fs::read(&message)?, &parts);
    }
    Ok(builder.finish())
}
