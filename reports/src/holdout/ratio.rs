//! Compares an amount for each human turn between two arms. The conversation is the unit, since its turns are not
//! independent.

use serde::Serialize;

/// With fewer conversations in an arm, a single long one makes the interval unreliable.
pub const LEAST_CONVERSATIONS: usize = 20;
/// An interval that holds zero and lies within this much of it shows that there is no effect to speak of.
const NEGLIGIBLE: f64 = 0.1;
/// The normal quantile of a 95% interval.
const Z: f64 = 1.96;

/// One conversation, with its sub-agents.
#[derive(Clone, Copy)]
pub struct Sample {
    pub amount: f64,
    pub turns: f64,
}

/// The change with longhaul, as a share of the held-out arm's figure, and its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct RelativeChange {
    pub estimate: f64,
    pub least: f64,
    pub most: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    TooFew,
    Lower,
    Higher,
    NoDifference,
}

impl RelativeChange {
    /// `None` while an arm is too small.
    pub fn between(held_out: &[Sample], edited: &[Sample]) -> Option<RelativeChange> {
        let (base, base_variance) = log_per_turn(held_out)?;
        let (ours, our_variance) = log_per_turn(edited)?;
        // Student's quantile for the smaller arm, by its first correction to the normal one.
        let quantile = Z + (Z.powi(3) + Z) / (4.0 * (held_out.len().min(edited.len()) - 1) as f64);
        // An arm that lacks the rare long conversation looks steadier than it is, so none gets less than the mean spread.
        let base_count = held_out.len() as f64;
        let our_count = edited.len() as f64;
        let spread = (base_variance * base_count * base_count
            + our_variance * our_count * our_count)
            / (base_count + our_count);
        let variance =
            base_variance.max(spread / base_count) + our_variance.max(spread / our_count);
        let margin = quantile * variance.sqrt();
        let [least, estimate, most] =
            [-margin, 0.0, margin].map(|offset| (ours - base + offset).exp_m1());
        Some(RelativeChange {
            estimate,
            least,
            most,
        })
    }
}

impl Finding {
    pub fn of(change: Option<RelativeChange>) -> Finding {
        match change {
            Some(RelativeChange { most: ..0.0, .. }) => Finding::Lower,
            Some(RelativeChange { least, .. }) if least > 0.0 => Finding::Higher,
            Some(RelativeChange { least, most, .. })
                if least > -NEGLIGIBLE && most < NEGLIGIBLE =>
            {
                Finding::NoDifference
            }
            _ => Finding::TooFew,
        }
    }
}

pub fn per_turn(arm: &[Sample]) -> Option<f64> {
    let Sample { amount, turns } = total(arm);
    (turns > 0.0).then(|| amount / turns)
}

fn total(arm: &[Sample]) -> Sample {
    Sample {
        amount: arm.iter().map(|sample| sample.amount).sum(),
        turns: arm.iter().map(|sample| sample.turns).sum(),
    }
}

/// The logarithm of the arm's amount for each turn, and its variance by the jackknife.
fn log_per_turn(arm: &[Sample]) -> Option<(f64, f64)> {
    let all = total(arm);
    let count = arm.len() as f64;
    let without: Vec<f64> = arm
        .iter()
        .map(|sample| ((all.amount - sample.amount) / (all.turns - sample.turns)).ln())
        .collect();
    let mean = without.iter().sum::<f64>() / count;
    let squares: f64 = without.iter().map(|value| (value - mean).powi(2)).sum();
    let variance = squares * (count - 1.0) / count;
    (arm.len() >= LEAST_CONVERSATIONS && variance.is_finite())
        .then(|| ((all.amount / all.turns).ln(), variance))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const FLEETS: u64 = 1000;

    /// Most conversations are short and a few are long, a turn costs more the later it comes, and tasks differ widely.
    fn conversation(rng: &mut Rng, factor: f64) -> Sample {
        let mut log_normal =
            |spread: f64| (spread * ((0..12).map(|_| rng.f64()).sum::<f64>() - 6.0)).exp();
        let turns = (4.0 * log_normal(0.9)).ceil();
        Sample {
            amount: factor * turns * (1.0 + turns / 20.0) * log_normal(0.7),
            turns,
        }
    }

    /// Of the simulated fleets: the shares found lower, found higher, and whose interval holds the planted effect.
    fn shares(held_out: usize, edited: usize, effect: f64) -> [f64; 3] {
        let fleet = |seed| {
            let rng = &mut Rng::with_seed(seed);
            let mut arm = |count, factor| {
                (0..count)
                    .map(|_| conversation(rng, factor))
                    .collect::<Vec<_>>()
            };
            RelativeChange::between(&arm(held_out, 1.0), &arm(edited, 1.0 + effect)).unwrap()
        };
        let changes: Vec<RelativeChange> = (0..FLEETS).map(fleet).collect();
        let share = |holds: &dyn Fn(RelativeChange) -> bool| {
            changes.iter().filter(|change| holds(**change)).count() as f64 / FLEETS as f64
        };
        let found = |finding| share(&|change| Finding::of(Some(change)) == finding);
        let shares = [
            found(Finding::Lower),
            found(Finding::Higher),
            share(&|change| (change.least..=change.most).contains(&effect)),
        ];
        println!(
            "{held_out} held out, {edited} edited, effect {effect:+}: lower, higher, covered {shares:?}"
        );
        shares
    }

    #[test]
    fn a_planted_effect_of_either_sign_is_found_and_never_with_the_wrong_sign() {
        let [lower, higher, covered] = shares(600, 600, -0.3);
        assert!(lower > 0.8 && higher == 0.0 && covered > 0.92);
        let [lower, higher, covered] = shares(600, 600, 0.3);
        assert!(higher > 0.55 && lower == 0.0 && covered > 0.92);
    }

    #[test]
    fn no_effect_is_seldom_taken_for_one_even_in_the_smallest_arms() {
        for (held_out, edited) in [(20, 20), (20, 180), (600, 600)] {
            let [lower, higher, _] = shares(held_out, edited, 0.0);
            assert!(lower + higher < 0.07);
        }
    }

    #[test]
    fn it_is_too_few_until_the_interval_excludes_zero_or_lies_close_round_it() {
        let arm = |count: u32, spread: f64| {
            (0..count)
                .map(|at| Sample {
                    amount: 1.0 + spread * f64::from(at % 2),
                    turns: 1.0,
                })
                .collect::<Vec<_>>()
        };
        let finding = |count, spread| {
            Finding::of(RelativeChange::between(
                &arm(count, spread),
                &arm(40, spread),
            ))
        };
        assert_eq!(
            [finding(19, 0.1), finding(20, 5.0), finding(20, 0.1)],
            [Finding::TooFew, Finding::TooFew, Finding::NoDifference]
        );
    }
}
