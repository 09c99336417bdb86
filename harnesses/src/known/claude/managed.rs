//! The settings files that an admin has put on this machine.

use std::fs;
use std::path::{Path, PathBuf};

const MANAGED_FOLDERS: [&str; 2] = [
    "/etc/claude-code",
    "/Library/Application Support/ClaudeCode",
];

/// The files in which an admin sets policy on this machine. Each overrides those before it.
pub(super) fn managed_files() -> Vec<PathBuf> {
    MANAGED_FOLDERS
        .iter()
        .flat_map(|folder| managed_files_in(Path::new(folder)))
        .collect()
}

fn managed_files_in(folder: &Path) -> Vec<PathBuf> {
    let is_settings = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".json") && !name.starts_with('.') && path.is_file()
    };
    let entries = fs::read_dir(folder.join("managed-settings.d"))
        .into_iter()
        .flatten()
        .flatten();
    let mut files: Vec<_> = entries
        .map(|entry| entry.path())
        .filter(is_settings)
        .collect();
    files.sort();
    files.insert(0, folder.join("managed-settings.json"));
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drop_ins_follow_the_main_file_in_the_order_of_their_names() {
        let folder = tempfile::tempdir().unwrap();
        let drop_ins = folder.path().join("managed-settings.d");
        fs::create_dir_all(drop_ins.join("folder.json")).unwrap();
        for name in ["20-b.json", ".hidden.json", "10-a.json", "30-c.json.bak"] {
            fs::write(drop_ins.join(name), "{}").unwrap();
        }
        let main = folder.path().join("managed-settings.json");
        assert_eq!(
            managed_files_in(folder.path()),
            [main, drop_ins.join("10-a.json"), drop_ins.join("20-b.json")]
        );
    }
}
