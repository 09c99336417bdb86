//! Brings the harnesses' own logs into the store.
//!
//! Logs are read on several threads, and stored by one, oldest first, so that a call that a fork has copied belongs to
//! the log that made it.

mod breaks;
mod filing;
mod spool;
mod tally;
mod twins;
mod writer;

use std::sync::mpsc;
use std::thread;

use indicatif::ProgressBar;
use longhaul_config::Config;
use longhaul_harnesses::logs::{LogSource, LogSources, Logins, Skipped};
use longhaul_providers::{Seconds, hash};
use longhaul_store::Tenant;

use filing::Filing;
use longhaul_engine::Models;
use spool::Spooled;
pub use tally::{Sum, Tally};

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

/// A fact in the store: that a log has been imported as it now is. Neither part gives its path away.
struct Receipt {
    key: String,
    version: String,
}

impl Importer<'_> {
    /// Fails only where the store does. What has been stored by then stays, and a second run goes on from there.
    pub fn run(
        &self,
        LogSources { found, skipped }: LogSources,
        progress: &ProgressBar,
    ) -> anyhow::Result<Tally> {
        let mut tally = Tally {
            skipped,
            ..Tally::default()
        };
        let mut changed = Vec::new();
        for source in &found {
            let receipt = self.receipt(source);
            match &receipt {
                Some(it) if self.tenant.fact(&it.key)?.as_ref() == Some(&it.version) => {
                    tally.unchanged_files += 1
                }
                _ => changed.push((source.age(), source, receipt)),
            }
        }
        changed.sort_by(|(a, ..), (b, ..)| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        progress.set_length(changed.iter().map(|(_, source, _)| source.size()).sum());

        let readers = thread::available_parallelism()
            .map_or(1, usize::from)
            .min(MOST_READERS);
        thread::scope(|scope| {
            let start_reader = |first| {
                let (sender, receiver) = mpsc::sync_channel(0);
                let sources = changed.iter().skip(first).step_by(readers);
                scope.spawn(move || {
                    let mut logs = sources.map(|(_, source, _)| Spooled::read(source, self.config));
                    logs.try_for_each(|log| sender.send(log).ok())
                });
                receiver
            };
            let receivers: Vec<_> = (0..readers).map(start_reader).collect();
            for ((_, source, receipt), receiver) in changed.iter().zip(receivers.iter().cycle()) {
                let is_done = match receiver.recv()? {
                    Ok(Some(log)) => Filing::new(self, source, log)?.store(&mut tally)?,
                    Ok(None) => true,
                    Err(error) => {
                        tally.skipped.push(Skipped {
                            name: source.name(),
                            why: format!("{error:#}"),
                        });
                        false
                    }
                };
                if is_done && let Some(Receipt { key, version }) = receipt {
                    self.tenant.set_fact(key, version)?;
                }
                progress.inc(source.size());
            }
            anyhow::Ok(())
        })?;
        Ok(tally)
    }

    /// A later release may read more of the same log.
    fn receipt(&self, source: &LogSource) -> Option<Receipt> {
        let (name, version) = source.version()?;
        let key = format!("imported/{:016x}", hash(format!("{} {name}", self.machine)));
        Some(Receipt {
            key,
            version: format!("{} {version}", env!("CARGO_PKG_VERSION")),
        })
    }
}
