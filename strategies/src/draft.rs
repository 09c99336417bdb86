//! A plan in the making: the view and the state that each strategy changes in turn.

use std::borrow::Cow;
use std::sync::Arc;

use longhaul_providers::{Api, Kind};

use crate::summary::Summary;
use crate::{Cut, Edit, File, History, Layout, Limits, Situation, State, View};

pub(crate) struct Draft<'a> {
    pub situation: &'a Situation<'a>,
    pub history: &'a History<'a>,
    pub view: Cow<'a, View>,
    pub state: State,
    pub limits: Option<Limits>,
    /// Tokens per byte of weight.
    pub scale: f64,
    pub files: Vec<File>,
    pub spilled: u32,
    pub cut: Option<Cut>,
    /// The item before which the next cut is expected to change nothing.
    pub frontier: Option<usize>,
    pub decision: Option<String>,
    pub warning: Option<String>,
}

impl<'a> Draft<'a> {
    pub fn new(situation: &'a Situation, history: &'a History, view: &'a View, state: State) -> Draft<'a> {
        let mut view = Cow::Borrowed(view);
        if view.folder.is_empty() {
            view.to_mut().folder = situation.new_folder.to_owned();
        }
        let (limits, scale) = (situation.limits_for(history.prompt), state.scale(situation));
        let (files, cut, frontier, decision, warning) = Default::default();
        Draft { situation, history, view, state, limits, scale, files, spilled: 0, cut, frontier, decision, warning }
    }

    pub fn put(&mut self, output: usize, edit: Edit, file: Option<File>) {
        self.view.to_mut().edits.insert(self.history.edit_key(output), Arc::new(edit));
        self.files.extend(file);
    }

    pub fn layout(&self) -> Layout<'_> {
        Layout::new(self.history, &self.view, self.situation.route)
    }

    /// Pinned, the user's own words, or from a tool that the user has excluded.
    pub fn is_exempt(&self, output: usize) -> bool {
        let excluded = &self.situation.policy.prune.exclude_tools;
        self.situation.orders.pins.contains(&output)
            || self.situation.harness.relays_user(self.history, output)
            || self
                .history
                .tool_of(output)
                .is_some_and(|tool| excluded.iter().any(|name| name.eq_ignore_ascii_case(tool)))
    }

    /// Notes a change at `item`, which the provider has already seen.
    pub fn note_cut(&mut self, cut: Cut, item: usize) {
        self.cut = Some(cut);
        self.state.fresh_cut = Some(cut);
        self.state.pace.cut_at = self.state.pace.calls;
        if self.situation.model.binds_thinking {
            self.lose_thinking_from(item);
        }
    }

    pub fn lose_thinking_from(&mut self, item: usize) {
        let history = self.history;
        if let Some(first) = history.items[item..].iter().position(|item| item.part.kind == Kind::Thinking) {
            let stripped = history.is_human_turn() || !self.can_drop_thinking();
            self.view.to_mut().lose_thinking(history.step_of(item + first)..history.steps.len(), stripped);
        }
    }

    /// Without `drop_block`, an open tool round must keep its thinking. OpenAI drops reasoning unasked.
    pub fn may_cut(&self, is_human_turn: bool) -> bool {
        let must_keep_thinking = self.situation.model.binds_thinking && self.history.prompt.api == Api::Anthropic;
        is_human_turn || !must_keep_thinking || self.can_drop_thinking()
    }

    pub fn can_drop_thinking(&self) -> bool {
        self.situation.first_party && self.history.prompt.can_drop_thinking()
    }

    /// The summary that waits, if it covers steps of this history that the checkpoint does not.
    pub fn summary(&self) -> Option<&'a Summary> {
        let is_usable =
            |summary: &&Summary| summary.seal.steps > self.view.boundary() && summary.seal.holds(self.history);
        self.situation.summary.filter(|_| self.situation.policy.compact.enabled).filter(is_usable)
    }
}
