//! Models in a genai-prices list. It prices calls and keeps its rates private, so we price sample calls.

use std::time::{Duration, UNIX_EPOCH};

use genai_prices::{Calculator, PriceCalculation, PriceRequest, Usage, UsageKey};

use super::{FeeRates, LongContext, Prices, Rates, names};
use crate::Seconds;

const SAMPLE_TOKENS: f64 = 1000.0;
/// The prompt sizes at which providers start a dearer tier.
const TIER_STARTS: [u64; 7] = [32_000, 100_000, 128_000, 200_000, 256_000, 272_000, 512_000];
/// What some models are sold by in place of tokens.
const OTHER_UNITS: [UsageKey; 3] = [
    UsageKey::AUDIO_SECONDS,
    UsageKey::INPUT_CHARACTERS,
    UsageKey::INPUT_DOCUMENT_PAGES,
];

pub(super) fn find(list: &Calculator, model: &str, at: Seconds) -> Option<(Prices, Option<u64>)> {
    let time = UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(at).ok()?)?;
    let provider = match model {
        _ if model.contains('/') => Some("openrouter"),
        _ if model.starts_with("text-embedding-") || model.starts_with("chatgpt-") => {
            Some("openai")
        }
        _ => None,
    };
    let sample = |name: &str,
                  prompt: f64,
                  kinds: &[UsageKey],
                  service_tier: Option<&str>|
     -> Option<PriceCalculation> {
        let mut usage = Usage::from([
            (UsageKey::INPUT_TOKENS, prompt),
            (UsageKey::OUTPUT_TOKENS, SAMPLE_TOKENS),
        ]);
        for kind in kinds {
            usage.insert(kind.clone(), prompt);
        }
        let mut request = PriceRequest::new(name, &usage).with_timestamp(time);
        if let Some(provider) = provider {
            request = request.with_provider_id(provider);
        }
        if let Some(tier) = service_tier {
            request = request.with_price_context("service_tier", tier);
        }
        list.calculate(&request).ok()
    };
    let calculate = |prompt, kinds: &[UsageKey], service_tier: Option<&str>| {
        sample(model, prompt, kinds, service_tier)
    };
    let plain = calculate(SAMPLE_TOKENS, &[], None)?;
    let longer = sample(&format!("{model}-and-more"), SAMPLE_TOKENS, &[], None);
    let is_matched_loosely = longer.is_some_and(|longer| longer.model_id == plain.model_id);
    if is_matched_loosely && !names::is_version_of(&model.to_lowercase(), &plain.model_id) {
        return None;
    }
    let costs_for = |kind| {
        calculate(SAMPLE_TOKENS, &[kind], None).is_some_and(|sample| sample.total_price > 0.0)
    };
    if plain.total_price == 0.0 && OTHER_UNITS.into_iter().any(costs_for) {
        return None;
    }
    let per_million = |usd: f64| rounded(usd / SAMPLE_TOKENS * 1e6);
    let rate = |kinds: &[UsageKey], service_tier| {
        per_million(
            calculate(SAMPLE_TOKENS, kinds, service_tier)
                .as_ref()
                .unwrap_or(&plain)
                .input_price,
        )
    };
    let rates = Rates {
        input: per_million(plain.input_price),
        read: rate(&[UsageKey::CACHE_READ_TOKENS], None),
        write: rate(&[UsageKey::CACHE_WRITE_TOKENS], None),
        write_long: rate(
            &[
                UsageKey::CACHE_WRITE_TOKENS,
                UsageKey::CACHE_WRITE_1H_TOKENS,
            ],
            None,
        ),
        output: per_million(plain.output_price),
    };
    let long_context = TIER_STARTS.into_iter().find_map(|above_tokens| {
        let prompt = above_tokens as f64 + SAMPLE_TOKENS;
        let large = calculate(prompt, &[], None)?;
        let input_factor = rounded(large.input_price / prompt * 1e6 / rates.input);
        let output_factor = rounded(large.output_price / plain.output_price);
        (input_factor > 1.01 && output_factor.is_finite()).then_some(LongContext {
            above_tokens,
            input_factor,
            output_factor,
        })
    });
    let listed_factor = rounded(rate(&[], Some("priority")) / rates.input);
    let priority_factor = if listed_factor > 1.0 {
        listed_factor
    } else {
        super::overlay::priority_factor(model)
    };
    let extra = |kind| {
        let with_it = calculate(SAMPLE_TOKENS, &[kind], None);
        with_it.map_or(0.0, |with_it| {
            per_million(with_it.total_price - plain.total_price) / 1e6
        })
    };
    let tool = |kind| Some(extra(kind)).filter(|usd| *usd > 0.0);
    let fees = FeeRates {
        web_search: tool(UsageKey::WEB_SEARCHES),
        searches_by_prompt: false,
        file_search: tool(UsageKey::STORAGE_SEARCHES),
        image_input: extra(UsageKey::INPUT_IMAGE_TOKENS),
        audio_input: extra(UsageKey::INPUT_AUDIO_TOKENS),
        image_output: extra(UsageKey::OUTPUT_IMAGE_TOKENS),
        audio_output: extra(UsageKey::OUTPUT_AUDIO_TOKENS),
    };
    let provider = list
        .providers()
        .find(|provider| provider.id() == plain.provider_id)?;
    let window = provider
        .models()
        .find(|listed| listed.id() == plain.model_id)
        .and_then(|listed| listed.context_window());
    Some((
        Prices {
            rates,
            long_context,
            priority_factor,
            fees,
        },
        window,
    ))
}

/// Without the noise of having been multiplied and divided.
fn rounded(rate: f64) -> f64 {
    (rate * 1e9).round() / 1e9
}
