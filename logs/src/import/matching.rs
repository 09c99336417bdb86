//! Finds the ledger rows that a log's calls already have.

use std::collections::HashMap;

use longhaul_harnesses::logs::{Log, PaidCall};
use longhaul_providers::Seconds;
use longhaul_store::{LedgerStatus, ProxiedCall, Result, Tenant};

/// How far a harness's clock may be from the proxy's.
const CLOCK_SLACK: Seconds = 120.0;
/// Two sessions may make equal calls, so across sessions only the same time shows that a call is a fork's copy.
const SLACK_ACROSS_SESSIONS: Seconds = 2.0;
/// No call takes longer.
const LONGEST_CALL: Seconds = 3600.0;

/// The ledger row that a logged call already has.
pub struct ExistingRow {
    pub status: LedgerStatus,
    /// This import is the first to find that the call went through the proxy.
    pub is_newly_matched: bool,
}

/// The row of each of the log's calls, if it has one.
pub fn existing_rows(tenant: &Tenant, log: &Log) -> Result<Vec<Option<ExistingRow>>> {
    let keys = log
        .calls
        .iter()
        .flat_map(|call| [call.key, call.ledger_key()]);
    let known = tenant.ledger_statuses(&Vec::from_iter(keys))?;
    let mut existing = Vec::new();
    for call in &log.calls {
        let status = known.get(&call.key).or(known.get(&call.ledger_key()));
        existing.push(status.map(|&status| ExistingRow {
            status,
            is_newly_matched: false,
        }));
    }
    match_proxied_calls(tenant, log, &mut existing)?;
    Ok(existing)
}

/// Looks for the remaining calls among those that went through the proxy, by their usage and their time. Each match is
/// noted in the store, so that later copies of the call are found by their key.
fn match_proxied_calls(
    tenant: &Tenant,
    log: &Log,
    existing: &mut [Option<ExistingRow>],
) -> Result<()> {
    let calls = log.calls.iter().zip(existing);
    let unmatched: Vec<_> = calls.filter(|(_, row)| row.is_none()).collect();
    if unmatched.is_empty() {
        return Ok(());
    }
    let times = unmatched.iter().map(|(call, _)| call.at);
    let from = times.clone().fold(Seconds::INFINITY, f64::min) - LONGEST_CALL;
    let to = times.fold(Seconds::NEG_INFINITY, f64::max) + CLOCK_SLACK;
    let mut by_prompt: HashMap<(u64, u64), Vec<ProxiedCall>> = HashMap::new();
    for row in tenant.proxied_calls(from..to, log.session.as_deref())? {
        let key = (row.usage.prompt(), row.usage.read());
        by_prompt.entry(key).or_default().push(row);
    }
    let mut matches = Vec::new();
    for (call, existing) in unmatched {
        let Some(usage) = call.billed.usage else {
            continue;
        };
        let Some(rows) = by_prompt.get_mut(&(usage.prompt(), usage.read())) else {
            continue;
        };
        let candidates = rows
            .iter()
            .enumerate()
            .filter_map(|(index, row)| Some((index, distance(log, call, row)?)));
        if let Some((index, _)) = candidates.min_by(|(_, a), (_, b)| a.total_cmp(b)) {
            let row = rows.swap_remove(index);
            matches.push((row.id, call.key));
            *existing = Some(ExistingRow {
                status: row.counted,
                is_newly_matched: true,
            });
        }
    }
    tenant.note_logged(&matches)?;
    Ok(())
}

/// How far apart in time the two are, if a row with the same prompt can be this call's.
fn distance(log: &Log, call: &PaidCall, row: &ProxiedCall) -> Option<Seconds> {
    let output = call.billed.usage?.output;
    let fits = row.estimated
        || output == row.usage.output
        || call.billed.is_partial && output < row.usage.output;
    let slack = match (&log.session, &row.session) {
        (Some(logged), Some(proxied)) if logged == proxied => Seconds::INFINITY,
        (Some(_), Some(_)) => SLACK_ACROSS_SESSIONS,
        _ => CLOCK_SLACK,
    };
    let apart = (row.during.start - call.at)
        .max(call.at - row.during.end)
        .max(0.0);
    (fits && apart <= slack).then_some(apart)
}
