//! One row for every call.

use std::collections::HashSet;
use std::sync::atomic::{AtomicI64, Ordering};

use longhaul_providers::Usage;

use crate::rollups::Rollup;
use crate::sql::{Db, Insert, Intent, Json, Row};
use crate::{Break, Call, CallId, Result, Tenant};

/// What [`read`] reads, from `calls`.
macro_rules! call_columns {
    () => {
        "id, conversation, at, purpose, api, upstream, model, service_tier, harness, machine, run, subscription, quota,
         status, stop, input, cache_read, cache_write, cache_write_long, output, estimated, usd, direct, direct_usd,
         keep_warm_saved_usd, keep_warm_forgone_usd, history_tokens, window_tokens, first_byte_ms, duration_ms,
         added_ms, view, extras, spilled, cut, decision,
         break_cause, break_by, break_place, break_diff, break_advice, break_tokens, break_usd"
    };
}
pub(crate) use call_columns;

pub(crate) fn read(row: &mut Row) -> Result<Call> {
    Ok(Call {
        id: row.take()?,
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
        quota: row.take::<Option<_>>()?.map(|Json(quota)| quota).unwrap_or_default(),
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
    })
}

/// Reads the five columns from `input` to `output`.
pub(crate) fn read_usage(row: &mut Row) -> Result<Option<Usage>> {
    let (input, cache_read): (Option<u64>, _) = (row.take()?, row.take()?);
    let (cache_write, cache_write_long, output) = (row.or_default()?, row.or_default()?, row.or_default()?);
    Ok(input.map(|input| Usage { input, cache_read, cache_write, cache_write_long, output }))
}

/// Reads the seven `break_` columns.
pub(crate) fn read_break(row: &mut Row) -> Result<Option<Break>> {
    let cause: Option<String> = row.take()?;
    let (by, place, diff, advice) = (row.or_default()?, row.or_default()?, row.or_default()?, row.or_default()?);
    let (tokens, usd) = (row.or_default()?, row.take()?);
    Ok(cause.map(|cause| Break { cause, by, place, diff, advice, tokens, usd }))
}

/// The columns of a call's row that the store fills in.
pub(crate) struct Filing<'a> {
    pub project: &'a str,
    pub request: Option<u64>,
    pub serial: i64,
}

/// The time in microseconds, never the same twice.
pub(crate) fn next_serial() -> i64 {
    static LAST: AtomicI64 = AtomicI64::new(0);
    LAST.fetch_max(jiff::Timestamp::now().as_microsecond(), Ordering::Relaxed);
    LAST.fetch_add(1, Ordering::Relaxed)
}

/// Adds the calls that are not stored yet, with their sums, after `inserts`. Returns how many those calls were.
pub(crate) fn add(db: &mut Db, tenant: &str, mut inserts: Vec<Insert>, calls: &[(&Call, Filing)]) -> Result<u64> {
    let into = concat!("calls (tenant, ", call_columns!(), ", project, request, serial)");
    let mut insert = Insert::new(into, "ON CONFLICT DO NOTHING RETURNING id");
    calls.iter().for_each(|(call, filing)| add_row(&mut insert, tenant, call, filing));
    inserts.push(insert);
    let mut new: HashSet<CallId> = db.insert(&inserts)?.iter_mut().map(Row::take).collect::<Result<_>>()?;
    let (added, mut rollup) = (new.len() as u64, Rollup::default());
    for (call, filing) in calls.iter().filter(|(call, _)| new.remove(&call.id)) {
        rollup.count(call, filing.project);
    }
    rollup.store(db, tenant).map(|()| added)
}

fn add_row(insert: &mut Insert, tenant: &str, call: &Call, filing: &Filing) {
    let (usage, broke) = (call.usage.as_ref(), call.cache_break.as_ref());
    #[rustfmt::skip]
    insert.add(params![
        tenant, call.id, call.conversation, call.at, call.purpose, call.api, call.upstream, call.model,
        call.service_tier, call.harness, call.machine, call.run, call.subscription,
        (!call.quota.is_empty()).then_some(Json(&call.quota)), call.status, call.stop,
        usage.map(|u| u.input), usage.and_then(|u| u.cache_read), usage.map(|u| u.cache_write),
        usage.map(|u| u.cache_write_long), usage.map(|u| u.output),
        call.estimated, call.usd, Json(&call.direct), call.direct_usd, call.keep_warm_saved_usd,
        call.keep_warm_forgone_usd, call.history_tokens, call.window, call.first_byte_ms, call.duration_ms,
        call.added_ms, call.view, call.extras, call.spilled, call.cut, call.decision,
        broke.map(|b| &b.cause), broke.map(|b| &b.by), broke.map(|b| &b.place), broke.map(|b| &b.diff),
        broke.map(|b| &b.advice), broke.map(|b| b.tokens), broke.and_then(|b| b.usd),
        filing.project, filing.request, filing.serial,
    ]);
}

impl Tenant {
    pub fn call(&self, id: CallId) -> Result<Option<Call>> {
        let select = concat!("SELECT ", call_columns!(), " FROM calls WHERE tenant = ?1 AND id = ?2");
        self.read(|db| db.row(select, params![self.name(), id], read))
    }

    /// The models of calls whose tokens are known, but not their price.
    pub fn unpriced_models(&self) -> Result<Vec<String>> {
        let select = "SELECT DISTINCT model FROM calls WHERE tenant = ?1 AND usd IS NULL AND input IS NOT NULL
                      ORDER BY model";
        self.read(|db| db.column(select, params![self.name()]))
    }

    /// Gives a model's unpriced calls the `usd` and `direct_usd` that `price` returns, and their breaks the
    /// price that follows. Returns how many calls got a price.
    pub fn reprice(&self, model: &str, price: impl Fn(&Call) -> (Option<f64>, Option<f64>)) -> Result<u64> {
        let select = concat!(
            "SELECT ",
            call_columns!(),
            ", project FROM calls WHERE tenant = ?1 AND model = ?2 AND usd IS NULL AND input IS NOT NULL AND id > ?3
             ORDER BY id LIMIT 200"
        );
        let (mut after, mut priced) = (CallId(i64::MIN.cast_unsigned()), 0);
        loop {
            let with_project = |row: &mut Row| Ok((read(row)?, row.take::<String>()?));
            let calls = self.read(|db| db.rows(select, params![self.name(), model, after], with_project))?;
            let Some((last, _)) = calls.last() else { return Ok(priced) };
            after = last.id;
            priced += self.transaction(Intent::Background, |db| self.set_prices(db, &calls, &price))?;
        }
    }

    fn set_prices(
        &self,
        db: &mut Db,
        calls: &[(Call, String)],
        price: impl Fn(&Call) -> (Option<f64>, Option<f64>),
    ) -> Result<u64> {
        let update =
            "UPDATE calls SET usd = ?3, direct_usd = ?4, break_usd = ?5 WHERE tenant = ?1 AND id = ?2 AND usd IS NULL";
        let (mut rollup, mut priced) = (Rollup::default(), 0);
        for (call, project) in calls {
            let (Some(usd), direct_usd) = price(call) else { continue };
            let break_usd = unbroken(call).and_then(|unbroken| Some(usd - price(&unbroken).0?));
            if db.execute(update, params![self.name(), call.id, usd, direct_usd, break_usd])? > 0 {
                rollup.reprice(call, project, usd, direct_usd, break_usd);
                priced += 1;
            }
        }
        rollup.store(db, self.name())?;
        Ok(priced)
    }
}

/// The call as it would have been without its break, which has those tokens read from the cache.
fn unbroken(call: &Call) -> Option<Call> {
    let (mut usage, lost) = (call.usage?, call.cache_break.as_ref()?.tokens);
    let mut left = lost;
    for paid in [&mut usage.cache_write_long, &mut usage.cache_write, &mut usage.input] {
        let moved = left.min(*paid);
        (*paid, left) = (*paid - moved, left - moved);
    }
    usage.cache_read = Some(usage.read().saturating_add(lost - left));
    Some(Call { usage: Some(usage), ..call.clone() })
}
