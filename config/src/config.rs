//! The settings in force.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use etcetera::BaseStrategy;
use serde::Deserialize;

use crate::connection::ConnectionSettings;
use crate::environment::{self, FILE_VARIABLE, Flags};
use crate::error::ConfigError;
use crate::file;
use crate::layers::Layers;
use crate::model::{ByModel, ModelSettings};
use crate::policy::Policy;
use crate::setting::{FileSection, Setting};
use crate::source::Source;

/// Upstreams that exist without a section, so that theirs needs no `url`.
const BUILT_IN_UPSTREAMS: [&str; 3] = ["anthropic", "openai", "gemini"];

#[derive(Clone, Deserialize)]
pub struct Config {
    pub listen: SocketAddr,
    #[serde(default = "default_data_dir")]
    pub data_dir: PathBuf,
    pub spill_dir: Option<PathBuf>,
    /// A genai-prices file, newer than the bundled one.
    pub prices_file: Option<PathBuf>,
    /// May hold a password: print [`Config::settings`] instead.
    pub store: Option<String>,
    /// One URL for all four APIs, treated as each one's first-party provider.
    pub upstream: Option<String>,
    pub observe: bool,
    pub machine: Option<String>,
    /// Whose data the commands work on, and whose the calls without a token are.
    pub tenant: String,
    pub access: AccessRules,
    #[serde(default)]
    pub tls: TlsSettings,
    pub history: HistorySettings,
    pub limits: LimitSettings,
    pub budget: Budget,
    pub quota: QuotaWeights,
    pub holdout: HoldoutSettings,
    #[serde(skip)]
    pub upstreams: BTreeMap<String, Upstream>,
    /// The file that was read, if any.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    /// Every call is made up, as in `longhaul demo`.
    #[serde(skip)]
    pub is_simulated: bool,

    #[serde(skip)]
    settings: Vec<Setting>,
    #[serde(skip)]
    models: ByModel<ModelSettings>,
    #[serde(skip)]
    policies: ByModel<Policy>,
    #[serde(skip)]
    upstream_policies: BTreeMap<String, ByModel<Policy>>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct AccessRules {
    pub tokens: TokenRule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenRule {
    /// Required when listening beyond loopback. On loopback, only of other accounts, and only to read conversations.
    Auto,
    Required,
    Off,
}

/// PEM files.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct TlsSettings {
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct HistorySettings {
    /// Zero keeps history for good.
    pub retention_days: u32,
}

#[derive(Clone, Debug, Deserialize)]
pub struct LimitSettings {
    pub body_bytes: usize,
    pub buffered_bytes: usize,
    pub silence_seconds: u64,
    pub shutdown_seconds: u64,
}

#[derive(Clone, Default, Deserialize)]
pub struct Budget {
    pub conversation_usd: Option<f64>,
    pub daily_usd: Option<f64>,
    pub warn_at: f64,
    pub webhook: Option<String>,
    /// Where each of these was set, by its dotted name.
    #[serde(skip)]
    pub sources: BTreeMap<&'static str, Source>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct HoldoutSettings {
    /// Of new conversations: those that are only observed.
    pub share: f64,
}

/// What a token weighs on a Claude subscription's meter, as a multiple of a fresh input token.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct QuotaWeights {
    pub cache_read: f64,
    pub cache_write: f64,
    pub output: f64,
}

#[derive(Clone, Default, Deserialize)]
pub struct Upstream {
    /// Has no trailing slash. `None` only where the section adjusts a built-in upstream.
    pub url: Option<String>,
    pub first_party: Option<bool>,
    pub subscription: Option<bool>,
    #[serde(flatten)]
    pub connection: ConnectionSettings,
}

impl Config {
    /// Lays the file, the variables in `env` and `flags` over the defaults, in that order.
    pub fn load(
        flags: &Flags,
        env: impl Iterator<Item = (String, String)>,
    ) -> Result<Config, ConfigError> {
        let variables: BTreeMap<_, _> = env
            .filter(|(name, text)| name.starts_with("LONGHAUL_") && !text.is_empty())
            .collect();
        let named = flags
            .config
            .clone()
            .or_else(|| variables.get(FILE_VARIABLE).map(PathBuf::from));
        let path = named.clone().unwrap_or_else(Config::default_file);
        let path = std::path::absolute(&path).unwrap_or(path);
        let (mut layers, file) = match fs::read_to_string(&path) {
            Ok(text) => (file::parse(&path, &text)?, Some(path)),
            Err(error) if named.is_none() && error.kind() == io::ErrorKind::NotFound => {
                (Layers::default(), None)
            }
            Err(error) => {
                return Err(ConfigError::at(
                    path.display().to_string(),
                    format!("cannot be read: {error}"),
                ));
            }
        };
        for (name, text) in &variables {
            layers.settings.extend(environment::variable(name, text)?);
        }
        layers.settings.extend(flags.settings()?);
        Ok(Config {
            file,
            ..Config::build(layers)?
        })
    }

    /// The settings that `text` alone gives.
    pub fn from_toml(text: &str) -> Result<Config, ConfigError> {
        Config::build(file::parse(Path::new("config.toml"), text)?)
    }

    /// The file that is read when none is named.
    pub fn default_file() -> PathBuf {
        user_folder(|folders| folders.config_dir()).join("config.toml")
    }

    pub fn spill_folder(&self) -> PathBuf {
        self.spill_dir
            .clone()
            .unwrap_or_else(|| self.data_dir.join("spill"))
    }

    /// Gives the text of `prices_file`, if one is set, to `parse`.
    pub fn read_prices_file<T, E: fmt::Display>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, ConfigError> {
        let Some(path) = &self.prices_file else {
            return Ok(None);
        };
        let error = |message: String| {
            ConfigError::at(format!("`prices_file` names {}", path.display()), message)
        };
        let list = std::fs::read_to_string(path).map_err(|cause| error(cause.to_string()))?;
        parse(&list)
            .map(Some)
            .map_err(|cause| error(cause.to_string()))
    }

    pub fn model(&self, name: &str) -> ModelSettings {
        self.models.get(name).clone()
    }

    /// The names and patterns that have a `[models."name"]` section.
    pub fn model_names(&self) -> impl Iterator<Item = &str> {
        self.models.sections.iter().map(|(name, _)| name.as_str())
    }

    /// The top-level policy, overridden by the upstream's section and then by the model's.
    pub fn policy(&self, upstream: &str, model: &str) -> Policy {
        self.upstream_policies
            .get(upstream)
            .unwrap_or(&self.policies)
            .get(model)
            .clone()
    }

    /// Every value in force with its source, the top level first.
    pub fn settings(&self) -> Vec<&Setting> {
        let position = |setting: &Setting| {
            setting
                .section
                .keys()
                .position(|key| key.name == setting.key.name)
        };
        let winners: BTreeMap<_, _> = self
            .settings
            .iter()
            .map(|setting| ((&setting.section, position(setting)), setting))
            .collect();
        winners.into_values().collect()
    }

    fn build(mut layers: Layers) -> Result<Config, ConfigError> {
        layers.settings.splice(0..0, Setting::defaults());
        let mut config: Config = layers.resolve(&[FileSection::Top])?;
        config.models = layers.by_model(&[])?;
        config.policies = layers.by_model(&[FileSection::Top])?;
        for (section, source) in &layers.sections {
            let FileSection::Upstream(name) = section else {
                continue;
            };
            let sections = [FileSection::Top, section.clone()];
            let upstream: Upstream = layers.resolve(&sections)?;
            let connection = &upstream.connection;
            if upstream.url.is_none()
                && (connection.aws.sign || !BUILT_IN_UPSTREAMS.contains(&name.as_str()))
            {
                return Err(ConfigError::new(
                    source,
                    format!("[upstreams.{name}] needs a `url`"),
                ));
            }
            if connection.client_key.is_some() && connection.client_certificate.is_none() {
                let problem =
                    format!("[upstreams.{name}] needs a `client_certificate` for its `client_key`");
                return Err(ConfigError::new(source, problem));
            }

            config.upstreams.insert(name.clone(), upstream);
            config
                .upstream_policies
                .insert(name.clone(), layers.by_model(&sections)?);
        }
        let of_budget = layers
            .settings
            .iter()
            .filter(|setting| setting.key.name.starts_with("budget."));
        config.budget.sources = of_budget
            .map(|setting| (setting.key.name, setting.source.clone()))
            .collect();
        config.settings = layers.settings;
        Ok(config)
    }
}

impl Default for Config {
    fn default() -> Self {
        Config::build(Layers::default()).expect("every required key has a default")
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.settings()).finish()
    }
}

fn default_data_dir() -> PathBuf {
    user_folder(|folders| folders.data_dir())
}

/// A user with no home, as in some containers, gets a folder in the working directory.
fn user_folder(choose: fn(&dyn BaseStrategy) -> PathBuf) -> PathBuf {
    let parent = etcetera::choose_base_strategy().map(|folders| choose(&folders));
    parent
        .unwrap_or_else(|_| std::env::current_dir().unwrap_or_default())
        .join("longhaul")
}
