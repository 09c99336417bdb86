//! Small things that replicas tell each other: what they learned, and what they are doing.

use longhaul_providers::Seconds;

use crate::sql::Intent;
use crate::{Result, Tenant};

const DAILY_BUDGET: &str = "budget/daily_usd";

impl Tenant {
    /// In dollars. It takes the place of the one in the settings.
    pub fn daily_budget(&self) -> Result<Option<f64>> {
        Ok(self.fact(DAILY_BUDGET)?.and_then(|usd| usd.parse().ok()))
    }

    pub fn set_daily_budget(&self, usd: Option<f64>) -> Result<()> {
        self.set_fact(DAILY_BUDGET, &usd.map(|usd| usd.to_string()).unwrap_or_default())
    }

    pub fn fact(&self, key: &str) -> Result<Option<String>> {
        self.database.read_urgently(|db| {
            db.value("SELECT value FROM facts WHERE tenant = ?1 AND key = ?2", params![self.name(), key])
        })
    }

    pub fn set_fact(&self, key: &str, value: &str) -> Result<()> {
        let upsert = "INSERT INTO facts (tenant, key, value) VALUES (?1, ?2, ?3)
                      ON CONFLICT (tenant, key) DO UPDATE SET value = ?3";
        self.transaction(Intent::Background, |db| db.execute(upsert, params![self.name(), key, value])).map(drop)
    }

    /// Takes a lease on `key` that lasts `until`. False while anyone, the caller included, holds one.
    pub fn claim(&self, key: &str, now: Seconds, until: Seconds) -> Result<bool> {
        let upsert = "INSERT INTO claims (tenant, key, until) VALUES (?1, ?2, ?3)
                      ON CONFLICT (tenant, key) DO UPDATE SET until = ?3 WHERE claims.until <= ?4";
        self.transaction(Intent::Background, |db| Ok(db.execute(upsert, params![self.name(), key, until, now])? > 0))
    }

    pub fn is_claimed(&self, key: &str, now: Seconds) -> Result<bool> {
        let select = "SELECT 1 FROM claims WHERE tenant = ?1 AND key = ?2 AND until > ?3";
        self.database.read_urgently(|db| Ok(!db.query(select, params![self.name(), key, now])?.is_empty()))
    }

    /// Moves the end of a lease, unless it has been released.
    pub fn prolong(&self, key: &str, until: Seconds) -> Result<()> {
        let update = "UPDATE claims SET until = ?3 WHERE tenant = ?1 AND key = ?2";
        self.transaction(Intent::Background, |db| db.execute(update, params![self.name(), key, until])).map(drop)
    }

    /// Ends a lease early.
    pub fn release(&self, key: &str) -> Result<()> {
        let delete = "DELETE FROM claims WHERE tenant = ?1 AND key = ?2";
        self.transaction(Intent::Background, |db| db.execute(delete, params![self.name(), key])).map(drop)
    }
}
