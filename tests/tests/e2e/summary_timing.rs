//! When a summary is written, when it is used, and what is kept of each try.

use longhaul_sim::{Fault, ModelAnswer, RequestPurpose, SimApi, SimStop, StallGate};
use longhaul_tests::{Agent, Proxy, lines};
use serde_json::{Value, json};

use crate::common::*;

const NO_OTHER_EDITS: &str = "spill.enabled = false\nprune.enabled = false\n";

/// The tries at a summary in the only conversation.
fn attempts(proxy: &Proxy) -> Vec<Value> {
    let id = proxy.api("conversations")[0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    proxy.api(&format!("conversations/{id}"))["summaries"]
        .as_array()
        .unwrap()
        .clone()
}

/// Works within one turn until a summary has been asked for.
fn work_until_summary(proxy: &Proxy, agent: &mut Agent) {
    for number in 0..80 {
        agent.shell(
            &format!("lint part{number}"),
            lines(&format!("part{number}"), 2000),
        );
        proxy.settle();
        if !summaries(proxy).is_empty() {
            return;
        }
    }
    panic!("no summary was asked for");
}

/// Adds steps that the proxy has not seen.
fn add_steps(agent: &mut Agent, count: usize, bytes: usize) {
    for number in 0..count {
        agent.conversation.assistant(ModelAnswer::call(
            "bash",
            json!({"command": format!("make part{number}")}),
        ));
        agent
            .conversation
            .results([lines(&format!("part{number}"), bytes)]);
    }
}

#[test]
fn a_summary_waits_for_a_human_turn_or_a_cold_cache() {
    for is_pause in [false, true] {
        let proxy = Proxy::with_config(COMPACTING);
        let mut agent = proxy.agent(SimApi::Anthropic);
        work_until_summary(&proxy, &mut agent);
        assert!(
            !agent.shell("true", "ok").prompt.contains(SUMMARY_PROSE),
            "a warm turn was cut with room to spare"
        );
        if is_pause {
            proxy.advance(LONG_PAUSE);
        } else {
            agent.next_turn("Go on.");
        }
        assert!(
            agent.view().prompt.contains(SUMMARY_PROSE),
            "after a pause: {is_pause}"
        );
    }
}

#[test]
fn the_limit_is_the_lowest_of_the_window_the_price_tier_and_the_harnesss_threshold() {
    let tier = "long_context = { above_tokens = 30000, input_factor = 2, output_factor = 1.5 }";
    let cases = [
        (
            SimApi::Anthropic,
            "window = 36000".to_owned(),
            36_000 * 85 / 100,
        ),
        (SimApi::Gemini, "window = 60000".to_owned(), 30_000),
        (
            SimApi::Anthropic,
            format!("prices = {{ input = 3, output = 15, {tier} }}"),
            30_000,
        ),
        (
            SimApi::Chat,
            "window = 30000\ncompact.limit_tokens = 900000".to_owned(),
            30_000,
        ),
    ];
    for (api, settings, limit) in cases {
        let proxy = Proxy::with_config(&format!("{NO_OTHER_EDITS}[models.\"*\"]\n{settings}"));
        compact(&mut proxy.agent(api));
        let largest = proxy
            .provider
            .records_of(RequestPurpose::Step)
            .iter()
            .map(|step| step.usage.prompt())
            .max()
            .unwrap();
        assert!(
            (limit * 3 / 4..=limit).contains(&largest),
            "{largest} tokens under {settings}"
        );
    }
}

#[test]
fn every_try_is_stored_with_its_reason_cost_verdict_and_sizes() {
    let proxy = Proxy::with_config(COMPACTING);
    let mut stops = [SimStop::Refusal].into_iter();
    proxy.provider.set_summariser(move |prompt| {
        stops
            .by_ref()
            .fold(ModelAnswer::summary(prompt), ModelAnswer::stopped)
    });
    work_until_summary(&proxy, &mut proxy.agent(SimApi::Anthropic));
    proxy.restart();
    let attempts = attempts(&proxy);
    let calls = summaries(&proxy);
    assert_eq!(
        attempts
            .iter()
            .map(|attempt| &attempt["verdict"])
            .collect::<Vec<_>>(),
        ["rejected", "mended"]
    );
    assert_eq!(attempts[0]["findings"], json!(["it was a refusal"]));
    // Only the first try is warm, and holds the whole view.
    let view_tokens = calls[0].usage.prompt() as f64;
    for (attempt, call) in attempts.iter().zip(calls) {
        let number = |name: &str| attempt[name].as_f64().unwrap();
        assert!(
            attempt["reason"]
                .as_str()
                .unwrap()
                .contains("near its limit of 30,000"),
            "{attempt}"
        );
        assert_close(number("usd"), call.usd, 1e-4);
        assert_close(number("tokens_before"), view_tokens, 0.05);
        assert_close(number("tokens_after"), call.usage.output as f64, 0.3);
    }
}

#[test]
fn a_request_that_cannot_fit_goes_on_without_a_summary_that_is_late() {
    on_each_api(
        &format!("{NO_OTHER_EDITS}compact.wait_seconds = 1"),
        |proxy, mut agent| {
            proxy.provider.configure(|profile| profile.window = 30_000);
            proxy
                .provider
                .fail_next(RequestPurpose::Summary, Fault::Stall(StallGate::default()));
            agent.expects_refusals = true;
            agent.user("Never push to main.");
            add_steps(&mut agent, 30, 6000);
            let view = agent.view();
            assert!(
                checkpoint(&view).contains("No summary")
                    && view.prompt.contains("Never push to main.")
            );
            proxy.wait_for_log("No valid summary came in time");
        },
    );
}

#[test]
fn a_harness_with_a_small_output_limit_still_gets_a_summary() {
    let proxy = Proxy::with_config(COMPACTING);
    proxy.provider.set_summariser(|prompt| {
        ModelAnswer::text(
            ModelAnswer::summary(prompt).text + &"- and so the work went on\n".repeat(150),
        )
    });
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.conversation.fields = json!({"max_tokens": 1024});
    assert!(checkpoint(&compact(&mut agent)).contains(SUMMARY_PROSE));
}

#[test]
fn a_harness_that_forces_a_tool_call_gets_a_flattened_summary_at_the_first_try() {
    let proxy = Proxy::with_config(COMPACTING);
    let mut agent = proxy.agent(SimApi::Chat);
    agent.conversation.fields = json!({"tool_choice": "required"});
    work_until_summary(&proxy, &mut agent);
    assert_eq!(
        attempts(&proxy)
            .iter()
            .map(|attempt| &attempt["method"])
            .collect::<Vec<_>>(),
        ["flattened"]
    );
    assert_eq!(
        summaries(&proxy)[0]
            .request
            .json()
            .unwrap()
            .get("tool_choice"),
        None
    );
}

#[test]
fn a_summary_may_name_a_spill_file() {
    let proxy = Proxy::with_config(
        "spill.above_bytes = 8192\nprune.enabled = false\ncompact.limit_tokens = 30000",
    );
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.shell("make", lines("build", 40_000));
    let path = proxy.paths_in(agent.view().prompt.results()[0]).remove(0);
    let line = format!("- The whole build log is in `{}`.", path.display());
    let written = format!("## Progress\n{line}");
    proxy.provider.set_summariser(move |prompt| {
        ModelAnswer::text(
            ModelAnswer::summary(prompt)
                .text
                .replace("## Progress", &written),
        )
    });
    assert!(checkpoint(&compact(&mut agent)).contains(&line));
}
