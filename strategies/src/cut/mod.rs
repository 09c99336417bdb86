//! Cuts. A survey measures the view, the rule decides, and this module carries the decision out.

mod prune;
mod rule;
mod survey;

use longhaul_providers::Kind;

pub(crate) use rule::{Moment, decide, threshold};
pub(crate) use survey::Survey;

use crate::draft::Draft;
use crate::first_sight::spill;
use crate::{
    Cut, CutObstacle, Layout, PlanWarning, Reason, ReportedOverflow, Trigger, ViewLimits,
    compaction,
};
use prune::{is_pruning_on, prune};

use survey::CutExtent;

/// Makes the cut that is due, if any, and gives the reason either way.
pub(crate) fn cut_if_due(draft: &mut Draft) -> Reason {
    if let Some(overflow) = draft.context.orders.overflow {
        adopt_reported_size(draft, overflow);
    }
    let layout = draft.layout();
    let moment = Moment {
        is_cold: is_cold(draft, &layout),
        is_human_turn: draft.history.is_human_turn(),
    };
    let survey = Survey::of(draft, &layout);
    draft.state.step_tokens = survey.steps.iter().map(|step| step.all).sum();
    let decision = match decide(&survey, moment, &draft.tuning).cut {
        Ok((Trigger::Full { .. }, _)) | Err(_) if !draft.may_compact() && !is_pruning_on(draft) => {
            Err(CutObstacle::TurnedOff)
        }
        Ok((trigger, _)) if !draft.may_cut() && !matches!(trigger, Trigger::Full { .. }) => {
            Err(CutObstacle::BoundThinking)
        }
        decision => decision,
    };
    let reason = match decision {
        Ok((trigger, extent)) => make_cut(draft, &survey, trigger, extent),
        Err(obstacle) => Reason::NoCut(obstacle),
    };
    if let Some(limits) = draft
        .limits
        .filter(|limits| survey.tokens >= limits.limit as f64)
    {
        shorten_newest(draft, limits);
    }
    reason
}

/// After an overflow, scales our estimate to the provider's count, and at least to the limit.
fn adopt_reported_size(draft: &mut Draft, overflow: ReportedOverflow) {
    let weight = draft.layout().weight() as f64;
    // One token more, so that rounding cannot leave the view under its limit.
    let least = draft.limits.map_or(0.0, |limits| limits.limit as f64 + 1.0);
    draft.tokens_per_byte = overflow
        .tokens
        .map_or(draft.tokens_per_byte, |tokens| tokens as f64 / weight)
        .max(least / weight);
}

/// Whether the cache holds nothing that a cut is expected to change, so that a cut is free.
fn is_cold(draft: &Draft, layout: &Layout) -> bool {
    let settled = draft
        .state
        .settled_pieces(layout)
        .max(layout.pieces_before(draft.history.head));
    draft
        .state
        .cached_pieces(draft.context, draft.history, layout)
        <= settled
}

fn make_cut(draft: &mut Draft, survey: &Survey, trigger: Trigger, extent: CutExtent) -> Reason {
    let history = draft.history;
    let steps = extent.steps - survey.first;
    if steps > 0 {
        compaction::compact(draft, extent.steps);
    }
    if extent.steps > survey.finished.max(survey.summarised).max(survey.first) {
        draft.warnings.push(PlanWarning::NoSummary);
    }
    let pruned = prune(draft, extent.outputs);
    match pruned.first() {
        _ if steps > 0 => draft.note_cut(Cut::Compacted, history.head),
        Some(&item) => draft.note_cut(Cut::Pruned, item),
        None => {
            return Reason::NoCut(CutObstacle::TooLittle {
                gathered: 0,
                needed: 1,
            });
        }
    }
    // The next cut is expected to change nothing before the dialogue's end or, if it only prunes, before the tail.
    let dialogue = draft.view.dialogue();
    let settled = match dialogue {
        Some(dialogue) if extent.steps == extent.outputs => dialogue.settled,
        _ => extent.outputs,
    };
    draft.stable_before = Some(history.steps[settled].items.start);
    let after = draft.tokens() as u64;
    Reason::Cut {
        trigger,
        steps: steps as u64,
        outputs: pruned.len() as u64,
        before: survey.tokens as u64,
        after,
    }
}

/// Where the newest outputs alone exceed the limit, they share what room is left.
fn shorten_newest(draft: &mut Draft, limits: ViewLimits) {
    let history = draft.history;
    let layout = draft.layout();
    let excess = layout.weight() as f64 - limits.full as f64 / draft.tokens_per_byte;
    let is_text = |output: &usize| !matches!(history.output(*output).part.kind, Kind::Image { .. });
    let outputs: Vec<usize> = history.newest().outputs.clone().filter(is_text).collect();
    let weight: usize = outputs
        .iter()
        .map(|&output| layout.weight_of(history.outputs[output].item))
        .sum();
    if layout.weight() as f64 * draft.tokens_per_byte >= limits.limit as f64
        && weight as f64 > excess
    {
        let budget = ((weight as f64 - excess) as usize / outputs.len() / 2).max(256);
        for output in outputs {
            spill(draft, output, budget);
        }
    }
}
