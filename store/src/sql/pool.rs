//! A bounded set of connections.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::{Backend, Db};
use crate::{Result, StoreError};

pub(super) struct Pool {
    places: r2d2::Pool<Places>,
    connections_made: AtomicU64,
}

/// A place is filled by its first user, who thus hears at once why a database cannot be reached.
struct Places;

impl r2d2::ManageConnection for Places {
    type Connection = Option<Box<Db>>;
    type Error = Infallible;

    fn connect(&self) -> Result<Self::Connection, Infallible> {
        Ok(None)
    }

    fn is_valid(&self, _: &mut Self::Connection) -> Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, place: &mut Self::Connection) -> bool {
        place.take_if(|connection| !connection.is_reusable());
        false
    }
}

impl Pool {
    pub fn new(size: u32) -> Result<Pool> {
        let builder = r2d2::Pool::builder().max_size(size).idle_timeout(None).max_lifetime(None);
        let places = builder.build(Places).map_err(|error| StoreError::Database(error.to_string()))?;
        Ok(Pool { places, connections_made: AtomicU64::new(0) })
    }

    pub fn connections_made(&self) -> u64 {
        self.connections_made.load(Ordering::Relaxed)
    }

    pub fn lend<T>(
        &self,
        backend: &dyn Backend,
        patience: Duration,
        work: impl FnOnce(&mut Db) -> Result<T>,
    ) -> Result<T> {
        let mut place = self.places.get_timeout(patience).map_err(|_| StoreError::Busy)?;
        let connection = place.take().filter(|connection| connection.is_reusable());
        self.connections_made.fetch_add(connection.is_none().into(), Ordering::Relaxed);
        let mut connection = connection.map_or_else(|| backend.connect(), Ok)?;
        let outcome = work(&mut *connection);
        *place = Some(connection);
        outcome
    }
}
