//! What was said outlives the harness's own compaction.

use longhaul_sim::{Fault, ModelAnswer, RequestPurpose, SimApi, SimRole};
use longhaul_tests::{Agent, Proxy};

use crate::common::*;

pub const RULE: &str = "Never touch the vendor folder.";
pub const DECISION: &str = "We keep cents throughout, since rounding twice lost a penny.";

pub fn decided<'a>(proxy: &'a Proxy, api: SimApi) -> Agent<'a> {
    let mut agent = proxy.agent(api);
    set_header(&mut agent, "user-agent", OPENCODE);
    set_header(&mut agent, "x-session-id", "one");
    agent.next_turn(RULE);
    agent.ask(ModelAnswer::text(DECISION));
    agent.user("Good.");
    compact(&mut agent);
    agent
}

pub fn harness_compacts(agent: &mut Agent) {
    let summary = format!(
        "Some files were linted, in {} bytes.",
        agent.conversation.request().body.len()
    );
    agent.user("Your task is to create a detailed summary of the conversation so far. Respond with text only.");
    agent.ask(ModelAnswer::text(&summary));
    agent.conversation.messages.clear();
    agent.user(&format!(
        "This session is being continued from a previous conversation. {summary}"
    ));
}

/// The content of the last index that `text` names.
pub fn index_in(proxy: &Proxy, text: &str) -> Option<String> {
    let path = proxy
        .paths_in(text)
        .into_iter()
        .rfind(|path| path.to_string_lossy().contains("/index-"))?;
    std::fs::read_to_string(path).ok()
}

#[test]
fn the_dialogue_and_the_old_files_come_back_once_and_stay() {
    for api in SimApi::ALL {
        let proxy = Proxy::with_config(COMPACTING);
        let mut agent = decided(&proxy, api);
        for _ in 0..2 {
            harness_compacts(&mut agent);
            let first = agent.shell("ls", "src");
            let speakers = |text| {
                let units = first
                    .prompt
                    .units
                    .iter()
                    .filter(|unit| unit.content.text() == text);
                units.map(|unit| unit.role).collect::<Vec<_>>()
            };
            assert_eq!(
                (speakers(RULE), speakers(DECISION)),
                (vec![SimRole::User], vec![SimRole::Assistant]),
                "{api:?}"
            );
            assert!(
                index_in(&proxy, &first.prompt.text())
                    .unwrap()
                    .contains(RULE)
            );
            assert!(
                agent
                    .shell("ls src", "main.rs")
                    .prompt
                    .extends(&first.prompt)
            );
            lint_files(&mut agent, 0..3);
        }
    }
}

#[test]
fn it_comes_back_though_the_first_request_after_the_compaction_fails() {
    let proxy = Proxy::with_config(COMPACTING);
    let mut agent = decided(&proxy, SimApi::Anthropic);
    harness_compacts(&mut agent);
    proxy.provider.fail_next(
        RequestPurpose::Step,
        Fault::error(SimApi::Anthropic, 529, "Overloaded."),
    );
    assert_eq!(agent.send().status, 529);
    assert!(agent.view().prompt.contains(DECISION));
}
