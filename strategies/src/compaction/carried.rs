//! Takes the past out of its conversation, for another session: with copies of its files, or as
//! plain text.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use super::index::is_index;
use crate::checkpoint::{HISTORY_PREFIX, PastMessage, Priority, history_files};
use crate::frames::without_labels;
use crate::paths::{moved, name_of};
use crate::{SpillFile, SpillFiles, View};

/// Gathers the past's files in one folder, since the old ones may be another project's or another machine's.
/// Returns them all.
pub fn move_past_to(view: &mut View, folder: &str, store: &dyn SpillFiles) -> Vec<SpillFile> {
    view.folder = folder.to_owned();
    let Some(past) = view.past.as_mut().map(Arc::make_mut) else {
        return Vec::new();
    };
    let home = store.root().join(folder);
    let old_files = std::mem::take(&mut past.files);
    let old_folders = BTreeSet::from_iter(old_files.iter().filter_map(|path| path.parent()));
    let rename = |text: &str| {
        old_folders
            .iter()
            .fold(text.to_owned(), |text, old| moved(&text, old, &home))
    };
    let copy = |path: &Path| {
        let mut content = store.read(path)?;
        // An output stays exactly as it was.
        if is_index(path) || name_of(path).starts_with(HISTORY_PREFIX) {
            content = rename(&String::from_utf8_lossy(&content)).into_bytes();
        }
        Some(SpillFile {
            path: home.join(name_of(path)),
            content,
        })
    };
    let mut names = BTreeSet::new();
    let distinct = old_files.iter().filter(|path| names.insert(name_of(path)));
    let files = Vec::from_iter(distinct.filter_map(|path| copy(path)));
    past.files = files.iter().map(|file| file.path.clone()).collect();
    past.index = home.join(name_of(&past.index));
    for text in past
        .said
        .iter_mut()
        .map(|said| &mut said.text)
        .chain([&mut past.closing])
    {
        *text = rename(text);
    }
    files
}

/// The past as plain text. Only a person's words are headed `user`, and no text can forge a
/// heading.
pub fn past_as_text(view: &View) -> String {
    let Some(past) = &view.past else {
        return String::new();
    };
    let headed = |PastMessage {
                      rank,
                      by_assistant,
                      text,
                  }: &PastMessage| {
        let speaker = match rank {
            _ if *by_assistant => "assistant",
            _ if text.starts_with("[longhaul") => return format!("{text}\n"),
            Priority::Request => "user",
            _ => "harness",
        };
        format!("[longhaul: {speaker}]\n{}\n", without_labels(text))
    };
    format!(
        "{}\n{}{}\n",
        past.opening,
        past.said.iter().map(headed).collect::<String>(),
        past.closing
    )
}

/// Every step of the past, from its history files, with the outputs that have files of their own.
pub fn whole_past(view: &View, files: &[SpillFile]) -> String {
    let texts = files
        .iter()
        .filter_map(|file| Some((file.path.as_path(), str::from_utf8(&file.content).ok()?)));
    let texts = HashMap::<&Path, &str>::from_iter(texts);
    let in_full = |line: &str| {
        let path = line
            .strip_prefix("(in ")
            .and_then(|rest| rest.strip_suffix(")\n"));
        let output = path.and_then(|path| texts.get(Path::new(path)));
        output.map_or_else(|| line.to_owned(), |output| without_labels(output) + "\n")
    };
    let segments = view.past.iter().flat_map(|past| history_files(&past.files));
    let segments = segments.filter_map(|path| texts.get(path.as_path()));
    segments
        .flat_map(|text| text.split_inclusive('\n'))
        .map(in_full)
        .collect()
}
