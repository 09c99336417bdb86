//! A bug of ours costs an edit or a figure, never the request.

use longhaul_tests::Setup;

use super::*;
use crate::common::*;

fn panic_in(proxy: &Proxy, part: &str) {
    proxy.restart_with(Setup::config(SPILLING).env("E2E_PANIC_IN", part));
}

#[test]
fn a_panic_in_preparing_costs_the_new_edit_and_keeps_those_in_force() {
    for part in ["the planner", "splicing", "preparing a request"] {
        let proxy = Proxy::with_config(SPILLING);
        let (mut agent, before) = agent_with_a_spill(&proxy);
        panic_in(&proxy, part);
        let after = step_with(&mut agent, "second");
        assert!(
            after.prompt.extends(&before.prompt) && after.prompt.contains(&large("second")),
            "{part}"
        );
        proxy.wait_for_log(&format!("{part} panicked"));
        assert_billed_truly(&proxy);
    }
}

#[test]
fn a_batch_that_panics_loses_no_ledger_row() {
    let proxy = Proxy::start();
    panic_in(&proxy, "writing the ledger");
    lint_files(&mut proxy.agent(SimApi::Anthropic), 0..3);
    assert_eq!(request_counts(&proxy), [3]);
    assert_billed_truly(&proxy);
}

#[test]
fn a_panic_in_the_usage_tap_leaves_the_reply_whole_and_its_figures_an_estimate() {
    let proxy = Proxy::start();
    panic_in(&proxy, "the usage tap");
    let reply = proxy.agent(SimApi::Anthropic).send();
    assert_eq!(
        (reply.status, reply.text()),
        (200, proxy.provider.last().unwrap().reply.text())
    );
    proxy.wait_for_log("the usage tap panicked");
    proxy.wait_for_log("; estimated");
}

#[test]
fn a_panic_anywhere_else_leaves_the_request_and_its_reply_whole() {
    let proxy = Proxy::start();
    for part in [
        "reading a body",
        "preparing a request",
        "splicing",
        "recording a call",
        "writing the ledger",
    ] {
        panic_in(&proxy, part);
        let agent = proxy.agent(SimApi::Anthropic);
        for _ in 0..2 {
            assert_eq!(
                agent.view().request.body,
                agent.conversation.request().body,
                "{part}"
            );
        }
        proxy.wait_for_log(&format!("{part} panicked"));
    }
}
