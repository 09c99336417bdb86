//! The older steps that stay, since they hold what the agent works by or what we do not understand.

use std::collections::{BTreeSet, HashSet};

use longhaul_providers::{Item, Kind};

use crate::History;
use crate::draft::Draft;
use crate::history::SKILL_FILE;
use crate::placeholder::PLACEHOLDER_BYTES;
use crate::transcript::arguments;
use crate::words::opening;

/// How Codex opens the item that gives a sub-agent its task. The task itself is encrypted, so no file can hold it.
const NEW_TASK: &str = "Message Type: NEW_TASK";

#[derive(Default)]
pub(crate) struct KeptSteps {
    pub kept: BTreeSet<usize>,
    /// What they weigh.
    pub bytes: usize,
    /// The steps that should have stayed, and for which there was no room.
    pub filed: BTreeSet<usize>,
}

/// Chooses which of the steps before `end` stay. The newest get the room first. Three kinds need no
/// room: pinned steps, the step that began the present work, and that of a sub-agent's newest task.
/// A skill stays only while something of the replies of its time does, or weeks of work would
/// gather every skill that was ever loaded.
pub(crate) fn lasting_steps(draft: &Draft, end: usize, room: usize) -> KeptSteps {
    let history = draft.history;
    let earlier = draft
        .view
        .checkpoint
        .iter()
        .flat_map(|checkpoint| checkpoint.kept_steps.iter().copied());
    let shown = earlier
        .chain(draft.view.boundary().max(1)..end)
        .filter(|&step| step < end);
    let start = (0..history.steps.len()).rfind(|&step| !history.has_call(step));
    // A sub-agent starts with a copy of its parent's history, so its task follows the call that spawned it.
    let task = history
        .items
        .iter()
        .rposition(|item| item.part.kind == Kind::Unknown && item.json().contains(NEW_TASK));
    let openings = [start, task.map(|item| history.step_of(item))];
    let dialogue = draft.view.dialogue();
    let oldest_exchange = dialogue.map_or(0, |dialogue| dialogue.oldest_exchange);
    let mut lasting = KeptSteps::default();
    let mut newer_skills = HashSet::new();
    for step in shown.rev() {
        let outputs = history.steps[step].outputs.clone();
        let skills = outputs.clone().filter(|&output| history.is_skill(output));
        let new_skills = skills
            .filter(|&output| newer_skills.insert(history.output(output).part.hash))
            .count();
        let is_whole = stays_whole(draft, step);
        if !is_whole && (new_skills == 0 || step < oldest_exchange) {
            continue;
        }
        let bytes = weight_when_kept(history, step, is_whole);
        if openings.contains(&Some(step))
            || draft.context.orders.pins.range(outputs).next().is_some()
        {
            lasting.kept.insert(step);
        } else if lasting.filed.is_empty() && lasting.bytes + bytes <= room {
            lasting.kept.insert(step);
            lasting.bytes += bytes;
        } else {
            lasting.filed.insert(step);
        }
    }
    lasting
}

/// Whether the user protects one of the step's outputs, or it has a block that we do not know.
pub(crate) fn stays_whole(draft: &Draft, step: usize) -> bool {
    let history = draft.history;
    let mut outputs = history.steps[step].outputs.clone();
    outputs.any(|output| draft.is_protected(output))
        || history.steps[step]
            .items
            .clone()
            .any(|item| is_unknown(history, item))
}

/// Whether we do not know an item. The provider's own tools and documents in a tool's result count
/// as known.
fn is_unknown(history: &History, index: usize) -> bool {
    let item = history.items[index];
    let parts = &history.prompt.entries[item.entry].message.parts;
    let is_in_result = || {
        item.is_document()
            && parts
                .iter()
                .any(|part| matches!(part.kind, Kind::Output(_)))
    };
    item.part.kind == Kind::Unknown && !item.is_hosted_tool_use() && !is_in_result()
}

/// What a step weighs if it stays. Unless it stays whole, its outputs other than skills are pruned.
fn weight_when_kept(history: &History, step: usize, is_whole: bool) -> usize {
    let all = history.weight(history.steps[step].items.clone());
    let pruned = history.steps[step]
        .outputs
        .clone()
        .filter(|&output| !is_whole && !history.is_skill(output));
    all - pruned
        .map(|output| {
            history
                .output(output)
                .part
                .weight
                .saturating_sub(PLACEHOLDER_BYTES)
        })
        .sum::<usize>()
}

/// The names of the skills that only the steps before `boundary` hold and that have left with them, newest first.
pub(super) fn skills_that_left(
    history: &History,
    boundary: usize,
    kept: &BTreeSet<usize>,
) -> Vec<String> {
    let mut seen = HashSet::new();
    let mut names = Vec::new();
    for output in (0..history.outputs.len())
        .rev()
        .filter(|&output| history.is_skill(output))
    {
        let Some(name) = history.call_of(output).map(skill_name) else {
            continue;
        };
        let step = history.outputs[output].step;
        if seen.insert(name.clone()) && step < boundary && !kept.contains(&step) {
            names.push(name);
        }
    }
    names
}

/// A skill's name: that of its folder, or else the arguments of the tool that loaded it.
fn skill_name(call: Item) -> String {
    let folder = call.gist().files.iter().find_map(|path| {
        let mut parts = path.rsplit(['/', '\\']);
        if parts.next() == Some(SKILL_FILE) {
            parts.next()
        } else {
            None
        }
    });
    opening(
        &folder.map_or_else(|| arguments(&call.text()), str::to_owned),
        60,
    )
}
