//! The shared backend: a PostgreSQL database that any number of replicas use.

mod address;
mod values;

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use address::Address;
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Statement};

use super::{Backend, Connection, Database, Db, Erased, FullText, Insert, Intent, Row, Value};
use crate::{Access, Leftover, Result, StoreError, migrations};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long calls fail at once after the server has gone silent, so that they do not each wait for it.
const REST_AFTER_SILENCE: Duration = Duration::from_secs(10);
/// A step's row is locked by a replica that is deciding it. To give up on that is to send another view than it does.
const ROW_PATIENCE: Duration = Duration::from_millis(1500);
/// The advisory lock that writers share, and that [`Intent::Exclusive`] takes alone.
const WRITE_LOCK: i64 = i64::from_be_bytes(*b"longhaul");

/// Drives the sockets, so that callers can block on any thread.
static SOCKETS: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).thread_name("postgres").enable_all().build()
});

pub(crate) fn open(url: &str, access: Access) -> Result<Database> {
    let database = Database::new(Postgres { address: Address::parse(url)?, silent_at: Arc::default() })?;
    if access == Access::Command {
        migrations::require_current(&database)?;
    } else if migrations::version(&database)? < migrations::LATEST {
        migrations::apply(&database)?;
    }
    Ok(database)
}

struct Postgres {
    address: Address,
    /// When the server last failed to answer in time.
    silent_at: Arc<Mutex<Option<Instant>>>,
}

impl Backend for Postgres {
    fn connect(&self) -> Result<Box<dyn Connection>> {
        if self.silent_at.lock().is_some_and(|at| at.elapsed() < REST_AFTER_SILENCE) {
            return Err(silence());
        }
        let sockets = SOCKETS.as_ref().map_err(|error| StoreError::Unreachable(error.to_string()))?;
        let _inside = sockets.enter();
        let Some(connected) = block_on(self.address.config.connect(self.address.tls.clone()), CONNECT_TIMEOUT) else {
            *self.silent_at.lock() = Some(Instant::now());
            return Err(silence());
        };
        let (client, socket) =
            connected.map_err(|error| StoreError::Unreachable(format!("{}: {}", self.address, describe(&error))))?;
        let mut handle = Handle {
            client,
            socket: sockets.spawn(socket).abort_handle(),
            statements: HashMap::new(),
            opened_at: Instant::now(),
            silent_at: self.silent_at.clone(),
            timeout: CONNECT_TIMEOUT,
        };
        // Every query has an index to use, however empty its table was when it was planned. A replica that
        // vanishes in a transaction must not keep its locks.
        handle.script(
            "SET jit = off; SET enable_seqscan = off; SET idle_in_transaction_session_timeout = '30s';
             SET client_min_messages = error",
        )?;
        Ok(Box::new(handle))
    }

    fn writers(&self) -> u32 {
        8
    }

    fn check(&self, db: &mut Db) -> Result<()> {
        match db.value::<String>("SHOW transaction_read_only", &[])?.as_deref() {
            Some("on") => Err(StoreError::Database("the database is read-only".into())),
            _ => Ok(()),
        }
    }

    fn maintain(&self, _: &mut Db) -> Result<()> {
        Ok(())
    }

    fn full_text(&self) -> FullText {
        FullText {
            insert: "INSERT INTO passage_words (rowid, words) VALUES (?1, to_tsvector('longhaul_words', ?2))",
            scores: "SELECT rowid AS id, ts_rank(words, query, 1) AS score
                     FROM passage_words, to_tsquery('longhaul_words', ?2) AS query WHERE words @@ query",
            holders: "SELECT rowid FROM passage_words WHERE words @@ to_tsquery('longhaul_words', ?1) LIMIT ?2",
            and: " & ",
            or: " | ",
        }
    }

    fn may_write(&self) -> String {
        let patience = ROW_PATIENCE.as_millis();
        format!(
            "set_config('lock_timeout', '{patience}', true) <> '' AND pg_try_advisory_xact_lock_shared({WRITE_LOCK})"
        )
    }

    fn scrub(&self, db: &mut Db, erased: Erased) -> Result<()> {
        let vacuum = "VACUUM contents, pieces, passage_words, revisions, steps, summaries, controls, conversations,
                             calls, notices";
        if let Erased::Text = erased { db.script(vacuum) } else { Ok(()) }
    }

    fn leftovers(&self) -> Result<Vec<Leftover>> {
        Ok(vec![Leftover::DatabaseServer])
    }

    fn bytes(&self, db: &mut Db) -> Result<u64> {
        Ok(db.value("SELECT pg_database_size(current_database())", &[])?.unwrap_or(0))
    }
}

struct Handle {
    client: Client,
    socket: tokio::task::AbortHandle,
    statements: HashMap<String, Statement>,
    opened_at: Instant,
    silent_at: Arc<Mutex<Option<Instant>>>,
    timeout: Duration,
}

impl Handle {
    fn wait<T>(&self, answer: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        let Some(answer) = block_on(answer, self.timeout) else {
            *self.silent_at.lock() = Some(Instant::now());
            self.socket.abort();
            return Err(silence());
        };
        answer.map_err(|error| match error.code() {
            Some(&SqlState::LOCK_NOT_AVAILABLE | &SqlState::T_R_DEADLOCK_DETECTED) => StoreError::Busy,
            None if error.is_closed() => StoreError::Unreachable(describe(&error)),
            _ => StoreError::Database(describe(&error)),
        })
    }

    fn statement(&mut self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.wait(self.client.prepare(&translate(sql)))?;
        self.statements.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    /// Selects its rows, from an array for each column, which are the parameters from `first` on.
    fn all_rows(&mut self, insert: &Insert, first: usize) -> Result<String> {
        let for_one = self.statement(&insert.for_one_row())?;
        let arrays: Vec<_> =
            (first..).zip(for_one.params()).map(|(place, kind)| format!("?{place}::{kind}[]")).collect();
        Ok(format!("SELECT * FROM unnest({})", arrays.join(", ")))
    }

    fn answer<T: ToSql + Sync>(&mut self, sql: &str, params: &[T]) -> Result<Vec<Row>> {
        let statement = self.statement(sql)?;
        self.wait(async { self.client.query(&statement, &bind(params)).await?.iter().map(values::row).collect() })
    }
}

/// Numbers parameters PostgreSQL's way, and gives lists the form that it plans best.
fn translate(sql: &str) -> String {
    let mut parts = sql.split("IN (SELECT value FROM list(");
    let first = parts.next().unwrap_or_default().to_owned();
    let rest = parts.map(|part| match part.split_once(')') {
        Some((list, after)) if after.starts_with(')') => format!("= ANY ({list}{after}"),
        _ => format!("IN (SELECT value FROM list({part}"),
    });
    rest.fold(first, |sql, part| sql + &part).replace("NOT = ANY", "<> ALL").replace('?', "$")
}

fn bind<T: ToSql + Sync>(params: &[T]) -> Vec<&(dyn ToSql + Sync)> {
    params.iter().map(|value| value as _).collect()
}

impl Connection for Handle {
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64> {
        let statement = self.statement(sql)?;
        self.wait(self.client.execute(&statement, &bind(params)))
    }

    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>> {
        self.answer(sql, params)
    }

    fn insert(&mut self, inserts: &[Insert]) -> Result<Vec<Row>> {
        if inserts.iter().all(|insert| insert.rows.is_empty()) {
            return Ok(Vec::new());
        }
        let (mut earlier, mut columns) = (Vec::new(), Vec::<Vec<&Value>>::new());
        let mut sql = String::new();
        for (number, insert @ Insert { into, ending, rows }) in inserts.iter().enumerate() {
            let mut select = self.all_rows(insert, columns.len() + 1)?;
            if number > 0 {
                // Parts of a statement run in any order, unless one reads all of another.
                earlier.push(format!("before_{number} AS ({sql} RETURNING 1)"));
                select += &format!(" WHERE (SELECT count(*) FROM before_{number}) >= 0");
            }
            sql = format!("INSERT INTO {into} {select} {ending}");
            columns.extend((0..insert.width()).map(|column| rows.iter().map(|row| &row[column]).collect()));
        }
        self.answer(&if earlier.is_empty() { sql } else { format!("WITH {} {sql}", earlier.join(", ")) }, &columns)
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.wait(self.client.batch_execute(sql))
    }

    fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    fn begin(&mut self, intent: Intent, patience: Duration) -> Result<()> {
        let lock = if intent == Intent::Exclusive { "pg_advisory_xact_lock" } else { "pg_advisory_xact_lock_shared" };
        let (for_store, for_rows) = (patience.as_millis().max(1), patience.max(ROW_PATIENCE).as_millis());
        self.script(&format!(
            "BEGIN; SELECT set_config('lock_timeout', '{for_store}', true), {lock}({WRITE_LOCK}),
                           set_config('lock_timeout', '{for_rows}', true)"
        ))
    }

    fn version(&mut self) -> Result<usize> {
        // Unlike `to_regclass`, this sees a table that another replica made while we waited for the lock.
        let exists = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'schema_version'";
        if self.query(exists, &[])?.is_empty() {
            return Ok(0);
        }
        Ok(Db::value(self, "SELECT version FROM schema_version", &[])?.unwrap_or(0))
    }

    fn migrate(&mut self, version: usize, migration: &migrations::Migration) -> Result<()> {
        let shared = migration.shared.replace(" BLOB", " BYTEA").replace(" WITHOUT ROWID", "");
        self.script(&format!("{shared}{}; UPDATE schema_version SET version = {version}", migration.postgres))
    }

    fn is_reusable(&self) -> bool {
        !self.client.is_closed() && self.silent_at.lock().is_none_or(|at| at < self.opened_at)
    }
}

fn silence() -> StoreError {
    StoreError::Unreachable("PostgreSQL does not answer".into())
}

/// Leaves out the server's detail line, which can quote a row.
fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// Waits for a future on this thread, for at most `timeout`.
fn block_on<T>(future: impl Future<Output = T>, timeout: Duration) -> Option<T> {
    struct Unpark(std::thread::Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let deadline = Instant::now() + timeout;
    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    let mut future = std::pin::pin!(tokio::task::unconstrained(future));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        std::thread::park_timeout(deadline.checked_duration_since(Instant::now())?);
    }
}
