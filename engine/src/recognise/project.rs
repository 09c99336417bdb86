//! The project of a request: the folder that its agent works in. Steps are kept under their project, so that equal
//! histories in two projects share nothing.

use std::path::Path;

use longhaul_providers::{hash, mix};
use longhaul_strategies::{History, HistoryKeys};

/// A hash of the folder.
#[derive(Clone, Copy, PartialEq)]
pub struct Project(Option<u64>);

impl Project {
    /// Stores of formats 1 and 2 have all their steps under this one.
    pub const UNKNOWN: Project = Project(None);

    pub fn of(folder: Option<&str>) -> Project {
        let names = |folder| {
            Path::new(folder)
                .iter()
                .map(|name| hash(name.as_encoded_bytes()))
                .fold(0, mix)
        };
        Project(folder.map(names))
    }

    /// The key of the step at one of a history's ends. A title or routing call may repeat a conversation's first
    /// message, but it has no tools.
    pub(crate) fn fingerprint(self, history: &History, end: &HistoryKeys) -> u64 {
        let fingerprint = if end.steps == 1 && !history.has_tools() {
            mix(end.fingerprint, 0)
        } else {
            end.fingerprint
        };
        self.0
            .map_or(fingerprint, |project| mix(fingerprint, project))
    }

    pub(crate) fn fingerprints(self, history: &History) -> Vec<u64> {
        history
            .ends
            .iter()
            .map(|end| self.fingerprint(history, end))
            .collect()
    }

    /// Where the folder with this name goes within the spill folder. An agent is let into its own project's only.
    pub fn spill_folder(self, name: &str) -> String {
        self.0.map_or(name.to_owned(), |project| {
            format!("{:010x}/{name}", project >> 24)
        })
    }
}
