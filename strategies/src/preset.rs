//! The numbers behind the three presets.

use longhaul_config::{Policy, Preset};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    /// A larger output is shortened at first sight.
    pub spill_bytes: usize,
    /// The same for a file that the agent asked to read.
    pub spill_read_bytes: usize,
    /// A smaller view is never cut to save money.
    pub floor_tokens: f64,
    /// The newest part of the view, which is never pruned.
    pub recent_tokens: f64,
    /// The most that older outputs keep of the view after a cut.
    pub working_set_tokens: f64,
    /// What it costs, as fresh input tokens, when the agent needs an output that has left the view: one that it can
    /// have again, and one that it cannot. Both also price the times that it does without.
    pub reread_tokens: f64,
    pub loss_tokens: f64,
    /// The most that the assistant's words between calls keep of a compacted view.
    pub remark_tokens: f64,
    /// A smaller view is never summarised to save money.
    pub summary_floor_tokens: f64,
    /// What a summary loses of the assistant's reasoning and calls, as fresh input tokens.
    pub summary_loss_tokens: f64,
}

impl Tuning {
    pub fn of(policy: &Policy) -> Tuning {
        let preset = match policy.preset {
            Preset::Careful => Tuning {
                spill_bytes: 64 << 10,
                spill_read_bytes: 64 << 10,
                floor_tokens: 60_000.0,
                recent_tokens: 12_000.0,
                working_set_tokens: 120_000.0,
                reread_tokens: 200_000.0,
                loss_tokens: 500_000.0,
                remark_tokens: 30_000.0,
                summary_floor_tokens: 80_000.0,
                summary_loss_tokens: 20_000.0,
            },
            Preset::Balanced => Tuning {
                spill_bytes: 48 << 10,
                spill_read_bytes: 48 << 10,
                floor_tokens: 40_000.0,
                recent_tokens: 8_000.0,
                working_set_tokens: 120_000.0,
                reread_tokens: 88_000.0,
                loss_tokens: 200_000.0,
                remark_tokens: 8_000.0,
                summary_floor_tokens: 60_000.0,
                summary_loss_tokens: 3_000.0,
            },
            Preset::Thrifty => Tuning {
                spill_bytes: 16 << 10,
                spill_read_bytes: 32 << 10,
                floor_tokens: 30_000.0,
                recent_tokens: 8_000.0,
                working_set_tokens: 25_000.0,
                reread_tokens: 35_000.0,
                loss_tokens: 100_000.0,
                remark_tokens: 3000.0,
                summary_floor_tokens: 60_000.0,
                summary_loss_tokens: 3_000.0,
            },
        };
        Tuning {
            spill_bytes: policy.spill.above_bytes.unwrap_or(preset.spill_bytes),
            spill_read_bytes: policy.spill.above_bytes.unwrap_or(preset.spill_read_bytes),
            floor_tokens: policy.prune.floor_tokens.map_or(preset.floor_tokens, |tokens| tokens as f64),
            recent_tokens: policy.prune.keep_recent_tokens.map_or(preset.recent_tokens, |tokens| tokens as f64),
            ..preset
        }
    }

    /// For an agent that has missed what was removed this many times more than is tolerated.
    pub fn with_caution(self, caution: f64) -> Tuning {
        Tuning {
            recent_tokens: self.recent_tokens * caution.sqrt(),
            working_set_tokens: self.working_set_tokens * caution,
            reread_tokens: self.reread_tokens * caution,
            loss_tokens: self.loss_tokens * caution,
            ..self
        }
    }
}
