//! Calls on a subscription, one by one: quota weighs their tokens by settings that the running sums cannot know.

use std::collections::BTreeMap;

use longhaul_providers::{Api, Seconds, Usage};

use super::Period;
use crate::ledger::read_usage;
use crate::sql::{Json, Row};
use crate::{ConversationId, Result, Tenant};

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MeteredCall {
    pub usage: Usage,
    pub conversation: Option<ConversationId>,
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
            headers: row.take::<Option<_>>()?.map(|Json(headers)| headers).unwrap_or_default(),
        })
    }
}

fn select(headers: &str, which: &str) -> String {
    format!(
        "SELECT input, cache_read, cache_write, cache_write_long, output,
                conversation, at, api, upstream, model, direct, break_tokens, {headers}
         FROM calls WHERE tenant = ?1 AND {which} ORDER BY at DESC, serial DESC LIMIT ?2"
    )
}

const NO_HEADERS: &str = "CAST(NULL AS TEXT)";

impl Tenant {
    /// The newest calls that came with quota headers, newest first.
    pub fn meter_readings(&self, limit: u32) -> Result<Vec<MeteredCall>> {
        self.read(|db| db.rows(&select("quota", "quota IS NOT NULL"), params![self.name(), limit], MeteredCall::read))
    }

    /// The newest calls on a subscription in a period, newest first.
    pub fn subscription_calls(&self, period: Period, limit: u32) -> Result<Vec<MeteredCall>> {
        let select = select(NO_HEADERS, "subscription = 1 AND at >= ?3 AND at < ?4");
        self.read(|db| db.rows(&select, params![self.name(), limit, period.from, period.to], MeteredCall::read))
    }

    /// The newest calls on a subscription that one `longhaul run` carried, newest first.
    pub fn subscription_calls_in_run(&self, run: &str, limit: u32) -> Result<Vec<MeteredCall>> {
        let select = select(NO_HEADERS, "subscription = 1 AND run = ?3");
        self.read(|db| db.rows(&select, params![self.name(), limit, run], MeteredCall::read))
    }

    /// All calls on a subscription in these conversations, newest first.
    pub fn subscription_calls_of(&self, conversations: &[ConversationId]) -> Result<Vec<MeteredCall>> {
        let select = select(NO_HEADERS, "subscription = 1 AND conversation IN (SELECT value FROM list(?3))");
        let ids: Vec<u64> = conversations.iter().map(|id| id.0).collect();
        self.read(|db| db.rows(&select, params![self.name(), i32::MAX as u32, ids], MeteredCall::read))
    }
}
