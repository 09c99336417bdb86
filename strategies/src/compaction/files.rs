//! The plain files that hold what a compaction takes out.

use std::fmt::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use longhaul_providers::Kind;

use super::index;
use crate::checkpoint::{Chapter, HISTORY_PREFIX, SUMMARY_SPEAKER};
use crate::days::Days;
use crate::draft::Draft;
use crate::frames::without_labels;
use crate::placeholder::file_for;
use crate::transcript::{transcript, whole};
use crate::{Checkpoint, EditKind, File};

/// Writes the steps that leave now and a new index, which takes the place of the old one in `files`. Returns the index.
/// It lists no request from step `listed` on, since the harness has kept those and they are listed when they leave.
pub(super) fn write_history(
    draft: &mut Draft,
    boundary: usize,
    listed: usize,
    days: &Days,
    chapter: Option<&Chapter>,
    files: &mut Vec<PathBuf>,
) -> PathBuf {
    let (written, steps) = (draft.files.len(), draft.view.boundary()..boundary);
    write_steps(draft, steps, days, chapter);
    add_new(files, &draft.files[written..]);
    let index = index::extended(draft, boundary, listed, days, chapter, files);
    files.retain(|path| !index::is_index(path));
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

/// "Steps 12 to 40, 2026-03-01".
pub(super) fn title(draft: &Draft, steps: &Range<usize>, days: &Days) -> String {
    let first = draft.view.first_number();
    format!("Steps {} to {}{}", first + steps.start, first + steps.end - 1, days.suffix_for(steps))
}

/// An output that has a file of its own, in the same folder, is named and not repeated.
fn write_steps(draft: &mut Draft, steps: Range<usize>, days: &Days, chapter: Option<&Chapter>) {
    let (context, history) = (draft.context, draft.history);
    let mut images = Vec::new();
    let mut output_text = |output: usize| {
        let item = history.output(output);
        let named = draft.view.edit(history, output).filter(|edit| edit.kind != EditKind::Answer);
        let image =
            matches!(item.part.kind, Kind::Image { .. }).then(|| file_for(context, history, &draft.view, output));
        let path = named.and_then(|edit| edit.file.clone()).or_else(|| {
            images.push(image.flatten()?);
            images.last().map(|file| file.path.clone())
        });
        path.map_or_else(|| whole(item), |path| format!("(in {})", path.display()))
    };
    let first = draft.view.first_number();
    let last = first + steps.end - 1;
    let mut text = title(draft, &steps, days) + ".\n";
    text.extend(steps.clone().map(|step| transcript(history, step, first + step, true, &mut output_text, |text| text)));
    if let Some(chapter) = chapter {
        let _ = write!(text, "[step {last}: {SUMMARY_SPEAKER}]\n{}", without_labels(&chapter.to_string()));
    }
    let prefix = format!("{HISTORY_PREFIX}{:05}-{last:05}-", first + steps.start);
    draft.files.push(context.file(&draft.view.folder, &prefix, text.into_bytes(), "txt"));
    draft.files.extend(images);
}

/// The file that has the step with this number.
pub(crate) fn history_file_of(checkpoint: &Checkpoint, number: usize) -> Option<&PathBuf> {
    let first_number = |path: &Path| name_of(path).split('-').find_map(|word| word.parse::<usize>().ok());
    checkpoint.segments().filter(|path| first_number(path).is_some_and(|first| first <= number)).last()
}
