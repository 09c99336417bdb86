//! Finds the ledger rows that a log's calls already have.

use std::collections::HashMap;

use longhaul_harnesses::logs::{Log, PaidCall};
use longhaul_providers::Seconds;
use longhaul_store::{LedgerStatus, ProxiedCall, Result, Tenant};

/// How far a harness's clock may be from the proxy's.
const CLOCK_SLACK: Seconds = 120.0;
/// Two jobs may run alike, each in its own session. A fork's copy differs in its session too, but not in its time.
const SLACK_ACROSS_SESSIONS: Seconds = 2.0;
/// No call takes longer.
const LONGEST_CALL: Seconds = 3600.0;

pub struct Twin {
    pub counted: LedgerStatus,
    /// It has only now been found to have gone through the proxy.
    pub is_new: bool,
}

/// For each of the log's calls. What it finds among the proxy's own rows is noted there, for the sake of later copies.
pub fn find(tenant: &Tenant, log: &Log) -> Result<Vec<Option<Twin>>> {
    let keys = log
        .calls
        .iter()
        .flat_map(|call| [call.key, call.ledger_key()]);
    let known = tenant.ledger_statuses(&Vec::from_iter(keys))?;
    let of_call = |call: &PaidCall| known.get(&call.key).or(known.get(&call.ledger_key()));
    let mut twins: Vec<Option<Twin>> = log
        .calls
        .iter()
        .map(|call| {
            of_call(call).map(|&counted| Twin {
                counted,
                is_new: false,
            })
        })
        .collect();

    let times = || {
        log.calls
            .iter()
            .zip(&twins)
            .filter(|(_, twin)| twin.is_none())
            .map(|(call, _)| call.at)
    };
    let Some((first, last)) = times().reduce(f64::min).zip(times().reduce(f64::max)) else {
        return Ok(twins);
    };
    let mut by_prompt: HashMap<(u64, u64), Vec<ProxiedCall>> = HashMap::new();
    for row in tenant.proxied_calls(
        first - LONGEST_CALL..last + CLOCK_SLACK,
        log.session.as_deref(),
    )? {
        by_prompt
            .entry((row.usage.prompt(), row.usage.read()))
            .or_default()
            .push(row);
    }
    let mut found = Vec::new();
    for (call, twin) in log
        .calls
        .iter()
        .zip(&mut twins)
        .filter(|(_, twin)| twin.is_none())
    {
        let Some(usage) = call.billed.usage else {
            continue;
        };
        let Some(rows) = by_prompt.get_mut(&(usage.prompt(), usage.read())) else {
            continue;
        };
        let fitting = rows
            .iter()
            .enumerate()
            .filter_map(|(place, row)| Some((place, distance(log, call, row)?)));
        if let Some((place, _)) = fitting.min_by(|(_, a), (_, b)| a.total_cmp(b)) {
            let ProxiedCall { id, counted, .. } = rows.swap_remove(place);
            found.push((id, call.key));
            *twin = Some(Twin {
                counted,
                is_new: true,
            });
        }
    }
    tenant.note_logged(&found)?;
    Ok(twins)
}

/// How far apart in time the two are, if a row with the same prompt can be this call's.
fn distance(log: &Log, call: &PaidCall, row: &ProxiedCall) -> Option<Seconds> {
    let output = call.billed.usage?.output;
    let fits = row.estimated
        || output == row.usage.output
        || call.billed.is_partial && output < row.usage.output;
    let slack = match (&log.session, &row.session) {
        (Some(ours), Some(its)) if ours == its => Seconds::INFINITY,
        (Some(_), Some(_)) => SLACK_ACROSS_SESSIONS,
        _ => CLOCK_SLACK,
    };
    let apart = (row.during.start - call.at)
        .max(call.at - row.during.end)
        .max(0.0);
    (fits && apart <= slack).then_some(apart)
}
