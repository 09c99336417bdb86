use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::{Backend, Db};
use crate::{Result, StoreError};

/// A bounded set of connections, each opened when first needed.
pub(super) struct Pool {
    /// The free places. Those with an open connection come last, and so are taken first.
    places: Mutex<Vec<Option<Box<Db>>>>,
    freed: Condvar,
}

/// Gives its place back when dropped, even by a panic.
struct Lease<'a> {
    pool: &'a Pool,
    connection: Option<Box<Db>>,
}

impl Pool {
    pub fn new(size: usize) -> Pool {
        Pool { places: Mutex::new((0..size).map(|_| None).collect()), freed: Condvar::new() }
    }

    pub fn lend<T>(
        &self,
        backend: &dyn Backend,
        patience: Duration,
        work: impl FnOnce(&mut Db) -> Result<T>,
    ) -> Result<T> {
        let mut lease = self.lease(Instant::now() + patience)?;
        let mut connection = match lease.connection.take().filter(|connection| connection.is_reusable()) {
            Some(connection) => connection,
            None => backend.connect()?,
        };
        let outcome = work(&mut *connection);
        lease.connection = connection.is_reusable().then_some(connection);
        outcome
    }

    fn lease(&self, deadline: Instant) -> Result<Lease<'_>> {
        let mut places = self.places.lock();
        self.freed.wait_while_until(&mut places, |places| places.is_empty(), deadline);
        places.pop().map(|connection| Lease { pool: self, connection }).ok_or(StoreError::Busy)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let mut places = self.pool.places.lock();
        match self.connection.take() {
            Some(connection) => places.push(Some(connection)),
            None => places.insert(0, None),
        }
        self.pool.freed.notify_one();
    }
}
