//! What each database must provide.

use std::path::PathBuf;
use std::time::Duration;

use super::dialect::Dialect;
use super::insert::Insert;
use super::value::{FromValue, Row, Value};
use crate::Result;

/// How long a read waits for a connection or a lock.
pub(super) const READ_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// May create the store, upgrade it after a backup, and set a corrupt one aside.
    Serve,
    /// Needs a store of this version.
    Command,
}

/// A place that may still hold what was forgotten, and that is not ours to change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leftover {
    /// A corrupt store that was set aside.
    SetAside(PathBuf),
    /// PostgreSQL's free space, write-ahead log and backups.
    DatabaseServer,
}

/// SQL for both backends, followed by each one's own.
pub(crate) struct Migration {
    pub shared: &'static str,
    pub sqlite: &'static str,
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    pub postgres: &'static str,
}

/// How long a transaction waits, and which other writers it shuts out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    /// A client is waiting, so give up soon.
    Urgent,
    Background,
    /// Deletes or rewrites what other writers take for granted, so none may run beside it.
    Exclusive,
}

impl Intent {
    /// How long to wait for a connection and for the write lock, together.
    pub(super) fn lock_wait(self) -> Duration {
        Duration::from_millis(if self == Intent::Urgent { 250 } else { 5000 })
    }

    /// How long to wait for the answer to one statement. Migrations and purges can take long.
    pub(super) fn timeout(self) -> Duration {
        Duration::from_secs(match self {
            Intent::Urgent => 2,
            Intent::Background => 20,
            Intent::Exclusive => 3600,
        })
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
    fn dialect(&self) -> Dialect;
    /// An SQL condition for a write outside a transaction. It is false during an [`Intent::Exclusive`] one.
    fn may_write(&self) -> String {
        "TRUE".to_owned()
    }
    /// Removes the traces of what was erased as far as it can, and the backups that may hold it.
    fn scrub(&self, db: &mut Db, erased: Erased) -> Result<()>;
    /// The places that [`Backend::scrub`] cannot reach.
    fn leftovers(&self) -> Result<Vec<Leftover>>;
    /// The copies that it made before upgrades.
    fn backups(&self) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }
    /// The room that the database takes on its disk.
    fn bytes(&self, db: &mut Db) -> Result<u64>;
}

/// What the user has told us to forget.
#[derive(Clone, Copy)]
pub(crate) enum Erased<'a> {
    Conversations(&'a [u64]),
    Text,
}

pub(crate) trait Connection: Send {
    /// Returns the number of rows changed.
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64>;
    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>>;
    /// Runs the inserts in order. Only the last may return something, and no two may touch the same row.
    fn insert(&mut self, inserts: &[Insert]) -> Result<Vec<Row>>;
    /// Runs statements that take no parameters.
    fn script(&mut self, sql: &str) -> Result<()>;
    /// How long to wait for the answer to a statement, where it comes over a network.
    fn set_timeout(&mut self, _: Duration) {}
    fn begin(&mut self, intent: Intent, lock_wait: Duration) -> Result<()>;
    /// The number of migrations applied.
    fn version(&mut self) -> Result<usize>;
    fn migrate(&mut self, version: usize, migration: &Migration) -> Result<()>;
    /// A number that changes whenever another connection commits, if the database has one.
    fn outside_version(&mut self) -> Option<u64> {
        None
    }
    /// Whether the next user may have this connection.
    fn is_reusable(&self) -> bool;
}

pub(crate) type Db = dyn Connection;

impl Db {
    pub fn rows<T>(
        &mut self,
        sql: &str,
        params: &[Value],
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.query(sql, params)?.iter_mut().map(read).collect()
    }

    pub fn row<T>(
        &mut self,
        sql: &str,
        params: &[Value],
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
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
