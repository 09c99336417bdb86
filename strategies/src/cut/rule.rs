//! The one rule for cuts. It decides both when a summary is written and when it is used.

use longhaul_config::Tuning;

use super::survey::{CutExtent, Survey};
use crate::{CutObstacle, Trigger};

/// The circumstances that make a cut cheap: an expired cache, and the end of a request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub is_cold: bool,
    pub is_human_turn: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CutDecision {
    /// A cut is due, or soon will be, and no summary covers it.
    pub wants_summary: Option<Trigger>,
    pub cut: Result<(Trigger, CutExtent), CutObstacle>,
}

pub(crate) fn decide(survey: &Survey, moment: Moment, tuning: &Tuning) -> CutDecision {
    let rule = CutRule {
        survey,
        moment,
        tuning,
    };
    let tail = survey.tail(rule.kept_tokens());
    let gathered = survey.gain(survey.extent(tail, tail));
    let trigger = match rule.trigger(gathered) {
        Ok(trigger) => trigger,
        Err(obstacle) => {
            return CutDecision {
                wants_summary: None,
                cut: Err(obstacle),
            };
        }
    };
    let covered = survey.extent(tail.min(survey.summarised), tail.min(survey.summarised));
    let is_covered =
        gathered > 0.0 && survey.gain(covered) >= gathered * tuning.least_covered_share;
    let wants_summary = survey.may_summarise && !is_covered && gathered > 0.0;
    let extent = if is_covered {
        covered
    } else {
        survey.permitted(tail)
    };
    let cut = match trigger {
        Trigger::Full { .. } => rule.to_fit(extent, tail),
        Trigger::Near { .. } if !moment.is_cold && !moment.is_human_turn => {
            Err(CutObstacle::AwaitsMoment)
        }
        _ if is_covered => Ok(extent),
        _ if wants_summary && rule.can_wait(gathered) => Err(CutObstacle::AwaitsSummary),
        // Less may leave without a summary, and that must still be worth a cut.
        _ => rule.trigger(survey.gain(extent)).map(|_| extent),
    };
    CutDecision {
        wants_summary: wants_summary.then_some(trigger),
        cut: cut.map(|extent| (trigger, extent)),
    }
}

/// How many tokens must be able to leave for a cut at this moment, away from the limit.
pub(crate) fn threshold(moment: Moment, has_cheap_reads: bool, tuning: &Tuning) -> f64 {
    let factor = if has_cheap_reads {
        tuning.cheap_read_factor
    } else {
        1.0
    };
    match moment {
        Moment { is_cold: true, .. } => tuning.gather_when_cold,
        Moment {
            is_human_turn: true,
            ..
        } => tuning.gather_between_requests * factor,
        _ => tuning.gather_within_request * factor,
    }
}

struct CutRule<'a> {
    survey: &'a Survey,
    moment: Moment,
    tuning: &'a Tuning,
}

impl CutRule<'_> {
    /// How many tokens of the newest steps stay.
    fn kept_tokens(&self) -> f64 {
        let CutRule {
            survey,
            moment,
            tuning,
        } = self;
        let usual = if moment.is_human_turn {
            tuning.keep_between_requests
        } else {
            tuning.keep_within_request
        };
        let most = survey.limits.map_or(f64::INFINITY, |limits| {
            limits.limit as f64 * tuning.most_kept_share
        });
        if survey.is_ordered {
            0.0
        } else {
            usual.min(most)
        }
    }

    fn threshold(&self) -> f64 {
        threshold(self.moment, self.survey.has_cheap_reads, self.tuning)
    }

    fn trigger(&self, gain: f64) -> Result<Trigger, CutObstacle> {
        let CutRule {
            survey,
            moment,
            tuning,
        } = self;
        let gathered = gain as u64;
        let is_due = survey.tokens >= tuning.floor && gain >= self.threshold();
        let near = survey
            .limits
            .filter(|limits| survey.tokens > limits.near as f64);
        let least = survey.tokens * tuning.least_cut_share;
        match near {
            Some(limits) if survey.tokens > limits.full as f64 => Ok(Trigger::Full {
                limit: limits.limit,
            }),
            _ if survey.is_ordered && gain > 0.0 => Ok(Trigger::Ordered),
            _ if is_due && moment.is_cold => Ok(Trigger::ColdCache { gathered }),
            _ if is_due && moment.is_human_turn => Ok(Trigger::BetweenRequests { gathered }),
            _ if is_due => Ok(Trigger::WithinRequest { gathered }),
            Some(limits) if gain >= least => Ok(Trigger::Near {
                limit: limits.limit,
            }),
            Some(_) => Err(CutObstacle::TooLittle {
                gathered,
                needed: least as u64,
            }),
            None if survey.tokens < tuning.floor => Err(CutObstacle::BelowFloor {
                floor: tuning.floor as u64,
            }),
            None => Err(CutObstacle::TooLittle {
                gathered,
                needed: self.threshold() as u64,
            }),
        }
    }

    /// Whether a cut can wait for its summary. A cold cache is a chance that does not come back,
    /// and a summary that keeps failing must not hold up every cut.
    fn can_wait(&self, gathered: f64) -> bool {
        self.survey.is_ordered
            || !self.moment.is_cold && gathered < self.threshold() * self.tuning.patience
    }

    /// The gentlest cut that brings a full view back from its limit. The steps of the request in progress leave with
    /// no summary only if it cannot fit otherwise.
    fn to_fit(&self, usual: CutExtent, tail: usize) -> Result<CutExtent, CutObstacle> {
        let survey = self.survey;
        let Some(limits) = survey.limits else {
            return Ok(usual);
        };
        let limit = limits.limit as f64;
        let left = |extent: CutExtent| survey.tokens - survey.gain(extent);
        let mut options = vec![
            usual,
            survey.permitted(tail),
            survey.permitted(survey.newest()),
        ];
        if survey.tokens >= limit {
            options.extend([
                survey.extent(tail, tail),
                survey.extent(survey.newest(), survey.newest()),
            ]);
        }
        let hardest = options[options.len() - 1];
        let needed = survey.tokens * self.tuning.least_cut_share / 2.0;
        // Where even the hardest leaves the view near its limit, one that does almost as well will do.
        let aim = (left(hardest) + needed)
            .max(limits.near as f64)
            .min(limits.full as f64);
        let extent = options
            .into_iter()
            .find(|extent| left(*extent) <= aim)
            .unwrap_or(hardest);
        let makes_it_fit = survey.tokens >= limit && left(extent) < limit;
        if survey.gain(extent) >= needed || makes_it_fit {
            Ok(extent)
        } else {
            Err(CutObstacle::TooLittle {
                gathered: survey.gain(extent) as u64,
                needed: needed as u64,
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::survey::StepSize;
    use super::*;
    use crate::ViewLimits;

    const WITHIN: Moment = Moment {
        is_cold: false,
        is_human_turn: false,
    };
    const BETWEEN: Moment = Moment {
        is_cold: false,
        is_human_turn: true,
    };
    const COLD: Moment = Moment {
        is_cold: true,
        is_human_turn: true,
    };

    /// One request in progress, with no summary. Each step has a call of 1,000 tokens and an output of 4,000.
    fn steps(count: usize) -> Survey {
        Survey {
            tokens: 10_000.0 + 5000.0 * count as f64,
            first: 1,
            steps: vec![
                StepSize {
                    all: 5000.0,
                    leaving: 5000.0,
                    prunable: 4000.0,
                    said: 0.0
                };
                count
            ],
            finished: 1,
            summarised: 0,
            dialogue_room: f64::INFINITY,
            limits: None,
            may_compact: true,
            may_summarise: true,
            is_ordered: false,
            has_cheap_reads: false,
        }
    }

    fn summarised(count: usize) -> Survey {
        Survey {
            summarised: count,
            ..steps(count)
        }
    }

    fn limit(limit: u64) -> Option<ViewLimits> {
        Some(ViewLimits {
            limit,
            near: limit * 78 / 100,
            full: limit * 92 / 100,
            slack: 0,
        })
    }

    fn decision(survey: &Survey, moment: Moment) -> CutDecision {
        // These are whole numbers of steps.
        let tuning = Tuning {
            keep_between_requests: 10_000.0,
            keep_within_request: 20_000.0,
            cheap_read_factor: 2.0,
            gather_when_cold: 15_000.0,
            ..Tuning::default()
        };
        decide(survey, moment, &tuning)
    }

    /// The first steps that stay, and that keep their outputs.
    fn cut(survey: &Survey, moment: Moment) -> Result<(usize, usize), CutObstacle> {
        decision(survey, moment)
            .cut
            .map(|(_, extent)| (extent.steps, extent.outputs))
    }

    #[test]
    fn a_cut_comes_soonest_on_a_cold_cache_and_latest_within_a_request() {
        let first_cut = |moment| (2..).find(|&count| cut(&summarised(count), moment).is_ok());
        assert_eq!(
            [COLD, BETWEEN, WITHIN].map(first_cut),
            [Some(6), Some(12), Some(20)]
        );
    }

    #[test]
    fn more_of_the_newest_steps_stay_within_a_request() {
        assert_eq!(cut(&summarised(20), BETWEEN), Ok((19, 19)));
        assert_eq!(cut(&summarised(20), WITHIN), Ok((17, 17)));
    }

    #[test]
    fn a_view_that_is_not_cut_says_why() {
        assert_eq!(
            cut(&summarised(5), COLD),
            Err(CutObstacle::BelowFloor { floor: 40_000 })
        );
        assert_eq!(
            cut(&summarised(10), WITHIN),
            Err(CutObstacle::TooLittle {
                gathered: 30_000,
                needed: 80_000
            })
        );
    }

    #[test]
    fn cheap_reads_put_off_warm_cuts_alone() {
        let survey = Survey {
            has_cheap_reads: true,
            ..summarised(20)
        };
        assert_eq!(
            cut(&survey, BETWEEN),
            Err(CutObstacle::TooLittle {
                gathered: 90_000,
                needed: 100_000
            })
        );
        assert_eq!(cut(&survey, COLD), Ok((19, 19)));
    }

    #[test]
    fn a_summary_is_wanted_exactly_where_a_cut_waits_for_it() {
        assert_eq!(decision(&steps(19), WITHIN).wants_summary, None);
        let due = Trigger::WithinRequest { gathered: 80_000 };
        let waiting = CutDecision {
            wants_summary: Some(due),
            cut: Err(CutObstacle::AwaitsSummary),
        };
        assert_eq!(decision(&steps(20), WITHIN), waiting);
        assert_eq!(decision(&summarised(20), WITHIN).wants_summary, None);
    }

    #[test]
    fn a_summary_that_lags_a_little_takes_out_what_it_covers() {
        assert_eq!(
            cut(
                &Survey {
                    summarised: 15,
                    ..steps(22)
                },
                WITHIN
            ),
            Ok((15, 15))
        );
        assert_eq!(
            cut(
                &Survey {
                    summarised: 8,
                    ..steps(22)
                },
                WITHIN
            ),
            Err(CutObstacle::AwaitsSummary)
        );
    }

    #[test]
    fn finished_requests_leave_with_no_summary_and_the_one_in_progress_loses_only_its_outputs() {
        let survey = Survey {
            may_summarise: false,
            finished: 11,
            ..steps(24)
        };
        assert_eq!(decision(&survey, WITHIN).wants_summary, None);
        assert_eq!(cut(&survey, WITHIN), Ok((11, 21)));
    }

    #[test]
    fn a_cut_stops_waiting_on_a_cold_cache_or_once_far_more_has_gathered() {
        assert_eq!(
            cut(
                &Survey {
                    finished: 11,
                    ..steps(10)
                },
                COLD
            ),
            Ok((9, 9))
        );
        assert_eq!(cut(&steps(27), WITHIN), Err(CutObstacle::AwaitsSummary));
        assert_eq!(cut(&steps(28), WITHIN), Ok((1, 25)));
    }

    #[test]
    fn near_the_limit_a_summary_is_written_and_kept_for_a_good_moment() {
        let near = |survey| Survey {
            limits: limit(60_000),
            ..survey
        };
        assert_eq!(
            decision(&near(steps(8)), WITHIN).wants_summary,
            Some(Trigger::Near { limit: 60_000 })
        );
        assert_eq!(
            cut(&near(summarised(8)), WITHIN),
            Err(CutObstacle::AwaitsMoment)
        );
        assert_eq!(cut(&near(summarised(8)), BETWEEN), Ok((7, 7)));
    }

    #[test]
    fn the_request_in_progress_leaves_with_no_summary_only_if_it_cannot_fit() {
        let all_calls = |count| {
            let step = StepSize {
                all: 5000.0,
                leaving: 5000.0,
                prunable: 0.0,
                said: 0.0,
            };
            Survey {
                steps: vec![step; count],
                limits: limit(100_000),
                ..steps(count)
            }
        };
        assert!(matches!(
            cut(&all_calls(17), WITHIN),
            Err(CutObstacle::TooLittle { gathered: 0, .. })
        ));
        assert_eq!(cut(&all_calls(18), WITHIN), Ok((15, 15)));
        assert_eq!(
            cut(
                &Survey {
                    limits: limit(100_000),
                    ..steps(18)
                },
                WITHIN
            ),
            Ok((1, 15))
        );
    }

    #[test]
    fn an_order_cuts_a_small_view_down_to_its_newest_steps() {
        let ordered = |survey| Survey {
            is_ordered: true,
            ..survey
        };
        assert_eq!(
            cut(&ordered(steps(4)), COLD),
            Err(CutObstacle::AwaitsSummary)
        );
        assert_eq!(cut(&ordered(summarised(4)), WITHIN), Ok((3, 3)));
        assert_eq!(
            cut(
                &ordered(Survey {
                    may_summarise: false,
                    ..steps(4)
                }),
                WITHIN
            ),
            Ok((1, 3))
        );
    }

    #[test]
    fn dialogue_counts_only_past_its_budget() {
        let step = StepSize {
            all: 5000.0,
            leaving: 0.0,
            prunable: 0.0,
            said: 5000.0,
        };
        let talk = |dialogue_room| Survey {
            steps: vec![step; 16],
            dialogue_room,
            ..summarised(16)
        };
        assert_eq!(
            cut(&talk(30_000.0), BETWEEN),
            Err(CutObstacle::TooLittle {
                gathered: 40_000,
                needed: 50_000
            })
        );
        assert_eq!(cut(&talk(20_000.0), BETWEEN), Ok((15, 15)));
    }
}
