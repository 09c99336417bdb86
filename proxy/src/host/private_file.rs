//! Files that only the user can read, and that appear whole or not at all.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use tempfile::NamedTempFile;

/// Creates or replaces a file.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    draft(path, content)?.persist(path)?;
    Ok(())
}

/// Creates a file unless another process is first to, which is no error. Read it afterwards to learn what it holds.
pub fn create_private(path: &Path, content: &[u8]) -> io::Result<()> {
    let _ = draft(path, content)?.persist_noclobber(path);
    Ok(())
}

fn draft(path: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    Ok(file)
}
