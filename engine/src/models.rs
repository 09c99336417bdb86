//! Each model as the catalogue, the user's settings and the upstream's own answers describe it.

use std::sync::Arc;

use longhaul_config::{Config, ConfigError};
use longhaul_providers::catalogue::{Catalogue, LongContext, Model, Prices, Rates};
use longhaul_providers::{Api, Seconds, hash};
use longhaul_store::{StoreError, Tenant};
use moka::sync::Cache;

/// Some prices change with the hour of the day.
const PRICE_PERIOD: Seconds = 1800.0;

pub struct Models {
    config: Arc<Config>,
    catalogue: Catalogue,
    /// Differs whenever a price may.
    pub edition: u64,
    known: Cache<(String, Api, i64), Model>,
}

impl Models {
    pub fn new(config: Arc<Config>) -> Result<Models, ConfigError> {
        let mut sources = vec![env!("CARGO_PKG_VERSION").to_owned()];
        let catalogue = config.read_prices_file(|list| {
            sources.push(list.to_owned());
            Catalogue::with_price_list(list)
        })?;
        let catalogue = catalogue.unwrap_or_default();
        sources.extend(
            config
                .model_names()
                .map(|name| format!("{name} {:?}", config.model(name))),
        );
        Ok(Models {
            config,
            catalogue,
            edition: hash(sources.join("\n")),
            known: Cache::new(256),
        })
    }

    pub fn find(&self, name: &str, api: Api, at: Seconds) -> Model {
        self.known
            .get_with((name.to_owned(), api, (at / PRICE_PERIOD) as i64), || {
                describe(&self.config, &self.catalogue, name, api, at)
            })
    }

    /// Gives the calls from `since` on the prices that hold for them now. Returns for how many that changed anything.
    pub fn reprice(&self, tenant: &Tenant, since: Seconds) -> Result<u64, StoreError> {
        tenant.reprice(since, |call| {
            let api = call.api;
            let at = call.at;
            crate::ledger::reprice(call, |name| self.find(name, api, at));
        })
    }
}

fn describe(config: &Config, catalogue: &Catalogue, name: &str, api: Api, at: Seconds) -> Model {
    let settings = config.model(name);
    let mut model = catalogue.find(settings.alias.as_deref().unwrap_or(name), api, at);
    for settings in settings
        .alias
        .iter()
        .map(|alias| config.model(alias))
        .chain([settings.clone()])
    {
        let fees = model.prices.map(|listed| listed.fees).unwrap_or_default();
        model.prices = settings
            .prices
            .map(|given| Prices {
                fees,
                ..prices(given)
            })
            .or(model.prices);
        model.window = settings.window.or(model.window);
        model.binds_thinking = settings.binds_thinking.unwrap_or(model.binds_thinking);
        model.cache.lifetime = settings
            .cache_seconds
            .map_or(model.cache.lifetime, |seconds| seconds as Seconds);
        model.cache.minimum_tokens = settings
            .cache_minimum_tokens
            .unwrap_or(model.cache.minimum_tokens);
    }
    model
}

/// A cache rate that the user leaves out is no discount and no surcharge.
fn prices(given: longhaul_config::PriceSettings) -> Prices {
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
    Prices {
        long_context,
        ..Prices::flat(rates)
    }
}
