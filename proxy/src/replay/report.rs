//! The figures of a replay, as `--json` prints them.

use longhaul_config::Preset;
use serde::Serialize;

use super::Outcome;
use super::import::Skipped;

pub const PRESETS: [Preset; 3] = [Preset::Careful, Preset::Balanced, Preset::Thrifty];

/// Every run of one conversation.
pub struct Played {
    pub name: String,
    pub harness: &'static str,
    pub model: String,
    pub is_priced: bool,
    pub long_cache: bool,
    pub steps: u64,
    pub damaged_lines: u64,
    pub recorded: Option<Recorded>,
    pub direct: Outcome,
    /// In the order of [`PRESETS`].
    pub proxied: [Outcome; 3],
    /// Where keep-warm is off: the preset in force, and its run with keep-warm on.
    pub kept_warm: Option<(Preset, Outcome)>,
}

/// The usage that a log holds, at the prices that the replay uses.
#[derive(Clone, Copy)]
pub struct Recorded {
    pub usd: Option<f64>,
    pub prompt_tokens: u64,
}

#[derive(Serialize)]
pub struct Report {
    /// Always true: no model ran, and nothing was billed.
    pub simulated: bool,
    /// It was on for every conversation.
    pub keep_warm: bool,
    pub total: Totals,
    /// The dearest first.
    pub conversations: Vec<Conversation>,
    pub skipped: Vec<Skipped>,
}

#[derive(Serialize)]
pub struct Conversation {
    pub name: String,
    pub harness: &'static str,
    pub model: String,
    pub long_cache: bool,
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(Serialize)]
pub struct Totals {
    pub steps: u64,
    pub damaged_lines: u64,
    pub direct: Figures,
    pub presets: Vec<PresetFigures>,
    pub with_keep_warm: Option<PresetFigures>,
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
    pub mean_context_tokens: u64,
    /// `None` if no step quoted earlier output.
    pub recall: Option<f64>,
    pub calls: u64,
    pub rereads: u64,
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
    pub fn new(mut played: Vec<Played>, skipped: Vec<Skipped>) -> Report {
        played.sort_by(|a, b| b.direct.usd.total_cmp(&a.direct.usd).then_with(|| a.name.cmp(&b.name)));
        let (total, keep_warm) = (Totals::of(&played), played.iter().all(|one| one.kept_warm.is_none()));
        let conversation = |one: Played| Conversation {
            totals: Totals::of(std::slice::from_ref(&one)),
            name: one.name,
            harness: one.harness,
            model: one.model,
            long_cache: one.long_cache,
        };
        Report {
            simulated: true,
            keep_warm,
            total,
            conversations: played.into_iter().map(conversation).collect(),
            skipped,
        }
    }
}

impl Totals {
    fn of(played: &[Played]) -> Totals {
        let of_preset = |(at, preset): (usize, Preset)| PresetFigures {
            preset,
            figures: Figures::of(played, |one| one.proxied[at]),
        };
        // A conversation that had keep-warm on already counts as it was played.
        let with_keep_warm = PRESETS.into_iter().enumerate().find_map(|(at, preset)| {
            played.iter().find_map(|one| one.kept_warm).filter(|(in_force, _)| *in_force == preset)?;
            let figures = Figures::of(played, |one| one.kept_warm.map_or(one.proxied[at], |(_, outcome)| outcome));
            Some(PresetFigures { preset, figures })
        });
        Totals {
            steps: played.iter().map(|one| one.steps).sum(),
            damaged_lines: played.iter().map(|one| one.damaged_lines).sum(),
            direct: Figures::of(played, |one| one.direct),
            presets: PRESETS.into_iter().enumerate().map(of_preset).collect(),
            with_keep_warm,
            recorded: Closeness::of(played),
        }
    }
}

impl Figures {
    fn of(played: &[Played], run: impl Fn(&Played) -> Outcome) -> Figures {
        let mut sum = Outcome::default();
        played.iter().for_each(|one| sum += run(one));
        let usd = played.iter().any(|one| one.is_priced).then_some(sum.usd);
        let direct_usd: f64 = played.iter().map(|one| one.direct.usd).sum();
        Figures {
            usd,
            cost_ratio: usd.filter(|_| direct_usd > 0.0).map(|usd| usd / direct_usd),
            mean_context_tokens: sum.prompt_tokens / sum.calls.max(1),
            recall: sum.recall(),
            calls: sum.calls,
            rereads: sum.rereads,
            cuts: sum.cuts,
            summaries: sum.summaries,
            keep_warm_calls: sum.keep_warm_calls,
            harness_compactions: sum.harness_compactions,
        }
    }
}

impl Closeness {
    fn of(played: &[Played]) -> Option<Closeness> {
        let pairs: Vec<(Recorded, Outcome)> =
            played.iter().filter_map(|one| Some((one.recorded?, one.direct))).collect();
        let usd = pairs.iter().filter_map(|(recorded, _)| recorded.usd).reduce(|sum, usd| sum + usd);
        (!pairs.is_empty()).then(|| Closeness {
            conversations: pairs.len() as u64,
            usd,
            direct_usd: usd.map(|_| pairs.iter().map(|(_, direct)| direct.usd).sum()),
            prompt_tokens: pairs.iter().map(|(recorded, _)| recorded.prompt_tokens).sum(),
            direct_prompt_tokens: pairs.iter().map(|(_, direct)| direct.prompt_tokens).sum(),
        })
    }
}
