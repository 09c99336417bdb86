//! What the queries need of a database.
//!
//! Queries are written in the SQL that SQLite and PostgreSQL share, with parameters as `?1`. A list of numbers is one
//! parameter, read as `IN (SELECT value FROM list(?1))`. Flags are stored as 0 and 1, and hashes and ids as signed
//! integers with the same bits.

/// The parameters of a statement.
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::ToValue::to_value(&$value)),*] };
}

/// A value's version after a change, by which a copy tells the newer: the time in `$now`, or one more than before if
/// the clock has gone back.
macro_rules! next_version {
    ($column:literal, $now:literal) => {
        concat!("CASE WHEN ", $column, " < ", $now, " THEN ", $now, " ELSE ", $column, " + 1 END")
    };
}

mod insert;
mod pool;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
pub(crate) mod sqlite;
mod value;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub(crate) use insert::Insert;
use parking_lot::Mutex;
use pool::Pool;
pub(crate) use value::{FromValue, Json, Row, ToValue, Value, storable};

use crate::archive::RecentlyArchived;
use crate::leases::Leases;
use crate::migrations::Migration;
use crate::purge::ForgottenCache;
use crate::{ConversationId, Leftover, Result, Stamp};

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

    fn timeout(self) -> Duration {
        match self {
            Intent::Urgent => URGENT_TIMEOUT,
            Intent::Background => BACKGROUND_TIMEOUT,
            Intent::Exclusive => LONG_TIMEOUT,
        }
    }
}

pub(crate) trait Backend: Send + Sync {
    fn connect(&self) -> Result<Box<dyn Connection>>;
    /// How many transactions can usefully run at once.
    fn writers(&self) -> u32;
    /// Fails if what is written now would be lost.
    fn check(&self, db: &mut Db) -> Result<()>;
    /// Upkeep that no client should wait for, run after background writes.
    fn maintain(&self, db: &mut Db) -> Result<()>;
    fn full_text(&self) -> FullText;
    /// A condition for a write that is its own transaction. It fails during an [`Intent::Exclusive`] one.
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

/// What the user has had us forget.
#[derive(Clone, Copy)]
pub(crate) enum Erased<'a> {
    Conversations(&'a [ConversationId]),
    Text,
}

/// How a database's own full-text search is spoken to. Words are letters and digits in lower case.
pub(crate) struct FullText {
    /// Gives passage `?1` the words in `?2`.
    pub insert: &'static str,
    /// The `id` and `score` of each passage that matches `?2`. A higher score is better.
    pub scores: &'static str,
    /// The ids of at most `?2` passages that match `?1`.
    pub holders: &'static str,
    /// What joins the words of a query.
    pub and: &'static str,
    pub or: &'static str,
}

pub(crate) trait Connection: Send {
    /// Returns the number of rows changed.
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64>;
    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>>;
    /// Makes them in order. Only the last may return something, and no two may touch the same row.
    fn insert(&mut self, inserts: &[Insert]) -> Result<Vec<Row>>;
    /// Runs statements that take no parameters.
    fn script(&mut self, sql: &str) -> Result<()>;
    /// How long to wait for the answer to a statement, where it comes over a network.
    fn set_timeout(&mut self, _: Duration) {}
    fn begin(&mut self, intent: Intent, patience: Duration) -> Result<()>;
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

const READERS: u32 = 8;
const READ_PATIENCE: Duration = Duration::from_secs(1);
const URGENT_TIMEOUT: Duration = Duration::from_secs(2);
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(20);
/// Migrations and purges can take long.
const LONG_TIMEOUT: Duration = Duration::from_secs(3600);

/// A backend and its connections.
pub(crate) struct Database {
    pub backend: Box<dyn Backend>,
    readers: Pool,
    writers: Pool,
    pub leases: Leases,
    pub forgotten: ForgottenCache,
    pub archived: RecentlyArchived,
    /// Counts this process's share of the changes that a [`Stamp`] shows.
    changes: AtomicU64,
    /// While a transaction of ours keeps other processes out and has changed nothing that a stamp shows.
    standing_stamp: Mutex<Option<Stamp>>,
}

impl Database {
    pub fn new(backend: impl Backend + 'static) -> Result<Database> {
        let (readers, writers) = (Pool::new(READERS)?, Pool::new(backend.writers())?);
        let (leases, forgotten, archived, changes, standing_stamp) = Default::default();
        let backend = Box::new(backend);
        Ok(Database { backend, readers, writers, leases, forgotten, archived, changes, standing_stamp })
    }

    pub fn connections_made(&self) -> u64 {
        self.readers.connections_made() + self.writers.connections_made()
    }

    /// For a backend with one writer, to which every other connection that commits is another process's.
    pub fn stamp(&self) -> Option<Stamp> {
        let standing = *self.standing_stamp.lock();
        standing.or_else(|| self.writers.lend(&*self.backend, Duration::ZERO, |db| Ok(self.stamp_of(db))).ok()?)
    }

    fn stamp_of(&self, writer: &mut Db) -> Option<Stamp> {
        Some(Stamp { outside: writer.outside_version()?, inside: self.changes.load(Ordering::Acquire) })
    }

    /// Call it inside the transaction, for the rest of which there is no stamp to be had.
    pub fn outdate_stamps(&self) {
        *self.standing_stamp.lock() = None;
        self.changes.fetch_add(1, Ordering::Release);
    }

    pub fn read<T>(&self, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        self.read_within(BACKGROUND_TIMEOUT, work)
    }

    /// For reads that a client's request waits for.
    pub fn read_urgently<T>(&self, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        self.read_within(URGENT_TIMEOUT, work)
    }

    fn read_within<T>(&self, timeout: Duration, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        self.readers.lend(&*self.backend, READ_PATIENCE, |db| {
            db.set_timeout(timeout);
            work(db)
        })
    }

    pub fn scrub(&self, erased: Erased) -> Result<()> {
        self.read_within(LONG_TIMEOUT, |db| self.backend.scrub(db, erased))
    }

    /// Commits if `work` succeeds, and rolls back if not.
    pub fn transaction<T>(&self, intent: Intent, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        let asked = Instant::now();
        self.writers.lend(&*self.backend, intent.patience(), |db| {
            db.set_timeout(intent.timeout());
            let outcome = db
                .begin(intent, intent.patience().saturating_sub(asked.elapsed()))
                .and_then(|()| self.with_standing_stamp(db, work))
                .and_then(|done| db.script("COMMIT").map(|()| done));
            if outcome.is_err() {
                // A connection that cannot roll back is not reusable, and the first error says more.
                let _ = db.script("ROLLBACK");
            }
            outcome
        })
    }

    fn with_standing_stamp<T>(&self, writer: &mut Db, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        struct Withdraw<'a>(&'a Mutex<Option<Stamp>>);

        impl Drop for Withdraw<'_> {
            fn drop(&mut self) {
                *self.0.lock() = None;
            }
        }

        let _also_on_a_panic = Withdraw(&self.standing_stamp);
        *self.standing_stamp.lock() = self.stamp_of(writer);
        work(writer)
    }

    /// For one statement that a client waits for, under the condition of [`Backend::may_write`].
    pub fn write_alone(&self, sql: &str, params: &[Value]) -> Result<u64> {
        self.writers.lend(&*self.backend, Intent::Urgent.patience(), |db| {
            db.set_timeout(URGENT_TIMEOUT);
            db.execute(sql, params)
        })
    }
}

/// `?1, ?2` and so on.
pub(crate) fn places(count: usize) -> String {
    (1..=count).map(|number| format!("?{number}")).collect::<Vec<_>>().join(", ")
}
