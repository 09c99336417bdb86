use std::sync::Arc;

use longhaul_sim::{ScriptStep, SeenCall, SimApi, SimClient, SimServer};
use longhaul_tests::{Agent, Postgres, Proxy, Setup};

pub const SMALL_SPILL: &str = "spill.above_bytes = 4096";
pub const GUARDED: &str = "spill.above_bytes = 4096\naccess.tokens = 'required'";

pub struct Fleet {
    pub replicas: [Proxy; 3],
    pub provider: Arc<SimServer>,
    pub database: Postgres,
}

impl Fleet {
    /// The replicas start at the same moment, on an empty database.
    pub fn start(config: &str) -> Fleet {
        let database = Postgres::start();
        let provider = Arc::new(SimServer::start().unwrap());
        let start = |machine| {
            let setup = Setup::config(config).env("LONGHAUL_STORE", &database.url());
            setup
                .env("LONGHAUL_MACHINE", machine)
                .start_before(provider.clone())
        };
        let replicas = std::thread::scope(|scope| {
            ["a", "b", "c"]
                .map(|machine| scope.spawn(move || start(machine)))
                .map(|replica| replica.join().unwrap())
        });
        Fleet {
            replicas,
            provider,
            database,
        }
    }

    pub fn on(&self, replica: usize, conversation: &SimClient) -> Agent<'_> {
        Agent::new(&self.replicas[replica % 3], conversation.clone())
    }

    /// A new agent with a token in its base URL.
    pub fn agent_of(&self, replica: usize, api: SimApi, token: &str) -> Agent<'_> {
        let mut agent = self.replicas[replica % 3].agent(api);
        agent.conversation.path_prefix = format!("/{token}");
        agent
    }

    /// A conversation whose newest output is too long to be sent whole, and has not been sent yet.
    pub fn with_long_output(&self, api: SimApi, output: &str) -> SimClient {
        let mut agent = self.replicas[0].agent(api);
        agent.shell("cat build.log", output);
        self.settle();
        agent.conversation
    }

    /// Each step goes to the next replica.
    pub fn play(
        &self,
        conversation: &mut SimClient,
        steps: impl Iterator<Item = ScriptStep>,
    ) -> Vec<Arc<SeenCall>> {
        let play = |(turn, step): (usize, ScriptStep)| {
            self.advance_to(step.at);
            let mut agent = self.on(turn, conversation);
            let record = agent.step(&step);
            *conversation = agent.conversation;
            record
        };
        steps.enumerate().map(play).collect()
    }

    /// Finishes the work that is due on all replicas at once, and gives the next timer of any.
    pub fn settle(&self) -> Option<u64> {
        std::thread::scope(|scope| {
            let settling = self
                .replicas
                .each_ref()
                .map(|replica| scope.spawn(|| replica.settle()));
            settling
                .into_iter()
                .filter_map(|replica| replica.join().unwrap())
                .min()
        })
    }

    pub fn advance_to(&self, unix_seconds: u64) {
        let mut next = self.settle();
        while self.provider.now() < unix_seconds {
            self.provider.set_now(
                next.unwrap_or(unix_seconds)
                    .clamp(self.provider.now() + 1, unix_seconds),
            );
            next = self.settle();
        }
    }

    #[track_caller]
    pub fn assert_ledger_is_whole(&self) {
        self.settle();
        let cost = self.replicas[1].api("cost");
        let billed = self.provider.total_usd();
        assert_eq!(cost["calls"], self.provider.records().len());
        assert!(
            (cost["total_usd"].as_f64().unwrap() / billed - 1.0).abs() < 0.01,
            "{cost} against {billed}"
        );
    }
}
