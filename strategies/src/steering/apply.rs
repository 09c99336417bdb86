//! Puts the user's notes in a view, and takes withdrawn ones out.

use std::sync::Arc;

use longhaul_providers::Role;
use serde::{Deserialize, Serialize};

use super::{Direction, Steering};
use crate::checkpoint::{Rank, Said, Side};
use crate::draft::Draft;
use crate::{Cut, History, Reason};

/// What the model is told of one direction. It keeps its place in the dialogue, so that later words can overrule it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UserNote {
    pub(super) id: u32,
    /// It goes before one side of this step.
    pub step: usize,
    pub side: Side,
    pub text: String,
}

impl UserNote {
    /// As a part of what was said before the harness compacted.
    pub fn as_said(&self) -> Said {
        Said { rank: Rank::Note(self.id), by_assistant: false, text: self.text.clone() }
    }
}

impl Draft<'_> {
    pub fn steer(&mut self, steering: &Steering) {
        if steering.all().is_empty() || self.cut.is_none() && !self.may_cut() {
            return;
        }
        let struck = self.retract(steering).then_some(0);
        let Some(step) = struck.into_iter().chain(self.place_notes(steering)).min() else { return };
        let history = self.history;
        let is_first_sight = struck.is_none() && step + 1 == history.steps.len() && step >= self.state.steps;
        if !is_first_sight || !history.is_human_turn() {
            let start = history.steps[if step < self.view.boundary() { 0 } else { step }].items.start;
            self.note_cut(self.cut.unwrap_or(Cut::Restored), start.max(history.head));
        }
        self.reasons.push(Reason::Steered);
    }

    /// Takes retired lines out of the summaries, and withdrawn notes out of the past. Returns whether there were any.
    pub fn retract(&mut self, steering: &Steering) -> bool {
        self.strike(steering) | self.withdraw_from_past(steering)
    }

    /// Returns the first step that has changed. A note that `steering` does not know stays: it may be a parent's.
    fn place_notes(&mut self, steering: &Steering) -> Option<usize> {
        let history = self.history;
        let stays = |note: &UserNote| !steering.has_withdrawn(note.id) && is_read(history, note.step);
        let (mut notes, gone): (Vec<_>, Vec<_>) = self.view.user_notes().iter().cloned().partition(stays);
        let is_shown =
            |id| self.view.notes_in_past().map(|(id, _)| id).chain(notes.iter().map(|it| it.id)).any(|it| it == id);
        let place = |direction: &Direction| {
            let text = direction.for_model()?;
            // One that has lost its place is older than all that is still read.
            let is_old = gone.iter().any(|note| note.id == direction.id);
            let spot = if is_old { spots(history).next() } else { spots(history).next_back() };
            let (step, side) = spot.map_or((history.steps.len() - 1, Side::Assistant), |step| (step, Side::User));
            Some(UserNote { id: direction.id, step, side, text })
        };
        let new = Vec::from_iter(steering.in_force().filter(|direction| !is_shown(direction.id)).filter_map(place));
        let first = gone.iter().chain(&new).map(|note| note.step.min(history.steps.len() - 1)).min()?;
        notes.extend(new);
        self.view.to_mut().user_notes = (!notes.is_empty()).then(|| Arc::new(notes));
        Some(first)
    }

    /// Returns whether there was anything to take out.
    fn withdraw_from_past(&mut self, steering: &Steering) -> bool {
        let has_any = self.view.notes_in_past().any(|(id, _)| steering.has_withdrawn(id));
        if has_any && let Some(past) = self.view.to_mut().past.as_mut().map(Arc::make_mut) {
            past.said.retain(|said| !matches!(said.rank, Rank::Note(id) if steering.has_withdrawn(id)));
        }
        has_any
    }
}

/// The provider reads nothing before its own summary.
fn is_read(history: &History, step: usize) -> bool {
    history.steps.get(step).is_some_and(|step| step.items.end > history.base)
}

/// The steps with a user's message that follows no call, before which every server accepts a note. Between turns the
/// last is the newest step, where a note costs no cache.
fn spots(history: &History) -> impl DoubleEndedIterator<Item = usize> {
    let is_open = |&step: &usize| {
        let has_user = history.items[history.steps[step].items.clone()].iter().any(|item| item.role == Role::User);
        has_user && !history.has_call(step) && is_read(history, step)
    };
    (0..history.steps.len()).filter(is_open)
}
