//! The time that retention goes by. A clock may be wrong, so a time counts only once the clock has gone on from it.

use longhaul_providers::Seconds;
use serde::{Deserialize, Serialize};

use super::Sweep;
use crate::sql::{Intent, Json};
use crate::{Result, Tenant};

/// The key of the fact that holds the [`SweepTimes`].
pub(crate) const SWEEP_TIMES: &str = "retention/clock";
const SWEEP_INTERVAL: Seconds = 3600.0;

#[derive(Serialize, Deserialize)]
pub(super) struct SweepTimes {
    /// The times of the sweeps, in order, from the newest that is proven.
    times: Vec<Seconds>,
    /// It stays when the clock goes back.
    pub latest_proven: Seconds,
}

impl SweepTimes {
    pub fn proven(&self, sweep: Sweep) -> Option<Seconds> {
        self.times
            .iter()
            .copied()
            .rfind(|time| *time <= sweep.now - sweep.proof)
    }

    fn add(&mut self, sweep: Sweep) {
        self.times.retain(|time| *time < sweep.now);
        self.times.push(sweep.now);
        if let Some(proven) = self.proven(sweep) {
            self.times.retain(|time| *time >= proven);
            self.latest_proven = self.latest_proven.max(proven);
        }
    }
}

impl Tenant {
    /// `None` if no sweep is due, or another process has just begun it.
    pub(super) fn record_sweep(&self, sweep: Sweep) -> Result<Option<SweepTimes>> {
        let stored = self.fact(SWEEP_TIMES)?.unwrap_or_default();
        let first = SweepTimes {
            times: Vec::new(),
            latest_proven: sweep.earlier,
        };
        let mut sweeps = serde_json::from_str(&stored).unwrap_or(first);
        if sweeps
            .times
            .last()
            .is_some_and(|last| (sweep.now - last).abs() < SWEEP_INTERVAL)
        {
            return Ok(None);
        }
        sweeps.add(sweep);
        let swap = "INSERT INTO facts (tenant, key, value) VALUES ($1, $2, $3)
                    ON CONFLICT (tenant, key) DO UPDATE SET value = $3 WHERE facts.value = $4";
        let changed = self.transaction(Intent::Background, |db| {
            db.execute(
                swap,
                params![self.name(), *SWEEP_TIMES, Json(&sweeps), stored],
            )
        })?;
        Ok((changed > 0).then_some(sweeps))
    }
}
