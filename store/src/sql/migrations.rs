//! The schema's versions. A released migration never changes.

use super::backend::{Intent, Migration};
use super::database::Database;
use crate::{Result, StoreError};

const MIGRATIONS: [Migration; 3] = [
    Migration {
        shared: include_str!("../../migrations/001.sql"),
        sqlite: include_str!("../../migrations/001.sqlite.sql"),
        postgres: include_str!("../../migrations/001.postgres.sql"),
    },
    Migration {
        shared: include_str!("../../migrations/002.sql"),
        sqlite: include_str!("../../migrations/002.sqlite.sql"),
        postgres: include_str!("../../migrations/002.postgres.sql"),
    },
    Migration {
        shared: include_str!("../../migrations/003.sql"),
        sqlite: include_str!("../../migrations/003.sqlite.sql"),
        postgres: include_str!("../../migrations/003.postgres.sql"),
    },
];

pub(crate) const LATEST: usize = MIGRATIONS.len();

/// The store's version, if this program can use or upgrade it.
pub(crate) fn version(database: &Database) -> Result<usize> {
    match database.read(|db| db.version())? {
        found if found > LATEST => Err(StoreError::Newer {
            found,
            known: LATEST,
        }),
        found => Ok(found),
    }
}

pub(crate) fn require_current(database: &Database) -> Result<()> {
    match version(database)? {
        LATEST => Ok(()),
        0 => Err(StoreError::Missing("in this database".into())),
        found => Err(StoreError::Older {
            found,
            known: LATEST,
        }),
    }
}

/// Applies all that is missing, or nothing. The version is read under the lock, since another process may be first.
pub(crate) fn apply(database: &Database) -> Result<()> {
    database.transaction(Intent::Exclusive, |db| {
        let applied = db.version()?;
        for (index, migration) in MIGRATIONS.iter().enumerate().skip(applied) {
            db.migrate(index + 1, migration)?;
        }
        Ok(())
    })
}
