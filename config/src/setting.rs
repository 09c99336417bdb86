//! One checked value, and where it came from.

use std::fmt;
use std::path::Path;

use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::error::ConfigError;
use crate::keys::{KEYS, Key, Scope};
use crate::source::Source;

/// The part of the file that a key is in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FileSection {
    Top,
    Upstream(String),
    Model(String),
}

impl FileSection {
    pub(crate) fn keys(&self) -> impl Iterator<Item = &'static Key> + use<> {
        let own = match self {
            FileSection::Top => Scope::Global,
            FileSection::Upstream(_) => Scope::Upstream,
            FileSection::Model(_) => Scope::Model,
        };
        KEYS.iter()
            .filter(move |key| key.scope == own || key.scope == Scope::Policy)
    }

    /// The full dotted name of a key in this section.
    pub(crate) fn qualify(&self, key: &str) -> String {
        match self {
            FileSection::Top => key.to_owned(),
            FileSection::Upstream(name) => format!("upstreams.{name}.{key}"),
            FileSection::Model(name) => format!("models.{name:?}.{key}"),
        }
    }
}

#[derive(Clone)]
pub struct Setting {
    pub(crate) section: FileSection,
    pub(crate) key: &'static Key,
    value: Value,
    pub source: Source,
}

impl Setting {
    pub(crate) fn new(
        section: FileSection,
        key: &'static Key,
        value: &Value,
        source: Source,
    ) -> Result<Self, ConfigError> {
        let base = match &source {
            Source::File { path, .. } => path.parent(),
            _ => None,
        };
        match key.value_type.check(value, base.unwrap_or(Path::new(""))) {
            Ok(value) => Ok(Self {
                section,
                key,
                value,
                source,
            }),
            Err(problem) => Err(ConfigError::new(
                &source,
                format!("`{}` {problem}", section.qualify(key.name)),
            )),
        }
    }

    pub(crate) fn defaults() -> Vec<Setting> {
        let setting = |key: &'static Key| {
            Some(Setting {
                section: FileSection::Top,
                key,
                value: key.value_type.read(key.default?),
                source: Source::Default,
            })
        };
        KEYS.iter().filter_map(setting).collect()
    }

    /// The full dotted name.
    pub fn name(&self) -> String {
        self.section.qualify(self.key.name)
    }

    /// The variable that gives another process this value, if a variable or flag gave it. May hold a credential.
    pub fn as_variable(&self) -> Option<(String, String)> {
        let text = match &self.value {
            Value::String(text) => text.clone(),
            Value::Array(names) => names
                .iter()
                .filter_map(Value::as_str)
                .collect::<Vec<_>>()
                .join(","),
            other => other.to_string(),
        };
        match self.source {
            Source::Variable(_) | Source::Flag(_) => Some((self.key.variable()?, text)),
            Source::Default | Source::File { .. } => None,
        }
    }

    /// The value in TOML syntax, with any credential masked.
    pub fn shown(&self) -> String {
        self.key.value_type.show(&self.value)
    }
}

impl fmt::Debug for Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} = {} ({})", self.name(), self.shown(), self.source)
    }
}

/// Builds a `T` from the settings of `sections`. A later section, or a later setting within one, wins.
pub(crate) fn assemble<T: DeserializeOwned>(
    settings: &[Setting],
    sections: &[FileSection],
) -> Result<T, toml::de::Error> {
    let mut table = Table::new();
    for section in sections {
        for setting in settings
            .iter()
            .filter(|setting| setting.section == *section)
        {
            insert(&mut table, setting.key.name, &setting.value);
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
