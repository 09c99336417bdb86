//! What the provider's cache holds, as far as our own requests tell.

use longhaul_providers::Seconds;
use longhaul_providers::catalogue::CacheStyle;
use serde::{Deserialize, Serialize};

use crate::state::Shape;
use crate::{History, Layout, Situation, State};

/// Enough ends to choose a cut from, and few enough to store with every step.
const MOST_ENTRIES: usize = 8;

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

/// The prefixes of one layout that a request could read from the cache.
pub(crate) struct Warmth {
    /// Lengths in pieces, ascending.
    ends: Vec<usize>,
    any_prefix: bool,
}

impl Warmth {
    /// `can_mark` says whether we may put a marker where an older entry ends.
    pub fn of(situation: &Situation, history: &History, layout: &Layout, state: &State, can_mark: bool) -> Warmth {
        let head = layout.pieces_before(history.head);
        let holds = |entry: &&CacheEntry| entry.expires >= situation.now && layout.starts_with(entry.end, entry.chain);
        let mut ends: Vec<usize> = state.cache.iter().filter(holds).map(|entry| entry.end).collect();
        // Where warmth is unknown, assume it: a conversation that is new to us, or whose past the harness has changed.
        let is_unknown = state.sent.as_ref().is_none_or(|sent| {
            let is_alive = sent.expires >= situation.now && sent.shape == Shape::of(history, situation.route);
            is_alive && state.fresh_cut.is_none() && !layout.starts_with(sent.pieces, sent.chain)
        });
        if is_unknown && history.steps.len() > 1 {
            ends.extend([head, layout.pieces_before(history.newest().items.start)]);
        }
        ends.sort_unstable();
        let last = ends.last().copied();
        ends.retain(|&end| can_mark || end <= head || Some(end) == last);
        Warmth { ends, any_prefix: situation.model.cache.style == CacheStyle::Prefix }
    }

    pub fn cold() -> Warmth {
        Warmth { ends: Vec::new(), any_prefix: false }
    }

    /// The longest cached prefix that is no longer than `pieces`.
    pub fn within(&self, pieces: usize) -> usize {
        let longest = self.ends.last().copied().unwrap_or(0);
        if self.any_prefix {
            longest.min(pieces)
        } else {
            self.ends.iter().rfind(|&&end| end <= pieces).copied().unwrap_or(0)
        }
    }
}

/// The entries after a request that wrote or renewed `marked`.
pub(crate) fn remember(known: &[CacheEntry], marked: &[CacheEntry], layout: &Layout, now: Seconds) -> Vec<CacheEntry> {
    let is_kept = |entry: &&CacheEntry| {
        entry.expires >= now
            && layout.starts_with(entry.end, entry.chain)
            && marked.iter().all(|new| new.end != entry.end)
    };
    let mut older: Vec<_> =
        known.iter().filter(is_kept).map(|entry| CacheEntry { standing: false, ..*entry }).collect();
    older.sort_by_key(|entry| entry.end);
    while older.len() > 2 && older.len() + marked.len() > MOST_ENTRIES {
        let gap = |at: &usize| layout.weight_of_first(older[at + 1].end) - layout.weight_of_first(older[at - 1].end);
        older.remove((1..older.len() - 1).min_by_key(gap).unwrap_or(0));
    }
    older.extend(marked);
    older
}
