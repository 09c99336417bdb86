//! Current models, which the bundled price list lacks or has stale figures for. Prices as of December 2026.

use super::{LongContext, Prices, Rates};

const FLAT: Option<LongContext> = None;
const HAIKU: Option<LongContext> = tier(100_000, 5.0, 5.0);
const GPT: Option<LongContext> = tier(272_000, 2.0, 1.5);
const GEMINI_PRO: Option<LongContext> = tier(200_000, 2.0, 1.5);

const fn tier(above_tokens: u64, input_factor: f64, output_factor: f64) -> Option<LongContext> {
    Some(LongContext { above_tokens, input_factor, output_factor })
}

/// The id; input, read, write, long write and output rates; the input window; the tier.
/// The cache rates of the Claude 5.6 models and the long write of GPT-6.3 are carried over from the version before.
const MODELS: [(&str, [f64; 5], u64, Option<LongContext>); 20] = [
    ("claude-fable-5-2", [8.0, 0.2, 10.0, 16.0, 40.0], 1_000_000, FLAT),
    ("claude-opus-5-6", [4.0, 0.2, 5.0, 8.0, 20.0], 1_000_000, FLAT),
    ("claude-opus-5-5", [4.0, 0.2, 5.0, 8.0, 20.0], 1_000_000, FLAT),
    ("claude-sonnet-5-6", [2.0, 0.1, 2.5, 4.0, 10.0], 1_000_000, FLAT),
    ("claude-sonnet-5-5", [2.0, 0.1, 2.5, 4.0, 10.0], 1_000_000, FLAT),
    ("claude-haiku-5-5", [0.1, 0.01, 0.125, 0.2, 0.5], 1_000_000, HAIKU),
    ("claude-sonnet-4-6", [3.0, 0.3, 3.75, 6.0, 15.0], 1_000_000, FLAT),
    ("claude-haiku-4-5", [1.0, 0.1, 1.25, 2.0, 5.0], 200_000, FLAT),
    ("gpt-6.3-astra", [8.0, 0.4, 10.0, 20.0, 40.0], 922_000, GPT),
    ("gpt-6.2-astra", [8.0, 0.4, 10.0, 20.0, 40.0], 922_000, GPT),
    ("gpt-6.2-sol", [2.0, 0.1, 2.5, 5.0, 10.0], 922_000, GPT),
    ("gpt-6.1-sol", [2.0, 0.1, 2.5, 5.0, 10.0], 922_000, GPT),
    ("gpt-6.1-terra", [1.0, 0.05, 1.25, 2.5, 5.0], 922_000, GPT),
    ("gpt-6-luna", [0.1, 0.01, 0.125, 0.25, 0.5], 922_000, GPT),
    ("gpt-5.5", [5.0, 0.5, 5.0, 5.0, 30.0], 922_000, GPT),
    ("gemini-4-carbon", [4.0, 0.2, 4.0, 4.0, 20.0], 1_048_576, FLAT),
    ("gemini-4-neon", [3.0, 0.15, 3.0, 3.0, 15.0], 1_048_576, FLAT),
    ("gemini-4-hydrogen", [1.5, 0.075, 1.5, 1.5, 7.5], 1_048_576, FLAT),
    ("gemini-3.8-flash", [0.75, 0.075, 0.75, 0.75, 3.75], 1_048_576, FLAT),
    ("gemini-3.1-pro-preview", [2.0, 0.2, 2.0, 2.0, 12.0], 1_048_576, GEMINI_PRO),
];

pub(super) fn find(id: &str) -> Option<(Prices, Option<u64>)> {
    let &(_, [input, read, write, write_long, output], window, long_context) = MODELS.iter().find(|row| row.0 == id)?;
    let priority_factor = if id.starts_with("gemini") { 1.8 } else { 2.0 };
    Some((
        Prices { rates: Rates { input, read, write, write_long, output }, long_context, priority_factor },
        Some(window),
    ))
}
