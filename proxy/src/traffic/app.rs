//! What all requests share.

use std::sync::Arc;

use longhaul_config::Config;
use longhaul_engine::{Engine, Health, Models, Settings};
use longhaul_reports::ReportInputs;
use tokio::sync::Notify;

use super::forwarder::Forwarder;
use super::indexer::Indexer;
use super::metrics::Metrics;
use super::pending_work::PendingWork;
use super::proxy_host::ProxyHost;
use super::recorder::Recorder;
use super::settling::Settling;
use super::upload::BodyBudget;
use crate::host::clock::Clock;
use crate::host::machine_name;
use crate::storage::handle::StoreHandle;
use crate::storage::spill::SpillFolder;
use crate::upstream::client::UpstreamClient;
use crate::upstream::runs::Runs;

pub struct App {
    pub config: Arc<Config>,
    pub machine: String,
    pub clock: Clock,
    pub engine: Arc<Engine<Arc<Forwarder>>>,
    pub health: Arc<Health>,
    pub storage: Arc<StoreHandle>,
    pub recorder: Recorder,
    pub indexer: Indexer,
    pub metrics: Arc<Metrics>,
    pub models: Arc<Models>,
    pub client: UpstreamClient,
    pub runs: Arc<Runs>,
    pub bodies: BodyBudget,
    pub settling: Settling,
    pub pending: Arc<PendingWork>,
    /// Ends the server as SIGTERM does.
    pub stop: Notify,
}

impl App {
    pub fn open(config: Config, clock: Clock) -> anyhow::Result<Arc<App>> {
        let config = Arc::new(config);
        let health = Arc::<Health>::default();
        let storage = Arc::new(StoreHandle::open(config.clone(), health.clone())?);
        let host = ProxyHost {
            indexer: Indexer::start(storage.clone())?,
            storage,
            spill: Arc::new(SpillFolder::new(config.spill_folder())),
            models: Arc::new(Models::new(config.clone())?),
            runs: Arc::new(Runs::new(&config.data_dir)),
            metrics: Arc::new(Metrics::new()?),
            recorder: Recorder::new(health.clone()),
            pending: Arc::default(),
        };
        let machine = machine_name(&config);
        let settings = engine_settings(&config, &machine);
        let engine = Arc::new(Engine::new(
            settings,
            Arc::new(host.clone()),
            health.clone(),
        ));
        host.recorder
            .start(engine.clone(), host.storage.clone(), host.spill)?;
        Ok(Arc::new(App {
            client: UpstreamClient::new(&config.limits),
            bodies: BodyBudget::new(&config.limits),
            config,
            machine,
            clock,
            engine,
            health,
            storage: host.storage,
            recorder: host.recorder,
            indexer: host.indexer,
            metrics: host.metrics,
            models: host.models,
            runs: host.runs,
            pending: host.pending,
            settling: Settling::default(),
            stop: Notify::new(),
        }))
    }

    /// Empty while the store is away, which the health route reports.
    pub fn tenant_names(&self) -> Vec<String> {
        let names = self
            .storage
            .store()
            .and_then(|store| store.tenant_names().ok());
        names.unwrap_or_default()
    }

    pub fn report_inputs(&self) -> ReportInputs<'_> {
        ReportInputs {
            config: &self.config,
            models: &self.models,
            now: self.clock.now(),
        }
    }
}

fn engine_settings(config: &Config, machine: &str) -> Settings {
    Settings {
        machine: machine.to_owned(),
        budget: config.budget.clone(),
        quota: config.quota,
        // Two arms that are both observed would tell nothing.
        holdout_share: if config.observe {
            0.0
        } else {
            config.holdout.share
        },
        waiting_bytes: config.limits.buffered_bytes / 4,
        held_bytes: config.limits.buffered_bytes / 8,
    }
}
