//! Where a saving comes from: the size of the prompts, beside those of the direct run.

use longhaul_store::reports::{Period, PromptSizes};
use longhaul_store::{ConversationId, Tenant};
use serde::Serialize;

use super::Result;

/// The newest steps that are looked at.
const MOST_CALLS: u32 = 5000;

#[derive(Serialize)]
pub struct Prompts {
    #[serde(flatten)]
    all: Means,
    /// The conversation that was spared the most tokens.
    example: Option<Example>,
}

/// Tokens in the mean prompt.
#[derive(Serialize)]
struct Means {
    calls: u64,
    forwarded: u64,
    direct: u64,
}

#[derive(Serialize)]
struct Example {
    id: ConversationId,
    title: String,
    #[serde(flatten)]
    means: Means,
}

impl Prompts {
    pub fn of(tenant: &Tenant, period: Period) -> Result<Prompts> {
        let sizes = tenant.prompt_sizes(period, MOST_CALLS)?;
        let erased = tenant.erased_among(&Vec::from_iter(sizes.keys().copied()))?;
        let spared = |sizes: &PromptSizes| sizes.direct - sizes.forwarded;
        let kept = sizes
            .iter()
            .filter(|(id, sizes)| spared(sizes) > 0.0 && !erased.contains(id));
        let example = kept
            .max_by(|(_, a), (_, b)| spared(a).total_cmp(&spared(b)))
            .map(|(&id, sizes)| {
                let title = tenant.titles(&[id])?.remove(&id).unwrap_or_default();
                Result::Ok(Example {
                    id,
                    title,
                    means: Means::of([sizes]),
                })
            });
        Ok(Prompts {
            all: Means::of(sizes.values()),
            example: example.transpose()?,
        })
    }
}

impl Means {
    fn of<'a>(sizes: impl IntoIterator<Item = &'a PromptSizes>) -> Means {
        let add = |(calls, forwarded, direct), more: &PromptSizes| {
            (
                calls + more.calls,
                forwarded + more.forwarded,
                direct + more.direct,
            )
        };
        let (calls, forwarded, direct): (u64, f64, f64) =
            sizes.into_iter().fold((0, 0.0, 0.0), add);
        let [forwarded, direct] =
            [forwarded, direct].map(|tokens| (tokens / calls.max(1) as f64).round() as u64);
        Means {
            calls,
            forwarded,
            direct,
        }
    }
}
