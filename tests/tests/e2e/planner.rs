//! The rule for cuts under different prices, and the cache markers that go with it.

use std::sync::Arc;

use longhaul_sim::{Lifetime, ModelAnswer, SeenCall, SimApi, SimClient, SimRequest, WorkScript};
use longhaul_tests::{Proxy, lines};
use serde_json::{Value, json};

use crate::common::*;

const CHEAP_READS: &str =
    "[models.deepseek-flash]\nprices = { input = 1, cache_read = 0.01, output = 2 }";

fn has_cut(records: &[Arc<SeenCall>]) -> bool {
    records
        .windows(2)
        .any(|pair| !pair[1].prompt.extends(&pair[0].prompt))
}

fn markers(record: &SeenCall) -> Vec<Lifetime> {
    record
        .prompt
        .units
        .iter()
        .filter_map(|unit| unit.marker)
        .collect()
}

#[test]
fn the_same_work_is_cut_later_where_reads_are_nearly_free() {
    let is_cut_on = |model: &str| {
        let proxy = Proxy::with_config(&format!("compact.enabled = false\n{CHEAP_READS}"));
        let mut agent = proxy.agent(SimApi::Chat);
        agent.conversation.model = model.into();
        let records = lint_files(&mut agent, 0..50);
        assert_eq!(proxy.api("cost")["unpriced_calls"], 0, "{model}");
        has_cut(&records)
    };
    assert!(is_cut_on("gpt-5.5"));
    assert!(!is_cut_on("deepseek-flash"));
}

#[test]
fn context_gives_the_reason_for_a_cut_and_for_none() {
    let proxy = Proxy::with_config(PRUNING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    let assert_says = |words: &str| {
        proxy.settle();
        let shown = proxy.cli(&["context", "last"]).success();
        assert!(shown.contains(words), "no {words:?} in {shown}");
    };
    prune(&proxy, &mut agent);
    assert_says("tokens: a pause outlasts the cache, and 37,");
    agent.shell("ls", "Makefile");
    agent.view();
    assert_says("Decision: No cut: the view is under 20,000 tokens.");
    lint_files(&mut agent, 20..32);
    assert_says("tokens could leave, and a cut now needs 48,000.");
}

#[test]
fn an_order_to_compact_makes_a_real_cut_however_small_the_view() {
    for is_subscription in [false, true] {
        let proxy = Proxy::start();
        let mut agent = proxy.agent(SimApi::Anthropic);
        if is_subscription {
            set_header(&mut agent, "x-api-key", "");
            set_header(&mut agent, "authorization", "Bearer sk-ant-oat01-simulated");
        }
        lint_files(&mut agent, 0..7);
        proxy.settle();
        proxy.cli(&["compact", "last"]).success();
        let records = lint_files(&mut agent, 7..12);
        assert!(records[1].usage.prompt() < 8000 && !records[1].prompt.contains(&report(4)));
        assert_eq!(records[1].prompt.contains(SUMMARY_PROSE), !is_subscription);
        assert!(!has_cut(&records[1..]), "the order was obeyed twice");
    }
}

#[test]
fn a_placeholder_says_how_a_command_ended_and_calls_no_printed_line_a_failure() {
    let proxy = Proxy::with_config(PRUNING);
    let mut agent = proxy.agent(SimApi::Chat);
    let source = format!("raise Error('exit code 3')\n{}", report(90));
    agent.shell("python show.py", format!("{source}return total"));
    agent.shell(
        "python show.py; false",
        format!("{source}2 problems\nCommand exited with code 1"),
    );
    agent.read("show.py", &*source);
    let view = prune(&proxy, &mut agent);
    let hints = view
        .prompt
        .results()
        .into_iter()
        .take(3)
        .map(|result| result.split_once(']').unwrap().1);
    let expected = [
        "\nIts last line: return total",
        "\nThe command exited with code 1.\nIts last line: 2 problems",
        "",
    ];
    assert_eq!(Vec::from_iter(hints), expected);
}

#[test]
fn an_unpriced_model_is_cut_like_any_other_and_is_priced_later_by_an_alias() {
    let settings =
        "compact.enabled = false\nprune.floor_tokens = 5000\n[models.home-made]\nwindow = 50000\n";
    let proxy = Proxy::with_config(settings);
    let mut agent = proxy.agent(SimApi::Chat);
    agent.conversation.model = "home-made".into();
    let mut records = lint_files(&mut agent, 0..20);
    proxy.advance(LONG_PAUSE);
    records.extend(lint_files(&mut agent, 20..22));
    assert!(has_cut(&records));
    let records = lint_files(&mut agent, 22..55);
    assert!(has_cut(&records) && records.iter().all(|record| record.usage.prompt() < 50_000));
    proxy.wait_for_log("[models.\"home-made\"]");
    assert_eq!(proxy.log().matches("[models.\"home-made\"]").count(), 1);

    assert_eq!(cost(&proxy, "total_usd"), 0.0);
    proxy.restart_with(longhaul_tests::Setup::config(&format!(
        "{settings}alias = 'gpt-5.5'"
    )));
    proxy.wait_for_log("earlier calls");
    assert!(cost(&proxy, "total_usd") > 0.0 && proxy.api("cost")["unpriced_calls"] == 0);
}

#[test]
fn a_client_without_markers_gets_them_only_where_they_are_known_to_be_accepted() {
    let last_step = |prefix: &str| {
        let proxy = Proxy::with_config("[upstreams.gateway]\nurl = '{provider}'");
        let mut agent = proxy.agent(SimApi::Anthropic);
        agent.conversation.markers = None;
        agent.conversation.path_prefix = prefix.into();
        lint_files(&mut agent, 0..4).pop().unwrap()
    };
    assert!(last_step("").usage.cache_read > 3000);
    assert_eq!(markers(&last_step("/gateway")), []);
}

/// Takes steps with a client that changes each body by `mark`, and gives the last request that the provider got.
fn last_of_marked_steps(
    proxy: &Proxy,
    conversation: SimClient,
    mark: impl Fn(&mut Value),
) -> Arc<SeenCall> {
    let mut conversation = SimClient {
        markers: None,
        ..conversation
    };
    conversation.user("Lint the files.");
    for step in 0..4 {
        conversation.assistant(ModelAnswer::call(
            "bash",
            json!({"command": format!("lint {step}")}),
        ));
        conversation.results([lines(&format!("file-{step}"), 6000)]);
        let mut body = conversation.body();
        mark(&mut body);
        assert_eq!(
            proxy
                .send(&SimRequest {
                    body: body.to_string().into(),
                    ..conversation.request()
                })
                .status,
            200
        );
    }
    proxy.provider.records().pop().unwrap()
}

#[test]
fn a_marker_that_stays_on_the_users_prompt_is_joined_by_one_that_advances() {
    let last = last_of_marked_steps(&Proxy::start(), SimClient::new(SimApi::Anthropic), |body| {
        let block = json!({"type": "text", "text": "Lint the files.", "cache_control": {"type": "ephemeral"}});
        body["messages"][0]["content"] = json!([block]);
    });
    assert_eq!(markers(&last).len(), 2);
    assert!(
        last.usage.cache_read > 2 * (last.usage.prompt() - last.usage.cache_read),
        "{:?}",
        last.usage
    );
}

#[test]
fn claude_at_openrouter_gets_the_markers_that_its_client_leaves_out() {
    let marked_messages = |upstream: &str, model: &str, mark: &dyn Fn(&mut Value)| {
        let proxy = Proxy::with_config(&format!("upstreams.{upstream}.url = '{{provider}}'"));
        let path_prefix = format!("/{upstream}");
        let conversation = SimClient {
            model: model.into(),
            path_prefix,
            ..SimClient::new(SimApi::Chat)
        };
        let body = last_of_marked_steps(&proxy, conversation, mark)
            .request
            .json()
            .unwrap();
        let messages = body["messages"].as_array().unwrap();
        let is_marked = |at: &usize| {
            messages[*at]
                .to_string()
                .contains(r#""cache_control":{"type":"ephemeral"}"#)
        };
        (0..messages.len()).filter(is_marked).collect::<Vec<_>>()
    };
    let claude = "anthropic/claude-sonnet-4.6";
    assert_eq!(marked_messages("openrouter", claude, &|_| ()), [0, 9]);
    assert_eq!(marked_messages("gateway", claude, &|_| ()), [0; 0]);
    assert_eq!(
        marked_messages("openrouter", "openai/gpt-5.5", &|_| ()),
        [0; 0]
    );

    let on_the_prompt =
        |body: &mut Value| body["messages"][1]["cache_control"] = json!({"type": "ephemeral"});
    assert_eq!(
        marked_messages("openrouter", claude, &on_the_prompt),
        [1, 9]
    );
    let in_the_newest_result = |body: &mut Value| {
        let content = &mut body["messages"].as_array_mut().unwrap().last_mut().unwrap()["content"];
        *content = json!([{"type": "text", "text": content.take(), "cache_control": {"type": "ephemeral"}}]);
    };
    assert_eq!(
        marked_messages("openrouter", claude, &in_the_newest_result),
        [9]
    );
}

#[test]
fn the_prefix_that_a_warm_cut_leaves_alone_is_still_read_from_the_cache() {
    let proxy = Proxy::with_config(PRUNING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.conversation.model = "claude-sonnet-4-6".into();
    let records = agent.play(WorkScript::new(3).without_pauses().take(150));
    let cuts: Vec<_> = records
        .windows(2)
        .filter(|pair| has_cut(pair))
        .map(|pair| pair[1].usage)
        .collect();
    assert!(
        cuts[1..]
            .iter()
            .any(|usage| usage.cache_read * 3 > usage.prompt()),
        "{cuts:?}"
    );
    assert!(records.iter().all(|record| markers(record).len() <= 4));
}

#[test]
fn short_pauses_that_keep_coming_get_the_long_lifetime() {
    let proxy = Proxy::with_config("prune.enabled = false\ncompact.enabled = false");
    let mut agent = proxy.agent(SimApi::Anthropic);
    let steady = lint_files(&mut agent, 0..10);
    assert!(
        steady
            .iter()
            .all(|record| record.usage.cache_write_long == 0)
    );
    let mut after_a_pause = |number| {
        proxy.advance(900);
        lint_files(&mut agent, [number]).remove(0).usage
    };
    let last = (10..20).map(&mut after_a_pause).last().unwrap();
    assert!(
        last.cache_write_long > 0 && last.cache_read * 10 > last.prompt() * 8,
        "{last:?}"
    );
}

#[test]
fn a_one_off_request_without_tools_gets_no_marker() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.conversation.markers = None;
    agent.conversation.tools = Vec::new();
    agent.user(&report(0));
    agent
        .conversation
        .assistant(ModelAnswer::text("I have read it."));
    agent.user("What does it say?");
    assert_eq!(markers(&agent.view()), []);
}

#[test]
fn an_upstream_that_keeps_missing_is_cut_where_one_that_hits_is_not() {
    let proxy = Proxy::with_config(&format!("compact.enabled = false\n{CHEAP_READS}"));
    proxy
        .provider
        .configure(|profile| profile.min_cached = u64::MAX);
    let mut agent = proxy.agent(SimApi::Chat);
    agent.conversation.model = "deepseek-flash".into();
    assert!(has_cut(&lint_files(&mut agent, 0..50)));
}

#[test]
fn instructions_that_the_provider_never_caches_break_nothing() {
    let proxy = Proxy::with_config(PRUNING);
    let mut agent = proxy.agent(SimApi::Responses);
    let mut records = Vec::new();
    for number in 0..4 {
        agent.conversation.fields = json!({"instructions": report(number)});
        records.extend(lint_files(&mut agent, [number]));
    }
    assert!(records[3].usage.cache_read > 0 && records[3].usage.input > 1000);
    assert_eq!(proxy.api("breaks"), json!([]));
}

#[test]
fn on_gemini_an_unsigned_call_of_a_past_turn_may_stay_through_a_compaction() {
    let proxy = Proxy::with_config("prune.enabled = false\ncompact.limit_tokens = 30000");
    let mut agent = proxy.agent(SimApi::Chat);
    agent.read("skills/lint/SKILL.md", report(100));
    agent.next_turn("Now lint it all.");
    agent.conversation.switch_to(SimApi::Gemini);
    let steps = (0..25).map(|number| agent.shell(&format!("lint {number}"), report(number)));
    let steps = Vec::from_iter(steps);
    assert!(has_cut(&steps) && steps[24].prompt.contains(&report(100)));
}
