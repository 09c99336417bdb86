//! A tenant's subscriptions, and the quota that its calls took from each.

use std::collections::{BTreeMap, HashMap};

use longhaul_providers::Usage;
use longhaul_store::reports::{BreakRow, Listing, MeteredCall, Period};
use longhaul_store::{Call, Tenant};
use longhaul_strategies::quota::QuotaAmount;

use super::account::{Account, MeterReading};
use super::estimate::{Estimate, QuotaShare, percent_range};
use super::meter::{Meter, is_in_overage};
use crate::{ReportInputs, Result};

/// The newest calls from which a pace and a window's size are taken.
const READINGS: u32 = 1000;
/// One report weighs about this many calls at most, the newest.
const MOST_CALLS: u32 = 20_000;

/// A tenant's subscriptions.
pub struct Subscriptions<'a> {
    tenant: &'a Tenant,
    pub(crate) inputs: ReportInputs<'a>,
    pub accounts: Vec<Account>,
}

impl<'a> Subscriptions<'a> {
    pub fn of(tenant: &'a Tenant, inputs: ReportInputs<'a>) -> Result<Subscriptions<'a>> {
        let mut by_login = BTreeMap::<_, Vec<MeterReading>>::new();
        for call in tenant.meter_readings(READINGS)? {
            let meters = Meter::read(&call.headers, call.at);
            let is_in_overage = is_in_overage(&call.headers, &meters);
            let reading = MeterReading {
                at: call.at,
                meters,
                is_in_overage,
                weight: inputs.quota_like(&call, &[call.usage]),
            };
            by_login
                .entry((call.upstream, call.login))
                .or_default()
                .push(reading);
        }
        let mut accounts = Vec::new();
        for ((upstream, login), readings) in &by_login {
            accounts.extend(Account::of(
                upstream,
                login.as_deref(),
                readings,
                inputs.now,
            ));
        }
        let mut logins_by_upstream = HashMap::<String, usize>::new();
        for account in &accounts {
            *logins_by_upstream
                .entry(account.upstream.clone())
                .or_default() += usize::from(account.login.is_some());
        }
        // An account without a login is listed only if its upstream has no other.
        accounts.retain(|account| {
            account.login.is_some() || logins_by_upstream[&account.upstream] == 0
        });
        for account in &mut accounts {
            if let Some(login) = &account.login
                && logins_by_upstream[&account.upstream] > 1
            {
                account.name = format!("{} (login {login})", account.upstream);
            }
        }
        Ok(Subscriptions {
            tenant,
            inputs,
            accounts,
        })
    }

    /// A call that names no login is taken to be on its upstream's only one.
    pub fn account(&self, upstream: &str, login: Option<&str>) -> Option<&Account> {
        let is_meant = |account: &&Account| {
            account.upstream == upstream && (login.is_none() || account.login.as_deref() == login)
        };
        let mut candidates = self.accounts.iter().filter(is_meant);
        let first = candidates.next();
        if candidates.next().is_none() {
            first
        } else {
            None
        }
    }

    /// One estimate for each login.
    pub(crate) fn in_period(&self, period: Period) -> Result<Vec<Estimate>> {
        Ok(self.estimates(&self.tenant.subscription_calls(period, MOST_CALLS)?))
    }

    /// For the calls that one `longhaul run` carried.
    pub fn in_run(&self, run: &str) -> Result<Vec<Estimate>> {
        Ok(self.estimates(&self.tenant.subscription_calls_in_run(run, MOST_CALLS)?))
    }

    fn estimates(&self, calls: &[MeteredCall]) -> Vec<Estimate> {
        let mut by_login = BTreeMap::<_, Vec<&MeteredCall>>::new();
        for call in calls {
            let login = self
                .account(&call.upstream, call.login.as_deref())
                .and_then(|account| account.login.as_deref());
            by_login
                .entry((call.upstream.as_str(), login))
                .or_default()
                .push(call);
        }
        by_login
            .into_iter()
            .map(|((upstream, login), calls)| self.estimate(upstream, login, &calls))
            .collect()
    }

    /// An estimate for each of these conversations that was on a subscription. One that has moved between
    /// subscriptions gets the estimate for the one that it used most.
    pub(crate) fn by_conversation(&self, rows: &[Listing]) -> Result<Vec<Option<Estimate>>> {
        let mut ids = Vec::new();
        let mut counted = 0;
        for row in rows {
            if row.subscription && counted < u64::from(MOST_CALLS) {
                ids.push(row.id);
                counted += row.sums.calls;
            }
        }
        let mut calls = HashMap::<_, Vec<_>>::new();
        for call in self.tenant.subscription_calls_of(&ids)? {
            calls.entry(call.conversation).or_default().push(call);
        }
        let estimate = |row: &Listing| {
            let estimates = self.estimates(calls.get(&Some(row.id))?);
            estimates.into_iter().max_by_key(|estimate| estimate.calls)
        };
        Ok(rows.iter().map(estimate).collect())
    }

    /// The quota that a cache break took, if it was on a subscription.
    pub(crate) fn lost_to_break(&self, row: &BreakRow) -> Result<Option<QuotaShare>> {
        if !row.subscription || self.accounts.is_empty() {
            return Ok(None);
        }
        let lost = |call: Call| {
            let weight =
                self.inputs
                    .quota_of_break(&call.model, call.api, call.cache_break?.tokens)?;
            let account = self.account(&call.upstream, call.login.as_deref())?;
            account.share_of_window(weight)
        };
        Ok(self.tenant.call(row.call)?.and_then(lost))
    }

    fn estimate(&self, upstream: &str, login: Option<&str>, calls: &[&MeteredCall]) -> Estimate {
        let inputs = self.inputs;
        let account = self.account(upstream, login);
        let sum = |usages: fn(&MeteredCall) -> &[Usage]| -> QuotaAmount {
            calls
                .iter()
                .map(|call| inputs.quota_like(call, usages(call)))
                .sum()
        };
        let used = sum(|call| std::slice::from_ref(&call.usage));
        let least_direct = sum(|call| &call.direct);
        let most_direct = sum(|call| {
            if call.basis.direct_at_most.is_empty() {
                &call.direct
            } else {
                &call.basis.direct_at_most
            }
        });
        let lost = calls
            .iter()
            .filter_map(|call| inputs.quota_of_break(&call.model, call.api, call.break_tokens))
            .sum();
        // Calls to unpriced models weigh nothing here, which must not read as a zero.
        let share = |weight| {
            if used.likely > 0.0 {
                account?.share_of_window(weight)
            } else {
                None
            }
        };
        let saving = |direct: QuotaAmount| (direct - used).shares_of(direct);
        let saving = saving(least_direct)
            .zip(saving(most_direct))
            .map(|(low, high)| [low[0], low[2].max(high[2])]);
        Estimate {
            upstream: upstream.to_owned(),
            login: login.map(String::from),
            name: account.map_or(upstream, |account| &account.name).to_owned(),
            calls: calls.len() as u64,
            used: share(used),
            saved: share(least_direct - used)
                .zip(share(most_direct - used))
                .map(|(low, high)| QuotaShare {
                    most: low.most.max(high.most),
                    ..low
                }),
            saving,
            saving_words: saving.map(percent_range),
            lost_to_breaks: share(lost),
        }
    }
}
