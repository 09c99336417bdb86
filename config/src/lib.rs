//! Typed settings for longhaul.
//!
//! The file, `LONGHAUL_*` variables and flags each yield checked [`Setting`] values, which are laid over the
//! defaults in that order. To add a setting, add a row to [`KEYS`] and a field to the struct that holds it.

mod config;
mod connection;
mod environment;
mod error;
mod file;
mod keys;
mod layers;
mod model;
mod policy;
mod setting;
mod source;
mod tuning;
mod value_type;

pub use config::{
    AccessRules, Budget, Config, HistorySettings, HoldoutSettings, LimitSettings, QuotaWeights,
    TlsSettings, TokenRule, Upstream,
};
pub use connection::{AwsSigning, ConnectionSettings};
pub use environment::{FILE_VARIABLE, Flags};
pub use error::ConfigError;
pub use keys::{KEYS, Key, Scope};
pub use model::{LongContextSettings, ModelSettings, PriceSettings};
pub use policy::{
    CachePolicy, CompactPolicy, PassagesPolicy, Policy, Preset, PrunePolicy, SpillPolicy,
    SummaryMethod,
};
pub use setting::Setting;
pub use source::Source;
pub use tuning::Tuning;
