//! Every setting: its name, where it may appear, what it accepts and its default.

use crate::value_type::ValueType::{self, *};
use Scope::*;

/// Where a key may appear.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// At the top level only.
    Global,
    /// At the top level, and as an override under `[upstreams.NAME]` or `[models."name"]`.
    Policy,
    /// Under `[upstreams.NAME]` only.
    Upstream,
    /// Under `[models."name"]` only.
    Model,
}

#[derive(Debug)]
pub struct Key {
    pub name: &'static str,
    pub scope: Scope,
    pub(crate) value_type: ValueType,
    /// Spelled as it would be in a variable.
    pub default: Option<&'static str>,
}

impl Key {
    /// The variable that sets this key, if it can be set at the top level.
    pub fn variable(&self) -> Option<String> {
        matches!(self.scope, Global | Policy)
            .then(|| format!("LONGHAUL_{}", self.name.replace('.', "_").to_uppercase()))
    }
}

const fn key(
    name: &'static str,
    scope: Scope,
    value_type: ValueType,
    default: &'static str,
) -> Key {
    Key {
        name,
        scope,
        value_type,
        default: Some(default),
    }
}

const fn optional(name: &'static str, scope: Scope, value_type: ValueType) -> Key {
    Key {
        name,
        scope,
        value_type,
        default: None,
    }
}

const TEN_YEARS: i64 = 3650 * 86_400;
const TOKENS: ValueType = Integer(0, 1_000_000_000);
const BYTES: ValueType = Integer(1024, 1 << 40);
const AMOUNT: ValueType = Number(0.0, 1e9);
const SHARE: ValueType = Number(0.0, 1.0);

pub static KEYS: &[Key] = &[
    key("listen", Global, Address, "127.0.0.1:7811"),
    optional("data_dir", Global, Folder),
    optional("spill_dir", Global, Folder),
    optional("prices_file", Global, File),
    optional("store", Global, DatabaseUrl),
    optional("upstream", Global, BaseUrl),
    key("observe", Global, Boolean, "false"),
    optional("machine", Global, Text),
    key("tenant", Global, Word, "local"),
    key(
        "access.tokens",
        Global,
        Choice(&["auto", "required", "off"]),
        "auto",
    ),
    optional("tls.certificate", Global, File),
    optional("tls.key", Global, File),
    key("history.retention_days", Global, Integer(0, 36_500), "0"),
    key("limits.body_bytes", Global, BYTES, "268435456"),
    key("limits.buffered_bytes", Global, BYTES, "536870912"),
    key(
        "limits.silence_seconds",
        Global,
        Integer(1, TEN_YEARS),
        "3600",
    ),
    key("limits.shutdown_seconds", Global, Integer(0, 86_400), "30"),
    optional("budget.conversation_usd", Global, AMOUNT),
    optional("budget.daily_usd", Global, AMOUNT),
    key("budget.warn_at", Global, SHARE, "0.8"),
    optional("budget.webhook", Global, SecretUrl),
    key("quota.cache_read", Global, SHARE, "0.011"),
    key("quota.cache_write", Global, Number(0.0, 100.0), "1.0"),
    key("quota.output", Global, Number(0.0, 100.0), "5.0"),
    key("holdout.share", Global, Number(0.0, 0.9), "0.0"),
    key(
        "preset",
        Policy,
        Choice(&["careful", "balanced", "thrifty"]),
        "balanced",
    ),
    key("spill.enabled", Policy, Boolean, "true"),
    optional("spill.above_bytes", Policy, Integer(2048, 1 << 40)),
    key("prune.enabled", Policy, Boolean, "true"),
    optional("prune.floor_tokens", Policy, TOKENS),
    optional("prune.keep_recent_tokens", Policy, TOKENS),
    key("prune.exclude_tools", Policy, Names, ""),
    key("compact.enabled", Policy, Boolean, "true"),
    optional("compact.limit_tokens", Policy, Integer(1000, 1_000_000_000)),
    key(
        "compact.method",
        Policy,
        Choice(&["auto", "warm", "flattened", "native"]),
        "auto",
    ),
    optional("compact.model", Policy, Text),
    key("compact.user_words_share", Policy, SHARE, "0.2"),
    key("compact.on_subscription", Policy, Boolean, "false"),
    key("compact.hand_back_bytes", Policy, BYTES, "25165824"),
    key("compact.wait_seconds", Policy, Integer(0, 3600), "40"),
    key("passages.enabled", Policy, Boolean, "true"),
    key("cache.markers", Policy, Boolean, "true"),
    key("cache.keep_warm", Policy, Boolean, "false"),
    key("cache.keep_warm_pause_usd", Policy, AMOUNT, "1.0"),
    key("cache.keep_warm_daily_usd", Policy, AMOUNT, "10.0"),
    optional("url", Upstream, BaseUrl),
    optional("first_party", Upstream, Boolean),
    optional("subscription", Upstream, Boolean),
    optional("proxy", Upstream, ProxyUrl),
    optional("no_proxy", Upstream, Names),
    optional("ca_file", Upstream, File),
    optional("client_certificate", Upstream, File),
    optional("client_key", Upstream, File),
    optional("aws.sign", Upstream, Boolean),
    optional("aws.region", Upstream, Word),
    optional("aws.profile", Upstream, Text),
    optional("alias", Model, Text),
    optional("window", Model, Integer(1000, 1_000_000_000)),
    optional("cache_seconds", Model, Integer(0, TEN_YEARS)),
    optional("cache_minimum_tokens", Model, TOKENS),
    optional("binds_thinking", Model, Boolean),
    optional("prices.input", Model, AMOUNT),
    optional("prices.output", Model, AMOUNT),
    optional("prices.cache_read", Model, AMOUNT),
    optional("prices.cache_write", Model, AMOUNT),
    optional("prices.cache_write_long", Model, AMOUNT),
    optional("prices.long_context.above_tokens", Model, TOKENS),
    optional(
        "prices.long_context.input_factor",
        Model,
        Number(0.0, 100.0),
    ),
    optional(
        "prices.long_context.output_factor",
        Model,
        Number(0.0, 100.0),
    ),
];
