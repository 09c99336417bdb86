use crate::{Fee, Usage};

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rates {
    pub input: f64,
    pub read: f64,
    /// Equal to `input` where writing costs nothing extra.
    pub write: f64,
    pub write_long: f64,
    pub output: f64,
}

/// A tier that reprices the whole call once its prompt is larger than `above_tokens`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LongContext {
    pub above_tokens: u64,
    pub input_factor: f64,
    pub output_factor: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    pub rates: Rates,
    pub long_context: Option<LongContext>,
    /// What the `priority` or `fast` service tier multiplies the price by.
    pub priority_factor: f64,
    pub fees: FeeRates,
}

/// US dollars for each use of a tool, and for each token of an image or of sound beyond the price of text.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FeeRates {
    pub web_search: Option<f64>,
    /// Its searches for one prompt are billed as one.
    pub searches_by_prompt: bool,
    pub file_search: Option<f64>,
    pub image_input: f64,
    pub audio_input: f64,
    pub image_output: f64,
    pub audio_output: f64,
}

impl FeeRates {
    /// `None` where the price is unknown.
    pub fn usd(&self, fee: Fee, count: u64) -> Option<f64> {
        let rate = match fee {
            Fee::WebSearch if self.searches_by_prompt => return self.web_search,
            Fee::WebSearch => self.web_search?,
            Fee::FileSearch => self.file_search?,
            Fee::Unshown => return None,
            Fee::ImageInput => self.image_input,
            Fee::AudioInput => self.audio_input,
            Fee::ImageOutput => self.image_output,
            Fee::AudioOutput => self.audio_output,
        };
        Some(rate * count as f64)
    }
}

impl Prices {
    pub fn flat(rates: Rates) -> Prices {
        Prices {
            rates,
            long_context: None,
            priority_factor: 2.0,
            fees: FeeRates::default(),
        }
    }

    /// The rates for a prompt of this size.
    pub fn rates_at(&self, prompt_tokens: u64) -> Rates {
        let tier = self
            .long_context
            .filter(|tier| prompt_tokens > tier.above_tokens);
        let (prompt, output) =
            tier.map_or((1.0, 1.0), |tier| (tier.input_factor, tier.output_factor));
        let Rates {
            input,
            read,
            write,
            write_long,
            ..
        } = self.rates;
        let [input, read, write, write_long] =
            [input, read, write, write_long].map(|rate| rate * prompt);
        Rates {
            input,
            read,
            write,
            write_long,
            output: self.rates.output * output,
        }
    }

    /// `service_tier` is what the reply reported: one modifier, or several joined by `+`.
    pub fn usd(&self, usage: &Usage, service_tier: Option<&str>) -> f64 {
        let rates = self.rates_at(usage.prompt());
        let millionths = usage.input as f64 * rates.input
            + usage.read() as f64 * rates.read
            + usage.cache_write as f64 * rates.write
            + usage.cache_write_long as f64 * rates.write_long
            + usage.output as f64 * rates.output;
        millionths * self.tier_factor(service_tier) / 1e6
    }

    pub fn tier_factor(&self, service_tier: Option<&str>) -> f64 {
        let factor = |modifier| match modifier {
            "priority" | "fast" => self.priority_factor,
            "ultrafast" => 6.0,
            "flex" | "batch" => 0.5,
            "us" => 1.1,
            _ => 1.0,
        };
        service_tier
            .unwrap_or_default()
            .split('+')
            .map(factor)
            .product()
    }

    pub(super) fn times(self, factor: f64) -> Prices {
        let Rates {
            input,
            read,
            write,
            write_long,
            output,
        } = self.rates;
        let [input, read, write, write_long, output] =
            [input, read, write, write_long, output].map(|it| it * factor);
        Prices {
            rates: Rates {
                input,
                read,
                write,
                write_long,
                output,
            },
            ..self
        }
    }
}
