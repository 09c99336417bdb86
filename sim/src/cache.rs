//! The prompt cache.

use std::collections::HashMap;

use crate::prompt::hash;
use crate::{Caching, Lifetime, Profile, SeenPrompt, SimApi, SimRole, SimUsage, Unit, UnitContent};

const LOOK_BACK: usize = 20;

#[derive(Default)]
pub struct SimCache {
    entries: HashMap<u64, SimCacheEntry>,
}

#[derive(Clone, Copy)]
struct SimCacheEntry {
    used: u64,
    seconds: u64,
}

/// The prompt up to and including one unit.
struct Prefix<'a> {
    key: u64,
    tokens: u64,
    unit: &'a Unit,
}

impl SimCache {
    /// Reads and writes the cache as a request at `now` does, and says how its prompt is billed.
    pub fn serve(
        &mut self,
        api: SimApi,
        prompt: &SeenPrompt,
        profile: &Profile,
        now: u64,
    ) -> SimUsage {
        self.entries
            .retain(|_, entry| now <= entry.used + entry.seconds);
        let prefixes = prefixes(api, prompt, profile);
        let cacheable =
            &prefixes[prefixes.partition_point(|prefix| prefix.tokens < profile.min_cached)..];
        let mut usage = match profile.caching {
            Caching::Markers => {
                self.at_markers(cacheable, &behind_markers(cacheable), [300, 3600], now)
            }
            Caching::Breakpoints => {
                self.at_markers(cacheable, &group_ends(cacheable), [1800, 43_200], now)
            }
            Caching::Prefix { seconds } => self.by_prefix(cacheable, seconds, now),
        };
        let total: u64 = prompt
            .units
            .iter()
            .map(|unit| unit.tokens(profile.bytes_per_token))
            .sum();
        usage.input = total - usage.prompt();
        usage
    }

    fn by_prefix(&mut self, prefixes: &[Prefix], seconds: u64, now: u64) -> SimUsage {
        let mut read = 0;
        for prefix in prefixes {
            if self
                .entries
                .insert(prefix.key, SimCacheEntry { used: now, seconds })
                .is_some()
            {
                read = prefix.tokens;
            }
        }
        SimUsage {
            cache_read: read / 128 * 128,
            ..SimUsage::default()
        }
    }

    fn at_markers(
        &mut self,
        prefixes: &[Prefix],
        tried: &[usize],
        [short, long]: [u64; 2],
        now: u64,
    ) -> SimUsage {
        let mut usage = SimUsage::default();
        if let Some(&hit) = tried
            .iter()
            .filter(|&&index| self.entries.contains_key(&prefixes[index].key))
            .max()
        {
            usage.cache_read = prefixes[hit].tokens;
            self.entries
                .entry(prefixes[hit].key)
                .and_modify(|entry| entry.used = now);
        }
        for prefix in prefixes {
            let written = prefix.tokens.saturating_sub(usage.prompt());
            let (seconds, billed) = match prefix.unit.marker {
                Some(Lifetime::Short) => (short, &mut usage.cache_write),
                Some(Lifetime::Long) => (long, &mut usage.cache_write_long),
                None => continue,
            };
            *billed += written;
            self.entries
                .entry(prefix.key)
                .or_insert(SimCacheEntry { used: now, seconds })
                .used = now;
        }
        usage
    }
}

fn prefixes<'a>(api: SimApi, prompt: &'a SeenPrompt, profile: &Profile) -> Vec<Prefix<'a>> {
    let mut key = hash(&(api, &prompt.model));
    let mut tokens = 0;
    let is_instructions =
        |unit: &Unit| unit.message.is_none() && matches!(unit.content, UnitContent::Text(_));
    let cached = prompt
        .units
        .iter()
        .filter(|unit| !(profile.instructions_last && is_instructions(unit)));
    cached
        .map(|unit| {
            // At Anthropic a change of settings spares the tools and the system prompt.
            let settings = if api == SimApi::Anthropic && unit.message.is_none() {
                0
            } else {
                prompt.settings
            };
            key = hash(&[key, unit.hash, settings]);
            tokens += unit.tokens(profile.bytes_per_token);
            Prefix { key, tokens, unit }
        })
        .collect()
}

fn marked<'a>(prefixes: &'a [Prefix]) -> impl Iterator<Item = usize> + 'a {
    (0..prefixes.len()).filter(|&index| prefixes[index].unit.marker.is_some())
}

/// Twenty positions back from each marker, where a run of calls or of results is one position.
fn behind_markers(prefixes: &[Prefix]) -> Vec<usize> {
    let same_run = |a: &Prefix, b: &Prefix| {
        matches!(
            (&a.unit.content, &b.unit.content),
            (UnitContent::Call(_), UnitContent::Call(_))
                | (UnitContent::Result { .. }, UnitContent::Result { .. })
        )
    };
    let behind = |marker: usize| {
        let reach: usize = prefixes[..=marker]
            .chunk_by(same_run)
            .rev()
            .take(LOOK_BACK)
            .map(<[_]>::len)
            .sum();
        marker + 1 - reach..=marker
    };
    marked(prefixes).flat_map(behind).collect()
}

/// The breakpoints, the newest ends of user or tool groups, and the end of the leading developer group.
fn group_ends(prefixes: &[Prefix]) -> Vec<usize> {
    let place = |index: usize| {
        prefixes.get(index).map(|Prefix { unit, .. }| {
            (
                unit.role,
                if unit.role == SimRole::User {
                    unit.message
                } else {
                    None
                },
            )
        })
    };
    let is_end = |&index: &usize| {
        prefixes[index].unit.role != SimRole::Assistant && place(index) != place(index + 1)
    };
    let leading = prefixes
        .iter()
        .take_while(|prefix| prefix.unit.role == SimRole::System)
        .count()
        .checked_sub(1);
    (0..prefixes.len())
        .rev()
        .filter(is_end)
        .take(LOOK_BACK + 1)
        .chain(leading)
        .chain(marked(prefixes))
        .collect()
}
