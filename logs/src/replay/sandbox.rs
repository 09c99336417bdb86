//! An engine that touches no disk, for one run of a transcript.

use std::path::Path;
use std::sync::Arc;

use longhaul_config::{Budget, QuotaWeights};
use longhaul_engine::{Engine, Host, Settings};
use longhaul_providers::catalogue::Model;
use longhaul_providers::{Api, Seconds};
use longhaul_store::{Store, StoreError, Tenant};
use longhaul_strategies::SpillFile;

struct Sandbox {
    tenant: Tenant,
    model: Model,
}

pub fn engine(model: Model, quota: QuotaWeights) -> Engine<()> {
    let tenant = Store::in_memory()
        .and_then(|store| store.tenant("replay"))
        .expect("a store in memory needs only memory");
    let settings = Settings {
        machine: String::new(),
        budget: Budget::default(),
        quota,
        holdout_share: 0.0,
        waiting_bytes: 0,
        held_bytes: usize::MAX,
    };
    Engine::new(
        settings,
        Arc::new(Sandbox { tenant, model }),
        Arc::default(),
    )
}

impl Host for Sandbox {
    fn tenant(&self, _: &str) -> Result<Tenant, StoreError> {
        Ok(self.tenant.clone())
    }

    /// Placeholders name it, so it is as long as a usual one.
    fn spill_root(&self) -> &Path {
        Path::new("/home/user/.local/share/longhaul/spill")
    }

    fn write_files(&self, _: &[SpillFile]) -> std::io::Result<()> {
        Ok(())
    }

    fn model(&self, _: &str, _: Api, _: Seconds) -> Model {
        self.model.clone()
    }
}
