//! A harness that talks through the proxy, to a model that says what the test tells it to.

use std::sync::Arc;

use longhaul_sim::{Answer, Conversation, Output, Purpose, Record, Reply, Step};
use serde_json::{Value, json};

use crate::Proxy;

const SECONDS_PER_STEP: u64 = 5;

/// Each step gives the provider's record of what the proxy sent for it. Clone an agent to fork it.
#[derive(Clone)]
pub struct Agent<'a> {
    proxy: &'a Proxy,
    pub conversation: Conversation,
    /// Unless this is set, a step fails the test once the provider has refused anything, even if the proxy recovered.
    pub expects_refusals: bool,
}

impl<'a> Agent<'a> {
    pub fn new(proxy: &'a Proxy, conversation: Conversation) -> Self {
        Agent { proxy, conversation, expects_refusals: false }
    }

    pub fn user(&mut self, text: &str) {
        self.conversation.user(text);
    }

    /// Sends the history as it is, and checks nothing.
    pub fn send(&self) -> Reply {
        self.proxy.send(&self.conversation.request())
    }

    /// Sends the history as it is and throws the answer away, as a harness does before a retry.
    #[track_caller]
    pub fn view(&self) -> Arc<Record> {
        self.clone().exchange(Answer::text("Done."))
    }

    /// A few seconds later, sends the history and adds the model's answer.
    #[track_caller]
    pub fn ask(&mut self, answer: Answer) -> Arc<Record> {
        self.proxy.advance(SECONDS_PER_STEP);
        self.exchange(answer)
    }

    /// The model ends its turn, and the user starts the next.
    #[track_caller]
    pub fn next_turn(&mut self, user: &str) -> Arc<Record> {
        let record = self.ask(Answer::text("That is done.").thinking("Nothing is left to do."));
        self.user(user);
        record
    }

    /// The model thinks and calls a tool. The output reaches the proxy with the next step.
    #[track_caller]
    pub fn tool(&mut self, name: &str, arguments: Value, output: impl Into<Output>) -> Arc<Record> {
        let record = self.ask(Answer::call(name, arguments).thinking("I need a tool for this."));
        self.conversation.results([output]);
        record
    }

    #[track_caller]
    pub fn read(&mut self, path: &str, output: impl Into<Output>) -> Arc<Record> {
        self.tool("read", json!({"path": path}), output)
    }

    #[track_caller]
    pub fn shell(&mut self, command: &str, output: impl Into<Output>) -> Arc<Record> {
        self.tool("bash", json!({"command": command}), output)
    }

    /// Plays one step of a script at its own time.
    #[track_caller]
    pub fn step(&mut self, step: &Step) -> Arc<Record> {
        self.proxy.advance_to(step.at);
        if let Some(text) = &step.user {
            self.user(text);
        }
        let record = self.exchange(step.answer.clone());
        step.finish(&mut self.conversation);
        record
    }

    pub fn play(&mut self, steps: impl IntoIterator<Item = Step>) -> Vec<Arc<Record>> {
        steps.into_iter().map(|step| self.step(&step)).collect()
    }

    #[track_caller]
    fn exchange(&mut self, answer: Answer) -> Arc<Record> {
        let (provider, api) = (&self.proxy.provider, self.conversation.api);
        provider.answer_next(answer);
        let reply = self.send();
        assert_eq!(reply.status, 200, "{api:?}: {}", reply.text());
        if let Err(error) = self.conversation.receive(&reply.body()) {
            panic!("{api:?}: the harness got an error: {error}");
        }
        let refusals = provider.refusals();
        assert!(self.expects_refusals || refusals.is_empty(), "{api:?}: the provider refused: {refusals:?}");
        provider.records_of(Purpose::Step).pop().expect("the provider saw the step")
    }
}
