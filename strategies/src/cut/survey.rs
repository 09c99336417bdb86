//! Measures a view for the rule: what each step would give up, and what is allowed.

use longhaul_providers::{Fate, Kind, Part, Place};

use super::prune::may_prune;
use crate::compaction::{RetentionBudget, lasting_steps};
use crate::draft::Draft;
use crate::placeholder::PLACEHOLDER_BYTES;
use crate::{Layout, UserCommand, ViewLimits};

/// How far a cut goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CutExtent {
    /// The steps before this one leave.
    pub steps: usize,
    /// The steps from there up to this one lose their outputs.
    pub outputs: usize,
}

/// The sizes of one step, in tokens.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StepSize {
    pub all: f64,
    /// What the view loses when the step leaves, and when its outputs are pruned.
    pub leaving: f64,
    pub prunable: f64,
    /// What stays as dialogue when the step leaves.
    pub said: f64,
}

#[derive(Clone, Debug)]
pub(crate) struct Survey {
    pub tokens: f64,
    /// The oldest step that has not left, and the sizes from it to the newest.
    pub first: usize,
    pub steps: Vec<StepSize>,
    /// The steps before this one belong to finished requests.
    pub finished: usize,
    /// A summary covers the steps before this one.
    pub summarised: usize,
    /// How much more dialogue stays before the oldest has to give way.
    pub dialogue_room: f64,
    pub limits: Option<ViewLimits>,
    pub may_compact: bool,
    pub may_summarise: bool,
    pub is_ordered: bool,
    pub has_cheap_reads: bool,
}

impl Survey {
    pub fn of(draft: &Draft, layout: &Layout) -> Survey {
        let context = draft.context;
        let history = draft.history;
        let first = draft.view.boundary().clamp(1, history.steps.len());
        let budget = RetentionBudget::of(draft);
        let lasting = lasting_steps(draft, history.steps.len(), budget.lasting_bytes).kept;
        let mut steps = vec![StepSize::default(); history.steps.len() - first];
        let mut dialogue_room = budget.dialogue_bytes() as f64 * draft.tokens_per_byte;
        let mut step = 0;
        for piece in layout
            .pieces
            .iter()
            .filter(|piece| piece.item >= history.head && piece.place != Place::Insertion)
        {
            let part = history.items[piece.item].part;
            let weight = match layout.fates[piece.item] {
                Fate::Replace(text) => Part::weight_of(text),
                _ => part.weight,
            };
            let tokens = weight as f64 * draft.tokens_per_byte;
            while history.steps[step].items.end <= piece.item {
                step += 1;
            }
            let output = history.steps[step]
                .outputs
                .clone()
                .find(|&it| history.outputs[it].item == piece.item);
            let is_said = match part.kind {
                Kind::Assistant => history.steps[step].outputs.is_empty(),
                Kind::User | Kind::Context | Kind::System => output.is_none(),
                Kind::Image { nested } => !nested,
                _ => false,
            };
            let Some(size) = step.checked_sub(first).map(|offset| &mut steps[offset]) else {
                dialogue_room -= if is_said { tokens } else { 0.0 };
                continue;
            };
            let is_lasting = lasting.contains(&step);
            let is_prunable =
                output.is_some_and(|output| may_prune(draft, output, weight, is_lasting));
            let saved = if is_prunable {
                (weight - PLACEHOLDER_BYTES) as f64 * draft.tokens_per_byte
            } else {
                0.0
            };
            size.all += tokens;
            size.prunable += saved;
            match (is_lasting, is_said && !is_prunable) {
                (true, _) => size.leaving += saved,
                (false, true) => size.said += tokens,
                (false, false) => size.leaving += tokens,
            }
        }
        Survey {
            tokens: layout.weight() as f64 * draft.tokens_per_byte,
            first,
            steps,
            finished: history.turn_start() + 1,
            summarised: draft.summary().map_or(0, |summary| summary.seal.steps),
            dialogue_room: dialogue_room.max(0.0),
            limits: draft.limits,
            may_compact: draft.may_compact(),
            may_summarise: draft.may_compact() && context.may_call,
            is_ordered: context.orders.command == Some(UserCommand::Compact),
            has_cheap_reads: context.has_cheap_reads(),
        }
    }

    /// As the next request will find it, with one more step whose size is not known yet.
    pub fn with_next_step(mut self) -> Survey {
        self.steps.push(StepSize::default());
        self
    }

    pub fn newest(&self) -> usize {
        self.first + self.steps.len() - 1
    }

    /// The first of the newest steps that fit in `tokens`. They are at least two.
    pub fn tail(&self, tokens: f64) -> usize {
        let mut used = 0.0;
        let fitting = self.steps.iter().rev().take_while(|step| {
            used += step.all;
            used <= tokens
        });
        self.first + self.steps.len().saturating_sub(fitting.count().max(2))
    }

    /// A cut that takes steps out up to `steps`, where compaction is on, and prunes up to `outputs`.
    pub fn extent(&self, steps: usize, outputs: usize) -> CutExtent {
        let steps = if self.may_compact {
            steps.max(self.first)
        } else {
            self.first
        };
        CutExtent {
            steps,
            outputs: outputs.max(steps),
        }
    }

    /// The cut up to `tail` in which the request in progress loses only such steps as a summary covers.
    pub fn permitted(&self, tail: usize) -> CutExtent {
        self.extent(tail.min(self.finished.max(self.summarised)), tail)
    }

    /// About how many tokens a cut takes out.
    pub fn gain(&self, extent: CutExtent) -> f64 {
        let (leaving, pruned) =
            self.steps[..extent.outputs - self.first].split_at(extent.steps - self.first);
        let said: f64 = leaving.iter().map(|step| step.said).sum();
        let of_steps = leaving
            .iter()
            .map(|step| step.leaving)
            .chain(pruned.iter().map(|step| step.prunable));
        of_steps.sum::<f64>() + (said - self.dialogue_room).max(0.0)
    }
}
