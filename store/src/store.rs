//! Opening the store, and the handles to it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashlink::LruCache;
use longhaul_providers::Seconds;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

use crate::random::random_bytes;
use crate::sql::{Access, Database, Db, Dialect, Intent, sqlite};
use crate::{Forgotten, Result, StoreError};

/// A conversation that goes on keeps about thirty in use.
const ARCHIVED_KEYS: usize = 50_000;
const COMMON_TERMS: usize = 10_000;

/// What this process remembers of the store, for all tenants.
pub(crate) struct Caches {
    /// The end of each lease that it holds, by tenant and key.
    pub leases: Mutex<HashMap<(String, String), Seconds>>,
    /// By tenant, as last read.
    pub forgotten: Mutex<HashMap<String, Arc<Forgotten>>>,
    /// The pieces that it has lately seen in the archive, so that a request costs no query for the past that it repeats.
    pub archived: Mutex<LruCache<u64, (), FxBuildHasher>>,
    /// Searches that had too many matches. They are the slowest, recur most, and need not be made again.
    pub common_terms: Mutex<LruCache<u64, (), FxBuildHasher>>,
}

#[derive(Clone)]
pub struct Store {
    pub(crate) database: Arc<Database>,
    pub(crate) caches: Arc<Caches>,
    set_aside: Option<PathBuf>,
    shared: bool,
}

impl Store {
    fn new(database: Database) -> Store {
        let archived = Mutex::new(LruCache::with_hasher(ARCHIVED_KEYS, FxBuildHasher));
        let caches = Caches {
            leases: Mutex::default(),
            forgotten: Mutex::default(),
            archived,
            common_terms: Mutex::new(LruCache::with_hasher(COMMON_TERMS, FxBuildHasher)),
        };
        Store {
            database: Arc::new(database),
            caches: Arc::new(caches),
            set_aside: None,
            shared: false,
        }
    }

    /// Opens the PostgreSQL database at `url`, or else the SQLite file in `data_dir`.
    pub fn open(data_dir: &Path, url: Option<&str>, access: Access) -> Result<Store> {
        let (database, set_aside) = match url {
            #[cfg(feature = "postgres")]
            Some(url) => (crate::sql::postgres::open(url, access)?, None),
            #[cfg(not(feature = "postgres"))]
            Some(_) => return Err(StoreError::Invalid("this build has no PostgreSQL".into())),
            None => sqlite::open(data_dir, access)?,
        };
        Ok(Store {
            set_aside,
            shared: url.is_some(),
            ..Store::new(database)
        })
    }

    /// Reads a SQLite store of an older format without changing it, through a copy in the empty folder `scratch`.
    pub fn open_copy(data_dir: &Path, scratch: &Path) -> Result<Store> {
        Ok(Store::new(sqlite::open_copy(data_dir, scratch)?))
    }

    /// An empty store that touches no disk.
    pub fn in_memory() -> Result<Store> {
        Ok(Store::new(sqlite::in_memory()?))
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
        self.database
            .read_urgently(|db| self.database.backend.check(db))
    }

    /// The room that it takes on its disk, for all tenants.
    pub fn bytes(&self) -> Result<u64> {
        self.database.read(|db| self.database.backend.bytes(db))
    }

    pub fn tenant_names(&self) -> Result<Vec<String>> {
        self.database
            .read(|db| db.column("SELECT name FROM tenants ORDER BY name", &[]))
    }

    /// The tenant of this name, created if new.
    pub fn tenant(&self, name: &str) -> Result<Tenant> {
        self.tenant_with_secret(name, random_bytes())
    }

    /// A tenant that exists keeps its own secret.
    pub(crate) fn tenant_with_secret(&self, name: &str, new_secret: [u8; 32]) -> Result<Tenant> {
        let stored =
            |db: &mut Db| db.value("SELECT secret FROM tenants WHERE name = $1", params![name]);
        let mut secret = self.database.read(stored)?;
        if secret.is_none() {
            secret = self.database.transaction(Intent::Background, |db| {
                let insert =
                    "INSERT INTO tenants (name, secret) VALUES ($1, $2) ON CONFLICT DO NOTHING";
                db.execute(insert, params![name, new_secret[..]])?;
                stored(db)
            })?;
        }
        let secret =
            secret.ok_or_else(|| StoreError::Corrupt(format!("tenant {name} has no secret")))?;
        Ok(Tenant {
            database: self.database.clone(),
            caches: self.caches.clone(),
            name: name.into(),
            secret,
            shared: self.shared,
        })
    }
}

/// One tenant's part of the store. Nothing is shared between tenants. Its queries are in the modules of their tables.
#[derive(Clone)]
pub struct Tenant {
    pub(crate) database: Arc<Database>,
    pub(crate) caches: Arc<Caches>,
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

    /// For reads that a client's request waits for.
    pub(crate) fn read_urgently<T>(&self, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        self.database.read_urgently(work)
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.database.backend.dialect()
    }

    pub(crate) fn transaction<T>(
        &self,
        intent: Intent,
        work: impl FnOnce(&mut Db) -> Result<T>,
    ) -> Result<T> {
        self.database.transaction(intent, work)
    }

    pub(crate) fn generation(&self, db: &mut Db) -> Result<u64> {
        Ok(db
            .value(
                "SELECT generation FROM tenants WHERE name = $1",
                params![self.name()],
            )?
            .unwrap_or(0))
    }

    /// Tells every process that stored text has gone.
    pub(crate) fn next_generation(&self, db: &mut Db) -> Result<u64> {
        self.database.outdate_stamps();
        db.execute(
            "UPDATE tenants SET generation = generation + 1 WHERE name = $1",
            params![self.name()],
        )?;
        self.generation(db)
    }
}
