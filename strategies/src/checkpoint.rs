//! What a compaction leaves, as it is stored. [`crate::compaction`] makes it, and [`crate::Layout`] applies it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use longhaul_providers::{Item, Kind};
use serde::{Deserialize, Serialize};

use crate::History;
use crate::days::{StepDates, UtcDay};
use crate::harness::is_mask;
use crate::paths::name_of;
use crate::sections::SummarySections;

pub(crate) const HISTORY_PREFIX: &str = "history-";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub text: String,
    pub seal: Seal,
    /// The steps before the boundary that stay in the view whole.
    pub kept_steps: BTreeSet<usize>,
    /// The model's description of where the work stands, on which the next summary builds. `None`
    /// if no valid summary ever came.
    pub sections: Option<SummarySections>,
    /// The history files, oldest first, and the other files that the checkpoint names.
    pub files: Vec<PathBuf>,
    /// The provider's own summary, and the text that goes with it in place of `text`.
    pub(crate) native: Option<(NativeSummary, String)>,
    /// `None` in the first store format, whose checkpoint quotes the user and opens the view.
    pub(crate) dialogue: Option<Dialogue>,
    #[serde(default)]
    pub(crate) chapters: Vec<Chapter>,
    /// See [`Checkpoint::summarised`].
    pub(crate) summarised: Option<usize>,
    #[serde(default)]
    pub(crate) days: StepDates,
}

impl Checkpoint {
    /// The checkpoint's text for this route. The provider's own summary comes with it only on the
    /// route that made that summary.
    pub fn text_for(&self, route: &str) -> (&str, Option<&str>) {
        let native = self
            .native
            .as_ref()
            .filter(|(native, _)| native.route == route);
        native.map_or((&self.text, None), |(native, text)| {
            (text, Some(&native.json))
        })
    }

    /// Whether the checkpoint was made from this summary. A summary that arrived too late was not
    /// used, even if it reads the same.
    pub fn is_made_from(&self, summary: &Summary) -> bool {
        // The user may have retired some of its lines.
        let is_from_it = |held: &SummarySections| {
            held.0.iter().all(|(section, lines)| {
                lines
                    .iter()
                    .all(|line| summary.sections.lines(*section).contains(line))
            })
        };
        summary.seal.steps >= self.seal.steps
            && self
                .summarised
                .is_none_or(|steps| steps == summary.seal.steps)
            && self.sections.as_ref().is_some_and(is_from_it)
    }

    /// The history files, oldest first.
    pub fn segments(&self) -> impl Iterator<Item = &PathBuf> {
        history_files(&self.files)
    }

    /// The newest step that a summary has covered. Those between it and the seal's end left without one.
    pub(crate) fn summarised(&self) -> usize {
        self.summarised.unwrap_or(if self.sections.is_some() {
            self.seal.steps
        } else {
            0
        })
    }

    /// The history file that holds the step with this number.
    pub(crate) fn history_file_of(&self, number: usize) -> Option<&PathBuf> {
        self.segments()
            .filter(|path| first_step_in(path).is_some_and(|first| first <= number))
            .last()
    }
}

/// What stays of the steps that have left. It names steps and contents, not items, so it survives a switch of API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Dialogue {
    /// The steps in which the assistant's text stays.
    pub words: BTreeSet<usize>,
    /// The steps in which the user's side stays. Each lists its exceptions by content hash: the
    /// shortened text of an item, or `None` if the item leaves.
    pub told: BTreeMap<usize, Vec<(u64, Option<String>)>>,
    /// Our notes, in order. Each goes before one side of a step.
    pub notes: Vec<(usize, StepSide, String)>,
    /// The step, and the side of it, that the checkpoint's text goes before.
    pub checkpoint_at: usize,
    #[serde(default)]
    pub checkpoint_side: StepSide,
    /// The steps that held a skill, rule or report for which there was no room, so that it is only
    /// in the files.
    #[serde(default)]
    pub filed: BTreeSet<usize>,
    /// The next compaction is expected to change nothing before this step.
    pub settled: usize,
    /// Nothing is left of the replies before this step, not even their first lines.
    #[serde(default)]
    pub oldest_exchange: usize,
    /// The user's first words, for a harness that leaves them out when it resumes, as Gemini CLI does.
    pub first_request: Option<String>,
}

/// A step begins with the assistant's turn, and ends with the user's side: results and messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StepSide {
    #[default]
    Assistant,
    User,
}

impl Dialogue {
    /// Whether an item on the user's side makes sense without the call before it.
    pub fn may_stay(history: &History, index: usize) -> bool {
        let item = history.items[index];
        match item.part.kind {
            Kind::User | Kind::Context | Kind::System | Kind::Image { nested: false } => true,
            // A document, unless it is part of a result.
            Kind::Unknown => {
                let parts = &history.prompt.entries[item.entry].message.parts;
                parts.iter().any(|part| part.kind == Kind::User)
                    && !parts
                        .iter()
                        .any(|part| matches!(part.kind, Kind::Output(_)))
            }
            _ => false,
        }
    }
}

/// The model's account of one stretch of the work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Chapter {
    pub title: String,
    pub sections: SummarySections,
    /// How many chapters have been condensed into this one. Zero while it is whole.
    #[serde(default)]
    pub stretches: u32,
    /// The title of the last of those chapters, if there are several.
    #[serde(default)]
    pub last_title: Option<String>,
}

impl fmt::Display for Chapter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let through = self
            .last_title
            .as_ref()
            .map(|title| format!(", through: {title}"))
            .unwrap_or_default();
        let state = if self.stretches > 0 {
            " (condensed)"
        } else {
            ""
        };
        write!(f, "# {}{through}{state}\n{}", self.title, self.sections)
    }
}

/// What was said before this history began: before the harness compacted, or in the conversation that this one carries
/// on. No request holds it any more, so its text is here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Past {
    pub opening: String,
    pub said: Vec<PastMessage>,
    pub closing: String,
    pub chapters: Vec<Chapter>,
    /// The model's newest description of where the work stands.
    #[serde(default)]
    pub present: SummarySections,
    pub index: PathBuf,
    pub files: Vec<PathBuf>,
    /// How many steps it had.
    #[serde(default)]
    pub steps: usize,
    #[serde(default)]
    pub began: Option<UtcDay>,
    /// Its replies get the fields that the server requires. False in the first two formats.
    #[serde(default)]
    pub has_fields: bool,
    /// See [`longhaul_providers::Rewrite::had_reasoning`].
    #[serde(default)]
    pub had_reasoning: bool,
    /// The fingerprint of the last step before this history began.
    #[serde(default)]
    pub last_step: Option<u64>,
}

impl Past {
    pub fn with_said(&self, said: Vec<PastMessage>) -> Past {
        Past {
            said,
            ..self.clone()
        }
    }
}

/// One message of the past, with its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PastMessage {
    pub rank: Priority,
    pub by_assistant: bool,
    pub text: String,
}

/// The kinds of text that may stay when their steps leave. Earlier kinds get their room first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Priority {
    /// The request in progress. It never leaves.
    Current,
    /// The user's earlier messages and answers.
    Request,
    /// The harness's opening, and the images of the request in progress. They stay outside the budget.
    Opening,
    /// What claims, inside a result, to be a message from the user.
    Found,
    /// What the harness has told the model that lasts.
    Rule,
    /// The assistant's words between calls, in this turn.
    CurrentRemark,
    /// What the assistant said to end a turn, or before the user broke in.
    Reply,
    /// The first lines of an older reply, in a note of ours.
    Gist,
    /// Sub-agents' reports in the request in progress, skills, and earlier images.
    Report,
    /// Sub-agents' reports in earlier requests, of which a reply has told the user.
    Finding,
    /// The assistant's words between calls in earlier turns. They stay until the first reply is cut
    /// down to its first lines.
    Remark,
    /// The user's note with this id. It stays outside the budget, and is never shortened.
    Note(u32),
}

/// A valid summary, which is stored until a cut uses it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub seal: Seal,
    pub sections: SummarySections,
    pub native: Option<NativeSummary>,
}

impl Summary {
    /// A summary of every step but the newest, to which the user may still add. `None` if the
    /// history has only that step.
    pub fn of(
        history: &History,
        sections: SummarySections,
        native: Option<NativeSummary>,
    ) -> Option<Summary> {
        (history.steps.len() > 1).then(|| Summary {
            seal: Seal::of(history, history.steps.len() - 1),
            sections,
            native,
        })
    }
}

/// The provider's own summary, which replays only on the route that made it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NativeSummary {
    pub route: String,
    pub json: String,
}

/// Hashes of the steps that a summary was written from, so that it never serves another history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seal {
    /// The summary covers the steps before this one.
    pub steps: usize,
    #[serde(rename = "print")]
    fingerprint: u64,
    loose: u64,
    outputs: Vec<u32>,
    /// One hash of all the images. `None` in the first two store formats, which list each image
    /// among the outputs.
    images: Option<u64>,
}

impl Seal {
    pub(crate) fn of(history: &History, steps: usize) -> Seal {
        let keys = history.steps[steps - 1].keys;
        let texts = (0..keys.outputs)
            .map(|output| history.output(output))
            .filter(|output| !is_image(output));
        let outputs = texts.map(|output| output.part.core_hash as u32).collect();
        Seal {
            steps,
            fingerprint: keys.fingerprint,
            loose: keys.loose,
            outputs,
            images: Some(keys.returned.images),
        }
    }

    pub(crate) fn is_of_an_old_format(&self) -> bool {
        self.images.is_none()
    }

    /// Whether `history` starts with those steps. Ids may differ, and the harness may have masked outputs or spelled
    /// them for another model; but the same commands with other results are another run.
    pub fn holds(&self, history: &History) -> bool {
        let Some([last, _]) = history.steps.get(self.steps.saturating_sub(1)..=self.steps) else {
            return false;
        };
        let outputs = (0..last.keys.outputs).map(|output| history.output(output));
        let outputs = outputs.filter(|output| self.is_of_an_old_format() || !is_image(output));
        let is_same_output = |(output, hash): (Item, &u32)| {
            [output.part.core_hash as u32, output.part.hash as u32].contains(hash)
                || is_mask(&output.text())
        };
        last.keys.fingerprint == self.fingerprint
            || last.keys.loose == self.loose
                && last.keys.outputs > 0
                && self
                    .images
                    .is_none_or(|images| last.keys.returned.may_have_images(images))
                && outputs.clone().count() == self.outputs.len()
                && outputs.zip(&self.outputs).all(is_same_output)
    }
}

fn is_image(item: &Item) -> bool {
    matches!(item.part.kind, Kind::Image { .. })
}

pub(crate) fn history_files(files: &[PathBuf]) -> impl Iterator<Item = &PathBuf> {
    files
        .iter()
        .filter(|path| name_of(path).starts_with(HISTORY_PREFIX))
}

/// The number of the first step in a history file, which is part of the file's name.
pub(crate) fn first_step_in(path: &Path) -> Option<usize> {
    name_of(path).split('-').find_map(|word| word.parse().ok())
}
