//! What the calls themselves say of the work, with no model: the files, the tasks, the plan, and a failure that still stands.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;

use longhaul_providers::json::Node;
use longhaul_providers::{Action, is_same_file};

use super::budget::RetentionBudget;
use super::lasting::skills_that_left;
use super::tasks::open_tasks;
use crate::History;
use crate::draft::Draft;
use crate::placeholder::is_wrapping;
use crate::words::abridged;

/// How many files are listed as changed, and as read.
const MOST_FILES: [(&str, Action, usize); 2] =
    [("changed", Action::Edit, 40), ("read", Action::Read, 15)];
const MOST_TASKS: usize = 60;
const MOST_SKILLS: usize = 12;

/// The record of the steps before `boundary`. It says nothing that a later step has overtaken.
pub(super) fn record(
    draft: &Draft,
    boundary: usize,
    kept: &BTreeSet<usize>,
    budget: RetentionBudget,
) -> String {
    let history = draft.history;
    let room = budget.record_bytes;
    let left = history
        .steps
        .get(boundary)
        .map_or(history.outputs.len(), |step| step.outputs.start);
    let mut listed = Vec::<&str>::new();
    let mut text = String::new();
    for (label, action, most) in MOST_FILES {
        let calls = (0..left)
            .rev()
            .filter_map(|output| history.successful_call(output));
        let first = listed.len();
        let most = most.min(4 + room / 60);
        for file in calls
            .filter(|call| call.action == action)
            .flat_map(|call| &call.files)
        {
            let is_new = || {
                !file.contains(&draft.view.folder)
                    && !listed.iter().any(|known| is_same_file(known, file))
            };
            if listed.len() < first + most && is_new() {
                listed.push(file);
            }
        }
        if listed.len() > first {
            let _ = writeln!(
                text,
                "Files {label}, newest first{}",
                under_common_folder(&listed[first..])
            );
        }
    }
    if !listed.is_empty() {
        text.push_str("These lists lack what scripts and other programs changed or read.\n");
    }
    let skills = skills_that_left(history, boundary, kept);
    if !skills.is_empty() {
        let names = skills[..skills.len().min(MOST_SKILLS)].join(", ");
        let _ = writeln!(
            text,
            "Skills that have left the prompt. Load one again before you work by it: {names}"
        );
    }
    let tasks = open_tasks(history);
    if tasks.iter().any(|task| task.step < boundary) {
        text.push_str("Your open tasks. The user's later words may have overtaken some:\n");
        text.extend(
            tasks
                .iter()
                .take(MOST_TASKS)
                .map(|task| format!("- ({}) {}\n", task.status, task.words)),
        );
    }
    let this_turn = history.steps[history.turn_start()].outputs.end..history.outputs.len();
    let has_left = |output: &usize| *output < left;
    if let Some((output, plan)) =
        written_plan(history, this_turn.clone()).filter(|(output, _)| has_left(output))
    {
        let step = draft.view.first_number() + history.outputs[output].step;
        let _ = writeln!(
            text,
            "The plan for the current request, from step {step}:\n{}",
            abridged(&plan, 4 * room)
        );
    }
    if let Some(output) = failure(history, this_turn).filter(has_left)
        && let Some(call) = history.call_of(output)
    {
        let command = &call.gist().subject;
        let step = draft.view.first_number() + history.outputs[output].step;
        let result = abridged(history.output(output).text().trim(), room.max(400) / 3);
        let _ = writeln!(
            text,
            "The last command that failed, at step {step}; it has not been run since: {command}\n{result}"
        );
    }
    text
}

/// The end of a sentence that lists these paths, with the folder that most of them share named once.
fn under_common_folder(paths: &[&str]) -> String {
    let saving = |folder: &&str| {
        folder.len() * (paths.iter().filter(|path| path.starts_with(folder)).count() - 1)
    };
    let folders = paths
        .iter()
        .filter(|path| path.starts_with('/'))
        .flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..=at]));
    let Some(folder) = folders
        .max_by_key(saving)
        .filter(|folder| saving(folder) > 40)
    else {
        return format!(": {}", paths.join(", "));
    };
    let short = |path: &&str| {
        path.strip_prefix(folder)
            .map_or((*path).to_owned(), |rest| format!("…/{rest}"))
    };
    format!(
        ", where …/ is {folder}: {}",
        paths.iter().map(short).collect::<Vec<_>>().join(", ")
    )
}

/// The newest plan that was given as prose, as on leaving a planning mode.
fn written_plan(history: &History, outputs: std::ops::Range<usize>) -> Option<(usize, String)> {
    let mut plans = outputs.rev().filter(|&output| {
        history
            .successful_call(output)
            .is_some_and(|call| call.action == Action::Plan)
    });
    plans.find_map(|output| {
        let arguments = history.call_of(output)?.text();
        Some((
            output,
            Node::root(arguments.as_bytes())
                .get("plan")?
                .text()?
                .into_owned(),
        ))
    })
}

/// The newest failure that says what went wrong, unless that command has been run again.
fn failure(history: &History, outputs: std::ops::Range<usize>) -> Option<usize> {
    let is_telling = |line: &str| !line.trim().is_empty() && !is_wrapping(line);
    let mut run_since = HashSet::new();
    let runs = outputs
        .rev()
        .filter_map(|output| Some((output, history.call_of(output)?.gist())));
    let mut runs = runs.filter(|(_, call)| call.action == Action::Run && !call.subject.is_empty());
    let (output, _) = runs.find(|(output, call)| {
        let result = history.output(*output);
        run_since.insert(&call.subject)
            && result.gist().failed
            && result.text().lines().any(is_telling)
    })?;
    Some(output)
}
