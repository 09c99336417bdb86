//! The thread that has the engine write its records, in batches and off the request path, and watches the store.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use longhaul_engine::{Backlog, Engine, Health, Part, catch_panic};
use parking_lot::{Condvar, Mutex};

use crate::storage::handle::StoreHandle;
use crate::storage::spill::SpillFolder;

/// How long a row waits for others to share its transaction. It is also what `kill -9` can lose of the ledger.
const LINGER: Duration = Duration::from_millis(50);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// With this much of request bodies waiting, the recorder does not linger. With twice as much, requests give way to it.
const BUSY_BYTES: usize = 6 << 20;
/// One large conversation alone is no overload.
const FEW_ROWS: usize = 16;
const GIVE_WAY: Duration = Duration::from_millis(5);
const MOST_GIVING_WAY: u32 = 50;

#[derive(Clone)]
pub struct Recorder {
    demand: Arc<Mutex<Demand>>,
    demand_rose: Arc<Condvar>,
    health: Arc<Health>,
}

/// What has been asked of the thread since its last write.
#[derive(Default)]
struct Demand {
    urgency: Urgency,
    /// Dropping one ends its wait.
    flushes: Vec<Sender<()>>,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Urgency {
    #[default]
    None,
    Soon,
    Now,
}

impl Recorder {
    /// Nothing is written before [`Recorder::start`], since the engine needs the recorder to be made.
    pub fn new(health: Arc<Health>) -> Recorder {
        Recorder {
            demand: Arc::default(),
            demand_rose: Arc::default(),
            health,
        }
    }

    pub fn start<C: Clone + Send + 'static>(
        &self,
        engine: Arc<Engine<C>>,
        storage: Arc<StoreHandle>,
        spill: Arc<SpillFolder>,
    ) -> std::io::Result<()> {
        let recorder = self.clone();
        let health = self.health.clone();
        let mut checked_at = Instant::now();
        let mut round = move || {
            let flushes = recorder.wait();
            let is_due = checked_at.elapsed() >= CHECK_INTERVAL || !flushes.is_empty();
            if is_due {
                storage.check();
                engine.recheck();
                if health.has(Part::SpillFolder) {
                    let _ = health.watch(Part::SpillFolder, spill.check());
                }
                checked_at = Instant::now();
            }
            // Each try prepares all that waits, so a failing store gets few.
            if is_due || !health.has(Part::Ledger) {
                engine.write();
            }
        };
        let run = move || loop {
            catch_panic("the recorder", &mut round);
        };
        std::thread::Builder::new()
            .name("recorder".into())
            .spawn(run)?;
        Ok(())
    }

    pub fn wake(&self, waiting_bytes: usize) {
        let urgency = if waiting_bytes > BUSY_BYTES {
            Urgency::Now
        } else {
            Urgency::Soon
        };
        self.request_write(urgency, None);
    }

    /// Blocks until all earlier writes have been tried.
    pub fn flush(&self) {
        let (done, finished) = mpsc::channel();
        self.request_write(Urgency::Now, Some(done));
        let _ = finished.recv();
    }

    /// Under overload, holds a request back for a moment, so that bodies do not pile up. A failing store holds none.
    pub async fn give_way(&self, backlog: impl Fn() -> Backlog) {
        for _ in 0..MOST_GIVING_WAY {
            let Backlog { rows, bytes } = backlog();
            let is_behind = bytes > 2 * BUSY_BYTES && rows > FEW_ROWS;
            if !is_behind || self.health.has(Part::Ledger) {
                return;
            }
            tokio::time::sleep(GIVE_WAY).await;
        }
    }

    fn request_write(&self, urgency: Urgency, flush: Option<Sender<()>>) {
        let mut demand = self.demand.lock();
        demand.flushes.extend(flush);
        if urgency > demand.urgency {
            demand.urgency = urgency;
            self.demand_rose.notify_one();
        }
    }

    /// Returns the flushes that wait for the next write.
    fn wait(&self) -> Vec<Sender<()>> {
        let is_idle = |demand: &mut Demand| demand.urgency == Urgency::None;
        let may_linger = |demand: &mut Demand| demand.urgency == Urgency::Soon;
        let mut demand = self.demand.lock();
        self.demand_rose
            .wait_while_for(&mut demand, is_idle, CHECK_INTERVAL);
        self.demand_rose
            .wait_while_for(&mut demand, may_linger, LINGER);
        std::mem::take(&mut *demand).flushes
    }
}
