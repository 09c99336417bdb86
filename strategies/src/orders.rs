//! What the user, the provider or a fault demands of one run of the planner.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::search_results::SearchResults;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Orders {
    pub mode: Mode,
    /// A hold lowers the mode, unless the view cannot fit otherwise.
    pub hold: Option<Hold>,
    pub command: Option<UserCommand>,
    /// The outputs that the user has pinned. Their steps stay whole.
    pub pins: BTreeSet<usize>,
    /// The provider found the view too large.
    pub overflow: Option<ReportedOverflow>,
    /// The provider refused thinking that no longer matches.
    pub thinking_refused: bool,
    /// For a delta request: the arguments of the calls that it answers, where they name one of our files.
    pub unseen_calls: String,
    /// What the store has found for the user's new message.
    pub found: Arc<SearchResults>,
}

/// How far the planner may go. In each, the edits in force are replayed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// It adds nothing at all.
    Observe,
    /// It adds only cache markers, which need no storing.
    Replay,
    /// It shortens nothing more. It still answers failed reads, restores, and places notes.
    Paused,
    /// It edits only outputs that the provider has yet to see.
    FirstSight,
    #[default]
    Free,
}

/// A fault that keeps the planner from making new edits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// The upstream has refused edits lately.
    EditsRefused,
    /// No edit could be stored now, or the try before was refused with a new one.
    NoNewEdits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserCommand {
    Compact,
    RestoreAll,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReportedOverflow {
    /// The provider's count of the view, if it gave one that we believe.
    pub tokens: Option<u64>,
}

impl Mode {
    /// The mode that applies when nothing may be shortened.
    pub fn paused(self) -> Mode {
        match self {
            Mode::Free => Mode::Paused,
            Mode::FirstSight => Mode::Replay,
            mode => mode,
        }
    }

    /// The mode that applies when nothing that the provider has seen may change.
    pub fn without_cuts(self) -> Mode {
        match self {
            Mode::Free => Mode::FirstSight,
            Mode::Paused => Mode::Replay,
            mode => mode,
        }
    }

    pub(crate) fn under(self, hold: Hold) -> Mode {
        match hold {
            Hold::EditsRefused => self.paused(),
            Hold::NoNewEdits => self.paused().without_cuts(),
        }
    }

    pub(crate) fn shortens(self) -> bool {
        matches!(self, Mode::FirstSight | Mode::Free)
    }
}
