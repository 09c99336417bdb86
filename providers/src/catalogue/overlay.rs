//! What the bundled price list lacks. The list comes first, so that its dated prices apply. As of December 2026.

use super::{FeeRates, LongContext, Prices, Rates};
use crate::model_name::version;

const FLAT: Option<LongContext> = None;
const GPT: Option<LongContext> = Some(LongContext {
    above_tokens: 272_000,
    input_factor: 2.0,
    output_factor: 1.5,
});

/// The id; input, read, write, long write and output rates; the input window; the tier.
/// The cache rates of the Claude 5.6 models and the long write of GPT-6.3 are carried over from the version before.
const MODELS: [(&str, [f64; 5], u64, Option<LongContext>); 9] = [
    (
        "claude-fable-5-2",
        [8.0, 0.2, 10.0, 16.0, 40.0],
        1_000_000,
        FLAT,
    ),
    (
        "claude-opus-5-6",
        [4.0, 0.2, 5.0, 8.0, 20.0],
        1_000_000,
        FLAT,
    ),
    (
        "claude-sonnet-5-6",
        [2.0, 0.1, 2.5, 4.0, 10.0],
        1_000_000,
        FLAT,
    ),
    ("gpt-6.3-astra", [8.0, 0.4, 10.0, 20.0, 40.0], 922_000, GPT),
    ("gpt-6.2-astra", [8.0, 0.4, 10.0, 20.0, 40.0], 922_000, GPT),
    ("gpt-6.2-sol", [2.0, 0.1, 2.5, 5.0, 10.0], 922_000, GPT),
    (
        "gemini-4-carbon",
        [4.0, 0.2, 4.0, 4.0, 20.0],
        1_048_576,
        FLAT,
    ),
    (
        "gemini-4-neon",
        [3.0, 0.15, 3.0, 3.0, 15.0],
        1_048_576,
        FLAT,
    ),
    (
        "gemini-4-hydrogen",
        [1.5, 0.075, 1.5, 1.5, 7.5],
        1_048_576,
        FLAT,
    ),
];

/// Names that have no price of their own, and the model that is said to serve each.
const ALIASES: [(&str, &str); 1] = [("codex-auto-review", "gpt-5.6-luna")];

pub(super) fn find(id: &str) -> Option<(Prices, Option<u64>)> {
    let &(_, [input, read, write, write_long, output], window, long_context) =
        MODELS.iter().find(|row| row.0 == id)?;
    let rates = Rates {
        input,
        read,
        write,
        write_long,
        output,
    };
    Some((
        Prices {
            rates,
            long_context,
            priority_factor: priority_factor(id),
            fees: fees(id),
        },
        Some(window),
    ))
}

/// Carried over from the version before.
fn fees(id: &str) -> FeeRates {
    let web_search = Some(if id.starts_with("gemini") {
        0.014
    } else {
        0.01
    });
    FeeRates {
        web_search,
        file_search: id.starts_with("gpt").then_some(0.0025),
        ..FeeRates::default()
    }
}

pub(super) fn alias(id: &str) -> Option<&'static str> {
    ALIASES
        .iter()
        .find(|(name, _)| *name == id)
        .map(|(_, model)| *model)
}

/// Where the list gives none.
pub(super) fn priority_factor(id: &str) -> f64 {
    if id.starts_with("gemini") { 1.8 } else { 2.0 }
}

/// Fills in what the list does not model: the room for a prompt, OpenAI's twelve-hour writes, and how Gemini 2 bills
/// its searches.
pub(super) fn amend(
    id: &str,
    (mut prices, window): (Prices, Option<u64>),
) -> (Prices, Option<u64>) {
    let is_gpt_from = |first| id.starts_with("gpt-") && version(id) >= first;
    if is_gpt_from((5, 6)) && prices.rates.write_long == prices.rates.write {
        prices.rates.write_long = 2.0 * prices.rates.write;
    }
    prices.fees.searches_by_prompt = id.starts_with("gemini-2");
    let window = match window {
        // Its windows for these include the output.
        Some(400_000) if is_gpt_from((5, 0)) => Some(272_000),
        Some(1_000_000 | 1_050_000) if is_gpt_from((5, 0)) => Some(922_000),
        Some(1_000_000) if id.starts_with("gemini-") => Some(1_048_576),
        None if id.starts_with("gemini-3.1-pro") => Some(1_048_576),
        listed => listed,
    };
    (prices, window)
}

#[cfg(test)]
mod tests {
    use genai_prices::Calculator;

    use super::super::listed;
    use super::*;

    #[test]
    fn everything_here_is_still_missing_from_the_price_list() {
        let listed = |id| listed::find(Calculator::bundled(), id, 1_799_000_000.0);
        for id in MODELS
            .map(|row| row.0)
            .into_iter()
            .chain(ALIASES.map(|row| row.0))
        {
            assert_eq!(
                listed(id),
                None,
                "the price list now has {id}: remove its row"
            );
        }
        let (prices, _) = listed("gpt-6.1-sol").unwrap();
        assert_eq!(
            prices.rates.write_long, prices.rates.write,
            "the list now has long writes: stop amending them"
        );
        for id in [
            "gpt-5.2",
            "gpt-6.1-sol",
            "gemini-3.8-flash",
            "gemini-3.1-pro-preview",
        ] {
            let found = listed(id).unwrap();
            assert_ne!(
                amend(id, found).1,
                found.1,
                "the list now has the window of {id}: stop amending it"
            );
        }
    }
}
