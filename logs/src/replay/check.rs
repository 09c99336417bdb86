//! The simulated direct run beside the usage in its log, and why the two may differ.

use std::collections::BTreeSet;

use longhaul_harnesses::logs::{Log, LogEvent, LogTranscript, ReadErrors};
use longhaul_providers::{Seconds, Usage};
use longhaul_strategies::words::{counted, dollars, percent};
use serde::Serialize;

use super::calibration::{Calibration, LoggedCall, bytes};
use super::{Outcome, Setup};

/// A direct run that is further than this from the recorded cost is flagged.
const TOLERANCE: f64 = 0.05;
/// No model spends more bytes on a token of its own output.
const MOST_BYTES_PER_TOKEN: f64 = 8.0;

/// The usage that a log holds, at the prices that the replay uses.
#[derive(Clone, Copy)]
pub struct Recorded {
    pub usd: Option<f64>,
    pub prompt_tokens: u64,
}

/// Paid calls that are not played, since they are not steps on the way to the newest reply.
#[derive(Clone, Copy, Default, Serialize)]
pub struct LeftOut {
    pub calls: u64,
    /// Of those that have a price.
    pub usd: f64,
}

impl LeftOut {
    pub fn in_words(self) -> Option<String> {
        (self.calls > 0).then(|| {
            let (calls, usd) = (counted(self.calls, "paid call"), dollars(self.usd));
            format!("not played: {calls} ({usd}) off the newest branch or beside the agent's steps")
        })
    }
}

pub struct Check<'a> {
    pub log: &'a Log,
    pub transcript: &'a LogTranscript,
    pub setup: &'a Setup,
    pub calibration: &'a Calibration,
}

impl Check<'_> {
    fn usages(&self) -> impl Iterator<Item = (Usage, Option<f64>)> {
        let played = self
            .calibration
            .calls
            .range(self.transcript.inherited + 1..)
            .map(|(_, call)| call);
        played.map(|LoggedCall { usage, tariff, .. }| {
            let usd = tariff
                .prices
                .or(self.setup.model.prices)
                .map(|it| it.usd(usage, tariff.service_tier.as_deref()));
            (*usage, usd.map(|usd| usd + tariff.surcharge_usd))
        })
    }

    fn steps_without_usage(&self) -> usize {
        self.transcript.steps().count() - self.usages().count()
    }

    /// `None` where the log lacks many calls' usage, and so is no yardstick.
    pub fn recorded(&self) -> Option<Recorded> {
        (self.steps_without_usage() * 10 <= self.transcript.steps().count()).then(|| Recorded {
            usd: self.usages().map(|(_, usd)| usd).sum(),
            prompt_tokens: self.usages().map(|(usage, _)| usage.prompt()).sum(),
        })
    }

    /// Where the direct run is far from the recorded cost: by how much, and why.
    pub fn mismatch(&self, direct: &Outcome) -> Option<String> {
        let off = direct.usd / self.recorded()?.usd.filter(|usd| *usd > 0.0)? - 1.0;
        let (compactions, lacking) = (self.calibration.compactions(), self.steps_without_usage());
        let reasons = [
            (compactions > 0).then(|| {
                format!("the log omits the cost of the harness's own compactions ({compactions})")
            }),
            (lacking > 0).then(|| format!("the log has no usage for {lacking} of its calls")),
        ];
        let why = reasons
            .into_iter()
            .flatten()
            .reduce(|all, reason| format!("{all}, and {reason}"));
        let why = why
            .unwrap_or_else(|| "the log's prompt sizes do not follow from its messages".to_owned());
        let side = if off > 0.0 { "above" } else { "below" };
        (off.abs() > TOLERANCE).then(|| {
            format!(
                "the direct run is {} {side} the recorded cost, since {why}",
                percent(off.abs())
            )
        })
    }

    /// What else limits the trust in this log's figures.
    pub fn doubts(&self, left_out: LeftOut) -> Vec<String> {
        let (transcript, model) = (self.transcript, &self.setup.name);
        let replies = transcript
            .events
            .iter()
            .enumerate()
            .filter(|(index, _)| self.calibration.calls.contains_key(index));
        let said: f64 = replies
            .filter(|(index, _)| *index > transcript.inherited)
            .map(|(_, (_, event))| bytes(event))
            .sum();
        let output: u64 = self.usages().map(|(usage, _)| usage.output).sum();
        let times: BTreeSet<u64> = transcript
            .events
            .iter()
            .map(|(at, _): &(Seconds, LogEvent)| *at as u64)
            .collect();
        let doubts = [
            (
                transcript.model.is_empty(),
                format!("it names no model, and was played as {model}; --model names another"),
            ),
            (transcript.steps().flatten().next().is_none(), "it has no usage, so its sizes are estimated".to_owned()),
            (
                times.len() == 1 && transcript.steps().count() > 2,
                "it has no times, so it was played without pauses".to_owned(),
            ),
            (
                said > output as f64 * MOST_BYTES_PER_TOKEN + 1000.0,
                "its harness logged too few output tokens, so every run really costs more and the share saved is less"
                    .to_owned(),
            ),
        ];
        let doubts = doubts
            .into_iter()
            .filter_map(|(applies, words)| applies.then_some(words));
        let unread = ReadErrors::kinds_in_words(&self.log.flaws.passed_over)
            .map(|kinds| format!("content that was not read: {kinds}"));
        doubts
            .chain(left_out.in_words())
            .chain(unread)
            .chain(self.log.flaws.named.iter().cloned())
            .collect()
    }
}
