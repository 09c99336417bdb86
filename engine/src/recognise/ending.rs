//! Some clients end each request with a message that the next one leaves out, such as the time of
//! day. Nothing tells it from a message that stays, so a step that ends in one is kept under the
//! keys that come before it.

use longhaul_providers::Kind;
use longhaul_strategies::{History, HistoryKeys};

use super::project::Project;
use crate::records::{Ending, KnownStep};

/// The keys at which a later history may go on, without what follows them in this one.
fn early_ends<'a>(history: &'a History) -> &'a [HistoryKeys] {
    let Some(afterword) = history.afterword() else {
        return &[];
    };
    let newest = history.newest();
    let ends = &history.ends[history
        .ends
        .partition_point(|end| end.steps < history.steps.len())..];
    // The first end of a human turn lies right after the assistant's words, where no request ends.
    let is_spoken = history.items[newest.items.start..afterword]
        .iter()
        .any(|item| item.part.kind == Kind::User);
    let skipped = usize::from(history.steps.len() > 1 && is_spoken);
    ends.get(skipped..ends.len().saturating_sub(1))
        .unwrap_or_default()
}

pub(super) fn with_ending(mut step: KnownStep, history: &History, project: Project) -> KnownStep {
    step.state.ending = None;
    if let ends @ [first, ..] = early_ends(history) {
        let fingerprints: Vec<u64> = ends
            .iter()
            .map(|end| project.fingerprint(history, end))
            .collect();
        let anchor = step.anchor.replace(first.anchor.unwrap_or(fingerprints[0]));
        step.loose = first.loose;
        step.state.ending = Some(Ending {
            fingerprints,
            anchor,
        });
    }
    step
}

/// Whether the step's request reached as far as `end`, by its call ids.
pub(super) fn is_anchored_at(step: &KnownStep, history: &History, end: &HistoryKeys) -> bool {
    let own = step
        .state
        .ending
        .as_ref()
        .map_or(step.anchor, |ending| ending.anchor);
    let is_answered = end.steps < history.steps.len() && history.steps[end.steps - 1].keys == *end;
    end.anchor.is_some() && (end.anchor == own || is_answered && end.anchor == step.anchor)
}
