//! Brings the harnesses' own logs into the store.
//!
//! Logs are read on several threads, and stored by one, oldest first, so that a call that a fork has copied belongs to
//! the log that made it.

mod breaks;
mod buffer;
mod context;
mod log_import;
mod matching;
mod report;
mod writer;

use std::sync::mpsc;
use std::thread;

use indicatif::ProgressBar;
use longhaul_config::Config;
use longhaul_engine::Models;
use longhaul_harnesses::logs::{LogSource, LogSources, Logins, Skipped};
use longhaul_providers::{Seconds, hash};
use longhaul_store::Tenant;

use buffer::BufferedLog;
use context::ImportContext;
use log_import::LogImport;
pub use report::{HarnessTotals, ImportReport};

/// More readers would only wait for the store, each with a log in memory.
const MOST_READERS: usize = 4;

pub struct Importer<'a> {
    pub config: &'a Config,
    pub models: &'a Models,
    pub tenant: &'a Tenant,
    pub machine: &'a str,
    pub logins: Logins,
    pub now: Seconds,
}

/// Records in the store that this version of a log has been imported. Neither field reveals the log's path.
struct ImportMark {
    key: String,
    version: String,
}

/// A log that is new, or has changed since it was imported.
struct PendingLog<'a> {
    source: &'a LogSource,
    age: (Seconds, Seconds),
    mark: Option<ImportMark>,
}

impl Importer<'_> {
    /// Fails only where the store does. What has been stored by then stays, and a second run goes on from there.
    pub fn run(&self, sources: LogSources, progress: &ProgressBar) -> anyhow::Result<ImportReport> {
        let LogSources { found, skipped } = sources;
        let pending = self.pending(&found)?;
        let mut report = ImportReport {
            skipped,
            unchanged_files: (found.len() - pending.len()) as u64,
            ..ImportReport::default()
        };
        progress.set_length(pending.iter().map(|log| log.source.size()).sum());

        let cores = thread::available_parallelism().map_or(1, usize::from);
        let readers = cores.min(MOST_READERS);
        thread::scope(|scope| {
            // The readers take the logs in turn, so asking them in turn keeps the order.
            let mut receivers = Vec::new();
            for first in 0..readers {
                let (sender, receiver) = mpsc::sync_channel(0);
                let own_logs = pending.iter().skip(first).step_by(readers);
                scope.spawn(move || {
                    for log in own_logs {
                        let content = BufferedLog::read(log.source, self.config);
                        if sender.send(content).is_err() {
                            break;
                        }
                    }
                });
                receivers.push(receiver);
            }
            for (log, receiver) in pending.iter().zip(receivers.iter().cycle()) {
                match receiver.recv()? {
                    Ok(content) => self.store(log, content, &mut report)?,
                    Err(error) => report.skipped.push(Skipped {
                        name: log.source.name(),
                        why: format!("{error:#}"),
                    }),
                }
                progress.inc(log.source.size());
            }
            anyhow::Ok(())
        })?;
        Ok(report)
    }

    /// The logs that have to be read, oldest first.
    fn pending<'s>(&self, sources: &'s [LogSource]) -> anyhow::Result<Vec<PendingLog<'s>>> {
        let mut pending = Vec::new();
        for source in sources {
            let mark = self.mark(source);
            if let Some(mark) = &mark
                && self.tenant.fact(&mark.key)?.as_ref() == Some(&mark.version)
            {
                continue;
            }
            pending.push(PendingLog {
                source,
                age: source.age(),
                mark,
            });
        }
        pending.sort_by(|a, b| {
            a.age
                .0
                .total_cmp(&b.age.0)
                .then(a.age.1.total_cmp(&b.age.1))
        });
        Ok(pending)
    }

    /// Stores a log, and marks it as imported unless a reply is still coming. `content` is `None` for a file that is no log.
    fn store(
        &self,
        log: &PendingLog,
        content: Option<BufferedLog>,
        report: &mut ImportReport,
    ) -> anyhow::Result<()> {
        let context = ImportContext {
            models: self.models,
            tenant: self.tenant,
            machine: self.machine,
            logins: &self.logins,
            now: self.now,
        };
        let is_done = match content {
            Some(content) => LogImport::new(context, log.source, content)?.store(report)?,
            None => true,
        };
        if is_done && let Some(mark) = &log.mark {
            self.tenant.set_fact(&mark.key, &mark.version)?;
        }
        Ok(())
    }

    /// The mark includes longhaul's version, since a later release may read more of the same log.
    fn mark(&self, source: &LogSource) -> Option<ImportMark> {
        let (name, version) = source.version()?;
        let key = format!("imported/{:016x}", hash(format!("{} {name}", self.machine)));
        Some(ImportMark {
            key,
            version: format!("{} {version}", env!("CARGO_PKG_VERSION")),
        })
    }
}
