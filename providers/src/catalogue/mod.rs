//! What we know of each model: prices, window and cache rules.

mod listed;
mod overlay;
mod prices;

pub use prices::{LongContext, Prices, Rates};

use crate::{Api, Seconds};

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// `None` when unpriced.
    pub prices: Option<Prices>,
    /// The most prompt tokens that it takes.
    pub window: Option<u64>,
    pub cache: CacheRules,
    /// Thinking blocks are signed against everything before them.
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

impl Model {
    /// Our own overlay comes first, since it is newer than the price list. Prices are those in force `at`.
    pub fn find(name: &str, api: Api, at: Seconds) -> Model {
        let id = plain_id(name);
        let (prices, window) = overlay::find(&id).or_else(|| listed::find(name, &id, at)).unzip();
        let is_claude = id.starts_with("claude-");
        let (major, minor) = version(&id);
        let cache = |style, lifetime, long_lifetime, minimum_tokens| CacheRules {
            style,
            lifetime,
            long_lifetime,
            minimum_tokens,
        };
        let cache = if is_claude {
            cache(CacheStyle::Markers, 300.0, 3600.0, claude_minimum(&id, (major, minor)))
        } else if id.starts_with("gpt-") && (major, minor) >= (5, 6) {
            cache(CacheStyle::Breakpoints, 1800.0, 43_200.0, 1024)
        } else if id.starts_with("gemini-") || api == Api::Gemini {
            cache(CacheStyle::Prefix, 300.0, 300.0, if major == 2 { 2048 } else { 4096 })
        } else if id.starts_with("deepseek") {
            cache(CacheStyle::Prefix, 7200.0, 7200.0, 64)
        } else {
            cache(CacheStyle::Prefix, 600.0, 600.0, 1024)
        };
        Model {
            prices,
            window: window.flatten(),
            cache,
            binds_thinking: is_claude && api == Api::Anthropic && (major, minor) > (5, 0),
            bytes_per_token: if is_claude { 2.8 } else { 3.4 },
        }
    }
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
