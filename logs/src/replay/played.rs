//! The results of all the runs of one log.

use longhaul_config::Preset;
use longhaul_providers::Seconds;
use serde::Serialize;

use super::check::{LeftOut, RecordedUsage};
use super::outcome::RunResult;

pub const PRESETS: [Preset; 3] = [Preset::Careful, Preset::Balanced, Preset::Thrifty];

/// Every run of one conversation.
pub struct PlayedLog {
    pub about: LogDescription,
    pub is_priced: bool,
    pub keeps_warm: bool,
    pub steps: u64,
    pub damaged_lines: u64,
    pub left_out: LeftOut,
    pub recorded: Option<RecordedUsage>,
    pub direct: RunResult,
    /// In the order of [`PRESETS`].
    pub proxied: [RunResult; 3],
    /// The preset in force with keep-warm on, where that is off and could be on.
    pub kept_warm: Option<RunResult>,
    /// The same with summaries allowed, on a subscription where they are not.
    pub summarised: Option<RunResult>,
}

impl PlayedLog {
    /// The run under the preset that is in force for its model.
    pub fn in_force(&self) -> RunResult {
        let index = PRESETS
            .iter()
            .position(|preset| *preset == self.about.preset);
        self.proxied[index.unwrap_or_default()]
    }
}

#[derive(Serialize)]
pub struct LogDescription {
    pub name: String,
    pub title: Option<String>,
    pub project: Option<String>,
    pub started_at: Option<Seconds>,
    pub harness: &'static str,
    pub model: String,
    pub long_cache: bool,
    /// The preset in force for its model.
    pub preset: Preset,
    /// Its runs follow the usage in its log.
    pub calibrated: bool,
    /// Where the direct run is far from the recorded cost: by how much, and why.
    pub mismatch: Option<String>,
    /// What was assumed, and what could not be read.
    pub doubts: Vec<String>,
}
