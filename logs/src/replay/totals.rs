//! Sums the runs of some logs, and compares each policy with the direct run.

use longhaul_config::Preset;
use longhaul_reports::quota::percent_range;
use longhaul_strategies::quota::QuotaAmount;
use longhaul_strategies::words::percent;
use serde::Serialize;

use super::check::{LeftOut, RecordedUsage};
use super::outcome::{Outcome, RunResult};
use super::played::{PRESETS, PlayedLog};

#[derive(Serialize)]
pub struct Totals {
    pub steps: u64,
    pub damaged_lines: u64,
    pub left_out: LeftOut,
    pub direct: Figures,
    /// Each conversation under the preset in force for it.
    pub with_your_settings: Figures,
    pub presets: Vec<PresetFigures>,
    pub with_keep_warm: Option<PresetFigures>,
    pub with_summaries: Option<PresetFigures>,
    pub recorded: Option<RecordedComparison>,
}

#[derive(Serialize)]
pub struct PresetFigures {
    pub preset: Preset,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Serialize)]
pub struct Figures {
    /// The cost of the conversations on priced models. `None` if there are none.
    pub usd: Option<f64>,
    /// That cost divided by the direct run's.
    pub cost_ratio: Option<f64>,
    /// The share of the direct run's cost, or on a subscription its quota, that was saved.
    pub saving: Option<f64>,
    /// On a subscription: the least and the most that this may be.
    pub quota_saving: Option<[f64; 2]>,
    pub mean_context_tokens: u64,
    /// `None` if no step quoted earlier output.
    pub recall: Option<f64>,
    pub calls: u64,
    pub rereads: u64,
    pub look_ups: u64,
    pub cuts: u64,
    pub summaries: u64,
    pub keep_warm_calls: u64,
    pub harness_compactions: u64,
}

/// The simulated direct run beside the logs' own usage, over the conversations that have both.
#[derive(Serialize)]
pub struct RecordedComparison {
    pub conversations: u64,
    pub usd: Option<f64>,
    pub direct_usd: Option<f64>,
    pub prompt_tokens: u64,
    pub direct_prompt_tokens: u64,
}

impl Totals {
    pub(super) fn of(played: &[PlayedLog], subscription: bool) -> Totals {
        let figures =
            |run: &dyn Fn(&PlayedLog) -> RunResult| Figures::of(played, subscription, run);
        let of_preset = |(at, preset): (usize, Preset)| PresetFigures {
            preset,
            figures: figures(&|log| log.proxied[at]),
        };
        // A conversation to which the variant does not apply counts as it was played.
        let variant = |run: fn(&PlayedLog) -> Option<RunResult>| {
            let preset = played.iter().find(|log| run(log).is_some())?.about.preset;
            Some(PresetFigures {
                preset,
                figures: figures(&|log| run(log).unwrap_or(log.in_force())),
            })
        };
        Totals {
            steps: played.iter().map(|log| log.steps).sum(),
            damaged_lines: played.iter().map(|log| log.damaged_lines).sum(),
            left_out: LeftOut {
                calls: played.iter().map(|log| log.left_out.calls).sum(),
                usd: played.iter().map(|log| log.left_out.usd).sum(),
            },
            direct: figures(&|log| log.direct),
            with_your_settings: figures(&PlayedLog::in_force),
            presets: PRESETS.into_iter().enumerate().map(of_preset).collect(),
            with_keep_warm: variant(|log| log.kept_warm),
            with_summaries: variant(|log| log.summarised),
            recorded: RecordedComparison::of(played),
        }
    }
}

impl Figures {
    fn of(
        played: &[PlayedLog],
        subscription: bool,
        run: &dyn Fn(&PlayedLog) -> RunResult,
    ) -> Figures {
        let mut sum = Outcome::default();
        for log in played {
            sum += run(log).outcome;
        }
        let usd = played.iter().any(|log| log.is_priced).then_some(sum.usd);
        let direct_usd: f64 = played.iter().map(|log| log.direct.outcome.usd).sum();
        let cost_ratio = if direct_usd > 0.0 {
            usd.map(|usd| usd / direct_usd)
        } else {
            None
        };
        let direct_quota: QuotaAmount = played.iter().map(|log| log.direct.quota).sum();
        let saved = direct_quota - played.iter().map(|log| run(log).quota).sum();
        let quota_saving = if subscription {
            saved.shares_of(direct_quota)
        } else {
            None
        };
        Figures {
            usd,
            cost_ratio,
            saving: quota_saving
                .map(|[_, likely, _]| likely)
                .or(cost_ratio.map(|ratio| 1.0 - ratio)),
            quota_saving: quota_saving.map(|[least, _, most]| [least, most]),
            mean_context_tokens: sum.prompt_tokens / sum.calls.max(1),
            recall: sum.recall(),
            calls: sum.calls,
            rereads: sum.rereads,
            look_ups: sum.look_ups,
            cuts: sum.cuts,
            summaries: sum.summaries,
            keep_warm_calls: sum.keep_warm_calls,
            harness_compactions: sum.harness_compactions,
        }
    }

    /// Such as `26%`, or a range where it is in quota.
    pub fn saving_in_words(&self) -> String {
        match self.quota_saving {
            Some(range) => percent_range(range),
            None => self.saving.map_or("unknown".to_owned(), percent),
        }
    }

    pub fn recall_in_words(&self) -> String {
        match self.recall {
            Some(recall) => format!("{:.1}%", recall * 100.0),
            None => "unknown".to_owned(),
        }
    }
}

impl RecordedComparison {
    fn of(played: &[PlayedLog]) -> Option<RecordedComparison> {
        let pairs: Vec<(RecordedUsage, Outcome)> = played
            .iter()
            .filter_map(|log| Some((log.recorded?, log.direct.outcome)))
            .collect();
        if pairs.is_empty() {
            return None;
        }
        let usd = pairs
            .iter()
            .filter_map(|(recorded, _)| recorded.usd)
            .reduce(|sum, usd| sum + usd);
        Some(RecordedComparison {
            conversations: pairs.len() as u64,
            usd,
            direct_usd: usd.map(|_| pairs.iter().map(|(_, direct)| direct.usd).sum()),
            prompt_tokens: pairs
                .iter()
                .map(|(recorded, _)| recorded.prompt_tokens)
                .sum(),
            direct_prompt_tokens: pairs.iter().map(|(_, direct)| direct.prompt_tokens).sum(),
        })
    }
}
