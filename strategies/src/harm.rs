//! The harm meter: what the agent did again, apart for outputs that we had removed and for those still in its view.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Harm {
    pub removed: Rework,
    pub in_view: Rework,
    /// Cuts in the middle of a turn that took the model's reasoning.
    pub dropped_reasoning: u32,
}

/// What the agent did about the outputs on one side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rework {
    /// All that have ever been on this side.
    pub outputs: u32,
    /// Reads and searches of our files.
    pub read_backs: u32,
    /// Outputs that gave known lines, whichever tool fetched them.
    pub reads: u32,
    /// Other calls that gave the same result again.
    pub calls: u32,
    /// Edits of files whose last read is on this side.
    pub edits: u32,
    pub failed_edits: u32,
}

impl Rework {
    pub fn total(&self) -> u32 {
        self.read_backs + self.reads + self.calls + self.failed_edits
    }
}

impl AddAssign for Rework {
    fn add_assign(&mut self, other: Rework) {
        self.outputs += other.outputs;
        self.read_backs += other.read_backs;
        self.reads += other.reads;
        self.calls += other.calls;
        self.edits += other.edits;
        self.failed_edits += other.failed_edits;
    }
}

impl AddAssign for Harm {
    fn add_assign(&mut self, other: Harm) {
        self.removed += other.removed;
        self.in_view += other.in_view;
        self.dropped_reasoning += other.dropped_reasoning;
    }
}

/// A conversation's counts, and what they have seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct HarmMeter {
    pub harm: Harm,
    /// The print of the outputs that have been counted.
    pub counted: u64,
    /// The size of the history at the last cut.
    pub cut_at_step: usize,
    /// The request that was counted last had a cut that took the reasoning of an open turn.
    #[serde(skip)]
    pub has_just_lost_reasoning: bool,
}

impl HarmMeter {
    pub fn is_unused(&self) -> bool {
        *self == HarmMeter::default()
    }
}
