//! Every paid call is in the bill, at its right price and under its cause.

use longhaul_sim::{Fault, ModelAnswer, RequestPurpose, SimApi, SimReply, SimRequest};
use longhaul_tests::{Proxy, Setup};
use serde_json::{Value, json};

use super::{assert_close, assert_has, cli, list, number, work, work_steps};
use crate::common::{CLAUDE_CODE, cost, set_header};

/// Sends a request that the provider answers so, and gives what that adds to the total and to the unpriced calls.
#[track_caller]
fn added(
    proxy: &Proxy,
    purpose: RequestPurpose,
    request: &SimRequest,
    reply: SimReply,
) -> (f64, f64) {
    let figures = || (cost(proxy, "total_usd"), cost(proxy, "unpriced_calls"));
    let before = figures();
    proxy
        .provider
        .fail_next(purpose, Fault::Reply(reply.clone()));
    assert_eq!(proxy.send(request).body(), reply.body());
    assert_eq!(proxy.provider.last().unwrap().request.body, request.body);
    let after = figures();
    (
        ((after.0 - before.0) * 1e6).round() / 1e6,
        after.1 - before.1,
    )
}

fn post(path: &str, body: Value) -> SimRequest {
    SimRequest::post(path, body.to_string())
}

fn events(events: &[Value]) -> SimReply {
    SimReply::new(
        200,
        "text/event-stream",
        events
            .iter()
            .map(|event| format!("data: {event}\n\n").into())
            .collect(),
    )
}

#[test]
fn a_paid_call_without_a_prompt_is_priced_or_marks_the_total_and_a_free_one_does_neither() {
    let proxy = Proxy::start();
    let image = json!({"data": [], "usage": {"input_tokens": 1000, "output_tokens": 1000}});
    let tokens = json!({"usage": {"prompt_tokens": 100_000, "completion_tokens": 0}});
    for (path, body, reply, expected) in [
        (
            "/v1/embeddings",
            json!({"model": "text-embedding-3-small"}),
            &tokens,
            (0.002, 0.0),
        ),
        (
            "/v1/completions",
            json!({"model": "gpt-3.5-turbo-instruct"}),
            &tokens,
            (0.15, 0.0),
        ),
        (
            "/v1/images/generations",
            json!({"model": "gpt-image-1.5"}),
            &image,
            (0.037, 0.0),
        ),
        (
            "/v1/images/generations",
            json!({"prompt": "a cat"}),
            &json!({"data": []}),
            (0.0, 1.0),
        ),
        (
            "/v1/audio/speech",
            json!({"model": "tts-1"}),
            &tokens,
            (0.0, 1.0),
        ),
        (
            "/v1beta/models/gemini-embedding-001:embedContent",
            json!({}),
            &json!({"embedding": {}}),
            (0.0, 1.0),
        ),
        (
            "/v1/messages/batches",
            json!({"requests": []}),
            &json!({"id": "b"}),
            (0.0, 1.0),
        ),
        (
            "/v1/something/new",
            json!({"model": "gpt-5.5"}),
            &tokens,
            (0.5, 0.0),
        ),
        (
            "/v1/something/new",
            json!({"event": "started"}),
            &json!({}),
            (0.0, 0.0),
        ),
        (
            "/v1/moderations",
            json!({"model": "omni-moderation-latest"}),
            &json!({}),
            (0.0, 0.0),
        ),
    ] {
        assert_eq!(
            added(
                &proxy,
                RequestPurpose::Other,
                &post(path, body),
                SimReply::json(200, reply)
            ),
            expected,
            "{path}"
        );
    }
    let form =
        "--x\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\ngpt-image-1\r\n--x--\r\n";
    let edit = SimRequest::post("/v1/images/edits", form)
        .with_header("content-type", "multipart/form-data; boundary=x");
    assert_eq!(
        added(
            &proxy,
            RequestPurpose::Other,
            &edit,
            SimReply::json(200, &image)
        ),
        (0.045, 0.0)
    );
}

#[test]
fn a_spent_budget_stops_calls_without_a_prompt_too() {
    let proxy = Proxy::with_config("budget.daily_usd = 0.1");
    let embed = post("/v1/embeddings", json!({"model": "text-embedding-3-large"}));
    added(
        &proxy,
        RequestPurpose::Other,
        &embed,
        SimReply::json(200, &json!({"usage": {"prompt_tokens": 1_000_000}})),
    );
    for request in [embed, post("/v1/images/generations", json!({}))] {
        assert_has(&proxy.send(&request).text(), &["budget.daily_usd is spent"]);
    }
    assert_eq!(proxy.provider.records().len(), 1);
}

#[test]
fn the_fees_of_a_providers_own_tools_are_counted_once_or_mark_the_total() {
    let proxy = Proxy::start();
    let ask = |api, model: &str| {
        let mut conversation = proxy.agent(api).conversation;
        conversation.model = model.into();
        conversation.stream = true;
        conversation.request()
    };
    let claude = |tools: Value| {
        let usage = json!({"input_tokens": 1000, "output_tokens": 0, "server_tool_use": tools});
        let delta =
            json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage});
        let reply = events(&[
            json!({"type": "message_start", "message": {"usage": usage}}),
            delta,
        ]);
        added(
            &proxy,
            RequestPurpose::Step,
            &ask(SimApi::Anthropic, "claude-sonnet-5-6"),
            reply,
        )
    };
    assert_eq!(
        claude(json!({"web_search_requests": 3, "web_fetch_requests": 2})),
        (0.032, 0.0)
    );
    assert_eq!(claude(json!({"code_execution_requests": 1})), (0.002, 1.0));

    let items = ["web_search_call", "file_search_call", "web_search_call"]
        .map(|kind| json!({"type": kind}));
    let response = json!({"output": items, "usage": {"input_tokens": 1000, "output_tokens": 0}});
    let done = items
        .iter()
        .map(|item| json!({"type": "response.output_item.done", "item": item}));
    let stream: Vec<Value> = done
        .chain([json!({"type": "response.completed", "response": response})])
        .collect();
    for reply in [events(&stream), SimReply::json(200, &response)] {
        assert_eq!(
            added(
                &proxy,
                RequestPurpose::Step,
                &ask(SimApi::Responses, "gpt-5.5"),
                reply
            ),
            (0.0275, 0.0)
        );
    }

    let candidate =
        json!({"finishReason": "STOP", "groundingMetadata": {"webSearchQueries": ["a", "b"]}});
    let grounded = json!({"candidates": [candidate], "usageMetadata": {"promptTokenCount": 1000}});
    for (model, usd) in [("gemini-4-neon", 0.031), ("gemini-2.5-pro", 0.03625)] {
        let reply = events(std::slice::from_ref(&grounded));
        assert_eq!(
            added(
                &proxy,
                RequestPurpose::Step,
                &ask(SimApi::Gemini, model),
                reply
            ),
            (usd, 0.0),
            "{model}"
        );
    }
    assert_close(
        number(&proxy.api("cost")["causes"]["fees_usd"]),
        0.03 + 2.0 * 0.0225 + 0.028 + 0.035,
    );
}

#[test]
fn a_dearer_tier_counts_as_asked_only_where_the_reply_does_not_name_tiers() {
    let usd = |is_chatgpt: bool| {
        let proxy = Proxy::start();
        let mut agent = proxy.agent(SimApi::Responses);
        agent.conversation.model = "gpt-6.1-sol".into();
        if is_chatgpt {
            set_header(&mut agent, "chatgpt-account-id", "one");
        }
        let request = agent
            .conversation
            .request()
            .edited(|body| body["service_tier"] = json!("priority"))
            .unwrap();
        let response = json!({"service_tier": "default", "usage": {"input_tokens": 100_000, "output_tokens": 0}});
        added(
            &proxy,
            RequestPurpose::Step,
            &request,
            events(&[json!({"type": "response.completed", "response": response})]),
        );
        cost(&proxy, "total_usd") + number(&proxy.api("cost")["subscription"]["total_usd"])
    };
    assert_eq!([usd(false), usd(true)], [0.2, 0.4]);
}

fn priced_at(input: f64) -> Setup {
    Setup::config(&format!(
        "budget.daily_usd = 1\n[models.own]\nprices = {{ input = {input:?}, output = 0 }}"
    ))
}

/// 100,000 tokens to the model `own`.
fn call_own(proxy: &Proxy, charge: Option<f64>) -> f64 {
    let request = post(
        "/v1/chat/completions",
        json!({"model": "own", "messages": [{"role": "user", "content": "a"}]}),
    );
    let usage = json!({"prompt_tokens": 100_000, "completion_tokens": 1, "cost": charge});
    let reply = json!({"choices": [{"message": {"content": "b"}, "finish_reason": "stop"}], "usage": usage});
    added(
        proxy,
        RequestPurpose::Step,
        &request,
        SimReply::json(200, &reply),
    )
    .0
}

#[test]
fn eight_calls_of_ten_cents_reach_eighty_per_cent_of_a_dollar_and_ten_spend_it() {
    let proxy = priced_at(1.0).start();
    for calls in 1..=10 {
        assert_eq!(call_own(&proxy, None), 0.1);
        assert_eq!(
            list(&proxy.api("notices")).len(),
            usize::from(calls >= 8) + usize::from(calls == 10),
            "{calls}"
        );
    }
    assert_eq!(proxy.agent(SimApi::Chat).send().status, 400);
}

#[test]
fn a_corrected_price_reaches_past_calls_and_opens_the_budget_but_leaves_what_an_upstream_charged() {
    let proxy = priced_at(100.0).start();
    assert_eq!(
        [call_own(&proxy, Some(0.25)), call_own(&proxy, None)],
        [0.25, 10.0]
    );
    assert_eq!(proxy.agent(SimApi::Chat).send().status, 400);
    proxy.restart_with(priced_at(1.0));
    assert_eq!(
        [
            cost(&proxy, "total_usd"),
            cost(&proxy, "direct_estimate_usd")
        ],
        [0.35, 0.35]
    );
    assert_eq!(call_own(&proxy, None), 0.1);
    proxy.restart_with(Setup::default());
    assert_eq!(
        cost(&proxy, "total_usd"),
        0.45,
        "a price that is taken away stays with its calls"
    );
}

#[test]
fn a_conversations_budget_covers_its_sub_agents() {
    let proxy = Proxy::with_config("budget.conversation_usd = 0.05");
    let start = |session, agent_id: Option<&str>| {
        let mut agent = proxy.agent(SimApi::Anthropic);
        agent.user(&format!("You are {agent_id:?} of {session}."));
        set_header(&mut agent, "x-claude-code-session-id", session);
        agent_id
            .into_iter()
            .for_each(|id| set_header(&mut agent, "x-claude-code-agent-id", id));
        agent
    };
    let mut main = start("s1", None);
    work(&mut main, "main", 100);
    for number in 0.. {
        if proxy.provider.total_usd() >= 0.05 {
            assert!(number > 1, "one sub-agent alone has spent it");
            break;
        }
        let mut helper = start("s1", Some(&format!("a{number}")));
        work_steps(&mut helper, 2, 3000);
    }
    assert_eq!(
        [main.send().status, start("s1", Some("new")).send().status],
        [400, 400]
    );
    start("s2", None).view();
}

#[test]
fn a_period_is_split_by_cause_with_the_change_that_would_save_most() {
    let proxy =
        Proxy::with_config("prune.enabled = false\ncompact.enabled = false\nspill.enabled = false");
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.conversation.model = "claude-opus-5-5".into();
    set_header(&mut agent, "user-agent", CLAUDE_CODE);
    set_header(&mut agent, "x-claude-code-session-id", "s1");
    agent.conversation.system = "The time is 08:00.".into();
    work_steps(&mut agent, 5, 9000);
    proxy.advance(7200);
    work(&mut agent, "after a pause", 100);
    for minute in 0..4 {
        agent.conversation.system = format!("The time is 09:0{minute}.");
        work(&mut agent, &format!("at {minute}"), 100);
    }
    let steps = proxy.provider.records();
    let per_million = |tokens: u64, usd: f64| tokens as f64 * usd / 1e6;
    let carried: u64 = steps[..steps.len() - 1]
        .iter()
        .map(|step| step.usage.prompt())
        .sum();
    agent.user("Your task is to create a detailed summary of the conversation so far.");
    let summary = agent.ask(ModelAnswer::text("The build was being fixed."));
    agent.conversation.messages.clear();
    agent.user("This session is being continued from a previous conversation.");
    let resumed = work(&mut agent, "resumed", 100);

    let cost = proxy.api("cost");
    let cause = |name: &str| number(&cost["causes"][format!("{name}_usd")]);
    let is_near = |found: f64, expected: f64| {
        assert!((found / expected - 1.0).abs() < 0.03, "{expected}: {cost}")
    };
    assert_close(
        cause("output"),
        steps
            .iter()
            .chain([&resumed])
            .map(|it| per_million(it.usage.output, 20.0))
            .sum(),
    );
    is_near(
        cause("carrying"),
        per_million(carried + resumed.usage.cache_read, 0.2),
    );
    is_near(
        cause("new_input"),
        per_million(steps[steps.len() - 1].usage.prompt(), 5.0),
    );
    is_near(cause("pauses"), per_million(steps[4].usage.prompt(), 4.8));
    let rewritten = resumed.usd
        - per_million(resumed.usage.cache_read, 0.2)
        - per_million(resumed.usage.output, 20.0);
    is_near(cause("harness_compactions"), summary.usd + rewritten);
    assert_close(
        cause("pauses") + cause("other_breaks"),
        number(&cost["break_usd"]),
    );
    assert_close(
        cost["causes"]
            .as_object()
            .unwrap()
            .values()
            .map(number)
            .sum(),
        proxy.provider.total_usd(),
    );
    assert_close(number(&cost["best_change"]["usd"]), cause("other_breaks"));

    let lines = [
        "Carrying the context",
        "Pauses",
        "The one change that would save most",
        "holds a clock",
    ];
    assert_has(&cli(&proxy, &["cost"]), &lines);
    assert_has(
        &cli(&proxy, &["statusline", "last"]),
        &["just compacted by the harness"],
    );
}
