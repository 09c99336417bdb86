//! Edits to outputs that the provider has not seen yet. They cost no cache and no thinking.

use longhaul_providers::{Action, Kind};

use crate::draft::Draft;
use crate::placeholder;
use crate::read_back::{
    answer_failed_read, answer_shortened_read, answer_unchanged_read, is_read_back,
};

/// `seen` is the number of outputs that an earlier request carried.
pub(crate) fn edit_new_outputs(draft: &mut Draft, seen: usize) {
    let history = draft.history;
    let newest = history.newest().outputs.clone();
    for output in newest.start.max(seen)..newest.end {
        let item = history.output(output);
        if matches!(item.part.kind, Kind::Image { .. }) || !item.part.has_text() {
            continue;
        }
        if is_read_back(draft.context, history, &draft.view, output) {
            answer_failed_read(draft, output);
            answer_shortened_read(draft, output);
        } else if item.part.weight > spill_bytes(draft, output) && may_spill(draft, output) {
            spill(draft, output, spill_bytes(draft, output) / 2);
        } else {
            answer_unchanged_read(draft, output);
        }
    }
}

fn may_spill(draft: &Draft, output: usize) -> bool {
    draft.context.policy.spill.enabled && draft.mode.shortens() && !draft.is_exempt(output)
}

/// The size above which this output is spilled. A small window lowers it, so that one output cannot
/// fill the window.
fn spill_bytes(draft: &Draft, output: usize) -> usize {
    let is_wanted_whole = draft
        .history
        .call_of(output)
        .is_some_and(|call| matches!(call.gist().action, Action::Read | Action::Ask));
    let usual = if is_wanted_whole {
        draft.tuning.spill_read_bytes
    } else {
        draft.tuning.spill_bytes
    } as usize;
    let share_of_limit = draft
        .limits
        .map(|limits| (limits.limit as f64 / draft.tokens_per_byte / 4.0) as usize);
    usual.min(share_of_limit.unwrap_or(usize::MAX).max(1024))
}

/// Moves an output to a file and keeps about `budget` bytes of it, if that makes it shorter.
pub(crate) fn spill(draft: &mut Draft, output: usize, budget: usize) {
    let item = draft.history.output(output);
    if let Some(file) = placeholder::file_for(draft.context, draft.history, &draft.view, output) {
        let edit = placeholder::spilled(item, &file, budget);
        if edit.text.len() < file.content.len() {
            draft.put(output, edit, Some(file));
            draft.spilled += 1;
        }
    }
}
