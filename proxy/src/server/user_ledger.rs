//! The user's own ledger and budget, for a scratch proxy whose calls cost real money.

use anyhow::{Context, bail};
use longhaul_config::Config;
use longhaul_providers::{Seconds, Usd};
use longhaul_reports::dates::{local, midnight};
use longhaul_store::{Access, Call, Purpose, Record, Spend, Split, Store, StoreError, Tenant};
use longhaul_strategies::words::dollars;

pub struct UserLedger {
    tenant: Tenant,
    default_daily_usd: Option<f64>,
}

impl UserLedger {
    /// Makes the store if there is none yet.
    pub fn open(config: &Config) -> anyhow::Result<UserLedger> {
        let open = |access| Store::open(&config.data_dir, config.store.as_deref(), access);
        let store = match open(Access::Command) {
            // Hold the folder's lock only to create the store, since a proxy may start meanwhile and need it.
            Err(StoreError::Missing(_)) => open(Access::Serve)
                .map(drop)
                .and_then(|()| open(Access::Command)),
            opened => opened,
        };
        let tenant = store
            .and_then(|store| store.tenant(&config.tenant))
            .context("the calls could not be recorded")?;
        Ok(UserLedger {
            tenant,
            default_daily_usd: config.budget.daily_usd,
        })
    }

    /// Fails once the day's budget is spent.
    pub fn check_budget(&self, now: Seconds) -> anyhow::Result<()> {
        let Some(limit) = self.tenant.daily_budget()?.or(self.default_daily_usd) else {
            return Ok(());
        };
        let today = Spend::Since(midnight(local(now).date()));
        if self.tenant.spent(today)? >= Usd::from(limit) {
            bail!(
                "today's budget of {} is spent, so calls are stopped; raise budget.daily_usd, or the tenant's own",
                dollars(limit)
            );
        }
        Ok(())
    }

    /// Records calls as longhaul's own, with nothing of what was said. One that is there already stays as it is.
    pub fn record(&self, calls: impl Iterator<Item = Call>) -> anyhow::Result<()> {
        let to_record = |mut call: Call| {
            call.basis.direct_at_most.clear();
            let check = Call {
                conversation: None,
                purpose: Purpose::Check,
                harness: "longhaul".to_owned(),
                split: Split::default(),
                direct: Vec::new(),
                direct_usd: Some(Usd::ZERO),
                doubt_usd: Usd::ZERO,
                keep_warm_forgone_usd: Usd::ZERO,
                view: None,
                spilled: 0,
                cut: None,
                decision: None,
                cache_break: None,
                ..call
            };
            Record::Call(check.into(), None)
        };
        let records: Vec<_> = calls.map(to_record).collect();
        self.tenant
            .write(&records)
            .context("the calls could not be recorded")
    }
}
