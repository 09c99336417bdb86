//! The plain files that hold what a compaction takes out, and the index by which the agent finds them.

use std::fmt::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use longhaul_providers::Kind;

use crate::checkpoint::{Chapter, HISTORY_PREFIX, history_files};
use crate::days::Days;
use crate::draft::Draft;
use crate::frames::without_labels;
use crate::placeholder::file_for;
use crate::transcript::{transcript, whole};
use crate::words::opening;
use crate::{EditKind, File};

const INDEX_PREFIX: &str = "index-";
const REQUEST_BYTES: usize = 200;

/// Writes the steps that leave now and a new index, which takes the place of the old one in `files`. Returns the index.
pub(super) fn write_history(
    draft: &mut Draft,
    boundary: usize,
    days: &Days,
    chapter: Option<&Chapter>,
    files: &mut Vec<PathBuf>,
) -> PathBuf {
    let (written, steps) = (draft.files.len(), draft.view.boundary()..boundary);
    write_steps(draft, steps, days, chapter);
    files.retain(|path| !name_of(path).starts_with(INDEX_PREFIX));
    add_new(files, &draft.files[written..]);
    let prefix = format!("{INDEX_PREFIX}{}{:05}-", part(draft), boundary - 1);
    let index = draft.situation.file(&draft.view.folder, &prefix, index(draft, boundary, days, files).into(), "txt");
    let path = index.path.clone();
    draft.files.push(index);
    path
}

pub(super) fn add_new(paths: &mut Vec<PathBuf>, files: &[File]) {
    for file in files {
        if !paths.contains(&file.path) {
            paths.push(file.path.clone());
        }
    }
}

pub(super) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Steps count from zero again after the harness's own compaction.
fn part(draft: &Draft) -> String {
    draft.view.past.as_ref().map(|past| format!("part{}-", past.parts + 1)).unwrap_or_default()
}

/// An output that has a file of its own, in the same folder, is named and not repeated.
fn write_steps(draft: &mut Draft, steps: Range<usize>, days: &Days, chapter: Option<&Chapter>) {
    let (situation, history) = (draft.situation, draft.history);
    let mut images = Vec::new();
    let mut output_text = |output: usize| {
        let item = history.output(output);
        let named = draft.view.edit(history, output).filter(|edit| edit.kind != EditKind::Answer);
        let image =
            matches!(item.part.kind, Kind::Image { .. }).then(|| file_for(situation, history, &draft.view, output));
        let path = named.and_then(|edit| edit.file.clone()).or_else(|| {
            images.push(image.flatten()?);
            images.last().map(|file| file.path.clone())
        });
        path.map_or_else(|| whole(item), |path| format!("(in {})", path.display()))
    };
    let mut text = format!("Steps {} to {}{}.\n", steps.start, steps.end - 1, days.suffix_for(&steps));
    text.extend(steps.clone().map(|step| transcript(history, step, true, &mut output_text, |text| text)));
    if let Some(chapter) = chapter {
        let _ = write!(text, "[step {}: the model's summary]\n{}", steps.end - 1, without_labels(&chapter.to_string()));
    }
    let prefix = format!("{HISTORY_PREFIX}{}{:05}-{:05}-", part(draft), steps.start, steps.end - 1);
    draft.files.push(situation.file(&draft.view.folder, &prefix, text.into_bytes(), "txt"));
    draft.files.extend(images);
}

fn index(draft: &Draft, boundary: usize, days: &Days, files: &[PathBuf]) -> String {
    let history = draft.history;
    let mut text = "The history files, oldest first, with the start of each request. In them, each passage is under a \
                    line such as \"[step 12: user]\".\n"
        .to_owned();
    if let Some(past) = &draft.view.past {
        let _ = writeln!(text, "What went before step 0 has an index of its own: {}", past.index.display());
    }
    let starts: Vec<(usize, &PathBuf)> =
        history_files(files).filter_map(|path| Some((first_step(path)?, path))).collect();
    let ends = starts.iter().skip(1).map(|(start, _)| *start).chain([boundary]);
    for (&(start, path), end) in starts.iter().zip(ends) {
        let _ = writeln!(
            text,
            "\n{}\nSteps {start} to {}{}",
            path.display(),
            end.saturating_sub(1),
            days.suffix_for(&(start..end))
        );
        for step in start..end.min(boundary) {
            let date = days.of(step).map(|day| format!(", {day}")).unwrap_or_default();
            for item in history.steps[step].items.clone().filter(|&item| history.is_request(item)) {
                let _ = writeln!(text, "  step {step}{date}: {}", opening(&history.items[item].text(), REQUEST_BYTES));
            }
        }
    }
    text
}

fn first_step(path: &Path) -> Option<usize> {
    name_of(path).split('-').find_map(|word| word.parse().ok())
}
