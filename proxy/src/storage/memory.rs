//! One tenant's steps and views: moka in front of the store, and all there is while the store is away.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use longhaul_providers::{Memo, MemoKey, Parsed, Seconds, hash};
use longhaul_store::{Controls, Conversation, ConversationId, Found, StoreError, Tenant, ViewId};
use longhaul_strategies::summary::Summary;
use longhaul_strategies::{State, View};
use moka::sync::Cache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::host::health::{Health, Part};
use crate::storage::hold::Storage;

const MESSAGE_CACHE_BYTES: u64 = 36 << 20;
const VIEW_CACHE_BYTES: u64 = 24 << 20;
const REMEMBERED_STEPS: u64 = 4096;
/// A provider may raise a window, so what an error taught is forgotten after this long.
const WINDOW_MEMORY: Seconds = 7.0 * 86_400.0;
/// How soon a change in a tenant's budget takes effect.
const BUDGET_RECHECK: Duration = Duration::from_secs(2);
/// The weight of one call in an upstream's hit rate.
const HIT_RATE_STEP: f64 = 0.03;

/// What a step's `state` holds in the store.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepState {
    pub planner: State,
    /// The newest view that the provider has accepted, to which there is a way back.
    pub accepted: Option<ViewId>,
    /// It was stored before it was sent, and its outcome is yet to be.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_in_flight: bool,
    /// Of a reply that a delta request may continue: its calls' arguments, where they name one of our files.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub calls: String,
}

/// A step, with its conversation as it stands now.
#[derive(Clone)]
pub struct Known {
    pub print: u64,
    pub conversation: Conversation,
    pub controls: Controls,
    pub view: Option<ViewId>,
    pub state: StepState,
    pub summary: Option<Arc<Summary>>,
    /// The recorder's ticket for the write that puts it in the store.
    pub ticket: u64,
    pub epoch: u64,
}

/// What an upstream has shown of one model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learned {
    /// The window that an overflow error showed, and when.
    window: Option<(u64, Seconds)>,
    miss_rate: f64,
    /// It has refused thinking after an edit, whatever the catalogue says.
    #[serde(default)]
    pub binds_thinking: bool,
}

impl Learned {
    pub fn window(&self, now: Seconds) -> Option<u64> {
        self.window.filter(|(_, at)| now - at < WINDOW_MEMORY).map(|(tokens, _)| tokens)
    }

    pub fn hit_rate(&self) -> f64 {
        1.0 - self.miss_rate
    }
}

/// Shared by all tenants, so that memory is bounded however many there are. Every key starts with the tenant.
pub struct Caches {
    messages: Cache<(u64, MemoKey), Arc<Parsed>, FxBuildHasher>,
    steps: Cache<(u64, u64), Arc<Known>>,
    views: Cache<(u64, ViewId), Arc<View>>,
    summaries: Cache<(u64, u64), Arc<Summary>>,
    learned: Cache<(u64, String), Learned>,
}

impl Caches {
    pub fn new() -> Caches {
        let message_bytes = |_: &_, parsed: &Arc<Parsed>| 200 + parsed.bytes() as u32;
        let view_bytes = |_: &_, view: &Arc<View>| {
            let edits: usize = view.edits.values().map(|edit| 300 + edit.text.len()).sum();
            (200 + edits + view.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.text.len())) as u32
        };
        let recent_first = moka::policy::EvictionPolicy::lru;
        Caches {
            messages: Cache::builder()
                .eviction_policy(recent_first())
                .weigher(message_bytes)
                .max_capacity(MESSAGE_CACHE_BYTES)
                .build_with_hasher(FxBuildHasher),
            steps: Cache::builder().eviction_policy(recent_first()).max_capacity(REMEMBERED_STEPS).build(),
            views: Cache::builder()
                .eviction_policy(recent_first())
                .weigher(view_bytes)
                .max_capacity(VIEW_CACHE_BYTES)
                .build(),
            summaries: Cache::builder().eviction_policy(recent_first()).max_capacity(256).build(),
            learned: Cache::new(1024),
        }
    }
}

pub struct Memory {
    pub name: String,
    key: u64,
    storage: Arc<Storage>,
    health: Arc<Health>,
    caches: Arc<Caches>,
    generation: AtomicU64,
    /// With when the store was last asked for it.
    daily_budget: Mutex<(Option<f64>, Option<Instant>)>,
}

impl Memo for Memory {
    fn get(&self, key: &MemoKey) -> Option<Arc<Parsed>> {
        self.caches.messages.get(&(self.key, *key))
    }

    fn put(&self, key: MemoKey, parsed: Arc<Parsed>) {
        self.caches.messages.insert((self.key, key), parsed);
    }
}

impl Memory {
    pub fn new(name: &str, storage: Arc<Storage>, health: Arc<Health>, caches: Arc<Caches>) -> Memory {
        Memory {
            name: name.to_owned(),
            key: fastrand::u64(..),
            storage,
            health,
            caches,
            generation: AtomicU64::new(0),
            daily_budget: Mutex::default(),
        }
    }

    pub fn tenant(&self) -> Result<Tenant, StoreError> {
        self.storage.tenant(&self.name)
    }

    /// Asks the store. `None` means that it has failed, which the health route then shows.
    pub fn ask<T>(&self, question: impl FnOnce(&Tenant) -> Result<T, StoreError>) -> Option<T> {
        self.health.watch(Part::Lookups, self.tenant().and_then(|tenant| question(&tenant)))
    }

    pub fn step(&self, print: u64) -> Option<Arc<Known>> {
        self.caches.steps.get(&(self.key, print))
    }

    pub fn remember(&self, step: Known) {
        self.caches.steps.insert((self.key, step.print), Arc::new(step));
    }

    pub fn decode(&self, found: Found) -> Known {
        if self.generation.swap(found.generation, Ordering::Relaxed) != found.generation {
            self.caches.views.invalidate_all();
        }
        let summary = found.summary.and_then(|json| {
            self.caches.summaries.optionally_get_with((self.key, hash(&json)), || serde_json::from_str(&json).ok())
        });
        let state = serde_json::from_str(&found.step.state).unwrap_or_default();
        let Found { step, conversation, controls, .. } = found;
        Known {
            print: step.print,
            conversation,
            controls,
            view: step.view,
            state,
            summary,
            ticket: 0,
            epoch: self.storage.epoch(),
        }
    }

    /// `None` if the store cannot give it now. A view that has been forgotten is empty.
    pub fn view(&self, id: Option<ViewId>) -> Option<Arc<View>> {
        let Some(id) = id else { return Some(Arc::default()) };
        self.caches.views.optionally_get_with((self.key, id), || self.ask(|tenant| load_view(tenant, id)).map(Arc::new))
    }

    pub fn keep_view(&self, id: ViewId, view: Arc<View>) {
        self.caches.views.insert((self.key, id), view);
    }

    pub fn control(&self, conversation: ConversationId, change: impl FnOnce(&mut Controls)) -> Option<Controls> {
        let update = || self.tenant().and_then(|tenant| tenant.update_controls(conversation, change));
        self.health.watch(Part::Edits, tokio::task::block_in_place(update))
    }

    /// The tenant's own, as last read.
    pub fn daily_budget(&self) -> Option<f64> {
        let (known, asked_at) = *self.daily_budget.lock();
        if asked_at.is_some_and(|at| at.elapsed() < BUDGET_RECHECK) {
            return known;
        }
        let budget = tokio::task::block_in_place(|| self.ask(Tenant::daily_budget)).unwrap_or(known);
        *self.daily_budget.lock() = (budget, Some(Instant::now()));
        budget
    }

    pub fn learned(&self, route: &str) -> Learned {
        let stored = || {
            self.ask(|tenant| tenant.fact(&format!("route/{route}")))?.and_then(|json| serde_json::from_str(&json).ok())
        };
        self.caches.learned.get_with((self.key, route.to_owned()), || stored().unwrap_or_default())
    }

    pub fn learn_window(&self, route: &str, tokens: u64, now: Seconds) {
        self.learn(route, Learned { window: Some((tokens, now)), ..self.learned(route) });
    }

    pub fn learn_binding(&self, route: &str) {
        self.learn(route, Learned { binds_thinking: true, ..self.learned(route) });
    }

    /// Moves the hit rate towards what one call showed.
    pub fn learn_hit_rate(&self, route: &str, hit_rate: f64) {
        let known = self.learned(route);
        let miss_rate = known.miss_rate + (1.0 - hit_rate - known.miss_rate) * HIT_RATE_STEP;
        let learned = Learned { miss_rate: if miss_rate < 0.001 { 0.0 } else { miss_rate }, ..known };
        if learned != known {
            self.learn(route, learned);
        }
    }

    fn learn(&self, route: &str, learned: Learned) {
        self.caches.learned.insert((self.key, route.to_owned()), learned);
        self.ask(|tenant| tenant.set_fact(&format!("route/{route}"), &serde_json::to_string(&learned)?));
    }
}

/// A view is the sum of its revisions.
pub fn load_view(tenant: &Tenant, id: ViewId) -> Result<View, StoreError> {
    let mut view = View::default();
    for revision in tenant.revisions(id)? {
        view.extend(serde_json::from_str(&revision.edits)?);
    }
    Ok(view)
}
