//! The thread that writes the ledger, in batches and off the request path. What it cannot write, it keeps.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use longhaul_store::{Call, Entry, Tenant};
use parking_lot::Mutex;

use crate::host::health::{Health, Part, contain};
use crate::storage::hold::Storage;
use crate::traffic::metrics::Metrics;

/// How long a row waits for others to share its transaction. It is also what `kill -9` can lose of the ledger.
const LINGER: Duration = Duration::from_millis(50);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The longest that a client's request waits for the recorder.
const CATCH_UP_TIME: Duration = Duration::from_secs(2);
/// While the store is away, the oldest rows go once this many wait.
const MOST_WAITING: usize = 100_000;
/// With this much of request bodies waiting, the recorder does not linger. With twice as much, requests give way to it.
const BUSY_BYTES: usize = 6 << 20;
/// One large conversation alone is no overload.
const FEW_ORDERS: u64 = 32;
const GIVE_WAY: Duration = Duration::from_millis(5);
const MOST_GIVING_WAY: u32 = 50;
/// A backlog is written in parts, so that commits get in between.
const LARGEST_BATCH: usize = 500;

/// Slow work that completes a ledger row, such as counting tokens. It finds all earlier rows in the store.
pub type Completion = Box<dyn FnOnce(&mut Call, Option<&Tenant>) + Send>;

enum Order {
    Write { ticket: u64, tenant: String, entries: Vec<Entry>, completion: Option<Completion> },
    Flush(Sender<()>),
}

#[derive(Default)]
struct Progress {
    written_ticket: AtomicU64,
    /// The request bodies that wait to be archived.
    waiting_bytes: AtomicUsize,
}

pub struct Recorder {
    /// With the last ticket given out.
    orders: Mutex<(Sender<Order>, u64)>,
    progress: Arc<Progress>,
    health: Arc<Health>,
    most_waiting_bytes: usize,
    thread: std::thread::Thread,
}

impl Recorder {
    pub fn start(
        storage: Arc<Storage>,
        health: Arc<Health>,
        metrics: Arc<Metrics>,
        most_waiting_bytes: usize,
    ) -> std::io::Result<Recorder> {
        let ((sender, orders), progress) = (mpsc::channel(), Arc::<Progress>::default());
        let writer = Writer {
            storage,
            health: health.clone(),
            metrics,
            progress: progress.clone(),
            waiting: BTreeMap::new(),
            ticket: 0,
        };
        let thread =
            std::thread::Builder::new().name("recorder".into()).spawn(move || writer.run(&orders))?.thread().clone();
        Ok(Recorder { orders: Mutex::new((sender, 0)), progress, health, most_waiting_bytes, thread })
    }

    /// Returns a ticket for [`Recorder::has_written`].
    pub fn write(&self, tenant: &str, entries: Vec<Entry>) -> u64 {
        self.write_completed(tenant, entries, None)
    }

    /// `completion` is applied to the call among the entries.
    pub fn write_completed(&self, tenant: &str, mut entries: Vec<Entry>, mut completion: Option<Completion>) -> u64 {
        for entry in &mut entries {
            let waiting = self.waiting_bytes();
            // Memory comes first, and both hold the body. The next request has the same history, so little is lost.
            if let Entry::Call(_, request) = entry
                && waiting > self.most_waiting_bytes
            {
                (*request, completion) = (None, None);
            }
            self.progress.waiting_bytes.fetch_add(body_bytes(entry), Ordering::Relaxed);
        }
        let (sender, ticket) = &mut *self.orders.lock();
        *ticket += 1;
        let _ = sender.send(Order::Write { ticket: *ticket, tenant: tenant.to_owned(), entries, completion });
        if self.waiting_bytes() > BUSY_BYTES {
            self.thread.unpark();
        }
        *ticket
    }

    /// Under overload, holds a request back for a moment, so that bodies do not pile up. A failing store holds none.
    pub async fn give_way(&self) {
        for _ in (0..MOST_GIVING_WAY).take_while(|_| self.is_behind()) {
            tokio::time::sleep(GIVE_WAY).await;
        }
    }

    fn is_behind(&self) -> bool {
        let unwritten = || self.orders.lock().1.saturating_sub(self.progress.written_ticket.load(Ordering::Relaxed));
        self.waiting_bytes() > 2 * BUSY_BYTES && unwritten() > FEW_ORDERS && !self.health.has(Part::Ledger)
    }

    fn waiting_bytes(&self) -> usize {
        self.progress.waiting_bytes.load(Ordering::Relaxed)
    }

    pub fn has_written(&self, ticket: u64) -> bool {
        self.progress.written_ticket.load(Ordering::Acquire) >= ticket
    }

    /// Blocks until all earlier writes have been tried.
    pub fn flush(&self) {
        let _ = self.hurry().recv();
    }

    /// The same for a client's request, which waits only briefly, and not at all for a store that is failing.
    pub fn catch_up(&self) {
        let newest = self.orders.lock().1;
        if !self.has_written(newest) && !self.health.has(Part::Ledger) {
            let _ = tokio::task::block_in_place(|| self.hurry().recv_timeout(CATCH_UP_TIME));
        }
    }

    fn hurry(&self) -> Receiver<()> {
        let (done, finished) = mpsc::channel();
        let _ = self.orders.lock().0.send(Order::Flush(done));
        self.thread.unpark();
        finished
    }
}

fn body_bytes(entry: &Entry) -> usize {
    if let Entry::Call(_, Some(request)) = entry { request.body.len() } else { 0 }
}

struct Writer {
    storage: Arc<Storage>,
    health: Arc<Health>,
    metrics: Arc<Metrics>,
    progress: Arc<Progress>,
    waiting: BTreeMap<String, Vec<Entry>>,
    /// Of the last order taken.
    ticket: u64,
}

impl Writer {
    fn run(mut self, orders: &Receiver<Order>) {
        let mut checked_at = Instant::now();
        loop {
            let first = match orders.recv_timeout(CHECK_INTERVAL) {
                Err(RecvTimeoutError::Disconnected) => return,
                order => order.ok(),
            };
            if matches!(first, Some(Order::Write { .. })) {
                std::thread::park_timeout(LINGER);
            }
            let flushes: Vec<_> =
                first.into_iter().chain(orders.try_iter()).filter_map(|order| self.take(order)).collect();
            let is_due = checked_at.elapsed() >= CHECK_INTERVAL || !flushes.is_empty();
            if is_due {
                self.storage.check();
                checked_at = Instant::now();
            }
            // Each try prepares all that waits, so a failing store gets few.
            if is_due || !self.health.has(Part::Ledger) {
                self.write();
            }
            drop(flushes);
        }
    }

    /// Returns the sender of a flush, whose drop ends its wait.
    fn take(&mut self, order: Order) -> Option<Sender<()>> {
        let (ticket, tenant, mut entries, completion) = match order {
            Order::Write { ticket, tenant, entries, completion } => (ticket, tenant, entries, completion),
            Order::Flush(done) => return Some(done),
        };
        let call =
            entries.iter_mut().find_map(|entry| if let Entry::Call(call, _) = entry { Some(call) } else { None });
        if let (Some(call), Some(complete)) = (call, completion) {
            let is_store_well = !self.health.has(Part::Ledger);
            if is_store_well {
                self.write();
            }
            contain("completing a ledger row", || {
                complete(call, self.storage.tenant(&tenant).ok().filter(|_| is_store_well).as_ref())
            });
        }
        for entry in &entries {
            if let Entry::Call(call, _) = entry {
                self.metrics.count_call(call);
            }
        }
        self.ticket = ticket;
        self.waiting.entry(tenant).or_default().extend(entries);
        None
    }

    /// Returns false if the batch is worth another try.
    fn write_batch(&self, tenant: &str, batch: &[Entry]) -> bool {
        let written = contain("writing the ledger", || self.storage.tenant(tenant)?.write(batch));
        written.is_none_or(|outcome| self.health.watch(Part::Ledger, outcome).is_some())
    }

    fn write(&mut self) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.retain(|tenant, entries| {
            let batches = entries.chunks(LARGEST_BATCH).take_while(|batch| self.write_batch(tenant, batch));
            let gone = batches.map(<[_]>::len).sum::<usize>().max(entries.len().saturating_sub(MOST_WAITING));
            let bytes = entries.drain(..gone).map(|entry| body_bytes(&entry)).sum();
            self.progress.waiting_bytes.fetch_sub(bytes, Ordering::Relaxed);
            !entries.is_empty()
        });
        self.waiting = waiting;
        if self.waiting.is_empty() {
            self.progress.written_ticket.store(self.ticket, Ordering::Release);
        }
    }
}
