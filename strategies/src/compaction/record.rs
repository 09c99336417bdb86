//! What the calls themselves say of the work, with no model: the files, the plan, and a failure that still stands.

use std::collections::HashSet;
use std::fmt::Write;

use longhaul_providers::{Action, Gist};

use super::Budget;
use crate::History;
use crate::draft::Draft;
use crate::names::{Names, Texts};
use crate::transcript::arguments;
use crate::words::abridged;

/// How many files are listed as changed, and as read.
const MOST_FILES: [(&str, Action, usize); 2] = [("changed", Action::Edit, 40), ("read", Action::Read, 15)];
/// A lighter call holds no plan, as when it only enters a mode.
const LEAST_PLAN_BYTES: usize = 60;

/// The call of an output that reports no failure.
pub(super) fn succeeded<'a>(history: &History<'a>, output: usize) -> Option<&'a Gist> {
    history.call_of(output).filter(|_| !history.output(output).gist().failed).map(|call| call.gist())
}

/// Of the steps before `boundary`. It says nothing that a later step has overtaken.
pub(super) fn record(draft: &Draft, boundary: usize, budget: Budget) -> String {
    let (history, room) = (draft.history, budget.record_bytes);
    let left = history.steps.get(boundary).map_or(history.outputs.len(), |step| step.outputs.start);
    let (mut listed, mut text) = (Vec::<&str>::new(), String::new());
    for (label, action, most) in MOST_FILES {
        let calls = (0..left).rev().filter_map(|output| succeeded(history, output));
        let (first, most) = (listed.len(), most.min(4 + room / 60));
        for file in calls.filter(|call| call.action == action).flat_map(|call| &call.files) {
            let is_new = || !file.contains(&draft.view.folder) && !listed.iter().any(|known| is_same_file(known, file));
            if listed.len() < first + most && is_new() {
                listed.push(file);
            }
        }
        if listed.len() > first {
            let _ = writeln!(text, "Files {label}, newest first{}", under_common_folder(&listed[first..]));
        }
    }
    let texts = Texts::of(history);
    let names = Names::leaving(history, &texts, &draft.layout(), |_| false).by_file(history, budget.name_bytes);
    if !names.is_empty() {
        text.push_str("Names that came up in the steps that left, by the file that last had them, to search for:\n");
        text.extend(
            names.iter().map(|(file, names)| format!("{}: {}\n", file.as_deref().unwrap_or("other"), names.join(" "))),
        );
    }
    let this_turn = history.steps[history.turn_start()].outputs.end..history.outputs.len();
    let has_left = |output: &usize| *output < left;
    text.extend(plan(history, this_turn.clone()).filter(has_left).and_then(|output| {
        let (plan, step) = (arguments(&history.call_of(output)?.text()), history.outputs[output].step);
        Some(format!("The plan for the current request, as of step {step}:\n{}\n", abridged(&plan, room.max(400))))
    }));
    text.extend(failure(history, this_turn).filter(has_left).and_then(|output| {
        let (command, step) = (&history.call_of(output)?.gist().subject, history.outputs[output].step);
        let result = abridged(history.output(output).text().trim(), room.max(400) / 3);
        Some(format!("The last command that failed, at step {step}; it has not been run since: {command}\n{result}\n"))
    }));
    text
}

/// The end of a sentence that lists these paths, with the folder that most of them share named once.
fn under_common_folder(paths: &[&str]) -> String {
    let saving = |folder: &&str| folder.len() * (paths.iter().filter(|path| path.starts_with(folder)).count() - 1);
    let folders = paths
        .iter()
        .filter(|path| path.starts_with('/'))
        .flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..=at]));
    let Some(folder) = folders.max_by_key(saving).filter(|folder| saving(folder) > 40) else {
        return format!(": {}", paths.join(", "));
    };
    let short = |path: &&str| path.strip_prefix(folder).map_or((*path).to_owned(), |rest| format!("…/{rest}"));
    format!(", where …/ is {folder}: {}", paths.iter().map(short).collect::<Vec<_>>().join(", "))
}

/// One call may give the whole path, and another only its end.
pub(super) fn is_same_file(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|path| std::path::Path::new(path.trim_start_matches("./")));
    one.ends_with(other) || other.ends_with(one)
}

fn plan(history: &History, mut outputs: std::ops::Range<usize>) -> Option<usize> {
    outputs.rfind(|&output| {
        let has_items = history.call_of(output).is_some_and(|call| call.part.weight > LEAST_PLAN_BYTES);
        has_items && succeeded(history, output).is_some_and(|call| call.action == Action::Plan)
    })
}

/// The newest failure that says what went wrong, unless that command has been run again.
fn failure(history: &History, outputs: std::ops::Range<usize>) -> Option<usize> {
    let mut run_since = HashSet::new();
    let runs = outputs.rev().filter_map(|output| Some((output, history.call_of(output)?.gist())));
    let mut runs = runs.filter(|(_, call)| call.action == Action::Run && !call.subject.is_empty());
    let (output, _) = runs.find(|(output, call)| {
        let result = history.output(*output);
        run_since.insert(&call.subject) && result.gist().failed && result.text().lines().any(is_telling)
    })?;
    Some(output)
}

/// Not one of the lines in which a harness wraps a command's output.
fn is_telling(line: &str) -> bool {
    const WRAPPING: [&str; 8] =
        ["exit code", "exited with code", "wall time", "chunk id", "token count", "output:", "no output", "command:"];
    let line = line.trim().to_lowercase();
    let may_wrap = line.len() < 60 || line.starts_with("command:");
    !(line.is_empty() || may_wrap && WRAPPING.iter().any(|words| line.contains(words)))
}
