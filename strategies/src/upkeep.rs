//! What to do between two requests: write a summary, renew the cache, or nothing.

use longhaul_providers::Seconds;
use longhaul_providers::catalogue::CacheStyle;

use crate::cut::{CALLS_BETWEEN_SURVEYS, Choice, Moment, Survey};
use crate::draft::Draft;
use crate::state::Sent;
use crate::words::{dollars, grouped};
use crate::{History, Situation, State, View};

/// Of the pauses that reach five minutes, the share that reach time `t` falls about as `t` to this power.
const PAUSE_EXPONENT: f64 = 0.8;
/// The share of them after which the user never returns.
const ABANDONED_SHARE: f64 = 0.1;
/// A miss is a free cut as well, so only part of it is a loss.
const LOST_SHARE_OF_MISS: f64 = 0.55;
/// No summary is needed while pruning alone reaches this share of a cut's target.
const PRUNING_SUFFICES: f64 = 0.8;
/// A summary is written again once the steps that it lacks are this share of the view.
const STALE_SHARE: f64 = 0.2;
const SHORT_PAUSE: Seconds = 300.0;

#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    /// With the reason in words.
    Summarise(String),
    KeepWarm,
}

/// When to look again: just before the cache expires. A summary needs the longer lead.
pub fn due(state: &State) -> Option<Seconds> {
    state.sent.as_ref().map(|sent| sent.expires - lead(sent))
}

fn lead(sent: &Sent) -> Seconds {
    (sent.lifetime * 0.05).min(60.0)
}

/// Whether anything could be worth doing for a conversation of this size. It is cheap to ask.
pub fn may_be_needed(situation: &Situation, history: &History, state: &State) -> bool {
    let tokens = state.sent.as_ref().map_or(0, |sent| sent.tokens);
    let is_large = situation.limits_for(history.prompt).is_some_and(|limits| tokens > limits.prepare)
        || tokens as f64 >= situation.tuning().summary_floor_tokens;
    let may_summarise = situation.may_compact() && (is_large || situation.orders.compact);
    let is_open = situation.may_call && !situation.orders.observe && !history.prompt.is_delta;
    is_open && (may_summarise || situation.policy.cache.keep_warm)
}

/// Whether [`after_reply`] could give a reason. It is cheap to ask.
pub fn may_summarise_now(situation: &Situation, history: &History, state: &State, ends_turn: bool) -> bool {
    let tokens = state.sent.as_ref().map_or(0, |sent| sent.tokens);
    let is_due = ends_turn || state.pace.calls.is_multiple_of(CALLS_BETWEEN_SURVEYS);
    let is_pressed = situation.limits_for(history.prompt).is_some_and(|limits| tokens > limits.prepare);
    let may_pay = is_due && tokens as f64 >= situation.tuning().summary_floor_tokens;
    situation.may_compact() && (situation.orders.compact || is_pressed || may_pay)
}

/// Right after a reply: the reason to write a summary now, if there is one. `ends_turn` says that the user is next.
pub fn after_reply(
    situation: &Situation,
    history: &History,
    view: &View,
    state: &State,
    ends_turn: bool,
) -> Option<String> {
    let draft = Draft::new(situation, history, view, state.clone());
    let tokens = state.sent.as_ref()?.tokens;
    let moment = Moment { is_cold: false, is_human_turn: ends_turn };
    if !draft.may_summarise() {
        None
    } else if situation.orders.compact {
        draft.summary().is_none().then(|| "you asked for it".to_owned())
    } else if let Some(limits) = draft.limits.filter(|limits| tokens > limits.prepare) {
        let survey = Survey::new(&draft, moment);
        let pruned =
            survey.prune(1.01).filter(|_| situation.model.prices.is_some()).map_or(0.0, |choice| choice.removed_tokens);
        let is_needed = survey.tokens - pruned > limits.target as f64 * PRUNING_SUFFICES;
        let reason = format!("the view has {} tokens, and its limit is {}", grouped(tokens), grouped(limits.limit));
        (is_needed && draft.fresh_compaction(&survey).is_some()).then_some(reason)
    } else if draft.is_worth_a_survey(tokens as f64, moment) {
        draft.summary_pays(moment, 1.0)
    } else {
        None
    }
}

/// Just before the cache expires. `spent_usd` is what keep-warm calls have cost in this pause, and `None` rules them out.
pub fn before_expiry(
    situation: &Situation,
    history: &History,
    view: &View,
    state: &State,
    spent_usd: Option<f64>,
    ends_turn: bool,
) -> Option<Task> {
    let sent = state.sent.as_ref().filter(|sent| situation.now <= sent.expires)?;
    let idle = situation.now - sent.at;
    let is_affordable = renewal_usd(situation, sent) <= state.most_at_stake(situation);
    if spent_usd.is_some_and(|spent| {
        situation.policy.cache.keep_warm && is_affordable && renewal_pays(situation, sent, idle, spent)
    }) {
        return Some(Task::KeepWarm);
    }
    let draft = Draft::new(situation, history, view, state.clone());
    let will_return = 1.0 - ABANDONED_SHARE / still_away(idle);
    let moment = Moment { is_cold: true, is_human_turn: ends_turn };
    draft
        .may_summarise()
        .then(|| draft.summary_pays(moment, will_return))?
        .map(|reason| Task::Summarise(format!("the cache is about to expire, and {reason}")))
}

impl State {
    /// Counts a call of ours against what the conversation has saved.
    pub fn charge(&mut self, usd: f64) {
        self.usd += usd;
    }

    /// A call of ours has read the last prompt, which renews its cache entries.
    pub fn renew(&mut self, now: Seconds) {
        if let Some(sent) = &mut self.sent {
            let marked = self.cache.iter_mut().filter(|entry| entry.expires == sent.expires);
            marked.for_each(|entry| entry.expires = now + sent.lifetime);
            sent.expires = now + sent.lifetime;
        }
    }

    /// Whether the cache holds the last prompt, so that resending it is cheaper than a shorter request.
    pub fn is_warm(&self, situation: &Situation) -> bool {
        let is_cached = |sent: &Sent| !sent.was_unmarked && situation.now <= sent.expires;
        situation.hit_rate > 0.5 && self.sent.as_ref().is_some_and(is_cached)
    }
}

impl Draft<'_> {
    fn may_summarise(&self) -> bool {
        let orders = self.situation.orders;
        self.situation.may_compact() && !orders.observe && !orders.paused && self.history.steps.len() > 2
    }

    /// The compaction that a new summary would allow, unless the one that waits allows nearly as much.
    fn fresh_compaction(&self, survey: &Survey) -> Option<Choice> {
        let boundary = survey.boundary(1.0);
        let is_fresh = self
            .summary()
            .is_some_and(|waiting| survey.tokens_between(waiting.seal.steps, boundary) < survey.tokens * STALE_SHARE);
        survey.compact(boundary, 1.0).filter(|choice| !is_fresh && choice.removed_tokens > 0.0)
    }

    /// The reason, if compaction at `moment` beats pruning by more than the summary costs.
    fn summary_pays(&self, moment: Moment, chance_of_use: f64) -> Option<String> {
        let survey = Survey::new(self, moment);
        if survey.tokens < self.situation.tuning().summary_floor_tokens || self.situation.model.prices.is_none() {
            return None;
        }
        let choice = self.fresh_compaction(&survey)?;
        let pruning = survey.prune(1.0).map_or(0.0, |choice| choice.price.net().max(0.0));
        let cost = survey.summary_usd();
        let is_affordable = cost + choice.price.stake() <= self.state.most_at_stake(self.situation);
        (is_affordable && (choice.price.net() - pruning) * chance_of_use > cost)
            .then(|| format!("compaction {}; the summary should cost {}", choice.price.in_words(), dollars(cost)))
    }
}

/// The share of five-minute pauses that last at least this long.
fn still_away(idle: Seconds) -> f64 {
    ABANDONED_SHARE + (1.0 - ABANDONED_SHARE) * (SHORT_PAUSE / idle.max(1.0)).powf(PAUSE_EXPONENT)
}

fn renewal_usd(situation: &Situation, sent: &Sent) -> f64 {
    let rates = situation.rates(sent.tokens as f64);
    sent.tokens as f64 * (situation.hit_rate * rates.read + (1.0 - situation.hit_rate) * rates.write)
}

/// Whether the chance of a return within one more lifetime, times the miss, exceeds the renewal, within the cap.
fn renewal_pays(situation: &Situation, sent: &Sent, idle: Seconds, spent_usd: f64) -> bool {
    let (rules, rates) = (situation.model.cache, situation.rates(sent.tokens as f64));
    let is_long = sent.lifetime > rules.lifetime + 1.0 && rules.style != CacheStyle::Prefix;
    let write = if is_long { rates.write_long } else { rates.write };
    let cost = renewal_usd(situation, sent);
    let miss = LOST_SHARE_OF_MISS * (sent.tokens as f64 * write - cost);
    let returns = 1.0 - still_away(idle + sent.lifetime) / still_away(idle);
    let is_cached = !sent.was_unmarked && sent.tokens >= rules.minimum_tokens && situation.model.prices.is_some();
    is_cached && returns * miss > cost && spent_usd + cost <= situation.policy.cache.keep_warm_pause_usd
}

/// What keep-warm calls would cost in a pause of this length, within `most_usd`, and whether they would bridge it.
pub(crate) fn renewals(situation: &Situation, sent: &Sent, pause: Seconds, most_usd: f64) -> (f64, bool) {
    let interval = (sent.lifetime - lead(sent)).max(1.0);
    let (mut idle, mut spent) = (interval, 0.0);
    while idle < pause && spent + renewal_usd(situation, sent) <= most_usd && renewal_pays(situation, sent, idle, spent)
    {
        (idle, spent) = (idle + interval, spent + renewal_usd(situation, sent));
    }
    (spent, pause <= idle + lead(sent))
}
