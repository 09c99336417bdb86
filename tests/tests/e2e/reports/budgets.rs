//! Budgets, and the other alarms.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use longhaul_sim::{ModelAnswer, RequestPurpose, SimApi, SimStop};
use longhaul_tests::{Proxy, Setup, eventually};
use serde_json::{Value, json};

use super::{assert_close, assert_has, cli, list, number, work, work_steps};

fn notices(proxy: &Proxy, kind: &str) -> usize {
    list(&proxy.api("notices"))
        .iter()
        .filter(|notice| notice["kind"] == kind)
        .count()
}

fn next_webhook_call(listener: &TcpListener) -> Value {
    answer_webhook_call(listener, 204)
}

fn answer_webhook_call(listener: &TcpListener, status: u16) -> Value {
    let mut stream = BufReader::new(listener.accept().unwrap().0);
    let head: Vec<String> = stream
        .by_ref()
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty())
        .collect();
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: "))
        .unwrap();
    let body = serde_json::from_reader(stream.by_ref().take(length.parse().unwrap())).unwrap();
    stream
        .into_inner()
        .write_all(format!("HTTP/1.1 {status} Status\r\nconnection: close\r\n\r\n").as_bytes())
        .unwrap();
    body
}

#[test]
fn a_spent_conversation_is_stopped_in_each_apis_own_shape_until_the_budget_is_raised() {
    for api in [
        SimApi::Anthropic,
        SimApi::Chat,
        SimApi::Responses,
        SimApi::Gemini,
    ] {
        let proxy = Proxy::with_config("budget.conversation_usd = 0.004");
        let mut agent = proxy.agent(api);
        work_steps(&mut agent, 2, 9000);
        proxy.settle();
        let reply = agent.send();
        assert_eq!(
            (reply.status, proxy.provider.records().len()),
            (400, 2),
            "{api:?}"
        );
        let body: Value = serde_json::from_slice(&reply.body()).unwrap();
        assert_has(
            body["error"]["message"].as_str().unwrap(),
            &["raise or remove budget.conversation_usd"],
        );
        match api {
            SimApi::Anthropic => assert_eq!(body["type"], "error"),
            SimApi::Gemini => assert_eq!(body["error"]["code"], 400),
            _ => assert_eq!(body["error"]["code"], "budget_spent"),
        }
        let mut other = proxy.agent(api);
        other.conversation.messages.clear();
        other.user("Another task.");
        other.view();
        proxy.restart_with(Setup::config("budget.conversation_usd = 5"));
        agent.view();
    }
}

#[test]
fn a_daily_budget_warns_once_then_stops_until_midnight() {
    let hook = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = format!(
        "[budget]\ndaily_usd = 0.1\nwarn_at = 0.5\nwebhook = 'http://{}/hook'",
        hook.local_addr().unwrap()
    );
    let proxy = Proxy::with_config(&config);
    let mut agent = proxy.agent(SimApi::Anthropic);
    while proxy.provider.total_usd() < 0.1 {
        work_steps(&mut agent, 1, 9000);
    }
    let warning = next_webhook_call(&hook);
    assert_eq!(
        [&warning["kind"], &warning["limit_usd"]],
        [&json!("budget_warning"), &json!(0.1)]
    );
    assert_eq!([agent.send().status, agent.send().status], [400, 400]);
    assert_eq!(next_webhook_call(&hook)["kind"], "budget_spent");
    assert_eq!(
        [
            notices(&proxy, "budget_warning"),
            notices(&proxy, "budget_spent")
        ],
        [1, 1]
    );
    proxy.wait_for_log("50% of the budget of $0.10");
    assert_eq!(
        proxy
            .send(&agent.conversation.count_request().unwrap())
            .status,
        200
    );
    proxy.advance(86_400);
    work(&mut agent, "tomorrow", 100);
}

#[test]
fn the_webhook_hears_of_the_very_call_that_spends_a_budget_even_if_it_fails_at_first() {
    let hook = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = Proxy::with_config(&format!(
        "[budget]\ndaily_usd = 1e-6\nwebhook = 'http://{}/'",
        hook.local_addr().unwrap()
    ));
    work(&mut proxy.agent(SimApi::Anthropic), "only", 100);
    let refused = answer_webhook_call(&hook, 500);
    assert_eq!(refused["kind"], "budget_spent");
    eventually("the failure is told", || {
        notices(&proxy, "webhook_failed") == 1
    });
    assert_eq!(next_webhook_call(&hook), refused);
    eventually("its notice ends", || notices(&proxy, "webhook_failed") == 0);
}

#[test]
fn a_budgets_notice_says_what_lifts_it_and_ends_with_its_cause() {
    let proxy = Proxy::with_config("budget.daily_usd = 5\nbudget.conversation_usd = 1e-6");
    let mut agent = proxy.agent(SimApi::Anthropic);
    let spent = work(&mut agent, "only", 100).usd;
    proxy.advance(10);
    proxy.restart();
    assert_eq!(
        (agent.send().status, notices(&proxy, "budget_spent")),
        (400, 1)
    );
    assert_has(
        &proxy.api("notices").to_string(),
        &["raise budget.conversation_usd", "`longhaul restart`"],
    );
    assert_eq!(
        proxy.api("notices")[0]["title"],
        proxy.api("conversations/last")["title"].as_str().unwrap()
    );
    assert_has(
        proxy.api("notices")[0]["text"].as_str().unwrap(),
        &["config.toml, line 2, then run"],
    );
    let allowances = &proxy.api("budget?conversation=last")["allowances"];
    assert_eq!(
        [&allowances[0]["setting"], &allowances[1]["setting"]],
        ["budget.conversation_usd", "budget.daily_usd"]
    );
    assert_close(number(&allowances[1]["spent_usd"]), spent);

    proxy.restart_with(Setup::default());
    assert_eq!(
        [
            &proxy.api("notices"),
            &proxy.api("conversations/last")["notices"]
        ],
        [&json!([]); 2]
    );
    cli(&proxy, &["tenants", "budget", "0"]);
    eventually("calls are stopped", || agent.send().status == 400);
    let remedy = proxy.api("budget")["allowances"][0]["remedy"]
        .as_str()
        .unwrap()
        .replace("USD", "9");
    assert_eq!(notices(&proxy, "budget_spent"), 1);
    cli(
        &proxy,
        &remedy
            .split('`')
            .nth(1)
            .unwrap()
            .split(' ')
            .skip(1)
            .collect::<Vec<_>>(),
    );
    eventually("the notice ends", || notices(&proxy, "budget_spent") == 0);
}

#[test]
fn a_budget_from_a_variable_names_it_and_its_advice_lifts_it() {
    let proxy = Setup::config("budget.daily_usd = 50")
        .env("LONGHAUL_BUDGET_DAILY_USD", "0.000001")
        .start();
    let mut agent = proxy.agent(SimApi::Anthropic);
    work(&mut agent, "only", 100);
    let allowance = proxy.api("budget")["allowances"][0].take();
    assert_eq!(
        [&allowance["stage"], &allowance["set_by"]],
        ["spent", "LONGHAUL_BUDGET_DAILY_USD"]
    );
    for told in [
        allowance["remedy"].to_string(),
        agent.send().text(),
        proxy.api("notices").to_string(),
    ] {
        assert_has(&told, &["`LONGHAUL_BUDGET_DAILY_USD=USD longhaul restart`"]);
    }
    proxy
        .command(&["restart"])
        .env("LONGHAUL_BUDGET_DAILY_USD", "9")
        .output()
        .unwrap();
    let budget = proxy.get("/_longhaul/api/budget").text();
    proxy.cli(&["stop"]).success();
    assert_has(&budget, &[r#""limit_usd":9.0"#, r#""stage":"within""#]);
}

#[test]
fn our_own_calls_obey_a_budget() {
    let own_calls = |budget: &str| {
        let proxy = Setup::config(budget).arg("--keep-warm").start();
        let mut agent = proxy.agent(SimApi::Anthropic);
        for number in 0..60 {
            agent.conversation.assistant(ModelAnswer::call(
                "bash",
                json!({"command": format!("make part{number}")}),
            ));
            agent
                .conversation
                .results([longhaul_tests::lines("part", 2000)]);
        }
        work(&mut agent, "dear", 100);
        proxy.advance(290);
        cli(&proxy, &["compact", "last"]);
        proxy.advance(900);
        [RequestPurpose::Summary, RequestPurpose::Ping]
            .map(|purpose| !proxy.provider.records_of(purpose).is_empty())
    };
    assert_eq!(own_calls(""), [true, true]);
    assert_eq!(own_calls("budget.daily_usd = 0.05"), [false, false]);
}

#[test]
fn a_loop_and_a_truncated_call_are_flagged_and_pass_unchanged() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Anthropic);
    (0..4).for_each(|_| drop(agent.shell("make", "error: no rule")));
    assert_eq!(notices(&proxy, "runaway_loop"), 0);
    (0..6).for_each(|_| drop(agent.shell("make", "error: no rule")));
    assert_eq!(notices(&proxy, "runaway_loop"), 1);

    let cut_off = ModelAnswer::call("write", json!({"path": "a.txt", "content": "half"}))
        .stopped(SimStop::Length);
    proxy.provider.answer_next(cut_off);
    assert_has(&agent.send().text(), &["max_tokens", "tool_use"]);
    assert_eq!(notices(&proxy, "truncated_call"), 1);
    assert_has(
        &proxy.get("/metrics").text(),
        &["longhaul_truncated_replies_total{inside=\"tool_call\"} 1"],
    );
}
