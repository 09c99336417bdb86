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
    bell: Arc<(Mutex<Wanted>, Condvar)>,
    health: Arc<Health>,
}

#[derive(Default)]
struct Wanted {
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

/// The thread, before it has an engine to work for.
pub struct Writer(Recorder);

impl Recorder {
    pub fn new(health: Arc<Health>) -> (Recorder, Writer) {
        let recorder = Recorder {
            bell: Arc::default(),
            health,
        };
        (recorder.clone(), Writer(recorder))
    }

    pub fn wake(&self, waiting_bytes: usize) {
        self.ring(
            if waiting_bytes > BUSY_BYTES {
                Urgency::Now
            } else {
                Urgency::Soon
            },
            None,
        );
    }

    /// Blocks until all earlier writes have been tried.
    pub fn flush(&self) {
        let (done, finished) = mpsc::channel();
        self.ring(Urgency::Now, Some(done));
        let _ = finished.recv();
    }

    fn ring(&self, urgency: Urgency, flush: Option<Sender<()>>) {
        let mut wanted = self.bell.0.lock();
        wanted.flushes.extend(flush);
        if urgency > wanted.urgency {
            wanted.urgency = urgency;
            self.bell.1.notify_one();
        }
    }

    /// Under overload, holds a request back for a moment, so that bodies do not pile up. A failing store holds none.
    pub async fn give_way(&self, backlog: impl Fn() -> Backlog) {
        let is_behind = |Backlog { rows, bytes }| bytes > 2 * BUSY_BYTES && rows > FEW_ROWS;
        for _ in (0..MOST_GIVING_WAY)
            .take_while(|_| is_behind(backlog()) && !self.health.has(Part::Ledger))
        {
            tokio::time::sleep(GIVE_WAY).await;
        }
    }
}

impl Writer {
    pub fn start<C: Clone + Send + 'static>(
        self,
        engine: Arc<Engine<C>>,
        storage: Arc<StoreHandle>,
        spill: Arc<SpillFolder>,
    ) -> std::io::Result<()> {
        let health = self.0.health.clone();
        let mut checked_at = Instant::now();
        let mut round = move || {
            let flushes = self.wait();
            let is_due = checked_at.elapsed() >= CHECK_INTERVAL || !flushes.is_empty();
            if is_due {
                storage.check();
                engine.recheck();
                health
                    .has(Part::SpillFolder)
                    .then(|| health.watch(Part::SpillFolder, spill.check()));
                checked_at = Instant::now();
            }
            // Each try prepares all that waits, so a failing store gets few.
            if is_due || !health.has(Part::Ledger) {
                engine.write();
            }
        };
        let run = move || {
            loop {
                catch_panic("the recorder", &mut round);
            }
        };
        std::thread::Builder::new()
            .name("recorder".into())
            .spawn(run)
            .map(drop)
    }

    /// Returns the flushes that wait for the next write.
    fn wait(&self) -> Vec<Sender<()>> {
        let (wanted, bell) = &*self.0.bell;
        let mut wanted = wanted.lock();
        bell.wait_while_for(
            &mut wanted,
            |wanted| wanted.urgency == Urgency::None,
            CHECK_INTERVAL,
        );
        bell.wait_while_for(
            &mut wanted,
            |wanted| wanted.urgency == Urgency::Soon,
            LINGER,
        );
        std::mem::take(&mut *wanted).flushes
    }
}
