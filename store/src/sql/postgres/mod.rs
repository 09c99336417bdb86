//! The shared backend: a PostgreSQL database that any number of replicas use.

mod address;
mod errors;
mod values;

use std::collections::HashMap;

use std::sync::{Arc, LazyLock};

use std::time::{Duration, Instant};

use address::Address;
use errors::describe;
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Statement};

use super::backend::{Backend, Connection, Migration};
use super::{
    Access, Database, Db, Dialect, Erased, Insert, Intent, Leftover, Row, Value, migrations,
};
use crate::{Result, StoreError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long calls fail at once after the server has gone silent, so that they do not each wait for it.
const FAIL_FAST_PERIOD: Duration = Duration::from_secs(10);
/// A replica locks a step's row while it decides the view. Another that gave up too soon would send a different view.
const ROW_LOCK_WAIT: Duration = Duration::from_millis(1500);
/// The advisory lock that writers share, and that [`Intent::Exclusive`] takes alone.
const WRITE_LOCK: i64 = i64::from_be_bytes(*b"longhaul");

/// Drives the sockets, so that callers can block on any thread.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("postgres")
        .enable_all()
        .build()
});

pub(crate) fn open(url: &str, access: Access) -> Result<Database> {
    let database = Database::new(Postgres {
        address: Address::parse(url)?,
        timed_out_at: Arc::default(),
    });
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
    timed_out_at: Arc<Mutex<Option<Instant>>>,
}

impl Backend for Postgres {
    fn connect(&self) -> Result<Box<dyn Connection>> {
        if self
            .timed_out_at
            .lock()
            .is_some_and(|at| at.elapsed() < FAIL_FAST_PERIOD)
        {
            return Err(timed_out());
        }
        let runtime = RUNTIME
            .as_ref()
            .map_err(|error| StoreError::Unreachable(error.to_string()))?;
        let connecting = self.address.config.connect(self.address.tls.clone());
        let Some(connected) = block_on(runtime, CONNECT_TIMEOUT, connecting) else {
            *self.timed_out_at.lock() = Some(Instant::now());
            return Err(timed_out());
        };
        let (client, socket) = connected.map_err(|error| {
            StoreError::Unreachable(format!("{}: {}", self.address, describe(&error)))
        })?;
        let mut connection = PostgresConnection {
            client,
            runtime,
            socket: runtime.spawn(socket).abort_handle(),
            statements: HashMap::new(),
            opened_at: Instant::now(),
            timed_out_at: self.timed_out_at.clone(),
            timeout: CONNECT_TIMEOUT,
        };
        // Every query has an index to use, however empty its table was when it was planned. A replica that
        // vanishes in a transaction must not keep its locks.
        connection.script(
            "SET jit = off; SET enable_seqscan = off; SET idle_in_transaction_session_timeout = '30s';
             SET client_min_messages = error",
        )?;
        Ok(Box::new(connection))
    }

    fn writers(&self) -> usize {
        8
    }

    fn check(&self, db: &mut Db) -> Result<()> {
        match db
            .value::<String>("SHOW transaction_read_only", &[])?
            .as_deref()
        {
            Some("on") => Err(StoreError::Database("the database is read-only".into())),
            _ => Ok(()),
        }
    }

    fn maintain(&self, _: &mut Db) -> Result<()> {
        Ok(())
    }

    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn may_write(&self) -> String {
        let lock_wait = ROW_LOCK_WAIT.as_millis();
        format!(
            "set_config('lock_timeout', '{lock_wait}', true) <> '' AND pg_try_advisory_xact_lock_shared({WRITE_LOCK})"
        )
    }

    fn scrub(&self, db: &mut Db, erased: Erased) -> Result<()> {
        let vacuum = "VACUUM contents, pieces, passage_words, revisions, steps, summaries, controls, conversations,
                             calls, notices";
        if let Erased::Text = erased {
            db.script(vacuum)
        } else {
            Ok(())
        }
    }

    fn leftovers(&self) -> Result<Vec<Leftover>> {
        Ok(vec![Leftover::DatabaseServer])
    }

    fn bytes(&self, db: &mut Db) -> Result<u64> {
        Ok(db
            .value("SELECT pg_database_size(current_database())", &[])?
            .unwrap_or(0))
    }
}

struct PostgresConnection {
    client: Client,
    runtime: &'static Runtime,
    socket: tokio::task::AbortHandle,
    statements: HashMap<String, Statement>,
    opened_at: Instant,
    timed_out_at: Arc<Mutex<Option<Instant>>>,
    timeout: Duration,
}

impl PostgresConnection {
    fn wait<T>(&self, answer: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        let Some(answer) = block_on(self.runtime, self.timeout, answer) else {
            *self.timed_out_at.lock() = Some(Instant::now());
            self.socket.abort();
            return Err(timed_out());
        };
        answer.map_err(|error| match error.code() {
            Some(&SqlState::LOCK_NOT_AVAILABLE | &SqlState::T_R_DEADLOCK_DETECTED) => {
                StoreError::Busy
            }
            None if error.is_closed() => StoreError::Unreachable(describe(&error)),
            _ => StoreError::Database(describe(&error)),
        })
    }

    fn statement(&mut self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.wait(self.client.prepare(sql))?;
        self.statements.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    /// Selects its rows, from an array for each column, which are the parameters from `first` on.
    fn all_rows(&mut self, insert: &Insert, first: usize) -> Result<String> {
        let for_one = self.statement(&insert.for_one_row())?;
        let arrays: Vec<_> = (first..)
            .zip(for_one.params())
            .map(|(place, kind)| format!("${place}::{kind}[]"))
            .collect();
        Ok(format!("SELECT * FROM unnest({})", arrays.join(", ")))
    }

    fn fetch<T: ToSql + Sync>(&mut self, sql: &str, params: &[T]) -> Result<Vec<Row>> {
        let statement = self.statement(sql)?;
        self.wait(async {
            self.client
                .query(&statement, &bind(params))
                .await?
                .iter()
                .map(values::row)
                .collect()
        })
    }
}

fn bind<T: ToSql + Sync>(params: &[T]) -> Vec<&(dyn ToSql + Sync)> {
    params.iter().map(|value| value as _).collect()
}

impl Connection for PostgresConnection {
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64> {
        let statement = self.statement(sql)?;
        self.wait(self.client.execute(&statement, &bind(params)))
    }

    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>> {
        self.fetch(sql, params)
    }

    fn insert(&mut self, inserts: &[Insert]) -> Result<Vec<Row>> {
        if inserts.iter().all(|insert| insert.rows.is_empty()) {
            return Ok(Vec::new());
        }
        let mut earlier = Vec::new();
        let mut columns = Vec::<Vec<&Value>>::new();
        let mut sql = String::new();
        for (number, insert @ Insert { into, ending, rows }) in inserts.iter().enumerate() {
            let mut select = self.all_rows(insert, columns.len() + 1)?;
            if number > 0 {
                // Parts of a statement run in any order, unless one reads all of another.
                earlier.push(format!("before_{number} AS ({sql} RETURNING 1)"));
                select += &format!(" WHERE (SELECT count(*) FROM before_{number}) >= 0");
            }
            sql = format!("INSERT INTO {into} {select} {ending}");
            columns.extend(
                (0..insert.width()).map(|column| rows.iter().map(|row| &row[column]).collect()),
            );
        }
        if !earlier.is_empty() {
            sql = format!("WITH {} {sql}", earlier.join(", "));
        }
        self.fetch(&sql, &columns)
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.wait(self.client.batch_execute(sql))
    }

    fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    fn begin(&mut self, intent: Intent, lock_wait: Duration) -> Result<()> {
        let lock = if intent == Intent::Exclusive {
            "pg_advisory_xact_lock"
        } else {
            "pg_advisory_xact_lock_shared"
        };
        let for_store = lock_wait.as_millis().max(1);
        let for_rows = lock_wait.max(ROW_LOCK_WAIT).as_millis();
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

    fn migrate(&mut self, version: usize, migration: &Migration) -> Result<()> {
        // Released migrations never change, and their shared part has these two words of SQLite's.
        let shared = migration
            .shared
            .replace(" BLOB", " BYTEA")
            .replace(" WITHOUT ROWID", "");
        self.script(&format!(
            "{shared}{}; UPDATE schema_version SET version = {version}",
            migration.postgres
        ))
    }

    fn is_reusable(&self) -> bool {
        !self.client.is_closed()
            && self
                .timed_out_at
                .lock()
                .is_none_or(|at| at < self.opened_at)
    }
}

fn timed_out() -> StoreError {
    StoreError::Unreachable("PostgreSQL does not answer".into())
}

/// Waits for a future for at most `timeout`. The caller may be a worker of another runtime.
fn block_on<T>(runtime: &Runtime, timeout: Duration, future: impl Future<Output = T>) -> Option<T> {
    tokio::task::block_in_place(|| {
        runtime.block_on(async { tokio::time::timeout(timeout, future).await.ok() })
    })
}
