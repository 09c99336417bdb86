//! The server's handle to the store, which may fail and come back.

use std::collections::HashMap;
use std::sync::Arc;

use longhaul_config::Config;
use longhaul_engine::{Health, Part};
use longhaul_store::{Access, Notice, Record, Store, StoreError, Tenant};
use parking_lot::RwLock;

use crate::host::blocking;
use crate::host::clock::Clock;

/// The kind of the notice that an earlier store is gone. It stands until it is dismissed.
pub const STORE_REPLACED: &str = "store_replaced";

pub struct StoreHandle {
    config: Arc<Config>,
    health: Arc<Health>,
    open: RwLock<OpenStore>,
}

#[derive(Default)]
struct OpenStore {
    store: Option<Store>,
    tenants: HashMap<String, Tenant>,
    /// Counts the stores opened. What was kept in an earlier one may be gone.
    epoch: u64,
}

impl StoreHandle {
    /// Fails only where going on could do harm or the settings are wrong. Otherwise requests pass without a store.
    pub fn open(config: Arc<Config>, health: Arc<Health>) -> Result<StoreHandle, StoreError> {
        let storage = StoreHandle {
            config,
            health,
            open: RwLock::default(),
        };
        match storage.reopen() {
            Err(error @ (StoreError::Newer { .. } | StoreError::Invalid(_))) => return Err(error),
            outcome => {
                let _ = storage.health.watch(Part::Store, outcome);
            }
        }
        Ok(storage)
    }

    fn reopen(&self) -> Result<(), StoreError> {
        let store = Store::open(
            &self.config.data_dir,
            self.config.store.as_deref(),
            Access::Serve,
        )?;
        if let Some(path) = store.set_aside() {
            let detail = format!("the old one is kept as {}", path.display());
            self.announce(&store, "corrupt", detail);
        }
        let mut open = self.open.write();
        *open = OpenStore {
            store: Some(store),
            tenants: HashMap::new(),
            epoch: open.epoch + 1,
        };
        Ok(())
    }

    /// Notices a store that has gone, and opens a new one where the old cannot come back.
    pub fn check(&self) {
        let outcome = match self.store() {
            Some(store) if store.is_shared() => store.check(),
            Some(store) => store.check().or_else(|error| self.replace(error)),
            None => self.reopen(),
        };
        let _ = self.health.watch(Part::Store, outcome);
    }

    /// The edits of conversations in progress are in memory, and their next requests put them in the new store.
    fn replace(&self, error: StoreError) -> Result<(), StoreError> {
        if matches!(error, StoreError::Busy) {
            return Err(error);
        }
        self.health.report(Part::Store, &error);
        self.reopen()?;
        if let StoreError::File { path, .. } = error
            && let Some(store) = self.store()
        {
            let detail = format!("{} has lost its history", path.display());
            self.announce(&store, "deleted", detail);
        }
        Ok(())
    }

    /// Writes a notice rather than a health problem, since the new store works.
    fn announce(&self, store: &Store, fate: &str, detail: String) {
        let text = format!("the store was {fate}, and a new one was started: {detail}");
        tracing::error!("{text}");
        let notice = Notice {
            conversation: None,
            at: Clock::System.now(),
            kind: STORE_REPLACED.to_owned(),
            text,
        };
        let written = store
            .tenant(&self.config.tenant)
            .and_then(|tenant| tenant.write(&[Record::Notice(notice)]));
        if let Err(error) = written {
            tracing::warn!("the dashboard cannot tell of that: {error}");
        }
    }

    pub fn store(&self) -> Option<Store> {
        self.open.read().store.clone()
    }

    pub fn epoch(&self) -> u64 {
        self.open.read().epoch
    }

    pub fn is_shared(&self) -> bool {
        self.config.store.is_some()
    }

    pub fn tenant(&self, name: &str) -> Result<Tenant, StoreError> {
        if let Some(tenant) = self.open.read().tenants.get(name) {
            return Ok(tenant.clone());
        }
        let epoch = self.epoch();
        let store = self
            .store()
            .ok_or_else(|| StoreError::Unreachable("it could not be opened".to_owned()))?;
        let tenant = blocking(|| store.tenant(name))?;
        let mut open = self.open.write();
        if open.epoch == epoch {
            open.tenants.insert(name.to_owned(), tenant.clone());
        }
        Ok(tenant)
    }
}
