//! The texts that stand in for an output. None invites the agent to repeat a call, which may have changed something.

use std::fmt::Write;
use std::path::Path;

use longhaul_providers::{Action, Item, Kind};

use crate::speaker::{found_in, split_reminders};
use crate::words::{abridged, grouped, head, opening, tail};
use crate::{Edit, EditKind, File, History, Situation, View};

const ERROR_WORDS: [&str; 8] = ["error", "fail", "panic", "exception", "fatal", "traceback", "assert", "denied"];
const MOST_ERROR_LINES: usize = 30;
/// What a placeholder may quote, to tell a reader what it stands for.
const HINT_BYTES: usize = 120;
/// What may stay of the messages and rules that a harness has appended to an output.
const LASTING_BYTES: usize = 4000;
/// The least that an output must weigh for a placeholder to save anything worth a file.
pub(crate) const LEAST_PRUNED_BYTES: usize = 450;
/// The most that a placeholder spends on the names in its output.
pub(crate) const NAMES_BYTES: usize = 200;
/// About what a placeholder weighs.
pub(crate) const PLACEHOLDER_BYTES: usize = 170;

/// An output's exact bytes and their file extension. `None` for what cannot go to a file.
fn content(item: Item) -> Option<(Vec<u8>, &'static str)> {
    match item.part.kind {
        Kind::Image { .. } => item.image(),
        _ => item.part.has_text().then(|| (item.text().into_owned().into_bytes(), "txt")),
    }
}

/// The file for an output: the one that its edit names already, or a new one.
pub(crate) fn file_for(situation: &Situation, history: &History, view: &View, output: usize) -> Option<File> {
    let (content, extension) = content(history.output(output))?;
    let named =
        view.edit(history, output).filter(|edit| edit.kind != EditKind::Answer).and_then(|edit| edit.file.clone());
    Some(match named {
        Some(path) => File { path, content },
        None => situation.file(&view.folder, "", content, extension),
    })
}

/// The files of the edits for which `wanted` holds, made again from the request.
pub fn files_of(history: &History, view: &View, wanted: impl Fn(&Path) -> bool) -> Vec<File> {
    let rebuild = |(output, edit): (usize, &Edit)| {
        let path = edit.file.clone().filter(|path| edit.kind != EditKind::Answer && wanted(path))?;
        Some(File { path, content: content(history.output(output))?.0 })
    };
    view.edits_in(history).filter_map(rebuild).collect()
}

/// The head, the tail and the lines between them that look like errors, in about `budget` bytes.
pub(crate) fn spilled(item: Item, path: &Path, budget: usize) -> Edit {
    let whole = item.text();
    let (text, reminders) = split_reminders(&whole);
    let first = head(text, budget * 5 / 10);
    let first = first.rfind('\n').filter(|end| *end > first.len() / 2).map_or(first, |end| &first[..=end]);
    let last = tail(&text[first.len()..], budget * 3 / 10);
    let last = last.find('\n').filter(|start| *start < last.len() / 2).map_or(last, |start| &last[start + 1..]);
    let middle = &text[first.len()..text.len() - last.len()];
    let from_line = first.matches('\n').count() + 1;
    let mut note = format!(
        "[longhaul: this output has {} bytes in {} lines. Lines {} to {} are left out here. All of it is in {}",
        grouped(whole.len() as u64),
        grouped(whole.lines().count() as u64),
        from_line,
        from_line + middle.lines().count().saturating_sub(1),
        path.display(),
    );
    let mut errors = String::new();
    let error_lines = middle.lines().enumerate().filter(|(_, line)| looks_like_error(line));
    for (offset, line) in error_lines.take(MOST_ERROR_LINES) {
        if errors.len() < budget * 2 / 10 {
            let _ = writeln!(errors, "{}: {}", from_line + offset, head(line, 240));
        }
    }
    if !errors.is_empty() {
        let _ = write!(note, "\nLeft-out lines that look like errors:\n{errors}");
    }
    // The agent has yet to see the reminders, so all stay.
    let (feedback, reminders) = (lasting(item, middle), abridged(reminders, budget.max(LASTING_BYTES)));
    let text = format!("{first}\n{note}]{feedback}\n{last}{reminders}");
    Edit { kind: EditKind::Spill, hash: item.part.hash, text, file: Some(path.to_owned()) }
}

pub(crate) fn pruned(item: Item, call: Option<Item>, path: &Path, names: &[&str]) -> Edit {
    let text = if matches!(item.part.kind, Kind::Image { .. }) {
        format!("[longhaul: older image moved to {}]", path.display())
    } else {
        let whole = item.text();
        let (size, hint) = (grouped(whole.len() as u64), hint(item, call, split_reminders(&whole).0));
        let names = if names.is_empty() { String::new() } else { format!("\nSome names in it: {}", names.join(" ")) };
        format!(
            "[longhaul: older output, {size} bytes, moved to {}]{hint}{names}{}",
            path.display(),
            lasting(item, &whole)
        )
    };
    Edit { kind: EditKind::Prune, hash: item.part.hash, text, file: Some(path.to_owned()) }
}

/// What may be the user's words or a rule stays where it was found.
fn lasting(item: Item, text: &str) -> String {
    let found: String = found_in(item, text).into_iter().flat_map(|(_, text)| ["\n", text]).collect();
    abridged(&found, LASTING_BYTES)
}

/// The call beside a placeholder says what was read or searched for. What it does not say is how a command ended.
fn hint(item: Item, call: Option<Item>, text: &str) -> String {
    let mut lines = text.lines().filter(|line| !line.trim().is_empty());
    let (label, line) = match call.map(|call| call.gist().action) {
        _ if item.gist().failed => {
            ("It failed", lines.clone().find(|line| looks_like_error(line)).or(lines.next_back()))
        }
        Some(Action::Run) => ("It ended", lines.next_back()),
        Some(Action::Ask | Action::Other) | None => ("It began", lines.next()),
        Some(_) => return String::new(),
    };
    line.map(|line| format!("\n{label}: {}", opening(line, HINT_BYTES))).unwrap_or_default()
}

fn looks_like_error(line: &str) -> bool {
    let line = head(line, 400).to_ascii_lowercase();
    ERROR_WORDS.iter().any(|word| line.contains(word))
}
