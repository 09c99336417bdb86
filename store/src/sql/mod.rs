//! What the queries need of a database.
//!
//! Queries are written in the SQL that SQLite and PostgreSQL share, with parameters as `?1`. A list of numbers is one
//! parameter, read as `IN (SELECT value FROM list(?1))`. Flags are stored as 0 and 1, and hashes and ids as signed
//! integers with the same bits.

/// The parameters of a statement.
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::ToValue::to_value(&$value)),*] };
}

mod pool;
pub(crate) mod sqlite;
mod value;

use std::time::{Duration, Instant};

use pool::Pool;
pub(crate) use value::{FromValue, Json, Row, ToValue, Value};

use crate::Result;

/// How a transaction waits, and whom it keeps out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    /// A client is waiting, so give up soon.
    Urgent,
    Background,
    /// Deletes or rewrites what other writers take for granted, so none may run beside it.
    Exclusive,
}

impl Intent {
    fn patience(self) -> Duration {
        Duration::from_millis(if self == Intent::Urgent { 250 } else { 5000 })
    }
}

pub(crate) trait Backend: Send + Sync {
    fn connect(&self) -> Result<Box<dyn Connection>>;
    /// How many transactions can usefully run at once.
    fn writers(&self) -> usize;
    /// Fails if what is written now would be lost.
    fn check(&self, db: &mut Db) -> Result<()>;
    /// Upkeep that no client should wait for, run after background writes.
    fn maintain(&self, db: &mut Db) -> Result<()>;
}

pub(crate) trait Connection: Send {
    /// Returns the number of rows changed.
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64>;
    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>>;
    /// Runs statements that take no parameters.
    fn script(&mut self, sql: &str) -> Result<()>;
    fn begin(&mut self, intent: Intent, patience: Duration) -> Result<()>;
    /// The number of migrations applied.
    fn version(&mut self) -> Result<usize>;
    fn migrate(&mut self, version: usize, sql: &str) -> Result<()>;
    /// Whether the next user may have this connection.
    fn is_reusable(&self) -> bool;
}

pub(crate) type Db = dyn Connection;

impl Db {
    pub fn rows<T>(&mut self, sql: &str, params: &[Value], read: impl Fn(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        self.query(sql, params)?.iter_mut().map(read).collect()
    }

    pub fn row<T>(&mut self, sql: &str, params: &[Value], read: impl Fn(&mut Row) -> Result<T>) -> Result<Option<T>> {
        self.query(sql, params)?.first_mut().map(read).transpose()
    }

    /// The first column of every row.
    pub fn column<T: FromValue>(&mut self, sql: &str, params: &[Value]) -> Result<Vec<T>> {
        self.rows(sql, params, Row::take)
    }

    /// The first column of the first row, unless it is null.
    pub fn value<T: FromValue>(&mut self, sql: &str, params: &[Value]) -> Result<Option<T>> {
        Ok(self.row(sql, params, Row::take)?.flatten())
    }
}

const READERS: usize = 8;
const READ_PATIENCE: Duration = Duration::from_secs(1);

/// A backend and its connections.
pub(crate) struct Database {
    pub backend: Box<dyn Backend>,
    readers: Pool,
    writers: Pool,
}

impl Database {
    pub fn new(backend: impl Backend + 'static) -> Database {
        Database { readers: Pool::new(READERS), writers: Pool::new(backend.writers()), backend: Box::new(backend) }
    }

    pub fn read<T>(&self, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        self.readers.lend(&*self.backend, READ_PATIENCE, work)
    }

    /// Commits if `work` succeeds, and rolls back if not.
    pub fn transaction<T>(&self, intent: Intent, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        let asked = Instant::now();
        self.writers.lend(&*self.backend, intent.patience(), |db| {
            let outcome = db
                .begin(intent, intent.patience().saturating_sub(asked.elapsed()))
                .and_then(|()| work(db))
                .and_then(|done| db.script("COMMIT").map(|()| done));
            if outcome.is_err() {
                // A connection that cannot roll back is not reusable, and the first error says more.
                let _ = db.script("ROLLBACK");
            }
            outcome
        })
    }
}

/// `?1, ?2` and so on.
pub(crate) fn places(count: usize) -> String {
    (1..=count).map(|number| format!("?{number}")).collect::<Vec<_>>().join(", ")
}
