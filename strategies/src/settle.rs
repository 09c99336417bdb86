//! Updates the state from a reply: the real size of the prompt, what the cache holds, and what the
//! harness alone would have paid.

use longhaul_providers::catalogue::{CacheStyle, Prices};
use longhaul_providers::{Extras, Usage};

use crate::breaks::{self, Cause, Shortfall};
use crate::direct::{Growth, RealCall, SharedMiss, UnaidedCache};
use crate::markers::Markers;
use crate::state::{PromptShape, SentPrompt};
use crate::{Decision, History, Layout, PlanContext, State, View, upkeep};

/// Outside this range of tokens per byte, a count is not of the prompt that we measured.
const CREDIBLE_SCALE: std::ops::Range<f64> = 0.08..1.5;
/// How far off our count of the tools and the system prompt may be.
const HEAD_TOLERANCE: f64 = 0.1;

#[derive(Clone, Debug, Default)]
pub struct Settled {
    pub state: State,
    /// The calls that the harness alone would have made, by the cheaper estimate.
    pub direct: Vec<Usage>,
    /// The same by the dearer estimate. Empty if that is no different.
    pub direct_at_most: Vec<Usage>,
    /// The size of the harness's whole history.
    pub history_tokens: u64,
    pub shortfall: Option<Shortfall>,
    /// Where nothing stood in the cache's way: the share of the expected tokens that it served.
    pub hit_rate: Option<f64>,
    /// The miss that keep-warm calls avoided.
    pub keep_warm_saved_usd: f64,
    /// What they would have saved, net, had they been on.
    pub keep_warm_forgone_usd: f64,
}

impl Settled {
    fn count_call(&mut self, context: &PlanContext) {
        let pace = &mut self.state.pace;
        let rules = context.model.cache;
        pace.calls += 1;
        if let Some(sent) = &self.state.sent {
            let pause = context.now - sent.at;
            pace.short_pauses += u32::from(pause > rules.lifetime && pause <= rules.long_lifetime);
        }
    }

    fn estimate_direct(
        &mut self,
        context: &PlanContext,
        history: &History,
        view: &View,
        extras: &Extras,
        real: &RealCall,
    ) {
        let direct = &mut self.state.direct;
        let is_kept_warm = self
            .state
            .sent
            .as_ref()
            .is_some_and(SentPrompt::was_renewed);
        direct.has_diverged |= !view.is_empty()
            || !extras.markers.is_empty()
            || extras.lengthen_before > 0
            || is_kept_warm;
        if !direct.has_diverged {
            direct.follow(real, context.now);
            return;
        }
        let [cheaper, dearer] = direct.step(context, history, real);
        if dearer != cheaper {
            self.direct_at_most = dearer;
        }
        self.direct = cheaper;
    }

    /// Keep-warm calls that a pause would have got are charged ahead and refunded if it proves short, so that the
    /// pause after a conversation's end counts too.
    fn price_keep_warm(
        &mut self,
        context: &PlanContext,
        sent: &SentPrompt,
        usage: Usage,
        is_unchanged: bool,
    ) {
        let rates = context.rates(sent.tokens as f64);
        if context.model.prices.is_none() {
            return;
        }
        let Some(before) = &self.state.sent else {
            return;
        };
        let pause = context.now - before.at;
        if before.was_renewed() && pause > before.lifetime {
            self.keep_warm_saved_usd = usage.read() as f64 * (rates.write - rates.read);
        } else if !context.policy.cache.keep_warm {
            let stake = self.state.most_at_stake(context) + self.state.forgone_keep_warm;
            let (spent, is_bridged) = upkeep::renewals(context, before, pause, stake);
            let is_avoided = is_bridged && is_unchanged;
            let miss = self
                .shortfall
                .as_ref()
                .filter(|shortfall| shortfall.cause == Cause::Expired && is_avoided);
            let net = miss.and_then(|miss| miss.usd).unwrap_or(0.0) - spent;
            let (ahead, _) = upkeep::renewals(context, sent, f64::INFINITY, stake + net);
            let refund = std::mem::replace(&mut self.state.unspent_keep_warm, ahead);
            self.state.forgone_keep_warm += net;
            self.keep_warm_forgone_usd = net + refund - ahead;
        }
    }

    /// Counts the call by these `weights` in what the conversation has saved, which bounds what the planner may stake.
    pub fn restate(&mut self, before: &State, usage: Usage, weights: &Prices) {
        self.state.usd = before.usd + weights.usd(&usage, None);
        self.state.direct_usd = before.direct_usd
            + self
                .direct
                .iter()
                .map(|it| weights.usd(it, None))
                .sum::<f64>();
    }
}

/// `view` is the one that was sent, `tokens` the size of the prompt that the model read, and `call` the ledger row.
pub fn settle(
    context: &PlanContext,
    history: &History,
    view: &View,
    plan: &Decision,
    usage: Usage,
    tokens: u64,
    call: u64,
) -> Settled {
    let layout = Layout::new(history, view, context.route);
    let before = &plan.state;
    let now = context.now;
    let counted = tokens as f64 / layout.weight() as f64;
    let tokens_per_byte = if CREDIBLE_SCALE.contains(&counted) && !history.prompt.is_delta {
        counted
    } else {
        before.tokens_per_byte(context)
    };
    let expires = plan
        .marked
        .iter()
        .max_by_key(|entry| entry.end)
        .map_or(now + context.model.cache.lifetime, |entry| entry.expires);
    let is_marked = context.model.cache.style == CacheStyle::Markers && !plan.marked.is_empty();
    let never_cached = history.items[..history.head]
        .iter()
        .filter(|item| !item.part.is_cached());
    let never_cached =
        never_cached.map(|item| item.part.weight).sum::<usize>() as f64 * tokens_per_byte;
    let history_weight =
        history.weight(history.base..history.items.len()) + history.weight(0..history.head);
    let history_tokens = if history.prompt.is_delta || history_weight == layout.weight() {
        tokens
    } else {
        let unsent_weight = history_weight as f64 - layout.weight() as f64;
        let scaled_up = (tokens as f64 + unsent_weight * tokens_per_byte) as u64;
        before
            .sent
            .as_ref()
            .and_then(|earlier| grown_history_tokens(earlier, history_weight, tokens_per_byte))
            .unwrap_or(scaled_up)
    };
    let sent = SentPrompt {
        call,
        at: now,
        tokens,
        cached_tokens: tokens.saturating_sub(if is_marked {
            usage.input
        } else {
            never_cached as u64
        }),
        reports_cache: usage.cache_read.is_some(),
        was_unmarked: plan.marked.is_empty(),
        tokens_per_byte,
        lifetime: expires - now,
        expires,
        shape: PromptShape::of(history, context.route),
        pieces: layout.pieces.len(),
        chain: layout.pieces.last().map_or(0, |piece| piece.chain),
        history_weight,
        history_tokens,
    };
    let mut settled = Settled {
        state: before.clone(),
        direct: vec![usage],
        history_tokens,
        ..Settled::default()
    };
    if !history.prompt.is_delta {
        settled.shortfall = breaks::shortfall(context, &layout, before, &sent, usage);
        settled.hit_rate =
            breaks::hit_rate(context, before, &sent, usage, settled.shortfall.as_ref());
        let is_unchanged = breaks::changed_by_harness(before, &sent.shape, &layout).is_none();
        settled.price_keep_warm(context, &sent, usage, is_unchanged);
        let is_long = Markers::read(context, history, &layout).client_is_long();
        let head_tokens = history.weight(0..history.head) as f64 * tokens_per_byte;
        let real = RealCall {
            usage,
            tokens,
            weight: layout.weight(),
            tokens_per_byte,
            growth: growth(before, &sent),
            is_long,
            unaided: held_unaided(before, usage, head_tokens),
            shared_miss: settled
                .shortfall
                .as_ref()
                .and_then(|lost| shared_miss(before, lost, usage, head_tokens)),
            has_lost_reasoning: context.model.binds_thinking
                && before.meter.has_just_lost_reasoning,
        };
        settled.estimate_direct(context, history, view, &plan.extras, &real);
    }
    settled.count_call(context);
    let usd = |usage: &Usage| {
        context
            .model
            .prices
            .map_or(0.0, |prices| prices.usd(usage, None))
    };
    let state = &mut settled.state;
    state.usd += usd(&usage);
    state.direct_usd += settled.direct.iter().map(usd).sum::<f64>();
    state.cache = plan.marked.clone();
    if context.model.cache.style == CacheStyle::Prefix {
        state.cache.retain(|entry| entry.expires == expires);
    }
    state.sent = Some(sent);
    state.fresh_cut = None;
    settled
}

/// The size of the whole history, from its size at the call before. A cut changes the view's tokens per byte, and that
/// says nothing new about what was counted before it. `None` if the history has shrunk too much to tell.
fn grown_history_tokens(earlier: &SentPrompt, weight: usize, tokens_per_byte: f64) -> Option<u64> {
    if (1..=weight).contains(&earlier.history_weight) {
        Some(
            earlier.history_tokens
                + ((weight - earlier.history_weight) as f64 * tokens_per_byte) as u64,
        )
    } else if (1..=weight * 4 / 3).contains(&earlier.history_weight) {
        Some((earlier.history_tokens as f64 * weight as f64 / earlier.history_weight as f64) as u64)
    } else {
        None
    }
}

fn growth(state: &State, sent: &SentPrompt) -> Growth {
    let weight = |sent: &SentPrompt| sent.tokens as f64 / sent.tokens_per_byte;
    match &state.sent {
        Some(before) if before.shape.route != sent.shape.route => Growth::Unknown,
        Some(_) if state.fresh_cut.is_some() => Growth::Cut,
        Some(before) => Growth::Counted {
            tokens: sent.tokens as f64 - before.tokens as f64,
            weight: weight(sent) - weight(before),
        },
        None => Growth::Unknown,
    }
}

/// A provider that has served nothing, or just the tools and the system prompt, has lost the conversation's entry.
fn shared_miss(
    state: &State,
    lost: &Shortfall,
    usage: Usage,
    head_tokens: f64,
) -> Option<SharedMiss> {
    let is_head = (usage.read() as f64 - head_tokens).abs() <= HEAD_TOLERANCE * head_tokens;
    let is_partial = usage.read() > 0 && !is_head;
    match lost.cause {
        Cause::Provider | Cause::HistoryChanged if is_partial => {
            Some(SharedMiss::Tokens(lost.tokens))
        }
        Cause::Expired if is_partial && state.fresh_cut.is_none() && !state.has_lengthened() => {
            Some(SharedMiss::Tokens(lost.tokens))
        }
        cause => cause.would_happen_anyway().then_some(SharedMiss::Whole),
    }
}

/// A read of any of the history shows that its entry was alive. Where a cut at our first sight of a conversation hides
/// the answer, the cache is taken to have been warm.
fn held_unaided(before: &State, usage: Usage, head_tokens: f64) -> UnaidedCache {
    let has_read_history = usage.read() as f64 > (1.0 + HEAD_TOLERANCE) * head_tokens;
    match &before.sent {
        None if before.fresh_cut.is_some() => UnaidedCache::Everything,
        Some(sent) if sent.was_renewed() || before.has_lengthened() => UnaidedCache::Tokens(0),
        Some(_) if has_read_history && before.direct.cheaper.tokens > 0 => UnaidedCache::Everything,
        _ => UnaidedCache::Tokens(usage.read()),
    }
}
