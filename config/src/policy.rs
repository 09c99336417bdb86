//! How conversations are shortened and cached. A policy can differ by upstream and by model.

use std::fmt;
use std::str::FromStr;

use serde::de::{IntoDeserializer, value};
use serde::{Deserialize, Serialize};

use crate::Tuning;
use crate::entry::{Section, Setting, assemble};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Policy {
    pub preset: Preset,
    pub spill: SpillPolicy,
    pub prune: PrunePolicy,
    pub compact: CompactPolicy,
    pub passages: PassagesPolicy,
    pub cache: CachePolicy,
    /// No setting changes it. See [`Policy::numbers`].
    #[serde(skip)]
    pub tuning: Tuning,
}

impl Default for Policy {
    fn default() -> Self {
        assemble(&Setting::defaults(), &[Section::Top]).expect("every required key has a default")
    }
}

/// How readily context is traded for cost. It supplies the sizes that are `None` in a policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    Careful,
    #[default]
    Balanced,
    Thrifty,
}

impl FromStr for Preset {
    type Err = value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(name.into_deserializer())
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct SpillPolicy {
    pub enabled: bool,
    pub above_bytes: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct PrunePolicy {
    pub enabled: bool,
    pub floor_tokens: Option<u64>,
    pub keep_recent_tokens: Option<u64>,
    pub exclude_tools: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct PassagesPolicy {
    pub enabled: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct CompactPolicy {
    pub enabled: bool,
    pub limit_tokens: Option<u64>,
    pub method: SummaryMethod,
    /// A cheaper model for flattened summaries.
    pub model: Option<String>,
    pub user_words_share: f64,
    pub on_subscription: bool,
    pub hand_back_bytes: usize,
    pub wait_seconds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SummaryMethod {
    Auto,
    Warm,
    Flattened,
    Native,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct CachePolicy {
    pub markers: bool,
    pub keep_warm: bool,
    pub keep_warm_pause_usd: f64,
    pub keep_warm_daily_usd: f64,
}
