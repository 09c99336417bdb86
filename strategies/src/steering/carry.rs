//! Carries the user's notes from one history to the next. A note never moves behind words that came after it.

use std::sync::Arc;

use super::{Steering, UserNote};
use crate::View;
use crate::checkpoint::{Rank, Side};

impl View {
    /// Its notes alone, at the start of a history that has none of their steps.
    pub fn notes_alone(&self) -> View {
        let first = |note: &UserNote| UserNote { step: 0, side: Side::User, ..note.clone() };
        View { user_notes: shared(self.without_past().user_notes().iter().map(first)), ..View::default() }
    }

    /// Without its past, whose notes move to the start of the history.
    pub fn without_past(&self) -> View {
        let first = |(id, text): (u32, &str)| UserNote { id, step: 0, side: Side::User, text: text.to_owned() };
        let user_notes = shared(self.notes_in_past().map(first).chain(self.user_notes().iter().cloned()));
        View { past: None, user_notes, ..self.clone() }
    }

    /// Without the notes that another conversation was given. `None` if it has none.
    pub fn with_notes_of(&self, steering: &Steering) -> Option<View> {
        let is_own = |note: &&UserNote| steering.all().iter().any(|direction| direction.id == note.id);
        let user_notes = shared(self.user_notes().iter().filter(is_own).cloned());
        (user_notes != self.user_notes).then(|| View { user_notes, ..self.clone() })
    }

    /// For a history with the same steps under another first message: without its notes and its past.
    pub fn for_another_task(&self) -> View {
        View { past: None, user_notes: None, ..self.clone() }
    }

    /// For a history that has lost this many steps from its start.
    pub(crate) fn notes_moved(&self, lost_steps: isize) -> Option<Arc<Vec<UserNote>>> {
        shared(self.user_notes().iter().map(|note| match note.step.saturating_add_signed(-lost_steps) {
            step if step > 0 && note.step > 0 => UserNote { step, ..note.clone() },
            _ if lost_steps == 0 => note.clone(),
            _ => UserNote { step: 0, side: Side::User, ..note.clone() },
        }))
    }

    /// The id and text of each that has its place in what was said before the harness compacted.
    pub(super) fn notes_in_past(&self) -> impl Iterator<Item = (u32, &str)> {
        self.past.iter().flat_map(|past| &past.said).filter_map(|said| match said.rank {
            Rank::Note(id) => Some((id, said.text.as_str())),
            _ => None,
        })
    }

    /// Those need no place in the history as well.
    pub(crate) fn drop_notes_in_past(&mut self) {
        let is_needed = |note: &&UserNote| self.notes_in_past().all(|(id, _)| id != note.id);
        self.user_notes = shared(self.user_notes().iter().filter(is_needed).cloned());
    }
}

fn shared(notes: impl Iterator<Item = UserNote>) -> Option<Arc<Vec<UserNote>>> {
    let notes = Vec::from_iter(notes);
    (!notes.is_empty()).then(|| Arc::new(notes))
}
