//! What a harness's module tells of its logs.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use longhaul_providers::{Api, Seconds};
use serde_json::Value;
use serde_json::value::RawValue;

use super::builder::LogBuilder;
use super::{EventSink, Log, LogAuthor, LogRecord};
use crate::{Environment, read_json};

pub struct Logs {
    /// The files and folders in which it keeps them.
    pub(crate) places: fn(&Environment) -> Vec<PathBuf>,
    /// A reader for the log that holds this record, if no other harness writes such a record.
    pub(crate) reader: fn(&FormatHints) -> Option<Box<dyn LogReader>>,
    /// How it pays today, which stands in where a log does not say.
    pub(crate) subscribed: fn(&Environment) -> Subscribed,
    /// The file only repeats another log.
    pub(crate) is_copy: fn(&Path) -> bool,
    /// The working directory, for a log that does not name it.
    pub(crate) project_of: fn(&Path) -> Option<String>,
    /// The API on which it calls any model but Claude and Gemini, if it has only one.
    pub(crate) api: Option<Api>,
    /// The model of a log that names none.
    pub(crate) unnamed_model: &'static str,
    pub(crate) storage: Option<SessionStorage>,
}

impl Logs {
    /// The values for what a description leaves out.
    pub(crate) const DEFAULT: Logs = Logs {
        places: |_| Vec::new(),
        reader: |_| None,
        subscribed: |_| Subscribed::Wholly(false),
        is_copy: |_| false,
        project_of: |_| None,
        api: LogAuthor::UNKNOWN.api,
        unnamed_model: LogAuthor::UNKNOWN.unnamed_model,
        storage: None,
    };
}

/// Where a harness is logged in to a subscription.
pub(crate) enum Subscribed {
    Wholly(bool),
    At(Vec<String>),
}

impl Subscribed {
    /// From a file of logins by provider. One that is missing or damaged shows no login.
    pub fn by_provider(file: &Path) -> Subscribed {
        let mut logins: BTreeMap<String, Value> = read_json(file).unwrap_or_default();
        logins.retain(|_, login| login["type"] == "oauth");
        Subscribed::At(logins.into_keys().collect())
    }
}

/// For logs that are not one file each.
pub(crate) struct SessionStorage {
    /// The second argument says that the user has named this very file.
    pub is_database: fn(&Path, bool) -> bool,
    pub sessions: fn(&Path) -> rusqlite::Result<Vec<ListedSession>>,
    pub read_session: fn(&Path, &str, EventSink) -> rusqlite::Result<Log>,
    pub is_session_folder: fn(&Path) -> bool,
    pub read_folder: fn(&Path, EventSink) -> io::Result<Log>,
}

/// A session in a database.
pub(crate) struct ListedSession {
    pub id: String,
    pub started_at: Seconds,
    /// Changes when any of its messages does.
    pub version: String,
}

/// Reads one format.
pub(crate) trait LogReader {
    fn read(&mut self, record: LogRecord, builder: &mut LogBuilder);

    fn finish(&mut self, _: &mut LogBuilder) {}
}

/// A record's fields, which tell the formats apart.
pub(crate) struct FormatHints<'a> {
    kind: Option<String>,
    fields: HashMap<String, &'a RawValue>,
}

impl<'a> FormatHints<'a> {
    pub fn of(record: LogRecord<'a>) -> Option<FormatHints<'a>> {
        let fields: HashMap<String, &RawValue> = serde_json::from_str(record.json).ok()?;
        let kind =
            serde_json::from_str(fields.get("type").map_or("null", |kind| kind.get())).ok()?;
        Some(FormatHints { kind, fields })
    }

    /// Its `type`.
    pub fn kind(&self) -> Option<&str> {
        self.kind.as_deref()
    }

    pub fn has(&self, field: &str) -> bool {
        self.fields
            .get(field)
            .is_some_and(|value| value.get() != "null")
    }
}
