//! Small rules about the paths of files.

use std::path::Path;

pub(crate) fn name_of(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

/// `text` with the paths under one folder under another. A folder whose name only starts alike stays as it is.
pub fn moved(text: &str, from: &Path, to: &Path) -> String {
    text.replace(
        &*from.join("").to_string_lossy(),
        &to.join("").to_string_lossy(),
    )
}
