//! Requests that carry only what is new, while the provider holds the rest.

use std::sync::Arc;

use longhaul_sim::{ClientMessage, ModelAnswer, SeenCall, SimApi};
use longhaul_tests::{Agent, Proxy, lines};
use serde_json::{Value, json};

use crate::common::*;

/// Sends the newest result alone, and has the model read `next`.
fn delta(proxy: &Proxy, agent: &mut Agent, next: &str) -> Arc<SeenCall> {
    let previous: Value =
        serde_json::from_slice(&proxy.provider.last().unwrap().reply.body()).unwrap();
    let mut alone = agent.conversation.clone();
    let newest = alone.body()["input"]
        .as_array()
        .unwrap()
        .last()
        .unwrap()
        .clone();
    alone.messages = vec![ClientMessage::Raw(newest)];
    alone.fields = json!({"previous_response_id": previous["id"], "store": true});
    proxy
        .provider
        .answer_next(ModelAnswer::call("read", json!({"path": next})));
    agent
        .conversation
        .receive(&proxy.send(&alone.request()).body())
        .unwrap();
    proxy.provider.last().unwrap()
}

#[test]
fn a_spill_made_in_a_delta_can_be_read_back_and_holds_when_the_whole_history_comes() {
    let proxy = Proxy::with_config(SPILLING);
    let log = lines("build", 20_000);
    let mut agent = proxy.agent(SimApi::Responses);
    agent.conversation.stream = false;
    agent.conversation.fields = json!({"store": true});
    agent.shell("make", log.as_str());
    let shown = delta(&proxy, &mut agent, "Makefile").prompt.results()[0].to_owned();
    let path = proxy.paths_in(&shown).remove(0).display().to_string();
    agent.conversation.results(["all: build"]);
    delta(&proxy, &mut agent, &path);

    agent
        .conversation
        .results([format!("ENOENT: no such file: {path}")]);
    proxy.settle();
    proxy.restart();
    assert!(
        delta(&proxy, &mut agent, &path).prompt.contains(&log),
        "the failed read was not answered"
    );
    agent
        .conversation
        .results([log.replace("build", "1 build")]);
    assert!(
        delta(&proxy, &mut agent, "done")
            .prompt
            .contains("1 build 00200"),
        "the read was spilled again"
    );

    agent.conversation.results(["ok"]);
    let whole = agent.view();
    assert_eq!(whole.prompt.results()[0], shown);
    assert!(whole.prompt.results()[2].contains(&log));
}
