//! Running sums of the ledger, by quarter hour, conversation and tenant, kept in the transaction that adds the calls.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Sub};

use longhaul_providers::{Seconds, Usd};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::sql::{Db, Insert, Row, ToValue, Value, storable};
use crate::{Call, CallId, ConversationId, Purpose, Result, Tenant};

pub(crate) const SLOT: Seconds = 900.0;
/// Machines spread over this many rows of a tenant's sums, so that they seldom wait for each other's lock.
const LANES: u64 = 4;

/// Defines [`Sums`] and its SQL from one list of columns.
macro_rules! sums {
    ($first:ident: $first_type:ty, $($(#[$doc:meta])* $field:ident: $type:ty,)*) => {
        /// What some calls add up to. Dollars are those of the priced calls.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
        pub struct Sums {
            pub $first: $first_type,
            $($(#[$doc])* pub $field: $type,)*
        }

        /// The columns that [`Sums::read`] reads. With `SUM`, their sums over a group.
        macro_rules! sum_columns {
            () => { concat!(stringify!($first) $(, ", ", stringify!($field))*) };
            (SUM) => { concat!("SUM(", stringify!($first), ")" $(, ", SUM(", stringify!($field), ")")*) };
        }
        pub(crate) use sum_columns;

        impl Sums {
            const COLUMNS: &[&str] = &[stringify!($first), $(stringify!($field)),*];

            pub(crate) fn read(row: &mut Row) -> Result<Sums> {
                Ok(Sums { $first: row.or_default()?, $($field: row.or_default()?),* })
            }

            fn values(&self) -> impl Iterator<Item = Value<'_>> {
                [self.$first.to_value(), $(self.$field.to_value()),*].into_iter()
            }
        }

        impl AddAssign for Sums {
            fn add_assign(&mut self, other: Sums) {
                self.$first += other.$first;
                $(self.$field += other.$field;)*
            }
        }

        impl Sub for Sums {
            type Output = Sums;

            fn sub(self, other: Sums) -> Sums {
                Sums { $first: self.$first - other.$first, $($field: self.$field - other.$field),* }
            }
        }
    };
}

sums! {
    calls: u64,
    /// Wholly or in part. Signed, since pricing a call later takes one away.
    unpriced_calls: i64,
    /// We counted their tokens, since the provider did not.
    estimated_calls: u64,
    input: u64,
    cache_read: u64,
    /// Of both lifetimes.
    cache_write: u64,
    output: u64,
    /// The prompt tokens of the calls that came with cache figures.
    cache_reported: u64,
    spilled: u64,
    cuts: u64,
    breaks: u64,
    break_usd: Usd,
    usd: Usd,
    direct_usd: Usd,
    doubt_usd: Usd,
    keep_warm_saved_usd: Usd,
    keep_warm_forgone_usd: Usd,
    /// The parts of [`crate::Split`].
    output_usd: Usd,
    carried_usd: Usd,
    pause_usd: Usd,
    other_break_usd: Usd,
    compaction_usd: Usd,
    fee_usd: Usd,
    /// Those that came from a log, and never passed through the proxy.
    imported_calls: u64,
    imported_usd: Usd,
}

/// Keeps an upstream's absurd count from overflowing a sum.
const MOST_TOKENS: u64 = u32::MAX as u64;
/// The same for a price: $100,000.
const MOST_USD: Usd = Usd(10_i64.pow(14));

impl Sums {
    pub fn of(call: &Call) -> Sums {
        let usage = call.usage.unwrap_or_default();
        let input = usage.input.min(MOST_TOKENS);
        let cache_read = usage.read().min(MOST_TOKENS);
        let cache_write = usage
            .cache_write
            .saturating_add(usage.cache_write_long)
            .min(MOST_TOKENS);
        let usd = bounded(call.usd.unwrap_or_default());
        Sums {
            calls: 1,
            unpriced_calls: (call.usd.is_none() || call.has_unpriced_fee).into(),
            estimated_calls: call.estimated.into(),
            input,
            cache_read,
            cache_write,
            output: usage.output.min(MOST_TOKENS),
            cache_reported: if usage.cache_read.is_some() {
                input + cache_read + cache_write
            } else {
                0
            },
            spilled: call.spilled.into(),
            cuts: call.cut.is_some().into(),
            breaks: call.cache_break.is_some().into(),
            break_usd: bounded(
                call.cache_break
                    .as_ref()
                    .and_then(|broke| broke.usd)
                    .unwrap_or_default(),
            ),
            usd,
            direct_usd: bounded(call.direct_usd.unwrap_or_default()),
            doubt_usd: bounded(call.doubt_usd),
            keep_warm_saved_usd: bounded(call.keep_warm_saved_usd),
            keep_warm_forgone_usd: bounded(call.keep_warm_forgone_usd),
            output_usd: bounded(call.split.output),
            carried_usd: bounded(call.split.carried),
            pause_usd: bounded(call.split.pause),
            other_break_usd: bounded(call.split.other_break),
            compaction_usd: bounded(call.split.compaction),
            fee_usd: bounded(call.split.fees),
            imported_calls: call.is_imported().into(),
            imported_usd: if call.is_imported() { usd } else { Usd::ZERO },
        }
    }

    /// The share of prompt tokens that were read from the cache, where providers said.
    pub fn hit_rate(&self) -> Option<f64> {
        (self.cache_reported > 0).then(|| self.cache_read as f64 / self.cache_reported as f64)
    }
}

fn bounded(usd: Usd) -> Usd {
    usd.clamp(Usd::ZERO - MOST_USD, MOST_USD)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SlotKey {
    slot: i64,
    model: String,
    harness: String,
    project: String,
    machine: String,
    purpose: Purpose,
    subscription: bool,
}

/// What a transaction adds to the sums. Sorted, so that concurrent writers lock the rows in one order.
#[derive(Default)]
pub(crate) struct Rollup {
    slots: BTreeMap<SlotKey, Sums>,
    conversations: BTreeMap<(ConversationId, Purpose, bool), Sums>,
    /// By slot and lane.
    tenant: BTreeMap<(i64, u64, Purpose, bool), Sums>,
}

impl Rollup {
    pub fn count(&mut self, call: &Call, project: &str) {
        self.add(call, project, Sums::of(call));
    }

    /// The two differ only in their dollars.
    pub fn reprice(&mut self, before: &Call, after: &Call, project: &str) {
        self.add(after, project, Sums::of(after) - Sums::of(before));
    }

    fn add(&mut self, call: &Call, project: &str, sums: Sums) {
        let key = SlotKey {
            slot: (call.at / SLOT).floor() as i64,
            model: storable(&call.model).into(),
            harness: storable(&call.harness).into(),
            project: storable(project).into(),
            machine: storable(&call.machine).into(),
            purpose: call.purpose,
            subscription: call.subscription,
        };
        let lane = xxh3_64(call.machine.as_bytes()) % LANES;
        *self
            .tenant
            .entry((key.slot, lane, call.purpose, call.subscription))
            .or_default() += sums;
        *self.slots.entry(key).or_default() += sums;
        if let Some(conversation) = call.conversation {
            *self
                .conversations
                .entry((conversation, call.purpose, call.subscription))
                .or_default() += sums;
        }
    }

    pub fn store(&self, db: &mut Db, tenant: &str) -> Result<()> {
        let mut upserts = [
            add_to_sums(
                "slot_sums",
                "tenant, slot, model, harness, project, machine, purpose, subscription",
            ),
            add_to_sums(
                "conversation_sums",
                "tenant, conversation, purpose, subscription",
            ),
            add_to_sums("tenant_sums", "tenant, slot, lane, purpose, subscription"),
        ];
        let [by_slot, by_conversation, by_tenant] = &mut upserts;
        let add = |upsert: &mut Insert, key: &[Value], sums: &Sums| {
            upsert.add(&key.iter().cloned().chain(sums.values()).collect::<Vec<_>>());
        };
        for (
            SlotKey {
                slot,
                model,
                harness,
                project,
                machine,
                purpose,
                subscription,
            },
            sums,
        ) in &self.slots
        {
            add(
                by_slot,
                params![
                    tenant,
                    slot,
                    model,
                    harness,
                    project,
                    machine,
                    purpose,
                    subscription
                ],
                sums,
            );
        }
        for ((conversation, purpose, subscription), sums) in &self.conversations {
            add(
                by_conversation,
                params![tenant, conversation, purpose, subscription],
                sums,
            );
        }
        for ((slot, lane, purpose, subscription), sums) in &self.tenant {
            add(
                by_tenant,
                params![tenant, slot, lane, purpose, subscription],
                sums,
            );
        }
        db.insert(&upserts).map(drop)
    }
}

/// An insert that adds to the sums under `key`.
fn add_to_sums(table: &str, key: &str) -> Insert {
    let add = |column| format!("{column} = {table}.{column} + excluded.{column}");
    let additions = Sums::COLUMNS.iter().map(add).collect::<Vec<_>>().join(", ");
    Insert::new(
        &format!("{table} ({key}, {})", sum_columns!()),
        &format!("ON CONFLICT ({key}) DO UPDATE SET {additions}"),
    )
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spend {
    /// With all that serves it, at any depth. See [`crate::Conversation::serves`].
    Conversation(ConversationId),
    Since(Seconds),
    /// Unlike the others, this counts API-equivalent dollars too.
    KeepWarmSince(Seconds),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Money {
    pub calls: u64,
    pub unpriced_calls: u64,
    pub total_usd: f64,
    pub direct_estimate_usd: f64,
}

/// The whole ledger. The first four fields leave out calls on a subscription.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Totals {
    pub calls: u64,
    pub unpriced_calls: u64,
    pub total_usd: f64,
    pub direct_estimate_usd: f64,
    /// API-equivalent dollars, not spend.
    pub subscription: Money,
}

impl Tenant {
    /// Dollars spent. Calls on a subscription do not count.
    pub fn spent(&self, spend: Spend) -> Result<Usd> {
        self.spent_without(spend, &[])
    }

    /// Leaves out these calls, whether or not they are stored yet. Each must be one that `spend` counts.
    pub fn spent_without(&self, spend: Spend, calls: &[CallId]) -> Result<Usd> {
        let calls: Vec<u64> = calls.iter().map(|call| call.0).collect();
        let left_out = format!(
            "(SELECT COALESCE(SUM(usd), 0) FROM {})",
            self.dialect()
                .rows_by_key("calls", "tenant = $1", "id", "$2")
        );
        let ask = |sum: &str, values: &[Value]| {
            let select = format!("SELECT {sum} - {left_out}");
            self.read_urgently(|db| db.value(&select, values))
                .map(Option::unwrap_or_default)
        };
        let (since, filter) = match spend {
            Spend::Since(since) => (since, "subscription = 0"),
            Spend::KeepWarmSince(since) => (since, "purpose = 'keep_warm'"),
            Spend::Conversation(id) => {
                let sum = "(WITH RECURSIVE family (id) AS (
                                SELECT CAST($3 AS BIGINT) UNION SELECT c.id FROM conversations c JOIN family f
                                ON c.tenant = $1 AND c.parent = f.id AND (c.agent IS NOT NULL OR c.side = 1))
                            SELECT COALESCE(SUM(usd), 0) FROM conversation_sums
                            WHERE tenant = $1 AND conversation IN (SELECT id FROM family) AND subscription = 0)";
                return ask(sum, params![self.name(), calls[..], id]);
            }
        };
        let slot = (since / SLOT).ceil();
        let sum = format!(
            "(SELECT COALESCE(SUM(usd), 0) FROM tenant_sums WHERE tenant = $1 AND slot >= $3 AND {filter})
             + (SELECT COALESCE(SUM(usd), 0) FROM calls WHERE tenant = $1 AND at >= $4 AND at < $5 AND {filter})"
        );
        ask(
            &sum,
            params![self.name(), calls[..], slot as i64, since, slot * SLOT],
        )
    }

    pub fn totals(&self) -> Result<Totals> {
        let select =
            "SELECT SUM(calls), SUM(unpriced_calls), SUM(usd), SUM(direct_usd) FROM tenant_sums
                      WHERE tenant = $1 AND subscription = $2";
        let read = |row: &mut Row| {
            let calls = row.or_default()?;
            let unpriced_calls = row.or_default()?;
            let total: Usd = row.or_default()?;
            let direct: Usd = row.or_default()?;
            Ok(Money {
                calls,
                unpriced_calls,
                total_usd: total.dollars(),
                direct_estimate_usd: direct.dollars(),
            })
        };
        self.read(|db| {
            let mut money =
                |subscription: bool| db.row(select, params![self.name(), subscription], read);
            let Money {
                calls,
                unpriced_calls,
                total_usd,
                direct_estimate_usd,
            } = money(false)?.unwrap_or_default();
            let subscription = money(true)?.unwrap_or_default();
            Ok(Totals {
                calls,
                unpriced_calls,
                total_usd,
                direct_estimate_usd,
                subscription,
            })
        })
    }
}
