//! The provider's prompt cache in a replay, by its published rules.

use std::collections::HashMap;

use longhaul_providers::catalogue::{CacheRules, CacheStyle};
use longhaul_providers::{Seconds, Usage};
use longhaul_strategies::cache::{self, CacheMark};
use longhaul_strategies::{Layout, LayoutPiece};

/// How many pieces back from a marker the provider looks for an entry.
const LOOK_BACK: usize = 20;

pub struct Cache {
    rules: CacheRules,
    /// The expiry and the lifetime of each prefix, by its hash.
    entries: HashMap<u64, (Seconds, Seconds)>,
    /// For a cache of every prefix: the last prompt's hashes, and when they expire.
    last: (Vec<u64>, Seconds),
}

impl Cache {
    pub fn new(rules: CacheRules) -> Cache {
        Cache {
            rules,
            entries: HashMap::new(),
            last: Default::default(),
        }
    }

    /// The prompt side of a call's usage. `counts` has the tokens of each prefix, and `marks` are in order. An entry
    /// serves if it was alive at `alive_at`.
    pub fn serve(
        &mut self,
        layout: &Layout,
        counts: &[u64],
        marks: &[CacheMark],
        now: Seconds,
        alive_at: Seconds,
    ) -> Usage {
        let (pieces, tokens) = (&layout.pieces, |end: usize| counts[end]);
        let mut usage = Usage::default();
        let read = match self.rules.style {
            _ if tokens(pieces.len()) < self.rules.minimum_tokens => 0,
            CacheStyle::Prefix => {
                let prompt = pieces.iter().map(|piece| piece.chain).collect();
                let (earlier, expires) =
                    std::mem::replace(&mut self.last, (prompt, now + self.rules.lifetime));
                earlier
                    .iter()
                    .zip(pieces)
                    .take_while(|(chain, piece)| **chain == piece.chain && alive_at <= expires)
                    .count()
            }
            CacheStyle::Markers | CacheStyle::Breakpoints => {
                let read = marks
                    .iter()
                    .filter_map(|&(end, _)| self.renew_nearest(layout, end, now, alive_at))
                    .max()
                    .unwrap_or(0);
                let mut written = read;
                for &(end, is_long) in marks.iter().filter(|(end, _)| *end > read) {
                    let lifetime = cache::lifetime(self.rules, is_long);
                    self.entries
                        .insert(pieces[end - 1].chain, (now + lifetime, lifetime));
                    *if is_long {
                        &mut usage.cache_write_long
                    } else {
                        &mut usage.cache_write
                    } += tokens(end) - tokens(written);
                    written = end;
                }
                read
            }
        };
        usage.cache_read = Some(tokens(read));
        usage.input = tokens(pieces.len()) - usage.prompt();
        usage
    }

    /// Requests that the engine did not see have brought the cache up to the end of `pieces`, at the time `at`.
    pub fn hold(&mut self, pieces: &[LayoutPiece], is_long: bool, at: Seconds) {
        let lifetime = cache::lifetime(self.rules, is_long);
        if self.rules.style == CacheStyle::Prefix {
            self.last = (
                pieces.iter().map(|piece| piece.chain).collect(),
                at + lifetime,
            );
        } else if let Some(last) = pieces.last() {
            self.entries.insert(last.chain, (at + lifetime, lifetime));
        }
    }

    /// Finds the longest live entry within reach of a marker. A run of calls or results counts as one position, so a
    /// step with many of them still reaches the step before.
    fn renew_nearest(
        &mut self,
        layout: &Layout,
        marker: usize,
        now: Seconds,
        alive_at: Seconds,
    ) -> Option<usize> {
        (1..=marker).rev().take(LOOK_BACK * 2).find(|end| {
            let entry = self
                .entries
                .get_mut(&layout.pieces[end - 1].chain)
                .filter(|(expires, _)| alive_at <= *expires);
            entry
                .map(|(expires, lifetime)| *expires = now + *lifetime)
                .is_some()
        })
    }
}
