//! The project of a request: the folder that its agent works in. Steps are kept under their project, so that equal
//! histories in two projects share nothing.

use std::path::Path;

use longhaul_providers::{hash, mix};
use longhaul_store::Conversation;
use longhaul_strategies::{History, Keys};

use super::{Position, Search};
use crate::records::Known;

/// A hash of the folder.
#[derive(Clone, Copy, PartialEq)]
pub struct Project(Option<u64>);

impl Project {
    /// Stores of formats 1 and 2 have all their steps under this one.
    pub const UNKNOWN: Project = Project(None);

    pub fn of(folder: Option<&str>) -> Project {
        let names = |folder| Path::new(folder).iter().map(|name| hash(name.as_encoded_bytes())).fold(0, mix);
        Project(folder.map(names))
    }

    /// The key of the step at one of a history's ends. A title or routing call may repeat a conversation's first
    /// message, but it has no tools.
    pub(crate) fn print(self, history: &History, end: &Keys) -> u64 {
        let print = if end.steps == 1 && !history.has_tools() { mix(end.print, 0) } else { end.print };
        self.0.map_or(print, |project| mix(print, project))
    }

    pub(crate) fn prints(self, history: &History) -> Vec<u64> {
        history.ends.iter().map(|end| self.print(history, end)).collect()
    }

    /// Where the folder with this name goes within the spill folder. An agent is let into its own project's only.
    pub fn spill_folder(self, name: &str) -> String {
        self.0.map_or(name.to_owned(), |project| format!("{:010x}/{name}", project >> 24))
    }
}

impl Search<'_> {
    /// The deepest step that the request extends word for word. Leaves the prints under which that was found.
    pub(super) fn deepest_in_project(&mut self, position: &mut Position) -> Option<Known> {
        let mut found = self.deepest(&self.prints, position);
        position.note_own_step(found.as_ref());
        found.take_if(|known| self.folder.is_none() && !self.may_go_on(&known.standing.conversation, known.end));
        if found.as_ref().is_some_and(|known| self.simply_follows(known)) {
            return found;
        }
        // A session may have moved to another folder, and a folder may have been unknown before.
        let own = self.own_session(position).map(|own| Project::of(own.conversation.project.as_deref()));
        let mut others = Vec::from_iter(own.into_iter().chain([Project::UNKNOWN]));
        others.dedup();
        others.retain(|other| *other != position.project);
        for prints in others.iter().map(|other| other.prints(self.history)) {
            let from = found.as_ref().map_or(0, |known| known.end + 1);
            let deeper = self.deepest_from(from, &prints, position);
            if let Some(deeper) = deeper.filter(|known| self.may_go_on(&known.standing.conversation, known.end)) {
                (found, self.prints) = (Some(deeper), prints);
            }
        }
        found
    }

    fn deepest_from(&self, from: usize, prints: &[u64], position: &mut Position) -> Option<Known> {
        let known = self.deepest(&prints[from..], position)?;
        Some(Known { end: from + known.end, ..known })
    }

    /// Whether a history that is like the conversation's up to this end may be taken for it. Opening words prove
    /// nothing, and only a session's own id follows it into another folder.
    pub(super) fn may_go_on(&self, conversation: &Conversation, end: usize) -> bool {
        let (its, ours) = (Project::of(conversation.project.as_deref()), Project::of(self.folder.as_deref()));
        let session = &self.request.envelope.caller.session;
        let is_same_session = session.is_some() && *session == conversation.session;
        let is_telling = self.history.ends[end].steps > 1 || self.summary.is_some();
        if its == Project::UNKNOWN || ours == Project::UNKNOWN {
            its == ours || is_telling || is_same_session
        } else {
            its == ours || is_telling && (is_same_session || self.may_be_same_folder(conversation))
        }
    }

    /// A prompt does not say where a path ends, so words that come and go on its line look like a part of it.
    fn may_be_same_folder(&self, conversation: &Conversation) -> bool {
        let has_more_words = |one: &str, other: &str| one.strip_prefix(other).is_some_and(|rest| rest.starts_with(' '));
        let folders = conversation.project.as_deref().zip(self.folder.as_deref());
        folders.is_some_and(|(its, ours)| has_more_words(its, ours) || has_more_words(ours, its))
    }
}
