//! What differs from model to model: window, cache, rules and prices.

use crate::SimApi;

/// Tokens billed for one call. The four prompt figures do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SimUsage {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub cache_write_long: u64,
    pub output: u64,
}

impl SimUsage {
    pub fn prompt(&self) -> u64 {
        self.input + self.cache_read + self.written()
    }

    pub fn written(&self) -> u64 {
        self.cache_write + self.cache_write_long
    }
}

/// Dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SimPrices {
    pub input: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub cache_write_long: f64,
    pub output: f64,
    /// Above this prompt size, the prompt costs twice and the output one and a half times as much.
    pub tier: Option<u64>,
}

impl SimPrices {
    pub fn usd(&self, usage: &SimUsage) -> f64 {
        let prompt = usage.input as f64 * self.input
            + usage.cache_read as f64 * self.cache_read
            + usage.cache_write as f64 * self.cache_write
            + usage.cache_write_long as f64 * self.cache_write_long;
        let output = usage.output as f64 * self.output;
        let above_tier = self.tier.is_some_and(|tier| usage.prompt() > tier);
        (if above_tier {
            2.0 * prompt + 1.5 * output
        } else {
            prompt + output
        }) / 1e6
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    /// Anthropic: entries are written only at markers.
    Markers,
    /// GPT-5.6 and later: entries are written at explicit breakpoints and at one implicit one.
    Breakpoints,
    /// The longest prefix seen within this many seconds is read, and writing is free.
    Prefix { seconds: u64 },
}

/// How much a reply says about its usage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reporting {
    Full,
    NoCacheFigures,
    Nothing,
}

#[derive(Clone, Debug)]
pub struct Profile {
    pub window: u64,
    pub bytes_per_token: f64,
    pub prices: SimPrices,
    pub caching: Caching,
    /// A shorter prefix is not cached.
    pub min_cached: u64,
    /// Reasoning is valid only after the history that it was written after. Anthropic refuses it, and OpenAI drops it.
    pub binds_thinking: bool,
    /// Responses: top-level `instructions` go after the input and are never cached.
    pub instructions_last: bool,
    /// A streamed request that overflows gets a 200 whose first event is the error.
    pub overflow_in_stream: bool,
    pub reporting: Reporting,
}

/// Where the clock starts: 2027-01-04 09:00 UTC.
pub const START: u64 = 1_799_053_200;

const NEW_YEAR_2027: u64 = 1_798_761_600;

/// Name prefix, then input, read, write, long write and output. The first match counts.
const PRICES: [(&str, [f64; 5]); 12] = [
    ("claude-opus-5", [4.0, 0.2, 5.0, 8.0, 20.0]),
    ("claude-sonnet-4", [3.0, 0.3, 3.75, 6.0, 15.0]),
    ("claude-haiku-4", [1.0, 0.1, 1.25, 2.0, 5.0]),
    ("claude", [2.0, 0.1, 2.5, 4.0, 10.0]),
    ("gpt-6.3-astra", [8.0, 0.4, 10.0, 20.0, 40.0]),
    ("gpt-6.1-terra", [1.0, 0.05, 1.25, 2.5, 5.0]),
    ("gpt-6", [2.0, 0.1, 2.5, 5.0, 10.0]),
    ("gpt", [5.0, 0.5, 5.0, 5.0, 30.0]),
    ("gemini-4-carbon", [4.0, 0.2, 4.0, 4.0, 20.0]),
    ("gemini-3.8-flash", [0.75, 0.075, 0.75, 0.75, 3.75]),
    ("gemini", [3.0, 0.15, 3.0, 3.0, 15.0]),
    ("deepseek", [0.3, 0.006, 0.3, 0.3, 1.2]),
];

impl Profile {
    /// The published figures of the model's family. A model of no known family costs a dollar per million tokens.
    pub fn of(api: SimApi, model: &str) -> Self {
        Profile::at(api, model, START)
    }

    pub(crate) fn at(api: SimApi, model: &str, now: u64) -> Self {
        let rise = if model.starts_with("gemini-3.8-flash") && now >= NEW_YEAR_2027 {
            2.0
        } else {
            1.0
        };
        let on_bedrock = model.split_once("anthropic.");
        let premium = if on_bedrock.is_some_and(|(region, _)| !region.ends_with("global.")) {
            1.1
        } else {
            1.0
        };
        let model = on_bedrock.map_or(model, |(_, model)| model);
        let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| model.starts_with(prefix));
        let [input, cache_read, cache_write, cache_write_long, output] = PRICES
            .iter()
            .find(|(prefix, _)| model.starts_with(prefix))
            .map_or([1.0; 5], |row| row.1.map(|usd| usd * premium * rise));
        let tier = is(&["gpt"]).then_some(272_000);
        let (window, min_cached, caching) = match api {
            SimApi::Anthropic if is(&["claude-haiku-4"]) => (200_000, 4096, Caching::Markers),
            SimApi::Anthropic => (1_000_000, 1024, Caching::Markers),
            SimApi::Gemini => (1_048_576, 4096, Caching::Prefix { seconds: 300 }),
            _ if is(&["gpt-5.6", "gpt-6"]) => (922_000, 1024, Caching::Breakpoints),
            _ if is(&["gpt"]) => (922_000, 1024, Caching::Prefix { seconds: 1800 }),
            _ => (922_000, 1024, Caching::Prefix { seconds: 300 }),
        };
        Profile {
            window,
            bytes_per_token: if api == SimApi::Anthropic { 3.0 } else { 4.0 },
            prices: SimPrices {
                input,
                cache_read,
                cache_write,
                cache_write_long,
                output,
                tier,
            },
            caching,
            min_cached,
            binds_thinking: api == SimApi::Anthropic
                && ["-5-2", "-5-5", "-5-6"]
                    .iter()
                    .any(|tag| model.contains(tag))
                || api == SimApi::Responses && is(&["gpt-6.2", "gpt-6.3"]),
            instructions_last: is(&["gpt-6.2", "gpt-6.3"]),
            overflow_in_stream: false,
            reporting: Reporting::Full,
        }
    }
}
