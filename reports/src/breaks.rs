//! Cache breaks, with only the advice that would have helped.

use longhaul_providers::Usd;
use longhaul_store::reports::{Advice, BreakOrder, BreakRow, Period};
use longhaul_store::{Break, Call, ConversationId, Purpose, Tenant};
use longhaul_strategies::breaks::KEEP_WARM_ADVICE;
use serde::Serialize;

use super::quota::{QuotaShare, Subscriptions, WithQuota};
use super::{ReportInputs, Result};

#[derive(Serialize)]
pub struct ListedBreak {
    #[serde(flatten)]
    pub listed: WithQuota<BreakRow, QuotaShare>,
    /// Its conversation was forgotten or has expired.
    pub forgotten: bool,
}

/// The breaks of a period, in one conversation or in all.
pub struct Breaks<'a> {
    tenant: &'a Tenant,
    inputs: ReportInputs<'a>,
    conversation: Option<ConversationId>,
    period: Period,
    /// For API keys and for subscriptions: what keep-warm would have saved, net. `None` where it has been on.
    forgone_usd: [Option<f64>; 2],
}

impl<'a> Breaks<'a> {
    pub fn of(
        tenant: &'a Tenant,
        inputs: ReportInputs<'a>,
        conversation: Option<ConversationId>,
        period: Period,
    ) -> Result<Breaks<'a>> {
        let groups = tenant.sums_of(conversation, period)?;
        let forgone_usd = [false, true].map(|subscription| {
            let groups = groups
                .iter()
                .filter(|group| group.subscription == subscription);
            let has_been_on = groups
                .clone()
                .any(|group| group.purpose == Purpose::KeepWarm);
            (!has_been_on).then(|| {
                groups
                    .map(|group| group.sums.keep_warm_forgone_usd.dollars())
                    .sum()
            })
        });
        Ok(Breaks {
            tenant,
            inputs,
            conversation,
            period,
            forgone_usd,
        })
    }

    pub fn rows(&self, order: BreakOrder, limit: usize) -> Result<Vec<ListedBreak>> {
        let rows = self
            .tenant
            .breaks(self.conversation, self.period, order, limit)?;
        let erased = self.tenant.erased_among(&Vec::from_iter(
            rows.iter().filter_map(|row| row.conversation),
        ))?;
        let subscriptions = Subscriptions::of(self.tenant, self.inputs)?;
        let mut listed = Vec::new();
        for mut row in rows {
            let quota = subscriptions.lost_to_break(&row)?;
            let would_have_paid = row.keep_warm_forgone_usd > Usd::ZERO;
            self.revise(
                &mut row.found.advice,
                row.subscription,
                &row.model,
                would_have_paid,
            );
            listed.push(ListedBreak {
                forgotten: row.conversation.is_some_and(|id| erased.contains(&id)),
                listed: WithQuota { row, quota },
            });
        }
        Ok(listed)
    }

    /// The repeats of each fault, most expensive first.
    pub fn advice(&self) -> Result<Vec<Advice>> {
        let mut groups = self.tenant.advice(self.conversation, self.period)?;
        for group in &mut groups {
            self.revise(&mut group.advice, group.subscription, "", true);
        }
        Ok(groups)
    }

    /// The call's break, if it has one.
    pub(crate) fn at(&self, call: &Call) -> Option<Break> {
        let mut found = call.cache_break.clone()?;
        self.revise(
            &mut found.advice,
            call.subscription,
            &call.model,
            call.keep_warm_forgone_usd > Usd::ZERO,
        );
        Some(found)
    }

    /// Whether keep-warm is off, and would have saved money on the whole.
    pub(crate) fn would_keep_warm_pay(&self, subscription: bool) -> bool {
        !self.inputs.config.policy("", "").cache.keep_warm
            && self.forgone_usd[usize::from(subscription)] > Some(0.0)
    }

    /// Keep-warm is advised while it is off, if it would have paid both for this pause and on the whole.
    fn revise(&self, advice: &mut String, subscription: bool, model: &str, would_have_paid: bool) {
        let Some(fact) = advice.strip_suffix(KEEP_WARM_ADVICE) else {
            return;
        };
        let is_on = self.inputs.config.policy("", model).cache.keep_warm;
        let verdict = match self.forgone_usd[usize::from(subscription)] {
            Some(usd) if !is_on && usd > 0.0 && would_have_paid => return,
            Some(_) if !is_on => {
                "there is nothing to change, since no saving from renewing it was found"
            }
            _ => {
                "there is nothing to change, since it is renewed already where that is likely to pay"
            }
        };
        *advice = format!("{fact}{verdict}");
    }
}
