//! When the provider refuses our edits.

use longhaul_sim::{Fault, RequestPurpose, SimApi};
use longhaul_tests::{Proxy, lines};

use crate::common::*;

#[test]
fn new_edits_that_are_refused_twice_are_left_out_for_a_while() {
    on_each_api(SPILLING, |proxy, mut agent| {
        let api = agent.conversation.api;
        let home = proxy.home().to_string_lossy().into_owned();
        proxy.provider.fail_when(move |seen| {
            seen.prompt
                .contains(&home)
                .then(|| Fault::error(api, 400, "A new rule."))
        });
        agent.shell("make", lines("row", 30_000));
        assert_eq!(
            agent
                .shell("make test", lines("test", 30_000))
                .prompt
                .results(),
            [lines("row", 30_000)]
        );
        assert!(
            agent
                .shell("make docs", lines("docs", 30_000))
                .prompt
                .contains(&lines("test", 30_000))
        );
        proxy.wait_for_log("gets no new edits for 10 min");

        proxy.settle();
        proxy.restart();
        proxy.provider.take_records();
        assert!(
            agent
                .shell("make dist", lines("dist", 30_000))
                .prompt
                .contains(&lines("docs", 30_000))
        );
        assert_eq!(proxy.provider.take_records().len(), 1);

        proxy.provider.fail_when(|_| None);
        proxy.advance(600);
        assert!(!agent.view().prompt.contains(&lines("dist", 30_000)));
    });
}

#[test]
fn a_retry_keeps_the_edits_already_in_force() {
    on_each_api(SPILLING, |proxy, mut agent| {
        agent.shell("make", lines("row", 30_000));
        let before = agent.shell("make test", lines("test", 30_000));
        proxy.provider.fail_next(
            RequestPurpose::Step,
            Fault::error(agent.conversation.api, 400, "A new rule."),
        );
        let retried = agent.shell("ls", "Makefile");
        assert!(
            retried.prompt.extends(&before.prompt)
                && retried.prompt.contains(&lines("test", 30_000))
        );
        assert!(agent.view().prompt.extends(&retried.prompt));
    });
}

#[test]
fn a_400_that_is_not_our_doing_reaches_the_client_and_withdraws_nothing() {
    on_each_api(SPILLING, |proxy, mut agent| {
        let api = agent.conversation.api;
        agent.shell("make", lines("row", 30_000));
        proxy.provider.take_records();
        proxy
            .provider
            .fail_when(move |_| Some(Fault::error(api, 400, "Your credit is too low.")));
        let reply = agent.send();
        assert!(reply.status == 400 && reply.text().contains("Your credit is too low."));
        assert_eq!(proxy.provider.records().len(), 2);

        proxy.provider.fail_when(|_| None);
        assert!(!agent.view().prompt.contains(&lines("row", 30_000)));
    });
}

#[test]
fn a_400_on_a_request_with_no_new_edit_is_not_retried() {
    on_each_api("", |proxy, agent| {
        proxy.provider.fail_next(
            RequestPurpose::Step,
            Fault::error(agent.conversation.api, 400, "No such model."),
        );
        assert_eq!(agent.send().status, 400);
        assert_eq!(proxy.provider.records().len(), 1);
    });
}

#[test]
fn a_model_that_turns_out_to_bind_thinking_is_refused_only_once() {
    let proxy = Proxy::with_config(PRUNING);
    proxy
        .provider
        .configure(|profile| profile.binds_thinking = true);
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.conversation.model = "claude-sonnet-4-6".into();
    agent.expects_refusals = true;
    prune(&proxy, &mut agent);
    lint_files(&mut agent, 20..22);
    proxy.restart();
    assert!(
        !lint_files(&mut agent, 22..26)
            .pop()
            .unwrap()
            .prompt
            .contains(&report(0))
    );
    assert_eq!(proxy.provider.refusals().len(), 1);
}

#[test]
fn a_conversation_whose_store_was_lost_goes_on() {
    let proxy = Proxy::with_config(SPILLING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.expects_refusals = true;
    agent.shell("make", lines("row", 30_000));
    lint_files(&mut agent, 0..2);
    proxy.kill();
    std::fs::remove_dir_all(proxy.data_dir()).unwrap();
    proxy.restart();
    lint_files(&mut agent, 2..6);
    assert!(proxy.provider.refusals().len() <= 1);
}
