//! Where a saving comes from: the size of the prompts, compared with those of the direct run.

use longhaul_store::reports::{Period, PromptSizes};
use longhaul_store::{ConversationId, Tenant};
use serde::Serialize;

use super::Result;

/// The newest steps that are looked at.
const MOST_CALLS: u32 = 5000;

#[derive(Serialize)]
pub struct Prompts {
    #[serde(flatten)]
    all: MeanPrompt,
    /// The conversation that was spared the most tokens.
    example: Option<BestConversation>,
}

/// Tokens in the mean prompt.
#[derive(Serialize)]
struct MeanPrompt {
    calls: u64,
    forwarded: u64,
    direct: u64,
}

#[derive(Serialize)]
struct BestConversation {
    id: ConversationId,
    title: String,
    #[serde(flatten)]
    means: MeanPrompt,
}

impl Prompts {
    pub fn of(tenant: &Tenant, period: Period) -> Result<Prompts> {
        let sizes = tenant.prompt_sizes(period, MOST_CALLS)?;
        let erased = tenant.erased_among(&Vec::from_iter(sizes.keys().copied()))?;
        let spared = |sizes: &PromptSizes| sizes.direct - sizes.forwarded;
        let kept = sizes
            .iter()
            .filter(|(id, sizes)| spared(sizes) > 0.0 && !erased.contains(id));
        let mut example = None;
        if let Some((&id, sizes)) = kept.max_by(|(_, a), (_, b)| spared(a).total_cmp(&spared(b))) {
            example = Some(BestConversation {
                id,
                title: tenant.titles(&[id])?.remove(&id).unwrap_or_default(),
                means: MeanPrompt::of([sizes]),
            });
        }
        Ok(Prompts {
            all: MeanPrompt::of(sizes.values()),
            example,
        })
    }
}

impl MeanPrompt {
    fn of<'a>(sizes: impl IntoIterator<Item = &'a PromptSizes>) -> MeanPrompt {
        let mut calls = 0;
        let mut forwarded = 0.0;
        let mut direct = 0.0;
        for size in sizes {
            calls += size.calls;
            forwarded += size.forwarded;
            direct += size.direct;
        }
        let mean = |tokens: f64| (tokens / calls.max(1) as f64).round() as u64;
        MeanPrompt {
            calls,
            forwarded: mean(forwarded),
            direct: mean(direct),
        }
    }
}
