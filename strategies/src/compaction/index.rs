//! The index by which the agent finds its history files. Each new index repeats the one before, so
//! the newest is complete.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use longhaul_providers::{Action, Kind};

use super::chapters::title;
use crate::checkpoint::{Chapter, first_step_in, history_files};
use crate::days::StepDates;
use crate::draft::Draft;
use crate::harness_summary::harness_summary;
use crate::paths::name_of;
use crate::sections::SummarySection;
use crate::words::opening;
use crate::{History, SpillFile, SpillFiles};

const PREFIX: &str = "index-";
const HEADING: &str = "The history files, oldest first, each with its topics and the start of each request and reply. \
                       In them, each passage is under a line such as \"[step 12: user]\".\n";
/// Follows the heading where the index before could not be read. Earlier releases always wrote such a line.
const POINTER: &str = " has an index of its own: ";
const LINE_BYTES: usize = 200;
const MOST_LINES_OF_SECTION: usize = 3;
const MOST_NAMES: usize = 15;
const NAME_BYTES: Range<usize> = 3..60;

pub(super) fn is_index(path: &Path) -> bool {
    name_of(path).starts_with(PREFIX)
}

/// Whether an index only names the one before it.
pub(super) fn points_back(text: &str) -> bool {
    text.lines()
        .nth(1)
        .is_some_and(|line| line.contains(POINTER))
}

/// The view's index, with an entry for each of `files` that it lacks. `chapter` is about the last of them.
pub(super) fn extended(
    draft: &Draft,
    boundary: usize,
    listed: usize,
    days: &StepDates,
    chapter: Option<&Chapter>,
    files: &[PathBuf],
) -> SpillFile {
    let first = draft.view.first_number();
    let mut text = HEADING.to_owned() + &earlier_entries(draft, files);
    let starts: Vec<(usize, &PathBuf)> = history_files(files)
        .filter_map(|path| Some((first_step_in(path)?.saturating_sub(first), path)))
        .collect();
    let ends = starts
        .iter()
        .skip(1)
        .map(|(start, _)| *start)
        .chain([boundary]);
    for (&(start, path), end) in starts.iter().zip(ends) {
        if text.contains(name_of(path)) {
            continue;
        }
        let steps = start..end.min(boundary);
        let about = if steps.is_empty() {
            "A summary".to_owned()
        } else {
            title(draft, &steps, days)
        };
        let _ = writeln!(text, "\n{}\n{about}", path.display());
        if starts.last() == Some(&(start, path)) {
            text.extend(chapter.map(topics));
        }
        text.extend(names(draft.history, steps.clone()));
        text.extend((start..steps.end.min(listed)).map(|step| exchange(draft, step, days)));
    }
    draft.context.file(
        &draft.view.folder,
        &format!("{PREFIX}{:05}-", first + boundary - 1),
        text.into(),
        "txt",
    )
}

/// The entries of the checkpoint's index, or else of the past's. An index that cannot be read now
/// is only named, so that the next one can try again.
fn earlier_entries(draft: &Draft, files: &[PathBuf]) -> String {
    let store = draft.context.files;
    let own = files
        .iter()
        .rfind(|path| is_index(path))
        .and_then(|path| entries_in(store, path));
    let past = || {
        draft
            .view
            .past
            .as_ref()
            .map(|past| format!("What went before{POINTER}{}\n", past.index.display()))
    };
    let mut entries = own.or_else(past).unwrap_or_default();
    while let Some((line, rest)) = entries.split_once('\n')
        && let Some((_, path)) = line.split_once(POINTER)
        && let Some(earlier) = entries_in(store, Path::new(path))
    {
        entries = earlier + rest;
    }
    entries
}

fn entries_in(store: &dyn SpillFiles, index: &Path) -> Option<String> {
    let text = String::from_utf8(store.read(index)?).ok()?;
    text.split_once('\n').map(|(_, entries)| entries.to_owned())
}

/// The first few lines of a chapter, since a summary puts first what matters most.
fn topics(chapter: &Chapter) -> String {
    SummarySection::OF_CHAPTER
        .into_iter()
        .flat_map(|section| {
            chapter
                .sections
                .statements(section)
                .take(MOST_LINES_OF_SECTION)
        })
        .map(|line| line.trim_start_matches(['-', '*', ' ']))
        .map(|line| format!("  Topic: {}\n", opening(line, LINE_BYTES)))
        .collect()
}

/// What the steps were about, without a model: the files that were changed, and what was said in backticks.
fn names(history: &History, steps: Range<usize>) -> Option<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    let mut count = |name: &str| {
        if NAME_BYTES.contains(&name.len()) && !name.contains('\n') {
            *counts.entry(opening(name, NAME_BYTES.end)).or_default() += 1;
        }
    };
    for step in steps.map(|step| &history.steps[step]) {
        let calls = step
            .outputs
            .clone()
            .filter_map(|output| history.successful_call(output));
        let changed = calls
            .filter(|call| call.action == Action::Edit)
            .flat_map(|call| &call.files);
        for name in changed.filter_map(|path| path.rsplit('/').next()) {
            count(name);
        }
        let is_said = |&item: &usize| {
            history.items[item].part.kind == Kind::Assistant || history.is_request(item)
        };
        for item in step.items.clone().filter(is_said) {
            let text = history.items[item].text();
            for quoted in text.split('`').skip(1).step_by(2) {
                count(quoted);
            }
        }
    }
    let mut names = Vec::from_iter(counts);
    names.sort_by_key(|(_, count)| Reverse(*count));
    let names = Vec::from_iter(names.into_iter().take(MOST_NAMES).map(|(name, _)| name));
    (!names.is_empty()).then(|| format!("  Names: {}\n", names.join(", ")))
}

/// The reply that ended a turn in this step, and the user's next request. A reply says what "go on" led to.
fn exchange(draft: &Draft, step: usize, days: &StepDates) -> String {
    let history = draft.history;
    let number = draft.view.first_number() + step;
    let date = days
        .of(step)
        .map(|day| format!(", {day}"))
        .unwrap_or_default();
    // Codex repeats the user's messages before its summary.
    let may_repeat = step < 2 && draft.view.past.is_some();
    let repeated = if may_repeat {
        harness_summary(history).map_or(0, |summary| summary.kept_from)
    } else {
        0
    };
    let line = |item: usize| {
        let is_reply = history.items[item].part.kind == Kind::Assistant && !history.has_call(step);
        if !is_reply && !history.is_request(item) {
            return None;
        }
        let speaker = if is_reply { ", reply" } else { "" };
        let start = opening(&history.items[item].text(), LINE_BYTES);
        (!start.is_empty()).then(|| format!("  step {number}{date}{speaker}: {start}\n"))
    };
    history.steps[step]
        .items
        .clone()
        .filter(|&item| item >= repeated)
        .filter_map(line)
        .collect()
}
