//! The edits in force. Their text is final: it is stored before it is sent, and replayed ever after.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::checkpoint::{Dialogue, Past, PastMessage, Priority, StepSide};
use crate::sections::SummarySection;
use crate::steering::Steering;
use crate::{Checkpoint, History};

/// A deliberate change to what the provider has already seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cut {
    Pruned,
    Compacted,
    Restored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EditKind {
    /// Shortened at first sight.
    Spill,
    /// Replaced by a placeholder.
    Prune,
    /// Extended, so that the agent gets what it asked for.
    Answer,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub kind: EditKind,
    /// The content hash of the output that it replaces. It applies to no other.
    pub hash: u64,
    pub text: String,
    /// The file that the text names.
    pub file: Option<PathBuf>,
}

/// Steps whose thinking an edit before them has invalidated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LostThinking {
    pub steps: Range<usize>,
    /// We remove the thinking ourselves. Otherwise the provider drops it.
    pub stripped: bool,
}

/// What the model is told of one direction. It keeps its place in the dialogue, so that later words can overrule it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UserNote {
    pub id: u32,
    /// It goes before one side of this step.
    pub step: usize,
    pub side: StepSide,
    pub text: String,
}

impl UserNote {
    /// As a part of what was said before the harness compacted.
    pub fn as_said(&self) -> PastMessage {
        PastMessage {
            rank: Priority::Note(self.id),
            by_assistant: false,
            text: self.text.clone(),
        }
    }
}

/// Quotes from what has left the view. They stand before one message of the user's until the next
/// cut.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Passages {
    pub step: usize,
    /// The content hash of that message. They stand before no other.
    pub message: u64,
    pub text: String,
    /// A hash of each quote, so that none comes twice.
    pub quotes: Vec<u64>,
}

impl Passages {
    pub fn applies_to(&self, history: &History) -> bool {
        let items = history
            .steps
            .get(self.step)
            .map_or(&[][..], |step| &history.items[step.items.clone()]);
        items.iter().any(|item| item.part.hash == self.message)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SummaryLine<'a> {
    pub section: SummarySection,
    pub text: &'a str,
}

/// Everything that makes the forwarded prompt differ from the client's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    /// The folder for its files, within the spill folder. Forks inherit it.
    pub folder: String,
    /// The edits, keyed by the output's place in the history. See [`View::edit`].
    pub edits: BTreeMap<usize, Arc<Edit>>,
    pub checkpoint: Option<Arc<Checkpoint>>,
    pub(crate) lost_thinking: Vec<LostThinking>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) past: Option<Arc<Past>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) user_notes: Option<Arc<Vec<UserNote>>>,
    /// Oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) passages: Vec<Arc<Passages>>,
}

impl View {
    pub fn is_empty(&self) -> bool {
        self.edits.is_empty()
            && self.checkpoint.is_none()
            && self.lost_thinking.is_empty()
            && self.past.is_none()
            && self.user_notes.is_none()
            && self.passages.is_empty()
    }

    /// The last part of [`View::folder`], which is in any path that leads to it.
    pub fn folder_name(&self) -> &str {
        self.folder.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn user_notes(&self) -> &[UserNote] {
        self.user_notes.as_deref().map_or(&[], Vec::as_slice)
    }

    /// The edit of an output, unless the harness has changed that output since.
    pub fn edit(&self, history: &History, output: usize) -> Option<&Edit> {
        let hash = history.items[history.outputs.get(output)?.item].part.hash;
        self.edits
            .get(&history.edit_key(output))
            .map(Arc::as_ref)
            .filter(|edit| edit.hash == hash)
    }

    /// Each edit that applies to this history, with the index of its output.
    pub(crate) fn edits_in<'a>(
        &'a self,
        history: &History,
    ) -> impl Iterator<Item = (usize, &'a Edit)> {
        let edits = self
            .edits
            .iter()
            .filter_map(|(key, edit)| Some((history.output_with_key(*key)?, edit.as_ref())));
        edits.filter(|(output, edit)| history.output(*output).part.hash == edit.hash)
    }

    pub fn has_past(&self) -> bool {
        self.past.is_some()
    }

    /// The number by which the history's step 0 is known, in every text and file. It counts on from the past's steps.
    pub fn first_number(&self) -> usize {
        self.past.as_ref().map_or(0, |past| past.steps)
    }

    /// The first step that the checkpoint does not stand for.
    pub fn boundary(&self) -> usize {
        self.checkpoint
            .as_ref()
            .map_or(0, |checkpoint| checkpoint.seal.steps)
    }

    /// The step from which the next summary starts. It is less than [`View::boundary`] where steps have left with none.
    pub fn first_unsummarised(&self) -> usize {
        self.checkpoint
            .as_ref()
            .map_or(0, |checkpoint| checkpoint.summarised())
    }

    /// Whether a step has left the view for the checkpoint. What was said in it may have stayed.
    pub fn hides(&self, step: usize) -> bool {
        self.checkpoint
            .as_ref()
            .is_some_and(|c| (1..c.seal.steps).contains(&step) && !c.kept_steps.contains(&step))
    }

    /// Every file that it names, directly or through the checkpoint.
    pub fn files(&self) -> BTreeSet<&PathBuf> {
        let summarised = self
            .checkpoint
            .iter()
            .flat_map(|checkpoint| &checkpoint.files);
        let recalled = self.past.iter().flat_map(|past| &past.files);
        self.edits
            .values()
            .filter_map(|edit| edit.file.as_ref())
            .chain(summarised)
            .chain(recalled)
            .collect()
    }

    /// About how much memory it holds, in bytes.
    pub fn bytes(&self) -> usize {
        let edits = self.edits.values().map(|edit| 300 + edit.text.len());
        let notes = self
            .dialogue()
            .into_iter()
            .flat_map(|dialogue| &dialogue.notes);
        let said = self
            .past
            .iter()
            .flat_map(|past| &past.said)
            .map(|said| said.text.len());
        let checkpoint = self
            .checkpoint
            .iter()
            .map(|checkpoint| 2 * checkpoint.text.len());
        let said = said.chain(self.passages.iter().map(|passages| passages.text.len()));
        edits
            .chain(notes.map(|(.., text)| 100 + text.len()))
            .chain(said)
            .chain(checkpoint)
            .sum()
    }

    /// What [`View::extend`] must add to `earlier` to give this view. `None` if something was taken away.
    pub fn additions_to(&self, earlier: &View) -> Option<View> {
        let keeps_all = earlier
            .edits
            .keys()
            .all(|output| self.edits.contains_key(output))
            && (self.checkpoint.is_some() || earlier.checkpoint.is_none())
            && (self.past.is_some() || earlier.past.is_none())
            && (self.user_notes.is_some() || earlier.user_notes.is_none())
            && self.passages.starts_with(&earlier.passages);
        let is_new =
            |(output, edit): &(&usize, &Arc<Edit>)| earlier.edits.get(output) != Some(edit);
        keeps_all.then(|| View {
            folder: self.folder.clone(),
            edits: self
                .edits
                .iter()
                .filter(is_new)
                .map(|(output, edit)| (*output, edit.clone()))
                .collect(),
            checkpoint: if_changed(&self.checkpoint, &earlier.checkpoint),
            lost_thinking: self.lost_thinking.clone(),
            past: if_changed(&self.past, &earlier.past),
            user_notes: if_changed(&self.user_notes, &earlier.user_notes),
            passages: self.passages[earlier.passages.len()..].to_vec(),
        })
    }

    pub fn extend(&mut self, additions: View) {
        self.edits.extend(additions.edits);
        self.checkpoint = additions.checkpoint.or(self.checkpoint.take());
        self.past = additions.past.or(self.past.take());
        self.user_notes = additions.user_notes.or(self.user_notes.take());
        self.passages.extend(additions.passages);
        self.folder = additions.folder;
        self.lost_thinking = additions.lost_thinking;
    }

    /// What still applies after the harness has rewritten its past, and lost this many steps and outputs from its start.
    pub fn rebased(&self, history: &History, lost_steps: isize, lost_outputs: isize) -> View {
        let edits = self.edits.iter().filter_map(|(key, edit)| {
            let key = key.checked_add_signed(-lost_outputs)?;
            (history.output(history.output_with_key(key)?).part.hash == edit.hash)
                .then(|| (key, edit.clone()))
        });
        let shift = |step: usize| step.saturating_add_signed(-lost_steps);
        let lost_thinking = self.lost_thinking.iter().map(|lost| LostThinking {
            steps: shift(lost.steps.start)..shift(lost.steps.end),
            stripped: lost.stripped,
        });
        let counted_on = |past: &Arc<Past>| match lost_steps {
            0 => past.clone(),
            _ => Arc::new(Past {
                steps: past.steps.saturating_add_signed(lost_steps),
                ..Past::clone(past)
            }),
        };
        View {
            folder: self.folder.clone(),
            edits: edits.collect(),
            checkpoint: self
                .checkpoint
                .clone()
                .filter(|checkpoint| checkpoint.seal.holds(history)),
            lost_thinking: lost_thinking
                .filter(|lost| !lost.steps.is_empty())
                .collect(),
            past: self.past.as_ref().map(counted_on),
            passages: self
                .passages
                .iter()
                .filter(|passages| passages.applies_to(history))
                .cloned()
                .collect(),
            user_notes: self.notes_moved(lost_steps),
        }
    }

    /// The view for a delta request, whose outputs are all new. The edits move to keys that no
    /// output has, so that their files stay known. `None` if that changes nothing.
    pub fn behind_delta(&self) -> Option<View> {
        let edits = (0..=usize::MAX >> 1)
            .rev()
            .zip(self.edits.values().rev().cloned())
            .collect();
        Some(View {
            folder: self.folder.clone(),
            edits,
            ..View::default()
        })
        .filter(|behind| behind != self)
    }

    /// This view with the first-sight edits that `later` made in delta requests, for outputs from
    /// `first` on. `None` if there are none.
    pub fn with_edits_from(&self, later: &View, history: &History, first: usize) -> Option<View> {
        let made = |output: usize| {
            let hash = history.output(output).part.hash;
            let is_first_sight = |edit: &Edit| edit.kind == EditKind::Spill || edit.file.is_none();
            let edit = later
                .edits
                .values()
                .find(|edit| edit.hash == hash && is_first_sight(edit))?;
            Some((history.edit_key(output), edit.clone()))
        };
        let mut view = View {
            folder: later.folder.clone(),
            ..self.clone()
        };
        view.edits
            .extend((first..history.outputs.len()).filter_map(made));
        (view.edits != self.edits).then_some(view)
    }

    /// Gives up the thinking of these steps for good. Stripping is safe only between human turns.
    pub(crate) fn lose_thinking(&mut self, mut steps: Range<usize>, stripped: bool) {
        self.lost_thinking.retain(|earlier| {
            let merges = earlier.stripped == stripped && earlier.steps.end >= steps.start;
            if merges {
                steps.start = steps.start.min(earlier.steps.start);
            }
            !merges
        });
        self.lost_thinking.push(LostThinking { steps, stripped });
    }

    /// What stays of the steps that have left. `None` without a checkpoint, or with one of the first format.
    pub(crate) fn dialogue(&self) -> Option<&Dialogue> {
        self.checkpoint.as_ref()?.dialogue.as_ref()
    }

    /// Whether an output has left the view, wholly or in part.
    pub(crate) fn has_removed(&self, history: &History, output: usize) -> bool {
        let is_shortened = self
            .edit(history, output)
            .is_some_and(|edit| edit.kind != EditKind::Answer);
        is_shortened || self.hides(history.outputs[output].step)
    }

    /// Whether a search could find anything that is not in it.
    pub fn has_left_anything(&self) -> bool {
        self.checkpoint.is_some() || self.past.is_some() || !self.edits.is_empty()
    }

    /// The fingerprint of the last step before the harness compacted.
    pub fn end_of_past(&self) -> Option<u64> {
        self.past.as_ref()?.last_step
    }

    pub fn end_past_at(&mut self, step: u64) {
        if let Some(past) = &mut self.past {
            Arc::make_mut(past).last_step = Some(step);
        }
    }

    /// Every line of the summaries in this view.
    pub fn summary_lines(&self) -> impl Iterator<Item = SummaryLine<'_>> {
        let present = self
            .checkpoint
            .iter()
            .flat_map(|checkpoint| &checkpoint.sections);
        let present = self.past.iter().map(|past| &past.present).chain(present);
        let chapters = self
            .checkpoint
            .iter()
            .flat_map(|checkpoint| &checkpoint.chapters);
        let chapters = self
            .past
            .iter()
            .flat_map(|past| &past.chapters)
            .chain(chapters);
        let sections = chapters
            .map(|chapter| &chapter.sections)
            .chain(present)
            .flat_map(|sections| &sections.0);
        sections.flat_map(|(section, lines)| {
            lines.iter().map(|text| SummaryLine {
                section: *section,
                text,
            })
        })
    }

    /// A view with only the user's notes, placed at the start, for a history that has none of their
    /// steps.
    pub fn notes_alone(&self) -> View {
        let first = |note: &UserNote| UserNote {
            step: 0,
            side: StepSide::User,
            ..note.clone()
        };
        View {
            user_notes: shared(self.without_past().user_notes().iter().map(first)),
            ..View::default()
        }
    }

    /// This view without its past. The user's notes in the past move to the start of the history.
    pub fn without_past(&self) -> View {
        let first = |(id, text): (u32, &str)| UserNote {
            id,
            step: 0,
            side: StepSide::User,
            text: text.to_owned(),
        };
        let user_notes = shared(
            self.notes_in_past()
                .map(first)
                .chain(self.user_notes().iter().cloned()),
        );
        View {
            past: None,
            user_notes,
            ..self.clone()
        }
    }

    /// This view without the notes that were given to another conversation. `None` if it has no
    /// such notes.
    pub fn with_notes_of(&self, steering: &Steering) -> Option<View> {
        let is_own = |note: &&UserNote| {
            steering
                .all()
                .iter()
                .any(|direction| direction.id == note.id)
        };
        let user_notes = shared(self.user_notes().iter().filter(is_own).cloned());
        (user_notes != self.user_notes).then(|| View {
            user_notes,
            ..self.clone()
        })
    }

    /// This view without its notes and its past, for a history with the same steps under another
    /// first message.
    pub fn for_another_task(&self) -> View {
        View {
            past: None,
            user_notes: None,
            ..self.clone()
        }
    }

    /// The user's notes, moved for a history that has lost this many steps from its start.
    fn notes_moved(&self, lost_steps: isize) -> Option<Arc<Vec<UserNote>>> {
        shared(self.user_notes().iter().map(|note| {
            match note.step.saturating_add_signed(-lost_steps) {
                step if step > 0 && note.step > 0 => UserNote {
                    step,
                    ..note.clone()
                },
                _ if lost_steps == 0 => note.clone(),
                _ => UserNote {
                    step: 0,
                    side: StepSide::User,
                    ..note.clone()
                },
            }
        }))
    }

    /// The id and text of each of the user's notes that stands in the past.
    pub(crate) fn notes_in_past(&self) -> impl Iterator<Item = (u32, &str)> {
        self.past
            .iter()
            .flat_map(|past| &past.said)
            .filter_map(|said| match said.rank {
                Priority::Note(id) => Some((id, said.text.as_str())),
                _ => None,
            })
    }

    /// Removes the notes that stand in the past already, so that none is shown twice.
    pub(crate) fn drop_notes_in_past(&mut self) {
        let is_needed = |note: &&UserNote| self.notes_in_past().all(|(id, _)| id != note.id);
        self.user_notes = shared(self.user_notes().iter().filter(is_needed).cloned());
    }
}

fn shared(notes: impl Iterator<Item = UserNote>) -> Option<Arc<Vec<UserNote>>> {
    let notes = Vec::from_iter(notes);
    (!notes.is_empty()).then(|| Arc::new(notes))
}

/// `now`, unless it is what `before` holds already.
fn if_changed<T: PartialEq>(now: &Option<Arc<T>>, before: &Option<Arc<T>>) -> Option<Arc<T>> {
    if now == before { None } else { now.clone() }
}
