//! Why a call read less from the cache than it could have.

mod diagnosis;
mod difference;

use longhaul_providers::{Seconds, Usage};

pub use diagnosis::{Diagnosis, KEEP_WARM_ADVICE, switch_advice};

use crate::state::{PromptShape, SentPrompt};
use crate::{Cut, Layout, PlanContext, State, cache, upkeep};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Expired,
    SystemChanged,
    ToolsChanged,
    HistoryChanged,
    SettingsChanged,
    ModelChanged,
    NoMarker,
    Pruned,
    Compacted,
    Provider,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Cause::Expired => "expired",
            Cause::SystemChanged => "system_changed",
            Cause::ToolsChanged => "tools_changed",
            Cause::HistoryChanged => "history_changed",
            Cause::SettingsChanged => "settings_changed",
            Cause::ModelChanged => "model_changed",
            Cause::NoMarker => "no_marker",
            Cause::Pruned => "pruned",
            Cause::Compacted => "compacted",
            Cause::Provider => "provider",
        }
    }

    /// Who caused it.
    pub fn by(self) -> &'static str {
        match self {
            Cause::Expired => "pause",
            Cause::Pruned | Cause::Compacted => "longhaul",
            Cause::Provider => "provider",
            _ => "harness",
        }
    }

    /// Whether comparing the two prompts shows where the break happened.
    pub fn has_a_place(self) -> bool {
        !matches!(self, Cause::Expired | Cause::NoMarker | Cause::Provider)
    }

    /// Whether a direct run would have lost its cache too. Pauses are worked out separately, and a
    /// direct run is assumed always to have markers.
    pub(crate) fn would_happen_anyway(self) -> bool {
        !matches!(
            self,
            Cause::Expired | Cause::Pruned | Cause::Compacted | Cause::NoMarker
        )
    }
}

/// What lies behind a [`Cause`], where that changes who is named or what is advised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// The harness compacted its history because we told it to.
    HandBack,
    /// The user had us change the view.
    Order,
    /// Keep-warm did not bridge the pause, or would not have.
    LongPause,
}

impl Occasion {
    pub fn by(self) -> &'static str {
        if self == Occasion::LongPause {
            Cause::Expired.by()
        } else {
            Cause::Compacted.by()
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Occasion::HandBack => {
                "longhaul had the harness compact its own history, for `longhaul release` or at compact.hand_back_bytes"
            }
            Occasion::Order => {
                "longhaul changed the agent's memory on your order: there is nothing to change"
            }
            Occasion::LongPause => {
                "pauses outlast the cache and any renewal worth making: there is nothing to change"
            }
        }
    }
}

/// Whether keep-warm is off, and would have bridged the pause since the call that left `state`.
pub fn keep_warm_would_have_helped(context: &PlanContext, state: &State) -> bool {
    let stake = state.most_at_stake(context) + state.forgone_keep_warm;
    let is_bridged =
        |before: &SentPrompt| upkeep::renewals(context, before, context.now - before.at, stake).1;
    !context.policy.cache.keep_warm && state.sent.as_ref().is_some_and(is_bridged)
}

/// The tokens that a call should have read from the cache and did not, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Shortfall {
    pub cause: Cause,
    /// After a pause: what the harness has changed that would have broken even a warm cache.
    pub also: Option<Cause>,
    pub tokens: u64,
    pub usd: Option<f64>,
    /// The time since the call before.
    pub pause: Seconds,
    pub lifetime: Seconds,
    /// The ledger row of the call before.
    pub earlier_call: u64,
}

/// The tokens that this call could have read, if enough for the provider to cache.
fn expected(context: &PlanContext, before: &SentPrompt, sent: &SentPrompt) -> Option<u64> {
    Some(before.cached_tokens.min(sent.tokens))
        .filter(|&tokens| tokens >= context.model.cache.minimum_tokens)
}

pub(crate) fn changed_by_harness(
    state: &State,
    shape: &PromptShape,
    layout: &Layout,
) -> Option<Cause> {
    let before = state.sent.as_ref()?;
    let is_rewritten =
        state.fresh_cut.is_none() && !layout.starts_with(before.pieces, before.chain);
    let changes = [
        (before.shape.route != shape.route, Cause::ModelChanged),
        (before.shape.tools != shape.tools, Cause::ToolsChanged),
        (before.shape.system != shape.system, Cause::SystemChanged),
        (
            before.shape.settings != shape.settings,
            Cause::SettingsChanged,
        ),
        (is_rewritten, Cause::HistoryChanged),
    ];
    changes
        .into_iter()
        .find_map(|(has_changed, cause)| has_changed.then_some(cause))
}

pub(crate) fn shortfall(
    context: &PlanContext,
    layout: &Layout,
    state: &State,
    sent: &SentPrompt,
    usage: Usage,
) -> Option<Shortfall> {
    let before = state.sent.as_ref()?;
    let rules = context.model.cache;
    let tokens = expected(context, before, sent)?.saturating_sub(usage.cache_read?);
    let has_new_opening = !context.first_party && before.shape.uncached != sent.shape.uncached;
    let change = changed_by_harness(state, &sent.shape, layout);
    let cause = match state.fresh_cut {
        _ if context.now > before.expires => Cause::Expired,
        _ if let Some(change) = change => change,
        Some(Cut::Compacted) => Cause::Compacted,
        Some(Cut::Pruned | Cut::Restored) => Cause::Pruned,
        None if sent.was_unmarked || before.was_unmarked => Cause::NoMarker,
        None if has_new_opening && usage.read() < tokens => Cause::SystemChanged,
        None => Cause::Provider,
    };
    let rounding = if cause == Cause::Provider {
        cache::rounding_tokens(rules)
    } else {
        cache::ROUNDING_TOKENS
    };
    let is_long = usage.cache_write_long > usage.cache_write;
    let usd = context.model.prices.map(|_| {
        let rates = context.rates(sent.tokens as f64);
        let is_written = usage.cache_write + usage.cache_write_long > 0;
        let paid = if is_long {
            rates.write_long
        } else if is_written {
            rates.write
        } else {
            rates.input
        };
        tokens as f64 * (paid - rates.read)
    });
    let pause = context.now - before.at;
    let lifetime = before.lifetime;
    let also = if cause == Cause::Expired {
        change
    } else {
        None
    };
    (tokens > rounding).then_some(Shortfall {
        cause,
        also,
        tokens,
        usd,
        pause,
        lifetime,
        earlier_call: before.call,
    })
}

pub(crate) fn hit_rate(
    context: &PlanContext,
    state: &State,
    sent: &SentPrompt,
    usage: Usage,
    shortfall: Option<&Shortfall>,
) -> Option<f64> {
    usage.cache_read?;
    let expected = expected(context, state.sent.as_ref()?, sent)?;
    match shortfall {
        None => Some(1.0),
        Some(lost) => matches!(lost.cause, Cause::Provider | Cause::NoMarker)
            .then(|| 1.0 - lost.tokens as f64 / expected as f64),
    }
}
