//! Models in the genai-prices list. It prices calls and keeps its rates private, so we price sample calls.

use std::time::{Duration, UNIX_EPOCH};

use genai_prices::{Calculator, PriceCalculation, PriceRequest, Usage, UsageKey};

use super::{LongContext, Prices, Rates};
use crate::Seconds;

const SAMPLE_TOKENS: f64 = 1000.0;
/// The prompt sizes at which providers start a dearer tier.
const TIER_STARTS: [u64; 7] = [32_000, 100_000, 128_000, 200_000, 256_000, 272_000, 512_000];

pub(super) fn find(name: &str, id: &str, at: Seconds) -> Option<(Prices, Option<u64>)> {
    let time = UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(at).ok()?)?;
    let calculate = |model: &str, prompt: f64, kinds: &[UsageKey]| -> Option<PriceCalculation> {
        let mut usage = Usage::from([(UsageKey::INPUT_TOKENS, prompt), (UsageKey::OUTPUT_TOKENS, SAMPLE_TOKENS)]);
        for kind in kinds {
            usage.insert(kind.clone(), prompt);
        }
        let request = PriceRequest::new(model, &usage).with_timestamp(time);
        genai_prices::calculate(&if model.contains('/') { request.with_provider_id("openrouter") } else { request })
            .ok()
    };
    let (model, plain) =
        [id, name].into_iter().find_map(|model| Some((model, calculate(model, SAMPLE_TOKENS, &[])?)))?;
    let per_million = |usd: f64| usd / SAMPLE_TOKENS * 1e6;
    let rate =
        |kinds: &[UsageKey]| per_million(calculate(model, SAMPLE_TOKENS, kinds).as_ref().unwrap_or(&plain).input_price);
    let rates = Rates {
        input: per_million(plain.input_price),
        read: rate(&[UsageKey::CACHE_READ_TOKENS]),
        write: rate(&[UsageKey::CACHE_WRITE_TOKENS]),
        write_long: rate(&[UsageKey::CACHE_WRITE_TOKENS, UsageKey::CACHE_WRITE_1H_TOKENS]),
        output: per_million(plain.output_price),
    };
    let long_context = TIER_STARTS.into_iter().find_map(|above_tokens| {
        let prompt = above_tokens as f64 + SAMPLE_TOKENS;
        let large = calculate(model, prompt, &[])?;
        let input_factor = large.input_price / prompt * 1e6 / rates.input;
        let output_factor = large.output_price / plain.output_price;
        (input_factor > 1.01 && output_factor.is_finite()).then_some(LongContext {
            above_tokens,
            input_factor,
            output_factor,
        })
    });
    let provider = Calculator::bundled().providers().find(|provider| provider.id() == plain.provider_id)?;
    let window =
        provider.models().find(|listed| listed.id() == plain.model_id).and_then(|listed| listed.context_window());
    Some((Prices { long_context, ..Prices::flat(rates) }, window))
}
