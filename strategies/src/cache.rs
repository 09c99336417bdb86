//! What the provider's cache holds, as far as our own requests tell.

use longhaul_providers::Seconds;
use longhaul_providers::catalogue::{CacheRules, CacheStyle};

use crate::state::PromptShape;
use crate::{History, Layout, PlanContext, State};

/// A prefix that a request marks for the cache: its length in pieces, and whether it asks for the long lifetime.
pub type CacheMark = (usize, bool);

/// How long a cache entry lasts after its last use.
pub fn lifetime(rules: CacheRules, is_long: bool) -> Seconds {
    if is_long { rules.long_lifetime } else { rules.lifetime }
}

/// The longest prefix of a layout that a request could read from the cache, in pieces.
pub(crate) fn cached_pieces(context: &PlanContext, history: &History, layout: &Layout, state: &State) -> usize {
    // Where warmth is unknown, assume it: a conversation that is new to us, or whose past the harness has changed.
    let is_unknown = state.sent.as_ref().is_none_or(|sent| {
        let is_alive = sent.expires >= context.now && sent.shape == PromptShape::of(history, context.route);
        is_alive && state.fresh_cut.is_none() && !layout.starts_with(sent.pieces, sent.chain)
    });
    let assumed = (is_unknown && history.steps.len() > 1).then(|| layout.pieces_before(history.newest().items.start));
    let known = state.cache.iter().filter(|entry| entry.holds(layout, context.now)).map(|entry| entry.end);
    known.chain(assumed).max().unwrap_or(0)
}

/// By how many tokens any cache may fall short of a prompt that it holds.
pub(crate) const ROUNDING_TOKENS: u64 = 128;

/// By how many tokens this cache may fall short for no reason. Automatic caches end at fixed intervals, so they lose up
/// to one of those.
pub fn rounding_tokens(rules: CacheRules) -> u64 {
    let interval = if rules.style == CacheStyle::Prefix { rules.minimum_tokens.max(2048) } else { 0 };
    interval + ROUNDING_TOKENS
}
