//! The older steps that must stay along with others, and the reads in them that are out of date.

use std::collections::BTreeSet;

use longhaul_providers::{Action, Kind, is_same_file};

use crate::draft::Draft;
use crate::{Edit, EditKind, History};

const STALE: &str = "[longhaul: out of date. The file was changed after this read, by calls that have left the prompt.]\n";

/// The steps before `boundary` that must stay along with `wanted`: those that bear state, and those that hold the call
/// or a later result of one that stays.
pub(super) fn bound_steps(
    history: &History,
    boundary: usize,
    wanted: impl Iterator<Item = usize>,
) -> BTreeSet<usize> {
    // pi restates its effort before every step. Only a change counts, or no step could leave.
    let mut changes: Vec<_> = history
        .items
        .iter()
        .enumerate()
        .filter(|(_, item)| item.part.kind == Kind::State)
        .collect();
    changes.dedup_by_key(|(_, item)| item.part.hash);
    let changing_steps: BTreeSet<usize> = changes
        .into_iter()
        .map(|(item, _)| history.step_of(item))
        .collect();
    let bears_state = |step: &usize| {
        let items = &history.items[history.steps[*step].items.clone()];
        changing_steps.contains(step)
            || items
                .iter()
                .any(|item| matches!(item.part.kind, Kind::Tool(_)))
    };
    let mut kept: BTreeSet<usize> = wanted.chain((1..boundary).filter(bears_state)).collect();
    let late_results = history
        .outputs
        .iter()
        .filter_map(|output| Some((history.step_of(output.call?), output.step)));
    let continued = (2..=boundary).filter(|&step| continues_a_reply(history, step));
    let links = late_results
        .filter(|(call, result)| call != result)
        .chain(continued.map(|step| (step - 1, step)));
    let links: Vec<(usize, usize)> = links.collect();
    loop {
        let stays = |step: &usize| *step >= boundary || kept.contains(step);
        match links
            .iter()
            .find(|(call, result)| stays(call) != stays(result))
        {
            Some(&(call, result)) => kept.extend([call, result]),
            None => {
                return kept
                    .into_iter()
                    .filter(|step| (1..boundary).contains(step))
                    .collect();
            }
        }
    }
}

/// A hosted tool's result may open the next assistant turn, and has no call id that we read. Codex puts "aborted"
/// right after each call that has no result, which parts a reply's later calls from the reasoning that they need.
fn continues_a_reply(history: &History, step: usize) -> bool {
    let start = history.steps[step].items.start;
    let before = history.items[start - 1];
    let first = history.items[start];
    let is_aborted = || matches!(before.part.kind, Kind::Output(_)) && before.text() == "aborted";
    first.is_hosted_result() || matches!(first.part.kind, Kind::Call(_)) && is_aborted()
}

/// Marks each read that stays as out of date if a later change to its file has left the view.
pub(super) fn flag_stale_reads(draft: &mut Draft, boundary: usize, kept: &BTreeSet<usize>) {
    let history = draft.history;
    let mut changed: Vec<&String> = Vec::new();
    for output in (0..history.steps[boundary].outputs.start).rev() {
        let Some(call) = history.successful_call(output) else {
            continue;
        };
        let item = history.output(output);
        let stays = kept.contains(&history.outputs[output].step);
        if call.action == Action::Edit && !stays {
            changed.extend(&call.files);
        }
        let is_stale = || {
            call.files
                .iter()
                .any(|read| changed.iter().any(|path| is_same_file(read, path)))
        };
        if stays
            && call.action == Action::Read
            && matches!(item.part.kind, Kind::Output(_))
            && item.part.has_text()
            && is_stale()
        {
            let whole = || Edit {
                kind: EditKind::Answer,
                hash: item.part.hash,
                text: item.text().into(),
                file: None,
            };
            let edit = draft
                .view
                .edit(history, output)
                .cloned()
                .unwrap_or_else(whole);
            if edit.kind != EditKind::Prune && !edit.text.starts_with(STALE) {
                draft.put(
                    output,
                    Edit {
                        text: format!("{STALE}{}", edit.text),
                        ..edit
                    },
                    None,
                );
            }
        }
    }
}
