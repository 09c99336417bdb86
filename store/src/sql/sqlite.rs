//! The embedded backend: one SQLite file in WAL mode.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{ErrorCode, OpenFlags, ToSql, params_from_iter};

use super::backend::{Backend, Connection, Migration, READ_WAIT};
use super::{
    Access, Database, Db, Dialect, Erased, Insert, Intent, Leftover, Row, ToValue, Value,
    migrations,
};
use crate::random::random_bytes;
use crate::{Result, StoreError};

const FILE_NAME: &str = "longhaul.db";
/// Marks a file in which a query met damage, so that the server checks all of it.
const SUSPECT: &str = ".suspect";
const BACKUP: &str = ".backup-";
const CORRUPT: &str = ".corrupt-";
const WAL_LIMIT: u64 = 2 << 20;

/// Opens the store in `folder`. Also returns where a corrupt one was moved.
pub(crate) fn open(folder: &Path, access: Access) -> Result<(Database, Option<PathBuf>)> {
    let file = Sqlite {
        path: folder.join(FILE_NAME),
    };
    if access == Access::Command {
        if !file.path.exists() {
            return Err(StoreError::Missing(format!("in {}", folder.display())));
        }
        let database = Database::new(file);
        migrations::require_current(&database)?;
        return Ok((database, None));
    }
    create_folder(folder).map_err(StoreError::file(folder))?;
    // Servers that start together create, migrate or set aside one at a time.
    let lock_path = file.beside(".lock");
    let lock = create_file(&lock_path)?;
    lock.lock().map_err(StoreError::file(&lock_path))?;
    match file.prepare() {
        Err(StoreError::Corrupt(_)) => {
            let aside = file.set_aside()?;
            Ok((file.prepare()?, Some(aside)))
        }
        prepared => Ok((prepared?, None)),
    }
}

/// Opens an upgraded copy, made in `scratch`, of the store in `folder`, which stays as it is.
pub(crate) fn open_copy(folder: &Path, scratch: &Path) -> Result<Database> {
    let copy = Sqlite {
        path: scratch.join(FILE_NAME),
    };
    Database::new(Sqlite {
        path: folder.join(FILE_NAME),
    })
    .read(|db| copy_into(db, &copy.path))?;
    let database = Database::new(copy);
    migrations::apply(&database)?;
    Ok(database)
}

fn copy_into(db: &mut Db, path: &Path) -> Result<()> {
    create_file(path)?
        .set_len(0)
        .map_err(StoreError::file(path))?;
    db.execute("VACUUM INTO $1", params![*path.to_string_lossy()])
        .map(drop)
}

/// A database that lives in this process's memory, for as long as a connection to it does.
pub(crate) fn in_memory() -> Result<Database> {
    let name = u128::from_le_bytes(random_bytes());
    let database = Database::new(Sqlite {
        path: format!("file:/{name:x}?vfs=memdb").into(),
    });
    // A replay makes one for each run, and the migrations take far longer than the schema that they arrive at.
    static SCHEMA: OnceLock<String> = OnceLock::new();
    if let Some(schema) = SCHEMA.get() {
        database.read(|db| db.script(schema))?;
    } else {
        migrations::apply(&database)?;
        let select = "SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL
                      AND name NOT IN (SELECT name FROM pragma_table_list WHERE type = 'shadow') ORDER BY rowid";
        let statements: Vec<String> = database.read(|db| db.column(select, &[]))?;
        let version = migrations::LATEST;
        SCHEMA.get_or_init(|| {
            format!(
                "BEGIN; {}; PRAGMA user_version = {version}; COMMIT",
                statements.join(";\n")
            )
        });
    }
    Ok(database)
}

pub(crate) fn create_folder(path: &Path) -> std::io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

fn create_file(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
        .append(true)
        .create(true)
        .open(path)
        .map_err(StoreError::file(path))
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

#[derive(Clone)]
struct Sqlite {
    path: PathBuf,
}

impl Sqlite {
    fn beside(&self, suffix: &str) -> PathBuf {
        with_suffix(&self.path, suffix)
    }

    /// The files whose names are the database's, then `kind`, then anything.
    fn neighbours(&self, kind: &str) -> Result<Vec<PathBuf>> {
        let folder = self.path.with_file_name(".");
        let start = format!("{FILE_NAME}{kind}");
        // A store in memory has no folder.
        if !folder.exists() {
            return Ok(Vec::new());
        }
        let entries = fs::read_dir(&folder)
            .map_err(StoreError::file(&folder))?
            .flatten();
        let names = entries
            .map(|entry| entry.file_name())
            .filter(|name| name.to_string_lossy().starts_with(&start));
        Ok(names.map(|name| self.path.with_file_name(name)).collect())
    }

    fn prepare(&self) -> Result<Database> {
        // Closing any handle to an open database would drop this process's locks on it.
        if !self.path.exists() {
            create_file(&self.path)?;
        }
        let database = Database::new(self.clone());
        let version = migrations::version(&database)?;
        database.read(|db| self.verify_if_suspect(db))?;
        if version < migrations::LATEST {
            database.read(|db| {
                if version == 0 {
                    db.script("PRAGMA journal_mode = WAL")
                } else {
                    self.back_up(db)
                }
            })?;
            migrations::apply(&database)?;
        }
        Ok(database)
    }

    fn verify_if_suspect(&self, db: &mut Db) -> Result<()> {
        let marker = self.beside(SUSPECT);
        if !marker.exists() {
            return Ok(());
        }
        match db.value::<String>("PRAGMA quick_check(1)", &[])? {
            Some(finding) if finding != "ok" => Err(StoreError::Corrupt(finding)),
            _ => fs::remove_file(&marker).map_err(StoreError::file(&marker)),
        }
    }

    fn back_up(&self, db: &mut Db) -> Result<()> {
        let backup = self.beside(&format!("{BACKUP}{}", db.version()?));
        copy_into(db, &backup)
    }

    fn set_aside(&self) -> Result<PathBuf> {
        let mut number = 1;
        while self.beside(&format!("{CORRUPT}{number}")).exists() {
            number += 1;
        }
        let aside = self.beside(&format!("{CORRUPT}{number}"));
        for suffix in ["-wal", "-shm", SUSPECT, ""] {
            let part = self.beside(suffix);
            if part.exists() {
                fs::rename(&part, with_suffix(&aside, suffix)).map_err(StoreError::file(&part))?;
            }
        }
        Ok(aside)
    }

    fn explain(&self, error: rusqlite::Error) -> StoreError {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => StoreError::Busy,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                // The damage must be reported even if the marker cannot be written.
                let _ = create_file(&self.beside(SUSPECT));
                StoreError::Corrupt(format!(
                    "{error}; `longhaul serve` checks {} and sets it aside",
                    self.path.display()
                ))
            }
            _ => StoreError::Database(error.to_string()),
        }
    }
}

impl Backend for Sqlite {
    fn connect(&self) -> Result<Box<dyn Connection>> {
        let open = || {
            let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
                | OpenFlags::SQLITE_OPEN_NO_MUTEX
                | OpenFlags::SQLITE_OPEN_URI;
            let connection = rusqlite::Connection::open_with_flags(&self.path, flags)?;
            connection.busy_timeout(READ_WAIT)?;
            connection.set_prepared_statement_cache_capacity(64);
            // `maintain` checkpoints; the automatic one is only a backstop, since it holds up the commit that runs it.
            connection.execute_batch(&format!(
                "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;
                 PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = {WAL_LIMIT};"
            ))?;
            Ok(connection)
        };
        let connection = open().map_err(|error| self.explain(error))?;
        Ok(Box::new(SqliteConnection {
            connection,
            file: self.clone(),
            id: u64::from_le_bytes(random_bytes()),
        }))
    }

    fn writers(&self) -> usize {
        1
    }

    fn check(&self, _: &mut Db) -> Result<()> {
        if self.beside(SUSPECT).exists() {
            return Err(StoreError::Corrupt(format!(
                "a query met damage in {}",
                self.path.display()
            )));
        }
        fs::metadata(&self.path)
            .map(drop)
            .map_err(StoreError::file(&self.path))
    }

    fn maintain(&self, db: &mut Db) -> Result<()> {
        let grown = fs::metadata(self.beside("-wal")).is_ok_and(|wal| wal.len() > WAL_LIMIT);
        if grown {
            db.script("PRAGMA wal_checkpoint(PASSIVE)")
        } else {
            Ok(())
        }
    }

    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn scrub(&self, db: &mut Db, erased: Erased) -> Result<()> {
        for backup in self
            .backups()?
            .iter()
            .filter(|backup| may_hold(backup, erased))
        {
            fs::remove_file(backup).map_err(StoreError::file(backup))?;
        }
        db.script("PRAGMA busy_timeout = 30000")?;
        // The index keeps the words of deleted passages until its segments are merged.
        db.script("INSERT INTO passage_words (passage_words) VALUES ('optimize')")?;
        if let Erased::Text = erased {
            db.script("VACUUM")?;
        }
        match db.value("PRAGMA wal_checkpoint(TRUNCATE)", &[])? {
            Some(true) => Err(StoreError::Busy),
            _ => Ok(()),
        }
    }

    fn leftovers(&self) -> Result<Vec<Leftover>> {
        Ok(self
            .neighbours(CORRUPT)?
            .into_iter()
            .map(Leftover::SetAside)
            .collect())
    }

    fn backups(&self) -> Result<Vec<PathBuf>> {
        self.neighbours(BACKUP)
    }

    fn bytes(&self, _: &mut Db) -> Result<u64> {
        Ok(["", "-wal"]
            .iter()
            .filter_map(|suffix| fs::metadata(self.beside(suffix)).ok())
            .map(|file| file.len())
            .sum())
    }
}

/// True also where the backup cannot be read.
fn may_hold(backup: &Path, erased: Erased) -> bool {
    let Erased::Conversations(ids) = erased else {
        return true;
    };

    let select = "SELECT EXISTS (SELECT 1 FROM conversations
                                 WHERE erased < 2 AND id IN (SELECT value FROM json_each(?1)))";
    let opened = rusqlite::Connection::open_with_flags(backup, OpenFlags::SQLITE_OPEN_READ_ONLY);
    opened
        .and_then(|backup| backup.query_row(select, [ids.to_value()], |row| row.get(0)))
        .unwrap_or(true)
}

struct SqliteConnection {
    connection: rusqlite::Connection,
    file: Sqlite,
    /// Each connection counts its own `data_version`, so this random number is mixed in to tell them apart.
    id: u64,
}

impl SqliteConnection {
    fn run<T>(
        &self,
        sql: &str,
        work: impl FnOnce(&mut rusqlite::Statement) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let statement = self.connection.prepare_cached(sql);
        statement
            .and_then(|mut statement| work(&mut statement))
            .map_err(|error| self.file.explain(error))
    }
}

impl Connection for SqliteConnection {
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64> {
        self.run(sql, |statement| {
            statement.execute(params_from_iter(in_sqlites_order(statement, params)))
        })
        .map(|changed| changed as u64)
    }

    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>> {
        self.run(sql, |statement| {
            query(statement, in_sqlites_order(statement, params))
        })
    }

    fn insert(&mut self, inserts: &[Insert]) -> Result<Vec<Row>> {
        let mut returned = Vec::new();
        for insert in inserts.iter().filter(|insert| !insert.rows.is_empty()) {
            self.run(&insert.for_one_row(), |statement| {
                for row in &insert.rows {
                    // Its placeholders are in order already.
                    returned.extend(query(statement, row)?);
                }
                Ok(())
            })?;
        }
        Ok(returned)
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.connection
            .execute_batch(sql)
            .map_err(|error| self.file.explain(error))
    }

    fn begin(&mut self, _: Intent, lock_wait: Duration) -> Result<()> {
        self.connection
            .busy_timeout(lock_wait)
            .map_err(|error| self.file.explain(error))?;
        self.execute("BEGIN IMMEDIATE", &[]).map(drop)
    }

    fn version(&mut self) -> Result<usize> {
        Ok(Db::value(self, "PRAGMA user_version", &[])?.unwrap_or(0))
    }

    fn migrate(&mut self, version: usize, migration: &Migration) -> Result<()> {
        self.script(&format!(
            "{}{}; PRAGMA user_version = {version}",
            migration.shared, migration.sqlite
        ))
    }

    fn outside_version(&mut self) -> Option<u64> {
        Some(Db::value::<u64>(self, "PRAGMA data_version", &[]).ok()?? ^ self.id)
    }

    fn is_reusable(&self) -> bool {
        self.connection.is_autocommit()
    }
}

/// To SQLite `$2` is only a name, and names are numbered in the order in which they first appear.
fn in_sqlites_order<'a>(
    statement: &rusqlite::Statement,
    params: &'a [Value<'a>],
) -> Vec<&'a Value<'a>> {
    let value_at = |index| {
        let number: usize = statement
            .parameter_name(index)?
            .strip_prefix('$')?
            .parse()
            .ok()?;
        params.get(number.checked_sub(1)?)
    };
    (1..=statement.parameter_count())
        .filter_map(value_at)
        .collect()
}

fn query<'a>(
    statement: &mut rusqlite::Statement,
    params: impl IntoIterator<Item = &'a Value<'a>>,
) -> rusqlite::Result<Vec<Row>> {
    let columns = 0..statement.column_count();
    let read = |row: &rusqlite::Row| {
        columns
            .clone()
            .map(|column| row.get_ref(column).map(owned))
            .collect()
    };
    statement
        .query_map(params_from_iter(params), read)?
        .map(|values| values.map(Row::new))
        .collect()
}

fn owned(value: ValueRef) -> Value<'static> {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Int(number),
        ValueRef::Real(number) => Value::Real(number),
        ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into_owned().into()),
        ValueRef::Blob(bytes) => Value::Blob(bytes.to_vec().into()),
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Value::Null => parameter.assign_null(),
            Value::Int(number) => parameter.assign_int(*number),
            Value::Real(number) => parameter.assign_real(*number),
            Value::Text(text) => parameter.assign_transient_text(text),
            Value::Blob(bytes) => parameter.assign_transient_blob(bytes),
            Value::List(numbers) => parameter.assign_transient_text(format!("{numbers:?}")),
        }
    }
}
