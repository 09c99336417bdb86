//! The timers: the engine's own calls, budget alerts and housekeeping.

mod alerts;
mod housekeeping;
mod own_calls;
mod repricing;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use longhaul_providers::Seconds;
use tokio::task::JoinHandle;

pub use own_calls::start;
pub use repricing::{Period, reprice};

use super::app::App;
use crate::host::blocking;
use crate::host::clock::Clock;

/// Timers run on a clock that stops while a laptop sleeps, so the real one is read at least this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

/// Runs until it is dropped. Under a manual clock, only [`finish_due`] does what is timed.
pub async fn run(app: Arc<App>) {
    // Each has a task of its own, since each blocks.
    let mut tasks = tokio::task::JoinSet::new();
    tasks.spawn(pass_alerts_on(app.clone()));
    if let Clock::System = app.clock {
        tasks.spawn(run_timers(app.clone()));
        tasks.spawn(keep_house(app.clone()));
    }
    blocking(|| reprice(&app, Period::All));
    tasks.join_all().await;
}

async fn pass_alerts_on(app: Arc<App>) {
    loop {
        for alert in app.pending.next_alerts().await {
            tokio::spawn(alerts::call_webhook(app.clone(), alert));
        }
    }
}

async fn keep_house(app: Arc<App>) {
    loop {
        blocking(|| housekeeping::run_if_due(&app));
        tokio::time::sleep(LONGEST_SLEEP).await;
    }
}

async fn run_timers(app: Arc<App>) {
    loop {
        // Unlike `blocking`, this leaves each worker on its thread, whose caches are warm.
        let deciding = app.clone();
        let _ = tokio::task::spawn_blocking(move || drop(start_due(&deciding))).await;
        let until =
            |due: Seconds| Duration::try_from_secs_f64((due - app.clock.now()).max(0.0)).ok();
        let wait = app
            .engine
            .next_upkeep()
            .and_then(until)
            .map_or(LONGEST_SLEEP, |wait| wait.min(LONGEST_SLEEP));
        let _ = tokio::time::timeout(wait, app.pending.upkeep_due.notified()).await;
    }
}

/// Does all the work that is due and writes the ledger. Returns the time of the next timer.
pub async fn finish_due(app: &Arc<App>) -> Option<Seconds> {
    loop {
        blocking(|| app.recorder.flush());
        let jobs = blocking(|| start_due(app));
        if jobs.is_empty() {
            blocking(|| {
                app.recorder.flush();
                app.indexer.flush();
                housekeeping::run_if_due(app);
            });
            return app.engine.next_upkeep();
        }
        join_all(jobs).await;
    }
}

/// Decides for one request after another, on one thread. Under load, a conversation may go on before its turn comes,
/// and then costs nothing.
fn start_due(app: &Arc<App>) -> Vec<JoinHandle<()>> {
    std::iter::from_fn(|| app.engine.poll_upkeep(app.clock.now()))
        .map(|(job, forwarder)| start(app, job, forwarder))
        .collect()
}
