//! The folder of plain files that hold what has left a view.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use longhaul_store::{Tenant, ViewId};
use longhaul_strategies::{File, Files, History, View, files_of};
use moka::sync::Cache;
use tempfile::NamedTempFile;

/// File systems round their times, so a folder that changed this recently could change again unnoticed.
const TIME_GRAIN: Duration = Duration::from_millis(50);

pub struct SpillFolder {
    root: PathBuf,
    /// For a view whose files were all there: when its folder had last changed.
    complete: Cache<ViewId, SystemTime>,
}

impl SpillFolder {
    pub fn new(root: PathBuf) -> SpillFolder {
        SpillFolder { root, complete: Cache::new(4096) }
    }

    /// Each file appears whole or not at all, and only the user can read it. Another replica's paths are skipped.
    pub fn write(&self, files: &[File]) -> io::Result<()> {
        for file in files.iter().filter(|file| self.lacks(&file.path)) {
            let folder = file.path.parent().unwrap_or(&self.root);
            let write = || {
                DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
                let mut draft = NamedTempFile::new_in(folder)?;
                draft.write_all(&file.content)?;
                draft.persist(&file.path).map(drop).map_err(io::Error::from)
            };
            write().map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", folder.display())))?;
        }
        Ok(())
    }

    /// A power cut can leave a file empty.
    fn lacks(&self, path: &Path) -> bool {
        path.starts_with(&self.root) && !fs::metadata(path).is_ok_and(|file| file.len() > 0)
    }

    /// Writes again whatever a view names and the folder has lost. While nothing changes, it costs one `stat`.
    pub fn mend(&self, id: ViewId, view: &View, history: &History, files: &impl Files) -> io::Result<()> {
        let changed_at = fs::metadata(self.root.join(&view.folder)).and_then(|folder| folder.modified()).ok();
        if changed_at.is_some() && changed_at == self.complete.get(&id) {
            return Ok(());
        }
        let missing: BTreeSet<&Path> =
            view.files().into_iter().map(PathBuf::as_path).filter(|path| self.lacks(path)).collect();
        self.write(&files_of(history, view, |path| missing.contains(path)))?;
        for path in missing.into_iter().filter(|path| self.lacks(path)) {
            self.write(files.read(path).map(|content| File { path: path.to_owned(), content }).as_slice())?;
        }
        if let Some(time) = changed_at.filter(|time| time.elapsed().is_ok_and(|age| age > TIME_GRAIN)) {
            self.complete.insert(id, time);
        }
        Ok(())
    }

    pub fn of(&self, tenant: Option<Tenant>) -> TenantFiles {
        TenantFiles { root: self.root.clone(), tenant }
    }
}

/// The folder as one tenant's planner sees it. Without a store no new edit is kept, so names do not matter.
pub struct TenantFiles {
    root: PathBuf,
    tenant: Option<Tenant>,
}

impl Files for TenantFiles {
    fn root(&self) -> &Path {
        &self.root
    }

    fn name(&self, content: &[u8]) -> String {
        self.tenant.as_ref().map(|tenant| tenant.content_name(content)).unwrap_or_default()
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.tenant.as_ref()?.file(path).ok()?.map(Vec::from)
    }
}
