//! Settings from `LONGHAUL_*` variables and from flags.

use std::net::SocketAddr;
use std::path::PathBuf;

use crate::error::ConfigError;
use crate::policy::Preset;
use crate::setting::{FileSection, Setting};
use crate::source::Source;

pub const FILE_VARIABLE: &str = "LONGHAUL_CONFIG";

/// What the command line sets. A switch that is off sets nothing.
#[derive(Clone, Default)]
pub struct Flags {
    pub config: Option<PathBuf>,
    pub listen: Option<SocketAddr>,
    pub upstream: Option<String>,
    pub data_dir: Option<PathBuf>,
    pub store: Option<String>,
    pub tenant: Option<String>,
    pub preset: Option<Preset>,
    pub observe: bool,
    pub keep_warm: bool,
}

impl Flags {
    pub(crate) fn settings(&self) -> Result<Vec<Setting>, ConfigError> {
        let switch = |on: bool| on.then(|| on.to_string());
        let given = [
            (
                "--listen",
                "listen",
                self.listen.map(|address| address.to_string()),
            ),
            ("--upstream", "upstream", self.upstream.clone()),
            (
                "--data-dir",
                "data_dir",
                self.data_dir
                    .as_ref()
                    .map(|path| path.display().to_string()),
            ),
            ("--store", "store", self.store.clone()),
            ("--tenant", "tenant", self.tenant.clone()),
            (
                "--preset",
                "preset",
                self.preset.map(|preset| preset.to_string()),
            ),
            ("--observe", "observe", switch(self.observe)),
            ("--keep-warm", "cache.keep_warm", switch(self.keep_warm)),
        ];
        let setting = |(flag, name, text): (&str, &str, Option<String>)| {
            let key = FileSection::Top.keys().find(|key| key.name == name)?;
            Some(Setting::new(
                FileSection::Top,
                key,
                &key.value_type.read(&text?),
                Source::Flag(flag.to_owned()),
            ))
        };
        given.into_iter().filter_map(setting).collect()
    }
}

/// Reads one `LONGHAUL_*` variable. Other programs may use the prefix, so only a near miss is an error.
pub(crate) fn variable(name: &str, text: &str) -> Result<Option<Setting>, ConfigError> {
    let source = Source::Variable(name.to_owned());
    if let Some(key) = FileSection::Top
        .keys()
        .find(|key| key.variable().as_deref() == Some(name))
    {
        return Setting::new(FileSection::Top, key, &key.value_type.read(text), source).map(Some);
    }
    let is_meant = |known: &String| {
        strsim::damerau_levenshtein(name, known) <= 2
            || name == "LONGHAUL_KEEP_WARM" && known.ends_with("_KEEP_WARM")
    };
    let mut known = FileSection::Top
        .keys()
        .filter_map(|key| key.variable())
        .chain([FILE_VARIABLE.to_owned()]);
    match known.find(is_meant).filter(|known| known != name) {
        Some(meant) => Err(ConfigError::new(
            &source,
            format!("no such setting; did you mean `{meant}`?"),
        )),
        None => Ok(None),
    }
}
