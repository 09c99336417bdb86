//! Subscription use in quota. The meters are the vendor's figures; all else here is an estimate, and so a range.

mod account;
mod meter;

use std::collections::{BTreeMap, HashMap};

use longhaul_providers::{Api, Seconds, Usage};
use longhaul_store::reports::{BreakRow, Listing, MeteredCall, Period};
use longhaul_store::{Call, CallId, ConversationId, Tenant};
use longhaul_strategies::quota::QuotaAmount;
use longhaul_strategies::words::fixed;
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

pub use account::Account;
use account::MeterReading;
pub use meter::Meter;
use meter::{is_in_overage, window_name};

use super::{ReportInputs, Result};

/// The newest calls from which a pace and a window's size are taken.
const READINGS: u32 = 1000;
/// One report weighs about this many calls at most, the newest.
const MOST_CALLS: u32 = 20_000;

/// A part of one window's allowance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QuotaShare {
    pub least: f64,
    pub most: f64,
    pub window_seconds: Seconds,
}

impl QuotaShare {
    /// `~12–18% of a 5-hour window`, or `~2.1–3.0 × the 5-hour window`.
    pub fn in_words(&self) -> String {
        let name = window_name(self.window_seconds);
        match self.most >= 2.0 {
            true => format!(
                "~{}–{} × the {name}",
                fixed(self.least, 1),
                fixed(self.most, 1)
            ),
            false => format!("{} of a {name}", percent_range([self.least, self.most])),
        }
    }
}

impl Serialize for QuotaShare {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Portion", 4)?;
        fields.serialize_field("least", &self.least)?;
        fields.serialize_field("most", &self.most)?;
        fields.serialize_field("window_seconds", &self.window_seconds)?;
        fields.serialize_field("words", &self.in_words())?;
        fields.end()
    }
}

/// `~12–18%`, with a decimal where that is small.
pub fn percent_range([least, most]: [f64; 2]) -> String {
    let decimals = u8::from(least.abs().max(most.abs()) < 0.0295);
    let [least, most] = [least, most].map(|share| fixed(share * 100.0, decimals));
    let about = if least.starts_with('-') {
        "about "
    } else {
        "~"
    };
    match () {
        () if least == most => format!("{about}{least}%"),
        () if least.starts_with('-') => format!("{about}{least}% to {most}%"),
        () => format!("~{least}–{most}%"),
    }
}

/// What some calls on one subscription used and saved. A portion is `None` until the meter has told a window's size.
#[derive(Clone, Debug, Serialize)]
pub struct Estimate {
    pub upstream: String,
    pub login: Option<String>,
    /// As [`Account::name`].
    pub name: String,
    pub calls: u64,
    pub used: Option<QuotaShare>,
    pub saved: Option<QuotaShare>,
    /// What was saved, as the least and the most share of a direct run's quota.
    pub saving: Option<[f64; 2]>,
    pub saving_words: Option<String>,
    pub lost_to_breaks: Option<QuotaShare>,
}

impl Estimate {
    /// `used ~12–18% of a 5-hour window; saved ~4–6% of a 5-hour window, ~21–26% of a direct run's quota`.
    pub fn in_words(&self) -> String {
        let saving = self
            .saving
            .map_or("an unknown share".to_owned(), percent_range)
            + " of a direct run's quota";
        match self.used.zip(self.saved) {
            Some((used, saved)) => format!(
                "used {}; saved {}, {saving}",
                used.in_words(),
                saved.in_words()
            ),
            None => format!("saved {saving}"),
        }
    }
}

/// A row of a report, with its quota if it was on a subscription.
#[derive(Serialize)]
pub struct WithQuota<Row, Figure> {
    #[serde(flatten)]
    pub row: Row,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<Figure>,
}

/// A tenant's subscriptions.
pub struct Subscriptions<'a> {
    tenant: &'a Tenant,
    pub inputs: ReportInputs<'a>,
    pub accounts: Vec<Account>,
}

impl ReportInputs<'_> {
    /// `None` for an unpriced model.
    pub fn weigh(&self, model: &str, api: Api, usages: &[Usage]) -> Option<QuotaAmount> {
        let model = self.models.find(model, api, self.now);
        usages
            .iter()
            .map(|usage| QuotaAmount::of(usage, &model, &self.config.quota))
            .sum()
    }

    /// In the service tier of `call`, and nothing for an unpriced model.
    fn weigh_as(&self, call: &MeteredCall, usages: &[Usage]) -> QuotaAmount {
        let prices = self.models.find(&call.model, call.api, self.now).prices;
        let factor = prices.map_or(1.0, |prices| {
            prices.tier_factor(call.service_tier.as_deref())
        });
        self.weigh(&call.model, call.api, usages)
            .unwrap_or_default()
            .times(factor)
    }

    /// The difference between writing these tokens and reading them.
    fn weigh_break(&self, model: &str, api: Api, tokens: u64) -> Option<QuotaAmount> {
        let written = self.weigh(
            model,
            api,
            &[Usage {
                cache_write: tokens,
                ..Usage::default()
            }],
        )?;
        Some(
            written
                - self.weigh(
                    model,
                    api,
                    &[Usage {
                        cache_read: Some(tokens),
                        ..Usage::default()
                    }],
                )?,
        )
    }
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
                weight: inputs.weigh_as(&call, &[call.usage]),
            };
            by_login
                .entry((call.upstream, call.login))
                .or_default()
                .push(reading);
        }
        let account =
            |((upstream, login), readings): (&(String, Option<String>), &Vec<MeterReading>)| {
                Account::of(upstream, login.as_deref(), readings, inputs.now)
            };
        let mut accounts: Vec<Account> = by_login.iter().filter_map(account).collect();
        let named: Vec<String> = accounts
            .iter()
            .filter(|it| it.login.is_some())
            .map(|it| it.upstream.clone())
            .collect();
        accounts.retain(|account| account.login.is_some() || !named.contains(&account.upstream));
        for account in &mut accounts {
            if named
                .iter()
                .filter(|upstream| **upstream == account.upstream)
                .count()
                > 1
            {
                account.name = format!(
                    "{} (login {})",
                    account.upstream,
                    account.login.as_deref().unwrap_or_default()
                );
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
        let is_meant = |it: &&Account| {
            it.upstream == upstream && (login.is_none() || it.login.as_deref() == login)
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
    pub fn in_period(&self, period: Period) -> Result<Vec<Estimate>> {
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

    /// A conversation that has moved between subscriptions gets the estimate for the one that it used most.
    pub fn beside(&self, rows: Vec<Listing>) -> Result<Vec<WithQuota<Listing, Estimate>>> {
        let mut counted = 0;
        let has_room = |row: &&Listing| {
            let before = counted;
            counted += row.sums.calls;
            before < u64::from(MOST_CALLS)
        };
        let ids: Vec<ConversationId> = rows
            .iter()
            .filter(|row| row.subscription)
            .take_while(has_room)
            .map(|row| row.id)
            .collect();
        let mut calls = HashMap::<_, Vec<_>>::new();
        for call in self.tenant.subscription_calls_of(&ids)? {
            calls.entry(call.conversation).or_default().push(call);
        }
        let estimate = |id| {
            self.estimates(calls.get(&Some(id))?)
                .into_iter()
                .max_by_key(|estimate| estimate.calls)
        };
        Ok(rows
            .into_iter()
            .map(|row| WithQuota {
                quota: estimate(row.id),
                row,
            })
            .collect())
    }

    pub fn beside_breaks(
        &self,
        rows: Vec<BreakRow>,
    ) -> Result<Vec<WithQuota<BreakRow, QuotaShare>>> {
        let quota = |row: &BreakRow| {
            if row.subscription {
                self.lost_at(row.call)
            } else {
                Ok(None)
            }
        };
        rows.into_iter()
            .map(|row| {
                Ok(WithQuota {
                    quota: quota(&row)?,
                    row,
                })
            })
            .collect()
    }

    /// What the call's cache break took.
    fn lost_at(&self, call: CallId) -> Result<Option<QuotaShare>> {
        let lost = |call: Call| {
            let weight =
                self.inputs
                    .weigh_break(&call.model, call.api, call.cache_break?.tokens)?;
            self.account(&call.upstream, call.login.as_deref())?
                .portion(weight)
        };
        Ok(if self.accounts.is_empty() {
            None
        } else {
            self.tenant.call(call)?.and_then(lost)
        })
    }

    fn estimate(&self, upstream: &str, login: Option<&str>, calls: &[&MeteredCall]) -> Estimate {
        let (inputs, account) = (self.inputs, self.account(upstream, login));
        let sum = |usages: fn(&MeteredCall) -> &[Usage]| -> QuotaAmount {
            calls
                .iter()
                .map(|call| inputs.weigh_as(call, usages(call)))
                .sum()
        };
        let used = sum(|call| std::slice::from_ref(&call.usage));
        let least = sum(|call| &call.direct);
        let most = sum(|call| {
            if call.basis.direct_at_most.is_empty() {
                &call.direct
            } else {
                &call.basis.direct_at_most
            }
        });
        let lost = calls
            .iter()
            .filter_map(|call| inputs.weigh_break(&call.model, call.api, call.break_tokens))
            .sum();
        // Calls to unpriced models weigh nothing here, which must not read as a zero.
        let portion = |weight| {
            if used.likely > 0.0 {
                account?.portion(weight)
            } else {
                None
            }
        };
        let saving = |direct: QuotaAmount| (direct - used).shares_of(direct);
        let saving = saving(least)
            .zip(saving(most))
            .map(|(low, high)| [low[0], low[2].max(high[2])]);
        Estimate {
            upstream: upstream.to_owned(),
            login: login.map(String::from),
            name: account.map_or(upstream, |account| &account.name).to_owned(),
            calls: calls.len() as u64,
            used: portion(used),
            saved: portion(least - used)
                .zip(portion(most - used))
                .map(|(low, high)| QuotaShare {
                    most: low.most.max(high.most),
                    ..low
                }),
            saving,
            saving_words: saving.map(percent_range),
            lost_to_breaks: portion(lost),
        }
    }
}

impl Account {
    fn portion(&self, weight: QuotaAmount) -> Option<QuotaShare> {
        let size = self.size?;
        size.share(weight).map(|[least, most]| QuotaShare {
            least,
            most,
            window_seconds: size.window_seconds,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_reads_well_when_it_is_narrow_small_or_a_loss() {
        let ranges = [
            [0.121, 0.178],
            [0.201, 0.204],
            [0.004, 0.012],
            [-0.05, 0.03],
            [-0.0001, 0.0],
        ];
        assert_eq!(
            ranges.map(percent_range),
            ["~12–18%", "~20%", "~0.4–1.2%", "about -5% to 3%", "~0.0%"]
        );
    }
}
