//! Reads the TOML file into settings that know their line.

use std::path::Path;

use serde::Deserialize;
use toml::de::{DeTable, DeValue, ValueDeserializer};
use toml::{Spanned, Value};

use crate::error::{ConfigError, suggest};
use crate::keys::{KEYS, Scope};
use crate::layers::Layers;
use crate::setting::{FileSection, Setting};
use crate::source::Source;

/// First path segments that the proxy or a provider's API already uses, besides versions such as `v1beta`.
const ROUTES: [&str; 6] = ["metrics", "api", "chat", "responses", "models", "messages"];

pub(crate) fn parse(path: &Path, text: &str) -> Result<Layers, ConfigError> {
    let text = text.trim_start_matches('\u{feff}');
    let mut reader = FileReader {
        path,
        text,
        layers: Layers::default(),
    };
    // Only the message is kept: the parser's excerpt of the line could hold a password.
    let table = DeTable::parse(text).map_err(|error| {
        let source = reader.source(error.span().map_or(0, |span| span.start));
        ConfigError::new(&source, format!("not valid TOML: {}", error.message()))
    })?;
    reader.table(&FileSection::Top, "", table.get_ref())?;
    Ok(reader.layers)
}

struct FileReader<'a> {
    path: &'a Path,
    text: &'a str,
    layers: Layers,
}

impl FileReader<'_> {
    fn source(&self, offset: usize) -> Source {
        let line = 1 + self
            .text
            .bytes()
            .take(offset)
            .filter(|byte| *byte == b'\n')
            .count();
        Source::File {
            path: self.path.to_owned(),
            line,
        }
    }

    fn table(
        &mut self,
        section: &FileSection,
        prefix: &str,
        table: &DeTable,
    ) -> Result<(), ConfigError> {
        for (name, value) in table {
            let source = self.source(name.span().start);
            let name = format!("{prefix}{}", name.get_ref());
            match (section, name.as_str()) {
                (FileSection::Top, "upstreams") => self.sections(value, upstream_section)?,
                (FileSection::Top, "models") => self.sections(value, model_section)?,
                _ => self.setting(section, &name, value, source)?,
            }
        }
        Ok(())
    }

    fn sections(
        &mut self,
        value: &Spanned<DeValue>,
        named: fn(&str) -> Result<FileSection, String>,
    ) -> Result<(), ConfigError> {
        for (name, body) in self.expect_table(value)? {
            let source = self.source(name.span().start);
            let section =
                named(name.get_ref()).map_err(|problem| ConfigError::new(&source, problem))?;
            self.table(&section, "", self.expect_table(body)?)?;
            self.layers.sections.insert(section, source);
        }
        Ok(())
    }

    fn expect_table<'v, 'i>(
        &self,
        value: &'v Spanned<DeValue<'i>>,
    ) -> Result<&'v DeTable<'i>, ConfigError> {
        let message = r#"expected a section, such as [upstreams.NAME] or [models."NAME"], with its keys below it"#;
        value
            .get_ref()
            .as_table()
            .ok_or_else(|| ConfigError::new(&self.source(value.span().start), message))
    }

    fn setting(
        &mut self,
        section: &FileSection,
        name: &str,
        value: &Spanned<DeValue>,
        source: Source,
    ) -> Result<(), ConfigError> {
        if let Some(key) = section.keys().find(|key| key.name == name) {
            let value =
                Value::deserialize(ValueDeserializer::from(value.clone())).map_err(|error| {
                    ConfigError::new(&source, format!("`{name}`: {}", error.message()))
                })?;
            self.layers
                .settings
                .push(Setting::new(section.clone(), key, &value, source)?);
            return Ok(());
        }
        let prefix = format!("{name}.");
        let problem = match (
            section.keys().find(|key| key.name.starts_with(&prefix)),
            value.get_ref().as_table(),
        ) {
            (Some(_), Some(table)) => return self.table(section, &prefix, table),
            (Some(key), None) => format!(
                "`{name}` is a table; set a key in it, such as `{}`",
                key.name
            ),
            (None, _) => format!(
                "unknown setting `{}`{}",
                section.qualify(&name.escape_debug().to_string()),
                advice(section, name)
            ),
        };
        Err(ConfigError::new(&source, problem))
    }
}

/// What to do about an unknown key: it is misspelt, or it stands under the wrong heading.
fn advice(section: &FileSection, name: &str) -> String {
    let last = |name: &str| name.rsplit('.').next().unwrap_or_default().to_owned();
    let tables = section
        .keys()
        .filter_map(|key| Some(key.name.rsplit_once('.')?.0));
    let known = section
        .keys()
        .map(|key| key.name)
        .chain(tables)
        .chain(["upstreams", "models"]);
    let misplaced = KEYS.iter().find(|key| last(key.name) == last(name));
    match (
        section,
        misplaced.map(|key| (key.scope, key.name.rsplit_once('.'))),
    ) {
        (FileSection::Model(model), _) if name.starts_with(|c: char| c.is_ascii_digit()) => {
            format!(
                "; a model's name needs quotes if it has a dot: [models.{:?}]",
                format!("{model}.{name}")
            )
        }
        (_, Some((Scope::Upstream, _))) => "; it belongs under [upstreams.NAME]".into(),
        (_, Some((Scope::Model, None))) => r#"; it belongs under [models."NAME"]"#.into(),
        (_, Some((Scope::Model, Some((table, _))))) => {
            format!(r#"; it belongs under [models."NAME".{table}]"#)
        }
        (_, Some((_, None))) => "; it belongs at the top of the file, above every [heading]".into(),
        (_, Some((_, Some((table, key))))) if key != "enabled" => {
            format!("; it belongs under [{table}]")
        }
        _ => suggest(name, known),
    }
}

fn upstream_section(name: &str) -> Result<FileSection, String> {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    let is_version = name
        .strip_prefix('v')
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    if !is_plain {
        Err(format!(
            "{name:?} cannot name an upstream: start with a letter or digit, and use only those, `-` and `_`"
        ))
    } else if is_version || ROUTES.contains(&name) {
        Err(format!(
            "{name:?} cannot name an upstream, since /{name}/ is already a route; choose another name"
        ))
    } else {
        Ok(FileSection::Upstream(name.to_owned()))
    }
}

fn model_section(name: &str) -> Result<FileSection, String> {
    if name.strip_suffix('*').unwrap_or(name).contains('*') {
        return Err(format!(
            "{name:?} cannot name models: `*` may only come last"
        ));
    }
    Ok(FileSection::Model(name.to_owned()))
}
