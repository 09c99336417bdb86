//! The message that stands for summarised steps: the model's summary, and what we derive from the history ourselves.

mod derived;
mod segment;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use longhaul_providers::{Kind, Role};
use serde::{Deserialize, Serialize};

use crate::History;
use crate::harness::is_mask;
use crate::plan::Draft;
use crate::summary::{Native, Sections};
pub(crate) use segment::transcript;

/// The user's words get this many tokens where no limit is known.
const USUAL_LIMIT_TOKENS: f64 = 200_000.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub text: String,
    pub seal: Seal,
    /// Steps before the seal's end that stay in the view.
    pub kept_steps: BTreeSet<usize>,
    /// The model's part, on which the next summary builds. `None` if no valid summary ever came.
    pub sections: Option<Sections>,
    /// The segments of summarised history, oldest first, and the other files that it names.
    pub files: Vec<PathBuf>,
    /// The provider's own summary, and the text that goes with it in place of `text`.
    pub(crate) native: Option<(Native, String)>,
}

/// Identifies the steps that a summary was written from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seal {
    /// It covers the steps before this one.
    pub steps: usize,
    print: u64,
    loose: u64,
    outputs: Vec<u32>,
}

impl Seal {
    pub(crate) fn of(history: &History, steps: usize) -> Seal {
        let keys = history.steps[steps - 1].keys;
        let outputs = (0..keys.outputs).map(|output| history.output(output).part.hash as u32).collect();
        Seal { steps, print: keys.print, loose: keys.loose, outputs }
    }

    /// Whether `history` starts with those steps. Ids may differ, and the harness may have masked outputs; but the
    /// same commands with other results are another run.
    pub fn holds(&self, history: &History) -> bool {
        let Some([last, _]) = history.steps.get(self.steps.saturating_sub(1)..=self.steps) else { return false };
        let is_same_output = |(output, hash): (usize, &u32)| {
            history.output(output).part.hash as u32 == *hash || is_mask(&history.output(output).text())
        };
        last.keys.print == self.print
            || last.keys.loose == self.loose
                && last.keys.outputs == self.outputs.len()
                && !self.outputs.is_empty()
                && self.outputs.iter().enumerate().all(is_same_output)
    }
}

impl Checkpoint {
    /// The message, and the provider's own summary if `route` is the one that made it.
    pub fn text_for(&self, route: &str) -> (&str, Option<&str>) {
        let native = self.native.as_ref().filter(|(native, _)| native.route == route);
        native.map_or((&self.text, None), |(native, text)| (text, Some(&native.json)))
    }

    pub fn segments(&self) -> impl Iterator<Item = &PathBuf> {
        self.files
            .iter()
            .filter(|path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(segment::PREFIX)))
    }

    /// Brings a summarised step back into the view.
    pub(crate) fn keep(&mut self, history: &History, step: usize) {
        self.kept_steps = bound_steps(history, self.seal.steps, self.kept_steps.iter().copied().chain([step]));
    }
}

/// The steps before `boundary` that must stay along with `wanted`: those that bear state, and those that hold the call
/// or a later result of one that stays.
pub(crate) fn bound_steps(history: &History, boundary: usize, wanted: impl Iterator<Item = usize>) -> BTreeSet<usize> {
    // pi restates its effort before every step. Only a change counts, or no step could leave.
    let mut changes: Vec<_> =
        history.items.iter().enumerate().filter(|(_, item)| item.part.kind == Kind::State).collect();
    changes.dedup_by_key(|(_, item)| item.part.hash);
    let changing_steps: BTreeSet<usize> = changes.into_iter().map(|(item, _)| history.step_of(item)).collect();
    let bears_state = |step: &usize| {
        let (items, next) = (&history.items[history.steps[*step].items.clone()], history.steps.get(step + 1));
        // A server tool's result may open the next assistant turn, and has no call id that we read.
        let is_continued = items.iter().any(|item| item.role == Role::Assistant && item.part.kind == Kind::Unknown)
            && next.is_some_and(|next| history.items[next.items.start].part.kind == Kind::Unknown);
        is_continued && step + 1 == boundary
            || changing_steps.contains(step)
            || items.iter().any(|item| matches!(item.part.kind, Kind::Tool(_)))
            // A file could forge this, so it stays where it was said and is not quoted as the user's.
            || history.steps[*step].outputs.clone().any(|output| history.output(output).gist().has_interjection)
    };
    let mut kept: BTreeSet<usize> = wanted.chain((1..boundary).filter(bears_state)).collect();
    let late_results = history.outputs.iter().filter_map(|output| Some((history.step_of(output.call?), output.step)));
    let links: Vec<(usize, usize)> = late_results.filter(|(call, result)| call != result).collect();
    loop {
        let stays = |step: &usize| *step >= boundary || kept.contains(step);
        match links.iter().find(|(call, result)| stays(call) != stays(result)) {
            Some(&(call, result)) => kept.extend([call, result]),
            None => return kept.into_iter().filter(|step| (1..boundary).contains(step)).collect(),
        }
    }
}

impl Draft<'_> {
    pub fn user_words_tokens(&self) -> f64 {
        self.limits.map_or(USUAL_LIMIT_TOKENS, |limits| limits.limit as f64).min(USUAL_LIMIT_TOKENS * 2.0)
            * self.situation.policy.compact.user_words_share
    }

    /// Replaces the steps before `boundary`. Where no summary covers them all, the checkpoint says so.
    pub fn compact(&mut self, boundary: usize, kept_steps: BTreeSet<usize>) {
        let (summary, earlier) = (self.summary(), self.view.checkpoint.clone());
        let mut files = earlier.as_ref().map(|earlier| earlier.files.clone()).unwrap_or_default();
        let written = self.files.len();
        self.write_segment(self.view.boundary()..boundary);
        let derived = self.derive(boundary);
        for file in &self.files[written..] {
            if !files.contains(&file.path) {
                files.push(file.path.clone());
            }
        }
        let sections =
            summary.map(|summary| summary.sections.clone()).or(earlier.and_then(|earlier| earlier.sections.clone()));
        let is_covered = summary.is_some_and(|summary| summary.seal.steps >= boundary);
        if !is_covered {
            self.warning = Some(
                "No valid summary came in time. The agent goes on with your own messages, the list of files and the \
                 history on disk, and has been told so."
                    .to_owned(),
            );
        }
        let native = summary.and_then(|summary| summary.native.clone()).filter(|_| is_covered);
        let checkpoint = Checkpoint {
            text: derived.text(&files, sections.as_ref(), is_covered),
            native: native.map(|native| (native, derived.text(&files, None, true))),
            seal: Seal::of(self.history, boundary),
            kept_steps,
            sections,
            files,
        };
        self.view.to_mut().checkpoint = Some(Arc::new(checkpoint));
    }
}
