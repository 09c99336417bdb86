//! What an import has done, as `--json` prints it.

use std::collections::{BTreeMap, BTreeSet};

use longhaul_harnesses::logs::{Log, Skipped};
use longhaul_providers::Usd;
use longhaul_store::Call;
use serde::Serialize;

/// How many of the flaws in the logs are described.
const NAMED_FLAWS: usize = 10;

#[derive(Default, Serialize)]
pub struct ImportReport {
    /// The logs that were read and hold calls.
    pub logs: u64,
    pub unchanged_files: u64,
    /// The calls that were added.
    pub rows: Vec<HarnessTotals>,
    /// The calls that the store already had, from an earlier import, or as the original of a fork's copy.
    pub known_calls: u64,
    /// The calls that turned out to have gone through the proxy.
    pub proxied_calls: u64,
    /// Replies that were still coming, and so wait for the next import.
    pub unfinished_calls: u64,
    /// Among those added: the calls of conversations that were forgotten, of which only the cost is kept.
    pub forgotten_calls: u64,
    pub calls_without_usage: u64,
    pub unpriced_models: BTreeSet<String>,
    pub unbilled_compactions: u64,
    pub damaged_lines: u64,
    /// The first few, each with its log, its line and its field.
    pub flaws: Vec<String>,
    /// How many of each kind of content were not read.
    pub passed_over: BTreeMap<String, u64>,
    pub skipped: Vec<Skipped>,
}

#[derive(Default, Serialize)]
pub struct HarnessTotals {
    pub harness: String,
    /// Its dollars are API-equivalent, not spend.
    pub subscription: bool,
    pub calls: u64,
    pub unpriced_calls: u64,
    pub prompt_tokens: u64,
    pub output_tokens: u64,
    pub breaks: u64,
    pub usd: Usd,
}

impl ImportReport {
    pub(super) fn add_log(&mut self, name: &str, log: &Log) {
        self.logs += 1;
        self.unbilled_compactions += log.unbilled_compactions;
        self.damaged_lines += log.flaws.records as u64;
        let room = NAMED_FLAWS - self.flaws.len();
        for flaw in log.flaws.named.iter().take(room) {
            self.flaws.push(format!("{name}: {flaw}"));
        }
        for (kind, count) in &log.flaws.passed_over {
            *self.passed_over.entry(kind.clone()).or_default() += count;
        }
    }

    pub(super) fn add_call(&mut self, call: &Call) {
        let usage = call.usage.unwrap_or_default();
        let sum = self.row_for(call);
        sum.calls += 1;
        sum.unpriced_calls += u64::from(call.usd.is_none());
        sum.prompt_tokens += usage.prompt();
        sum.output_tokens += usage.output;
        sum.breaks += u64::from(call.cache_break.is_some());
        sum.usd += call.usd.unwrap_or_default();
        if call.usage.is_none() {
            self.calls_without_usage += 1;
        } else if call.usd.is_none() {
            self.unpriced_models.insert(call.model.clone());
        }
    }

    /// The row for this call's harness and way of paying, which is added if there is none.
    fn row_for(&mut self, call: &Call) -> &mut HarnessTotals {
        let is_match = |row: &HarnessTotals| {
            row.harness == call.harness && row.subscription == call.subscription
        };
        let index = self
            .rows
            .iter()
            .position(is_match)
            .unwrap_or(self.rows.len());
        if index == self.rows.len() {
            self.rows.push(HarnessTotals {
                harness: call.harness.clone(),
                subscription: call.subscription,
                ..HarnessTotals::default()
            });
        }
        &mut self.rows[index]
    }
}
