//! A tenant's store, with the journal and the caches in front of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use longhaul_providers::{Memo, MemoKey, Parsed, hash};
use longhaul_store::{ConversationId, NamedFile, Record, Result, Secret, Stamp, Tenant, ViewId};
use longhaul_strategies::View;
use parking_lot::Mutex;

use super::caches::{Caches, EmergencyView};
use super::journal::{Charge, Completion, Journal, body_bytes};
use crate::health::{Health, Part};
use crate::host::{Event, Host};
use crate::rebuild::load_view;

pub struct Records {
    pub tenant: String,
    pub(super) host: Arc<dyn Host>,
    pub(super) health: Arc<Health>,
    pub(super) caches: Arc<Caches>,
    /// Starts this tenant's keys in memory.
    pub(super) key: u64,
    /// The same for stored text. It changes when any has been purged, which puts all copies out of reach.
    text_key: AtomicU64,
    /// The store's epoch and generation, as last seen.
    generation: Mutex<Option<(u64, u64)>>,
    /// `None` until it has been read.
    daily_budget: Mutex<Option<Option<f64>>>,
    pub(super) journal: Mutex<Journal>,
    /// Rows that are complete and wait for the store. Whoever writes holds it.
    pub(super) complete_rows: Mutex<Vec<Record>>,
    /// Makes checking a cap and reserving under it one act.
    pub(super) reserving: Mutex<()>,
}

impl Records {
    pub fn new(
        tenant: &str,
        host: Arc<dyn Host>,
        health: Arc<Health>,
        caches: Arc<Caches>,
    ) -> Records {
        Records {
            tenant: tenant.to_owned(),
            host,
            health,
            caches,
            key: fastrand::u64(..),
            text_key: fastrand::u64(..).into(),
            generation: Mutex::default(),
            daily_budget: Mutex::default(),
            journal: Mutex::default(),
            complete_rows: Mutex::default(),
            reserving: Mutex::default(),
        }
    }

    /// For what is never in the journal. A failure shows on the health route.
    pub fn ask<T>(&self, question: impl FnOnce(&Tenant) -> Result<T>) -> Result<T> {
        self.reach(Part::Lookups, question)
    }

    pub(super) fn reach<T>(
        &self,
        part: Part,
        work: impl FnOnce(&Tenant) -> Result<T>,
    ) -> Result<T> {
        self.health.watch(
            part,
            self.host.waiting(|| work(&self.host.tenant(&self.tenant)?)),
        )
    }

    pub(super) fn stamp(&self) -> Option<(u64, Stamp)> {
        if self.host.is_store_shared() {
            return None;
        }
        let tenant = self.host.tenant(&self.tenant).ok()?;
        Some((self.host.store_epoch(), tenant.stamp()?))
    }

    pub(super) fn text_key(&self) -> u64 {
        self.text_key.load(Ordering::Relaxed)
    }

    /// A new store has purged nothing, and memory is all that is left of the old one.
    pub(super) fn note_generation(&self, generation: u64) {
        let epoch = self.host.store_epoch();
        let before = self.generation.lock().replace((epoch, generation));
        if before.is_some_and(|before| before.0 == epoch && before.1 != generation) {
            self.text_key.store(fastrand::u64(..), Ordering::Relaxed);
        }
    }

    pub(super) fn defer(&self, write: impl FnOnce(&mut Journal)) {
        write(&mut self.journal.lock());
        self.host
            .notify(Event::Backlog(self.caches.backlog().bytes));
    }

    /// Whether a request's body may wait with its row. If not, little is lost: the next has the same history.
    pub fn has_room_for_a_body(&self, bytes: usize) -> bool {
        self.caches.backlog().bytes + bytes <= self.caches.most_waiting_bytes
    }

    /// Adds a call or a notice.
    pub fn add(&self, record: Record, completion: Option<Completion>) {
        self.caches.waiting_rows.fetch_add(1, Ordering::Relaxed);
        self.caches
            .waiting_bytes
            .fetch_add(body_bytes(&record), Ordering::Relaxed);
        self.defer(|journal| {
            if let Record::Call(call, _) = &record {
                journal.charges.insert(call.id, Charge::of(call));
            }
            journal.rows.push((record, completion));
        });
    }

    /// Has the store take over files that no commit has.
    pub fn add_files(&self, holder: ConversationId, files: Vec<NamedFile>) {
        self.defer(|journal| journal.files.push((holder, files)));
    }

    /// A view that has been forgotten is empty.
    pub fn view(&self, id: Option<ViewId>) -> Result<Arc<View>> {
        let Some(id) = id else {
            return Ok(Arc::default());
        };
        let key = (self.text_key(), id);
        if let Some(view) = self.caches.views.get(&key) {
            return Ok(view);
        }
        let view = Arc::new(self.ask(|tenant| load_view(tenant, id))?);
        self.caches.views.insert(key, view.clone());
        Ok(view)
    }

    /// The one for the deepest of these steps.
    pub fn emergency_view(&self, fingerprints: &[u64]) -> Option<EmergencyView> {
        fingerprints.iter().rev().find_map(|&fingerprint| {
            self.caches
                .emergency_views
                .get(&(self.text_key(), fingerprint))
        })
    }

    pub fn set_emergency_view(&self, fingerprint: u64, emergency: Option<EmergencyView>) {
        let key = (self.text_key(), fingerprint);
        match emergency {
            Some(emergency) => self.caches.emergency_views.insert(key, emergency),
            None => self.caches.emergency_views.invalidate(&key),
        }
    }

    /// The forgotten secrets that `source` holds. A store that cannot say takes them out of what reaches it later.
    pub fn secrets_in(&self, source: &[u8]) -> Option<Secret> {
        if self.health.has(Part::Store) {
            return None;
        }
        self.ask(Tenant::forgotten).ok()?.secrets_in(source)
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
    pub fn is_first_warning(&self, conversation: Option<ConversationId>, text: &str) -> bool {
        self.caches
            .warnings
            .entry((self.key, conversation, hash(text)))
            .or_default()
            .is_fresh()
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
        self.caches.parsed(key).get(&(self.key, *key))
    }

    fn put(&self, key: MemoKey, parsed: Arc<Parsed>) {
        self.caches.parsed(&key).insert((self.key, key), parsed);
    }
}
