//! Puts the user's notes in a view, and takes withdrawn ones out.

use std::sync::Arc;

use longhaul_providers::Role;

use crate::checkpoint::{Priority, StepSide};
use crate::draft::Draft;
use crate::steering::{Direction, Steering};
use crate::strike::strike;
use crate::view::UserNote;
use crate::{Cut, History, Reason};

/// Brings the view in line with what the user has asked. A change to what the provider has seen
/// counts as a cut.
pub(crate) fn steer(draft: &mut Draft, steering: &Steering) {
    if steering.all().is_empty() || draft.cut.is_none() && !draft.may_cut() {
        return;
    }
    let has_retracted = retract(draft, steering);
    let first_placed = place_notes(draft, steering);
    let first_change = if has_retracted { Some(0) } else { first_placed };
    let Some(step) = first_change else { return };
    let history = draft.history;
    let is_first_sight =
        !has_retracted && step + 1 == history.steps.len() && step >= draft.state.steps;
    if !is_first_sight || !history.is_human_turn() {
        let start = history.steps[if step < draft.view.boundary() {
            0
        } else {
            step
        }]
        .items
        .start;
        draft.note_cut(draft.cut.unwrap_or(Cut::Restored), start.max(history.head));
    }
    draft.reasons.push(Reason::Steered);
}

/// Takes retired lines out of the summaries, and withdrawn notes out of the past. Returns whether there were any.
pub(crate) fn retract(draft: &mut Draft, steering: &Steering) -> bool {
    let has_struck = strike(draft, steering);
    let has_withdrawn = withdraw_from_past(draft, steering);
    has_struck || has_withdrawn
}

/// Returns the first step that has changed. A note that `steering` does not know stays: it may be a parent's.
fn place_notes(draft: &mut Draft, steering: &Steering) -> Option<usize> {
    let history = draft.history;
    let stays = |note: &UserNote| !steering.has_withdrawn(note.id) && is_read(history, note.step);
    let (mut notes, gone): (Vec<_>, Vec<_>) =
        draft.view.user_notes().iter().cloned().partition(stays);
    let is_shown = |id| {
        draft
            .view
            .notes_in_past()
            .map(|(id, _)| id)
            .chain(notes.iter().map(|it| it.id))
            .any(|it| it == id)
    };
    let place = |direction: &Direction| {
        let text = direction.for_model()?;
        // One that has lost its place is older than all that is still read.
        let is_old = gone.iter().any(|note| note.id == direction.id);
        let spot = if is_old {
            spots(history).next()
        } else {
            spots(history).next_back()
        };
        let (step, side) = spot.map_or((history.steps.len() - 1, StepSide::Assistant), |step| {
            (step, StepSide::User)
        });
        Some(UserNote {
            id: direction.id,
            step,
            side,
            text,
        })
    };
    let new = Vec::from_iter(
        steering
            .in_force()
            .filter(|direction| !is_shown(direction.id))
            .filter_map(place),
    );
    let first = gone
        .iter()
        .chain(&new)
        .map(|note| note.step.min(history.steps.len() - 1))
        .min()?;
    notes.extend(new);
    draft.view.to_mut().user_notes = (!notes.is_empty()).then(|| Arc::new(notes));
    Some(first)
}

/// Returns whether there was anything to take out.
fn withdraw_from_past(draft: &mut Draft, steering: &Steering) -> bool {
    let has_any = draft
        .view
        .notes_in_past()
        .any(|(id, _)| steering.has_withdrawn(id));
    if has_any && let Some(past) = draft.view.to_mut().past.as_mut().map(Arc::make_mut) {
        past.said
            .retain(|said| !matches!(said.rank, Priority::Note(id) if steering.has_withdrawn(id)));
    }
    has_any
}

/// Whether the provider reads this step. It reads nothing before its own summary.
fn is_read(history: &History, step: usize) -> bool {
    history
        .steps
        .get(step)
        .is_some_and(|step| step.items.end > history.base)
}

/// The steps with a user's message that follows no call, before which every server accepts a note. Between turns the
/// last is the newest step, where a note costs no cache.
fn spots(history: &History) -> impl DoubleEndedIterator<Item = usize> {
    let is_open = |&step: &usize| {
        let has_user = history.items[history.steps[step].items.clone()]
            .iter()
            .any(|item| item.role == Role::User);
        has_user && !history.has_call(step) && is_read(history, step)
    };
    (0..history.steps.len()).filter(is_open)
}
