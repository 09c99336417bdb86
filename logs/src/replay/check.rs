//! Compares the simulated direct run with the usage in its log, and says why the two may differ.

use std::collections::BTreeSet;

use longhaul_harnesses::logs::{Log, LogTranscript, ReadErrors};
use longhaul_providers::Usage;
use longhaul_strategies::words::{counted, dollars, percent};
use serde::Serialize;

use super::calibration::{Calibration, LoggedCall, visible_bytes};
use super::{Outcome, Setup};

/// A direct run that is further than this from the recorded cost is flagged.
const TOLERANCE: f64 = 0.05;
/// No model spends more bytes on a token of its own output.
const MOST_BYTES_PER_TOKEN: f64 = 8.0;

/// The usage that a log holds, at the prices that the replay uses.
#[derive(Clone, Copy)]
pub struct RecordedUsage {
    pub usd: Option<f64>,
    pub prompt_tokens: u64,
}

/// Paid calls that are not played, since they are not steps on the way to the newest reply.
#[derive(Clone, Copy, Default, Serialize)]
pub struct LeftOut {
    pub calls: u64,
    /// The cost of those that have a price.
    pub usd: f64,
}

impl LeftOut {
    pub fn in_words(self) -> Option<String> {
        (self.calls > 0).then(|| {
            let calls = counted(self.calls, "paid call");
            let usd = dollars(self.usd);
            format!("not played: {calls} ({usd}) off the newest branch or beside the agent's steps")
        })
    }
}

pub struct LogCheck<'a> {
    pub log: &'a Log,
    pub transcript: &'a LogTranscript,
    pub setup: &'a Setup,
    pub calibration: &'a Calibration,
}

impl LogCheck<'_> {
    /// The logged usage of each played call, with its cost if it has a price.
    fn usages(&self) -> impl Iterator<Item = (Usage, Option<f64>)> {
        let played = self
            .calibration
            .calls
            .range(self.transcript.inherited + 1..)
            .map(|(_, call)| call);
        played.map(|LoggedCall { usage, pricing, .. }| {
            let usd = pricing
                .prices
                .or(self.setup.model.prices)
                .map(|prices| prices.usd(usage, pricing.service_tier.as_deref()));
            (*usage, usd.map(|usd| usd + pricing.surcharge_usd))
        })
    }

    fn steps_without_usage(&self) -> usize {
        self.transcript.steps().count() - self.usages().count()
    }

    /// `None` where the log lacks many calls' usage, so that nothing can be checked against it.
    pub fn recorded(&self) -> Option<RecordedUsage> {
        (self.steps_without_usage() * 10 <= self.transcript.steps().count()).then(|| {
            RecordedUsage {
                usd: self.usages().map(|(_, usd)| usd).sum(),
                prompt_tokens: self.usages().map(|(usage, _)| usage.prompt()).sum(),
            }
        })
    }

    /// Where the direct run is far from the recorded cost: by how much, and why.
    pub fn mismatch(&self, direct: &Outcome) -> Option<String> {
        let recorded_usd = self.recorded()?.usd.filter(|usd| *usd > 0.0)?;
        let error = direct.usd / recorded_usd - 1.0;
        if error.abs() <= TOLERANCE {
            return None;
        }
        let mut reasons = Vec::new();
        let compactions = self.calibration.compactions();
        if compactions > 0 {
            reasons.push(format!(
                "the log omits the cost of the harness's own compactions ({compactions})"
            ));
        }
        let lacking = self.steps_without_usage();
        if lacking > 0 {
            reasons.push(format!("the log has no usage for {lacking} of its calls"));
        }
        if reasons.is_empty() {
            reasons.push("the log's prompt sizes do not follow from its messages".to_owned());
        }
        let side = if error > 0.0 { "above" } else { "below" };
        Some(format!(
            "the direct run is {} {side} the recorded cost, since {}",
            percent(error.abs()),
            reasons.join(", and ")
        ))
    }

    /// What else limits the trust in this log's figures.
    pub fn doubts(&self, left_out: LeftOut) -> Vec<String> {
        let transcript = self.transcript;
        let mut doubts = Vec::new();
        if transcript.model.is_empty() {
            let model = &self.setup.name;
            doubts.push(format!(
                "it names no model, and was played as {model}; --model names another"
            ));
        }
        if transcript.steps().flatten().next().is_none() {
            doubts.push("it has no usage, so its sizes are estimated".to_owned());
        }
        let times: BTreeSet<u64> = transcript.events.iter().map(|(at, _)| *at as u64).collect();
        if times.len() == 1 && transcript.steps().count() > 2 {
            doubts.push("it has no times, so it was played without pauses".to_owned());
        }
        if self.has_too_few_output_tokens() {
            let doubt = "its harness logged too few output tokens, so every run really costs more and the share saved is less";
            doubts.push(doubt.to_owned());
        }
        doubts.extend(left_out.in_words());
        if let Some(kinds) = ReadErrors::kinds_in_words(&self.log.flaws.passed_over) {
            doubts.push(format!("content that was not read: {kinds}"));
        }
        doubts.extend(self.log.flaws.named.iter().cloned());
        doubts
    }

    /// Whether the replies hold more text than their logged output tokens could.
    fn has_too_few_output_tokens(&self) -> bool {
        let events = &self.transcript.events;
        let played = self
            .calibration
            .calls
            .range(self.transcript.inherited + 1..);
        let bytes: usize = played
            .map(|(index, _)| visible_bytes(&events[*index].1))
            .sum();
        let tokens: u64 = self.usages().map(|(usage, _)| usage.output).sum();
        bytes as f64 > tokens as f64 * MOST_BYTES_PER_TOKEN + 1000.0
    }
}
