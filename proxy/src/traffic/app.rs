//! What all requests share.

use std::collections::HashMap;
use std::sync::Arc;

use longhaul_config::Config;
use longhaul_store::{ConversationId, Entry, Notice};
use moka::sync::Cache;
use parking_lot::Mutex;

use crate::host::clock::Clock;
use crate::host::health::Health;
use crate::server::access::Gate;
use crate::storage::hold::Storage;
use crate::storage::memory::{Caches, Memory};
use crate::storage::spill::SpillFolder;
use crate::traffic::background::Background;
use crate::traffic::metrics::Metrics;
use crate::traffic::recorder::Recorder;
use crate::traffic::request::BodyBudget;
use crate::upstream::client::Client;
use crate::upstream::models::Models;
use crate::upstream::runs::Runs;

pub struct App {
    pub config: Arc<Config>,
    pub machine: String,
    pub clock: Clock,
    pub gate: Gate,
    pub health: Arc<Health>,
    pub storage: Arc<Storage>,
    pub recorder: Recorder,
    pub metrics: Arc<Metrics>,
    pub models: Models,
    pub client: Client,
    pub runs: Runs,
    pub spill: SpillFolder,
    pub bodies: BodyBudget,
    pub background: Background,
    /// Ends the server as SIGTERM does.
    pub stop: tokio::sync::Notify,
    caches: Arc<Caches>,
    memories: Mutex<HashMap<String, Arc<Memory>>>,
    warned: Cache<(String, Option<ConversationId>, String), ()>,
}

impl App {
    pub fn open(config: Config, clock: Clock) -> anyhow::Result<Arc<App>> {
        let (config, health) = (Arc::new(config), Arc::<Health>::default());
        let storage = Arc::new(Storage::open(config.clone(), health.clone())?);
        let metrics = Arc::new(Metrics::new()?);
        let app = App {
            machine: machine_name(&config),
            recorder: Recorder::start(
                storage.clone(),
                health.clone(),
                metrics.clone(),
                config.limits.buffered_bytes / 4,
            )?,
            gate: Gate::new(&config),
            models: Models::new(config.clone()),
            client: Client::new(&config.limits),
            runs: Runs::new(&config.data_dir),
            spill: SpillFolder::new(config.spill_folder()),
            bodies: BodyBudget::new(&config.limits),
            background: Background::new(config.limits.buffered_bytes / 8),
            stop: tokio::sync::Notify::new(),
            caches: Arc::new(Caches::new()),
            memories: Mutex::default(),
            warned: Cache::new(10_000),
            config,
            clock,
            health,
            metrics,
            storage,
        };
        Ok(Arc::new(app))
    }

    pub fn memory(&self, tenant: &str) -> Arc<Memory> {
        let new = || Arc::new(Memory::new(tenant, self.storage.clone(), self.health.clone(), self.caches.clone()));
        self.memories.lock().entry(tenant.to_owned()).or_insert_with(new).clone()
    }

    /// Tells the user, in the log and the store. The same words about the same conversation are told once.
    /// Returns whether they were told now.
    pub fn warn(&self, tenant: &str, conversation: Option<ConversationId>, kind: &str, text: String) -> bool {
        let is_news = self.warned.entry((tenant.to_owned(), conversation, text.clone())).or_insert(()).is_fresh();
        if is_news {
            let subject = conversation.map(|id| format!("conversation {id}: ")).unwrap_or_default();
            tracing::warn!("{subject}{text}");
            let notice = Notice { conversation, at: self.clock.now(), kind: kind.to_owned(), text };
            self.recorder.write(tenant, vec![Entry::Notice(notice)]);
        }
        is_news
    }
}

pub fn machine_name(config: &Config) -> String {
    config.machine.clone().unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned())
}

/// A client's text, such as a model's name, made safe for a log line or a ledger row.
pub fn label(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(200).collect()
}
