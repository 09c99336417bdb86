//! The rules of the providers' prompt caches that the planner, the replay and the import all go by.

use longhaul_providers::catalogue::{CacheRules, CacheStyle};
use longhaul_providers::{Seconds, Usage};

/// A prefix that a request marks for the cache: its length in pieces, and whether it asks for the long lifetime.
pub type CacheMark = (usize, bool);

/// How long a cache entry lasts after its last use.
pub fn lifetime(rules: CacheRules, is_long: bool) -> Seconds {
    if is_long {
        rules.long_lifetime
    } else {
        rules.lifetime
    }
}

/// By how many tokens any cache may fall short of a prompt that it holds.
pub(crate) const ROUNDING_TOKENS: u64 = 128;

/// By how many tokens this cache may fall short for no reason. Automatic caches end at fixed intervals, so they lose up
/// to one of those.
pub fn rounding_tokens(rules: CacheRules) -> u64 {
    let interval = if rules.style == CacheStyle::Prefix {
        rules.minimum_tokens.max(2048)
    } else {
        0
    };
    interval + ROUNDING_TOKENS
}

/// Adds prompt tokens that the cache did not serve. An automatic cache bills them as plain input,
/// and any other as a write.
pub fn add_unread(usage: &mut Usage, rules: CacheRules, is_long: bool, tokens: u64) {
    if rules.style == CacheStyle::Prefix {
        usage.input += tokens;
    } else if is_long {
        usage.cache_write_long += tokens;
    } else {
        usage.cache_write += tokens;
    }
}
