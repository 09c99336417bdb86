//! Work between requests: summaries and keep-warm calls, made with the caller's credential while we hold it.

mod failures;
mod housekeeping;
mod keep_warm;
mod lease;
mod own_call;
mod summarise;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use longhaul_providers::{Extras, Prompt, Seconds};
use longhaul_store::ConversationId;
use longhaul_strategies::upkeep::{self, Task};
use longhaul_strategies::{History, Orders, State};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, block_in_place, spawn_blocking};

use crate::host::clock::Clock;
use crate::host::health::contain;
use crate::storage::inspect;
use crate::storage::memory::Memory;
use crate::traffic::app::App;
use crate::traffic::request::{Circumstances, Exchange, Position, Prepared};
use housekeeping::Housekeeping;
use summarise::Summaries;
pub use summarise::summarise_now;

/// Timers run on a clock that stops while a laptop sleeps, so the real one is read at least this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

type Key = (String, ConversationId);

/// A conversation's last request, held until its next one comes or its cache expires.
pub struct Held {
    exchange: Arc<Exchange>,
    position: Position,
    orders: Orders,
    extras: Extras,
    state: State,
    /// The user speaks next.
    ends_turn: bool,
    /// It is yet to be looked at after its reply.
    is_fresh: bool,
    due: Seconds,
    keep_warm_usd: f64,
}

pub struct Background {
    /// `None` while a job has it. A new request removes the key, and the job then knows not to put it back.
    held: Mutex<HashMap<Key, Option<Held>>>,
    most_bytes: usize,
    summaries: Summaries,
    keep_warm: keep_warm::InFlight,
    housekeeping: Housekeeping,
    changed: Notify,
}

impl Background {
    pub fn new(most_bytes: usize) -> Background {
        Background {
            held: Mutex::default(),
            most_bytes,
            summaries: Summaries::default(),
            keep_warm: keep_warm::InFlight::default(),
            housekeeping: Housekeeping::default(),
            changed: Notify::new(),
        }
    }

    /// Keeps a request, and with it the credential, only if there may be a use for it.
    pub fn hold(
        &self,
        exchange: &Arc<Exchange>,
        history: &History,
        prepared: &Prepared,
        position: Position,
        state: State,
        ends_turn: bool,
    ) {
        let situation = exchange.situation(&prepared.circumstances, history);
        let is_finished_sub_agent = ends_turn && position.conversation.agent.is_some();
        let Some(before_expiry) = upkeep::due(&state) else { return };
        if is_finished_sub_agent || !upkeep::may_be_needed(&situation, history, &state) {
            return;
        }
        let is_fresh = upkeep::may_summarise_now(&situation, history, &state, ends_turn);
        let due = if is_fresh { exchange.arrival.at } else { before_expiry };
        let (orders, extras) =
            (Orders { overflowed: None, ..prepared.circumstances.orders.clone() }, prepared.plan.extras.clone());
        let held = Held {
            exchange: exchange.clone(),
            position,
            orders,
            extras,
            state,
            ends_turn,
            is_fresh,
            due,
            keep_warm_usd: 0.0,
        };
        let mut all = self.held.lock();
        all.insert(held.key(), Some(held));
        while all.values().flatten().map(|held| held.exchange.prompt.body.len()).sum::<usize>() > self.most_bytes {
            let oldest = all.values().flatten().min_by(|a, b| a.exchange.arrival.at.total_cmp(&b.exchange.arrival.at));
            oldest.map(Held::key).and_then(|key| all.remove(&key));
        }
        if is_fresh {
            self.changed.notify_one();
        }
    }

    /// The conversation has gone on.
    pub fn forget(&self, memory: &Memory, conversation: ConversationId) {
        self.held.lock().remove(&(memory.name.clone(), conversation));
    }

    /// Makes a held request due, so that new orders are acted on. False if it is not held.
    pub fn wake(&self, tenant: &str, conversation: ConversationId, now: Seconds) -> bool {
        let mut all = self.held.lock();
        let Some(Some(held)) = all.get_mut(&(tenant.to_owned(), conversation)) else { return false };
        (held.due, held.is_fresh) = (now, true);
        self.changed.notify_one();
        true
    }

    /// The one that has been due longest.
    fn take_due(&self, now: Seconds) -> Option<Held> {
        let due = |slot: &Option<Held>| slot.as_ref().map_or(Seconds::INFINITY, |held| held.due);
        self.held.lock().values_mut().min_by(|a, b| due(a).total_cmp(&due(b)))?.take_if(|held| held.due <= now)
    }

    /// Ends a job. It goes on holding `held` unless a newer request has come meanwhile.
    fn put_back(&self, key: Key, held: Option<Held>) {
        let mut all = self.held.lock();
        if let Some(slot @ None) = all.get_mut(&key) {
            *slot = held;
            if slot.is_none() {
                all.remove(&key);
            }
        }
    }

    fn next_due(&self) -> Option<Seconds> {
        self.held.lock().values().flatten().map(|held| held.due).min_by(f64::total_cmp)
    }
}

/// Runs the timers. Under a manual clock, only [`finish_due`] does.
pub async fn run(app: Arc<App>) {
    spawn_blocking({
        let app = app.clone();
        move || reprice(&app)
    });
    let Clock::System = app.clock else { return };
    tokio::join!(run_timers(&app), keep_house(&app));
}

async fn keep_house(app: &Arc<App>) {
    loop {
        let app = app.clone();
        let _ = spawn_blocking(move || app.background.housekeeping.run_if_due(&app)).await;
        tokio::time::sleep(LONGEST_SLEEP).await;
    }
}

async fn run_timers(app: &Arc<App>) {
    loop {
        start_due(app).await;
        let now = app.clock.now();
        let until_due =
            app.background.next_due().and_then(|due| Duration::try_from_secs_f64((due - now).max(0.0)).ok());
        let _ = tokio::time::timeout(
            until_due.map_or(LONGEST_SLEEP, |wait| wait.min(LONGEST_SLEEP)),
            app.background.changed.notified(),
        )
        .await;
    }
}

fn reprice(app: &App) {
    let names = app.storage.store().and_then(|store| store.tenant_names().ok()).unwrap_or_default();
    for name in names {
        match app.storage.tenant(&name).and_then(|tenant| app.models.reprice(&tenant)) {
            Ok(0) => {}
            Ok(calls) => tracing::info!("priced {calls} earlier calls"),
            Err(error) => tracing::warn!("earlier calls could not be priced: {error}"),
        }
    }
}

/// Does all the work that is due and writes the ledger. Returns the time of the next timer.
pub async fn finish_due(app: &Arc<App>) -> Option<Seconds> {
    loop {
        block_in_place(|| app.recorder.flush());
        let jobs = start_due(app).await;
        if jobs.is_empty() {
            block_in_place(|| app.recorder.flush());
            block_in_place(|| app.background.housekeeping.run_if_due(app));
            return app.background.next_due();
        }
        join_all(jobs).await;
    }
}

/// Decides for one request after another, on one thread. Under load, a conversation may go on before its turn comes,
/// and then costs nothing. Returns the calls that were started.
async fn start_due(app: &Arc<App>) -> Vec<JoinHandle<()>> {
    let app = app.clone();
    let start = move |mut held: Held| match contain("upkeep", || held.decide()).flatten() {
        Some(task) => Some(tokio::spawn(work(held, task))),
        None => {
            let goes_on = held.is_fresh;
            held.finish(goes_on);
            None
        }
    };
    let start_all = move || std::iter::from_fn(|| app.background.take_due(app.clock.now())).filter_map(start).collect();
    spawn_blocking(start_all).await.unwrap_or_default()
}

async fn work(mut held: Held, task: Task) {
    let goes_on = match task {
        Task::Summarise(reason) => {
            summarise::summarise(&mut held, &reason).await;
            held.is_fresh
        }
        Task::KeepWarm => keep_warm::renew(&mut held).await,
    };
    held.finish(goes_on);
}

impl Held {
    fn key(&self) -> Key {
        (self.exchange.memory().name.clone(), self.position.conversation.id)
    }

    /// Ends a job. If it `goes_on`, the request is held until its cache is about to expire.
    fn finish(self, goes_on: bool) {
        let (app, key) = (self.exchange.app().clone(), self.key());
        let due = upkeep::due(&self.state).filter(|due| goes_on && (self.is_fresh || *due > app.clock.now()));
        app.background.put_back(key, due.map(|due| Held { due, is_fresh: false, ..self }));
    }

    fn circumstances(&self) -> Circumstances {
        self.exchange.circumstances(self.exchange.app().clock.now(), self.orders.clone(), self.position.summary.clone())
    }

    fn forwarded(&self) -> Option<Prompt> {
        inspect::forwarded(&self.exchange.prompt, &self.position.view, &self.extras, &self.exchange.route)
    }

    fn check_budget(&self) -> Result<(), crate::upstream::failure::Failure> {
        crate::traffic::budget::check(&self.exchange.arrival, Some(self.position.conversation.id))
    }

    fn decide(&mut self) -> Option<Task> {
        self.check_budget().ok()?;
        let (exchange, memory) = (self.exchange.clone(), self.exchange.arrival.memory.clone());
        // The user may have given orders since, and another replica may have written a summary or taken a step.
        let head =
            memory.ask(|tenant| tenant.find_head(self.position.conversation.id))?.map(|head| memory.decode(head));
        let is_newest = head.as_ref().is_some_and(|head| head.print == self.position.print);
        if let Some(head) = head {
            (self.orders.paused, self.orders.compact, self.position.summary) =
                (head.controls.paused, head.controls.compact, head.summary);
        }
        let (history, circumstances) = (History::new(&exchange.prompt), self.circumstances());
        let (situation, view) = (exchange.situation(&circumstances, &history), &self.position.view);
        if self.is_fresh {
            return upkeep::after_reply(&situation, &history, view, &self.state, self.ends_turn).map(Task::Summarise);
        }
        let spent = keep_warm::is_allowed(self).then_some(self.keep_warm_usd);
        upkeep::before_expiry(&situation, &history, view, &self.state, spent, self.ends_turn).filter(|_| is_newest)
    }

    /// Another replica has finished a summary since [`Held::decide`] found that one was needed.
    fn is_overtaken(&self) -> bool {
        let memory = self.exchange.memory();
        let head = || memory.ask(|tenant| tenant.find_head(self.position.conversation.id)).flatten();
        let may_be = self.exchange.app().storage.is_shared() && self.state.sent.is_some();
        may_be && head().is_some_and(|head| memory.decode(head).summary != self.position.summary)
    }

    /// A call of ours has read the held prompt from the cache.
    fn note_renewal(&mut self, at: Seconds) {
        self.state.renew(at);
        self.exchange.update_step(&History::new(&self.exchange.prompt), &self.position, &self.state, at);
    }
}
