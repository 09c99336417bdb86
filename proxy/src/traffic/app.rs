//! What all requests share.

use std::sync::Arc;

use longhaul_config::Config;
use longhaul_engine::{Engine, Health, Settings};
use tokio::sync::Notify;

use super::background::Background;
use super::forwarder::Forwarder;
use super::indexer::Indexer;
use super::metrics::Metrics;
use super::proxy_host::ProxyHost;
use super::recorder::Recorder;
use super::request::{BodyBudget, Settling};
use crate::host::clock::Clock;
use crate::host::machine_name;
use crate::storage::handle::StoreHandle;
use crate::storage::spill::SpillFolder;
use crate::upstream::client::Client;
use crate::upstream::runs::Runs;
use longhaul_engine::Models;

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
    pub client: Client,
    pub runs: Arc<Runs>,
    pub bodies: BodyBudget,
    pub settling: Settling,
    pub background: Arc<Background>,
    /// Ends the server as SIGTERM does.
    pub stop: Notify,
}

impl App {
    pub fn open(config: Config, clock: Clock) -> anyhow::Result<Arc<App>> {
        let (config, health) = (Arc::new(config), Arc::<Health>::default());
        let (recorder, writer) = Recorder::new(health.clone());
        let storage = Arc::new(StoreHandle::open(config.clone(), health.clone())?);
        let host = ProxyHost {
            indexer: Indexer::start(storage.clone())?,
            storage,
            spill: Arc::new(SpillFolder::new(config.spill_folder())),
            models: Arc::new(Models::new(config.clone())?),
            runs: Arc::new(Runs::new(&config.data_dir)),
            metrics: Arc::new(Metrics::new()?),
            recorder,
            background: Arc::default(),
        };
        let (machine, buffered_bytes) = (machine_name(&config), config.limits.buffered_bytes);
        let settings = Settings {
            machine: machine.clone(),
            budget: config.budget.clone(),
            quota: config.quota,
            // Two arms that are both observed would tell nothing.
            holdout_share: if config.observe {
                0.0
            } else {
                config.holdout.share
            },
            waiting_bytes: buffered_bytes / 4,
            held_bytes: buffered_bytes / 8,
        };
        let engine = Arc::new(Engine::new(
            settings,
            Arc::new(host.clone()),
            health.clone(),
        ));
        let ProxyHost {
            storage,
            spill,
            models,
            runs,
            metrics,
            recorder,
            indexer,
            background,
        } = host;
        writer.start(engine.clone(), storage.clone(), spill)?;
        let (client, bodies, stop) = (
            Client::new(&config.limits),
            BodyBudget::new(&config.limits),
            Notify::new(),
        );
        #[rustfmt::skip]
        let app = App {
            config, machine, clock, engine, health, storage, recorder, indexer, metrics, models, client, runs, bodies,
            settling: Settling::default(), background, stop,
        };
        Ok(Arc::new(app))
    }
}
