//! The settings, prices and time that reports go by.

use longhaul_config::Config;
use longhaul_engine::Models;
use longhaul_providers::{Api, Seconds, Usage};
use longhaul_store::reports::MeteredCall;
use longhaul_strategies::quota::QuotaAmount;

/// What a report needs besides the store.
#[derive(Clone, Copy)]
pub struct ReportInputs<'a> {
    pub config: &'a Config,
    pub models: &'a Models,
    pub now: Seconds,
}

impl ReportInputs<'_> {
    /// The quota that these usages take. `None` for an unpriced model.
    pub(crate) fn quota(&self, model: &str, api: Api, usages: &[Usage]) -> Option<QuotaAmount> {
        let model = self.models.find(model, api, self.now);
        usages
            .iter()
            .map(|usage| QuotaAmount::of(usage, &model, &self.config.quota))
            .sum()
    }

    /// The quota that these usages take on the model and service tier of `call`. It is zero for an unpriced model.
    pub(crate) fn quota_like(&self, call: &MeteredCall, usages: &[Usage]) -> QuotaAmount {
        let prices = self.models.find(&call.model, call.api, self.now).prices;
        let factor = prices.map_or(1.0, |prices| {
            prices.tier_factor(call.service_tier.as_deref())
        });
        let quota = self.quota(&call.model, call.api, usages);
        quota.unwrap_or_default().times(factor)
    }

    /// The quota that a cache break takes, which is the difference between writing these tokens and reading them.
    pub(crate) fn quota_of_break(&self, model: &str, api: Api, tokens: u64) -> Option<QuotaAmount> {
        let written = Usage {
            cache_write: tokens,
            ..Usage::default()
        };
        let read = Usage {
            cache_read: Some(tokens),
            ..Usage::default()
        };
        Some(self.quota(model, api, &[written])? - self.quota(model, api, &[read])?)
    }
}
