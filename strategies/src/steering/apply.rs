//! Puts the user's notes in a view, and takes withdrawn ones out.

use std::sync::Arc;

use longhaul_providers::Role;
use serde::{Deserialize, Serialize};

use super::Steering;
use crate::checkpoint::Side;
use crate::draft::Draft;
use crate::{Cut, History};

/// What the model is told of one direction. It keeps its place in the dialogue, so that later words can overrule it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UserNote {
    id: u32,
    /// It goes before one side of this step.
    pub step: usize,
    pub side: Side,
    pub text: String,
}

impl Draft<'_> {
    pub fn steer(&mut self, steering: &Steering) {
        if steering.all().is_empty() || self.cut.is_none() && !self.may_cut(self.history.is_human_turn()) {
            return;
        }
        let struck = self.strike(steering).then_some(0);
        let Some(step) = struck.into_iter().chain(self.place_notes(steering)).min() else { return };
        let history = self.history;
        let is_first_sight = struck.is_none() && step + 1 == history.steps.len() && step >= self.state.steps;
        if !is_first_sight || !history.is_human_turn() {
            let start = history.steps[if step < self.view.boundary() { 0 } else { step }].items.start;
            self.note_cut(self.cut.unwrap_or(Cut::Restored), start.max(history.head));
        }
        let before = self.decision.take().filter(|_| self.cut.is_some_and(|cut| cut != Cut::Restored));
        self.decision = Some(format!("{} Steered its memory, as you asked.", before.unwrap_or_default()).trim().into());
    }

    /// Returns the first step that has changed. A note that `steering` does not know stays: it may be a parent's.
    fn place_notes(&mut self, steering: &Steering) -> Option<usize> {
        let history = self.history;
        let stays = |note: &UserNote| {
            let is_withdrawn = steering.all().iter().any(|it| it.id == note.id && it.withdrawn_at.is_some());
            !is_withdrawn && is_read(history, note.step)
        };
        let (mut notes, gone): (Vec<_>, Vec<_>) = self.view.user_notes().iter().cloned().partition(stays);
        let (step, side) = spot(history);
        let missing = steering.in_force().filter(|direction| notes.iter().all(|note| note.id != direction.id));
        let new =
            Vec::from_iter(missing.filter_map(|it| Some(UserNote { id: it.id, step, side, text: it.for_model()? })));
        let first = gone.iter().chain(&new).map(|note| note.step.min(history.steps.len() - 1)).min()?;
        notes.extend(new);
        self.view.to_mut().user_notes = (!notes.is_empty()).then(|| Arc::new(notes));
        Some(first)
    }
}

/// The provider reads nothing before its own summary.
fn is_read(history: &History, step: usize) -> bool {
    history.steps.get(step).is_some_and(|step| step.items.end > history.base)
}

/// Before the user's newest message that follows no call, which every server accepts. Between turns that is the newest
/// step, where it costs no cache.
fn spot(history: &History) -> (usize, Side) {
    let is_open = |&step: &usize| {
        let has_user = history.items[history.steps[step].items.clone()].iter().any(|item| item.role == Role::User);
        has_user && !history.has_call(step) && is_read(history, step)
    };
    let newest = history.steps.len() - 1;
    (0..=newest).rfind(is_open).map_or((newest, Side::Assistant), |step| (step, Side::User))
}
