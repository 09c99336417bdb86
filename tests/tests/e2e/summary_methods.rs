//! The three ways to get a summary.

use longhaul_sim::{Fault, ModelAnswer, RequestPurpose, SeenCall, SimApi, UnitContent};
use longhaul_tests::{Proxy, lines};
use serde_json::json;

use crate::common::*;

fn using(method: &str) -> String {
    format!("{COMPACTING}compact.method = \"{method}\"\n")
}

fn is_native(record: &SeenCall) -> bool {
    record
        .prompt
        .units
        .iter()
        .any(|unit| matches!(unit.content, UnitContent::Compaction { .. }))
}

/// Whether `longer` is `shorter` with bytes inserted at one place.
fn is_one_insertion(shorter: &[u8], longer: &[u8]) -> bool {
    let shared = shorter
        .iter()
        .zip(longer)
        .take_while(|(a, b)| a == b)
        .count();
    longer.ends_with(&shorter[shared..])
}

#[test]
fn a_warm_summary_resends_the_last_request_and_reads_it_from_the_cache() {
    on_each_api(&using("warm"), |proxy, mut agent| {
        set_header(&mut agent, "anthropic-beta", "effort-2025-11-24");
        compact(&mut agent);
        let records = proxy.provider.records();
        let index = records
            .iter()
            .position(|record| record.purpose == RequestPurpose::Summary)
            .unwrap();
        let step = &records[index - 1];
        let summary = &records[index];
        assert!(is_one_insertion(&step.request.body, &summary.request.body));
        assert!(summary.usage.cache_read + 128 > step.usage.prompt());
        for (name, value) in agent.conversation.request().headers {
            assert_eq!(summary.request.header(&name), Some(value.as_str()));
        }
    });
}

#[test]
fn a_flattened_summary_request_holds_the_history_but_no_thinking() {
    on_each_api(&using("flattened"), |proxy, mut agent| {
        assert!(checkpoint(&compact(&mut agent)).contains(SUMMARY_PROSE));
        let request = &summaries(proxy)[0].prompt;
        assert!(
            request.calls().is_empty()
                && request.contains("Fix the build.")
                && request.contains("src/module1.rs")
        );
        assert!(
            !request.contains("I need a tool for this.")
                && !request.contains("Nothing is left to do.")
        );
    });
}

#[test]
fn a_cheaper_model_writes_the_summary_at_its_own_price() {
    for (api, model) in [
        (SimApi::Anthropic, "claude-haiku-4-5"),
        (SimApi::Responses, "gpt-6.1-terra"),
        (SimApi::Gemini, "gemini-3.8-flash"),
    ] {
        let proxy = Proxy::with_config(&format!("{COMPACTING}compact.model = \"{model}\""));
        assert!(checkpoint(&compact(&mut proxy.agent(api))).contains(SUMMARY_PROSE));
        assert_eq!(summaries(&proxy)[0].prompt.model, model);
        assert_close(cost(&proxy, "total_usd"), proxy.provider.total_usd(), 0.01);
    }
}

#[test]
fn a_later_summary_builds_on_the_one_before() {
    for method in ["warm", "flattened"] {
        let proxy = Proxy::with_config(&using(method));
        let mut agent = proxy.agent(SimApi::Anthropic);
        compact(&mut agent);
        compact(&mut agent);
        let second = &summaries(&proxy)[1].prompt;
        assert!(
            second.contains(SUMMARY_PROSE) && !second.contains("module1 00000"),
            "{method}"
        );
    }
}

#[test]
fn a_native_compaction_is_replayed_and_billed_and_gives_way_after_a_switch_of_api() {
    for (api, other) in [
        (SimApi::Anthropic, SimApi::Responses),
        (SimApi::Responses, SimApi::Anthropic),
        (SimApi::Anthropic, SimApi::Gemini),
    ] {
        let proxy = Proxy::with_config(&using("native"));
        let mut agent = proxy.agent(api);
        agent.user("<system-reminder>The project is in Rust.</system-reminder>");
        agent.user("Never push to main.");
        let compacted = compact(&mut agent);
        assert!(
            is_native(&compacted) && compacted.prompt.contains("Never push to main."),
            "{api:?}"
        );
        proxy.restart();
        assert!(
            agent
                .next_turn("Try another model.")
                .prompt
                .extends(&compacted.prompt)
        );

        agent.conversation.switch_to(other);
        let switched = agent.shell("ls", "Makefile");
        assert!(!is_native(&switched) && switched.prompt.contains("Never push to main."));
        assert!(switched.usage.prompt() < LIMIT && !switched.prompt.contains(&report(2)));
    }
}

#[test]
fn a_native_compaction_is_in_the_ledger() {
    for api in [SimApi::Anthropic, SimApi::Responses] {
        let proxy = Proxy::with_config(&using("native"));
        compact(&mut proxy.agent(api));
        assert!(proxy.provider.records_of(RequestPurpose::Compaction)[0].usd > 0.0);
        assert_billed_truly(&proxy);
    }
}

#[test]
fn a_native_result_is_not_sent_to_another_model() {
    let proxy = Proxy::with_config(&using("native"));
    let mut agent = proxy.agent(SimApi::Responses);
    assert!(is_native(&compact(&mut agent)));
    agent.conversation.model = "gpt-6.3-astra".into();
    assert!(!is_native(&agent.view()));
}

#[test]
fn where_native_compaction_is_missing_an_ordinary_summary_serves() {
    on_each_api(&using("native"), |proxy, mut agent| {
        let api = agent.conversation.api;
        proxy.provider.fail_when(move |seen| {
            (seen.purpose == RequestPurpose::Compaction).then(|| Fault::error(api, 404, "No."))
        });
        assert!(checkpoint(&compact(&mut agent)).contains(SUMMARY_PROSE));
    });
}

#[test]
fn steps_that_left_with_no_summary_are_shown_to_the_next_warm_one() {
    let proxy = Proxy::with_config(COMPACTING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    set_header(&mut agent, "x-api-key", "");
    set_header(&mut agent, "authorization", "Bearer sk-ant-oat01-simulated");
    agent.shell("make abi", "The symbol zq_17 is missing.");
    assert!(checkpoint(&compact(&mut agent)).contains("No summary covers steps 1 to"));
    proxy.restart_with(longhaul_tests::Setup::config(&format!(
        "{COMPACTING}compact.on_subscription = true"
    )));
    assert!(!checkpoint(&compact(&mut agent)).contains("No summary"));
    let asked = summaries(&proxy).pop().unwrap();
    assert!(
        asked.usage.cache_read > 15_000
            && asked
                .prompt
                .user_texts()
                .pop()
                .unwrap()
                .contains("zq_17 is missing")
    );
}

#[test]
fn in_a_pause_the_summary_is_written_before_the_cache_expires_and_used_after_it() {
    let proxy = Proxy::with_config("spill.enabled = false\nprune.enabled = false");
    let mut agent = proxy.agent(SimApi::Anthropic);
    for number in 0..160 {
        agent.conversation.assistant(ModelAnswer::call(
            "bash",
            json!({"command": format!("make part{number}")}),
        ));
        agent
            .conversation
            .results([lines(&format!("part{number}"), 2500)]);
    }
    let last = agent.next_turn("I am back.");
    proxy.advance(LONG_PAUSE);
    let [summary] = &summaries(&proxy)[..] else {
        panic!("{} summaries", summaries(&proxy).len())
    };
    assert!(summary.at < last.at + 300 && summary.usage.cache_read == last.usage.prompt());
    assert!(agent.view().prompt.contains(SUMMARY_PROSE));
}
