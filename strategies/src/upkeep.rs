//! What to do between two requests: write a summary, renew the cache, or nothing.

use longhaul_providers::Seconds;
use longhaul_providers::catalogue::CacheStyle;

use crate::cut::{Moment, Survey, decide, threshold};
use crate::draft::{Draft, limits_with_headroom};
use crate::state::SentPrompt;
use crate::{History, Mode, PlanContext, State, Trigger, UserCommand, View};

/// Of the pauses that reach five minutes, the share that last until time `t` falls about as `t` to
/// this power.
const PAUSE_EXPONENT: f64 = 0.8;
/// The share of them after which the user never returns.
const ABANDONED_SHARE: f64 = 0.1;
/// A miss is a free cut as well, so only part of it is a loss.
const LOST_SHARE_OF_MISS: f64 = 0.55;
const SHORT_PAUSE: Seconds = 300.0;

#[derive(Clone, Debug, PartialEq)]
pub enum UpkeepTask {
    Summarise(Trigger),
    KeepWarm,
}

/// When to consider upkeep again, which is just before the cache expires.
pub fn due(state: &State) -> Option<Seconds> {
    state.sent.as_ref().map(|sent| sent.expires - lead(sent))
}

fn lead(sent: &SentPrompt) -> Seconds {
    (sent.lifetime * 0.05).min(60.0)
}

/// Whether anything could be worth doing before the next request. It is cheap to ask.
pub fn may_be_needed(context: &PlanContext, history: &History, state: &State) -> bool {
    let keeps_warm =
        context.policy.cache.keep_warm && context.may_call && context.orders.mode != Mode::Observe;
    let after_a_pause = Moment {
        is_cold: true,
        is_human_turn: true,
    };
    !history.prompt.is_delta
        && (keeps_warm || may_want_summary(context, history, state, after_a_pause))
}

/// Whether [`after_reply`] could give a reason. It is cheap to ask.
pub fn may_summarise_now(
    context: &PlanContext,
    history: &History,
    state: &State,
    ends_turn: bool,
) -> bool {
    may_want_summary(
        context,
        history,
        state,
        Moment {
            is_cold: false,
            is_human_turn: ends_turn,
        },
    )
}

fn may_want_summary(
    context: &PlanContext,
    history: &History,
    state: &State,
    moment: Moment,
) -> bool {
    let tokens = state.sent.as_ref().map_or(0, |sent| sent.tokens);
    let tuning = context.policy.numbers();
    let limits = limits_with_headroom(context, history, state.tokens_per_byte(context));
    let may_be_due = tokens as f64 >= tuning.floor
        && state.step_tokens >= threshold(moment, context.has_cheap_reads(), &tuning);
    let is_pressed = context.orders.command == Some(UserCommand::Compact)
        || limits.is_some_and(|limits| tokens > limits.near);
    context.may_call
        && context.policy.compact.enabled
        && context.orders.mode == Mode::Free
        && (may_be_due || is_pressed)
}

/// The reason to write a summary right after a reply, if there is one. `ends_turn` says that the
/// user is next.
pub fn after_reply(
    context: &PlanContext,
    history: &History,
    view: &View,
    state: &State,
    ends_turn: bool,
) -> Option<Trigger> {
    summary_for(
        context,
        history,
        view,
        state,
        Moment {
            is_cold: false,
            is_human_turn: ends_turn,
        },
    )
}

/// Asks the rule about the moment at which the next request is expected.
fn summary_for(
    context: &PlanContext,
    history: &History,
    view: &View,
    state: &State,
    moment: Moment,
) -> Option<Trigger> {
    if context.orders.mode != Mode::Free || context.orders.hold.is_some() {
        return None;
    }
    let draft = Draft::new(context, history, view, state.clone());
    let survey = Survey::of(&draft, &draft.layout()).with_next_step();
    decide(&survey, moment, &draft.tuning).wants_summary
}

/// What to do just before the cache expires. `spent_usd` is what keep-warm calls have cost in this
/// pause, and `None` rules them out.
pub fn before_expiry(
    context: &PlanContext,
    history: &History,
    view: &View,
    state: &State,
    spent_usd: Option<f64>,
    ends_turn: bool,
) -> Option<UpkeepTask> {
    let sent = state
        .sent
        .as_ref()
        .filter(|sent| context.now <= sent.expires)?;
    let idle = context.now - sent.at;
    let is_affordable = renewal_usd(context, sent) <= state.most_at_stake(context);
    if spent_usd.is_some_and(|spent| {
        context.policy.cache.keep_warm && is_affordable && renewal_pays(context, sent, idle, spent)
    }) {
        return Some(UpkeepTask::KeepWarm);
    }
    summary_for(
        context,
        history,
        view,
        state,
        Moment {
            is_cold: true,
            is_human_turn: ends_turn,
        },
    )
    .map(UpkeepTask::Summarise)
}

/// The share of five-minute pauses that last at least this long.
fn still_away(idle: Seconds) -> f64 {
    ABANDONED_SHARE + (1.0 - ABANDONED_SHARE) * (SHORT_PAUSE / idle.max(1.0)).powf(PAUSE_EXPONENT)
}

fn renewal_usd(context: &PlanContext, sent: &SentPrompt) -> f64 {
    let rates = context.rates(sent.tokens as f64);
    sent.tokens as f64 * (context.hit_rate * rates.read + (1.0 - context.hit_rate) * rates.write)
}

/// Whether a renewal is worth making: the chance of a return within one more lifetime, times the
/// cost of a miss, exceeds the renewal's cost, and the pause's cap is kept.
fn renewal_pays(context: &PlanContext, sent: &SentPrompt, idle: Seconds, spent_usd: f64) -> bool {
    let rules = context.model.cache;
    let rates = context.rates(sent.tokens as f64);
    let is_long = sent.lifetime > rules.lifetime + 1.0 && rules.style != CacheStyle::Prefix;
    let write = if is_long {
        rates.write_long
    } else {
        rates.write
    };
    let cost = renewal_usd(context, sent);
    let miss = LOST_SHARE_OF_MISS * (sent.tokens as f64 * write - cost);
    let returns = 1.0 - still_away(idle + sent.lifetime) / still_away(idle);
    let is_cached =
        !sent.was_unmarked && sent.tokens >= rules.minimum_tokens && context.model.prices.is_some();
    is_cached
        && returns * miss > cost
        && spent_usd + cost <= context.policy.cache.keep_warm_pause_usd
}

/// What keep-warm calls would cost in a pause of this length, within `most_usd`, and whether they would bridge it.
pub(crate) fn renewals(
    context: &PlanContext,
    sent: &SentPrompt,
    pause: Seconds,
    most_usd: f64,
) -> (f64, bool) {
    let interval = (sent.lifetime - lead(sent)).max(1.0);
    let mut idle = interval;
    let mut spent = 0.0;
    while idle < pause
        && spent + renewal_usd(context, sent) <= most_usd
        && renewal_pays(context, sent, idle, spent)
    {
        idle += interval;
        spent += renewal_usd(context, sent);
    }
    (spent, pause <= idle + lead(sent))
}
