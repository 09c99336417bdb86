//! Renewing the cache in a pause: when it is done, what it costs, and what ends it.

use longhaul_sim::{Answer, Api, Fault, Purpose};
use longhaul_tests::{Agent, Proxy};

use crate::common::*;

const NO_CUTS: &str = "prune.enabled = false\ncompact.enabled = false\n";

fn warming(more: &str) -> Proxy {
    Proxy::with_config(&format!("{NO_CUTS}cache.keep_warm = true\n{more}"))
}

/// A conversation that is worth keeping warm, at the end of a turn.
fn worked<'a>(proxy: &'a Proxy, headers: &[(&str, &str)]) -> Agent<'a> {
    let mut agent = proxy.agent(Api::Anthropic);
    headers.iter().for_each(|(name, value)| set_header(&mut agent, name, value));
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
    proxy.provider.records_of(Purpose::Ping).iter().map(|record| record.usd).collect()
}

#[test]
fn a_pause_is_bridged_and_the_ledger_has_the_net_result() {
    let bill = |proxy: &Proxy| {
        let mut agent = worked(proxy, &[]);
        proxy.advance(500);
        let back = agent.ask(Answer::text("Done."));
        proxy.advance(LONG_PAUSE);
        (back.usage, proxy.provider.total_usd())
    };
    let (off, on) = (Proxy::with_config(NO_CUTS), warming(""));
    let ((cold, paid_off), (warm, paid_on)) = (bill(&off), bill(&on));

    assert!(renewals(&off).is_empty() && cold.cache_read == 0, "it is off by default");
    assert!(warm.cache_read * 10 > warm.prompt() * 9);
    assert_close(cost(&on, "keep_warm_usd"), renewals(&on).iter().sum(), 1e-4);
    assert_close(cost(&on, "keep_warm_net_usd"), paid_off - paid_on, 0.05);
    assert_close(cost(&off, "keep_warm_forgone_usd"), paid_off - paid_on, 0.05);
    assert_billed_truly(&on);
}

#[test]
fn a_request_that_memory_has_no_room_for_is_renewed_from_the_archive() {
    // Its body lies between a 64th and an eighth of this.
    let (ample, tight) = (warming(""), warming("limits.buffered_bytes = 2000000"));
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
    let under = |cap: &str| in_a_long_pause(&warming(&format!("cache.{cap} = {}", uncapped[0] * 2.5))).len();
    assert_eq!(under("keep_warm_pause_usd"), 2);
    assert_eq!(under("keep_warm_daily_usd"), 1, "the short pause had one too");
}

#[test]
fn there_is_none_after_a_401_or_a_429() {
    for status in [401, 429] {
        let refusal = || Fault::error(Api::Anthropic, status, "Not now.");
        let proxy = warming("");
        worked(&proxy, &[]);
        proxy.provider.fail_next(Purpose::Ping, refusal());
        proxy.advance(LONG_PAUSE);
        assert_eq!(renewals(&proxy).len(), 1, "{status} on our own call");

        let proxy = warming("");
        let agent = worked(&proxy, &[]);
        proxy.provider.fail_next(Purpose::Step, refusal());
        assert_eq!(agent.send().status, status);
        proxy.advance(LONG_PAUSE);
        assert_eq!(renewals(&proxy).len(), 0, "{status} on the agent's call");
    }
}

#[test]
fn there_is_none_for_a_side_request_or_a_finished_sub_agent() {
    let proxy = warming("");
    worked(&proxy, &[("x-claude-code-session-id", "s1"), ("x-claude-code-agent-id", "a1")]);
    let mut title = proxy.agent(Api::Anthropic);
    title.conversation.tools.clear();
    title.user(&format!("Name this chat: {}", (0..20).map(report).collect::<String>()));
    title.ask(Answer::text("Linting"));
    proxy.advance(LONG_PAUSE);
    assert_eq!(renewals(&proxy).len(), 0);
}

#[test]
fn conversations_that_fall_due_together_share_the_daily_cap() {
    let proxy = warming("cache.keep_warm_daily_usd = 0.01");
    let mut agents = ["a", "b", "c", "d"].map(|name| {
        let mut agent = proxy.agent(Api::Anthropic);
        agent.user(name);
        (0..20).for_each(|number| drop(agent.shell("lint", report(number))));
        agent
    });
    agents.iter_mut().for_each(|agent| drop(agent.view()));
    proxy.provider.take_records();
    proxy.advance(290);
    let made = renewals(&proxy);
    assert!(!made.is_empty() && made.iter().sum::<f64>() <= 0.01 && made[0] * 4.0 > 0.01, "{made:?}");
}
