//! Making the files on this machine follow what was removed from the store or purged in it.

use std::fs;
use std::io::Write;
use std::path::{Component, Path};

use crate::sql::{Db, Row};
use crate::{Result, StoreError, Tenant};

impl Tenant {
    pub(crate) fn note_file_change(&self, db: &mut Db, generation: u64, path: &str) -> Result<()> {
        let insert = "INSERT INTO file_changes (tenant, generation, path, at) VALUES (?1, ?2, ?3, ?4)
                      ON CONFLICT DO NOTHING";
        let now = jiff::Timestamp::now().as_second() as f64;
        db.execute(insert, params![self.name(), generation, path, now]).map(drop)
    }

    /// Removes or rewrites the files that changed since `place` last did this, and returns how many.
    /// A shared store also names other machines' files, so there only those under `spill_folder` are touched.
    pub fn tidy_files(&self, place: &str, spill_folder: &Path) -> Result<u64> {
        let progress = format!("files tidied at {place} in {}", spill_folder.display());
        let done: u64 = self.fact(&progress)?.and_then(|done| done.parse().ok()).unwrap_or(0);
        let select =
            "SELECT generation, path FROM file_changes WHERE tenant = ?1 AND generation > ?2 ORDER BY generation";
        let read = |row: &mut Row| Ok((row.take::<u64>()?, row.take::<String>()?));
        let changes = self.read(|db| db.rows(select, params![self.name(), done], read))?;
        let mut tidied = 0;
        for path in changes.iter().map(|(_, path)| Path::new(path)) {
            let inside = path.strip_prefix(spill_folder);
            let is_ours = inside.is_ok_and(|rest| rest.components().all(|part| matches!(part, Component::Normal(_))));
            if (is_ours || !self.shared) && path.is_file() {
                tidied += u64::from(follow(path, self.file(path)?.as_deref()).map_err(StoreError::file(path))?);
                // A conversation's own folder goes with its last file.
                path.parent().filter(|folder| is_ours && *folder != spill_folder).map(fs::remove_dir);
            }
        }
        if let Some((generation, _)) = changes.last() {
            self.set_fact(&progress, &generation.to_string())?;
        }
        Ok(tidied)
    }
}

/// Returns whether the file had to change.
fn follow(path: &Path, stored: Option<&[u8]>) -> std::io::Result<bool> {
    match stored {
        None => fs::remove_file(path)?,
        Some(content) if fs::read(path)? == content => return Ok(false),
        Some(content) => {
            let mut rewritten = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
            rewritten.write_all(content)?;
            rewritten.persist(path)?;
        }
    }
    Ok(true)
}
