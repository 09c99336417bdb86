//! A bounded set of connections.
//!
//! The caller's own thread connects, so it learns at once why a database cannot be reached. A pool that connects in the
//! background, such as r2d2, would make each request wait out its whole timeout during an outage.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::backend::{Backend, Db};
use crate::{Result, StoreError};

pub(super) struct Pool {
    /// The free slots, `None` where one has no connection. The last is used first, so few are opened.
    free: Mutex<Vec<Option<Box<Db>>>>,
    freed: Condvar,
    connections_made: AtomicU64,
}

/// Goes back to its pool when it is dropped.
struct Slot<'a> {
    pool: &'a Pool,
    connection: Option<Box<Db>>,
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let connection = self
            .connection
            .take()
            .filter(|connection| connection.is_reusable());
        self.pool.free.lock().push(connection);
        self.pool.freed.notify_one();
    }
}

impl Pool {
    pub fn new(size: usize) -> Pool {
        let free = (0..size).map(|_| None).collect();
        Pool {
            free: Mutex::new(free),
            freed: Condvar::new(),
            connections_made: AtomicU64::new(0),
        }
    }

    pub fn connections_made(&self) -> u64 {
        self.connections_made.load(Ordering::Relaxed)
    }

    /// Fails as busy if no slot is free within `wait`. If `work` panics, its connection is closed.
    pub fn with_connection<T>(
        &self,
        backend: &dyn Backend,
        wait: Duration,
        work: impl FnOnce(&mut Db) -> Result<T>,
    ) -> Result<T> {
        let mut slot = self.take_slot(wait)?;
        let mut connection = match slot.connection.take() {
            Some(connection) if connection.is_reusable() => connection,
            _ => {
                self.connections_made.fetch_add(1, Ordering::Relaxed);
                backend.connect()?
            }
        };
        let outcome = work(&mut *connection);
        slot.connection = Some(connection);
        outcome
    }

    fn take_slot(&self, wait: Duration) -> Result<Slot<'_>> {
        let mut free = self.free.lock();
        self.freed
            .wait_while_for(&mut free, |free| free.is_empty(), wait);
        let connection = free.pop().ok_or(StoreError::Busy)?;
        Ok(Slot {
            pool: self,
            connection,
        })
    }
}
