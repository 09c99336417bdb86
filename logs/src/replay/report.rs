//! The figures of a replay, as `--json` prints them.

use longhaul_config::Preset;
use longhaul_harnesses::logs::Skipped;
use longhaul_providers::Seconds;
use longhaul_strategies::quota::QuotaAmount;
use serde::Serialize;

use super::Outcome;
use super::advice::recommend;
use super::check::{LeftOut, Recorded};

pub const PRESETS: [Preset; 3] = [Preset::Careful, Preset::Balanced, Preset::Thrifty];

#[derive(Clone, Copy, Default)]
pub struct Run {
    pub outcome: Outcome,
    pub quota: QuotaAmount,
}

/// Every run of one conversation.
pub struct Played {
    pub about: About,
    pub is_priced: bool,
    pub keeps_warm: bool,
    pub steps: u64,
    pub damaged_lines: u64,
    pub left_out: LeftOut,
    pub recorded: Option<Recorded>,
    pub direct: Run,
    /// In the order of [`PRESETS`].
    pub proxied: [Run; 3],
    /// The preset in force with keep-warm on, where that is off and could be on.
    pub kept_warm: Option<Run>,
    /// The same with summaries allowed, on a subscription where they are not.
    pub summarised: Option<Run>,
}

#[derive(Serialize)]
pub struct About {
    pub name: String,
    pub title: Option<String>,
    pub project: Option<String>,
    pub started_at: Option<Seconds>,
    pub harness: &'static str,
    pub model: String,
    pub long_cache: bool,
    /// The one in force for its model.
    pub preset: Preset,
    /// Its runs follow the usage in its log.
    pub calibrated: bool,
    /// Where the direct run is far from the recorded cost: by how much, and why.
    pub mismatch: Option<String>,
    /// What was assumed, and what could not be read.
    pub doubts: Vec<String>,
}

#[derive(Serialize)]
pub struct Report {
    /// Always true: no model ran, and nothing was billed.
    pub simulated: bool,
    /// It was on for every conversation.
    pub keep_warm: bool,
    /// Savings are in quota, and dollars are API-equivalent.
    pub subscription: bool,
    /// The user's own settings that applied.
    pub settings: Vec<String>,
    pub total: Totals,
    pub recommendation: Vec<String>,
    /// The dearest first.
    pub conversations: Vec<Conversation>,
    pub skipped: Vec<Skipped>,
}

#[derive(Serialize)]
pub struct Conversation {
    #[serde(flatten)]
    pub about: About,
    #[serde(flatten)]
    pub totals: Totals,
}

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
    pub recorded: Option<Closeness>,
}

#[derive(Serialize)]
pub struct PresetFigures {
    pub preset: Preset,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Serialize)]
pub struct Figures {
    /// Of the conversations on priced models. `None` if there are none.
    pub usd: Option<f64>,
    /// Over the direct cost.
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
pub struct Closeness {
    pub conversations: u64,
    pub usd: Option<f64>,
    pub direct_usd: Option<f64>,
    pub prompt_tokens: u64,
    pub direct_prompt_tokens: u64,
}

impl Report {
    pub fn new(
        mut played: Vec<Played>,
        skipped: Vec<Skipped>,
        subscription: bool,
        settings: Vec<String>,
    ) -> Report {
        let cost = |one: &Played| one.direct.outcome.usd;
        played.sort_by(|a, b| {
            cost(b)
                .total_cmp(&cost(a))
                .then_with(|| a.about.name.cmp(&b.about.name))
        });
        let (total, keep_warm) = (
            Totals::of(&played, subscription),
            played.iter().all(|one| one.keeps_warm),
        );
        let conversation = |one: Played| Conversation {
            totals: Totals::of(std::slice::from_ref(&one), subscription),
            about: one.about,
        };
        Report {
            simulated: true,
            keep_warm,
            subscription,
            settings,
            recommendation: recommend(&total, subscription),
            total,
            conversations: played.into_iter().map(conversation).collect(),
            skipped,
        }
    }
}

impl Played {
    fn in_force(&self) -> Run {
        self.proxied[PRESETS
            .iter()
            .position(|preset| *preset == self.about.preset)
            .unwrap_or_default()]
    }
}

impl Totals {
    fn of(played: &[Played], subscription: bool) -> Totals {
        let figures = |run: &dyn Fn(&Played) -> Run| Figures::of(played, subscription, run);
        let of_preset = |(at, preset): (usize, Preset)| PresetFigures {
            preset,
            figures: figures(&|one| one.proxied[at]),
        };
        // A conversation to which the variant does not apply counts as it was played.
        let variant = |run: fn(&Played) -> Option<Run>| {
            let preset = played.iter().find(|one| run(one).is_some())?.about.preset;
            Some(PresetFigures {
                preset,
                figures: figures(&|one| run(one).unwrap_or(one.in_force())),
            })
        };
        Totals {
            steps: played.iter().map(|one| one.steps).sum(),
            damaged_lines: played.iter().map(|one| one.damaged_lines).sum(),
            left_out: LeftOut {
                calls: played.iter().map(|one| one.left_out.calls).sum(),
                usd: played.iter().map(|one| one.left_out.usd).sum(),
            },
            direct: figures(&|one| one.direct),
            with_your_settings: figures(&Played::in_force),
            presets: PRESETS.into_iter().enumerate().map(of_preset).collect(),
            with_keep_warm: variant(|one| one.kept_warm),
            with_summaries: variant(|one| one.summarised),
            recorded: Closeness::of(played),
        }
    }
}

impl Figures {
    fn of(played: &[Played], subscription: bool, run: &dyn Fn(&Played) -> Run) -> Figures {
        let mut sum = Outcome::default();
        played.iter().for_each(|one| sum += run(one).outcome);
        let usd = played.iter().any(|one| one.is_priced).then_some(sum.usd);
        let direct_usd: f64 = played.iter().map(|one| one.direct.outcome.usd).sum();
        let cost_ratio = usd.filter(|_| direct_usd > 0.0).map(|usd| usd / direct_usd);
        let direct_quota: QuotaAmount = played.iter().map(|one| one.direct.quota).sum();
        let saved = direct_quota - played.iter().map(|one| run(one).quota).sum();
        let quota_saving = saved.shares_of(direct_quota).filter(|_| subscription);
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
}

impl Closeness {
    fn of(played: &[Played]) -> Option<Closeness> {
        let pairs: Vec<(Recorded, Outcome)> = played
            .iter()
            .filter_map(|one| Some((one.recorded?, one.direct.outcome)))
            .collect();
        let usd = pairs
            .iter()
            .filter_map(|(recorded, _)| recorded.usd)
            .reduce(|sum, usd| sum + usd);
        (!pairs.is_empty()).then(|| Closeness {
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
