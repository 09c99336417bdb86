//! The harm meter counts work that the agent did again. It counts outputs that we had removed apart
//! from those still in view, so that the two can be compared.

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

/// What the agent did again for one group of outputs: the removed ones, or those in view.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rework {
    /// All the outputs that have ever been in this group.
    pub outputs: u32,
    /// Reads and searches of our files.
    pub read_backs: u32,
    /// Outputs that gave known lines, whichever tool fetched them.
    pub reads: u32,
    /// Other calls that gave the same result again.
    pub calls: u32,
    /// Edits of files whose last read is in this group.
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

/// A conversation's counts, and how far it has been counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct HarmMeter {
    pub harm: Harm,
    /// The hash of the outputs that have been counted.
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
