//! The files that views name: storing them, and making this machine's copies follow what was removed or purged.

use std::borrow::Cow;
use std::fs;
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use crate::contents::NewContents;
use crate::piece::skeleton::ContentName;
use crate::scan::Table;
use crate::sql::sqlite::create_folder;
use crate::sql::{Db, Insert, Intent, Row};
use crate::{ConversationId, Forgotten, NamedFile, Result, StoreError, Tenant};

/// Starts the key of the fact that says up to which generation a machine has tidied its files.
pub(crate) const TIDIED: &str = "files tidied at ";
/// The key of the fact that is not empty from a copy until the files that it brought are on disk.
pub(crate) const COPIED_IN: &str = "files copied in";

/// Files that are ready to be stored, hashed and compressed before the transaction.
pub(crate) struct NewFiles<'a> {
    tenant: &'a Tenant,
    contents: NewContents,
    /// Sorted by path, so that concurrent writers lock them in one order.
    files: Vec<(&'a NamedFile, ContentName)>,
}

impl<'a> NewFiles<'a> {
    pub fn prepare(
        tenant: &'a Tenant,
        holder: ConversationId,
        files: &'a [NamedFile],
    ) -> NewFiles<'a> {
        let mut files: Vec<_> = files
            .iter()
            .map(|file| (file, tenant.name_of(&file.content)))
            .collect();
        files.sort_unstable_by_key(|(file, _)| &file.path);
        let mut contents = NewContents::default();
        for (file, name) in &files {
            contents.hold(*name, &file.content, holder);
        }
        NewFiles {
            tenant,
            contents,
            files,
        }
    }

    pub fn store(mut self, db: &mut Db, forgotten: &Forgotten) -> Result<()> {
        let tenant = self.tenant;
        for (file, name) in &self.files {
            // The secret was purged while this file was on its way.
            if let Cow::Owned(cleaned) = forgotten.clean(&file.content) {
                self.contents.replace(*name, &cleaned);
                let generation = tenant.next_generation(db)?;
                tenant.note_file_change(db, generation, &file.path.to_string_lossy())?;
            }
        }
        db.insert(&self.contents.inserts(tenant.name()))?;
        let ending = "ON CONFLICT (tenant, path) DO UPDATE SET content = excluded.content
                      WHERE files.content <> excluded.content";
        let mut upsert = Insert::new("files (tenant, path, content)", ending);
        for (file, name) in self
            .files
            .chunk_by(|one, next| one.0.path == next.0.path)
            .filter_map(<[_]>::last)
        {
            upsert.add(params![
                tenant.name(),
                *file.path.to_string_lossy(),
                name[..]
            ]);
        }
        db.insert(&[upsert]).map(drop)
    }
}

impl Tenant {
    /// Stores files that no commit has, so that they too go with their conversation and are purged.
    pub fn hold_files(&self, holder: ConversationId, files: &[NamedFile]) -> Result<()> {
        let files = NewFiles::prepare(self, holder, files);
        self.transaction(Intent::Background, |db| {
            let forgotten = self.forgotten_in(db)?;
            if !forgotten.has(holder) {
                return files.store(db, &forgotten);
            }
            let generation = self.next_generation(db)?;
            let mut paths = files
                .files
                .iter()
                .map(|(file, _)| file.path.to_string_lossy());
            paths.try_for_each(|path| self.note_file_change(db, generation, &path))
        })
    }

    pub(crate) fn note_file_change(&self, db: &mut Db, generation: u64, path: &str) -> Result<()> {
        let insert =
            "INSERT INTO file_changes (tenant, generation, path, at) VALUES ($1, $2, $3, $4)
                      ON CONFLICT DO NOTHING";
        let now = jiff::Timestamp::now().as_second() as f64;
        db.execute(insert, params![self.name(), generation, path, now])
            .map(drop)
    }

    /// Removes or rewrites the files that changed since `place` last did this, and returns how many.
    /// A shared store also names other machines' files, so there only those under `spill_folder` are touched.
    pub fn tidy_files(&self, place: &str, spill_folder: &Path) -> Result<u64> {
        let progress = format!("{TIDIED}{place} in {}", spill_folder.display());
        let done: u64 = self
            .fact(&progress)?
            .and_then(|done| done.parse().ok())
            .unwrap_or(0);
        let select = "SELECT generation, path FROM file_changes WHERE tenant = $1 AND generation > $2 ORDER BY generation";
        let read = |row: &mut Row| Ok((row.take::<u64>()?, row.take::<String>()?));
        let changes = self.read(|db| db.rows(select, params![self.name(), done], read))?;
        let mut tidied = 0;
        for path in changes.iter().map(|(_, path)| Path::new(path)) {
            let is_ours = is_inside(path, spill_folder);
            if (is_ours || !self.shared) && path.is_file() {
                tidied += u64::from(
                    match_stored(path, self.file(path)?.as_deref())
                        .map_err(StoreError::file(path))?,
                );
                // A conversation's own folder goes with its last file. Until then this fails.
                if is_ours
                    && let Some(folder) = path.parent()
                    && folder != spill_folder
                {
                    let _ = fs::remove_dir(folder);
                }
            }
        }
        if let Some((generation, _)) = changes.last() {
            self.set_fact(&progress, &generation.to_string())?;
        }
        Ok(tidied)
    }

    /// After a copy into this store, writes the files that `spill_folder` lacks. A request brings back only those
    /// that its view names, and a hand-over names others.
    pub fn restore_files(&self, spill_folder: &Path) -> Result<()> {
        if self.shared || self.fact(COPIED_IN)?.is_none_or(|mark| mark.is_empty()) {
            return Ok(());
        }
        self.scan(Table::FILES, "path", |page| {
            for (_, mut row) in page {
                let path = PathBuf::from(row.take::<String>()?);
                if is_inside(&path, spill_folder) && !path.exists() {
                    // Nothing can be forgotten between the reading and the writing.
                    self.transaction(Intent::Background, |_| match self.file(&path)? {
                        Some(content) => write(&path, &content).map_err(StoreError::file(&path)),
                        None => Ok(()),
                    })?;
                }
            }
            Ok(())
        })?;
        self.set_fact(COPIED_IN, "")
    }
}

fn is_inside(path: &Path, folder: &Path) -> bool {
    path.strip_prefix(folder).is_ok_and(|rest| {
        rest.components()
            .all(|part| matches!(part, Component::Normal(_)))
    })
}

/// The file appears whole or not at all, and only the user can read it.
fn write(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    create_folder(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    Ok(draft.persist(path).map(drop)?)
}

/// Makes the file hold what is stored, or removes it. Returns whether it had to change.
fn match_stored(path: &Path, stored: Option<&[u8]>) -> std::io::Result<bool> {
    match stored {
        None => fs::remove_file(path)?,
        Some(content) if fs::read(path)? == content => return Ok(false),
        Some(content) => write(path, content)?,
    }
    Ok(true)
}
