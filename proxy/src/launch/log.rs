//! The log file of the proxy that runs in the background.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const LOG_ROTATED_AT: u64 = 16 << 20;

pub fn log_file(data_dir: &Path) -> PathBuf {
    data_dir.join("longhaul.log")
}

/// Opens the log to read and append, after rotating it if it is large.
pub(super) fn open_log(path: &Path) -> io::Result<File> {
    if fs::metadata(path).is_ok_and(|log| log.len() > LOG_ROTATED_AT) {
        fs::rename(path, path.with_extension("log.old"))?;
    }
    File::options()
        .create(true)
        .read(true)
        .append(true)
        .mode(0o600)
        .open(path)
}
