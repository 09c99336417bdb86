//! What the calls of a period add up to, in groups.

use std::collections::HashMap;

use jiff::Timestamp;
use jiff::civil::date;
use jiff::tz::{Offset, TimeZone};
use serde::{Deserialize, Serialize};

use super::{OWNER, Period};
use crate::ledger::{self, CALL_COLUMNS};
use crate::rollups::{SLOT, sum_columns};
use crate::sql::{Db, Row};
use crate::{ConversationId, Purpose, Result, Sums, Tenant};

const SLOTS_PER_DAY: i64 = 96;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    #[default]
    Day,
    Model,
    Harness,
    Project,
    Machine,
    Conversation,
}

/// Some of the calls with one key. Several groups may have the same key, purpose and billing.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// A date, a name or a conversation's id. Empty for calls that have none.
    pub key: String,
    pub purpose: Purpose,
    pub subscription: bool,
    pub sums: Sums,
}

impl Group {
    fn read(key: String, row: &mut Row) -> Result<Group> {
        Ok(Group {
            key,
            purpose: row.take()?,
            subscription: row.take()?,
            sums: Sums::read(row)?,
        })
    }
}

impl Tenant {
    /// Days are those of `zone`.
    pub fn sums_by(
        &self,
        grouping: Grouping,
        period: Period,
        zone: &TimeZone,
    ) -> Result<Vec<Group>> {
        let slots = [period.from, period.to].map(|at| (at / SLOT).ceil() as i64);
        self.read(|db| {
            let column = match grouping {
                Grouping::Day => return self.by_day(db, slots, zone),
                Grouping::Conversation => return self.by_conversation(db, period),
                Grouping::Model => "model",
                Grouping::Harness => "harness",
                Grouping::Project => "project",
                Grouping::Machine => "machine",
            };
            db.rows(
                &select_sums(column),
                params![self.name(), slots[0], slots[1]],
                |row| Group::read(row.take()?, row),
            )
        })
    }

    /// All of one conversation's calls, or else the period's, in groups that have no key.
    pub fn sums_of(
        &self,
        conversation: Option<ConversationId>,
        period: Period,
    ) -> Result<Vec<Group>> {
        let select = concat!("SELECT purpose, subscription, ", sum_columns!(SUM));
        let of_one = format!(
            "{select} FROM conversation_sums WHERE tenant = $1 AND conversation = $2 GROUP BY 1, 2"
        );
        let of_all = format!(
            "{select} FROM tenant_sums WHERE tenant = $1 AND slot >= $2 AND slot < $3 GROUP BY 1, 2"
        );
        let [from, to] = [period.from, period.to].map(|at| (at / SLOT).ceil() as i64);
        let read = |row: &mut Row| Group::read(String::new(), row);
        self.read(|db| match conversation {
            Some(id) => db.rows(&of_one, params![self.name(), id], read),
            None => db.rows(&of_all, params![self.name(), from, to], read),
        })
    }

    /// One query for each stretch in which the zone keeps its offset.
    fn by_day(&self, db: &mut Db, [mut from, to]: [i64; 2], zone: &TimeZone) -> Result<Vec<Group>> {
        let next = "SELECT MIN(slot) FROM slot_sums WHERE tenant = $1 AND slot >= $2 AND slot < $3";
        let mut groups = Vec::new();

        while let Some(first) = db.value::<i64>(next, params![self.name(), from, to])? {
            let start = Timestamp::from_second(first * SLOT as i64).unwrap_or_default();
            let change = zone
                .following(start)
                .next()
                .map(|change| change.timestamp().as_second() / SLOT as i64);
            from = change.map_or(to, |slot| slot.clamp(first + 1, to));
            let select = select_sums(&format!(
                "(slot + {}) / {SLOTS_PER_DAY}",
                in_slots(zone.to_offset(start))
            ));
            let read = |row: &mut Row| Group::read(day_name(row.take()?), row);
            groups.extend(db.rows(&select, params![self.name(), first, from], read)?);
        }
        Ok(groups)
    }

    /// A conversation's running sums serve where all its calls lie in the period. For the few that cross one of its
    /// ends, and for calls without a conversation, the calls are added up.
    fn by_conversation(&self, db: &mut Db, Period { from, to }: Period) -> Result<Vec<Group>> {
        let touched = format!(
            "SELECT c.id, {OWNER},
               (SELECT 1 FROM calls WHERE tenant = $1 AND conversation = c.id AND at < $2 LIMIT 1),
               (SELECT 1 FROM calls WHERE tenant = $1 AND conversation = c.id AND at >= $3 LIMIT 1)
             FROM conversations c WHERE c.tenant = $1
             AND EXISTS (SELECT 1 FROM calls WHERE tenant = $1 AND conversation = c.id AND at >= $2 AND at < $3)"
        );
        let mut owners = HashMap::new();
        let mut inside = Vec::new();
        let mut crossing = Vec::new();
        for mut row in db.query(&touched, params![self.name(), from, to])? {
            let id: ConversationId = row.take()?;
            let owner: Option<ConversationId> = row.take()?;
            owners.insert(Some(id), owner.map(|id| id.to_string()).unwrap_or_default());
            let crosses = row.or_default::<bool>()? | row.or_default::<bool>()?;
            if crosses {
                crossing.push(id.0);
            } else {
                inside.push(id.0);
            }
        }
        let key = |id| owners.get(&id).cloned().unwrap_or_default();
        let whole = format!(
            "SELECT conversation, purpose, subscription, {} FROM conversation_sums WHERE tenant = $1
             AND conversation {}",
            sum_columns!(),
            self.dialect().in_list("$2")
        );
        let mut groups = db.rows(&whole, params![self.name(), inside], |row| {
            Group::read(key(row.take()?), row)
        })?;
        let read = |row: &mut Row| {
            let call = ledger::read(row)?;
            let purpose = call.purpose;
            let subscription = call.subscription;
            Ok(Group {
                key: key(call.conversation),
                purpose,
                subscription,
                sums: Sums::of(&call),
            })
        };
        let calls =
            format!("SELECT {CALL_COLUMNS} FROM calls WHERE tenant = $1 AND at >= $2 AND at < $3");
        groups.extend(db.rows(
            &format!("{calls} AND conversation IS NULL"),
            params![self.name(), from, to],
            read,
        )?);
        for id in crossing {
            groups.extend(db.rows(
                &format!("{calls} AND conversation = $4"),
                params![self.name(), from, to, id],
                read,
            )?);
        }
        Ok(groups)
    }
}

fn select_sums(key: &str) -> String {
    let sums = sum_columns!(SUM);
    format!(
        "SELECT {key}, purpose, subscription, {sums} FROM slot_sums
         WHERE tenant = $1 AND slot >= $2 AND slot < $3 GROUP BY 1, 2, 3"
    )
}

fn in_slots(offset: Offset) -> i32 {
    offset.seconds() / SLOT as i32
}

fn day_name(days_since_1970: i64) -> String {
    date(1970, 1, 1)
        .saturating_add(jiff::SignedDuration::from_hours(days_since_1970 * 24))
        .to_string()
}
