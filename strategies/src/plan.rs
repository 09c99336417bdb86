//! From a request to the view that is sent.

use std::borrow::Cow;
use std::sync::Arc;

use longhaul_providers::{Extras, Fate, Kind, Seconds, Usage};
use serde::{Deserialize, Serialize};

use crate::markers::Markers;
use crate::state::Sent;
use crate::warmth::CacheEntry;
use crate::{Edit, EditKind, File, History, Layout, Limits, Situation, State, View};

/// A deliberate change to what the provider has already seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cut {
    Pruned,
    Compacted,
    Restored,
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The new view, if it differs. It must be stored, and `files` written, before it is sent.
    pub view: Option<View>,
    pub files: Vec<File>,
    pub extras: Extras,
    /// The state to store until the reply settles it.
    pub state: State,
    /// The size of the view, estimated.
    pub tokens: u64,
    pub spilled: u32,
    pub cut: Option<Cut>,
    /// What was decided and on which numbers, where a cut was made or turned down.
    pub decision: Option<String>,
    /// Something that the user should know.
    pub warning: Option<String>,
    /// Steps left the view with no summary, since the window could not hold them. A summary is worth a wait.
    pub awaits_summary: bool,
    pub(crate) marked: Vec<CacheEntry>,
}

impl Plan {
    /// The edits in force and nothing more. It asks nothing of the planner, so it serves when that has failed.
    pub fn unchanged(history: &History, view: &View, route: &str, prior: Option<&State>) -> Plan {
        let layout = Layout::new(history, view, route);
        let mut state = prior.cloned().unwrap_or_default();
        state.move_to(history);
        let extras = Extras { drop_block: layout.fates.contains(&Fate::Void), ..Extras::default() };
        Plan { state, extras, tokens: layout.weight() as u64 / 3, ..Plan::default() }
    }

    /// For a call whose usage never came: its size, and a cache hit if the call before it reported one.
    pub fn guess_usage(&self, now: Seconds) -> Usage {
        let is_readable = |sent: &&Sent| sent.reports_cache && now <= sent.expires && self.state.fresh_cut.is_none();
        let cache_read = self.state.sent.as_ref().filter(is_readable).map(|sent| sent.cached_tokens.min(self.tokens));
        Usage { input: self.tokens - cache_read.unwrap_or(0), cache_read, ..Usage::default() }
    }
}

/// A plan in the making.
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

/// `prior` is the state of the deepest stored step that this history extends, and `view` is that step's view.
pub fn plan(situation: &Situation, history: &History, view: &View, prior: Option<&State>) -> Plan {
    let mut draft = Draft::new(situation, history, view, prior.cloned().unwrap_or_default());
    let orders = situation.orders;
    let may_edit = !orders.observe && !orders.frozen;
    if may_edit {
        draft.edit_new_outputs(prior.map_or(0, |prior| prior.outputs));
    }
    if orders.thinking_refused && !orders.frozen {
        draft.lose_thinking_from(0);
    }
    if may_edit && !orders.no_cut && !history.prompt.is_delta {
        draft.restore();
        if !orders.paused {
            draft.consider_cut();
        }
    }
    draft.finish(view)
}

impl<'a> Draft<'a> {
    pub fn new(situation: &'a Situation, history: &'a History, view: &'a View, state: State) -> Draft<'a> {
        let mut view = Cow::Borrowed(view);
        if view.folder.is_empty() {
            view.to_mut().folder = situation.new_folder.to_owned();
        }
        let (limits, scale) = (situation.limits(history.prompt.api), state.scale(situation));
        let (files, cut, frontier, decision, warning) = Default::default();
        Draft { situation, history, view, state, limits, scale, files, spilled: 0, cut, frontier, decision, warning }
    }

    pub fn put(&mut self, output: usize, edit: Edit, file: Option<File>) {
        self.view.to_mut().edits.insert(output, Arc::new(edit));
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

    fn lose_thinking_from(&mut self, item: usize) {
        let history = self.history;
        if let Some(first) = history.items[item..].iter().position(|item| item.part.kind == Kind::Thinking) {
            let stripped = history.is_human_turn() || !self.can_drop_thinking();
            self.view.to_mut().lose_thinking(history.step_of(item + first)..history.steps.len(), stripped);
        }
    }

    pub fn can_drop_thinking(&self) -> bool {
        self.situation.first_party && self.history.prompt.can_drop_thinking()
    }

    /// Brings back what the user has pinned or asked for, if the view then still fits.
    fn restore(&mut self) {
        let (history, orders) = (self.history, self.situation.orders);
        let is_shortened =
            |view: &View, output| view.edit(history, output).is_some_and(|edit| edit.kind != EditKind::Answer);
        let has_left =
            |&output: &usize| is_shortened(&self.view, output) || self.view.hides(history.outputs[output].step);
        let wanted: Vec<usize> = match orders.restore_all {
            true => (0..history.outputs.len()).filter(has_left).collect(),
            false => orders.pins.range(..history.outputs.len()).copied().filter(has_left).collect(),
        };
        let drops_checkpoint = orders.restore_all && self.view.checkpoint.is_some();
        if wanted.is_empty() && !drops_checkpoint {
            return;
        }
        let mut restored = self.view.clone().into_owned();
        let mut first_change = history.items.len();
        for &output in &wanted {
            let step = history.outputs[output].step;
            restored.edits.remove(&output);
            first_change = first_change.min(history.outputs[output].item);
            if let Some(checkpoint) = restored.checkpoint.as_mut().filter(|_| self.view.hides(step)) {
                Arc::make_mut(checkpoint).keep(history, step);
                first_change = history.head;
            }
        }
        if drops_checkpoint {
            (restored.checkpoint, first_change) = (None, history.head);
        }
        let tokens = Layout::new(history, &restored, self.situation.route).weight() as f64 * self.scale;
        if self.limits.is_some_and(|limits| tokens > limits.cut as f64) {
            self.warning = Some(
                "The originals that you asked for would not fit in the window, so they stay in their files.".into(),
            );
        } else {
            self.view = Cow::Owned(restored);
            self.note_cut(Cut::Restored, first_change);
            self.decision = Some(format!("Restored {} outputs, as you asked.", wanted.len()));
        }
    }

    fn finish(mut self, before: &View) -> Plan {
        let (situation, history) = (self.situation, self.history);
        let layout = Layout::new(history, &self.view, situation.route);
        let tokens = layout.weight() as f64 * self.scale;
        let markers = Markers::read(situation, history, &layout);
        // The lifetime changes only when the whole prompt is written anyway.
        if self.state.sent.as_ref().is_some_and(|sent| sent.expires < situation.now) && !situation.orders.paused {
            self.state.long_cache = markers.long_lifetime_pays(&self.state, tokens);
        }
        let mut extras = Extras {
            drop_block: layout.fates.contains(&Fate::Void),
            include_usage: history.prompt.stream_lacks_usage() && !situation.orders.observe,
            ..Extras::default()
        };
        let marked = markers.place(&self.state, tokens, self.frontier, &mut extras);
        self.state.move_to(history);
        let is_past_window = || {
            let tokens = Layout::new(history, before, situation.route).weight() as f64 * self.scale;
            situation.orders.overflowed.is_some() || situation.model.window.is_some_and(|window| tokens > window as f64)
        };
        let awaits_summary = self.cut == Some(Cut::Compacted) && self.warning.is_some() && is_past_window();
        let is_changed =
            matches!(self.view, Cow::Owned(_)) && *self.view != *before && !(self.view.is_empty() && before.is_empty());
        let Draft { view, files, state, spilled, cut, decision, warning, .. } = self;
        let view = is_changed.then(|| view.into_owned());
        Plan {
            view,
            files,
            extras,
            state,
            tokens: tokens as u64,
            spilled,
            cut,
            decision,
            warning,
            awaits_summary,
            marked,
        }
    }
}
