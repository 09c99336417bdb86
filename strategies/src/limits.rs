//! How large a view may be.

use longhaul_config::Policy;
use longhaul_providers::catalogue::Model;

/// Prompt sizes in tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ViewLimits {
    /// No view may be larger.
    pub limit: u64,
    /// Above this, a summary is written, and any good moment is used for a cut.
    pub near: u64,
    /// Above this, the view is cut whatever it costs.
    pub full: u64,
    /// How far above the limit the harness would compact by itself, or `u64::MAX` if that is not
    /// known. It reduces the room kept above `full`, but not that between `near` and `full`.
    pub slack: u64,
}

impl ViewLimits {
    /// The limit is the lowest of the window, a price tier and the harness's own `threshold`. The
    /// user's setting replaces the last two.
    pub fn of(model: &Model, policy: &Policy, threshold: Option<u64>) -> Option<ViewLimits> {
        let tier = model
            .prices
            .and_then(|prices| prices.long_context)
            .map(|tier| tier.above_tokens);
        let natural = [threshold, tier].into_iter().flatten().min();
        let limit = [policy.compact.limit_tokens.or(natural), model.window]
            .into_iter()
            .flatten()
            .min()?;
        let part = |share: f64| (limit as f64 * share) as u64;
        let slack = threshold.map_or(u64::MAX, |harness| harness.saturating_sub(limit));
        Some(ViewLimits {
            limit,
            near: part(policy.tuning.near_share),
            full: part(policy.tuning.full_share),
            slack,
        })
    }

    /// Lowers `full` and `near`, so that one more step of this size fits after a full view, and
    /// another while its summary is written. Each has a floor, since a cut must still be able to
    /// get well below both.
    pub(crate) fn with_room_for(self, step_tokens: u64) -> ViewLimits {
        let margin = (self.limit - self.full) / 2;
        let overshoot = step_tokens.saturating_sub(self.slack);
        let full = (self.limit - margin)
            .saturating_sub(overshoot)
            .max(self.limit * 60 / 100)
            .min(self.full);
        let near = full
            .saturating_sub(step_tokens)
            .max(self.limit * 45 / 100)
            .min(self.near);
        ViewLimits { near, full, ..self }
    }
}

#[test]
fn large_steps_lower_the_marks_and_small_ones_do_not() {
    let limits = ViewLimits {
        limit: 100_000,
        near: 78_000,
        full: 92_000,
        slack: 0,
    };
    assert_eq!(limits.with_room_for(3000), limits);
    assert_eq!(
        limits.with_room_for(20_000),
        ViewLimits {
            near: 56_000,
            full: 76_000,
            ..limits
        }
    );
    assert_eq!(
        limits.with_room_for(90_000),
        ViewLimits {
            near: 45_000,
            full: 60_000,
            ..limits
        }
    );
    let far_below_the_harness = ViewLimits {
        slack: 50_000,
        ..limits
    };
    assert_eq!(
        far_below_the_harness.with_room_for(20_000),
        ViewLimits {
            near: 72_000,
            ..far_below_the_harness
        }
    );
}
