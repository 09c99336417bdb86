//! From a request to the view that is sent.

use std::borrow::Cow;

use longhaul_providers::{Extras, Fate, Seconds, Usage};

use crate::cut::cut_if_due;
use crate::draft::Draft;
use crate::first_sight::edit_new_outputs;
use crate::markers::Markers;
use crate::passages::add_passages;
use crate::restore::restore;
use crate::state::{CacheEntry, SentPrompt};
use crate::steer::steer;
use crate::steering::Steering;

use crate::{
    Cut, CutObstacle, History, Hold, Layout, Mode, PlanContext, PlanWarning, Reason, SpillFile,
    State, Trigger, View,
};

#[derive(Clone, Copy)]
pub struct PlanRequest<'a> {
    pub context: &'a PlanContext<'a>,
    pub history: &'a History<'a>,
    /// The view and the state of the deepest stored step that this history extends.
    pub view: &'a View,
    pub state: Option<&'a State>,
    pub steering: &'a Steering,
}

#[derive(Clone, Debug, Default)]
pub struct Decision {
    /// The new view, if it differs. It must be stored, and `files` written, before it is sent.
    pub view: Option<View>,
    pub files: Vec<SpillFile>,
    pub extras: Extras,
    /// The state to store until the reply settles it.
    pub state: State,
    /// The size of the view, estimated.
    pub tokens: u64,
    /// How far the planner could go.
    pub mode: Mode,
    pub spilled: u32,
    pub cut: Option<Cut>,
    pub reasons: Vec<Reason>,
    pub warnings: Vec<PlanWarning>,
    /// Steps of the request in progress had to leave with no summary, since the window could not
    /// hold them. The request should wait for one.
    pub awaits_summary: bool,
    /// The cache entries that the request will write or renew.
    pub(crate) marked: Vec<CacheEntry>,
}

/// Applies each strategy in turn to a draft of the view.
pub fn plan(input: &PlanRequest) -> Decision {
    let PlanRequest {
        context,
        history,
        view,
        state,
        steering,
    } = *input;
    let mut draft = Draft::new(context, history, view, state.cloned().unwrap_or_default());
    draft.state.days.note(history.steps.len() - 1, context.now);
    draft.mode = mode_now(&draft);
    if !matches!(draft.mode, Mode::Observe | Mode::Replay) {
        draft.allow_for_cuts_elsewhere();
        edit_new_outputs(&mut draft, state.map_or(0, |state| state.outputs));
    }
    if context.orders.thinking_refused {
        draft.lose_thinking_from(0);
    }
    let obeys_user = matches!(draft.mode, Mode::Paused | Mode::Free);
    if obeys_user {
        restore(&mut draft);
    }
    let reason = match obstacle(&draft) {
        Some(obstacle) => Reason::NoCut(obstacle),
        None => cut_if_due(&mut draft),
    };
    draft.reasons.push(reason);
    if obeys_user {
        steer(&mut draft, steering);
    }
    add_passages(&mut draft, steering);
    finish(draft, view)
}

/// The mode for this request. A hold is ignored if the view could not fit under it.
fn mode_now(draft: &Draft) -> Mode {
    let orders = draft.context.orders;
    let mode = if draft.history.prompt.is_delta {
        orders.mode.without_cuts()
    } else {
        orders.mode
    };
    let Some(hold) = orders.hold else { return mode };
    let most_tokens = match hold {
        Hold::EditsRefused => draft.limits.map(|limits| limits.full),
        Hold::NoNewEdits => draft.context.model.window,
    };
    if most_tokens.is_some_and(|most| draft.tokens() > most as f64) {
        mode
    } else {
        mode.under(hold)
    }
}

/// Why the mode allows no cut, if it allows none.
fn obstacle(draft: &Draft) -> Option<CutObstacle> {
    match (draft.mode, draft.context.orders.mode) {
        (Mode::Free, _) => None,
        (_, Mode::Observe) => Some(CutObstacle::Observing),
        (_, Mode::Paused) => Some(CutObstacle::Paused),
        (Mode::Paused | Mode::Replay, Mode::Free) => Some(CutObstacle::Held),
        _ => Some(CutObstacle::NoStep),
    }
}

/// The length of the prefix that the next cut is expected to leave alone.
fn settled_pieces(draft: &Draft, layout: &Layout) -> usize {
    draft.stable_before.map_or_else(
        || draft.state.settled_pieces(layout),
        |item| layout.pieces_before(item),
    )
}

/// Places the cache markers, and turns the draft into a decision.
fn finish(mut draft: Draft, before: &View) -> Decision {
    let context = draft.context;
    let history = draft.history;
    let layout = Layout::new(history, &draft.view, context.route);
    let tokens = layout.weight() as f64 * draft.tokens_per_byte;
    let markers = Markers::read(context, history, &layout);
    // The lifetime changes only when the whole prompt is written anyway.
    if draft.mode.shortens()
        && draft
            .state
            .sent
            .as_ref()
            .is_some_and(|sent| sent.expires < context.now)
    {
        let settled =
            layout.weight_of_first(settled_pieces(&draft, &layout)) as f64 * draft.tokens_per_byte;
        draft.state.long_prefix = markers.may_lengthen();
        draft.state.long_cache = markers.long_lifetime_pays(&draft.state, tokens - settled);
    }
    let mut extras = Extras {
        drop_block: layout.fates.contains(&Fate::Void),
        include_usage: history.prompt.stream_lacks_usage() && draft.mode != Mode::Observe,
        ..Extras::default()
    };
    let marked = markers.place(&draft.state, tokens, draft.stable_before, &mut extras);
    draft.state.move_to(history);
    let was_past_window = || {
        let tokens =
            Layout::new(history, before, context.route).weight() as f64 * draft.tokens_per_byte;
        context.orders.overflow.is_some()
            || context
                .model
                .window
                .is_some_and(|window| tokens > window as f64)
    };
    let awaits_summary =
        context.may_call && draft.warnings.contains(&PlanWarning::NoSummary) && was_past_window();
    let is_changed = matches!(draft.view, Cow::Owned(_))
        && *draft.view != *before
        && !(draft.view.is_empty() && before.is_empty());
    if draft
        .reasons
        .iter()
        .filter(|reason| !matches!(reason, Reason::Passages(_)))
        .count()
        > 1
    {
        draft
            .reasons
            .retain(|reason| !matches!(reason, Reason::NoCut(_)));
    }
    let Draft {
        view,
        files,
        state,
        mode,
        spilled,
        cut,
        reasons,
        warnings,
        ..
    } = draft;
    let view = is_changed.then(|| view.into_owned());
    let tokens = tokens as u64;
    Decision {
        view,
        files,
        extras,
        state,
        tokens,
        mode,
        spilled,
        cut,
        reasons,
        warnings,
        awaits_summary,
        marked,
    }
}

impl Decision {
    /// The edits in force and nothing more. It asks nothing of the planner, so it serves when that has failed.
    pub fn unchanged(
        history: &History,
        view: &View,
        route: &str,
        prior: Option<&State>,
    ) -> Decision {
        let layout = Layout::new(history, view, route);
        let mut state = prior.cloned().unwrap_or_default();
        state.move_to(history);
        let extras = Extras {
            drop_block: layout.fates.contains(&Fate::Void),
            ..Extras::default()
        };
        Decision {
            state,
            extras,
            tokens: layout.weight() as u64 / 3,
            mode: Mode::Replay,
            ..Decision::default()
        }
    }

    /// Whether it has made the cut that `longhaul compact` asks for.
    pub fn obeys_compact(&self) -> bool {
        self.reasons.iter().any(|reason| {
            matches!(
                reason,
                Reason::Cut {
                    trigger: Trigger::Ordered,
                    ..
                }
            )
        })
    }

    /// For a call whose usage never came: its size, and a cache hit if the call before it reported one.
    pub fn guess_usage(&self, now: Seconds) -> Usage {
        let is_readable = |sent: &&SentPrompt| {
            sent.reports_cache && now <= sent.expires && self.state.fresh_cut.is_none()
        };
        let cache_read = self
            .state
            .sent
            .as_ref()
            .filter(is_readable)
            .map(|sent| sent.cached_tokens.min(self.tokens));
        Usage {
            input: self.tokens - cache_read.unwrap_or(0),
            cache_read,
            ..Usage::default()
        }
    }
}
