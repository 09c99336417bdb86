//! The options for a cut, each with its price.

use std::collections::BTreeSet;

use longhaul_providers::catalogue::CacheStyle;
use longhaul_providers::{Fate, Kind};

use super::price::{Moment, Price, horizon};
use super::worth::{self, Need};
use crate::compaction::{Budget, bound_steps};
use crate::draft::Draft;
use crate::markers::Markers;
use crate::placeholder::{LEAST_PRUNED_BYTES, PLACEHOLDER_BYTES};
use crate::preset::Tuning;
use crate::situation::NEARLY_FREE;
use crate::warmth::Warmth;
use crate::{EditKind, History, Layout};

/// What the model spends to think again when a cut in the middle of a turn takes its reasoning.
const RETHINK_TOKENS: f64 = 1000.0;
/// What the risk of any cut is taken to cost, however cheap the model. A smaller saving is not worth it.
const CUT_RISK_USD: f64 = 0.03;
/// A miss means more calls, so where carrying tokens is dear, a miss is dearer too.
const MISS_READS_PER_INPUT: f64 = 20.0;
/// Where cuts come often, an output is not spared until the next one, so a miss counts for more: where every prefix is
/// cached, and under a small limit.
const PREFIX_CAUTION: f64 = 1.25;
const SMALL_LIMIT_CAUTION: f64 = 1.33;
const SMALL_LIMIT_TOKENS: u64 = 200_000;
pub(crate) const SUMMARY_TOKENS: f64 = 2000.0;
/// A compaction keeps older steps up to this share of the limit.
const KEPT_SHARE: f64 = 0.25;
/// The images of the request in progress leave only where nothing less makes the view fit.
const LAST_PRESSURE_FOR_IMAGES: f64 = 1e4;
/// About what the note at a gap weighs.
const NOTE_BYTES: usize = 100;
/// A prunable token before a standing marker counts this much against the tokens that the marker saves.
const STRANDED_WEIGHT: f64 = 2.0;

/// One way to cut.
#[derive(Clone, Debug, Default)]
pub(crate) struct Choice {
    pub outputs: Vec<usize>,
    /// For a compaction: the first step of the tail, and the earlier steps that stay.
    pub boundary: Option<(usize, BTreeSet<usize>)>,
    pub removed_tokens: f64,
    pub price: Price,
}

#[derive(Clone, Copy)]
struct Candidate {
    output: usize,
    item: usize,
    saved_tokens: f64,
    /// The expected cost of its absence, for each call.
    miss_usd: f64,
}

pub(crate) struct Survey<'a> {
    draft: &'a Draft<'a>,
    layout: Layout<'a>,
    tuning: Tuning,
    moment: Moment,
    warmth: Warmth,
    pub tokens: f64,
    pub most_at_stake: f64,
    /// The most tokens that older outputs keep of the view.
    working_set: f64,
    /// The calls over which a cut pays.
    horizon: f64,
    /// Dollars per token: to carry it through one call, and to write it.
    carry: f64,
    write: f64,
    /// The expected cost of each item's absence, for each call.
    miss_usd: Vec<f64>,
}

impl<'a> Survey<'a> {
    pub fn new(draft: &'a Draft<'a>, moment: Moment) -> Survey<'a> {
        let (situation, history, pace) = (draft.situation, draft.history, draft.state.pace);
        let (layout, tuning) = (draft.layout(), situation.tuning().with_caution(draft.state.harm().caution()));
        let tokens = layout.weight() as f64 * draft.scale;
        let markers = Markers::read(situation, history, &layout);
        let warmth = match moment.is_cold {
            true => Warmth::cold(),
            false => Warmth::of(situation, history, &layout, &draft.state, markers.can_add()),
        };
        let rates = situation.rates(tokens);
        let write = if markers.client_is_long() || draft.state.long_cache { rates.write_long } else { rates.write };
        let carry = situation.hit_rate * rates.read + (1.0 - situation.hit_rate) * write;

        let horizon = horizon(pace, history.steps.len(), moment);
        let caution = match situation.model.cache.style {
            _ if draft.limits.is_some_and(|limits| limits.limit <= SMALL_LIMIT_TOKENS) => SMALL_LIMIT_CAUTION,
            CacheStyle::Prefix => PREFIX_CAUTION,
            _ => 1.0,
        };
        let by_calls = carry * MISS_READS_PER_INPUT;
        let miss_rate = situation.light_bill().map_or(caution * rates.input.max(by_calls), |share| share * by_calls);
        let miss_tokens =
            |need: Need| need.chance * if need.can_be_had_again { tuning.reread_tokens } else { tuning.loss_tokens };
        let miss_usd =
            worth::needs(history, &layout, pace).into_iter().map(|need| miss_tokens(need) * miss_rate).collect();
        let most_at_stake = draft.state.most_at_stake(situation).max(0.0);
        // At the limit the harness would keep only a tail, so more than that is paid for from what has been saved.
        let is_near_limit = draft.limits.is_some_and(|limits| tokens > limits.prepare as f64);
        let affordable = most_at_stake / (write + carry * horizon);
        let working_set = tuning.working_set_tokens.min(if is_near_limit { affordable } else { f64::INFINITY });
        Survey {
            most_at_stake,
            working_set,
            draft,
            layout,
            tuning,
            moment,
            warmth,
            tokens,
            horizon,
            carry,
            write,
            miss_usd,
        }
    }

    fn tokens_of(&self, weight: usize) -> f64 {
        weight as f64 * self.draft.scale
    }

    /// The first step of the newest `tokens` of the view. `pressure` and a small limit shrink them, to the newest step.
    fn recent_from(&self, tokens: f64, pressure: f64) -> usize {
        let steps = &self.draft.history.steps;
        let tokens = self.draft.limits.map_or(tokens, |limits| tokens.min(limits.limit as f64 / 5.0)) / pressure.sqrt();
        let is_older = |item| self.tokens - self.tokens_of(self.layout.weight_before(item)) > tokens;
        let least_steps = if pressure > 1.0 { 1 } else { 2 };
        steps.partition_point(|step| is_older(step.items.start)).min(steps.len().saturating_sub(least_steps))
    }

    /// Every output that could be pruned, oldest first.
    fn candidates(&self, before_step: usize) -> impl Iterator<Item = Candidate> {
        let (draft, history) = (self.draft, self.draft.history);
        let may_prune = draft.situation.policy.prune.enabled && !history.prompt.provider_prunes();
        let end = if may_prune { history.steps[before_step].outputs.start } else { 0 };
        (0..end).filter_map(move |output| {
            let item = history.outputs[output].item;
            let weight = self.layout.weight_of(item);
            let is_whole = || draft.view.edit(history, output).is_none_or(|edit| edit.kind != EditKind::Prune);
            let is_open = weight >= LEAST_PRUNED_BYTES
                && history.items[item].part.has_text()
                && is_whole()
                && !draft.is_exempt(output);
            is_open.then(|| Candidate {
                output,
                item,
                saved_tokens: self.tokens_of(weight - PLACEHOLDER_BYTES),
                miss_usd: self.miss_usd[item],
            })
        })
    }

    /// The outputs that cost more to carry than to miss, and then the least needed until the rest is a working set.
    fn unwanted(&self, pressure: f64) -> Vec<Candidate> {
        let mut ranked: Vec<_> = self.candidates(self.recent_from(self.tuning.recent_tokens, pressure)).collect();
        let (history, request) = (self.draft.history, self.draft.history.turn_start());
        let is_in_request = |candidate: &Candidate| {
            history.items[candidate.item].part.kind == Kind::Image { nested: false }
                && history.outputs[candidate.output].step == request
        };
        ranked.retain(|candidate| pressure > LAST_PRESSURE_FOR_IMAGES || !is_in_request(candidate));
        ranked.sort_by(|a, b| (b.miss_usd / b.saved_tokens).total_cmp(&(a.miss_usd / a.saved_tokens)));
        let mut room = self.working_set / pressure;
        ranked.retain_mut(|candidate| {
            room -= candidate.saved_tokens;
            let carry = candidate.saved_tokens * self.carry;
            // Where carrying is nearly free, the working set has no bound.
            let is_unwanted =
                candidate.miss_usd < carry * pressure || room < 0.0 && self.carry >= self.write * NEARLY_FREE;
            candidate.miss_usd = candidate.miss_usd.min(carry);
            is_unwanted
        });
        ranked.sort_by_key(|candidate| candidate.item);
        ranked
    }

    /// The price of a cut that first changes `item`.
    fn price(&self, item: usize, removed_tokens: f64, miss_usd: f64) -> Price {
        let cached = |pieces| self.tokens_of(self.layout.weight_of_first(self.warmth.within(pieces)));
        let lost_cache = cached(usize::MAX) - cached(self.layout.pieces_before(item));
        let situation = self.draft.situation;
        let loses_reasoning =
            situation.model.binds_thinking && !self.moment.is_human_turn && self.newest_step_thought();
        let rates = situation.rates(self.tokens);
        let allowance = situation.light_bill().unwrap_or(1.0);
        let reasoning = RETHINK_TOKENS * rates.output + allowance * self.tuning.loss_tokens * rates.input;
        Price {
            calls: self.horizon,
            saving: removed_tokens * self.carry * self.horizon,
            rewrite: lost_cache * (self.write - self.carry) - removed_tokens * self.write,
            summary: 0.0,
            reasoning: if loses_reasoning { reasoning } else { 0.0 },
            misses: miss_usd * self.horizon + allowance * CUT_RISK_USD,
        }
    }

    fn newest_step_thought(&self) -> bool {
        let history = self.draft.history;
        history
            .newest()
            .items
            .clone()
            .any(|item| history.items[item].part.kind == Kind::Thinking && self.layout.fates[item] == Fate::Keep)
    }

    /// Removing an image empties the provider's cache of all messages.
    fn first_changed(&self, candidate: &Candidate) -> usize {
        let history = self.draft.history;
        if matches!(history.items[candidate.item].part.kind, Kind::Image { .. }) {
            history.head
        } else {
            candidate.item
        }
    }

    /// Pruning from the point on at which it pays best, or under `pressure` from the start.
    pub fn prune(&self, pressure: f64) -> Option<Choice> {
        let unwanted = self.unwanted(pressure);
        let (mut removed_tokens, mut miss_usd, mut first) = (0.0, 0.0, usize::MAX);
        let choices = unwanted.iter().enumerate().rev().map(|(from, candidate)| {
            removed_tokens += candidate.saved_tokens;
            miss_usd += candidate.miss_usd;
            first = first.min(self.first_changed(candidate));
            (from, removed_tokens, self.price(first, removed_tokens, miss_usd))
        });
        let (from, removed_tokens, price) = match pressure > 1.0 {
            true => choices.last(),
            false => choices
                .filter(|(.., price)| price.stake() <= self.most_at_stake)
                .max_by(|a, b| a.2.net().total_cmp(&b.2.net())),
        }?;
        let outputs = unwanted[from..].iter().map(|candidate| candidate.output).collect();
        Some(Choice { outputs, boundary: None, removed_tokens, price })
    }

    /// The first step of the tail that a compaction would keep.
    pub fn boundary(&self, pressure: f64) -> usize {
        self.recent_from(self.tuning.recent_tokens, pressure)
    }

    /// Compaction of the steps before `boundary`, keeping those that are worth their place, and pruning besides.
    pub fn compact(&self, boundary: usize, pressure: f64) -> Option<Choice> {
        let (draft, history) = (self.draft, self.draft.history);
        let has_compacted =
            history.items[history.steps[0].items.end..].iter().any(|item| item.part.kind == Kind::Compaction);
        if boundary <= draft.view.boundary().max(1) || has_compacted || history.prompt.provider_compacts() {
            return None;
        }
        let unwanted = self.unwanted(pressure);
        // For each step that is in the view: the tokens and the worth that pruning leaves of it.
        let mut left: Vec<(usize, f64, f64)> = (1..boundary)
            .filter(|&step| !draft.view.hides(step))
            .map(|step| {
                let items = history.steps[step].items.clone();
                let weight = self.layout.weight_before(items.end) - self.layout.weight_before(items.start);
                let weight = (weight + NOTE_BYTES).saturating_sub(said_in(history, step).0);
                let from = unwanted.partition_point(|candidate| candidate.item < items.start);
                let pruned = unwanted[from..].iter().take_while(|candidate| candidate.item < items.end);
                let (tokens, worth) =
                    pruned.fold((0.0, 0.0), |sum, c| (sum.0 + c.saved_tokens, sum.1 + self.miss_usd[c.item]));
                (step, self.tokens_of(weight) - tokens, self.miss_usd[items].iter().sum::<f64>() - worth)
            })
            .collect();
        left.sort_by(|a, b| (b.2 / b.1).total_cmp(&(a.2 / a.1)));
        let share_of_limit = draft.limits.map_or(f64::INFINITY, |limits| limits.limit as f64 * KEPT_SHARE);
        let mut room = self.working_set.min(share_of_limit) / pressure;
        // Where the user's messages have left, a step that stays is part of the current turn.
        let is_signed = |step: usize| {
            let mut items = history.items[history.steps[step].items.clone()].iter();
            items.find(|item| matches!(item.part.kind, Kind::Call(_))).map(|call| !call.lacks_signature())
        };
        let must_be_signed = (0..history.steps.len()).rev().find_map(is_signed) == Some(true);
        let may_stay = left.iter().filter(|(step, ..)| !must_be_signed || is_signed(*step) != Some(false));
        let worthy = may_stay.take_while(|(_, tokens, worth)| {
            room -= tokens;
            room >= 0.0 && *worth > tokens * self.carry * pressure
        });
        let pinned =
            draft.situation.orders.pins.range(..history.outputs.len()).map(|&output| history.outputs[output].step);
        let kept = bound_steps(history, boundary, worthy.map(|(step, ..)| *step).chain(pinned));

        let older = self.tokens_of(
            self.layout.weight_before(history.steps[boundary].items.start) - self.layout.weight_before(history.head),
        );
        let (mut removed_tokens, mut miss_usd) = (older - self.tokens_of_past(boundary), 0.0);
        for (step, tokens, worth) in &left {
            if kept.contains(step) {
                removed_tokens -= tokens;
            } else {
                miss_usd += worth.min(tokens * self.carry);
            }
        }
        for candidate in &unwanted {
            let is_in_tail = history.outputs[candidate.output].step >= boundary;
            removed_tokens += if is_in_tail { candidate.saved_tokens } else { 0.0 };
            miss_usd += candidate.miss_usd;
        }
        let mut price = self.price(self.settled().unwrap_or(history.head), removed_tokens, miss_usd);
        price.summary = self.tuning.summary_loss_tokens * draft.situation.rates(self.tokens).input;
        let stays = |output: &usize| {
            let step = history.outputs[*output].step;
            step >= boundary
                || step == 0
                || kept.contains(&step)
                || history.output(*output).part.kind == Kind::Image { nested: false }
        };
        let outputs = unwanted.iter().map(|candidate| candidate.output).filter(stays).collect();
        Some(Choice { outputs, boundary: Some((boundary, kept)), removed_tokens, price })
    }

    /// About what a compaction leaves of the steps before `boundary`: the opening, the dialogue and the checkpoint.
    fn tokens_of_past(&self, boundary: usize) -> f64 {
        let (draft, history, budget) = (self.draft, self.draft.history, Budget::of(self.draft));
        let opening = history.steps[0].items.clone().filter(|&item| item >= history.head && !history.is_request(item));
        let opening: usize = opening.map(|item| history.items[item].part.weight).sum();
        let recalled: usize = draft.view.past.iter().flat_map(|past| &past.said).map(|said| said.text.len()).sum();
        let (said, remarks) = (0..boundary)
            .map(|step| said_in(history, step))
            .fold((recalled, 0), |sum, next| (sum.0 + next.0, sum.1 + next.1));
        let dialogue = (said + remarks.min(budget.remark_bytes)).min(budget.dialogue_bytes);
        let summary = draft.limits.map_or(f64::INFINITY, |limits| limits.limit as f64 / 8.0).min(1.5 * SUMMARY_TOKENS);
        let checkpoint = self.layout.insertion.map_or(0.0, |own| self.tokens_of(own.text.len()) + summary / 3.0);
        self.tokens_of(opening + dialogue) + checkpoint.max(summary + self.tokens_of(budget.name_bytes))
    }

    /// The item before which the next compaction is expected to change nothing.
    pub fn settled(&self) -> Option<usize> {
        let dialogue = self.draft.view.checkpoint.as_ref()?.dialogue.as_ref()?;
        Some(self.draft.history.steps.get(dialogue.settled)?.items.start)
    }

    /// The view's tokens in these steps.
    pub fn tokens_between(&self, first_step: usize, end_step: usize) -> f64 {
        let before = |step: usize| self.layout.weight_before(self.draft.history.steps[step].items.start);
        self.tokens_of(before(end_step).saturating_sub(before(first_step)))
    }

    /// What a warm summary request costs.
    pub fn summary_usd(&self) -> f64 {
        self.tokens * self.carry + SUMMARY_TOKENS * self.draft.situation.rates(self.tokens).output
    }

    /// Where a marker saves the next cut most: far into the view, but with little before it that is yet to be pruned.
    pub fn frontier(&self) -> Option<usize> {
        let history = self.draft.history;
        let mut stranded = 0.0;
        let scores = self.candidates(history.steps.len() - 1).map(|candidate| {
            let score = self.tokens_of(self.layout.weight_before(candidate.item)) - stranded * STRANDED_WEIGHT;
            stranded += candidate.saved_tokens;
            (score, candidate.item)
        });
        let (_, item) = scores.max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(history.steps[history.step_of(item)].items.start)
    }
}

/// The weight of a step's request and reply, with a note for the gap between them, and that of its remarks.
fn said_in(history: &History, step: usize) -> (usize, usize) {
    let weight = |is_wanted: &dyn Fn(usize) -> bool| -> usize {
        history.steps[step]
            .items
            .clone()
            .filter(|&item| is_wanted(item))
            .map(|item| history.items[item].part.weight)
            .sum()
    };
    let (requests, words) =
        (weight(&|item| history.is_request(item)), weight(&|item| history.items[item].part.kind == Kind::Assistant));
    let is_reply = requests > 0 || history.steps[step].outputs.is_empty();
    if is_reply { (requests + words + NOTE_BYTES, 0) } else { (0, words) }
}
