//! Typed settings for longhaul.
//!
//! The file, `LONGHAUL_*` variables and flags each yield checked [`Setting`] values, which are laid over the
//! defaults in that order. To add a setting, add a row to [`KEYS`] and a field to the struct that holds it.

mod config;
mod connection;
mod entry;
mod environment;
mod error;
mod file;
mod keys;
mod kind;
mod model;
mod policy;
mod tuning;

pub use config::{AccessRules, Budget, Config, History, Holdout, Limits, QuotaWeights, Tls, TokenRule, Upstream};
pub use connection::{AwsSigning, Connection};
/// The name that [`Setting`] was released under.
pub use entry::Setting as Entry;
pub use entry::{Setting, Source};
pub use environment::{FILE_VARIABLE, Flags};
pub use error::ConfigError;
pub use keys::{KEYS, Key, Scope};
pub use model::{LongContext, ModelSettings, Prices};
pub use policy::{CachePolicy, CompactPolicy, PassagesPolicy, Policy, Preset, PrunePolicy, SpillPolicy, SummaryMethod};
pub use tuning::Tuning;
