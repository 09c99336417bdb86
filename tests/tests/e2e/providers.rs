//! What particular providers, logins and compatible servers do differently.

use longhaul_sim::{Caching, Fault, ModelAnswer, RequestPurpose, SimApi, SimReply, SimStop};
use longhaul_tests::{Agent, Proxy, Setup, lines};
use serde_json::{Value, json};

use crate::common::*;

const LITE: &str = "x-openai-internal-codex-responses-lite";

/// pi's "Sign in with ChatGPT": a token that is no API key, at OpenAI's own address.
fn signed_in(proxy: &Proxy) -> Agent<'_> {
    let mut agent = proxy.agent(SimApi::Responses);
    set_header(
        &mut agent,
        "authorization",
        "Bearer eyJhbGciOiJub25lIn0.e30.x",
    );
    agent.conversation.fields = json!({"max_output_tokens": null});
    agent
}

fn causes(proxy: &Proxy) -> Vec<String> {
    proxy
        .api("breaks")
        .as_array()
        .unwrap()
        .iter()
        .map(|found| found["cause"].as_str().unwrap().to_owned())
        .collect()
}

/// The ledger after one Chat call that gets this usage.
fn ledger_after(model: &str, usage: Value) -> Value {
    let proxy = Proxy::start();
    let body = json!({"choices": [{"message": {"content": lines("word", 2000)}, "finish_reason": "stop"}], "usage": usage});
    proxy.provider.fail_next(
        RequestPurpose::Step,
        Fault::Reply(SimReply::json(200, &body)),
    );
    let mut agent = proxy.agent(SimApi::Chat);
    agent.conversation.model = model.into();
    agent.conversation.stream = false;
    agent.user(&lines("rule", 40_000));
    assert_eq!(agent.send().status, 200);
    proxy.api("cost")
}

#[test]
fn our_own_calls_send_codexs_header_only_with_its_fields() {
    for (settings, purpose, has_header) in [
        (
            "compact.method = 'flattened'",
            RequestPurpose::Summary,
            true,
        ),
        ("compact.model = 'gpt-5.5'", RequestPurpose::Summary, false),
        (
            "compact.method = 'native'",
            RequestPurpose::Compaction,
            false,
        ),
    ] {
        let proxy = Proxy::with_config(&format!("{COMPACTING}{settings}"));
        let mut agent = proxy.agent(SimApi::Responses);
        set_header(&mut agent, LITE, "true");
        agent.conversation.fields =
            json!({"parallel_tool_calls": false, "reasoning": {"context": "all_turns"}});
        lint_files(&mut agent, 0..19);
        assert_eq!(
            proxy.provider.records_of(purpose)[0]
                .request
                .header(LITE)
                .is_some(),
            has_header,
            "{settings}"
        );
    }
}

#[test]
fn a_chatgpt_sign_in_is_a_subscription_with_no_breakpoint_and_no_call_of_ours() {
    let proxy = Setup::config("prune.floor_tokens = 9000\ncompact.limit_tokens = 30000")
        .arg("--keep-warm")
        .start();
    let mut agent = signed_in(&proxy);
    lint_files(&mut agent, 0..22);
    proxy.advance(LONG_PAUSE);
    assert!(!agent.view().prompt.contains(&report(0)), "nothing was cut");
    assert!(
        proxy
            .provider
            .records()
            .iter()
            .all(|record| record.purpose == RequestPurpose::Step)
    );
    let cost = proxy.api("cost");
    assert!(
        cost["total_usd"] == 0.0 && cost["subscription"]["total_usd"].as_f64() > Some(0.0),
        "{cost}"
    );
}

#[test]
fn with_consent_a_chatgpt_login_gets_native_compaction_by_its_trigger_and_still_no_keep_warm() {
    let settings = format!("{COMPACTING}compact.method = 'native'\ncompact.on_subscription = true");
    let proxy = Setup::config(&settings).arg("--keep-warm").start();
    let mut agent = signed_in(&proxy);
    lint_files(&mut agent, 0..24);
    let asked = proxy
        .provider
        .records_of(RequestPurpose::Compaction)
        .remove(0);
    assert!(asked.request.path == "/v1/responses" && asked.usage.cache_read > 0);
    assert!(
        agent.view().request.json().unwrap()["input"]
            .to_string()
            .contains(r#""type":"compaction""#)
    );
    proxy.advance(LONG_PAUSE);
    assert!(
        proxy.provider.records_of(RequestPurpose::Ping).is_empty()
            && proxy.provider.refusals().is_empty()
    );
}

#[test]
fn a_summary_that_comes_in_parts_is_read_without_its_reasoning() {
    let proxy = Proxy::with_config(COMPACTING);
    proxy.provider.fail_when(|record| {
        let reasoning = json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": "Pondering."}]});
        let content = json!([reasoning, {"type": "text", "text": ModelAnswer::summary(&record.prompt).text}]);
        let reply =
            SimReply::json(200, &json!({"choices": [{"message": {"content": content}, "finish_reason": "stop"}]}));
        (record.purpose == RequestPurpose::Summary).then_some(Fault::Reply(reply))
    });
    let mut agent = proxy.agent(SimApi::Chat);
    lint_files(&mut agent, 0..24);
    let view = agent.view();
    assert!(view.prompt.contains(SUMMARY_PROSE) && !view.prompt.contains("Pondering"));
}

#[test]
fn an_older_gpts_cache_lasts_half_an_hour_at_openai_unless_the_request_says_otherwise() {
    let elsewhere = "upstreams.openai.first_party = false";
    for (settings, retention, is_warm) in [
        ("", None, true),
        ("", Some("in_memory"), false),
        (elsewhere, None, false),
        (elsewhere, Some("24h"), true),
    ] {
        let proxy = Proxy::with_config(settings);
        proxy
            .provider
            .configure(|profile| profile.caching = Caching::Prefix { seconds: 0 });
        let mut agent = proxy.agent(SimApi::Chat);
        agent.conversation.fields = json!({"prompt_cache_retention": retention});
        agent.user(&lines("rule", 40_000));
        agent.next_turn("Go on.");
        proxy.advance(25 * 60);
        agent.view();
        assert_eq!(
            causes(&proxy),
            [if is_warm { "provider" } else { "expired" }],
            "{settings} {retention:?}"
        );
    }
}

#[test]
fn an_upstreams_own_charge_is_the_cost_and_claims_no_saving() {
    for model in ["anthropic/claude-sonnet-4.6", "a-model/with-no-price"] {
        let cost = ledger_after(
            model,
            json!({"prompt_tokens": 10_000, "completion_tokens": 500, "cost": 0.125}),
        );
        assert_eq!(
            (&cost["total_usd"], &cost["direct_estimate_usd"]),
            (&json!(0.125), &json!(0.125)),
            "{model}"
        );
    }
}

#[test]
fn what_a_server_leaves_at_zero_or_gets_wrong_is_estimated_and_marked() {
    for (usage, is_estimated) in [
        (
            json!({"prompt_tokens": 10_000, "completion_tokens": 500}),
            false,
        ),
        (
            json!({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}),
            true,
        ),
        (
            json!({"prompt_tokens": 10_000, "completion_tokens": 0}),
            true,
        ),
        (
            json!({"prompt_tokens": 12, "completion_tokens": 500, "prompt_tokens_details": {"cached_tokens": 11_500}}),
            true,
        ),
    ] {
        let cost = ledger_after("gpt-5.5", usage.clone());
        let count = |field: &str| cost[field].as_u64().unwrap();
        assert!(
            (7000..13_000).contains(&(count("input_tokens") + count("cache_read_tokens"))),
            "{usage}: {cost}"
        );
        assert!(
            (300..700).contains(&count("output_tokens")),
            "{usage}: {cost}"
        );
        assert_eq!(count("estimated_calls"), u64::from(is_estimated), "{usage}");
    }
}

#[test]
fn a_refusal_before_any_output_is_free() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.next_turn("Go on.");
    agent.ask(ModelAnswer::default().stopped(SimStop::Refusal));
    assert_billed_truly(&proxy);
    assert_close(
        cost(&proxy, "direct_estimate_usd"),
        proxy.provider.total_usd(),
        1e-4,
    );
}

#[test]
fn a_newer_price_file_is_used_and_a_broken_one_is_named() {
    let proxy = Proxy::start();
    let model = json!({"id": "gpt-9", "match": {"equals": "gpt-9"}, "prices": {"input_mtok": 1e6, "output_mtok": 1e6}});
    let list = json!([{"id": "openai", "name": "O", "api_pattern": "o", "model_match": {"starts_with": "gpt-"}, "models": [model]}]);
    std::fs::write(proxy.home().join("prices.json"), list.to_string()).unwrap();
    proxy.restart_with(Setup::config("prices_file = 'prices.json'"));
    let mut agent = proxy.agent(SimApi::Chat);
    agent.conversation.model = "gpt-9".into();
    let usage = agent.view().usage;
    assert_close(
        cost(&proxy, "total_usd"),
        (usage.prompt() + usage.output) as f64,
        1e-6,
    );

    std::fs::write(proxy.home().join("prices.json"), "<html>").unwrap();
    for said in [
        proxy.cli(&["serve", "--listen", "127.0.0.1:0"]).stderr,
        proxy.cli(&["doctor"]).stdout,
    ] {
        assert!(
            said.contains("`prices_file` names") && said.contains("not a genai-prices file"),
            "{said}"
        );
    }
}

#[test]
fn what_only_a_first_party_leaves_out_of_its_cache_is_named_as_the_cause_elsewhere() {
    let nonce: fn(usize) -> Value = |number| {
        let blocks = [
            format!("x-anthropic-billing-header: cch={number};"),
            lines("rule", 30_000),
        ];
        json!({"system": blocks.map(|text| json!({"type": "text", "text": text}))})
    };
    let instructions: fn(usize) -> Value =
        |number| json!({"instructions": format!("This is turn {number}.")});
    for (api, upstream, model, fields) in [
        (SimApi::Anthropic, "anthropic", "kimi-k2.5", nonce),
        (SimApi::Responses, "openai", "gpt-6.2-sol", instructions),
    ] {
        let proxy = Proxy::with_config(&format!("upstreams.{upstream}.first_party = false"));
        proxy.provider.configure(|it| {
            (it.caching, it.instructions_last) = (Caching::Prefix { seconds: 300 }, false)
        });
        proxy.provider.configure(|it| it.binds_thinking = false);
        let mut agent = proxy.agent(api);
        agent.conversation.model = model.into();
        agent.user(&lines("task", 30_000));
        for number in 0..3 {
            agent.conversation.fields = fields(number);
            agent.next_turn("Go on.");
        }
        assert_eq!(causes(&proxy), ["system_changed"; 2], "{api:?}");
        let named = if api == SimApi::Anthropic {
            "CLAUDE_CODE_ATTRIBUTION_HEADER"
        } else {
            "This is turn 2."
        };
        assert!(
            proxy.api("breaks").to_string().contains(named),
            "{}",
            proxy.api("breaks")
        );
    }
}

#[test]
fn claude_code_is_kept_under_the_size_at_which_it_compacts() {
    let on_bedrock = json!({"anthropic_beta": ["context-1m-2025-08-07"]});
    for (user_agent, model, beta, fields, steps, limit) in [
        (
            CLAUDE_CODE,
            "claude-sonnet-4-6",
            "",
            json!({}),
            12,
            Some("167,000"),
        ),
        (
            CLAUDE_CODE,
            "claude-opus-4-6",
            "context-1m-2025-08-07",
            json!({}),
            12,
            None,
        ),
        (CLAUDE_CODE, "claude-opus-4-6", "", on_bedrock, 12, None),
        (CLAUDE_CODE, "claude-sonnet-5-6", "", json!({}), 12, None),
        (
            CLAUDE_CODE,
            "claude-sonnet-5-6",
            "",
            json!({}),
            25,
            Some("367,000"),
        ),
        (OPENCODE, "claude-sonnet-4-6", "", json!({}), 12, None),
    ] {
        let proxy = Proxy::with_config("prune.floor_tokens = 900000\ncompact.enabled = false");
        let mut agent = proxy.agent(SimApi::Anthropic);
        agent.conversation.model = model.into();
        agent.conversation.fields = fields;
        set_header(&mut agent, "user-agent", user_agent);
        set_header(&mut agent, "anthropic-beta", beta);
        for step in 0..steps {
            agent.conversation.assistant(ModelAnswer::call(
                "bash",
                json!({"command": format!("lint {step}")}),
            ));
            agent
                .conversation
                .results([lines(&format!("part{step}"), 42_000)]);
        }
        agent.send();
        proxy.settle();
        let shown = proxy.cli(&["context", "last"]).success();
        let reached = shown
            .split_once("reached its limit of ")
            .map(|(_, rest)| &rest[..7]);
        assert_eq!(reached, limit, "{user_agent} on {model}");
    }
}
