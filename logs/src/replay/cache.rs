//! The provider's prompt cache in a replay, by its published rules.

use std::collections::HashMap;

use longhaul_providers::catalogue::{CacheRules, CacheStyle};
use longhaul_providers::{Seconds, Usage};
use longhaul_strategies::cache::{self, CacheMark};
use longhaul_strategies::{Layout, LayoutPiece};

/// How many pieces back from a marker an entry is found. The provider looks back 20 positions, but counts a run of
/// calls or results as one, so twice as many pieces are allowed.
const LOOK_BACK_PIECES: usize = 40;

pub struct Cache {
    rules: CacheRules,
    /// The marked prefixes, by their hashes.
    entries: HashMap<u64, CacheEntry>,
    /// An automatic cache holds every prefix of the last prompt. These are their hashes.
    prefixes: Vec<u64>,
    prefixes_expire_at: Seconds,
}

struct CacheEntry {
    expires_at: Seconds,
    lifetime: Seconds,
}

impl Cache {
    pub fn new(rules: CacheRules) -> Cache {
        Cache {
            rules,
            entries: HashMap::new(),
            prefixes: Vec::new(),
            prefixes_expire_at: 0.0,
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
        let pieces = &layout.pieces;
        let total = counts[pieces.len()];
        let mut usage = Usage::default();
        let mut read = 0;
        match self.rules.style {
            _ if total < self.rules.minimum_tokens => {}
            CacheStyle::Prefix => {
                if alive_at <= self.prefixes_expire_at {
                    let pairs = self.prefixes.iter().zip(pieces);
                    read = pairs
                        .take_while(|(chain, piece)| **chain == piece.chain)
                        .count();
                }
                self.hold(pieces, false, now);
            }
            CacheStyle::Markers | CacheStyle::Breakpoints => {
                for &(end, _) in marks {
                    read = read.max(self.renew_longest(&pieces[..end], now, alive_at));
                }
                let mut written = read;
                for &(end, is_long) in marks.iter().filter(|(end, _)| *end > read) {
                    self.hold(&pieces[..end], is_long, now);
                    cache::add_unread(
                        &mut usage,
                        self.rules,
                        is_long,
                        counts[end] - counts[written],
                    );
                    written = end;
                }
            }
        }
        usage.cache_read = Some(counts[read]);
        usage.input = total - usage.prompt();
        usage
    }

    /// Caches the prefix that consists of `pieces`, at the time `at`.
    pub fn hold(&mut self, pieces: &[LayoutPiece], is_long: bool, at: Seconds) {
        let lifetime = cache::lifetime(self.rules, is_long);
        let expires_at = at + lifetime;
        if self.rules.style == CacheStyle::Prefix {
            self.prefixes = pieces.iter().map(|piece| piece.chain).collect();
            self.prefixes_expire_at = expires_at;
        } else if let Some(last) = pieces.last() {
            self.entries.insert(
                last.chain,
                CacheEntry {
                    expires_at,
                    lifetime,
                },
            );
        }
    }

    /// Renews the longest live entry within reach of a marker at the end of `pieces`. Returns its length in pieces,
    /// or zero if there is none.
    fn renew_longest(&mut self, pieces: &[LayoutPiece], now: Seconds, alive_at: Seconds) -> usize {
        for (index, piece) in pieces.iter().enumerate().rev().take(LOOK_BACK_PIECES) {
            if let Some(entry) = self.entries.get_mut(&piece.chain)
                && alive_at <= entry.expires_at
            {
                entry.expires_at = now + entry.lifetime;
                return index + 1;
            }
        }
        0
    }
}
