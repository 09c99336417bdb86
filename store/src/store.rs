//! Opening the store, and the handles to it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::sql::{Database, Db, Intent, sqlite};
use crate::{Result, StoreError, ids};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// May create the store, upgrade it after a backup, and set a corrupt one aside.
    Serve,
    /// Needs a store of this version.
    Command,
}

#[derive(Clone)]
pub struct Store {
    pub(crate) database: Arc<Database>,
    set_aside: Option<PathBuf>,
    shared: bool,
}

impl Store {
    /// Opens the PostgreSQL database at `url`, or else the SQLite file in `data_dir`.
    pub fn open(data_dir: &Path, url: Option<&str>, access: Access) -> Result<Store> {
        let (database, set_aside) = match url {
            #[cfg(feature = "postgres")]
            Some(url) => (crate::sql::postgres::open(url, access)?, None),
            #[cfg(not(feature = "postgres"))]
            Some(_) => return Err(StoreError::Invalid("this build has no PostgreSQL".into())),
            None => sqlite::open(data_dir, access)?,
        };
        Ok(Store { database: Arc::new(database), set_aside, shared: url.is_some() })
    }

    /// Reads a SQLite store of an older format without changing it, through a copy in the empty folder `scratch`.
    pub fn open_copy(data_dir: &Path, scratch: &Path) -> Result<Store> {
        Ok(Store { database: Arc::new(sqlite::open_copy(data_dir, scratch)?), set_aside: None, shared: false })
    }

    /// An empty store that touches no disk.
    pub fn in_memory() -> Result<Store> {
        Ok(Store { database: Arc::new(sqlite::in_memory()?), set_aside: None, shared: false })
    }

    /// Where opening moved a corrupt store.
    pub fn set_aside(&self) -> Option<&Path> {
        self.set_aside.as_deref()
    }

    /// Whether replicas on other machines may use this store too.
    pub fn is_shared(&self) -> bool {
        self.shared
    }

    /// Fails if the database is out of reach, or its file has been deleted or has shown damage.
    pub fn check(&self) -> Result<()> {
        self.database.read_urgently(|db| self.database.backend.check(db))
    }

    /// The room that it takes on its disk, for all tenants.
    pub fn bytes(&self) -> Result<u64> {
        self.database.read(|db| self.database.backend.bytes(db))
    }

    pub fn tenant_names(&self) -> Result<Vec<String>> {
        self.database.read(|db| db.column("SELECT name FROM tenants ORDER BY name", &[]))
    }

    /// The tenant of this name, created if new.
    pub fn tenant(&self, name: &str) -> Result<Tenant> {
        self.tenant_with_secret(name, ids::random())
    }

    /// A tenant that exists keeps its own secret.
    pub(crate) fn tenant_with_secret(&self, name: &str, new_secret: [u8; 32]) -> Result<Tenant> {
        let stored = |db: &mut Db| db.value("SELECT secret FROM tenants WHERE name = ?1", params![name]);
        let mut secret = self.database.read(stored)?;
        if secret.is_none() {
            secret = self.database.transaction(Intent::Background, |db| {
                let insert = "INSERT INTO tenants (name, secret) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
                db.execute(insert, params![name, new_secret[..]])?;
                stored(db)
            })?;
        }
        let secret = secret.ok_or_else(|| StoreError::Corrupt(format!("tenant {name} has no secret")))?;
        Ok(Tenant { database: self.database.clone(), name: name.into(), secret, shared: self.shared })
    }
}

/// One tenant's part of the store. Nothing is shared between tenants.
#[derive(Clone)]
pub struct Tenant {
    pub(crate) database: Arc<Database>,
    name: Arc<str>,
    pub(crate) secret: [u8; 32],
    pub(crate) shared: bool,
}

impl Tenant {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Fails if a commit could not begin now.
    pub fn check_writable(&self) -> Result<()> {
        self.transaction(Intent::Urgent, |_| Ok(()))
    }

    pub(crate) fn read<T>(&self, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        self.database.read(work)
    }

    pub(crate) fn transaction<T>(&self, intent: Intent, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        self.database.transaction(intent, work)
    }

    pub(crate) fn generation(&self, db: &mut Db) -> Result<u64> {
        Ok(db.value("SELECT generation FROM tenants WHERE name = ?1", params![self.name()])?.unwrap_or(0))
    }

    /// Tells every process that stored text has gone.
    pub(crate) fn next_generation(&self, db: &mut Db) -> Result<u64> {
        self.database.outdate_stamps();
        db.execute("UPDATE tenants SET generation = generation + 1 WHERE name = ?1", params![self.name()])?;
        self.generation(db)
    }
}
