//! Makes new edits safe before they are sent, and takes them back if no model has answered.

use std::path::Path;
use std::sync::Arc;

use longhaul_store::{NamedFile, Purpose, Revision, ViewId};
use longhaul_strategies::{SpillFile, SpillFiles, View, files_of};

use super::attempt::Attempt;
use crate::context::{Incoming, TenantContext};
use crate::health::Part;
use crate::ledger::unpriced_warning;
use crate::plan_inputs::TenantFiles;
use crate::recognise::{OwnStep, Position};
use crate::records::{EmergencyView, KnownStep, NewView};

pub(super) enum Stored {
    Done,
    /// Another request has stored other edits for this step, and they win.
    Lost,
    Failed,
}

pub(super) struct Positions {
    /// Before any edit for this request. The step goes back to it if no model answers.
    pub start: Position,
    /// With the edits that have been stored for this request.
    pub current: Position,
}

impl Positions {
    pub fn new(mut position: Position) -> Positions {
        position.state.is_in_flight &= position.own_step != OwnStep::Absent;
        Positions {
            start: position.clone(),
            current: position,
        }
    }

    /// The start, as a replacement for whatever has been stored since.
    pub fn back_at_start(&self) -> Position {
        Position {
            own_step: self.current.own_step,
            ..self.start.clone()
        }
    }

    pub fn read_newest_summary(&mut self, cx: &TenantContext) {
        if self.current.is_confirmed
            && let Ok(Some(snapshot)) = cx.conversations().snapshot(self.current.id())
        {
            self.start.snapshot.summary = snapshot.summary.clone();
            self.current.snapshot.summary = snapshot.summary;
        }
    }
}

/// Writes the files and then stores the edits, so that nothing is named or sent before it is safe.
pub(super) fn commit(incoming: Incoming, attempt: &mut Attempt, is_first_attempt: bool) -> Stored {
    let Attempt {
        position,
        view,
        plan,
        purpose,
        ..
    } = attempt;
    // Replicas must agree on every step, also where one of them decides to change nothing.
    let must_agree =
        incoming.cx.host.is_store_shared() && *purpose == Purpose::Step && is_first_attempt;
    if !must_agree && Arc::ptr_eq(view, &position.view) && !position.needs_storing() {
        return Stored::Done;
    }
    let files = std::mem::take(&mut plan.files);
    if !files.is_empty() && write_files(incoming.cx, &files).is_err() {
        return Stored::Failed;
    }
    position.state.planner = plan.state.clone();
    position.state.is_in_flight = true;
    store(incoming, position, *purpose, view.clone(), files)
}

/// Makes `view` the position's, in the store too.
pub(super) fn store(
    incoming: Incoming,
    position: &mut Position,
    purpose: Purpose,
    view: Arc<View>,
    mut files: Vec<SpillFile>,
) -> Stored {
    let Incoming {
        cx,
        request,
        history,
    } = incoming;
    if position.has_unstored_view() {
        files.extend(inherited_files(cx, &position.view));
    }
    let is_revised = !Arc::ptr_eq(&view, &position.view) || position.has_unstored_view();
    let revision = if is_revised {
        revise(position, &view)
    } else {
        None
    };
    let view_id = match &revision {
        _ if view.is_empty() => None,
        Some(revision) => Some(revision.id),
        None => position.view_id,
    };
    let (expected, is_first) = match position.own_step {
        OwnStep::Absent => (None, cx.host.is_store_shared()),
        OwnStep::With(view) => (view, false),
    };
    let stored = Position {
        view: view.clone(),
        view_id,
        own_step: OwnStep::With(view_id),
        ..position.clone()
    };
    let new = NewView {
        view,
        revision,
        files: named(files),
        expected,
        is_first,
    };
    let conversation = stored.conversation_after(request, purpose);
    match cx
        .steps()
        .commit(&conversation, stored.step(request, history), new)
    {
        Ok(true) => {
            *position = stored;
            Stored::Done
        }
        Ok(false) => Stored::Lost,
        Err(_) => Stored::Failed,
    }
}

/// Makes the step known to later requests before its reply comes, and passes on the warnings.
pub(super) fn announce(incoming: Incoming, attempt: &mut Attempt) {
    let Incoming {
        cx,
        request,
        history,
    } = incoming;
    if attempt.is_emergency {
        keep_emergency_view(cx, attempt);
    } else {
        attempt.position.state.planner = attempt.plan.state.clone();
    }
    restore_lost_files(incoming, attempt);
    let Attempt {
        position,
        plan,
        purpose,
        inputs,
        ..
    } = attempt;
    let at = request.envelope.at;
    for warning in &plan.warnings {
        cx.warn(Some(position.id()), "planner", warning.to_string(), at);
    }
    if inputs.model.prices.is_none() {
        cx.warn(
            None,
            "unpriced_model",
            unpriced_warning(&request.prompt.model),
            at,
        );
    }
    position.state.is_in_flight = true;
    position.has_past = true;
    cx.conversations()
        .keep(position.conversation_after(request, *purpose));
    if position.is_dialogue(history) {
        position.keep(incoming);
    }
}

/// Puts the step back as it was before this request, unless a copy of the request has been
/// answered meanwhile.
pub(super) fn take_back(incoming: Incoming, sent: &Attempt, positions: &Positions) {
    let cx = incoming.cx;
    if sent.is_emergency {
        cx.records
            .set_emergency_view(sent.position.fingerprint, None);
    }
    let is_ours =
        |step: Arc<KnownStep>| step.state.is_in_flight && step.view == sent.position.view_id;
    if !cx
        .steps()
        .remembered(sent.position.fingerprint)
        .is_some_and(is_ours)
    {
        return;
    }
    let mut start = positions.back_at_start();
    if start.view == sent.position.view {
        start.view_id = sent.position.view_id;
        return start.keep(incoming);
    }
    let view = start.view.clone();
    // If the store fails just now, the edits stay in force, as they do after a crash.
    store(incoming, &mut start, sent.purpose, view, Vec::new());
}

fn write_files(cx: &TenantContext, files: &[SpillFile]) -> std::io::Result<()> {
    cx.health
        .watch(Part::SpillFolder, cx.host.write_files(files))
}

fn keep_emergency_view(cx: &TenantContext, attempt: &mut Attempt) {
    let files = std::mem::take(&mut attempt.plan.files);
    if !files.is_empty() {
        // The request goes whether or not they can be written.
        let _ = write_files(cx, &files);
        cx.records.add_files(attempt.position.id(), named(files));
    }
    let emergency = EmergencyView {
        view: attempt.view.clone(),
        state: attempt.plan.state.clone(),
    };
    cx.records
        .set_emergency_view(attempt.position.fingerprint, Some(emergency));
}

/// A fork holds its parent's files too, so that they outlive the parent.
fn inherited_files(cx: &TenantContext, view: &View) -> Vec<SpillFile> {
    let folder = TenantFiles::of(cx);
    let read = |path: &std::path::PathBuf| {
        Some(SpillFile {
            content: folder.read(path)?,
            path: path.clone(),
        })
    };
    view.files().into_iter().filter_map(read).collect()
}

/// The store's copy of a lost file comes first, and then the request's own.
fn restore_lost_files(
    incoming: Incoming,
    Attempt {
        position, inputs, ..
    }: &Attempt,
) {
    let Incoming { cx, history, .. } = incoming;
    let Some(id) = position.view_id else { return };
    let from_request = |path: &Path| {
        let content = files_of(history, &position.view, |named| named == path)
            .pop()?
            .content;
        let cleaned = cx
            .records
            .secrets_in(&content)
            .and_then(|secret| secret.remove_from(&content));
        Some(cleaned.unwrap_or(content))
    };
    let restore = |path: &Path| {
        let content = inputs.files.read(path).or_else(|| from_request(path))?;
        Some(SpillFile {
            content,
            path: path.to_owned(),
        })
    };
    if let Err(cause) = cx.host.mend_files(id, &position.view, &restore) {
        cx.health.report(Part::SpillFolder, cause);
    }
}

fn named(files: Vec<SpillFile>) -> Vec<NamedFile> {
    files
        .into_iter()
        .map(|file| NamedFile {
            path: file.path,
            content: file.content.into(),
        })
        .collect()
}

/// Holds only what is new, where the view that it extends is stored.
fn revise(position: &Position, view: &View) -> Option<Revision> {
    if view.is_empty() {
        return None;
    }
    let additions = if position.view_id.is_some() {
        view.additions_to(&position.view)
    } else {
        None
    };
    let parent = if additions.is_some() {
        position.view_id
    } else {
        None
    };
    let edits = serde_json::to_string(additions.as_ref().unwrap_or(view)).ok()?;
    Some(Revision {
        id: ViewId::random(),
        parent,
        conversation: position.id(),
        edits,
    })
}
