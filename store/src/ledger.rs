//! One row for every call.

use std::collections::HashSet;

use longhaul_providers::{Seconds, Usage};

use crate::rollups::Rollup;
use crate::sql::{Db, Dialect, Insert, Intent, Json, Row};
use crate::{Basis, Break, Call, CallId, Link, Result, Split, Tenant};

/// What [`read`] reads, from `calls`.
pub(crate) const CALL_COLUMNS: &str =
    "id, logged_as, conversation, at, purpose, api, upstream, model, service_tier, harness, machine, run, subscription,
     quota, status, stop, input, cache_read, cache_write, cache_write_long, output, estimated, usd, direct,
     direct_usd, keep_warm_saved_usd, keep_warm_forgone_usd, history_tokens, window_tokens, first_byte_ms,
     duration_ms, added_ms, view, extras, spilled, cut, decision,
     break_cause, break_also, break_by, break_place, break_diff, break_advice, break_tokens, break_usd,
     login, answered_at, basis, carried_tokens, follows_compaction, has_unpriced_fee, doubt_usd,
     output_usd, carried_usd, pause_usd, other_break_usd, compaction_usd, fee_usd, step, parent_step, error";

/// Selects the calls of tenant `$1` in the conversations listed in `$2`, oldest first. Without the plus, SQLite would
/// go through all the tenant's calls by time, to spare itself the sort.
pub(crate) fn select_calls_of(dialect: Dialect, columns: &str, condition: &str) -> String {
    format!(
        "SELECT {columns} FROM calls WHERE tenant = $1 AND conversation {} AND {condition}
         ORDER BY +at, serial",
        dialect.in_list("$2")
    )
}

pub(crate) fn read(row: &mut Row) -> Result<Call> {
    Ok(Call {
        id: row.take()?,
        logged_as: row.take()?,
        conversation: row.take()?,
        at: row.take()?,
        purpose: row.take()?,
        api: row.take()?,
        upstream: row.take()?,
        model: row.take()?,
        service_tier: row.take()?,
        harness: row.take()?,
        machine: row.take()?,
        run: row.take()?,
        subscription: row.take()?,
        quota: row.json_or_default()?,
        status: row.take()?,
        stop: row.take()?,
        usage: read_usage(row)?,
        estimated: row.take()?,
        usd: row.take()?,
        direct: row.json()?,
        direct_usd: row.take()?,
        keep_warm_saved_usd: row.take()?,
        keep_warm_forgone_usd: row.take()?,
        history_tokens: row.take()?,
        window: row.take()?,
        first_byte_ms: row.take()?,
        duration_ms: row.take()?,
        added_ms: row.take()?,
        view: row.take()?,
        extras: row.take()?,
        spilled: row.take()?,
        cut: row.take()?,
        decision: row.take()?,
        cache_break: read_break(row)?,
        login: row.take()?,
        answered_at: row.take()?,
        basis: row.json_or_default()?,
        carried_tokens: row.take()?,
        follows_compaction: row.take()?,
        has_unpriced_fee: row.take()?,
        doubt_usd: row.take()?,
        split: Split {
            output: row.take()?,
            carried: row.take()?,
            pause: row.take()?,
            other_break: row.take()?,
            compaction: row.take()?,
            fees: row.take()?,
        },
        link: read_link(row)?,
        error: row.take()?,
    })
}

/// Reads `step` and `parent_step`.
pub(crate) fn read_link(row: &mut Row) -> Result<Option<Link>> {
    let step: Option<u64> = row.take()?;
    let parent = row.take()?;
    Ok(step.map(|step| Link { step, parent }))
}

/// Reads the five columns from `input` to `output`.
pub(crate) fn read_usage(row: &mut Row) -> Result<Option<Usage>> {
    let input: Option<u64> = row.take()?;
    let cache_read = row.take()?;
    let cache_write = row.or_default()?;
    let cache_write_long = row.or_default()?;
    let output = row.or_default()?;
    Ok(input.map(|input| Usage {
        input,
        cache_read,
        cache_write,
        cache_write_long,
        output,
    }))
}

/// Reads the eight `break_` columns.
pub(crate) fn read_break(row: &mut Row) -> Result<Option<Break>> {
    let cause: Option<String> = row.take()?;
    let also = row.take()?;
    let by = row.or_default()?;
    let place = row.or_default()?;
    let diff = row.or_default()?;
    let advice = row.or_default()?;
    let tokens = row.or_default()?;
    let usd = row.take()?;
    Ok(cause.map(|cause| Break {
        cause,
        also,
        by,
        place,
        diff,
        advice,
        tokens,
        usd,
    }))
}

/// The columns of a call's row that the store fills in.
pub(crate) struct StoreColumns<'a> {
    pub project: &'a str,
    pub request: Option<u64>,
    pub serial: i64,
}

/// Adds the calls that are not stored yet, with their sums, after `inserts`. Returns how many those calls were.
pub(crate) fn add(
    db: &mut Db,
    tenant: &str,
    mut inserts: Vec<Insert>,
    calls: &[(&Call, StoreColumns)],
) -> Result<u64> {
    let into = format!("calls (tenant, {CALL_COLUMNS}, project, request, serial)");
    let mut insert = Insert::new(&into, "ON CONFLICT DO NOTHING RETURNING id");
    for (call, columns) in calls {
        add_row(&mut insert, tenant, call, columns);
    }
    inserts.push(insert);
    let mut new: HashSet<CallId> = db
        .insert(&inserts)?
        .iter_mut()
        .map(Row::take)
        .collect::<Result<_>>()?;
    let added = new.len() as u64;
    let mut rollup = Rollup::default();
    for (call, columns) in calls.iter().filter(|(call, _)| new.remove(&call.id)) {
        rollup.count(call, columns.project);
    }
    rollup.store(db, tenant)?;
    Ok(added)
}

fn add_row(insert: &mut Insert, tenant: &str, call: &Call, columns: &StoreColumns) {
    let usage = call.usage.as_ref();
    let broke = call.cache_break.as_ref();
    let split = call.split;
    insert.add(params![
        tenant,
        call.id,
        call.logged_as,
        call.conversation,
        call.at,
        call.purpose,
        call.api,
        call.upstream,
        call.model,
        call.service_tier,
        call.harness,
        call.machine,
        call.run,
        call.subscription,
        (!call.quota.is_empty()).then_some(Json(&call.quota)),
        call.status,
        call.stop,
        usage.map(|u| u.input),
        usage.and_then(|u| u.cache_read),
        usage.map(|u| u.cache_write),
        usage.map(|u| u.cache_write_long),
        usage.map(|u| u.output),
        call.estimated,
        call.usd,
        Json(&call.direct),
        call.direct_usd,
        call.keep_warm_saved_usd,
        call.keep_warm_forgone_usd,
        call.history_tokens,
        call.window,
        call.first_byte_ms,
        call.duration_ms,
        call.added_ms,
        call.view,
        call.extras,
        call.spilled,
        call.cut,
        call.decision,
        broke.map(|b| &b.cause),
        broke.and_then(|b| b.also.as_ref()),
        broke.map(|b| &b.by),
        broke.map(|b| &b.place),
        broke.map(|b| &b.diff),
        broke.map(|b| &b.advice),
        broke.map(|b| b.tokens),
        broke.and_then(|b| b.usd),
        call.login,
        call.answered_at,
        (call.basis != Basis::default()).then_some(Json(&call.basis)),
        call.carried_tokens,
        call.follows_compaction,
        call.has_unpriced_fee,
        call.doubt_usd,
        split.output,
        split.carried,
        split.pause,
        split.other_break,
        split.compaction,
        split.fees,
        call.link.map(|link| link.step),
        call.link.and_then(|link| link.parent),
        call.error,
        columns.project,
        columns.request,
        columns.serial,
    ]);
}

impl Tenant {
    pub fn call(&self, id: CallId) -> Result<Option<Call>> {
        let select = format!("SELECT {CALL_COLUMNS} FROM calls WHERE tenant = $1 AND id = $2");
        self.read(|db| db.row(&select, params![self.name(), id], read))
    }

    /// The models of calls whose tokens are known, but not their price.
    pub fn unpriced_models(&self) -> Result<Vec<String>> {
        let select = "SELECT DISTINCT model FROM calls WHERE tenant = $1 AND usd IS NULL AND input IS NOT NULL
                      ORDER BY model";
        self.read(|db| db.column(select, params![self.name()]))
    }

    /// Has `price` work out the dollars of each call from `since` on again. Returns for how many they changed.
    pub fn reprice(&self, since: Seconds, price: impl Fn(&mut Call)) -> Result<u64> {
        let select = format!(
            "SELECT {CALL_COLUMNS}, project, serial FROM calls WHERE tenant = $1 AND (at, serial) > ($2, $3)
             ORDER BY at, serial LIMIT 500"
        );
        let read = |row: &mut Row| Ok((read(row)?, row.take::<String>()?, row.take::<i64>()?));
        let mut after = (since, i64::MIN);
        let mut changed = 0;
        loop {
            let page =
                self.read(|db| db.rows(&select, params![self.name(), after.0, after.1], read))?;
            let Some((last, _, serial)) = page.last() else {
                return Ok(changed);
            };
            after = (last.at, *serial);
            let reprice = |(before, project, _): (Call, String, i64)| {
                let mut after = before.clone();
                price(&mut after);
                (after != before).then_some(Repriced {
                    before,
                    after,
                    project,
                })
            };
            let changes: Vec<Repriced> = page.into_iter().filter_map(reprice).collect();
            if !changes.is_empty() {
                changed +=
                    self.transaction(Intent::Background, |db| self.set_prices(db, &changes))?;
            }
        }
    }

    /// A row that another replica has changed meanwhile is left to it, so that the sums get each change once.
    fn set_prices(&self, db: &mut Db, changes: &[Repriced]) -> Result<u64> {
        let columns = "usd, has_unpriced_fee, direct_usd, doubt_usd, break_usd, keep_warm_saved_usd,
                       keep_warm_forgone_usd, output_usd, carried_usd, pause_usd, other_break_usd, compaction_usd,
                       fee_usd";
        let update = format!(
            "UPDATE calls SET ({columns}) = ($3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)
             WHERE tenant = $1 AND id = $2 AND usd IS NOT DISTINCT FROM $16 AND direct_usd IS NOT DISTINCT FROM $17
             AND output_usd = $18 AND carried_usd = $19"
        );
        let mut rollup = Rollup::default();
        let mut changed = 0;
        for Repriced {
            before,
            after,
            project,
        } in changes
        {
            let break_usd = after.cache_break.as_ref().and_then(|found| found.usd);
            let tenant = self.name();
            let split = after.split;
            let values = params![
                tenant,
                after.id,
                after.usd,
                after.has_unpriced_fee,
                after.direct_usd,
                after.doubt_usd,
                break_usd,
                after.keep_warm_saved_usd,
                after.keep_warm_forgone_usd,
                split.output,
                split.carried,
                split.pause,
                split.other_break,
                split.compaction,
                split.fees,
                before.usd,
                before.direct_usd,
                before.split.output,
                before.split.carried,
            ];
            if db.execute(&update, values)? > 0 {
                rollup.reprice(before, after, project);
                changed += 1;
            }
        }
        rollup.store(db, self.name())?;
        Ok(changed)
    }
}

struct Repriced {
    before: Call,
    after: Call,
    project: String,
}

#[cfg(test)]
mod tests {
    use super::{Dialect, Row, select_calls_of};
    use crate::Store;

    #[test]
    fn the_calls_of_a_few_conversations_are_found_without_reading_the_others() {
        let tenant = Store::in_memory().unwrap().tenant("local").unwrap();
        let select = select_calls_of(Dialect::Sqlite, "model", "TRUE");
        let detail = |row: &mut Row| {
            for _ in 0..3 {
                row.take::<i64>()?;
            }
            row.take::<String>()
        };
        let explain = format!("EXPLAIN QUERY PLAN {select}");
        let plan = tenant.read(|db| db.rows(&explain, params!["local", vec![1_u64]], detail));
        assert_eq!(
            plan.unwrap()[0],
            "SEARCH calls USING INDEX calls_by_conversation (tenant=? AND conversation=?)"
        );
    }
}
