//! The folder of plain files that hold what has left a view.

use std::fs::{self, DirBuilder};
use std::hash::Hash;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use longhaul_providers::hash;
use longhaul_store::ViewId;
use longhaul_strategies::{SpillFile, View};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tempfile::NamedTempFile;

use crate::host::blocking;

/// File systems round their times, so a folder that changed this recently could change again unnoticed.
const TIME_GRAIN: Duration = Duration::from_millis(50);
const TRUSTED_FILES: u64 = 20_000;
const COMPLETE_VIEWS: u64 = 4096;

pub struct SpillFolder {
    root: PathBuf,
    /// For a view whose files were all there: when its folder had last changed.
    complete: Cache<ViewId, SystemTime>,
    /// Hashes of the paths that this process has written or compared with the store. Any other file may have met a
    /// power cut, which can leave it short or full of zeros.
    trusted: Cache<u64, ()>,
}

impl SpillFolder {
    pub fn new(root: PathBuf) -> SpillFolder {
        SpillFolder {
            root,
            complete: lru(COMPLETE_VIEWS),
            trusted: lru(TRUSTED_FILES),
        }
    }

    /// Each file appears whole or not at all, and only the user can read it. Another replica's paths are skipped.
    pub fn write(&self, files: &[SpillFile]) -> io::Result<()> {
        blocking(|| self.write_each(files))
    }

    fn write_each(&self, files: &[SpillFile]) -> io::Result<()> {
        for SpillFile { path, content } in files {
            if !path.starts_with(&self.root) {
                continue;
            }
            if !fs::read(path).is_ok_and(|present| present == *content) {
                let folder = path.parent().unwrap_or(&self.root);
                let named = |error: io::Error| {
                    io::Error::new(error.kind(), format!("{}: {error}", folder.display()))
                };
                replace(folder, path, content).map_err(named)?;
            }
            self.trusted.insert(key(path), ());
        }
        Ok(())
    }

    fn is_in_doubt(&self, path: &Path) -> bool {
        let is_trusted = self.trusted.get(&key(path)).is_some();
        path.starts_with(&self.root) && !(is_trusted && path.exists())
    }

    /// Writes again whatever a view names and the folder has lost. While nothing changes, it costs one `stat`.
    pub fn mend(
        &self,
        id: ViewId,
        view: &View,
        restore: &dyn Fn(&Path) -> Option<SpillFile>,
    ) -> io::Result<()> {
        let changed_at = fs::metadata(self.root.join(&view.folder))
            .and_then(|folder| folder.modified())
            .ok();
        if changed_at.is_some() && changed_at == self.complete.get(&id) {
            return Ok(());
        }
        let paths = view.files();
        blocking(|| -> io::Result<()> {
            for path in paths {
                if self.is_in_doubt(path) {
                    self.write_each(restore(path).as_slice())?;
                }
            }
            Ok(())
        })?;
        if let Some(time) = changed_at
            && time.elapsed().is_ok_and(|age| age > TIME_GRAIN)
        {
            self.complete.insert(id, time);
        }
        Ok(())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Fails if a file could not be written now.
    pub fn check(&self) -> io::Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.root)?;
        NamedTempFile::new_in(&self.root)?.write_all(&[0; 4096])
    }
}

fn replace(folder: &Path, path: &Path, content: &[u8]) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    draft.persist(path)?;
    Ok(())
}

fn lru<K, V>(capacity: u64) -> Cache<K, V>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    Cache::builder()
        .max_capacity(capacity)
        .eviction_policy(EvictionPolicy::lru())
        .build()
}

fn key(path: &Path) -> u64 {
    hash(path.as_os_str().as_encoded_bytes())
}
