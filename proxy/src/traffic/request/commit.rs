//! Makes new edits safe before they are sent.

use std::sync::Arc;

use longhaul_store::{Commit, NamedFile, Purpose, Revision, ViewId};
use longhaul_strategies::{File, Files, History, View};
use tokio::task::block_in_place;

use super::{Exchange, Position, Prepared};
use crate::host::health::Part;

pub(super) enum Stored {
    Done,
    /// Another request has stored other edits for this step, and they win.
    Lost,
    Failed,
}

impl Exchange {
    /// Writes the files and stores the edits, in that order, so that nothing is ever named or sent before it is safe.
    pub(super) fn commit(&self, history: &History, prepared: &mut Prepared) -> Stored {
        if !self.needs_commit(prepared) {
            return Stored::Done;
        }
        block_in_place(|| {
            let files = std::mem::take(&mut prepared.plan.files);
            if !files.is_empty() && self.app().health.watch(Part::SpillFolder, self.app().spill.write(&files)).is_none()
            {
                return Stored::Failed;
            }
            self.store(history, prepared, files)
        })
    }

    fn needs_commit(&self, Prepared { position, plan, purpose, .. }: &Prepared) -> bool {
        let leaves_own_view = position.own_view.is_some_and(|own| Some(own) != position.view_id);
        // Replicas must agree on every step, also where one of them decides to change nothing.
        let must_agree = self.app().storage.is_shared() && *purpose == Purpose::Step;
        plan.view.is_some() || position.has_unstored_view() || leaves_own_view || must_agree
    }

    fn store(&self, history: &History, prepared: &mut Prepared, new_files: Vec<File>) -> Stored {
        let files = new_files.into_iter().chain(inherited_files(prepared));
        let files = files.map(|file| NamedFile { path: file.path, content: file.content.into() }).collect();
        let Prepared { position, plan, purpose, .. } = prepared;
        let is_revised = plan.view.is_some() || position.has_unstored_view();
        let view = plan.view.take().map_or_else(|| position.view.clone(), Arc::new);
        let revision = is_revised.then(|| revise(position, &view)).flatten();
        let view_id = revision.as_ref().map(|revision| revision.id).or(position.view_id).filter(|_| !view.is_empty());
        let commit = Commit {
            conversation: self.touched(position, *purpose),
            step: position.step(history, view_id, &plan.state, self.arrival.at),
            revision,
            files,
            expected: position.own_view,
            is_first: position.is_first && self.app().storage.is_shared(),
        };
        let outcome = self.memory().tenant().and_then(|tenant| tenant.commit(&commit));
        match self.app().health.watch(Part::Edits, outcome) {
            None => Stored::Failed,
            Some(Some(_winner)) => Stored::Lost,
            Some(None) => {
                view_id.into_iter().for_each(|id| self.memory().keep_view(id, view.clone()));
                (position.view, position.view_id, position.own_view, position.is_first) =
                    (view, view_id, view_id, false);
                Stored::Done
            }
        }
    }
}

/// A fork holds its parent's files too, so that they outlive the parent.
fn inherited_files(Prepared { position, circumstances, .. }: &Prepared) -> Vec<File> {
    if !position.has_unstored_view() {
        return Vec::new();
    }
    let paths = position.view.files().into_iter();
    paths.filter_map(|path| Some(File { content: circumstances.files.read(path)?, path: path.clone() })).collect()
}

/// Only what is new, where the view that it extends is stored.
fn revise(position: &Position, view: &View) -> Option<Revision> {
    let additions = position.view_id.and_then(|_| view.additions_to(&position.view));
    let parent = position.view_id.filter(|_| additions.is_some());
    let edits = serde_json::to_string(additions.as_ref().unwrap_or(view)).ok().filter(|_| !view.is_empty())?;
    Some(Revision { id: ViewId::random(), parent, conversation: position.conversation.id, edits })
}
