//! Leases, by which one process at a time does a piece of work.
//!
//! A process recognises its lease by the end time that it last set. A successor's lease always ends later, so a process
//! that has stalled can neither prolong nor release it.

use longhaul_providers::Seconds;

use crate::sql::Intent;
use crate::{Result, Tenant};

impl Tenant {
    /// Takes a lease on `key` that lasts `until`. False while anyone, the caller included, holds one.
    pub fn claim(&self, key: &str, now: Seconds, until: Seconds) -> Result<bool> {
        let upsert = "INSERT INTO claims (tenant, key, until) VALUES ($1, $2, $3)
                      ON CONFLICT (tenant, key) DO UPDATE SET until = $3 WHERE claims.until <= $4";
        let is_taken = self.transaction(Intent::Background, |db| {
            db.execute(upsert, params![self.name(), key, until, now])
        })? > 0;
        if is_taken {
            let mut ours = self.caches.leases.lock();
            ours.retain(|_, end| *end > now);
            ours.insert(self.lease(key), until);
        }
        Ok(is_taken)
    }

    pub fn is_claimed(&self, key: &str, now: Seconds) -> Result<bool> {
        let select = "SELECT 1 FROM claims WHERE tenant = $1 AND key = $2 AND until > $3";
        self.read_urgently(|db| Ok(!db.query(select, params![self.name(), key, now])?.is_empty()))
    }

    /// Moves the end of a lease, if it is still ours.
    pub fn prolong(&self, key: &str, until: Seconds) -> Result<()> {
        let Some(end) = self.caches.leases.lock().get(&self.lease(key)).copied() else {
            return Ok(());
        };
        let update = "UPDATE claims SET until = $3 WHERE tenant = $1 AND key = $2 AND until = $4";
        if self.transaction(Intent::Background, |db| {
            db.execute(update, params![self.name(), key, until, end])
        })? > 0
        {
            self.caches.leases.lock().insert(self.lease(key), until);
        }
        Ok(())
    }

    /// Ends a lease early, if it is still ours.
    pub fn release(&self, key: &str) -> Result<()> {
        let Some(end) = self.caches.leases.lock().remove(&self.lease(key)) else {
            return Ok(());
        };
        let delete = "DELETE FROM claims WHERE tenant = $1 AND key = $2 AND until = $3";
        self.transaction(Intent::Background, |db| {
            db.execute(delete, params![self.name(), key, end])
        })
        .map(drop)
    }

    fn lease(&self, key: &str) -> (String, String) {
        (self.name().to_owned(), key.to_owned())
    }
}
