//! Brings back what the user has pinned or asked for, if the view then still fits.

use crate::draft::Draft;
use crate::{Cut, PlanWarning, Reason, UserCommand, compaction};

pub(crate) fn restore(draft: &mut Draft) {
    let history = draft.history;
    let orders = draft.context.orders;
    let restores_all = orders.command == Some(UserCommand::RestoreAll);
    let has_left = |&output: &usize| draft.view.has_removed(history, output);
    let wanted: Vec<usize> = if restores_all {
        (0..history.outputs.len()).filter(has_left).collect()
    } else {
        orders
            .pins
            .range(..history.outputs.len())
            .copied()
            .filter(has_left)
            .collect()
    };
    let drops_checkpoint = restores_all && draft.view.checkpoint.is_some();
    if wanted.is_empty() && !drops_checkpoint {
        return;
    }
    let before = draft.view.clone();
    let written = draft.files.len();
    let mut first_change = wanted
        .iter()
        .map(|&output| history.outputs[output].item)
        .min()
        .unwrap_or(history.head);
    let steps = wanted.iter().map(|&output| history.outputs[output].step);
    let hidden: Vec<usize> = steps.filter(|&step| before.hides(step)).collect();
    for &output in &wanted {
        draft.view.to_mut().edits.remove(&history.edit_key(output));
    }
    if drops_checkpoint {
        draft.view.to_mut().checkpoint = None;
        first_change = history.head;
    } else if !hidden.is_empty() {
        compaction::bring_back(draft, hidden);
        first_change = history.head;
    }
    if draft
        .limits
        .is_some_and(|limits| draft.tokens() > limits.full as f64)
    {
        draft.view = before;
        draft.files.truncate(written);
        draft.warnings.push(PlanWarning::OriginalsDoNotFit);
    } else {
        draft.note_cut(Cut::Restored, first_change);
        draft.reasons.push(Reason::Restored {
            outputs: wanted.len() as u64,
        });
    }
}
