//! A replay's figures, against what the simulated provider really billed.

use longhaul_sim::{Caching, ScriptStep, SimApi, SimClient, WorkScript};
use longhaul_tests::{Agent, Proxy, Setup, lines};
use serde_json::{Value, json};

use super::{MODEL, assert_has, replay, write};
use crate::common::*;

/// Plays the steps, and logs them as a harness would: with usage, but no system prompt and no reasoning.
fn record(
    agent: &mut Agent,
    steps: impl Iterator<Item = ScriptStep>,
    mut before: impl FnMut(usize, &mut Agent),
) -> Vec<Value> {
    let mut log = vec![json!({"model": agent.conversation.model})];
    for (index, step) in steps.enumerate() {
        before(index, agent);
        let usage = agent.step(&step).usage;
        let calls = &step.answer.calls;
        let id = |number: usize| format!("call-{index}-{number}");
        let call = |number: usize| json!({"id": id(number), "name": calls[number].name, "input": calls[number].input()});
        let calls: Vec<Value> = (0..calls.len()).map(call).collect();
        let usage = json!({"input": usage.input, "cache_read": usage.cache_read, "cache_write": usage.written(), "output": usage.output});
        // A call is sent when what comes before its reply is there.
        log.last_mut().unwrap()["at"] = step.at.into();
        log.extend(
            step.user
                .iter()
                .map(|text| json!({"role": "user", "at": step.at, "text": text})),
        );
        log.push(
            json!({"role": "assistant", "at": step.at, "text": step.answer.text, "tool_calls": calls, "usage": usage}),
        );
        let outputs = step.outputs.iter().enumerate();
        log.extend(outputs.map(
            |(number, output)| json!({"role": "tool", "id": id(number), "text": output.text}),
        ));
    }
    log
}

fn agent(proxy: &Proxy, api: SimApi) -> Agent<'_> {
    let mut agent = Agent::new(proxy, SimClient::new(api));
    if api == SimApi::Anthropic {
        agent.conversation.model = MODEL.into();
    }
    // Far from the size that a replay assumes of a log without usage.
    agent.conversation.system = lines("rule", 90_000);
    agent
}

fn observing() -> Proxy {
    Setup::default().arg("--observe").start()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn the_direct_run_is_the_bill_with_hidden_reasoning_a_long_lived_cache_and_misses() {
    for api in [SimApi::Anthropic, SimApi::Responses, SimApi::Gemini] {
        let proxy = observing();
        proxy.provider.configure_model("gemini", |profile| {
            profile.caching = Caching::Prefix {
                seconds: 4 * LONG_PAUSE,
            }
        });
        let thoughtful = |step: ScriptStep| ScriptStep {
            answer: step.answer.clone().thinking(lines("thought", 3000)),
            ..step
        };
        let break_cache = |index, agent: &mut Agent| {
            if index % 15 == 14 {
                agent.conversation.system.insert(0, '!');
            }
        };
        let log = record(
            &mut agent(&proxy, api),
            WorkScript::new(5).take(45).map(thoughtful),
            break_cache,
        );
        write(&proxy, "log.jsonl", &log);
        let total = replay(&proxy, &["log.jsonl"])["total"].take();
        assert_close(
            number(&total["recorded"]["usd"]),
            proxy.provider.total_usd(),
            1e-4,
        );
        assert_close(
            number(&total["direct"]["usd"]),
            proxy.provider.total_usd(),
            0.005,
        );
    }
}

#[test]
fn its_saving_is_that_of_the_live_proxy_less_the_look_ups() {
    let direct = observing();
    let live = Proxy::start();
    let log = record(
        &mut agent(&direct, SimApi::Anthropic),
        WorkScript::new(5).take(120),
        |_, _| {},
    );
    agent(&live, SimApi::Anthropic).play(WorkScript::new(5).take(120));
    write(&direct, "log.jsonl", &log);
    let yours = replay(&direct, &["log.jsonl"])["total"]["with_your_settings"].take();
    // The scripted agent never loses its place. A look-up reads the prompt, writes 1,000 tokens and says 60.
    let look_up_usd =
        (number(&yours["mean_context_tokens"]) * 0.3 + 1000.0 * 3.75 + 60.0 * 15.0) / 1e6;
    let replayed = number(&yours["saving"])
        + number(&yours["look_ups"]) * look_up_usd / direct.provider.total_usd();
    let saved = 1.0 - live.provider.total_usd() / direct.provider.total_usd();
    assert!(
        saved > 0.1 && (replayed - saved).abs() < 0.05,
        "replayed {replayed}, live {saved}"
    );
}

/// Each step reads 5,000 tokens more, and all that came before is cached.
fn steady_log(prompts: impl Iterator<Item = u64>) -> Vec<Value> {
    let mut log = vec![
        json!({"model": MODEL, "project": "/work/shop"}),
        json!({"role": "user", "at": 1_790_000_000, "text": "Lint it."}),
    ];
    let mut before = 0;
    for (id, prompt) in prompts.enumerate() {
        let read = if prompt > before { before } else { 0 };
        let usage = json!({"cache_read": read, "cache_write": prompt - read, "output": 40});
        let call =
            json!({"id": id, "name": "bash", "arguments": {"command": format!("lint {id}")}});
        log.push(json!({"role": "assistant", "at": 1_790_000_001 + id, "tool_calls": [call], "usage": usage}));
        log.push(json!({"role": "tool", "id": id, "text": lines(&format!("part{id}"), 15_000)}));
        before = prompt;
    }
    log
}

#[test]
fn the_harness_compacts_where_it_did_and_a_row_that_is_far_off_says_why() {
    let proxy = Proxy::start();
    let prompts = || (0..25).chain(2..6).map(|step| 10_000 + step * 5000);
    let mut log = steady_log(prompts());
    write(&proxy, "log.jsonl", &log);
    let total = replay(&proxy, &["log.jsonl"])["total"].take();
    assert_eq!(total["direct"]["harness_compactions"], 1);
    assert_eq!(total["direct"]["look_ups"], 0);
    assert_close(
        number(&total["recorded"]["direct_prompt_tokens"]),
        prompts().sum::<u64>() as f64,
        0.001,
    );

    for line in [46, 48] {
        log[line]["usage"].take();
    }
    write(&proxy, "log.jsonl", &log);
    let why = "above the recorded cost, since the log omits the cost of the harness's own compactions (1), and the log has no usage for 2";
    assert_has(
        &proxy.cli(&["replay", "log.jsonl"]).success(),
        &["  ! $", why],
    );
}

#[test]
fn finding_the_place_again_is_billed_after_a_cut_and_after_a_compaction_that_the_log_does_not_hold()
{
    let proxy = Proxy::start();
    write(
        &proxy,
        "log.jsonl",
        &steady_log((0..50).map(|step| 10_000 + step * 5000)),
    );
    for model in ["claude-haiku-4-5", "gpt-5.2", "gemini-3.8-flash"] {
        let total = replay(&proxy, &["log.jsonl", "--model", model])["total"].take();
        for run in [&total["direct"], &total["presets"][2]] {
            let losses = number(&run["cuts"]) + number(&run["harness_compactions"]);
            assert!(number(&run["look_ups"]) <= 6.0 * losses, "{run}");
            assert_eq!(
                number(&run["calls"]),
                50.0 + number(&run["look_ups"]),
                "{run}"
            );
        }
        if model.starts_with("claude") {
            // The harness keeps 20,000 tokens, among them an output that the last prompt did not have.
            assert_eq!(
                [
                    &total["direct"]["harness_compactions"],
                    &total["direct"]["look_ups"]
                ],
                [1, 4]
            );
            assert!(number(&total["presets"][2]["look_ups"]) > 0.0, "{total}");
        }
    }
}

#[test]
fn it_names_the_settings_that_applied_and_ends_with_a_recommendation() {
    let proxy = Proxy::with_config("prune.floor_tokens = 30000\nbudget.daily_usd = 5");
    write(
        &proxy,
        "long.jsonl",
        &steady_log((0..60).map(|step| 10_000 + step * 5000)),
    );
    write(
        &proxy,
        "short.jsonl",
        &steady_log([10_000, 15_000].into_iter()),
    );
    let printed = proxy
        .cli(&["replay", "long.jsonl", "--preset", "thrifty"])
        .success();
    assert_has(
        &printed,
        &[
            "preset = \"thrifty\" (",
            "prune.floor_tokens = 30000 (",
            "2026-09-21  shop     Lint it.",
        ],
    );
    assert!(!printed.contains("budget"), "{printed}");
    assert_has(
        printed.rsplit("Recommendation").next().unwrap(),
        &["Try `longhaul run`", "%, or $"],
    );
    assert_has(
        &proxy.cli(&["replay", "short.jsonl"]).success(),
        &["Expect little"],
    );

    // In quota the saving comes from an expired cache, so the user leaves for a day before step 30.
    let mut log = steady_log((0..40).map(|step| 10_000 + step * 5000));
    log[61..]
        .iter_mut()
        .for_each(|line| line["at"] = 1_790_086_400.into());
    log[62]["usage"] = json!({"cache_write": 160_000, "output": 40});
    write(&proxy, "long.jsonl", &log);
    let on_api = replay(&proxy, &["long.jsonl"]);
    let in_quota = replay(&proxy, &["long.jsonl", "--subscription"]);
    let [on_api, yours] = [&on_api, &in_quota].map(|report| &report["total"]["with_your_settings"]);
    assert!(
        number(&yours["quota_saving"][0]) < number(&yours["quota_saving"][1]),
        "{yours}"
    );
    // Cache reads weigh little in quota, so fewer cuts pay.
    assert!(
        number(&yours["cuts"]) < number(&on_api["cuts"]),
        "{yours} against {on_api}"
    );
    assert_eq!(yours["summaries"], 0);
    assert_has(
        in_quota["recommendation"][0].as_str().unwrap(),
        &["of the quota"],
    );
}
