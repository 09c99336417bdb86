//! A backend and its connections: reads, transactions, and telling whether anything has changed.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::backend::{Backend, Db, Erased, Intent, READ_WAIT};
use super::pool::Pool;
use super::value::Value;
use crate::Result;

const READERS: usize = 8;

/// Differs from an earlier one if another process has written since, or if this one has changed controls, added a
/// summary or an own call, or removed anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    outside: u64,
    inside: u64,
}

pub(crate) struct Database {
    pub backend: Box<dyn Backend>,
    readers: Pool,
    writers: Pool,
    /// Counts this process's share of the changes that a [`Stamp`] shows.
    changes: AtomicU64,
    /// The stamp while a transaction has the only writer, until it changes something that a stamp shows.
    transaction_stamp: Mutex<Option<Stamp>>,
}

impl Database {
    pub fn new(backend: impl Backend + 'static) -> Database {
        Database {
            readers: Pool::new(READERS),
            writers: Pool::new(backend.writers()),
            backend: Box::new(backend),
            changes: AtomicU64::new(0),
            transaction_stamp: Mutex::new(None),
        }
    }

    pub fn connections_made(&self) -> u64 {
        self.readers.connections_made() + self.writers.connections_made()
    }

    /// Only for a backend with one writer, since it takes every other connection that commits for another process.
    pub fn stamp(&self) -> Option<Stamp> {
        if let Some(stamp) = *self.transaction_stamp.lock() {
            return Some(stamp);
        }
        self.writers
            .with_connection(&*self.backend, Duration::ZERO, |db| Ok(self.stamp_of(db)))
            .ok()?
    }

    fn stamp_of(&self, writer: &mut Db) -> Option<Stamp> {
        Some(Stamp {
            outside: writer.outside_version()?,
            inside: self.changes.load(Ordering::Acquire),
        })
    }

    /// Call it inside the transaction. Until that ends, [`Database::stamp`] gives `None`.
    pub fn outdate_stamps(&self) {
        *self.transaction_stamp.lock() = None;
        self.changes.fetch_add(1, Ordering::Release);
    }

    pub fn read<T>(&self, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        self.read_within(Intent::Background.timeout(), work)
    }

    /// For reads that a client's request waits for.
    pub fn read_urgently<T>(&self, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        self.read_within(Intent::Urgent.timeout(), work)
    }

    fn read_within<T>(
        &self,
        timeout: Duration,
        work: impl FnOnce(&mut Db) -> Result<T>,
    ) -> Result<T> {
        self.readers
            .with_connection(&*self.backend, READ_WAIT, |db| {
                db.set_timeout(timeout);
                work(db)
            })
    }

    pub fn scrub(&self, erased: Erased) -> Result<()> {
        self.read_within(Intent::Exclusive.timeout(), |db| {
            self.backend.scrub(db, erased)
        })
    }

    /// Commits if `work` succeeds, and rolls back if not.
    pub fn transaction<T>(
        &self,
        intent: Intent,
        work: impl FnOnce(&mut Db) -> Result<T>,
    ) -> Result<T> {
        let asked = Instant::now();
        self.writers
            .with_connection(&*self.backend, intent.lock_wait(), |db| {
                db.set_timeout(intent.timeout());
                let outcome = db
                    .begin(intent, intent.lock_wait().saturating_sub(asked.elapsed()))
                    .and_then(|()| self.with_transaction_stamp(db, work))
                    .and_then(|done| db.script("COMMIT").map(|()| done));
                if outcome.is_err() {
                    // A connection that cannot roll back is not reusable, and the first error says more.
                    let _ = db.script("ROLLBACK");
                }
                outcome
            })
    }

    fn with_transaction_stamp<T>(
        &self,
        writer: &mut Db,
        work: impl FnOnce(&mut Db) -> Result<T>,
    ) -> Result<T> {
        struct ClearOnDrop<'a>(&'a Mutex<Option<Stamp>>);

        impl Drop for ClearOnDrop<'_> {
            fn drop(&mut self) {
                *self.0.lock() = None;
            }
        }

        let _guard = ClearOnDrop(&self.transaction_stamp);
        *self.transaction_stamp.lock() = self.stamp_of(writer);
        work(writer)
    }

    /// For one statement that a client waits for, under the condition of [`Backend::may_write`].
    pub fn write_alone(&self, sql: &str, params: &[Value]) -> Result<u64> {
        self.writers
            .with_connection(&*self.backend, Intent::Urgent.lock_wait(), |db| {
                db.set_timeout(Intent::Urgent.timeout());
                db.execute(sql, params)
            })
    }
}
