//! What we know of each model: prices, window and cache rules.

mod listed;
mod names;
mod overlay;
mod prices;

use genai_prices::Calculator;
use names::Offer;
pub use prices::{FeeRates, LongContext, Prices, Rates};

pub use crate::model_name::claude_version;
use crate::model_name::{plain_id, version};
use crate::{Api, Prompt, Seconds};

/// How long OpenAI keeps the cache of GPT-5.5 and earlier, unless it is asked to hold that in memory alone.
const RETAINED: Seconds = 1800.0;
/// The same in memory, and the guess for any other cache that needs no marker.
const IN_MEMORY: Seconds = 600.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// `None` when unpriced.
    pub prices: Option<Prices>,
    /// The most prompt tokens that it takes.
    pub window: Option<u64>,
    pub cache: CacheRules,
    /// Reasoning is bound to everything before it, so an edit costs all that follows.
    pub binds_thinking: bool,
    /// Bytes of text per token, until a call has shown better.
    pub bytes_per_token: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CacheRules {
    pub style: CacheStyle,
    /// How long an entry lasts after its last use.
    pub lifetime: Seconds,
    pub long_lifetime: Seconds,
    /// Shorter prompts are not cached.
    pub minimum_tokens: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheStyle {
    /// Entries end only at the request's markers.
    Markers,
    /// Entries end at the newest message, at the system prompt and at explicit breakpoints.
    Breakpoints,
    /// Every prefix is cached.
    Prefix,
}

impl CacheRules {
    /// As they are for one request. Only the model's maker is taken to retain a cache without being asked.
    pub fn for_request(self, prompt: &Prompt, is_makers: bool) -> CacheRules {
        let is_default = self.style == CacheStyle::Prefix && self.lifetime == RETAINED;
        let is_in_memory =
            is_default && (!is_makers || prompt.says(&["prompt_cache_retention"], "in_memory"));
        let lifetime = if is_in_memory {
            IN_MEMORY
        } else {
            self.lifetime
        };
        CacheRules {
            lifetime: lifetime.max(prompt.extended_retention().unwrap_or(0.0)),
            ..self
        }
    }
}

/// The bundled price list, behind a newer one if the user has given one.
#[derive(Default)]
pub struct Catalogue {
    newer: Option<Calculator>,
}

#[derive(Debug, thiserror::Error)]
#[error("it is not a genai-prices file in the v2 format: {0}")]
pub struct BadPriceList(String);

impl Catalogue {
    pub fn with_price_list(json: &str) -> Result<Catalogue, BadPriceList> {
        let newer = Calculator::from_json(json.trim_start_matches('\u{feff}'));
        Ok(Catalogue {
            newer: Some(newer.map_err(|error| BadPriceList(error.to_string()))?),
        })
    }

    /// Prices are those in force `at`. On Bedrock, Claude costs a fifth more in GovCloud, and elsewhere a tenth more
    /// from 4.5 on, unless routed globally.
    pub fn find(&self, name: &str, api: Api, at: Seconds) -> Model {
        let model = self.at_makers_prices(name, api, at);
        let is_regional = name.contains("anthropic.claude") && !name.contains("global.");
        let factor = match is_regional {
            true if name.contains("us-gov") => 1.2,
            true if version(&plain_id(name)) >= (4, 5) => 1.1,
            _ => 1.0,
        };
        Model {
            prices: model.prices.map(|prices| prices.times(factor)),
            ..model
        }
    }

    fn prices_and_window(
        &self,
        name: &str,
        id: &str,
        at: Seconds,
    ) -> Option<(Prices, Option<u64>)> {
        let listed = |model| {
            let mut lists = self.newer.iter().chain([Calculator::bundled()]);
            Some(overlay::amend(
                id,
                lists.find_map(|list| listed::find(list, model, at))?,
            ))
        };
        let aliased =
            || overlay::alias(id).and_then(|model| self.prices_and_window(model, model, at));
        let (prices, window) = listed(id)
            .or_else(|| overlay::find(id))
            .or_else(|| listed(name))
            .or_else(aliased)?;
        Some((prices, window.or_else(|| overlay::find(id)?.1)))
    }

    fn at_makers_prices(&self, name: &str, api: Api, at: Seconds) -> Model {
        let id = plain_id(name);
        let (prices, window) = self.prices_and_window(name, &id, at).unzip();
        let prices = match Offer::of(name) {
            Offer::Sold => prices,
            Offer::Free => Some(Prices::flat(Rates::default())),
            Offer::SelfHosted => None,
        };
        let id = overlay::alias(&id).unwrap_or(&id);
        let is_claude = id.starts_with("claude-");
        let is_gpt = id.starts_with("gpt-");
        let (major, minor) = version(id);
        let cache = |style, lifetime, long_lifetime, minimum_tokens| CacheRules {
            style,
            lifetime,
            long_lifetime,
            minimum_tokens,
        };
        let cache = if is_claude {
            cache(
                CacheStyle::Markers,
                300.0,
                3600.0,
                claude_minimum(id, (major, minor)),
            )
        } else if is_gpt && (major, minor) >= (5, 6) {
            cache(CacheStyle::Breakpoints, 1800.0, 43_200.0, 1024)
        } else if is_gpt && matches!(api, Api::Chat | Api::Responses) {
            cache(CacheStyle::Prefix, RETAINED, RETAINED, 1024)
        } else if id.starts_with("gemini-") || api == Api::Gemini {
            cache(
                CacheStyle::Prefix,
                300.0,
                300.0,
                if major == 2 { 2048 } else { 4096 },
            )
        } else if id.starts_with("deepseek") {
            cache(CacheStyle::Prefix, 7200.0, 7200.0, 64)
        } else {
            cache(CacheStyle::Prefix, IN_MEMORY, IN_MEMORY, 1024)
        };
        Model {
            prices,
            window: window.flatten(),
            cache,
            binds_thinking: match api {
                Api::Anthropic => is_claude && (major, minor) > (5, 0),
                Api::Responses => is_gpt && (major, minor) >= (6, 2),
                Api::Chat | Api::Gemini => false,
            },
            bytes_per_token: if is_claude { 2.8 } else { 3.4 },
        }
    }
}

fn claude_minimum(id: &str, version: (u32, u32)) -> u64 {
    match version {
        (5.., _) => 512,
        (4, 8) => 1024,
        (4, 7) => 2048,
        _ if id.contains("sonnet") => 1024,
        _ => 4096,
    }
}
