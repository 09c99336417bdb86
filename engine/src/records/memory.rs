//! What is kept in memory. All tenants share it, so that it is bounded however many there are.

use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use longhaul_providers::{MemoKey, Parsed, Seconds};
use longhaul_store::{ConversationId, Stamp, ViewId};
use longhaul_strategies::{State, View};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use rustc_hash::FxBuildHasher;

use super::step::{KnownStep, Standing};

const MESSAGE_BYTES: u64 = 36 << 20;
const VIEW_BYTES: u64 = 24 << 20;
const STANDING_BYTES: u64 = 12 << 20;
const STEPS: u64 = 4096;

type Recent<K, V> = Cache<K, V, FxBuildHasher>;

/// Every key starts with a tenant's.
pub struct Memory {
    pub(super) messages: Recent<(u64, MemoKey), Arc<Parsed>>,
    pub(super) steps: Recent<(u64, u64), Arc<KnownStep>>,
    pub(super) standings: Recent<(u64, ConversationId), Arc<ReadStanding>>,
    pub(super) views: Recent<(u64, ViewId), Arc<View>>,
    pub(super) makeshifts: Recent<(u64, u64), Makeshift>,
    pub(super) facts: Recent<(u64, String), ReadFact>,
    pub(super) told: Recent<(u64, Option<ConversationId>, u64), ()>,
    pub(super) waiting_rows: AtomicUsize,
    pub(super) waiting_bytes: AtomicUsize,
    pub(super) most_waiting_bytes: usize,
}

#[derive(Clone)]
pub(super) struct ReadStanding {
    pub standing: Standing,
    /// The store's epoch and stamp just before it was read.
    pub stamp: Option<(u64, Stamp)>,
    /// The hash and the length of the summary's JSON.
    pub summary_json: Option<(u64, usize)>,
}

#[derive(Clone)]
pub(super) struct ReadFact {
    pub value: Option<Arc<str>>,
    pub at: Seconds,
}

/// Edits that could not be stored, for a request that could not fit without them.
#[derive(Clone)]
pub struct Makeshift {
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

impl Memory {
    pub fn new(most_waiting_bytes: usize) -> Memory {
        let summary_bytes = |read: &Arc<ReadStanding>| read.summary_json.map_or(0, |(_, length)| length);
        Memory {
            messages: recent(MESSAGE_BYTES, |parsed: &Arc<Parsed>| 200 + parsed.bytes()),
            steps: recent(STEPS, |_| 1),
            standings: recent(STANDING_BYTES, move |read| 1000 + summary_bytes(read)),
            views: recent(VIEW_BYTES, |view: &Arc<View>| view_bytes(view)),
            makeshifts: recent(VIEW_BYTES / 2, |makeshift: &Makeshift| 1000 + view_bytes(&makeshift.view)),
            facts: recent(1024, |_| 1),
            told: recent(10_000, |_| 1),
            waiting_rows: AtomicUsize::new(0),
            waiting_bytes: AtomicUsize::new(0),
            most_waiting_bytes,
        }
    }

    pub fn backlog(&self) -> Backlog {
        Backlog { rows: self.waiting_rows.load(Ordering::Relaxed), bytes: self.waiting_bytes.load(Ordering::Relaxed) }
    }
}

fn recent<K, V>(capacity: u64, weigh: impl Fn(&V) -> usize + Send + Sync + 'static) -> Recent<K, V>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    let builder = Cache::builder().eviction_policy(EvictionPolicy::lru()).max_capacity(capacity);
    builder.weigher(move |_, value| weigh(value).try_into().unwrap_or(u32::MAX)).build_with_hasher(FxBuildHasher)
}

fn view_bytes(view: &View) -> usize {
    200 + view.bytes()
}
