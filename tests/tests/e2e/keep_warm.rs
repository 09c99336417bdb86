//! Renewing the cache in a pause: when it is done, what it costs, and what ends it.

use std::sync::Arc;

use longhaul_sim::{Fault, ModelAnswer, RequestPurpose, SeenCall, SimApi};
use longhaul_tests::{Agent, Proxy};
use serde_json::json;

use crate::common::*;

const NO_CUTS: &str = "prune.enabled = false\ncompact.enabled = false\n";

fn warming(more: &str) -> Proxy {
    Proxy::with_config(&format!("{NO_CUTS}cache.keep_warm = true\n{more}"))
}

/// A conversation that is worth keeping warm, at the end of a turn.
fn worked<'a>(proxy: &'a Proxy, headers: &[(&str, &str)]) -> Agent<'a> {
    let mut agent = proxy.agent(SimApi::Anthropic);
    headers
        .iter()
        .for_each(|(name, value)| set_header(&mut agent, name, value));
    lint_files(&mut agent, 0..20);
    agent
}

/// The renewals in a long pause, once a short one has earned what they may stake.
fn in_a_long_pause(proxy: &Proxy) -> Vec<f64> {
    let mut agent = worked(proxy, &[]);
    proxy.advance(500);
    agent.next_turn("Go on.");
    proxy.provider.take_records();
    proxy.advance(LONG_PAUSE);
    renewals(proxy)
}

fn renewals(proxy: &Proxy) -> Vec<f64> {
    proxy
        .provider
        .records_of(RequestPurpose::Ping)
        .iter()
        .map(|record| record.usd)
        .collect()
}

#[test]
fn a_pause_is_bridged_and_the_ledger_has_the_net_result() {
    let bill = |proxy: &Proxy| {
        let mut agent = worked(proxy, &[]);
        proxy.advance(500);
        let back = agent.ask(ModelAnswer::text("Done."));
        proxy.advance(LONG_PAUSE);
        (back.usage, proxy.provider.total_usd())
    };
    let off = Proxy::with_config(NO_CUTS);
    let on = warming("");
    let (cold, paid_off) = bill(&off);
    let (warm, paid_on) = bill(&on);

    assert!(
        renewals(&off).is_empty() && cold.cache_read == 0,
        "it is off by default"
    );
    assert!(warm.cache_read * 10 > warm.prompt() * 9);
    assert_close(cost(&on, "keep_warm_usd"), renewals(&on).iter().sum(), 1e-4);
    assert_close(cost(&on, "keep_warm_net_usd"), paid_off - paid_on, 0.05);
    assert_close(
        cost(&off, "keep_warm_forgone_usd"),
        paid_off - paid_on,
        0.05,
    );
    assert_billed_truly(&on);
}

#[test]
fn a_request_that_memory_has_no_room_for_is_renewed_from_the_archive() {
    // Its body lies between a 64th and an eighth of this.
    let ample = warming("");
    let tight = warming("limits.buffered_bytes = 2000000");
    let expected = in_a_long_pause(&ample);
    assert!(expected.len() > 2);
    assert_eq!(in_a_long_pause(&tight), expected);
}

#[test]
fn it_ends_once_a_return_is_unlikely() {
    let proxy = warming("");
    let made = in_a_long_pause(&proxy).len();
    assert!(made > 1);
    assert_eq!(proxy.settle(), None);
    proxy.advance(86_400);
    assert_eq!(renewals(&proxy).len(), made);
}

#[test]
fn each_cap_holds() {
    let uncapped = in_a_long_pause(&warming(""));
    assert!(uncapped.len() > 2);
    let under = |cap: &str| {
        in_a_long_pause(&warming(&format!("cache.{cap} = {}", uncapped[0] * 2.5))).len()
    };
    assert_eq!(under("keep_warm_pause_usd"), 2);
    assert_eq!(
        under("keep_warm_daily_usd"),
        1,
        "the short pause had one too"
    );
}

#[test]
fn there_is_none_after_a_401_or_a_429() {
    for status in [401, 429] {
        let refusal = || Fault::error(SimApi::Anthropic, status, "Not now.");
        let proxy = warming("");
        worked(&proxy, &[]);
        proxy.provider.fail_next(RequestPurpose::Ping, refusal());
        proxy.advance(LONG_PAUSE);
        assert_eq!(renewals(&proxy).len(), 1, "{status} on our own call");

        let proxy = warming("");
        let agent = worked(&proxy, &[]);
        proxy.provider.fail_next(RequestPurpose::Step, refusal());
        assert_eq!(agent.send().status, status);
        proxy.advance(LONG_PAUSE);
        assert_eq!(renewals(&proxy).len(), 0, "{status} on the agent's call");
    }
}

#[test]
fn there_is_none_for_a_side_request_or_a_finished_sub_agent() {
    let proxy = warming("");
    worked(
        &proxy,
        &[
            ("x-claude-code-session-id", "s1"),
            ("x-claude-code-agent-id", "a1"),
        ],
    );
    let mut title = proxy.agent(SimApi::Anthropic);
    title.conversation.tools.clear();
    title.user(&format!(
        "Name this chat: {}",
        (0..20).map(report).collect::<String>()
    ));
    title.ask(ModelAnswer::text("Linting"));
    proxy.advance(LONG_PAUSE);
    assert_eq!(renewals(&proxy).len(), 0);
}

#[test]
fn conversations_that_fall_due_together_share_the_daily_cap() {
    let proxy = warming("cache.keep_warm_daily_usd = 0.01");
    let mut agents = ["a", "b", "c", "d"].map(|name| {
        let mut agent = proxy.agent(SimApi::Anthropic);
        agent.user(name);
        (0..20).for_each(|number| drop(agent.shell("lint", report(number))));
        agent
    });
    agents.iter_mut().for_each(|agent| drop(agent.view()));
    proxy.provider.take_records();
    proxy.advance(290);
    let made = renewals(&proxy);
    assert!(
        !made.is_empty() && made.iter().sum::<f64>() <= 0.01 && made[0] * 4.0 > 0.01,
        "{made:?}"
    );
}

/// The client's own renewals, as pi sends them. Gives what the provider got for each.
fn renew_as_client(
    proxy: &Proxy,
    agent: &Agent,
    times: usize,
    interval: u64,
) -> Vec<Arc<SeenCall>> {
    let mut renewing = agent.clone();
    renewing.conversation.fields = match agent.conversation.api {
        SimApi::Anthropic => json!({"max_tokens": 1}),
        SimApi::Chat => json!({"max_completion_tokens": 1}),
        SimApi::Responses => json!({"max_output_tokens": 16}),
        SimApi::Gemini => {
            json!({"generationConfig": {"maxOutputTokens": 1, "thinkingConfig": {"includeThoughts": true}}})
        }
    };
    let renew = |_| {
        proxy.advance(interval);
        assert_eq!(renewing.send().status, 200);
        proxy.provider.last().unwrap()
    };
    (0..times).map(renew).collect()
}

#[test]
fn a_clients_own_renewal_gets_the_view_in_force_even_where_a_step_would_be_cut() {
    on_each_api(PRUNING, |proxy, mut agent| {
        agent.shell("ls", "Makefile");
        proxy.settle();
        proxy.cli(&["pause", "last"]).success();
        let before = lint_files(&mut agent, 0..20).pop().unwrap();
        proxy.cli(&["resume", "last"]).success();
        let renewal = renew_as_client(proxy, &agent, 1, LONG_PAUSE).remove(0);
        assert_eq!(renewal.prompt.results(), before.prompt.results());
        proxy.advance(LONG_PAUSE);
        assert_ne!(agent.view().prompt.results(), before.prompt.results());
    });
}

#[test]
fn while_the_client_renews_we_neither_renew_nor_cut_nor_claim_a_saving() {
    let proxy = Proxy::with_config(&format!("{PRUNING}cache.keep_warm = true"));
    let agent = worked(&proxy, &[]);
    let before = agent.view();
    let saving = || cost(&proxy, "direct_estimate_usd") - cost(&proxy, "total_usd");
    let saved = saving();
    renew_as_client(&proxy, &agent, 5, 265);
    proxy.advance(200);
    assert!(agent.view().prompt.extends(&before.prompt));
    assert!(saving() - saved < before.usd * 3.0 && cost(&proxy, "keep_warm_net_usd") == 0.0);

    // Once it is known to renew after we would, we wait for it.
    renew_as_client(&proxy, &agent, 1, 280);
    renew_as_client(&proxy, &agent, 2, 295);
    agent.view();
    renew_as_client(&proxy, &agent, 1, 295);
    proxy.advance(LONG_PAUSE);
    assert_eq!(renewals(&proxy).len(), 9);
}

#[test]
fn the_summary_before_expiry_waits_for_the_clients_last_renewal_and_has_room_to_answer() {
    let proxy = Proxy::with_config("prune.enabled = false");
    let mut agent = proxy.agent(SimApi::Anthropic);
    (0..60).for_each(|number| {
        drop(agent.shell(&format!("lint src/module{number}.rs"), report(number)))
    });
    agent.view();
    proxy.settle();
    let earlier = summaries(&proxy).len();
    renew_as_client(&proxy, &agent, 4, 265);
    assert_eq!(summaries(&proxy).len(), earlier);
    proxy.advance(LONG_PAUSE);
    assert!(
        summaries(&proxy)
            .iter()
            .all(|summary| summary.prompt.max_output > Some(1000))
    );
    agent.next_turn("Go on.");
    assert!(agent.view().prompt.contains(SUMMARY_PROSE) && renewals(&proxy).len() == 4);
}
