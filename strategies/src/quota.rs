//! What tokens weigh on a subscription's meter.
//!
//! Quota has no published unit, so it is counted in that of the model's fresh input at API prices. Only its ratios mean
//! anything.

use std::ops::{Add, AddAssign, Mul, Sub};

use longhaul_config::QuotaWeights;
use longhaul_providers::Usage;
use longhaul_providers::catalogue::{CacheStyle, Model, Prices, Rates};

/// The lowest and the highest weight of a cache read that was fitted on one Claude account, over the pooled fit.
const READ_SPREAD: [f64; 2] = [0.004 / 0.011, 0.024 / 0.011];

/// The prices to plan by on a subscription. Other models than Claude are taken to follow their API prices.
pub fn prices(model: &Model, weights: &QuotaWeights) -> Option<Prices> {
    let mut prices = model.prices?;
    if model.cache.style == CacheStyle::Markers {
        let input = prices.rates.input;
        let [read, write, output] =
            [weights.cache_read, weights.cache_write, weights.output].map(|weight| weight * input);
        prices.rates = Rates {
            input,
            read,
            write,
            write_long: write,
            output,
        };
    }
    Some(prices)
}

/// An amount of quota, by three guesses at what a cache read weighs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct QuotaAmount {
    pub light_reads: f64,
    /// By the settings.
    pub likely: f64,
    pub heavy_reads: f64,
}

impl QuotaAmount {
    /// `None` for an unpriced model.
    pub fn of(usage: &Usage, model: &Model, weights: &QuotaWeights) -> Option<QuotaAmount> {
        let weigh = |factor: f64| {
            let weights = QuotaWeights {
                cache_read: weights.cache_read * factor,
                ..*weights
            };
            Some(prices(model, &weights)?.usd(usage, None))
        };
        Some(QuotaAmount {
            light_reads: weigh(READ_SPREAD[0])?,
            likely: weigh(1.0)?,
            heavy_reads: weigh(READ_SPREAD[1])?,
        })
    }

    /// Its share of `whole` by each guess, lowest first. `None` if the whole is nothing.
    pub fn shares_of(self, whole: QuotaAmount) -> Option<[f64; 3]> {
        let mut shares = [
            self.light_reads / whole.light_reads,
            self.likely / whole.likely,
            self.heavy_reads / whole.heavy_reads,
        ];
        shares.sort_by(f64::total_cmp);
        shares
            .iter()
            .all(|share| share.is_finite())
            .then_some(shares)
    }

    pub fn times(self, factor: f64) -> QuotaAmount {
        self.zip(
            QuotaAmount {
                light_reads: factor,
                likely: factor,
                heavy_reads: factor,
            },
            f64::mul,
        )
    }

    fn zip(self, other: QuotaAmount, join: fn(f64, f64) -> f64) -> QuotaAmount {
        QuotaAmount {
            light_reads: join(self.light_reads, other.light_reads),
            likely: join(self.likely, other.likely),
            heavy_reads: join(self.heavy_reads, other.heavy_reads),
        }
    }
}

impl Add for QuotaAmount {
    type Output = QuotaAmount;

    fn add(self, other: QuotaAmount) -> QuotaAmount {
        self.zip(other, f64::add)
    }
}

impl Sub for QuotaAmount {
    type Output = QuotaAmount;

    fn sub(self, other: QuotaAmount) -> QuotaAmount {
        self.zip(other, f64::sub)
    }
}

impl AddAssign for QuotaAmount {
    fn add_assign(&mut self, other: QuotaAmount) {
        *self = *self + other;
    }
}

impl std::iter::Sum for QuotaAmount {
    fn sum<I: Iterator<Item = QuotaAmount>>(weights: I) -> QuotaAmount {
        weights.fold(QuotaAmount::default(), QuotaAmount::add)
    }
}

#[cfg(test)]
mod tests {
    use longhaul_config::Config;
    use longhaul_providers::Api;
    use longhaul_providers::catalogue::Catalogue;

    use super::*;

    fn weigh(name: &str, api: Api, usage: Usage) -> (QuotaAmount, Model) {
        let model = Catalogue::default().find(name, api, 1.8e9);
        (
            QuotaAmount::of(&usage, &model, &Config::default().quota).unwrap(),
            model,
        )
    }

    #[test]
    fn on_claude_a_read_weighs_about_a_hundredth_of_a_write_of_either_lifetime() {
        let claude = |usage| weigh("claude-opus-5-5", Api::Anthropic, usage).0;
        let read = claude(Usage {
            cache_read: Some(1000),
            ..Usage::default()
        });
        let written = claude(Usage {
            cache_write_long: 1000,
            ..Usage::default()
        });
        assert_eq!(
            written,
            claude(Usage {
                input: 1000,
                ..Usage::default()
            })
        );
        assert_eq!(
            read.shares_of(written)
                .unwrap()
                .map(|share| (share * 1e3).round()),
            [4.0, 11.0, 24.0]
        );
    }

    #[test]
    fn on_chatgpt_tokens_weigh_what_they_cost() {
        let usage = Usage {
            input: 100,
            cache_read: Some(9000),
            output: 50,
            ..Usage::default()
        };
        let (weight, model) = weigh("gpt-5.5", Api::Responses, usage);
        let usd = model.prices.unwrap().usd(&usage, None);
        assert_eq!(
            weight,
            QuotaAmount {
                light_reads: usd,
                likely: usd,
                heavy_reads: usd
            }
        );
    }
}
