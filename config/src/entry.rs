//! One checked value, and where it came from.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::error::ConfigError;
use crate::keys::{KEYS, Key, Scope};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Default,
    File { path: PathBuf, line: usize },
    Variable(String),
    Flag(String),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Source::Default => f.write_str("default"),
            Source::File { path, line } => write!(f, "{}, line {line}", path.display()),
            Source::Variable(name) | Source::Flag(name) => f.write_str(name),
        }
    }
}

/// The part of the file that a key is in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Section {
    Top,
    Upstream(String),
    Model(String),
}

impl Section {
    pub(crate) fn keys(&self) -> impl Iterator<Item = &'static Key> + use<> {
        let own = match self {
            Section::Top => Scope::Global,
            Section::Upstream(_) => Scope::Upstream,
            Section::Model(_) => Scope::Model,
        };
        KEYS.iter().filter(move |key| key.scope == own || key.scope == Scope::Policy)
    }

    /// The full dotted name of a key in this section.
    pub(crate) fn qualify(&self, key: &str) -> String {
        match self {
            Section::Top => key.to_owned(),
            Section::Upstream(name) => format!("upstreams.{name}.{key}"),
            Section::Model(name) => format!("models.{name:?}.{key}"),
        }
    }
}

#[derive(Clone)]
pub struct Setting {
    pub(crate) section: Section,
    pub(crate) key: &'static Key,
    value: Value,
    pub source: Source,
}

impl Setting {
    pub(crate) fn new(section: Section, key: &'static Key, value: &Value, source: Source) -> Result<Self, ConfigError> {
        let base = match &source {
            Source::File { path, .. } => path.parent(),
            _ => None,
        };
        match key.kind.check(value, base.unwrap_or(Path::new(""))) {
            Ok(value) => Ok(Self { section, key, value, source }),
            Err(problem) => Err(ConfigError::new(&source, format!("`{}` {problem}", section.qualify(key.name)))),
        }
    }

    pub(crate) fn defaults() -> Vec<Setting> {
        let entry = |key: &'static Key| {
            Some(Setting { section: Section::Top, key, value: key.kind.read(key.default?), source: Source::Default })
        };
        KEYS.iter().filter_map(entry).collect()
    }

    /// The full dotted name.
    pub fn name(&self) -> String {
        self.section.qualify(self.key.name)
    }

    /// The variable that gives another process this value, if a variable or flag gave it. May hold a credential.
    pub fn as_variable(&self) -> Option<(String, String)> {
        let text = match &self.value {
            Value::String(text) => text.clone(),
            Value::Array(names) => names.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(","),
            other => other.to_string(),
        };
        self.key.variable().filter(|_| matches!(self.source, Source::Variable(_) | Source::Flag(_))).zip(Some(text))
    }

    /// The value in TOML syntax, with any credential masked.
    pub fn shown(&self) -> String {
        self.key.kind.show(&self.value)
    }
}

impl fmt::Debug for Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} = {} ({})", self.name(), self.shown(), self.source)
    }
}

/// Builds a `T` from the entries of `sections`. A later section, or a later entry within one, wins.
pub(crate) fn assemble<T: DeserializeOwned>(entries: &[Setting], sections: &[Section]) -> Result<T, toml::de::Error> {
    let mut table = Table::new();
    for section in sections {
        for entry in entries.iter().filter(|entry| entry.section == *section) {
            insert(&mut table, entry.key.name, &entry.value);
        }
    }
    table.try_into()
}

fn insert(table: &mut Table, dotted: &str, value: &Value) {
    let Some((first, rest)) = dotted.split_once('.') else {
        table.insert(dotted.to_owned(), value.clone());
        return;
    };
    if let Value::Table(inner) = table.entry(first).or_insert_with(|| Table::new().into()) {
        insert(inner, rest, value);
    }
}
