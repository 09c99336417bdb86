//! The texts that stand in for an output. None invites the agent to repeat a call, which may have changed something.

use std::fmt::Write;
use std::path::Path;

use longhaul_providers::{Action, Item, Kind};

use crate::reminders::{found_in, split_reminders};
use crate::words::{abridged, grouped, head, opening, tail};
use crate::{Edit, EditKind, History, PlanContext, SpillFile, View};

const ERROR_WORDS: [&str; 8] = [
    "error",
    "fail",
    "panic",
    "exception",
    "fatal",
    "traceback",
    "assert",
    "denied",
];
const MOST_ERROR_LINES: usize = 30;
/// What a placeholder may quote, to tell a reader what it stands for.
const HINT_BYTES: usize = 120;
/// What may stay of the messages and rules that a harness has appended to an output.
const LASTING_BYTES: usize = 4000;
/// The least that an output must weigh for a placeholder to save anything worth a file.
pub(crate) const LEAST_PRUNED_BYTES: usize = 450;
/// About what a placeholder weighs.
pub(crate) const PLACEHOLDER_BYTES: usize = 170;

/// An output's exact bytes and their file extension. `None` for what cannot go to a file.
fn content(item: Item) -> Option<(Vec<u8>, &'static str)> {
    match item.part.kind {
        Kind::Image { .. } => item.image(),
        _ => item
            .part
            .has_text()
            .then(|| (item.text().into_owned().into_bytes(), "txt")),
    }
}

/// The file for an output: the one that its edit names already, or a new one.
pub(crate) fn file_for(
    context: &PlanContext,
    history: &History,
    view: &View,
    output: usize,
) -> Option<SpillFile> {
    let (content, extension) = content(history.output(output))?;
    let named = view
        .edit(history, output)
        .filter(|edit| edit.kind != EditKind::Answer)
        .and_then(|edit| edit.file.clone());
    Some(match named {
        Some(path) => SpillFile { path, content },
        None => context.file(&view.folder, "", content, extension),
    })
}

/// The files of the edits for which `wanted` holds, made again from the request.
pub fn files_of(history: &History, view: &View, wanted: impl Fn(&Path) -> bool) -> Vec<SpillFile> {
    let rebuild = |(output, edit): (usize, &Edit)| {
        let path = edit
            .file
            .clone()
            .filter(|path| edit.kind != EditKind::Answer && wanted(path))?;
        Some(SpillFile {
            path,
            content: content(history.output(output))?.0,
        })
    };
    view.edits_in(history).filter_map(rebuild).collect()
}

/// The head, the tail and the lines between them that look like errors, in about `budget` bytes.
pub(crate) fn spilled(item: Item, file: &SpillFile, budget: usize) -> Edit {
    // The file has the text already, and it may be very large.
    let whole = String::from_utf8_lossy(&file.content);
    let path = &*file.path;
    let (text, reminders) = split_reminders(&whole);
    let first = head(text, budget * 5 / 10);
    let first = first
        .rfind('\n')
        .filter(|end| *end > first.len() / 2)
        .map_or(first, |end| &first[..=end]);
    let last = tail(&text[first.len()..], budget * 3 / 10);
    let last = last
        .find('\n')
        .filter(|start| *start < last.len() / 2)
        .map_or(last, |start| &last[start + 1..]);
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
    let error_lines = middle
        .lines()
        .enumerate()
        .filter(|(_, line)| looks_like_error(line));
    for (offset, line) in error_lines.take(MOST_ERROR_LINES) {
        if errors.len() < budget * 2 / 10 {
            let _ = writeln!(errors, "{}: {}", from_line + offset, head(line, 240));
        }
    }
    if !errors.is_empty() {
        let _ = write!(note, "\nLeft-out lines that look like errors:\n{errors}");
    }
    // The agent has yet to see the reminders, so all stay.
    let feedback = lasting(item, middle);
    let reminders = abridged(reminders, budget.max(LASTING_BYTES));
    let text = format!("{first}\n{note}]{feedback}\n{last}{reminders}");
    Edit {
        kind: EditKind::Spill,
        hash: item.part.hash,
        text,
        file: Some(path.to_owned()),
    }
}

pub(crate) fn pruned(item: Item, call: Option<Item>, path: &Path) -> Edit {
    let text = if matches!(item.part.kind, Kind::Image { .. }) {
        format!("[longhaul: older image moved to {}]", path.display())
    } else {
        let whole = item.text();
        let size = grouped(whole.len() as u64);
        let hint = hint(item, call, split_reminders(&whole).0);
        format!(
            "[longhaul: older output, {size} bytes, moved to {}]{hint}{}",
            path.display(),
            lasting(item, &whole)
        )
    };
    Edit {
        kind: EditKind::Prune,
        hash: item.part.hash,
        text,
        file: Some(path.to_owned()),
    }
}

/// The parts of an output that may be the user's words or a rule. They stay beside its placeholder.
fn lasting(item: Item, text: &str) -> String {
    let found: String = found_in(item, text)
        .into_iter()
        .flat_map(|(_, text)| ["\n", text])
        .collect();
    abridged(&found, LASTING_BYTES)
}

/// The call beside a placeholder says what was read or searched for. What it does not say is how a command ended. This
/// gives only what the harness has reported, and quotes a line without judging it.
fn hint(item: Item, call: Option<Item>, text: &str) -> String {
    let action = call.map_or(Action::Other, |call| call.gist().action);
    let is_error = matches!(&item.part.kind, Kind::Output(output) if output.is_error);
    let is_command = matches!(action, Action::Run | Action::Search);
    let ending = match item.gist().exit_code {
        Some(code) if is_command || is_error => format!("\nThe command exited with code {code}."),
        _ if is_error => "\nThe tool reported an error.".to_owned(),
        _ => String::new(),
    };
    let mut lines = text
        .lines()
        .filter(|line| !line.trim().is_empty() && !is_wrapping(line));
    let quoted = match action {
        Action::Run => lines.next_back().map(|line| ("last", line)),
        Action::Ask | Action::Other => lines.next().map(|line| ("first", line)),
        _ if is_error => lines.next().map(|line| ("first", line)),
        _ => None,
    };
    let quoted =
        quoted.map(|(which, line)| format!("\nIts {which} line: {}", opening(line, HINT_BYTES)));
    ending + &quoted.unwrap_or_default()
}

/// Whether this is one of the lines in which a harness wraps a command's output.
pub(crate) fn is_wrapping(line: &str) -> bool {
    const WRAPPING: [&str; 8] = [
        "exit code",
        "exited with code",
        "wall time",
        "chunk id",
        "token count",
        "output:",
        "no output",
        "command:",
    ];
    let line = line.trim().to_lowercase();
    let may_wrap = line.len() < 60 || line.starts_with("command:");
    may_wrap && WRAPPING.iter().any(|words| line.contains(words))
}

fn looks_like_error(line: &str) -> bool {
    let line = head(line, 400).to_ascii_lowercase();
    ERROR_WORDS.iter().any(|word| line.contains(word))
}
