//! A harness that does as a test tells it, and the settings that tests share.

use longhaul_config::Policy;
use longhaul_engine::Halt;
use longhaul_sim::{ModelAnswer, SimApi, SimClient, SimRequest};
use serde_json::{Value, json};

use crate::world::{Trip, World};

/// Clone it to fork it.
#[derive(Clone)]
pub struct Agent {
    pub conversation: SimClient,
    /// Its call ids count from `call_0`, as some servers' do.
    pub counts_calls: bool,
}

impl Agent {
    pub fn new(api: SimApi, task: &str) -> Agent {
        let mut conversation = SimClient::new(api);
        conversation.user(task);
        Agent {
            conversation,
            counts_calls: false,
        }
    }

    pub fn in_session(mut self, id: &str) -> Agent {
        self.conversation
            .headers
            .push(("x-session-id".into(), id.into()));
        self
    }

    /// Sends the history, and leaves it as it is. Upkeep is not done.
    pub fn try_send(&self, world: &mut World) -> Result<Trip, Halt> {
        world.wait(5);
        let flight = world.send(0, self.conversation.request())?;
        let trip = world.land(flight);
        world.write();
        Ok(trip)
    }

    pub fn send(&self, world: &mut World) -> Trip {
        self.try_send(world).unwrap()
    }

    /// Sends the history, adds the model's answer to it, and does the upkeep. The first try must be accepted.
    #[track_caller]
    pub fn ask(&mut self, world: &mut World, answer: ModelAnswer) -> Trip {
        self.ask_with(world, self.conversation.request(), answer)
    }

    /// The same, for a request that the test has changed.
    #[track_caller]
    pub fn ask_with(
        &mut self,
        world: &mut World,
        request: SimRequest,
        answer: ModelAnswer,
    ) -> Trip {
        world.wait(5);
        world.upstream.provider.answer_next(answer);
        let flight = world.send(0, request).unwrap();
        let trip = world.land(flight);
        assert_eq!(trip.statuses(), [200], "{}", trip.tries[0].reply.text());
        self.conversation
            .receive(&trip.last().reply.body())
            .unwrap();
        world.settle();
        trip
    }

    /// The model calls a tool, whose output goes out with the next request.
    #[track_caller]
    pub fn call(&mut self, world: &mut World, tool: &str, arguments: Value, output: &str) -> Trip {
        let trip = self.ask(world, ModelAnswer::call(tool, arguments));
        self.conversation.results([output]);
        trip
    }

    /// The model thinks and runs a command. The output goes out with the next request. Upkeep is not done.
    #[track_caller]
    pub fn run(&mut self, world: &mut World, output: &str) -> Trip {
        let number = self.conversation.messages.len() / 2;
        let mut answer = ModelAnswer::call("bash", json!({"command": format!("check {number}")}))
            .thinking("On it goes.");
        if self.counts_calls {
            answer.calls[0].id = format!("call_{number}");
        }
        world.upstream.provider.answer_next(answer);
        let trip = self.send(world);
        if let Err(error) = self.conversation.receive(&trip.last().reply.body()) {
            panic!("{:?}: {error}", trip.statuses());
        }
        self.conversation.results([output]);
        trip
    }

    /// So many commands with 4 KB of output each, and the upkeep between them.
    #[track_caller]
    pub fn work(&mut self, world: &mut World, label: &str, steps: usize) -> Vec<Trip> {
        let mut trips = Vec::new();
        for step in 0..steps {
            trips.push(self.run(world, &lines(&format!("{label}{step}"), 4000)));
            world.settle();
        }
        trips
    }

    /// The same without longhaul or a provider.
    pub fn work_alone(&mut self, label: &str, steps: usize) {
        for step in 0..steps {
            let command = json!({"command": format!("check {label}{step}")});
            self.conversation
                .assistant(ModelAnswer::call("bash", command));
            self.conversation
                .results([lines(&format!("{label}{step}"), 4000)]);
        }
    }
}

/// At least `bytes` of distinct lines.
pub fn lines(label: &str, bytes: usize) -> String {
    (0..bytes.div_ceil(50))
        .map(|number| format!("{label} {number:05} went through its stages and came out fine\n"))
        .collect()
}

/// At most `bytes` of lines that differ from those of any other number.
pub fn filler(number: usize, bytes: usize) -> String {
    (0..bytes / 30)
        .map(|line| format!("part {number:05} has its line {line:05}\n"))
        .collect()
}

/// Outputs above 8 KB are spilled, and nothing is cut below the window.
pub fn spilling() -> Policy {
    let mut policy = Policy::default();
    policy.spill.above_bytes = Some(8192);
    policy.prune.floor_tokens = Some(1_000_000);
    policy.prune.keep_recent_tokens = Some(2000);
    policy
}

/// Only summaries keep the view under 16,000 tokens.
pub fn compacting() -> Policy {
    let mut policy = spilling();
    policy.prune.enabled = false;
    policy.compact.limit_tokens = Some(16_000);
    policy
}
