//! All the values that were given, before it is settled which of them win.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use crate::error::ConfigError;
use crate::model::{ByModel, covers, specificity};
use crate::setting::{FileSection, Setting, assemble};
use crate::source::Source;

#[derive(Default)]
pub(crate) struct Layers {
    pub settings: Vec<Setting>,
    /// Each named section, with the line that opens it.
    pub sections: BTreeMap<FileSection, Source>,
}

impl Layers {
    /// Builds a `T` from `sections`, of which a later one wins. An error is blamed on the last.
    pub fn resolve<T: DeserializeOwned>(&self, sections: &[FileSection]) -> Result<T, ConfigError> {
        assemble(&self.settings, sections).map_err(|error| {
            let source = sections
                .last()
                .and_then(|section| self.sections.get(section));
            ConfigError::new(
                source.unwrap_or(&Source::Default),
                error.to_string().trim().replace('\n', " "),
            )
        })
    }

    /// Resolves `base` once for each model section, with the wider sections that cover it in between.
    pub fn by_model<T: DeserializeOwned>(
        &self,
        base: &[FileSection],
    ) -> Result<ByModel<T>, ConfigError> {
        let mut patterns = Vec::new();
        for section in self.sections.keys() {
            if let FileSection::Model(pattern) = section {
                patterns.push(pattern);
            }
        }
        patterns.sort_by_key(|pattern| specificity(pattern));
        let mut sections = Vec::new();
        for pattern in &patterns {
            let covering = patterns.iter().filter(|wider| covers(wider, pattern));
            let layers: Vec<_> = base
                .iter()
                .cloned()
                .chain(covering.map(|name| FileSection::Model(name.to_string())))
                .collect();
            sections.push((pattern.to_string(), self.resolve(&layers)?));
        }
        Ok(ByModel {
            sections,
            otherwise: self.resolve(base)?,
        })
    }
}
