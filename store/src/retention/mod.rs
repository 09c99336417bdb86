//! Retention: which conversations have been idle for too long, and their removal.

mod clock;
mod erase;
mod needed;

use longhaul_providers::Seconds;

pub(crate) use clock::SWEEP_TIMES;

use crate::sql::Intent;
use crate::{ConversationId, Result, Tenant};

/// What goes once it is older than the period.
const OUTDATED: [&str; 2] = [
    "DELETE FROM notices WHERE tenant = $1 AND at < $2 AND NOT EXISTS
         (SELECT 1 FROM conversations c WHERE c.tenant = $1 AND c.id = notices.conversation AND c.erased = 0)",
    "DELETE FROM file_changes WHERE tenant = $1 AND at < $2",
];

#[derive(Clone, Copy, Debug)]
pub struct Sweep {
    pub now: Seconds,
    /// What the clock showed a while ago. A store that was never swept has nothing else to go by.
    pub earlier: Seconds,
    /// How far the clock must go on from a time before that time is believed.
    pub proof: Seconds,
    /// How long an idle conversation is kept. `None` keeps it for good.
    pub period: Option<Seconds>,
}

impl Tenant {
    /// The store's hourly upkeep, which does nothing if any process has begun it within the hour. It updates the search
    /// index, and removes the idle conversations that none in use descends from or names. Returns how many those were.
    /// [`Tenant::tidy_files`] removes their files.
    pub fn sweep(&self, sweep: Sweep) -> Result<u64> {
        let Some(times) = self.record_sweep(sweep)? else {
            return Ok(0);
        };
        self.date_conversations(times.latest_proven)?;
        self.finish_erasing()?;
        self.update_index()?;
        let Some(proven) = times.proven(sweep) else {
            return Ok(0);
        };
        self.delete_before(
            "DELETE FROM claims WHERE tenant = $1 AND until < $2",
            proven,
        )?;
        let Some(period) = sweep.period else {
            return Ok(0);
        };
        self.expire(proven - period)
    }

    /// Dates what was used or copied in since the last sweep. That was not before `earliest`, whatever its clock said.
    fn date_conversations(&self, earliest: Seconds) -> Result<()> {
        let select =
            "SELECT id FROM conversations WHERE tenant = $1 AND erased = 0 AND kept_from IS NULL";
        let update = "UPDATE conversations SET kept_from = CASE WHEN active_at > $3 THEN active_at ELSE $3 END
                      WHERE tenant = $1 AND id = $2";
        // One at a time, since other writers lock conversations in an order of their own.
        for id in self.read(|db| db.column::<ConversationId>(select, params![self.name()]))? {
            self.transaction(Intent::Background, |db| {
                db.execute(update, params![self.name(), id, earliest])
            })?;
        }
        Ok(())
    }

    fn expire(&self, idle_before: Seconds) -> Result<u64> {
        OUTDATED
            .iter()
            .try_for_each(|delete| self.delete_before(delete, idle_before))?;
        let select =
            "SELECT id FROM conversations WHERE tenant = $1 AND erased = 0 AND kept_from < $2";
        let idle = self.read(|db| db.column(select, params![self.name(), idle_before]))?;
        let mut removed = 0;
        for id in self.unneeded(idle.into_iter().collect())? {
            removed += u64::from(self.erase(id, idle_before)?);
        }
        Ok(removed)
    }

    fn delete_before(&self, delete: &str, time: Seconds) -> Result<()> {
        self.transaction(Intent::Background, |db| {
            db.execute(delete, params![self.name(), time])
        })
        .map(drop)
    }
}
