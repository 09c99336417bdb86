//! Each model as the catalogue, the user's settings and the upstream's own answers describe it.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use longhaul_config::Config;
pub use longhaul_engine::usd;
use longhaul_providers::catalogue::{Catalogue, LongContext, Model, Prices, Rates};
use longhaul_providers::{Api, Seconds, Usage};
use longhaul_store::{StoreError, Tenant};
use moka::sync::Cache;

/// Some prices change with the hour of the day.
const PRICE_PERIOD: Seconds = 1800.0;

pub struct Models {
    config: Arc<Config>,
    catalogue: Catalogue,
    known: Cache<(String, Api, i64), Model>,
}

impl Models {
    pub fn new(config: Arc<Config>) -> anyhow::Result<Models> {
        let read = |path: &Path| anyhow::Ok(Catalogue::with_price_list(&fs::read_to_string(path)?)?);
        let catalogue = match &config.prices_file {
            Some(path) => read(path).with_context(|| format!("`prices_file` names {}", path.display()))?,
            None => Catalogue::default(),
        };
        Ok(Models { config, catalogue, known: Cache::new(256) })
    }

    pub fn find(&self, name: &str, api: Api, at: Seconds) -> Model {
        self.known.get_with((name.to_owned(), api, (at / PRICE_PERIOD) as i64), || {
            describe(&self.config, &self.catalogue, name, api, at)
        })
    }

    /// Prices the calls that had no price when they were made, and have one now.
    pub fn reprice(&self, tenant: &Tenant) -> Result<u64, StoreError> {
        let reprice = |name: String| {
            tenant.reprice(&name, |call| {
                let model = self.find(&name, call.api, call.at);
                let usd = |usages: &[Usage]| usd(&model, usages, call.service_tier.as_deref());
                (call.usage.and_then(|usage| usd(&[usage])), usd(&call.direct))
            })
        };
        let is_priced =
            |name: &String| self.find(name, Api::Chat, crate::host::clock::Clock::System.now()).prices.is_some();
        tenant.unpriced_models()?.into_iter().filter(is_priced).map(reprice).sum()
    }
}

fn describe(config: &Config, catalogue: &Catalogue, name: &str, api: Api, at: Seconds) -> Model {
    let settings = config.model(name);
    let mut model = catalogue.find(settings.alias.as_deref().unwrap_or(name), api, at);
    for settings in settings.alias.iter().map(|alias| config.model(alias)).chain([settings.clone()]) {
        model.prices = settings.prices.map(prices).or(model.prices);
        model.window = settings.window.or(model.window);
        model.binds_thinking = settings.binds_thinking.unwrap_or(model.binds_thinking);
        model.cache.lifetime = settings.cache_seconds.map_or(model.cache.lifetime, |seconds| seconds as Seconds);
        model.cache.minimum_tokens = settings.cache_minimum_tokens.unwrap_or(model.cache.minimum_tokens);
    }
    model
}

/// A cache rate that the user leaves out is no discount and no surcharge.
fn prices(given: longhaul_config::Prices) -> Prices {
    let write = given.cache_write.unwrap_or(given.input);
    let rates = Rates {
        input: given.input,
        read: given.cache_read.unwrap_or(given.input),
        write,
        write_long: given.cache_write_long.unwrap_or(write),
        output: given.output,
    };
    let long_context = given.long_context.map(|tier| LongContext {
        above_tokens: tier.above_tokens,
        input_factor: tier.input_factor,
        output_factor: tier.output_factor,
    });
    Prices { long_context, ..Prices::flat(rates) }
}
