//! What we know of each model: prices, window and cache rules.

mod listed;
mod names;
mod overlay;
mod prices;

use genai_prices::Calculator;
use names::Offer;
pub use prices::{FeeRates, LongContext, Prices, Rates};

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
        let is_in_memory = is_default && (!is_makers || prompt.says(&["prompt_cache_retention"], "in_memory"));
        let lifetime = if is_in_memory { IN_MEMORY } else { self.lifetime };
        CacheRules { lifetime: lifetime.max(prompt.extended_retention().unwrap_or(0.0)), ..self }
    }
}

impl Model {
    /// The model as its maker sells it, by the bundled price list. Prices are those in force `at`.
    pub fn find(name: &str, api: Api, at: Seconds) -> Model {
        Catalogue::default().makers_own(name, api, at)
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
        Ok(Catalogue { newer: Some(newer.map_err(|error| BadPriceList(error.to_string()))?) })
    }

    /// Prices are those in force `at`. On Bedrock, Claude costs a fifth more in GovCloud, and elsewhere a tenth more
    /// from 4.5 on, unless routed globally.
    pub fn find(&self, name: &str, api: Api, at: Seconds) -> Model {
        let model = self.makers_own(name, api, at);
        let is_regional = name.contains("anthropic.claude") && !name.contains("global.");
        let factor = match is_regional {
            true if name.contains("us-gov") => 1.2,
            true if version(&plain_id(name)) >= (4, 5) => 1.1,
            _ => 1.0,
        };
        Model { prices: model.prices.map(|prices| prices.times(factor)), ..model }
    }

    fn prices_and_window(&self, name: &str, id: &str, at: Seconds) -> Option<(Prices, Option<u64>)> {
        let listed = |model| {
            let mut lists = self.newer.iter().chain([Calculator::bundled()]);
            Some(overlay::amend(id, lists.find_map(|list| listed::find(list, model, at))?))
        };
        let aliased = || overlay::alias(id).and_then(|model| self.prices_and_window(model, model, at));
        let (prices, window) = listed(id).or_else(|| overlay::find(id)).or_else(|| listed(name)).or_else(aliased)?;
        Some((prices, window.or_else(|| overlay::find(id)?.1)))
    }

    fn makers_own(&self, name: &str, api: Api, at: Seconds) -> Model {
        let id = plain_id(name);
        let (prices, window) = self.prices_and_window(name, &id, at).unzip();
        let prices = match Offer::of(name) {
            Offer::Sold => prices,
            Offer::Free => Some(Prices::flat(Rates::default())),
            Offer::SelfHosted => None,
        };
        let id = overlay::alias(&id).unwrap_or(&id);
        let (is_claude, is_gpt) = (id.starts_with("claude-"), id.starts_with("gpt-"));
        let (major, minor) = version(id);
        let cache = |style, lifetime, long_lifetime, minimum_tokens| CacheRules {
            style,
            lifetime,
            long_lifetime,
            minimum_tokens,
        };
        let cache = if is_claude {
            cache(CacheStyle::Markers, 300.0, 3600.0, claude_minimum(id, (major, minor)))
        } else if is_gpt && (major, minor) >= (5, 6) {
            cache(CacheStyle::Breakpoints, 1800.0, 43_200.0, 1024)
        } else if is_gpt && matches!(api, Api::Chat | Api::Responses) {
            cache(CacheStyle::Prefix, RETAINED, RETAINED, 1024)
        } else if id.starts_with("gemini-") || api == Api::Gemini {
            cache(CacheStyle::Prefix, 300.0, 300.0, if major == 2 { 2048 } else { 4096 })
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

/// `(4, 6)` for any name of Claude 4.6. `None` for another maker's model.
pub fn claude_version(name: &str) -> Option<(u32, u32)> {
    Some(plain_id(name)).filter(|id| id.starts_with("claude-")).map(|id| version(&id))
}

/// Whether Codex would ask for this model in its "lite" form of the Responses API.
pub(crate) fn takes_lite_requests(name: &str) -> bool {
    let id = plain_id(name);
    id.starts_with("gpt-") && version(&id) >= (5, 6)
}

/// From GPT-6.2, a request's `instructions` go after its input.
pub(crate) fn caches_instructions(name: &str) -> bool {
    let id = plain_id(name);
    !id.starts_with("gpt-") || version(&id) < (6, 2)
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

/// The name without a router's prefix or a date, and with Claude's version spelled with dashes.
fn plain_id(name: &str) -> String {
    let lower = name.to_lowercase();
    let id = lower.rsplit('/').next().unwrap_or_default().split(['@', '[']).next().unwrap_or_default();
    let id = id.split_once("anthropic.").map_or(id, |(_, bedrock)| bedrock.split("-v").next().unwrap_or(bedrock));
    let is_date =
        |text: &str| text.starts_with("20") && text.len() >= 8 && text.bytes().all(|b| b.is_ascii_digit() || b == b'-');
    let id = id.match_indices('-').find(|(at, _)| is_date(&id[at + 1..])).map_or(id, |(at, _)| &id[..at]);
    if id.starts_with("claude-") { id.replace('.', "-") } else { id.to_owned() }
}

fn version(id: &str) -> (u32, u32) {
    let mut numbers = id.split(['-', '.']).map(str::parse::<u32>).skip_while(Result::is_err).map_while(Result::ok);
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}
