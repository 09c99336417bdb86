//! Calls on a subscription, one by one: quota weighs their tokens by settings that the running sums cannot know.

use std::collections::BTreeMap;

use longhaul_providers::{Api, Seconds, Usage};
use serde::Serialize;

use super::Period;
use crate::ledger::{read_usage, select_calls_of};
use crate::sql::Row;
use crate::{Basis, ConversationId, Result, Tenant};

#[derive(Clone, Debug, PartialEq)]
pub struct MeteredCall {
    pub usage: Usage,
    pub conversation: Option<ConversationId>,
    /// When its reply began, where that is known.
    pub at: Seconds,
    pub api: Api,
    pub upstream: String,
    pub model: String,
    /// The calls that the harness alone would have made for it.
    pub direct: Vec<Usage>,
    /// What its cache break made the provider read afresh.
    pub break_tokens: u64,
    /// The provider's quota headers, where they were asked for.
    pub headers: BTreeMap<String, String>,
    pub login: Option<String>,
    pub service_tier: Option<String>,
    pub basis: Basis,
    serial: i64,
}

/// What a provider last said of a subscription's limits.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Quota {
    pub upstream: String,
    pub login: Option<String>,
    pub at: Seconds,
    pub headers: BTreeMap<String, String>,
}

impl MeteredCall {
    fn read(row: &mut Row) -> Result<MeteredCall> {
        Ok(MeteredCall {
            usage: read_usage(row)?.unwrap_or_default(),
            conversation: row.take()?,
            at: row.take()?,
            api: row.take()?,
            upstream: row.take()?,
            model: row.take()?,
            direct: row.json()?,
            break_tokens: row.or_default()?,
            headers: row.json_or_default()?,
            login: row.take()?,
            service_tier: row.take()?,
            basis: row.json_or_default()?,
            serial: row.take()?,
        })
    }
}

fn columns(headers: &str) -> String {
    format!(
        "input, cache_read, cache_write, cache_write_long, output,
         conversation, COALESCE(answered_at, at), api, upstream, model, direct, break_tokens, {headers},
         login, service_tier, basis, serial"
    )
}

fn select(headers: &str, which: &str) -> String {
    format!(
        "SELECT {} FROM calls WHERE tenant = $1 AND {which} ORDER BY at DESC, serial DESC LIMIT $2",
        columns(headers)
    )
}

const NO_HEADERS: &str = "CAST(NULL AS TEXT)";

impl Tenant {
    /// The newest calls that came with quota headers. The one whose reply came last is first.
    pub fn meter_readings(&self, limit: u32) -> Result<Vec<MeteredCall>> {
        let select = select("quota", "quota IS NOT NULL");
        let mut calls =
            self.read(|db| db.rows(&select, params![self.name(), limit], MeteredCall::read))?;
        calls.sort_by(|a, b| b.at.total_cmp(&a.at).then(b.serial.cmp(&a.serial)));
        Ok(calls)
    }

    /// The newest value of each header, for each login that has been used lately.
    pub fn quotas(&self) -> Result<Vec<Quota>> {
        let mut quotas = BTreeMap::new();
        for MeteredCall {
            upstream,
            login,
            at,
            headers,
            ..
        } in self.meter_readings(500)?.into_iter().rev()
        {
            let first = Quota {
                upstream: upstream.clone(),
                login: login.clone(),
                at,
                headers: BTreeMap::new(),
            };
            let quota = quotas.entry((upstream, login)).or_insert(first);
            quota.at = at;
            quota.headers.extend(headers);
        }
        Ok(quotas.into_values().collect())
    }

    /// The newest calls on a subscription in a period, newest first.
    pub fn subscription_calls(&self, period: Period, limit: u32) -> Result<Vec<MeteredCall>> {
        let select = select(NO_HEADERS, "subscription = 1 AND at >= $3 AND at < $4");
        self.read(|db| {
            db.rows(
                &select,
                params![self.name(), limit, period.from, period.to],
                MeteredCall::read,
            )
        })
    }

    /// The newest calls on a subscription that one `longhaul run` carried, newest first.
    pub fn subscription_calls_in_run(&self, run: &str, limit: u32) -> Result<Vec<MeteredCall>> {
        let select = select(NO_HEADERS, "subscription = 1 AND run = $3");
        self.read(|db| db.rows(&select, params![self.name(), limit, run], MeteredCall::read))
    }

    /// All calls on a subscription in these conversations, oldest first.
    pub fn subscription_calls_of(
        &self,
        conversations: &[ConversationId],
    ) -> Result<Vec<MeteredCall>> {
        let select = select_calls_of(self.dialect(), &columns(NO_HEADERS), "subscription = 1");
        let ids: Vec<u64> = conversations.iter().map(|id| id.0).collect();
        self.read(|db| db.rows(&select, params![self.name(), ids], MeteredCall::read))
    }
}
