//! The provider's prompt cache in a replay. It never misses at random, and it expires on time.

use std::collections::HashMap;

use longhaul_providers::catalogue::{CacheRules, CacheStyle};
use longhaul_providers::{Seconds, Usage};
use longhaul_strategies::Layout;

/// How many pieces back from a marker the provider looks for an entry.
const LOOK_BACK: usize = 20;

/// A prefix that a request marks: its length in pieces, and whether it is to be long-lived.
pub type Mark = (usize, bool);

pub struct Cache {
    rules: CacheRules,
    bytes_per_token: f64,
    /// The expiry and the lifetime of each prefix, by its hash.
    entries: HashMap<u64, (Seconds, Seconds)>,
    /// For a cache of every prefix: the last prompt's hashes, and when they expire.
    last: (Vec<u64>, Seconds),
}

impl Cache {
    pub fn new(rules: CacheRules, bytes_per_token: f64) -> Cache {
        Cache { rules, bytes_per_token, entries: HashMap::new(), last: Default::default() }
    }

    /// The prompt side of a call's usage. `marks` are in order.
    pub fn serve(&mut self, layout: &Layout, marks: &[Mark], now: Seconds) -> Usage {
        let (pieces, bytes_per_token) = (&layout.pieces, self.bytes_per_token);
        let tokens =
            |end: usize| (pieces[..end].last().map_or(0, |piece| piece.weight_through) as f64 / bytes_per_token) as u64;
        let mut usage = Usage::default();
        let read = match self.rules.style {
            _ if tokens(pieces.len()) < self.rules.minimum_tokens => 0,
            CacheStyle::Prefix => {
                let prompt = pieces.iter().map(|piece| piece.chain).collect();
                let (earlier, expires) = std::mem::replace(&mut self.last, (prompt, now + self.rules.lifetime));
                earlier.iter().zip(pieces).take_while(|(chain, piece)| **chain == piece.chain && now <= expires).count()
            }
            CacheStyle::Markers | CacheStyle::Breakpoints => {
                let read = marks.iter().filter_map(|&(end, _)| self.renew_nearest(layout, end, now)).max().unwrap_or(0);
                let mut written = read;
                for &(end, is_long) in marks.iter().filter(|(end, _)| *end > read) {
                    let lifetime = if is_long { self.rules.long_lifetime } else { self.rules.lifetime };
                    self.entries.insert(pieces[end - 1].chain, (now + lifetime, lifetime));
                    *if is_long { &mut usage.cache_write_long } else { &mut usage.cache_write } +=
                        tokens(end) - tokens(written);
                    written = end;
                }
                read
            }
        };
        usage.cache_read = Some(tokens(read));
        usage.input = tokens(pieces.len()) - usage.prompt();
        usage
    }

    /// Finds the longest live entry within reach of a marker. A run of calls or results counts as one position, so a
    /// step with many of them still reaches the step before.
    fn renew_nearest(&mut self, layout: &Layout, marker: usize, now: Seconds) -> Option<usize> {
        (1..=marker).rev().take(LOOK_BACK * 2).find(|end| {
            let entry = self.entries.get_mut(&layout.pieces[end - 1].chain).filter(|(expires, _)| now <= *expires);
            entry.map(|(expires, lifetime)| *expires = now + *lifetime).is_some()
        })
    }
}
