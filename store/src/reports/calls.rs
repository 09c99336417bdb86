//! Single calls: by their number in a conversation, as a timeline, and as they come in.

use longhaul_providers::Seconds;
use serde::Serialize;

use crate::ledger::{self, CALL_COLUMNS, read_usage};
use crate::records::failure;
use crate::sql::{Intent, Row};
use crate::{Call, CallId, ConversationId, CutKind, Notice, Purpose, Result, Tenant, ViewId};

/// A call is written when it ends, but dated when it began: at most this many seconds earlier.
const LONGEST_CALL: Seconds = 3600.0;

/// As much of a call as a chart needs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Point {
    pub id: CallId,
    pub at: Seconds,
    pub purpose: Purpose,
    /// Fresh, read and written prompt tokens. `None` when unknown, and `read` also without cache figures.
    pub fresh: Option<u64>,
    pub read: Option<u64>,
    pub written: Option<u64>,
    /// The size of the harness's whole history.
    pub history: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut: Option<CutKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// How it failed, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<String>,
}

/// A call that was the first to carry a checkpoint.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckpointCall {
    pub call: CallId,
    /// `None` if it could not be stored.
    pub view: Option<ViewId>,
}

fn select_calls(rest: &str) -> String {
    format!("SELECT {CALL_COLUMNS}, serial FROM calls WHERE tenant = $1 {rest}")
}

/// Changes whenever a call or a notice is written, or anything is removed.
#[derive(Debug, Default, Serialize)]
pub struct Pulse {
    newest_call: i64,
    notices: u64,
    /// Grows whenever text is forgotten or expires.
    removals: u64,
}

impl Tenant {
    /// All of a conversation's calls, ours too, oldest first. A call's number is its place here, from 1.
    pub fn timeline(&self, conversation: ConversationId) -> Result<Vec<Point>> {
        let select = "SELECT input, cache_read, cache_write, cache_write_long, output,
                             id, at, purpose, history_tokens, cut, break_cause, status, stop
                      FROM calls WHERE tenant = $1 AND conversation = $2 ORDER BY at, serial";
        let read = |row: &mut Row| {
            let usage = read_usage(row)?;
            Ok(Point {
                id: row.take()?,
                at: row.take()?,
                purpose: row.take()?,
                fresh: usage.map(|usage| usage.input),
                read: usage.and_then(|usage| usage.cache_read),
                written: usage
                    .map(|usage| usage.cache_write.saturating_add(usage.cache_write_long)),
                history: row.take()?,
                cut: row.take()?,
                cause: row.take()?,
                failed: failure(row.take()?, row.take()?),
            })
        };
        self.read(|db| db.rows(select, params![self.name(), conversation], read))
    }

    /// Oldest first.
    pub fn compactions(&self, conversation: ConversationId) -> Result<Vec<CheckpointCall>> {
        let select = "SELECT id, view FROM calls WHERE tenant = $1 AND conversation = $2 AND cut = 'compacted'
                      ORDER BY at, serial";
        let read = |row: &mut Row| {
            Ok(CheckpointCall {
                call: row.take()?,
                view: row.take()?,
            })
        };
        self.read(|db| db.rows(select, params![self.name(), conversation], read))
    }

    pub fn nth_call(&self, conversation: ConversationId, number: u32) -> Result<Option<Call>> {
        let Some(before) = number.checked_sub(1) else {
            return Ok(None);
        };
        let select = select_calls("AND conversation = $2 ORDER BY at, serial LIMIT 1 OFFSET $3");
        self.read(|db| {
            db.row(
                &select,
                params![self.name(), conversation, before],
                ledger::read,
            )
        })
    }

    pub fn call_number(&self, call: CallId) -> Result<u64> {
        let select = "SELECT COUNT(*) FROM calls this JOIN calls other
                          ON other.tenant = this.tenant AND other.conversation = this.conversation AND other.at <= this.at
                      WHERE this.tenant = $1 AND this.id = $2 AND (other.at < this.at OR other.serial <= this.serial)";
        Ok(self
            .read(|db| db.value(select, params![self.name(), call]))?
            .unwrap_or(0))
    }

    /// The newest call whose request is stored: an answered step of the agent, if there is one.
    pub fn newest_request(&self, conversation: ConversationId) -> Result<Option<Call>> {
        let newest = |which: &str| {
            let stored = select_calls("AND conversation = $2 AND request IS NOT NULL");
            let select = format!("{stored} {which} ORDER BY at DESC, serial DESC LIMIT 1");
            self.read(|db| db.row(&select, params![self.name(), conversation], ledger::read))
        };
        match newest("AND purpose = 'step' AND status = 200")? {
            Some(step) => Ok(Some(step)),
            None => newest(""),
        }
    }

    /// Oldest first, each with its serial number, which grows in the order of writing.
    pub fn newest_calls(
        &self,
        conversation: Option<ConversationId>,
        limit: u32,
    ) -> Result<Vec<(Call, i64)>> {
        let of_one = select_calls("AND conversation = $3 ORDER BY at DESC, serial DESC LIMIT $2");
        let of_all = select_calls("ORDER BY at DESC, serial DESC LIMIT $2");
        let mut calls = self.read(|db| match conversation {
            Some(id) => db.rows(&of_one, params![self.name(), limit, id], with_serial),
            None => db.rows(&of_all, params![self.name(), limit], with_serial),
        })?;
        calls.reverse();
        Ok(calls)
    }

    /// The calls written after the one with this serial number, which began `at`.
    pub fn calls_after(&self, serial: i64, at: Seconds) -> Result<Vec<(Call, i64)>> {
        let select = select_calls("AND at >= $2 AND serial > $3 ORDER BY serial");
        self.read(|db| {
            db.rows(
                &select,
                params![self.name(), at - LONGEST_CALL, serial],
                with_serial,
            )
        })
    }

    pub fn pulse(&self) -> Result<Pulse> {
        let select = "SELECT (SELECT MAX(serial) FROM calls
                              WHERE tenant = $1 AND at >= (SELECT MAX(at) FROM calls WHERE tenant = $1) - $2),
                             (SELECT COUNT(*) FROM notices WHERE tenant = $1),
                             (SELECT generation FROM tenants WHERE name = $1)";
        let read = |row: &mut Row| {
            Ok(Pulse {
                newest_call: row.or_default()?,
                notices: row.take()?,
                removals: row.take()?,
            })
        };
        Ok(self
            .read(|db| db.row(select, params![self.name(), LONGEST_CALL], read))?
            .unwrap_or_default())
    }

    /// Newest first.
    pub fn notices(
        &self,
        conversation: Option<ConversationId>,
        since: Seconds,
        limit: u32,
    ) -> Result<Vec<Notice>> {
        let select = "SELECT conversation, at, kind, text FROM notices
                      WHERE tenant = $1 AND at >= $2 AND (CAST($3 AS BIGINT) IS NULL OR conversation = $3)
                      ORDER BY at DESC LIMIT $4";
        self.read(|db| {
            db.rows(
                select,
                params![self.name(), since, conversation, limit],
                read_notice,
            )
        })
    }

    /// Those of this kind that are about no conversation, oldest first.
    pub fn announcements(&self, kind: &str) -> Result<Vec<Notice>> {
        let select = "SELECT conversation, at, kind, text FROM notices
                      WHERE tenant = $1 AND conversation IS NULL AND kind = $2 ORDER BY at";
        self.read(|db| db.rows(select, params![self.name(), kind], read_notice))
    }

    /// Takes back every notice with these words.
    pub fn withdraw_notice(&self, text: &str) -> Result<()> {
        let delete = "DELETE FROM notices WHERE tenant = $1 AND text = $2";
        self.transaction(Intent::Background, |db| {
            db.execute(delete, params![self.name(), text])
        })
        .map(drop)
    }
}

fn read_notice(row: &mut Row) -> Result<Notice> {
    Ok(Notice {
        conversation: row.take()?,
        at: row.take()?,
        kind: row.take()?,
        text: row.take()?,
    })
}

fn with_serial(row: &mut Row) -> Result<(Call, i64)> {
    Ok((ledger::read(row)?, row.take()?))
}
