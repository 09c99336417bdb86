//! How conversations are shortened and cached. A policy can differ by upstream and by model.

use std::fmt;
use std::str::FromStr;

use serde::de::{IntoDeserializer, value};
use serde::{Deserialize, Serialize};

use crate::Tuning;
use crate::setting::{FileSection, Setting, assemble};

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

impl Policy {
    /// The numbers as the preset scales them and the user's settings replace them.
    pub fn numbers(&self) -> Tuning {
        let base = self.tuning;
        let (scale, spill_bytes, spill_read_bytes) = match self.preset {
            Preset::Careful => (3.0, 65_536.0, 65_536.0),
            Preset::Balanced => (1.0, base.spill_bytes, base.spill_read_bytes),
            Preset::Thrifty => (0.6, 16_384.0, 32_768.0),
        };
        let kept = self.prune.keep_recent_tokens.map(|tokens| tokens as f64);
        let spilled = self.spill.above_bytes.map(|bytes| bytes as f64);
        Tuning {
            keep_between_requests: kept.unwrap_or(base.keep_between_requests * scale),
            keep_within_request: kept.unwrap_or(base.keep_within_request * scale),
            gather_when_cold: base.gather_when_cold * scale,
            gather_between_requests: base.gather_between_requests * scale,
            gather_within_request: base.gather_within_request * scale,
            // Memory is read on every call, and more of it would cost weeks of work their saving.
            memory: base.memory.min(base.memory * scale),
            floor: self
                .prune
                .floor_tokens
                .map_or(base.floor * scale, |tokens| tokens as f64),
            spill_bytes: spilled.unwrap_or(spill_bytes),
            spill_read_bytes: spilled.unwrap_or(spill_read_bytes),
            ..base
        }
    }
}

impl Default for Policy {
    fn default() -> Self {
        assemble(&Setting::defaults(), &[FileSection::Top])
            .expect("every required key has a default")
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
