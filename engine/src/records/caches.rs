//! What is kept in memory. All tenants share it, so that it is bounded however many there are.

use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use longhaul_providers::{MemoKey, Parsed, Seconds};
use longhaul_store::{ConversationId, DialoguePassage, Stamp, ViewId};
use longhaul_strategies::passages::EarlierMessage;
use longhaul_strategies::{State, View};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use rustc_hash::FxBuildHasher;

use super::step::{KnownStep, Snapshot};

const RUN_BYTES: usize = 32 << 20;
const MESSAGE_BYTES: usize = 6 << 20;
const VIEW_BYTES: usize = 24 << 20;
const SNAPSHOT_BYTES: usize = 12 << 20;
const STEPS: usize = 4096;

type Lru<K, V> = Cache<K, V, FxBuildHasher>;

/// Every key starts with a tenant's.
pub struct Caches {
    /// Parsed messages, by runs of several and one by one.
    pub(super) runs: Lru<(u64, MemoKey), Arc<Parsed>>,
    /// Those that are in a run are asked for no more, and soon go.
    pub(super) messages: Lru<(u64, MemoKey), Arc<Parsed>>,
    pub(super) steps: Lru<(u64, u64), Arc<KnownStep>>,
    pub(super) snapshots: Lru<(u64, ConversationId), Arc<CachedSnapshot>>,
    pub(super) views: Lru<(u64, ViewId), Arc<View>>,
    pub(super) emergency_views: Lru<(u64, u64), EmergencyView>,
    pub(super) earlier_dialogues: Lru<(u64, u64), Arc<EarlierDialogue>>,
    pub(super) facts: Lru<(u64, String), CachedFact>,
    pub(super) warnings: Lru<(u64, Option<ConversationId>, u64), ()>,
    pub(super) waiting_rows: AtomicUsize,
    pub(super) waiting_bytes: AtomicUsize,
    pub(super) most_waiting_bytes: usize,
}

#[derive(Clone)]
pub(super) struct CachedSnapshot {
    pub snapshot: Snapshot,
    /// The store's epoch and stamp just before it was read.
    pub stamp: Option<(u64, Stamp)>,
    /// The hash and the length of the summary's JSON.
    pub summary_json: Option<(u64, usize)>,
}

#[derive(Clone)]
pub(super) struct CachedFact {
    pub value: Option<Arc<str>>,
    pub at: Seconds,
}

/// The dialogue up to a harness's compaction, with the text of the user's messages.
pub(super) struct EarlierDialogue {
    pub spoken: Vec<DialoguePassage>,
    pub lines: Vec<EarlierMessage>,
}

impl EarlierDialogue {
    pub fn bytes(&self) -> usize {
        self.lines
            .iter()
            .map(|line| 100 + line.text.as_deref().map_or(0, str::len))
            .sum()
    }
}

/// Edits that could not be stored, for a request that could not fit without them.
#[derive(Clone)]
pub struct EmergencyView {
    pub view: Arc<View>,
    pub state: State,
}

/// What waits to be written.
#[derive(Clone, Copy)]
pub struct Backlog {
    pub rows: usize,
    /// Of request bodies.
    pub bytes: usize,
}

impl Caches {
    pub fn new(most_waiting_bytes: usize) -> Caches {
        Caches {
            runs: lru(RUN_BYTES, |run| run.bytes()),
            messages: lru(MESSAGE_BYTES, |message| message.bytes()),
            steps: lru(STEPS, |_| 1),
            snapshots: lru(SNAPSHOT_BYTES, |read| {
                1000 + read.summary_json.map_or(0, |(_, length)| length)
            }),
            views: lru(VIEW_BYTES, |view| 200 + view.bytes()),
            emergency_views: lru(VIEW_BYTES / 2, |emergency| 1200 + emergency.view.bytes()),
            earlier_dialogues: lru(VIEW_BYTES, |dialogue| dialogue.bytes()),
            facts: lru(1024, |_| 1),
            warnings: lru(10_000, |_| 1),
            waiting_rows: AtomicUsize::new(0),
            waiting_bytes: AtomicUsize::new(0),
            most_waiting_bytes,
        }
    }

    pub(super) fn parsed(&self, key: &MemoKey) -> &Lru<(u64, MemoKey), Arc<Parsed>> {
        if key.is_run() {
            &self.runs
        } else {
            &self.messages
        }
    }

    pub fn backlog(&self) -> Backlog {
        Backlog {
            rows: self.waiting_rows.load(Ordering::Relaxed),
            bytes: self.waiting_bytes.load(Ordering::Relaxed),
        }
    }
}

/// A cache that drops what was used longest ago, once all that it holds weighs more than `capacity`.
fn lru<K, V>(capacity: usize, weigh: fn(&V) -> usize) -> Lru<K, V>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    Cache::builder()
        .max_capacity(capacity as u64)
        .weigher(move |_, value| weigh(value).try_into().unwrap_or(u32::MAX))
        .eviction_policy(EvictionPolicy::lru())
        .build_with_hasher(FxBuildHasher)
}
