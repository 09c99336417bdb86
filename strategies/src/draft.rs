//! A decision in the making: the view and the state that each strategy changes in turn.

use std::borrow::Cow;
use std::sync::Arc;

use longhaul_config::Tuning;
use longhaul_providers::{Kind, hash};

use crate::capabilities::Capabilities;
use crate::checkpoint::Summary;
use crate::days::StepDates;
use crate::{
    Cut, Edit, History, Layout, Mode, PlanContext, PlanWarning, Reason, SpillFile, State, View,
    ViewLimits,
};

pub(crate) struct Draft<'a> {
    pub context: &'a PlanContext<'a>,
    pub history: &'a History<'a>,
    pub view: Cow<'a, View>,
    pub state: State,
    pub mode: Mode,
    pub capabilities: Capabilities,
    pub tuning: Tuning,
    pub limits: Option<ViewLimits>,
    /// Tokens per byte of weight.
    pub tokens_per_byte: f64,
    pub files: Vec<SpillFile>,
    pub spilled: u32,
    pub cut: Option<Cut>,
    /// The item before which the next cut is expected to change nothing.
    pub stable_before: Option<usize>,
    pub reasons: Vec<Reason>,
    pub warnings: Vec<PlanWarning>,
}

impl<'a> Draft<'a> {
    pub fn new(
        context: &'a PlanContext,
        history: &'a History,
        view: &'a View,
        state: State,
    ) -> Draft<'a> {
        let mut view = Cow::Borrowed(view);
        if view.folder.is_empty() {
            view.to_mut().folder = context.new_folder.to_owned();
        }
        let tokens_per_byte = state.tokens_per_byte(context);
        Draft {
            context,
            history,
            view,
            state,
            mode: context.orders.mode,
            capabilities: Capabilities::of(context, history.prompt),
            tuning: context.policy.numbers(),
            limits: limits_with_headroom(context, history, tokens_per_byte),
            tokens_per_byte,
            files: Vec::new(),
            spilled: 0,
            cut: None,
            stable_before: None,
            reasons: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Adds the edit of an output, and the file that it names.
    pub fn put(&mut self, output: usize, edit: Edit, file: Option<SpillFile>) {
        self.view
            .to_mut()
            .edits
            .insert(self.history.edit_key(output), Arc::new(edit));
        self.files.extend(file);
    }

    pub fn layout(&self) -> Layout<'_> {
        Layout::new(self.history, &self.view, self.context.route)
    }

    pub fn tokens(&self) -> f64 {
        self.layout().weight() as f64 * self.tokens_per_byte
    }

    /// Whether the user has pinned this output, or excluded its tool from pruning.
    pub fn is_protected(&self, output: usize) -> bool {
        let excluded = &self.context.policy.prune.exclude_tools;
        let is_excluded = |tool: &str| excluded.iter().any(|name| name.eq_ignore_ascii_case(tool));
        self.context.orders.pins.contains(&output)
            || self.history.tool_of(output).is_some_and(is_excluded)
    }

    /// Whether this output is never shortened, because it is protected, a skill or the user's own
    /// words.
    pub fn is_exempt(&self, output: usize) -> bool {
        self.is_protected(output)
            || self.history.is_skill(output)
            || self.context.harness.relays_user(self.history, output)
    }

    /// Records a change at `item`, which the provider has already seen. Every cut also removes the
    /// passages.
    pub fn note_cut(&mut self, cut: Cut, item: usize) {
        let item = self.drop_passages().map_or(item, |first| first.min(item));
        self.cut = Some(cut);
        self.state.note_cut(cut);
        self.state.cut_route = Some(hash(self.context.route));
        if self.context.model.binds_thinking {
            self.lose_thinking_from(item);
        }
    }

    /// A harness hides a model's thinking from other models, so a cut made under those has invalidated it unseen.
    pub fn allow_for_cuts_elsewhere(&mut self) {
        let route = hash(self.context.route);
        if self.context.model.binds_thinking
            && self.state.cut_route.is_some_and(|other| other != route)
        {
            self.state.cut_route = Some(route);
            self.lose_thinking_from(0);
        }
    }

    /// Gives up all thinking from this item on, since its signatures no longer match.
    pub fn lose_thinking_from(&mut self, item: usize) {
        let history = self.history;
        if let Some(first) = history.items[item..]
            .iter()
            .position(|item| item.part.kind == Kind::Thinking)
        {
            let stripped = history.is_human_turn() || !self.capabilities.drops_thinking;
            self.view
                .to_mut()
                .lose_thinking(history.step_of(item + first)..history.steps.len(), stripped);
        }
    }

    /// Whether the provider would accept a cut at this point of the turn.
    pub fn may_cut(&self) -> bool {
        self.capabilities.takes_cuts_mid_turn || self.history.is_human_turn()
    }

    /// Whether steps may leave. They do not where the provider has compacted in the middle of the history.
    pub fn may_compact(&self) -> bool {
        let has_compacted = self.history.base >= self.history.steps[0].items.end;
        self.context.policy.compact.enabled && self.capabilities.may_compact && !has_compacted
    }

    /// The newest summary, if it covers steps of this history that are still in the view.
    pub fn summary(&self) -> Option<&'a Summary> {
        let summary = self.context.summary?;
        let is_usable =
            summary.seal.steps > self.view.boundary() && summary.seal.holds(self.history);
        (is_usable && self.context.policy.compact.enabled).then_some(summary)
    }

    /// Removes all passages from the view. Returns the first item that one stood before.
    fn drop_passages(&mut self) -> Option<usize> {
        let first = self.view.passages.first()?.step;
        self.view.to_mut().passages.clear();
        Some(self.history.steps.get(first)?.items.start)
    }

    /// The day of each step, also of those that the checkpoint has taken over.
    pub fn days(&self) -> StepDates {
        match &self.view.checkpoint {
            Some(checkpoint) => self.state.days.after(&checkpoint.days),
            None => self.state.days.clone(),
        }
    }
}

/// The limits, with room for a step as large as the largest of the newest.
pub(crate) fn limits_with_headroom(
    context: &PlanContext,
    history: &History,
    tokens_per_byte: f64,
) -> Option<ViewLimits> {
    let newest = history.steps[1..]
        .iter()
        .rev()
        .take(context.policy.tuning.headroom_steps as usize);
    let largest = newest
        .map(|step| history.weight(step.items.clone()))
        .max()
        .unwrap_or(0);
    Some(
        context
            .limits_for(history.prompt)?
            .with_room_for((largest as f64 * tokens_per_byte) as u64),
    )
}
