//! From a request to the view that is sent.

use std::borrow::Cow;

use longhaul_providers::{Extras, Fate, Seconds, Usage};

use crate::draft::Draft;
use crate::markers::Markers;
use crate::state::Sent;
use crate::steering::Steering;
use crate::warmth::CacheEntry;
use crate::{Cut, EditKind, File, History, Layout, Situation, State, View, compaction};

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

/// `prior` is the state of the deepest stored step that this history extends, and `view` is that step's view.
pub fn plan(situation: &Situation, history: &History, view: &View, prior: Option<&State>) -> Plan {
    plan_steered(situation, &Steering::default(), history, view, prior)
}

/// The same, for a conversation whose memory the user has steered.
pub fn plan_steered(
    situation: &Situation,
    steering: &Steering,
    history: &History,
    view: &View,
    prior: Option<&State>,
) -> Plan {
    let mut draft = Draft::new(situation, history, view, prior.cloned().unwrap_or_default());
    let orders = situation.orders;
    draft.state.days.note(history.steps.len() - 1, situation.now);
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
        draft.steer(steering);
    }
    draft.finish(view)
}

impl Draft<'_> {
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
        let (before, written) = (self.view.clone(), self.files.len());
        let mut first_change = wanted.iter().map(|&output| history.outputs[output].item).min().unwrap_or(history.head);
        let steps = wanted.iter().map(|&output| history.outputs[output].step);
        let hidden: Vec<usize> = steps.filter(|&step| before.hides(step)).collect();
        wanted.iter().for_each(|&output| drop(self.view.to_mut().edits.remove(&history.edit_key(output))));
        if drops_checkpoint {
            (self.view.to_mut().checkpoint, first_change) = (None, history.head);
        } else if !hidden.is_empty() {
            compaction::bring_back(self, hidden);
            first_change = history.head;
        }
        if self.limits.is_some_and(|limits| self.layout().weight() as f64 * self.scale > limits.cut as f64) {
            self.view = before;
            self.files.truncate(written);
            self.warning = Some(
                "The originals that you asked for would not fit in the window, so they stay in their files.".into(),
            );
        } else {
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
