//! Cache breaks, one by one and grouped by their remedy.

use longhaul_providers::{Seconds, Usd};
use serde::{Deserialize, Serialize};

use super::Period;
use crate::ledger::read_break;
use crate::sql::Row;
use crate::{Break, CallId, ConversationId, Result, StoreError, Tenant};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BreakRow {
    pub call: CallId,
    pub conversation: Option<ConversationId>,
    pub at: Seconds,
    pub model: String,
    pub subscription: bool,
    /// See [`crate::Call::keep_warm_forgone_usd`].
    #[serde(skip)]
    pub keep_warm_forgone_usd: Usd,
    #[serde(flatten)]
    pub found: Break,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BreakOrder {
    /// The newest ones, oldest first.
    #[default]
    Time,
    Dearest,
}

/// The repeats of one fault.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Advice {
    pub cause: String,
    pub by: String,
    pub advice: String,
    pub subscription: bool,
    pub breaks: u64,
    pub unpriced_breaks: u64,
    pub tokens: u64,
    pub usd: Option<Usd>,
}

const WHICH: &str =
    "FROM calls WHERE tenant = $1 AND break_cause IS NOT NULL AND at >= $2 AND at < $3
                     AND (CAST($4 AS BIGINT) IS NULL OR conversation = $4)";

impl Tenant {
    pub fn breaks(
        &self,
        conversation: Option<ConversationId>,
        period: Period,
        order: BreakOrder,
        limit: usize,
    ) -> Result<Vec<BreakRow>> {
        let first = if order == BreakOrder::Dearest {
            "COALESCE(break_usd, 0) DESC, break_tokens DESC,"
        } else {
            ""
        };
        let select = format!(
            "SELECT id, conversation, at, model, subscription, keep_warm_forgone_usd,
                    break_cause, break_also, break_by, break_place, break_diff, break_advice, break_tokens, break_usd
             {WHICH} ORDER BY {first} at DESC, serial DESC LIMIT $5"
        );
        let read = |row: &mut Row| {
            Ok(BreakRow {
                call: row.take()?,
                conversation: row.take()?,
                at: row.take()?,
                model: row.take()?,
                subscription: row.take()?,
                keep_warm_forgone_usd: row.take()?,
                found: read_break(row)?
                    .ok_or_else(|| StoreError::Corrupt("a break has no cause".into()))?,
            })
        };
        let tenant = self.name();
        let limit = limit.min(i32::MAX as usize);
        let mut rows = self.read(|db| {
            db.rows(
                &select,
                params![tenant, period.from, period.to, conversation, limit],
                read,
            )
        })?;
        if order == BreakOrder::Time {
            rows.reverse();
        }
        Ok(rows)
    }

    /// Dearest first.
    pub fn advice(
        &self,
        conversation: Option<ConversationId>,
        period: Period,
    ) -> Result<Vec<Advice>> {
        let select = format!(
            "SELECT break_cause, break_by, break_advice, subscription, COUNT(*), COUNT(*) - COUNT(break_usd),
                    SUM(break_tokens), SUM(break_usd)
             {WHICH} GROUP BY 1, 2, 3, 4 ORDER BY COALESCE(SUM(break_usd), 0) DESC, 7 DESC"
        );
        let read = |row: &mut Row| {
            Ok(Advice {
                cause: row.take()?,
                by: row.take()?,
                advice: row.or_default()?,
                subscription: row.take()?,
                breaks: row.take()?,
                unpriced_breaks: row.take()?,
                tokens: row.take()?,
                usd: row.take()?,
            })
        };
        self.read(|db| {
            db.rows(
                &select,
                params![self.name(), period.from, period.to, conversation],
                read,
            )
        })
    }
}
