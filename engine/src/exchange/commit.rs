//! Makes new edits safe before they are sent, and takes them back if no model has answered.

use std::path::Path;
use std::sync::Arc;

use longhaul_store::{NamedFile, Purpose, Revision, ViewId};
use longhaul_strategies::{File, Files, History, View, files_of};

use super::Exchange;
use super::planning::Try;
use crate::circumstances::TenantFiles;
use crate::health::Part;
use crate::recognise::{OwnStep, Position};
use crate::records::{KnownStep, NewView};

pub(super) enum Stored {
    Done,
    /// Another request has stored other edits for this step, and they win.
    Lost,
    Failed,
}

impl Exchange {
    /// Writes the files and stores the edits, in that order, so that nothing is ever named or sent before it is safe.
    pub(super) fn commit(&self, history: &History, planned: &mut Try) -> Stored {
        let Try { position, view, plan, purpose, .. } = planned;
        // Replicas must agree on every step, also where one of them decides to change nothing.
        let must_agree = self.cx.host.is_store_shared() && *purpose == Purpose::Step && self.sent.is_none();
        if !must_agree && Arc::ptr_eq(view, &position.view) && !position.needs_storing() {
            return Stored::Done;
        }
        let files = std::mem::take(&mut plan.files);
        if !files.is_empty() && self.write_files(&files).is_err() {
            return Stored::Failed;
        }
        (position.state.planner, position.state.is_in_flight) = (plan.state.clone(), true);
        self.store(history, position, *purpose, view.clone(), files)
    }

    /// Makes `view` the position's, in the store too.
    pub(super) fn store(
        &self,
        history: &History,
        position: &mut Position,
        purpose: Purpose,
        view: Arc<View>,
        mut files: Vec<File>,
    ) -> Stored {
        if position.has_unstored_view() {
            files.extend(self.inherited_files(&position.view));
        }
        let is_revised = !Arc::ptr_eq(&view, &position.view) || position.has_unstored_view();
        let revision = is_revised.then(|| revise(position, &view)).flatten();
        let view_id = revision.as_ref().map(|revision| revision.id).or(position.view_id).filter(|_| !view.is_empty());
        let (expected, is_first) = match position.own_step {
            OwnStep::Absent => (None, self.cx.host.is_store_shared()),
            OwnStep::With(view) => (view, false),
        };
        let stored = Position { view: view.clone(), view_id, own_step: OwnStep::With(view_id), ..position.clone() };
        let new = NewView { view, revision, files: named(files), expected, is_first };
        let conversation = stored.conversation_after(&self.request, purpose);
        match self.cx.records.commit(&conversation, stored.step(&self.request, history), new) {
            Ok(true) => {
                *position = stored;
                Stored::Done
            }
            Ok(false) => Stored::Lost,
            Err(_) => Stored::Failed,
        }
    }

    /// Puts the step back as it was before this request, unless a copy of the request has been answered meanwhile.
    pub(super) fn take_back(&self, history: &History, sent: &Try) {
        let records = &self.cx.records;
        if sent.is_makeshift {
            records.set_makeshift(sent.position.print, None);
        }
        let is_ours = |step: Arc<KnownStep>| step.state.is_in_flight && step.view == sent.position.view_id;
        if !records.remembered(sent.position.print).is_some_and(is_ours) {
            return;
        }
        let mut start = self.back_at_start();
        if start.view == sent.position.view {
            start.view_id = sent.position.view_id;
            return start.keep(&self.cx, &self.request, history);
        }
        let view = start.view.clone();
        // If the store fails just now, the edits stay in force, as they do after a crash.
        self.store(history, &mut start, sent.purpose, view, Vec::new());
    }

    fn write_files(&self, files: &[File]) -> std::io::Result<()> {
        self.cx.health.watch(Part::SpillFolder, self.cx.host.write_files(files))
    }

    /// The request goes whether or not they can be written.
    pub(super) fn write_makeshift_files(&self, planned: &mut Try) {
        let files = std::mem::take(&mut planned.plan.files);
        if !files.is_empty() {
            let _ = self.write_files(&files);
            self.cx.records.add_files(planned.position.id(), named(files));
        }
    }

    /// A fork holds its parent's files too, so that they outlive the parent.
    fn inherited_files(&self, view: &View) -> Vec<File> {
        let folder = TenantFiles::of(&self.cx);
        view.files()
            .into_iter()
            .filter_map(|path| Some(File { content: folder.read(path)?, path: path.clone() }))
            .collect()
    }

    /// The store's copy of a lost file comes first, and then the request's own.
    pub(super) fn mend_files(&self, history: &History, Try { position, circumstances, .. }: &Try) {
        let Some(id) = position.view_id else { return };
        let from_request = |path: &Path| {
            let content = files_of(history, &position.view, |named| named == path).pop()?.content;
            Some(
                self.cx.records.secrets_in(&content).and_then(|secret| secret.remove_from(&content)).unwrap_or(content),
            )
        };
        let restore = |path: &Path| {
            Some(File {
                content: circumstances.files.read(path).or_else(|| from_request(path))?,
                path: path.to_owned(),
            })
        };
        if let Err(cause) = self.cx.host.mend_files(id, &position.view, &restore) {
            self.cx.health.report(Part::SpillFolder, cause);
        }
    }
}

impl Position {
    /// The store has another view for its step, or lacks this one.
    fn needs_storing(&self) -> bool {
        self.has_unstored_view() || matches!(self.own_step, OwnStep::With(own) if own != self.view_id)
    }
}

fn named(files: Vec<File>) -> Vec<NamedFile> {
    files.into_iter().map(|file| NamedFile { path: file.path, content: file.content.into() }).collect()
}

/// Only what is new, where the view that it extends is stored.
fn revise(position: &Position, view: &View) -> Option<Revision> {
    let additions = position.view_id.and_then(|_| view.additions_to(&position.view));
    let parent = position.view_id.filter(|_| additions.is_some());
    let edits = serde_json::to_string(additions.as_ref().unwrap_or(view)).ok().filter(|_| !view.is_empty())?;
    Some(Revision { id: ViewId::random(), parent, conversation: position.id(), edits })
}
