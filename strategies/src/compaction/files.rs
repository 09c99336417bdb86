//! The plain files that hold what a compaction takes out.

use std::fmt::Write;
use std::ops::Range;
use std::path::PathBuf;

use longhaul_providers::Kind;

use super::chapters::title;
use super::index;
use crate::checkpoint::{Chapter, HISTORY_PREFIX};
use crate::days::StepDates;
use crate::draft::Draft;
use crate::frames::without_labels;
use crate::placeholder::file_for;
use crate::transcript::{transcript, whole};
use crate::{EditKind, SpillFile};

/// Writes the steps that leave now and a new index, which takes the place of the old one in `files`. Returns the index.
/// It lists no request from step `listed` on, since the harness has kept those and they are listed when they leave.
pub(super) fn write_history(
    draft: &mut Draft,
    boundary: usize,
    listed: usize,
    days: &StepDates,
    chapter: Option<&Chapter>,
    files: &mut Vec<PathBuf>,
) -> PathBuf {
    let written = draft.files.len();
    let steps = draft.view.boundary()..boundary;
    write_steps(draft, steps, days, chapter);
    add_new(files, &draft.files[written..]);
    let index = index::extended(draft, boundary, listed, days, chapter, files);
    files.retain(|path| !index::is_index(path));
    let path = index.path.clone();
    draft.files.push(index);
    path
}

pub(super) fn add_new(paths: &mut Vec<PathBuf>, files: &[SpillFile]) {
    for file in files {
        if !paths.contains(&file.path) {
            paths.push(file.path.clone());
        }
    }
}

/// An output that has a file of its own, in the same folder, is named and not repeated.
fn write_steps(
    draft: &mut Draft,
    steps: Range<usize>,
    days: &StepDates,
    chapter: Option<&Chapter>,
) {
    let context = draft.context;
    let history = draft.history;
    let mut images = Vec::new();
    let mut output_text = |output: usize| {
        let item = history.output(output);
        let named = draft
            .view
            .edit(history, output)
            .filter(|edit| edit.kind != EditKind::Answer);
        let mut path = named.and_then(|edit| edit.file.clone());
        if path.is_none()
            && matches!(item.part.kind, Kind::Image { .. })
            && let Some(image) = file_for(context, history, &draft.view, output)
        {
            path = Some(image.path.clone());
            images.push(image);
        }
        path.map_or_else(|| whole(item), |path| format!("(in {})", path.display()))
    };
    let first = draft.view.first_number();
    let last = first + steps.end - 1;
    let mut text = title(draft, &steps, days) + ".\n";
    text.extend(steps.clone().map(|step| {
        transcript(
            history,
            step,
            first + step,
            true,
            &mut output_text,
            |text| text,
        )
    }));
    if let Some((chapter, summary)) = chapter.zip(draft.summary()) {
        let whole = format!("# {}\n{}", chapter.title, summary.sections.clone().filled());
        let _ = write!(
            text,
            "[step {last}: the model's summary]\n{}",
            without_labels(&whole)
        );
    }
    let prefix = format!("{HISTORY_PREFIX}{:05}-{last:05}-", first + steps.start);
    draft
        .files
        .push(context.file(&draft.view.folder, &prefix, text.into_bytes(), "txt"));
    draft.files.extend(images);
}
