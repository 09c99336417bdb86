//! The first reading of the logs, which finds the calls that forks have copied from older logs.

use std::collections::HashSet;

use anyhow::Context;
use longhaul_harnesses::logs::{Log, LogSource, LogTranscript};
use longhaul_providers::Seconds;

/// What the first reading keeps of a log.
pub struct LogIndex<'a> {
    pub source: &'a LogSource,
    /// The key of each paid call, and the index of its reply in the transcript if it has one.
    calls: Vec<(u64, Option<usize>)>,
    started_at: Seconds,
    ended_at: Seconds,
    /// The index of the last reply that it inherits from an older log.
    inherited: usize,
    /// The keys of the calls that an older log has too.
    pub copied: HashSet<u64>,
    /// The whole log, if its source cannot be read again.
    content: Option<(Log, LogTranscript)>,
}

impl LogIndex<'_> {
    /// `None` if the source is no log.
    pub fn of(source: &LogSource) -> anyhow::Result<Option<LogIndex<'_>>> {
        let Some((log, transcript)) = source.read_whole()? else {
            return Ok(None);
        };
        Ok(Some(LogIndex {
            source,
            calls: log.calls.iter().map(|call| (call.key, call.step)).collect(),
            started_at: transcript.events.first().map_or(0.0, |(at, _)| *at),
            ended_at: transcript.events.last().map_or(0.0, |(at, _)| *at),
            inherited: 0,
            copied: HashSet::new(),
            content: (!source.can_be_read_again()).then_some((log, transcript)),
        }))
    }

    /// How many steps are to be played.
    pub fn steps(&self) -> u64 {
        let own = self
            .calls
            .iter()
            .filter(|(_, step)| *step > Some(self.inherited));
        own.count() as u64
    }

    /// Reads the log for the second time.
    pub fn read(&self) -> anyhow::Result<(Log, LogTranscript)> {
        let (log, mut transcript) = match &self.content {
            Some(content) => content.clone(),
            None => self.source.read_whole()?.context("it is no longer a log")?,
        };
        transcript.inherited = self.inherited;
        Ok((log, transcript))
    }

    /// Notes which of its calls are among those `seen` before, and adds the others to them.
    fn note_copies(&mut self, seen: &mut HashSet<u64>) {
        for &(key, _) in &self.calls {
            if !seen.insert(key) {
                self.copied.insert(key);
            }
        }
        for (key, step) in &self.calls {
            let Some(step) = step else { continue };
            if !self.copied.contains(key) {
                break;
            }
            self.inherited = *step;
        }
    }
}

/// Gives each call that several logs share to the oldest of them, and drops logs that have none of their own.
pub fn assign_shared_calls(logs: &mut Vec<LogIndex>) {
    logs.sort_by(|a, b| {
        a.started_at
            .total_cmp(&b.started_at)
            .then(a.ended_at.total_cmp(&b.ended_at))
    });
    let mut seen = HashSet::new();
    for log in logs.iter_mut() {
        log.note_copies(&mut seen);
    }
    logs.retain(|log| log.copied.len() < log.calls.len());
}
