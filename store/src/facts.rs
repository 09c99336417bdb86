//! Small things that replicas tell each other, such as what they have learned.

use crate::ids::next_serial;
use crate::sql::{Intent, next_version};
use crate::{Result, Tenant};

const DAILY_BUDGET: &str = "budget/daily_usd";

impl Tenant {
    /// In dollars. It takes the place of the one in the settings.
    pub fn daily_budget(&self) -> Result<Option<f64>> {
        Ok(self.fact(DAILY_BUDGET)?.and_then(|usd| usd.parse().ok()))
    }

    pub fn set_daily_budget(&self, usd: Option<f64>) -> Result<()> {
        self.set_fact(
            DAILY_BUDGET,
            &usd.map(|usd| usd.to_string()).unwrap_or_default(),
        )
    }

    pub fn fact(&self, key: &str) -> Result<Option<String>> {
        self.read_urgently(|db| {
            db.value(
                "SELECT value FROM facts WHERE tenant = $1 AND key = $2",
                params![self.name(), key],
            )
        })
    }

    pub fn set_fact(&self, key: &str, value: &str) -> Result<()> {
        let upsert = format!(
            "INSERT INTO facts (tenant, key, value, version) VALUES ($1, $2, $3, $4)
             ON CONFLICT (tenant, key) DO UPDATE SET value = $3, version = {}",
            next_version("facts.version", "$4")
        );
        self.transaction(Intent::Background, |db| {
            let value = self.forgotten_in(db)?.clean_text(value);
            db.execute(&upsert, params![self.name(), key, value, next_serial()])
                .map(drop)
        })
    }
}
