//! Cache breaks, as far as usage and times tell them. A log holds no whole request, so it cannot show a change to the
//! system prompt, the tools, the settings or the markers, nor tell those from a provider's own miss.

use longhaul_harnesses::logs::PaidCall;
use longhaul_providers::catalogue::{CacheRules, CacheStyle};
use longhaul_providers::{Seconds, Usage};
use longhaul_store::{Break, Call};
use longhaul_strategies::breaks::{Cause, switch_advice};
use longhaul_strategies::cache;
use longhaul_strategies::words::duration;

use crate::compaction::looks_compacted;

const UNKNOWN: &str = "unknown";

/// What the calls of one log have left in the cache.
#[derive(Default)]
pub struct CacheState<'a> {
    /// The last step on the branch that was kept.
    before: Option<(&'a PaidCall, Usage)>,
    /// The time of the last call on any branch, since each may have renewed the cache.
    used_at: Seconds,
    is_long: bool,
    /// Whether any call has read from the cache. Some servers report zeros whatever their cache does.
    has_hit: bool,
    /// The log shows a compaction since the last step.
    pub has_compacted: bool,
}

impl<'a> CacheState<'a> {
    /// Notes in `row` what a step on the kept branch carried over, and its break if any. Call it before [`CacheState::note`].
    pub fn explain(&self, call: &PaidCall, rules: CacheRules, row: &mut Call) {
        let (Some((before, earlier)), Some(usage)) = (self.before, call.billed.answer) else {
            return;
        };
        let prompt = usage.prompt();
        row.follows_compaction = self.has_compacted || looks_compacted(earlier.prompt(), prompt);
        if !row.follows_compaction {
            row.carried_tokens = earlier.prompt().min(prompt);
        }

        let is_marked = rules.style == CacheStyle::Markers;
        let cached = if is_marked {
            earlier.prompt() - earlier.input
        } else {
            earlier.prompt()
        };
        let expected = prompt.min(cached);
        let missed = expected.saturating_sub(usage.read());
        let is_reported = is_marked || self.has_hit;
        if expected < rules.minimum_tokens
            || missed <= cache::rounding_tokens(rules)
            || !is_reported
        {
            return;
        }
        let pause = call.at - self.used_at;
        let lifetime = cache::lifetime(rules, self.is_long);
        let has_expired = pause > lifetime;
        let broken_by = |cause: Option<Cause>, place: &str, advice: &str| Break {
            cause: cause.map_or(UNKNOWN, Cause::name).to_owned(),
            also: None,
            by: cause.map_or(UNKNOWN, Cause::by).to_owned(),
            place: longhaul_engine::label(place),
            diff: String::new(),
            advice: advice.to_owned(),
            tokens: missed,
            usd: None,
        };
        let found = if call.model != before.model {
            let switch = format!("model, from {} to {}", before.model, call.model);
            let advice = switch_advice(has_expired);
            if has_expired {
                let place = format!("a pause of {}, and {switch}", duration(pause));
                Break {
                    also: Some(Cause::ModelChanged.name().to_owned()),
                    ..broken_by(Some(Cause::Expired), &place, advice)
                }
            } else {
                broken_by(Some(Cause::ModelChanged), &switch, advice)
            }
        } else if row.follows_compaction {
            let advice = "the harness compacted its own history: `longhaul replay` shows what longhaul would have done";
            broken_by(
                Some(Cause::HistoryChanged),
                "the harness's own compaction",
                advice,
            )
        } else if has_expired {
            let place = format!("a pause of {}", duration(pause));
            let advice = format!(
                "pauses outlast the cache's {}: `longhaul replay` shows whether renewing it would pay",
                duration(lifetime)
            );
            broken_by(Some(Cause::Expired), &place, &advice)
        } else if call.billed.service_tier != before.billed.service_tier {
            let advice = "the service tier changes within a conversation: choose it at the start";
            broken_by(Some(Cause::SettingsChanged), "the service tier", advice)
        } else {
            let advice =
                "a log cannot show why: through `longhaul run`, each break is traced to its line";
            broken_by(None, "not in the log", advice)
        };
        row.cache_break = Some(found);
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
