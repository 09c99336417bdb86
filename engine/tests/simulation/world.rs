//! What the proxy does around the engine, one act at a time, so that a test chooses their order.

use std::sync::Arc;

use longhaul_config::{Budget, Config, Policy};
use longhaul_engine::{
    Answer, Caller, Engine, Envelope, Exchange, Halt, Health, Job, Next, Progress, Settings,
};
use longhaul_providers::{Endpoint, Extras, Seconds, Seller};
use longhaul_sim::{RequestPurpose, SeenCall, SimRequest};
use longhaul_store::ConversationId;
use longhaul_strategies::{Cut, View};

use crate::machine::{Machine, Outage, TENANT};
use crate::upstream::{Served, Upstream};

/// Past this many, a request is in a loop.
const MOST_TRIES: usize = 12;

pub struct World {
    pub upstream: Upstream,
    pub machine: Arc<Machine>,
    pub policy: Policy,
    /// These two apply from the next restart.
    pub budget: Budget,
    pub held_bytes: usize,
    pub replicas: Vec<Replica>,
    /// Those whose call has been answered, though the answer has yet to arrive.
    pub jobs: Vec<Running>,
    /// A request that cannot fit gives up on its summary.
    pub is_impatient: bool,
    pub is_subscription: bool,
    pub summaries: Vec<Arc<SeenCall>>,
}

pub struct Replica {
    pub engine: Engine<SimRequest>,
    pub health: Arc<Health>,
}

pub struct Running {
    replica: usize,
    job: Job,
    /// The client's, for its path and headers.
    line: SimRequest,
    answer: Option<Answer>,
}

/// A request whose last try has been answered, though the answer has yet to arrive.
pub struct Flight {
    pub replica: usize,
    exchange: Exchange,
    pub trip: Trip,
}

/// How one request went.
#[derive(Clone)]
pub struct Trip {
    /// As the client sent it.
    pub sent: SimRequest,
    pub tries: Vec<Served>,
    pub conversation: ConversationId,
    pub view: Arc<View>,
    pub extras: Extras,
    pub cut: Option<Cut>,
}

impl Trip {
    pub fn last(&self) -> &Served {
        self.tries.last().unwrap()
    }

    pub fn statuses(&self) -> Vec<u16> {
        self.tries
            .iter()
            .map(|served| served.reply.status)
            .collect()
    }

    #[track_caller]
    pub fn usage(&self) -> longhaul_sim::SimUsage {
        self.last()
            .record
            .as_ref()
            .expect("a model has answered")
            .usage
    }

    /// What the model read.
    #[track_caller]
    pub fn prompt(&self) -> &longhaul_sim::SeenPrompt {
        let Served { record, reply, .. } = self.last();
        &record
            .as_ref()
            .unwrap_or_else(|| panic!("{:?}: {}", self.statuses(), reply.text()))
            .prompt
    }
}

impl World {
    pub fn new(replicas: usize, policy: Policy) -> World {
        let mut world = World {
            upstream: Upstream::default(),
            machine: Machine::new(replicas > 1).into(),
            policy,
            budget: Budget {
                warn_at: 1.0,
                ..Budget::default()
            },
            held_bytes: 64 << 20,
            replicas: Vec::new(),
            jobs: Vec::new(),
            is_impatient: false,
            is_subscription: false,
            summaries: Vec::new(),
        };
        world.replicas = (0..replicas).map(|_| world.start()).collect();
        world
    }

    fn start(&self) -> Replica {
        let budget = self.budget.clone();
        let health = Arc::<Health>::default();
        let settings = Settings {
            machine: String::new(),
            budget,
            quota: Config::default().quota,
            holdout_share: 0.0,
            waiting_bytes: 64 << 20,
            held_bytes: self.held_bytes,
        };
        Replica {
            engine: Engine::new(settings, self.machine.clone(), health.clone()),
            health,
        }
    }

    /// `kill -9`: all that is not in the store is lost.
    pub fn restart(&mut self, replica: usize) {
        eprintln!("replica {replica} restarts");
        let outage = self.set_outage(Some(Outage::Store));
        self.jobs.retain(|running| running.replica != replica);
        self.set_outage(outage);
        self.replicas[replica] = self.start();
    }

    /// Returns the one before.
    pub fn set_outage(&self, outage: Option<Outage>) -> Option<Outage> {
        std::mem::replace(&mut self.machine.state.lock().outage, outage)
    }

    /// Sets the provider's window, and tells longhaul of it or not.
    pub fn set_window(&self, tokens: u64, is_known: bool) {
        self.upstream
            .provider
            .configure(move |profile| profile.window = tokens);
        self.machine.state.lock().window = is_known.then_some(tokens);
    }

    pub fn now(&self) -> Seconds {
        self.upstream.provider.now() as Seconds
    }

    /// Nothing that falls due is done.
    pub fn wait(&self, seconds: u64) {
        self.upstream
            .provider
            .set_now(self.upstream.provider.now() + seconds);
    }

    /// Time passes, and each timer that falls due meanwhile is served.
    pub fn pause(&mut self, seconds: u64) {
        let end = self.now() + seconds as Seconds;
        while let Some(due) = self.next_timer().filter(|due| *due < end) {
            self.wait((due - self.now()).ceil() as u64);
            self.settle();
        }
        self.wait((end - self.now()) as u64);
    }

    pub fn next_timer(&self) -> Option<Seconds> {
        self.replicas
            .iter()
            .filter_map(|replica| replica.engine.next_upkeep())
            .min_by(f64::total_cmp)
    }

    pub fn write(&self) {
        self.replicas
            .iter()
            .for_each(|replica| replica.engine.write());
    }

    pub fn send(&mut self, replica: usize, sent: SimRequest) -> Result<Flight, Halt> {
        let mut exchange = self.open(replica, &sent);
        let api = exchange.request().prompt.api;
        let mut tries = Vec::new();
        loop {
            match self.replicas[replica]
                .engine
                .prepare(&mut exchange, self.now())?
            {
                Next::Send(outgoing) => {
                    let served = self
                        .upstream
                        .serve(with(&sent, outgoing.body, &outgoing.betas));
                    let answer = served.answer(api);
                    let engine = &self.replicas[replica].engine;
                    tries.push(served);
                    assert!(tries.len() <= MOST_TRIES, "the tries do not end");
                    if !(answer.is_refused()
                        && engine.on_refusal(&mut exchange, &answer, self.now()))
                    {
                        break;
                    }
                }
                Next::Wait(_) => self.write(),
                Next::Summarise(job) => {
                    self.advance(Running {
                        replica,
                        job: *job,
                        line: sent.clone(),
                        answer: None,
                    });
                    if !self.is_impatient {
                        self.finish_jobs();
                    }
                }
                Next::GiveUp => break,
            }
        }
        let shown = exchange.shown().expect("nothing has panicked");
        let conversation = shown.conversation;
        let view = shown.view.clone();
        let extras = shown.extras.clone();
        let cut = shown.cut;
        Ok(Flight {
            replica,
            exchange,
            trip: Trip {
                sent,
                tries,
                conversation,
                view,
                extras,
                cut,
            },
        })
    }

    fn open(&self, replica: usize, sent: &SimRequest) -> Exchange {
        let engine = &self.replicas[replica].engine;
        let endpoint = Endpoint::of(sent.path.split('?').next().unwrap());
        let prompt = engine
            .read(TENANT, &endpoint.unwrap(), sent.body.clone())
            .unwrap();
        let envelope = Envelope {
            tenant: TENANT.to_owned(),
            caller: Caller {
                session: sent.header("x-session-id").map(String::from),
                ..Caller::default()
            },
            api: prompt.api,
            upstream: "maker".to_owned(),
            first_party: true,
            subscription: self.is_subscription,
            seller: Seller::default(),
            at: self.now(),
        };
        engine.open(longhaul_engine::Request::new(
            envelope,
            prompt,
            self.policy.clone(),
            false,
        ))
    }

    pub fn land(
        &self,
        Flight {
            replica,
            exchange,
            trip,
        }: Flight,
    ) -> Trip {
        let answer = trip.last().answer(exchange.request().prompt.api);
        self.replicas[replica]
            .engine
            .on_reply(exchange, &answer, trip.sent.clone());
        trip
    }

    /// Makes the first call of each job that is due.
    pub fn start_jobs(&mut self) {
        for replica in 0..self.replicas.len() {
            while let Some((job, line)) = self.replicas[replica].engine.poll_upkeep(self.now()) {
                self.advance(Running {
                    replica,
                    job,
                    line,
                    answer: None,
                });
            }
        }
    }

    /// The oldest job gets its answer, and makes its next call.
    pub fn answer_a_job(&mut self) {
        if !self.jobs.is_empty() {
            let running = self.jobs.remove(0);
            self.advance(running);
        }
    }

    /// Time passes while a job waits for another's lease.
    pub fn finish_jobs(&mut self) {
        while let Some(running) = self.jobs.first() {
            self.wait(if running.answer.is_none() { 10 } else { 0 });
            self.answer_a_job();
        }
    }

    pub fn settle(&mut self) {
        self.start_jobs();
        self.finish_jobs();
        self.write();
    }

    fn advance(&mut self, mut running: Running) {
        let engine = &self.replicas[running.replica].engine;
        let now = self.now();
        if let Some(answer) = running.answer.take() {
            engine.on_own_reply(&mut running.job, &answer, now);
        }
        match engine.advance(&mut running.job, now) {
            Progress::Call(call) => {
                let served = self
                    .upstream
                    .serve(with(&running.line, call.body, &call.betas));
                running.answer = Some(served.answer(running.job.request().prompt.api));
                self.summaries.extend(
                    served
                        .record
                        .filter(|record| record.purpose == RequestPurpose::Summary),
                );
            }
            Progress::Wait(_) => {}
            Progress::Done => return engine.finish(running.job, now),
        }
        self.jobs.push(running);
    }

    /// The ledger's total is the provider's bill.
    #[track_caller]
    pub fn assert_billed_truly(&self) {
        let ledger = self.machine.store.totals().unwrap().total_usd;
        let bill = self.upstream.provider.total_usd();
        assert!(
            (ledger / bill - 1.0).abs() < 1e-6,
            "the ledger has ${ledger} of ${bill}"
        );
    }

    /// What the planner has warned the user of.
    pub fn planner_warnings(&self) -> Vec<String> {
        let notices = self
            .machine
            .store
            .notices(None, 0.0, 100)
            .unwrap()
            .into_iter();
        notices
            .filter(|notice| notice.kind == "planner")
            .map(|notice| notice.text)
            .collect()
    }

    pub fn notices(&self) -> Vec<String> {
        self.machine
            .store
            .notices(None, 0.0, 100)
            .unwrap()
            .into_iter()
            .map(|notice| notice.kind)
            .collect()
    }
}

fn with(line: &SimRequest, body: bytes::Bytes, betas: &[&str]) -> SimRequest {
    let mut request = SimRequest {
        body,
        ..line.clone()
    };
    request.headers.extend(
        betas
            .iter()
            .map(|beta| ("anthropic-beta".to_owned(), (*beta).to_owned())),
    );
    request
}
