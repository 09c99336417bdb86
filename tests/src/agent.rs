//! A harness that talks through the proxy, to a model that says what the test tells it to.

use std::sync::Arc;

use longhaul_sim::{
    ModelAnswer, RequestPurpose, ScriptStep, SeenCall, SimClient, SimReply, ToolOutput,
};
use serde_json::{Value, json};

use crate::Proxy;

const SECONDS_PER_STEP: u64 = 5;

/// Each step gives the provider's record of what the proxy sent for it. Clone an agent to fork it.
#[derive(Clone)]
pub struct Agent<'a> {
    proxy: &'a Proxy,
    pub conversation: SimClient,
    /// Unless this is set, a step fails the test once the provider has refused anything, even if the proxy recovered.
    pub expects_refusals: bool,
}

impl<'a> Agent<'a> {
    pub fn new(proxy: &'a Proxy, conversation: SimClient) -> Self {
        Agent {
            proxy,
            conversation,
            expects_refusals: false,
        }
    }

    pub fn user(&mut self, text: &str) {
        self.conversation.user(text);
    }

    /// Sends the history as it is, and checks nothing.
    pub fn send(&self) -> SimReply {
        self.proxy.send(&self.conversation.request())
    }

    /// Sends the history as it is and throws the answer away, as a harness does before a retry.
    #[track_caller]
    pub fn view(&self) -> Arc<SeenCall> {
        self.clone().exchange(ModelAnswer::text("Done."))
    }

    /// A few seconds later, sends the history and adds the model's answer.
    #[track_caller]
    pub fn ask(&mut self, answer: ModelAnswer) -> Arc<SeenCall> {
        self.proxy.advance(SECONDS_PER_STEP);
        self.exchange(answer)
    }

    /// The model ends its turn, and the user starts the next.
    #[track_caller]
    pub fn next_turn(&mut self, user: &str) -> Arc<SeenCall> {
        let record =
            self.ask(ModelAnswer::text("That is done.").thinking("Nothing is left to do."));
        self.user(user);
        record
    }

    /// The model thinks and calls a tool. The output reaches the proxy with the next step.
    #[track_caller]
    pub fn tool(
        &mut self,
        name: &str,
        arguments: Value,
        output: impl Into<ToolOutput>,
    ) -> Arc<SeenCall> {
        let record =
            self.ask(ModelAnswer::call(name, arguments).thinking("I need a tool for this."));
        self.conversation.results([output]);
        record
    }

    #[track_caller]
    pub fn read(&mut self, path: &str, output: impl Into<ToolOutput>) -> Arc<SeenCall> {
        self.tool("read", json!({"path": path}), output)
    }

    #[track_caller]
    pub fn shell(&mut self, command: &str, output: impl Into<ToolOutput>) -> Arc<SeenCall> {
        self.tool("bash", json!({"command": command}), output)
    }

    /// Plays one step of a script at its own time.
    #[track_caller]
    pub fn step(&mut self, step: &ScriptStep) -> Arc<SeenCall> {
        self.proxy.advance_to(step.at);
        if let Some(text) = &step.user {
            self.user(text);
        }
        let record = self.exchange(step.answer.clone());
        step.finish(&mut self.conversation);
        record
    }

    pub fn play(&mut self, steps: impl IntoIterator<Item = ScriptStep>) -> Vec<Arc<SeenCall>> {
        steps.into_iter().map(|step| self.step(&step)).collect()
    }

    #[track_caller]
    fn exchange(&mut self, answer: ModelAnswer) -> Arc<SeenCall> {
        let provider = &self.proxy.provider;
        let api = self.conversation.api;
        provider.answer_next(answer);
        let reply = self.send();
        assert_eq!(reply.status, 200, "{api:?}: {}", reply.text());
        if let Err(error) = self.conversation.receive(&reply.body()) {
            panic!("{api:?}: the harness got an error: {error}");
        }
        let refusals = provider.refusals();
        assert!(
            self.expects_refusals || refusals.is_empty(),
            "{api:?}: the provider refused: {refusals:?}"
        );
        provider
            .records_of(RequestPurpose::Step)
            .pop()
            .expect("the provider saw the step")
    }
}
