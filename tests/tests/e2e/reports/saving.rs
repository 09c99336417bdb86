//! The estimate of the direct run, beside a real one.

use longhaul_sim::{Fault, ModelAnswer, RequestPurpose, SimApi, SimReply};
use longhaul_tests::{Agent, Proxy, Setup, lines};
use serde_json::json;

use super::{cli, number};
use crate::common::{
    CLAUDE_CODE, PRUNING, SPILLING, assert_close, cost, lint_files, prune, report, set_header,
};

fn estimates(proxy: &Proxy) -> [f64; 2] {
    ["direct_estimate_usd", "direct_estimate_at_most_usd"].map(|field| cost(proxy, field))
}

/// The same call again, from a provider that misses `tokens` of the prompt that it has just cached.
fn miss(proxy: &Proxy, agent: &Agent, tokens: u64) {
    let prompt = agent.view().usage.prompt();
    let missed = tokens.min(prompt);
    let usage = json!({"input_tokens": 0, "cache_read_input_tokens": prompt - missed, "cache_creation_input_tokens": missed});
    let reply = SimReply::json(200, &json!({"stop_reason": "end_turn", "usage": usage}));
    proxy
        .provider
        .fail_next(RequestPurpose::Step, Fault::Reply(reply));
    agent.send();
}

#[test]
fn a_small_miss_costs_the_direct_run_as_many_tokens_and_a_whole_one_its_whole_prompt() {
    let added = |setup: Setup| {
        let proxy = setup.start();
        let mut agent = proxy.agent(SimApi::Anthropic);
        lint_files(&mut agent, 0..20);
        proxy.advance(7200);
        agent.view();
        [1200, u64::MAX].map(|tokens| {
            let before = cost(&proxy, "direct_estimate_usd");
            miss(&proxy, &agent, tokens);
            cost(&proxy, "direct_estimate_usd") - before
        })
    };
    let estimated = added(Setup::config(PRUNING));
    let real = added(Setup::default().arg("--observe"));
    for (estimated, real) in estimated.into_iter().zip(real) {
        assert_close(estimated, real, 0.1);
    }
}

/// Both estimates, for a run in which the agent does `after_the_cut` and then goes on for a while.
fn with(after_the_cut: impl Fn(&mut Agent)) -> [f64; 2] {
    let proxy = Proxy::with_config(PRUNING);
    let mut agent = proxy.agent(SimApi::Chat);
    prune(&proxy, &mut agent);
    after_the_cut(&mut agent);
    lint_files(&mut agent, 20..23);
    let [least, most] = estimates(&proxy);
    assert_eq!(
        cli(&proxy, &["cost"]).contains("; at most ~$"),
        most > least * 1.02
    );
    [least, most]
}

#[test]
fn what_the_agent_fetches_again_is_told_by_its_content_and_counts_only_at_the_high_end() {
    let [plain, plain_at_most] = with(|_| {});
    assert_eq!(plain, plain_at_most);
    let numbered = |number| {
        report(number)
            .lines()
            .map(|line| format!("  12→{line}\n"))
            .collect::<String>()
    };
    let [least, most] = with(|agent| {
        agent.tool("mcp__notes__fetch", json!({"id": 1}), report(1));
        agent.shell("python3 show.py", numbered(2) + &numbered(3));
    });
    assert_close(least, plain, 0.01);
    assert!(most > plain * 1.05, "{most} against {plain}");

    let much_later = |fetches_again: bool| {
        with(|agent| {
            for step in 0..10 {
                agent.shell(&format!("touch {step}"), "");
            }
            if fetches_again {
                agent.tool("browse", json!({"page": 4}), report(4) + &report(5));
            }
        })
    };
    assert_close(much_later(true)[0], much_later(false)[0], 0.01);

    let [news, news_at_most] =
        with(|agent| drop(agent.shell("python3 show.py", lines("news", 12_000))));
    assert!(
        news > plain * 1.03 && news == news_at_most,
        "{news} against {plain}"
    );
}

#[test]
fn a_read_that_is_made_again_beside_a_new_one_is_left_out_by_itself() {
    let call = |path: &str| {
        ModelAnswer::call("read", json!({"path": path}))
            .calls
            .remove(0)
    };
    let [alone, _] = with(|agent| drop(agent.read("new.rs", lines("news", 3000))));
    let [beside, at_most] = with(|agent| {
        agent.ask(ModelAnswer {
            calls: vec![call("new.rs"), call("old.rs")],
            ..ModelAnswer::default()
        });
        agent
            .conversation
            .results([lines("news", 3000), report(1) + &report(2)]);
    });
    assert_close(beside, alone, 0.01);
    assert!(at_most > alone * 1.02, "{at_most} against {alone}");
}

#[test]
fn the_direct_run_compacts_as_claude_code_does_before_it_sends_too_much_and_keeps_no_tail() {
    let proxy = Proxy::with_config(
        "spill.above_bytes = 8192\ncompact.enabled = false\nprune.enabled = false",
    );
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.conversation.model = "claude-haiku-4-5".into();
    set_header(&mut agent, "user-agent", CLAUDE_CODE);
    // Each output is 15,000 tokens, so the twelfth takes the history past 167,000.
    proxy
        .provider
        .configure(|profile| profile.bytes_per_token = 3.0);
    let mut direct_tokens = 0.0;
    let mut direct_prompt = |step: usize| {
        agent.shell(
            &format!("make {step}"),
            lines(&format!("part{step}"), 45_000),
        );
        let means = proxy.api("prompts");
        let sum = number(&means["direct"]) * number(&means["calls"]);
        sum - std::mem::replace(&mut direct_tokens, sum)
    };
    let prompts: Vec<f64> = (0..14).map(&mut direct_prompt).collect();
    assert!(
        prompts.iter().all(|tokens| *tokens <= 167_000.0),
        "{prompts:?}"
    );
    let drop = prompts.windows(2).find(|pair| pair[1] < pair[0]);
    assert!(
        drop.is_some_and(|pair| pair[0] > 150_000.0 && pair[1] < 20_000.0),
        "{prompts:?}"
    );
}

#[test]
fn a_cache_that_outlasts_its_promise_does_so_for_the_direct_run_too() {
    let run = |setup: Setup| {
        let proxy = setup.start();
        let mut agent = proxy.agent(SimApi::Chat);
        agent.shell("make", lines("log", 30_000));
        lint_files(&mut agent, 0..4);
        let before = cost(&proxy, "direct_estimate_usd");
        let cached = agent.view().usage.prompt();
        proxy.advance(7200);
        let details = json!({"cached_tokens": cached - 2500});
        let reply = json!({"usage": {"prompt_tokens": cached, "completion_tokens": 1, "prompt_tokens_details": details}});
        proxy.provider.fail_next(
            RequestPurpose::Step,
            Fault::Reply(SimReply::json(200, &reply)),
        );
        agent.send();
        cost(&proxy, "direct_estimate_usd") - before
    };
    assert_close(
        run(Setup::config(SPILLING)),
        run(Setup::default().arg("--observe")),
        0.1,
    );
}
