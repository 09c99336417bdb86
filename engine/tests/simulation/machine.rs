//! The engine's host: a store in memory that fails on request, and a spill folder that is a map.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use longhaul_engine::Host;
use longhaul_providers::catalogue::{Catalogue, Model};
use longhaul_providers::{Api, Seconds};
use longhaul_store::{Store, StoreError, Tenant};
use longhaul_strategies::SpillFile;
use parking_lot::Mutex;

pub const SPILL_ROOT: &str = "/spill";
pub const TENANT: &str = "local";

/// All replicas share it.
pub struct Machine {
    /// The test's own way in, which never fails.
    pub store: Tenant,
    pub is_shared: bool,
    pub state: Mutex<MachineState>,
}

#[derive(Default)]
pub struct MachineState {
    pub outage: Option<Outage>,
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// The user's setting, for every model.
    pub window: Option<u64>,
    /// What else is different about every model.
    pub change_model: Option<fn(&mut Model)>,
    uses: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outage {
    Store,
    /// One use of the store in so many fails.
    EveryNthUse(u32),
    Folder,
}

impl Machine {
    pub fn new(is_shared: bool) -> Machine {
        Machine {
            store: Store::in_memory().unwrap().tenant(TENANT).unwrap(),
            is_shared,
            state: Mutex::default(),
        }
    }
}

impl Host for Machine {
    fn tenant(&self, _: &str) -> Result<Tenant, StoreError> {
        let mut state = self.state.lock();
        state.uses += 1;
        match state.outage {
            Some(Outage::Store) => Err(StoreError::Unreachable("the test has stopped it".into())),
            Some(Outage::EveryNthUse(nth)) if state.uses.is_multiple_of(nth) => {
                Err(StoreError::Busy)
            }
            _ => Ok(self.store.clone()),
        }
    }

    fn is_store_shared(&self) -> bool {
        self.is_shared
    }

    fn spill_root(&self) -> &Path {
        Path::new(SPILL_ROOT)
    }

    fn write_files(&self, files: &[SpillFile]) -> io::Result<()> {
        let mut state = self.state.lock();
        if state.outage == Some(Outage::Folder) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        state.files.extend(
            files
                .iter()
                .map(|file| (file.path.clone(), file.content.clone())),
        );
        Ok(())
    }

    fn model(&self, name: &str, api: Api, at: Seconds) -> Model {
        let mut model = Catalogue::default().find(name, api, at);
        let state = self.state.lock();
        if let Some(change) = state.change_model {
            change(&mut model);
        }
        Model {
            window: state.window.or(model.window),
            ..model
        }
    }
}
