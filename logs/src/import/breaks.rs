//! Cache breaks, as far as usage and times tell them. A log holds no whole request, so it cannot show a change to the
//! system prompt, the tools, the settings or the markers, nor tell those from a provider's own miss.

use longhaul_harnesses::logs::PaidCall;
use longhaul_providers::catalogue::{CacheRules, CacheStyle};
use longhaul_providers::{Seconds, Usage};
use longhaul_store::{Break, Call};
use longhaul_strategies::breaks::{Cause, switch_advice};
use longhaul_strategies::cache;
use longhaul_strategies::words::duration;

const UNKNOWN: &str = "unknown";
/// A prompt that falls below this share of the one before has been compacted, though the log may not say so.
const COMPACTED_SHARE: f64 = 0.6;
const LEAST_COMPACTED_TOKENS: u64 = 10_000;

/// What the calls of one log have left in the cache.
#[derive(Default)]
pub struct CacheTrail<'a> {
    /// The last step on the branch that was kept.
    before: Option<(&'a PaidCall, Usage)>,
    /// Any call may have renewed the cache.
    used_at: Seconds,
    is_long: bool,
    /// Some servers report zeros whatever their cache does.
    has_hit: bool,
    pub has_compacted: bool,
}

impl<'a> CacheTrail<'a> {
    /// For a step on the kept branch, before [`CacheTrail::note`].
    pub fn explain(&self, call: &PaidCall, rules: CacheRules, row: &mut Call) {
        let (Some((before, earlier)), Some(usage)) = (self.before, call.billed.answer) else {
            return;
        };
        let (prompt, earlier_prompt) = (usage.prompt(), earlier.prompt());
        let has_shrunk = (prompt as f64) < earlier_prompt as f64 * COMPACTED_SHARE;
        row.follows_compaction =
            self.has_compacted || has_shrunk && earlier_prompt - prompt > LEAST_COMPACTED_TOKENS;
        if !row.follows_compaction {
            row.carried_tokens = earlier_prompt.min(prompt);
        }

        let is_marked = rules.style == CacheStyle::Markers;
        let expected = prompt.min(if is_marked {
            earlier_prompt - earlier.input
        } else {
            earlier_prompt
        });
        let tokens = expected.saturating_sub(usage.read());
        // Automatic caches end at fixed intervals, so they fall short by up to one of those for no reason.
        let rounding = cache::rounding_tokens(rules);
        if expected < rules.minimum_tokens || tokens <= rounding || !is_marked && !self.has_hit {
            return;
        }
        let (pause, lifetime) = (call.at - self.used_at, cache::lifetime(rules, self.is_long));
        let switch = (call.model != before.model)
            .then(|| format!("model, from {} to {}", before.model, call.model));
        let also =
            (switch.is_some() && pause > lifetime).then(|| Cause::ModelChanged.name().to_owned());
        let (cause, place, advice) = if let Some(switch) = switch {
            let advice = switch_advice(also.is_some()).to_owned();
            match also {
                Some(_) => (
                    Some(Cause::Expired),
                    format!("a pause of {}, and {switch}", duration(pause)),
                    advice,
                ),
                None => (Some(Cause::ModelChanged), switch, advice),
            }
        } else if row.follows_compaction {
            let advice = "the harness compacted its own history: `longhaul replay` shows what longhaul would have done";
            (
                Some(Cause::HistoryChanged),
                "the harness's own compaction".to_owned(),
                advice.to_owned(),
            )
        } else if pause > lifetime {
            let advice = "`longhaul replay` shows whether renewing it would pay";
            let advice = format!(
                "pauses outlast the cache's {}: {advice}",
                duration(lifetime)
            );
            (
                Some(Cause::Expired),
                format!("a pause of {}", duration(pause)),
                advice,
            )
        } else if call.billed.service_tier != before.billed.service_tier {
            let advice = "the service tier changes within a conversation: choose it at the start";
            (
                Some(Cause::SettingsChanged),
                "the service tier".to_owned(),
                advice.to_owned(),
            )
        } else {
            let advice =
                "a log cannot show why: through `longhaul run`, each break is traced to its line";
            (None, "not in the log".to_owned(), advice.to_owned())
        };
        row.cache_break = Some(Break {
            cause: cause.map_or(UNKNOWN, Cause::name).to_owned(),
            also,
            by: cause.map_or(UNKNOWN, Cause::by).to_owned(),
            place: longhaul_engine::label(&place),
            diff: String::new(),
            advice,
            tokens,
            usd: None,
        });
    }

    pub fn note(&mut self, call: &'a PaidCall, is_kept_step: bool) {
        let Some(usage) = call.billed.answer else {
            return;
        };
        self.used_at = call.at;
        self.has_hit |= usage.read() > 0;
        if usage.cache_write + usage.cache_write_long > 0 {
            self.is_long = usage.cache_write_long > usage.cache_write;
        }
        if is_kept_step {
            self.before = Some((call, usage));
            self.has_compacted = false;
        }
    }
}
