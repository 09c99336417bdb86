//! The live proxy as the engine's host.

use std::io;
use std::path::Path;
use std::sync::Arc;

use longhaul_engine::{Day, Event, Host};
use longhaul_providers::catalogue::Model;
use longhaul_providers::{Api, Seconds};
use longhaul_store::{StoreError, Tenant, ViewId};
use longhaul_strategies::{SpillFile, View};

use super::indexer::Indexer;
use super::metrics::Metrics;
use super::pending_work::PendingWork;
use super::recorder::Recorder;
use crate::host::blocking;
use crate::storage::handle::StoreHandle;
use crate::storage::spill::SpillFolder;
use crate::upstream::runs::Runs;
use longhaul_engine::Models;
use longhaul_reports::dates::{local, midnight};

#[derive(Clone)]
pub struct ProxyHost {
    pub storage: Arc<StoreHandle>,
    pub spill: Arc<SpillFolder>,
    pub models: Arc<Models>,
    pub runs: Arc<Runs>,
    pub metrics: Arc<Metrics>,
    pub recorder: Recorder,
    pub indexer: Indexer,
    pub pending: Arc<PendingWork>,
}

impl Host for ProxyHost {
    fn wait_for(&self, work: &mut dyn FnMut()) {
        blocking(work);
    }

    fn tenant(&self, name: &str) -> Result<Tenant, StoreError> {
        self.storage.tenant(name)
    }

    fn store_epoch(&self) -> u64 {
        self.storage.epoch()
    }

    fn is_store_shared(&self) -> bool {
        self.storage.is_shared()
    }

    fn spill_root(&self) -> &Path {
        self.spill.root()
    }

    fn write_files(&self, files: &[SpillFile]) -> io::Result<()> {
        self.spill.write(files)
    }

    fn mend_files(
        &self,
        id: ViewId,
        view: &View,
        restore: &dyn Fn(&Path) -> Option<SpillFile>,
    ) -> io::Result<()> {
        self.spill.mend(id, view, restore)
    }

    fn model(&self, name: &str, api: Api, at: Seconds) -> Model {
        self.models.find(name, api, at)
    }

    fn day(&self, at: Seconds) -> Day {
        let date = local(at).date();
        Day {
            start: midnight(date),
            name: date.to_string(),
        }
    }

    fn has_run_ended(&self, run: &str) -> bool {
        self.runs.get(run).is_some_and(|run| run.is_over())
    }

    fn notify(&self, event: Event) {
        match event {
            Event::Backlog(bytes) => self.recorder.wake(bytes),
            Event::UpkeepDue => self.pending.upkeep_due.notify_one(),
            Event::Recorded(call) => self.metrics.count_call(call),
            Event::Shortened {
                tenant,
                conversation,
            } => self.indexer.add(tenant, conversation),
            Event::Metered(harm) => self.metrics.count_harm(&harm),
            Event::SummaryJudged(verdict) => self.metrics.count_summary(verdict),
            Event::Alert(alert) => self.pending.add_alert(alert),
        }
    }
}
