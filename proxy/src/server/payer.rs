//! The user's own ledger and budget, for a rehearsal whose calls cost real money.

use anyhow::{Context, bail};
use longhaul_config::Config;
use longhaul_providers::{Seconds, Usd};
use longhaul_store::{Access, Call, Purpose, Record, Spend, Split, Store, StoreError, Tenant};
use longhaul_strategies::words::dollars;

use longhaul_reports::dates::{local, midnight};

pub struct Payer {
    tenant: Tenant,
    usual_daily_usd: Option<f64>,
}

impl Payer {
    /// Makes the store if there is none yet.
    pub fn open(config: &Config) -> anyhow::Result<Payer> {
        let open = |access| Store::open(&config.data_dir, config.store.as_deref(), access);
        let store = match open(Access::Command) {
            // Only the making needs the folder's lock, which a proxy that starts meanwhile must find free.
            Err(StoreError::Missing(_)) => open(Access::Serve)
                .map(drop)
                .and_then(|()| open(Access::Command)),
            opened => opened,
        };
        let tenant = store
            .and_then(|store| store.tenant(&config.tenant))
            .context("the calls could not be recorded")?;
        Ok(Payer {
            tenant,
            usual_daily_usd: config.budget.daily_usd,
        })
    }

    /// Fails once the day's budget is spent.
    pub fn admit(&self, now: Seconds) -> anyhow::Result<()> {
        let Some(limit) = self.tenant.daily_budget()?.or(self.usual_daily_usd) else {
            return Ok(());
        };
        if self
            .tenant
            .spent(Spend::Since(midnight(local(now).date())))?
            >= Usd::from(limit)
        {
            bail!(
                "today's budget of {} is spent, so calls are stopped; raise budget.daily_usd, or the tenant's own",
                dollars(limit)
            );
        }
        Ok(())
    }

    /// Records calls as longhaul's own, with nothing of what was said. One that is there already stays as it is.
    pub fn pay_for(&self, calls: impl Iterator<Item = Call>) -> anyhow::Result<()> {
        let record = |mut call: Call| {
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
        self.tenant
            .write(&calls.map(record).collect::<Vec<_>>())
            .context("the calls could not be recorded")
    }
}
