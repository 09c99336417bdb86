//! The one way to a tenant's state. It reads its own writes, and a read that fails says so.
//!
//! Edits and controls are stored at once. All else waits in the journal for [`Records::write`], and is read from there
//! meanwhile. Memory answers in the store's place while the store's stamp shows that nothing else has changed it.

mod conversations;
mod journal;
mod learned;
mod memory;
mod past;
mod recent;
mod step;
mod steps;
mod writing;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use longhaul_providers::{Memo, MemoKey, Parsed, hash};
use longhaul_store::{ConversationId, Record, Result, Secret, Stamp, Tenant, ViewId};
use longhaul_strategies::View;
use parking_lot::Mutex;

pub use journal::Completion;
pub use learned::{Feature, Learned};
pub use memory::{Backlog, Makeshift, Memory};
pub(crate) use recent::Recent;
pub use step::{Ending, Known, KnownStep, Standing, StepState};
pub use steps::NewView;

use crate::health::{Health, Part};
use crate::host::Host;
use crate::rebuild::load_view;
use journal::Journal;

pub struct Records {
    pub tenant: String,
    host: Arc<dyn Host>,
    health: Arc<Health>,
    memory: Arc<Memory>,
    /// Starts this tenant's keys in memory.
    key: u64,
    /// The same for stored text. It changes when any has been purged, which puts all copies out of reach.
    text_key: AtomicU64,
    /// The store's epoch and generation, as last seen.
    generation: Mutex<Option<(u64, u64)>>,
    /// `None` until it has been read.
    daily_budget: Mutex<Option<Option<f64>>>,
    journal: Mutex<Journal>,
    /// Rows that are complete and wait for the store. Whoever writes holds it.
    complete_rows: Mutex<Vec<Record>>,
    /// Makes checking a cap and reserving under it one act.
    reserving: Mutex<()>,
}

impl Records {
    pub fn new(tenant: &str, host: Arc<dyn Host>, health: Arc<Health>, memory: Arc<Memory>) -> Records {
        let (generation, daily_budget, journal, complete_rows, reserving) = Default::default();
        let (tenant, key, text_key) = (tenant.to_owned(), fastrand::u64(..), fastrand::u64(..).into());
        Records {
            tenant,
            host,
            health,
            memory,
            key,
            text_key,
            generation,
            daily_budget,
            journal,
            complete_rows,
            reserving,
        }
    }

    /// For what is never in the journal. A failure shows on the health route.
    pub fn ask<T>(&self, question: impl FnOnce(&Tenant) -> Result<T>) -> Result<T> {
        self.reach(Part::Lookups, question)
    }

    fn reach<T>(&self, part: Part, work: impl FnOnce(&Tenant) -> Result<T>) -> Result<T> {
        self.health.watch(part, self.host.waiting(|| work(&self.host.tenant(&self.tenant)?)))
    }

    fn stamp(&self) -> Option<(u64, Stamp)> {
        let tenant = (!self.host.is_store_shared()).then(|| self.host.tenant(&self.tenant))?;
        Some((self.host.store_epoch(), tenant.ok()?.stamp()?))
    }

    fn text_key(&self) -> u64 {
        self.text_key.load(Ordering::Relaxed)
    }

    /// A new store has purged nothing, and memory is all that is left of the old one.
    fn note_generation(&self, generation: u64) {
        let epoch = self.host.store_epoch();
        if self.generation.lock().replace((epoch, generation)).is_some_and(|old| old.0 == epoch && old.1 != generation)
        {
            self.text_key.store(fastrand::u64(..), Ordering::Relaxed);
        }
    }

    /// A view that has been forgotten is empty.
    pub fn view(&self, id: Option<ViewId>) -> Result<Arc<View>> {
        let Some(id) = id else { return Ok(Arc::default()) };
        let key = (self.text_key(), id);
        if let Some(view) = self.memory.views.get(&key) {
            return Ok(view);
        }
        let view = Arc::new(self.ask(|tenant| load_view(tenant, id))?);
        self.memory.views.insert(key, view.clone());
        Ok(view)
    }

    /// The one for the deepest of these steps.
    pub fn makeshift(&self, prints: impl DoubleEndedIterator<Item = u64>) -> Option<Makeshift> {
        prints.rev().find_map(|print| self.memory.makeshifts.get(&(self.text_key(), print)))
    }

    pub fn set_makeshift(&self, print: u64, makeshift: Option<Makeshift>) {
        let key = (self.text_key(), print);
        match makeshift {
            Some(makeshift) => _ = self.memory.makeshifts.insert(key, makeshift),
            None => self.memory.makeshifts.remove(&key),
        }
    }

    /// The forgotten secrets that `source` holds. A store that cannot say takes them out of what reaches it later.
    pub fn secrets_in(&self, source: &[u8]) -> Option<Secret> {
        let forgotten = (!self.health.has(Part::Store)).then(|| self.ask(Tenant::forgotten))?;
        forgotten.ok()?.secrets_in(source)
    }

    /// The tenant's own, as last read.
    pub fn daily_budget(&self) -> Option<f64> {
        let known = *self.daily_budget.lock();
        known.unwrap_or_else(|| self.read_daily_budget())
    }

    fn read_daily_budget(&self) -> Option<f64> {
        let usd = self.ask(Tenant::daily_budget).ok()?;
        *self.daily_budget.lock() = Some(usd);
        usd
    }

    /// True the first time that it is asked about these words.
    pub fn is_news(&self, conversation: Option<ConversationId>, text: &str) -> bool {
        self.memory.told.insert((self.key, conversation, hash(text)), ())
    }

    /// Reads the tenant's budget again and tries whatever has failed, so that a problem ends when its cause does.
    pub fn recheck(&self) {
        self.read_daily_budget();
        if self.health.has(Part::Edits) {
            let _ = self.reach(Part::Edits, Tenant::check_writable);
        }
    }
}

impl Memo for Records {
    fn get(&self, key: &MemoKey) -> Option<Arc<Parsed>> {
        self.memory.parsed(key).get(&(self.key, *key))
    }

    fn put(&self, key: MemoKey, parsed: Arc<Parsed>) {
        self.memory.parsed(&key).insert((self.key, key), parsed);
    }
}
