//! What the provider's cache holds, as far as our own requests tell.

use longhaul_providers::Seconds;
use serde::{Deserialize, Serialize};

use crate::state::Shape;
use crate::{History, Layout, PlanContext, State};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub(crate) struct CacheEntry {
    /// The prefix: its length in pieces, and its hash.
    pub end: usize,
    pub chain: u64,
    pub expires: Seconds,
    /// We mark it on every request, which keeps it alive for the next cut.
    pub standing: bool,
}

/// Without names, since every step stores several.
type Stored = (usize, u64, Seconds, u8);

impl From<Stored> for CacheEntry {
    fn from((end, chain, expires, standing): Stored) -> CacheEntry {
        CacheEntry { end, chain, expires, standing: standing > 0 }
    }
}

impl From<CacheEntry> for Stored {
    fn from(entry: CacheEntry) -> Stored {
        (entry.end, entry.chain, entry.expires, entry.standing.into())
    }
}

/// The longest prefix of a layout that a request could read from the cache, in pieces.
pub(crate) fn cached_pieces(context: &PlanContext, history: &History, layout: &Layout, state: &State) -> usize {
    // Where warmth is unknown, assume it: a conversation that is new to us, or whose past the harness has changed.
    let is_unknown = state.sent.as_ref().is_none_or(|sent| {
        let is_alive = sent.expires >= context.now && sent.shape == Shape::of(history, context.route);
        is_alive && state.fresh_cut.is_none() && !layout.starts_with(sent.pieces, sent.chain)
    });
    let assumed = (is_unknown && history.steps.len() > 1).then(|| layout.pieces_before(history.newest().items.start));
    let known = state.cache.iter().filter(|entry| entry.holds(layout, context.now)).map(|entry| entry.end);
    known.chain(assumed).max().unwrap_or(0)
}

impl State {
    /// The longest prefix that we keep in the cache for the next cut, in pieces.
    pub(crate) fn settled_pieces(&self, layout: &Layout) -> usize {
        let standing = self.cache.iter().filter(|entry| entry.standing && layout.starts_with(entry.end, entry.chain));
        standing.map(|entry| entry.end).max().unwrap_or(0)
    }

    /// We have given a part of the last prompt a longer life than the harness asked for.
    pub(crate) fn has_lengthened(&self) -> bool {
        self.long_cache || self.long_prefix && self.cache.iter().any(|entry| entry.standing)
    }
}

impl CacheEntry {
    fn holds(&self, layout: &Layout, now: Seconds) -> bool {
        self.expires >= now && layout.starts_with(self.end, self.chain)
    }
}
