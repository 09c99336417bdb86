//! The ledger against the provider's own bill.

use longhaul_sim::{
    Fault, ModelAnswer, Reporting, RequestPurpose, SimApi, SimClient, SimStop, Simulator,
    StallGate, WorkScript,
};
use longhaul_tests::{Proxy, Setup, eventually, lines};
use serde_json::json;

use crate::common::*;

#[test]
fn the_total_is_the_providers_bill_streamed_or_not() {
    on_each_api("", |proxy, mut agent| {
        for (index, step) in WorkScript::new(4).take(24).enumerate() {
            agent.conversation.stream = index % 2 == 0;
            agent.step(&step);
        }
        assert_billed_truly(proxy);
        proxy.restart();
        assert_billed_truly(proxy);
    });
}

#[test]
fn a_long_context_is_priced_at_its_tier() {
    let proxy = Setup::default().arg("--observe").start();
    let mut agent = proxy.agent(SimApi::Responses);
    agent.user(&lines("paste", 1_200_000));
    assert!(agent.view().usage.prompt() > 272_000);
    assert_billed_truly(&proxy);
}

#[test]
fn a_price_in_the_settings_wins() {
    let proxy = Proxy::with_config("[models.\"gpt-5.5\"]\nprices = { input = 100, output = 1000 }");
    let usage = proxy.agent(SimApi::Chat).view().usage;
    assert_close(
        cost(&proxy, "total_usd"),
        (usage.input * 100 + usage.output * 1000) as f64 / 1e6,
        1e-4,
    );
}

#[test]
fn an_unknown_model_is_counted_as_unpriced() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Chat);
    let priced = agent.view().usd;
    agent.conversation.model = "my-own-model".into();
    lint_files(&mut agent, 0..2);
    assert_close(cost(&proxy, "total_usd"), priced, 1e-4);
    assert_eq!(cost(&proxy, "unpriced_calls"), 2.0);
}

#[test]
fn a_chat_stream_without_usage_is_asked_for_it_and_the_extra_chunk_is_hidden() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Chat);
    agent.conversation.include_usage = false;
    let reply = agent.send();
    let mut upstream = proxy.provider.last().unwrap().reply.clone();
    let extra = upstream.chunks.remove(upstream.chunks.len() - 2);
    assert!(String::from_utf8_lossy(&extra).contains("prompt_tokens"));
    assert_eq!(reply.text(), upstream.text());
    assert_billed_truly(&proxy);
}

#[test]
fn a_call_with_no_reported_usage_is_counted_and_marked_as_an_estimate() {
    let proxy = Proxy::start();
    proxy
        .provider
        .configure(|profile| profile.reporting = Reporting::Nothing);
    let mut agent = proxy.agent(SimApi::Chat);
    agent.user(&report(0));
    agent.ask(ModelAnswer::text(report(1)));
    assert_close(cost(&proxy, "total_usd"), proxy.provider.total_usd(), 0.3);
    proxy.wait_for_log("estimated");
}

#[test]
fn an_aborted_call_is_in_the_ledger() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.user(&report(0));
    proxy.provider.fail_next(
        RequestPurpose::Step,
        Fault::StallAfter(2, StallGate::default()),
    );
    let mut stream = proxy.open(&agent.conversation.request());
    stream.next_chunk().unwrap();
    drop(stream);
    eventually("the call is recorded", || request_counts(&proxy) == [1]);
    assert_close(cost(&proxy, "total_usd"), proxy.provider.total_usd(), 0.01);
}

#[test]
fn a_refused_call_costs_nothing() {
    on_each_api("", |proxy, agent| {
        proxy.provider.fail_next(
            RequestPurpose::Step,
            Fault::error(agent.conversation.api, 429, "Slow down."),
        );
        agent.send();
        agent.view();
        assert_billed_truly(proxy);
        assert_eq!(request_counts(proxy), [2]);
    });
}

#[test]
fn a_subscriptions_dollars_are_kept_apart_from_spend() {
    let proxy = Proxy::start();
    let spent = proxy.agent(SimApi::Chat).view().usd;
    proxy
        .provider
        .reply_with_header("anthropic-ratelimit-unified-5h-utilization", "0.37");
    let mut agent = proxy.agent(SimApi::Anthropic);
    set_header(&mut agent, "x-api-key", "");
    set_header(&mut agent, "authorization", "Bearer sk-ant-oat01-simulated");
    let equivalent = agent.view().usd;
    assert_close(cost(&proxy, "total_usd"), spent, 1e-4);
    let totals = proxy.api("cost");
    assert_close(
        totals["subscription"]["total_usd"].as_f64().unwrap(),
        equivalent,
        1e-4,
    );
    assert!(
        is_on_disk(&proxy, "unified-5h-utilization"),
        "the quota headers were not kept"
    );
    proxy.wait_for_log("API-equivalent");
}

#[test]
fn the_saving_is_measured_against_a_cached_direct_run() {
    on_each_api(
        "spill.above_bytes = 8192\nprune.floor_tokens = 20000\nprune.keep_recent_tokens = 4000",
        |proxy, mut agent| {
            let direct = Simulator::default();
            let mut alone = SimClient::new(agent.conversation.api);
            agent.conversation = alone.clone();
            for step in WorkScript::new(3).take(70) {
                agent.step(&step);
                step.begin(&direct, &mut alone);
                alone
                    .receive(&direct.call(&alone.request()).body())
                    .unwrap();
                step.finish(&mut alone);
            }
            assert_billed_truly(proxy);
            assert_close(cost(proxy, "direct_estimate_usd"), direct.total_usd(), 0.05);
            assert!(proxy.provider.total_usd() < direct.total_usd());
        },
    );
}

#[test]
fn with_no_edit_there_is_no_saving() {
    on_each_api("", |proxy, mut agent| {
        lint_files(&mut agent, 0..6);
        assert_close(
            cost(proxy, "direct_estimate_usd"),
            cost(proxy, "total_usd"),
            0.01,
        );
    });
}

#[test]
fn each_call_gets_one_log_line() {
    let proxy = Proxy::start();
    lint_files(&mut proxy.agent(SimApi::Anthropic), 0..3);
    let calls = || {
        proxy
            .log()
            .lines()
            .filter(|line| line.contains("claude-sonnet-5-6") && line.contains('$'))
            .count()
    };
    eventually("three calls are logged", || calls() >= 3);
    assert_eq!(calls(), 3);
}

#[test]
fn a_row_has_the_model_the_tokens_the_times_and_the_stop_reason() {
    on_each_api("", |proxy, mut agent| {
        lint_files(&mut agent, 0..2);
        let seen = agent.ask(ModelAnswer::text("It was cut o").stopped(SimStop::Length));
        let id = proxy.api("conversations")[0]["id"]
            .as_str()
            .unwrap()
            .to_owned();
        let point = proxy.api(&format!("conversations/{id}"))["timeline"][2].clone();
        let row = proxy.api(&format!("calls/{}", point["id"].as_str().unwrap()));
        assert_eq!(
            (&row["model"], &row["stop"]),
            (&json!(seen.prompt.model), &json!("length")),
            "{row}"
        );
        assert_eq!(row["usage"]["cache_read"], seen.usage.cache_read, "{row}");
        assert_eq!(row["usage"]["output"], seen.usage.output, "{row}");
        assert!(
            row["first_byte_ms"].as_f64().unwrap() <= row["duration_ms"].as_f64().unwrap(),
            "{row}"
        );
    });
}

#[test]
fn a_setting_marks_an_upstream_as_a_subscription() {
    let proxy = Proxy::with_config("[upstreams.plan]\nurl = \"{provider}\"\nsubscription = true");
    let mut agent = proxy.agent(SimApi::Chat);
    agent.conversation.path_prefix = "/plan".into();
    let equivalent = agent.view().usd;
    assert_eq!(cost(&proxy, "total_usd"), 0.0);
    assert_close(
        proxy.api("cost")["subscription"]["total_usd"]
            .as_f64()
            .unwrap(),
        equivalent,
        1e-4,
    );
}

#[test]
fn a_cache_that_outlives_its_promise_or_is_older_than_the_proxy_is_no_saving() {
    let proxy = Proxy::with_config(SPILLING);
    proxy
        .provider
        .configure(|profile| profile.caching = longhaul_sim::Caching::Prefix { seconds: 7200 });
    let mut agent = proxy.agent(SimApi::Chat);
    lint_files(&mut agent, 0..30);
    let saving_of = |agent: &mut longhaul_tests::Agent| {
        let before = cost(&proxy, "net_saving_usd");
        let paid = agent.view();
        assert!(paid.usage.cache_read > 40_000);
        cost(&proxy, "net_saving_usd") - before
    };
    agent.shell("make", lines("build", 9000));
    proxy.settle();
    proxy.kill();
    std::fs::remove_dir_all(proxy.data_dir()).unwrap();
    proxy.restart();
    assert!(saving_of(&mut agent) < 0.01, "at first sight");
    proxy.advance(3600);
    assert!(saving_of(&mut agent) < 0.01, "after a pause");
}

#[test]
fn an_advisors_pass_is_priced_as_its_own_model() {
    let proxy = Proxy::start();
    let passes = json!([
        {"type": "advisor_message", "model": "claude-opus-5-5", "input_tokens": 50_000, "output_tokens": 2000},
        {"type": "message", "input_tokens": 1000, "output_tokens": 0},
    ]);
    let reply = json!({"stop_reason": "end_turn", "usage": {"iterations": passes}});
    proxy.provider.fail_next(
        RequestPurpose::Step,
        Fault::Reply(longhaul_sim::SimReply::json(200, &reply)),
    );
    proxy.agent(SimApi::Anthropic).send();
    assert_close(cost(&proxy, "total_usd"), 0.24 + 0.002, 1e-6);
    assert_close(cost(&proxy, "direct_estimate_usd"), 0.242, 1e-6);
}
