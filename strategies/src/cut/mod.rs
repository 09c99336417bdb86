//! The one rule for cuts: cut when the saving over the calls to come exceeds all that the cut costs, or to fit.

mod price;
mod survey;
mod worth;

pub(crate) use price::Moment;
pub(crate) use survey::{Choice, SUMMARY_TOKENS, Survey};
pub(crate) use worth::edits_from_memory;

use crate::draft::Draft;
use crate::names::{Names, Texts};
use crate::warmth::Warmth;
use crate::words::grouped;
use crate::{Cut, Limits, compaction, placeholder};

/// A cut removes at least this share of the view, so that cuts are few and large.
const LEAST_SHARE: f64 = 0.1;
/// In the middle of a turn and with a warm cache, little changes from one call to the next.
pub(crate) const CALLS_BETWEEN_SURVEYS: u32 = 4;
/// How much dearer a token's place becomes at each try to fit the view.
const PRESSURES: [f64; 7] = [1.01, 2.0, 4.0, 16.0, 100.0, 1e4, 1e8];

impl Draft<'_> {
    pub fn consider_cut(&mut self) {
        let (situation, history) = (self.situation, self.history);
        let layout = self.layout();
        let weight = layout.weight() as f64;
        let warm = Warmth::of(situation, history, &layout, &self.state, true).within(usize::MAX);
        let moment =
            Moment { is_cold: warm <= layout.pieces_before(history.head), is_human_turn: history.is_human_turn() };
        if let Some(counted) = situation.orders.overflowed {
            self.believe_overflow(weight, counted);
        }
        let tokens = weight * self.scale;
        // A cut now would be followed at once by another.
        let awaits_ordered_summary = situation.orders.compact && situation.may_compact();
        if let Some(limits) = self.limits.filter(|limits| tokens > limits.cut as f64) {
            self.fit(limits, moment);
        } else if situation.orders.compact && self.summary().is_some() {
            let survey = Survey::new(self, moment);
            if let Some(choice) = self.compaction(&survey, 1.0).or_else(|| self.compaction(&survey, 1e8)) {
                self.apply(choice, "you asked for it".to_owned(), moment);
            }
        } else if self.is_worth_a_survey(tokens, moment) && (moment.is_cold || !awaits_ordered_summary) {
            self.economise(moment);
        }
    }

    /// The provider's count beats our estimate.
    fn believe_overflow(&mut self, weight: f64, counted: Option<u64>) {
        let limit = self.limits.map(|limits| limits.limit as f64);
        self.scale = counted.map_or(self.scale, |tokens| tokens as f64 / weight).max(limit.unwrap_or(0.0) / weight);
    }

    pub fn is_worth_a_survey(&self, tokens: f64, moment: Moment) -> bool {
        let situation = self.situation;
        let is_near_limit = self.limits.is_some_and(|limits| tokens > limits.prepare as f64);
        let is_above_floor = tokens >= situation.tuning().floor_tokens && situation.model.prices.is_some();
        let is_due =
            moment.is_cold || moment.is_human_turn || self.state.pace.calls.is_multiple_of(CALLS_BETWEEN_SURVEYS);
        let is_allowed = self.may_cut(moment.is_human_turn);
        is_allowed && (is_near_limit || is_above_floor && is_due) && self.history.steps.len() > 2
    }

    fn compaction(&self, survey: &Survey, pressure: f64) -> Option<Choice> {
        survey.compact(survey.boundary(pressure).min(self.summary()?.seal.steps), pressure)
    }

    fn economise(&mut self, moment: Moment) {
        let survey = Survey::new(self, moment);
        // Near the limit a cut is coming anyway, so a good moment is taken even at a loss, if that can be afforded.
        let is_near_limit = self.limits.is_some_and(|limits| survey.tokens > limits.prepare as f64);
        let is_good_moment = is_near_limit && (moment.is_cold || moment.is_human_turn);
        let may_summarise = is_near_limit || survey.tokens >= self.situation.tuning().summary_floor_tokens;
        let compaction = self.compaction(&survey, 1.0).filter(|_| may_summarise);
        let saves_reasoning = is_good_moment && self.situation.model.binds_thinking;
        let compaction = compaction.filter(|choice| saves_reasoning || choice.price.stake() <= survey.most_at_stake);
        let is_ready =
            is_good_moment && compaction.as_ref().is_some_and(|choice| choice.removed_tokens > survey.tokens / 4.0);
        let pruning = survey.prune(1.0).filter(|_| !is_ready && self.situation.model.prices.is_some());
        let choices =
            pruning.into_iter().chain(compaction).filter(|choice| choice.removed_tokens >= survey.tokens * LEAST_SHARE);
        let Some(best) = choices.max_by(|a, b| a.price.net().total_cmp(&b.price.net())) else { return };
        let cache = if moment.is_cold { "the cache has expired, and " } else { "" };
        if is_ready {
            self.apply(best, "the view is near its limit, and this is a good moment".to_owned(), moment);
        } else if best.price.net() > 0.0 && self.situation.model.prices.is_some() {
            let reason = format!("{cache}it {}", best.price.in_words());
            self.apply(best, reason, moment);
        } else if self.situation.model.prices.is_some() {
            let tokens = grouped(best.removed_tokens as u64);
            self.decision = Some(format!("No cut: removing {tokens} tokens {}.", best.price.in_words()));
        }
    }

    /// Gives up the least that brings the view down to its target. Without a summary, steps go only as a last resort.
    fn fit(&mut self, limits: Limits, moment: Moment) {
        let survey = Survey::new(self, moment);
        let leaves = |choice: &Choice| (survey.tokens - choice.removed_tokens) as u64;
        let with_summary = |pressure| {
            let choices = survey.prune(pressure).into_iter().chain(self.compaction(&survey, pressure));
            choices.max_by(|a, b| a.removed_tokens.total_cmp(&b.removed_tokens))
        };
        let without_summary =
            |pressure| survey.compact(survey.boundary(pressure), pressure).filter(|_| self.situation.may_compact());
        let first_within = |choose: &dyn Fn(f64) -> Option<Choice>, tokens| {
            PRESSURES.into_iter().filter_map(choose).find(|choice| leaves(choice) <= tokens)
        };
        let hardest = PRESSURES[PRESSURES.len() - 1];
        let is_over = survey.tokens >= limits.limit as f64;
        let choice = first_within(&with_summary, limits.target)
            .or_else(|| first_within(&with_summary, limits.prepare))
            // A summary may yet come while there is room.
            .or_else(|| first_within(&with_summary, limits.cut * 9 / 10))
            .or_else(|| first_within(&without_summary, limits.target).filter(|_| is_over))
            .or_else(|| without_summary(hardest).or_else(|| with_summary(hardest)).filter(|_| is_over));
        let is_worthwhile = |choice: &Choice| {
            choice.removed_tokens >= survey.tokens * LEAST_SHARE / 2.0 || leaves(choice) < limits.limit
        };
        if let Some(choice) = choice.filter(is_worthwhile) {
            self.apply(choice, format!("the view had reached its limit of {} tokens", grouped(limits.limit)), moment);
        }
        self.shorten_newest(limits);
    }

    /// Where the newest outputs alone exceed the limit, they share what room is left.
    fn shorten_newest(&mut self, limits: Limits) {
        let (history, layout) = (self.history, self.layout());
        let excess = layout.weight() as f64 - limits.cut as f64 / self.scale;
        let is_text =
            |output: &usize| !matches!(history.output(*output).part.kind, longhaul_providers::Kind::Image { .. });
        let outputs: Vec<usize> = history.newest().outputs.clone().filter(is_text).collect();
        let weight: usize = outputs.iter().map(|&output| layout.weight_of(history.outputs[output].item)).sum();
        if layout.weight() as f64 * self.scale >= limits.limit as f64 && weight as f64 > excess {
            let budget = ((weight as f64 - excess) as usize / outputs.len() / 2).max(256);
            outputs.into_iter().for_each(|output| self.spill(output, budget));
        }
    }

    /// Returns the items that now have a placeholder.
    fn prune(&mut self, outputs: &[usize]) -> Vec<usize> {
        let (history, texts) = (self.history, Texts::of(self.history));
        let items: Vec<usize> = outputs.iter().map(|&output| history.outputs[output].item).collect();
        let mut names = Names::leaving(history, &texts, &self.layout(), |item| items.binary_search(&item).is_ok());
        let mut pruned = Vec::new();
        for (&output, &item) in outputs.iter().zip(&items).rev() {
            if let Some(file) = placeholder::file_for(self.situation, history, &self.view, output) {
                let room = placeholder::NAMES_BYTES.min(history.items[item].part.weight / 16);
                let names = names.take_from(&texts, item, room);
                self.put(
                    output,
                    placeholder::pruned(history.items[item], history.call_of(output), &file.path, &names),
                    Some(file),
                );
                pruned.push(item);
            }
        }
        pruned
    }

    fn apply(&mut self, choice: Choice, reason: String, moment: Moment) {
        let (history, before) = (self.history, self.layout().weight());
        let pruned = self.prune(&choice.outputs);
        let done = match (choice.boundary, pruned.last()) {
            (Some((boundary, kept)), _) => {
                let steps = boundary - 1 - kept.len();
                compaction::compact(self, boundary, kept);
                self.note_cut(Cut::Compacted, history.head);
                format!("Compacted {steps} steps")
            }
            (None, Some(&first)) => {
                self.note_cut(Cut::Pruned, first);
                format!("Pruned {} outputs", pruned.len())
            }
            (None, None) => return,
        };
        let [before, after] =
            [before, self.layout().weight()].map(|weight| grouped((weight as f64 * self.scale) as u64));
        self.decision = Some(format!("{done}, from {before} to {after} tokens: {reason}."));
        let survey = Survey::new(self, moment);
        self.frontier = survey.settled().or_else(|| survey.frontier());
    }
}
