//! Cuts: a survey measures the view, the rule decides, and this module carries its verdict out.

mod rule;
mod survey;

use longhaul_providers::Kind;

pub(crate) use rule::{Moment, decide, threshold};
pub(crate) use survey::Survey;

use crate::compaction::{self, stays_whole};
use crate::draft::Draft;
use crate::placeholder::{self, LEAST_PRUNED_BYTES};
use crate::warmth::cached_pieces;
use crate::{Cut, EditKind, Layout, Limits, Obstacle, Overflow, Reason, Trigger, Warning};
use survey::Reach;

impl Draft<'_> {
    /// Makes the cut that is due, if any, and gives the reason either way.
    pub fn cut_if_due(&mut self) -> Reason {
        if let Some(overflow) = self.context.orders.overflow {
            self.believe(overflow);
        }
        let layout = self.layout();
        let moment = Moment { is_cold: self.is_cold(&layout), is_human_turn: self.history.is_human_turn() };
        let survey = Survey::of(self, &layout);
        self.state.step_tokens = survey.steps.iter().map(|step| step.all).sum();
        let verdict = match decide(&survey, moment, &self.numbers).cut {
            Ok((Trigger::Full { .. }, _)) | Err(_) if !self.may_compact() && !self.prunes() => Err(Obstacle::TurnedOff),
            Ok((trigger, _)) if !self.may_cut() && !matches!(trigger, Trigger::Full { .. }) => {
                Err(Obstacle::BoundThinking)
            }
            verdict => verdict,
        };
        let reason = verdict.map_or_else(Reason::NoCut, |(trigger, reach)| self.cut(&survey, trigger, reach));
        if let Some(limits) = self.limits.filter(|limits| survey.tokens >= limits.limit as f64) {
            self.shorten_newest(limits);
        }
        reason
    }

    /// The provider's count beats our estimate.
    fn believe(&mut self, overflow: Overflow) {
        let weight = self.layout().weight() as f64;
        // One token more, so that rounding cannot leave the view under its limit.
        let least = self.limits.map_or(0.0, |limits| limits.limit as f64 + 1.0);
        self.scale = overflow.tokens.map_or(self.scale, |tokens| tokens as f64 / weight).max(least / weight);
    }

    /// The cache holds nothing that a cut is expected to change.
    fn is_cold(&self, layout: &Layout) -> bool {
        let settled = self.state.settled_pieces(layout).max(layout.pieces_before(self.history.head));
        cached_pieces(self.context, self.history, layout, &self.state) <= settled
    }

    fn prunes(&self) -> bool {
        self.context.policy.prune.enabled && self.abilities.may_prune
    }

    /// Whether an output that weighs `weight` in the view can give way to a placeholder.
    fn may_prune(&self, output: usize, weight: usize, is_in_lasting_step: bool) -> bool {
        let part = self.history.output(output).part;
        self.prunes()
            && weight >= LEAST_PRUNED_BYTES
            && part.has_text()
            && (part.kind != Kind::Image { nested: false } || self.may_prune_users_image(output))
            && self.view.edit(self.history, output).is_none_or(|edit| edit.kind != EditKind::Prune)
            && !self.is_exempt(output)
            && !(is_in_lasting_step && stays_whole(self, self.history.outputs[output].step))
    }

    /// It stays with its message, unless no compaction bounds those or the provider has refused the view.
    fn may_prune_users_image(&self, output: usize) -> bool {
        let is_earlier = self.history.outputs[output].step < self.history.turn_start();
        match self.context.orders.overflow {
            Some(overflow) => is_earlier || overflow.tokens.is_none(),
            None => is_earlier && !self.may_compact(),
        }
    }

    fn cut(&mut self, survey: &Survey, trigger: Trigger, reach: Reach) -> Reason {
        let history = self.history;
        let steps = reach.steps - survey.first;
        if steps > 0 {
            compaction::compact(self, reach.steps);
        }
        if reach.steps > survey.finished.max(survey.summarised).max(survey.first) {
            self.warnings.push(Warning::NoSummary);
        }
        let pruned = self.prune(reach.outputs);
        match pruned.first() {
            _ if steps > 0 => self.note_cut(Cut::Compacted, history.head),
            Some(&item) => self.note_cut(Cut::Pruned, item),
            None => return Reason::NoCut(Obstacle::TooLittle { gathered: 0, needed: 1 }),
        }
        // The next cut is expected to change nothing before the dialogue's end or, if it only prunes, before the tail.
        let dialogue = self.view.checkpoint.as_ref().and_then(|checkpoint| checkpoint.dialogue.as_ref());
        let settled = match dialogue {
            Some(dialogue) if reach.steps == reach.outputs => dialogue.settled,
            _ => reach.outputs,
        };
        self.frontier = Some(history.steps[settled].items.start);
        let after = self.tokens() as u64;
        Reason::Cut { trigger, steps: steps as u64, outputs: pruned.len() as u64, before: survey.tokens as u64, after }
    }

    /// Prunes what the view still shows of the steps before `end`. Returns the items that now have a placeholder.
    fn prune(&mut self, end: usize) -> Vec<usize> {
        let (history, layout) = (self.history, self.layout());
        let lasting = compaction::lasting_steps(self, end, compaction::Budget::of(self).lasting_bytes).kept;
        let is_prunable = |&output: &usize| {
            let place = history.outputs[output];
            self.may_prune(output, layout.weight_of(place.item), lasting.contains(&place.step))
        };
        let outputs: Vec<usize> = (0..history.steps[end].outputs.start).filter(is_prunable).collect();
        let mut items = Vec::new();
        for output in outputs {
            if let Some(file) = placeholder::file_for(self.context, history, &self.view, output) {
                let edit = placeholder::pruned(history.output(output), history.call_of(output), &file.path);
                self.put(output, edit, Some(file));
                items.push(history.outputs[output].item);
            }
        }
        items
    }

    /// Where the newest outputs alone exceed the limit, they share what room is left.
    fn shorten_newest(&mut self, limits: Limits) {
        let (history, layout) = (self.history, self.layout());
        let excess = layout.weight() as f64 - limits.full as f64 / self.scale;
        let is_text = |output: &usize| !matches!(history.output(*output).part.kind, Kind::Image { .. });
        let outputs: Vec<usize> = history.newest().outputs.clone().filter(is_text).collect();
        let weight: usize = outputs.iter().map(|&output| layout.weight_of(history.outputs[output].item)).sum();
        if layout.weight() as f64 * self.scale >= limits.limit as f64 && weight as f64 > excess {
            let budget = ((weight as f64 - excess) as usize / outputs.len() / 2).max(256);
            outputs.into_iter().for_each(|output| self.spill(output, budget));
        }
    }
}
