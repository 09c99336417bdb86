//! What is kept in memory. All tenants share it, so that it is bounded however many there are.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use longhaul_providers::{MemoKey, Parsed, Seconds};
use longhaul_store::{ConversationId, Stamp, ViewId};
use longhaul_strategies::{State, View};

use super::Recent;
use super::past::EarlierDialogue;
use super::step::{KnownStep, Standing};

const RUN_BYTES: usize = 32 << 20;
const MESSAGE_BYTES: usize = 6 << 20;
const VIEW_BYTES: usize = 24 << 20;
const STANDING_BYTES: usize = 12 << 20;
const STEPS: usize = 4096;

/// Every key starts with a tenant's.
pub struct Memory {
    pub(super) runs: Recent<(u64, MemoKey), Arc<Parsed>>,
    /// Those that are in a run are asked for no more, and soon go.
    pub(super) messages: Recent<(u64, MemoKey), Arc<Parsed>>,
    pub(super) steps: Recent<(u64, u64), Arc<KnownStep>>,
    pub(super) standings: Recent<(u64, ConversationId), Arc<ReadStanding>>,
    pub(super) views: Recent<(u64, ViewId), Arc<View>>,
    pub(super) makeshifts: Recent<(u64, u64), Makeshift>,
    pub(super) earlier_dialogues: Recent<(u64, u64), Arc<EarlierDialogue>>,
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
        Memory {
            runs: Recent::new(RUN_BYTES, |run| run.bytes()),
            messages: Recent::new(MESSAGE_BYTES, |message| message.bytes()),
            steps: Recent::new(STEPS, |_| 1),
            standings: Recent::new(STANDING_BYTES, |read| 1000 + read.summary_json.map_or(0, |(_, length)| length)),
            views: Recent::new(VIEW_BYTES, |view| 200 + view.bytes()),
            makeshifts: Recent::new(VIEW_BYTES / 2, |makeshift| 1200 + makeshift.view.bytes()),
            earlier_dialogues: Recent::new(VIEW_BYTES, |dialogue| dialogue.bytes()),
            facts: Recent::new(1024, |_| 1),
            told: Recent::new(10_000, |_| 1),
            waiting_rows: AtomicUsize::new(0),
            waiting_bytes: AtomicUsize::new(0),
            most_waiting_bytes,
        }
    }

    pub(super) fn parsed(&self, key: &MemoKey) -> &Recent<(u64, MemoKey), Arc<Parsed>> {
        if key.is_run() { &self.runs } else { &self.messages }
    }

    pub fn backlog(&self) -> Backlog {
        Backlog { rows: self.waiting_rows.load(Ordering::Relaxed), bytes: self.waiting_bytes.load(Ordering::Relaxed) }
    }
}
