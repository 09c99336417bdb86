//! Replaces old outputs with placeholders.

use longhaul_providers::Kind;

use crate::EditKind;
use crate::compaction::{self, stays_whole};
use crate::draft::Draft;
use crate::placeholder::{self, LEAST_PRUNED_BYTES};

/// Prunes what the view still shows of the steps before `end`. Returns the items that now have a placeholder.
pub(super) fn prune(draft: &mut Draft, end: usize) -> Vec<usize> {
    let history = draft.history;
    let layout = draft.layout();
    let lasting = compaction::lasting_steps(
        draft,
        end,
        compaction::RetentionBudget::of(draft).lasting_bytes,
    )
    .kept;
    let is_prunable = |&output: &usize| {
        let place = history.outputs[output];
        may_prune(
            draft,
            output,
            layout.weight_of(place.item),
            lasting.contains(&place.step),
        )
    };
    let outputs: Vec<usize> = (0..history.steps[end].outputs.start)
        .filter(is_prunable)
        .collect();
    let mut items = Vec::new();
    for output in outputs {
        if let Some(file) = placeholder::file_for(draft.context, history, &draft.view, output) {
            let edit =
                placeholder::pruned(history.output(output), history.call_of(output), &file.path);
            draft.put(output, edit, Some(file));
            items.push(history.outputs[output].item);
        }
    }
    items
}

pub(super) fn is_pruning_on(draft: &Draft) -> bool {
    draft.context.policy.prune.enabled && draft.capabilities.may_prune
}

/// Whether an output that weighs `weight` in the view can give way to a placeholder.
pub(super) fn may_prune(
    draft: &Draft,
    output: usize,
    weight: usize,
    is_in_lasting_step: bool,
) -> bool {
    let part = draft.history.output(output).part;
    is_pruning_on(draft)
        && weight >= LEAST_PRUNED_BYTES
        && part.has_text()
        && (part.kind != Kind::Image { nested: false } || may_prune_users_image(draft, output))
        && draft
            .view
            .edit(draft.history, output)
            .is_none_or(|edit| edit.kind != EditKind::Prune)
        && !draft.is_exempt(output)
        && !(is_in_lasting_step && stays_whole(draft, draft.history.outputs[output].step))
}

/// The user's image stays with its message, unless compaction is off or the provider has refused
/// the view.
fn may_prune_users_image(draft: &Draft, output: usize) -> bool {
    let is_earlier = draft.history.outputs[output].step < draft.history.turn_start();
    match draft.context.orders.overflow {
        Some(overflow) => is_earlier || overflow.tokens.is_none(),
        None => is_earlier && !draft.may_compact(),
    }
}
