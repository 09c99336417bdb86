//! Prices the calls of a log as the ledger would.

use std::collections::HashSet;

use longhaul_engine::Models;
use longhaul_harnesses::logs::{Log, PaidCall};
use longhaul_providers::{Api, Seconds, Usd};

use super::calibration::CallPricing;
use super::check::LeftOut;

pub struct LogPricer<'a> {
    pub log: &'a Log,
    pub models: &'a Models,
    pub api: Api,
    /// The model of the calls that name none.
    pub default_model: String,
    pub now: Seconds,
}

impl LogPricer<'_> {
    pub fn pricing(&self, call: &PaidCall) -> CallPricing {
        let prices = self
            .models
            .find(self.model_of(call), self.api, self.now)
            .prices;
        let service_tier = call.billed.service_tier.clone();
        let mut surcharge_usd = 0.0;
        if let (Some(prices), Some(answer), Some(whole)) =
            (prices, call.billed.answer, self.usd(call))
        {
            let answer_usd = Usd::from(prices.usd(&answer, service_tier.as_deref()));
            surcharge_usd = (whole - answer_usd).dollars();
        }
        CallPricing {
            prices,
            service_tier,
            surcharge_usd,
        }
    }

    /// Sums the calls that are not played, except those that were `copied` from an older log.
    pub fn left_out(&self, copied: &HashSet<u64>) -> LeftOut {
        let mut left_out = LeftOut::default();
        for call in &self.log.calls {
            if call.step.is_none() && !copied.contains(&call.key) {
                left_out.calls += 1;
                left_out.usd += self.usd(call).map_or(0.0, Usd::dollars);
            }
        }
        left_out
    }

    fn usd(&self, call: &PaidCall) -> Option<Usd> {
        let mut row = self.log.row(call, self.api);
        row.model = self.model_of(call).to_owned();
        longhaul_engine::price(&mut row, |name| self.models.find(name, self.api, self.now));
        row.usd
    }

    fn model_of<'a>(&'a self, call: &'a PaidCall) -> &'a str {
        if call.model.is_empty() {
            &self.default_model
        } else {
            &call.model
        }
    }
}
