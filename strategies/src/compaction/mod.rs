//! Takes the older tool steps out of a view. What was said stays in place, and a checkpoint stands for the rest.

mod budget;
mod files;
mod lines;
mod marks;
mod recall;
mod record;
mod shorten;
mod steps;
mod text;

use std::collections::BTreeSet;
use std::sync::Arc;

use longhaul_providers::Voice;

pub(crate) use budget::Budget;
pub use recall::recall;
pub(crate) use steps::bound_steps;

use crate::checkpoint::{Chapter, Checkpoint, Dialogue, Seal};
use crate::days::Days;
use crate::draft::Draft;
use crate::summary::{Section, Sections, Summary};
use crate::words::abridged;
use text::Contents;

/// Takes out the steps before `boundary`, but for `kept_steps`. Where no summary covers them all, the checkpoint says so.
pub(crate) fn compact(draft: &mut Draft, boundary: usize, kept_steps: BTreeSet<usize>) {
    let (summary, earlier) = (draft.summary(), draft.view.checkpoint.clone());
    let (budget, days, written) = (Budget::of(draft), days_of(draft), draft.files.len());
    let (mut chapters, present) = chapters_and_present(earlier.as_deref(), summary, &days);
    let mut files = earlier.as_ref().map(|earlier| earlier.files.clone()).unwrap_or_default();
    let index = files::write_history(draft, boundary, &days, summary.and(chapters.last()), &mut files);
    let dialogue = dialogue(draft, boundary, &kept_steps, budget, &days);
    steps::flag_stale_reads(draft, boundary, &kept_steps);
    files::add_new(&mut files, &draft.files[written..]);
    text::condense(&mut chapters, budget.chapter_bytes);

    let is_covered = summary.is_some_and(|summary| summary.seal.steps >= boundary);
    if !is_covered {
        draft.warning = Some(
            "No valid summary came in time. The agent goes on with what was said, the list of files and the history on \
             disk, and has been told so."
                .to_owned(),
        );
    }
    let history = draft.history;
    let summarised =
        summary.map(|summary| summary.seal.steps).or(earlier.map(|earlier| earlier.summarised())).unwrap_or(0);
    let is_overtaken = (summarised + 1..history.steps.len()).any(|step| history.has_request(step));
    let mut checkpoint = Checkpoint {
        text: String::new(),
        native: None,
        seal: Seal::of(history, boundary),
        kept_steps,
        sections: present,
        files,
        dialogue: Some(dialogue),
        chapters,
        summarised: Some(summarised),
        days,
    };
    // The record tells what the view has lost, so the view comes first.
    draft.view.to_mut().checkpoint = Some(Arc::new(checkpoint.clone()));
    let record = record::record(draft, boundary, budget);
    let contents = Contents {
        index: &index,
        files: &checkpoint.files,
        chapters: &checkpoint.chapters,
        present: checkpoint.sections.as_ref(),
        is_overtaken,
        is_covered,
        record: &record,
    };
    let native = summary.and_then(|summary| summary.native.clone()).filter(|_| is_covered);
    (checkpoint.text, checkpoint.native) =
        (contents.text(), native.map(|native| (native, contents.without_summary().text())));
    draft.view.to_mut().checkpoint = Some(Arc::new(checkpoint));
    draft.state.days.keep_newest();
}

/// Puts steps that have left back in their places.
pub(crate) fn bring_back(draft: &mut Draft, steps: Vec<usize>) {
    let Some(mut checkpoint) = draft.view.checkpoint.clone().map(Arc::unwrap_or_clone) else { return };
    let (boundary, written) = (checkpoint.seal.steps, draft.files.len());
    checkpoint.kept_steps = bound_steps(draft.history, boundary, checkpoint.kept_steps.iter().copied().chain(steps));
    if checkpoint.dialogue.is_some() {
        checkpoint.dialogue =
            Some(dialogue(draft, boundary, &checkpoint.kept_steps, Budget::of(draft), &checkpoint.days));
        files::add_new(&mut checkpoint.files, &draft.files[written..]);
    }
    draft.view.to_mut().checkpoint = Some(Arc::new(checkpoint));
}

/// Chooses from the whole history each time, so that nothing wears away over many compactions.
fn dialogue(draft: &mut Draft, boundary: usize, kept: &BTreeSet<usize>, budget: Budget, days: &Days) -> Dialogue {
    let past = draft.view.past.clone();
    let mut lines = lines::of_past(past.as_deref());
    lines.extend(lines::of_steps(draft, boundary, kept));
    budget.choose(&mut lines);
    shorten::file_originals(draft, &mut lines);
    if let Some(past) = past {
        draft.view.to_mut().past = Some(Arc::new(past.with_said(lines::said_in_past(&lines))));
    }
    Dialogue { first_request: first_request(draft, budget), ..marks::arrange(draft, boundary, kept, &lines, days) }
}

fn first_request(draft: &Draft, budget: Budget) -> Option<String> {
    let history = draft.history;
    let requests = history.steps[0].items.clone().filter(|&item| history.is_request(item));
    let words: Vec<_> = requests.map(|item| Voice::without_preamble(&history.items[item].text()).to_owned()).collect();
    let stored = || draft.view.checkpoint.as_ref()?.dialogue.as_ref()?.first_request.clone();
    let words = abridged(words.join("\n\n").trim(), budget.dialogue_bytes / 8).to_string();
    Some(words).filter(|words| !words.is_empty()).or_else(stored)
}

fn days_of(draft: &Draft) -> Days {
    match &draft.view.checkpoint {
        Some(checkpoint) => draft.state.days.after(&checkpoint.days),
        None => draft.state.days.clone(),
    }
}

/// A summary adds a chapter, and replaces the statement of the present.
fn chapters_and_present(
    earlier: Option<&Checkpoint>,
    summary: Option<&Summary>,
    days: &Days,
) -> (Vec<Chapter>, Option<Sections>) {
    let mut chapters = earlier.map(|earlier| earlier.chapters.clone()).unwrap_or_default();
    let from = earlier.map_or(0, Checkpoint::summarised);
    let Some(summary) = summary.filter(|summary| summary.seal.steps > from) else {
        return (chapters, earlier.and_then(|earlier| earlier.sections.clone()));
    };
    let (told, present) =
        summary.sections.0.clone().into_iter().partition(|(section, _)| Section::is_of_chapter(*section));
    // A checkpoint of the first format has no chapters, and its summary's lines were carried into this one.
    let steps = if chapters.is_empty() { 0 } else { from }..summary.seal.steps + 1;
    let title = format!("Steps {} to {}{}", steps.start, steps.end - 1, days.suffix_for(&steps));
    chapters.push(Chapter { title, sections: Sections(told) });
    (chapters, Some(Sections(present)))
}
