//! `longhaul replay`, on logs in each harness's shape. The harness suite also runs it on logs that they really write.

use std::fs;

use longhaul_sim::{Api, Conversation, Script};
use longhaul_tests::{Agent, Finished, Proxy};
use serde_json::{Value, json};

use crate::common::*;

const MODEL: &str = "claude-sonnet-4-6";

/// Writes a log under the scratch home.
fn write(proxy: &Proxy, path: &str, lines: &[Value]) {
    let path = proxy.home().join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, lines.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
}

fn replay(proxy: &Proxy, args: &[&str]) -> Value {
    serde_json::from_str(&proxy.cli(&[&["replay", "--json"], args].concat()).success()).unwrap()
}

/// Each conversation's harness, steps and recorded prompt tokens.
fn outline(report: &Value) -> Vec<Value> {
    let row = |one: &Value| json!([one["harness"], one["steps"], one["recorded"]["prompt_tokens"]]);
    let mut rows: Vec<Value> = report["conversations"].as_array().unwrap().iter().map(row).collect();
    rows.sort_by_key(Value::to_string);
    rows
}

/// Two calls, the first logged in two lines, and a reply that a rewind has left behind.
fn claude_log() -> Vec<Value> {
    let entry = |uuid: &str, parent: Option<&str>, message: Value| {
        let at = "2026-11-02T09:00:00Z";
        json!({"type": message["role"], "uuid": uuid, "parentUuid": parent, "timestamp": at, "message": message})
    };
    let reply = |id: &str, block: Value| {
        let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 990, "output_tokens": 5});
        json!({"role": "assistant", "id": id, "model": MODEL, "content": [block], "usage": usage})
    };
    let result = json!({"type": "tool_result", "tool_use_id": "t1", "content": "main.rs"});
    vec![
        entry("a", None, json!({"role": "user", "content": "List the files."})),
        entry("b", Some("a"), reply("m1", json!({"type": "text", "text": "Looking."}))),
        entry("c", Some("b"), reply("m1", json!({"type": "tool_use", "id": "t1", "name": "Bash", "input": {}}))),
        entry("d", Some("c"), json!({"role": "user", "content": [result]})),
        entry("e", Some("d"), reply("m2", json!({"type": "text", "text": "Abandoned."}))),
        entry("f", Some("d"), reply("m3", json!({"type": "text", "text": "One file."}))),
    ]
}

fn codex_log() -> Vec<Value> {
    let line =
        |kind: &str, payload: Value| json!({"timestamp": "2026-11-03T09:00:00Z", "type": kind, "payload": payload});
    let count = |total: u64| {
        let info = json!({"total_token_usage": {"input_tokens": total}, "last_token_usage": {"input_tokens": 700}});
        line("event_msg", json!({"type": "token_count", "info": info}))
    };
    let item = |payload| line("response_item", payload);
    vec![
        line("turn_context", json!({"model": "gpt-5.5"})),
        item(json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Run it."}]})),
        item(json!({"type": "function_call", "call_id": "c1", "name": "shell", "arguments": "not JSON"})),
        count(700),
        item(json!({"type": "function_call_output", "call_id": "c1", "output": "ok"})),
        count(700),
        item(json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Ran."}]})),
        count(1400),
    ]
}

fn pi_log() -> Vec<Value> {
    let entry = |id: &str, parent: Option<&str>, message| json!({"type": "message", "id": id, "parentId": parent, "timestamp": "2026-11-04T09:00:00Z", "message": message});
    let reply = |stop: &str| {
        let (content, usage) = (json!([{"type": "text", "text": "Hello."}]), json!({"input": 100, "cacheRead": 200}));
        json!({"role": "assistant", "model": MODEL, "content": content, "usage": usage, "stopReason": stop})
    };
    let asked = json!({"role": "user", "content": "Hello?"});
    vec![entry("1", None, asked), entry("2", Some("1"), reply("error")), entry("3", Some("2"), reply("stop"))]
}

fn opencode_export() -> Value {
    let (time, tokens) = (json!({"created": 1.794e12}), json!({"input": 40, "cache": {"read": 360}}));
    let parts = |text: &str| json!([{"type": "text", "text": text}]);
    json!({"messages": [
        {"info": {"role": "user", "time": time}, "parts": parts("Explain.")},
        {"info": {"role": "assistant", "time": time, "modelID": MODEL, "tokens": tokens}, "parts": parts("So.")},
    ]})
}

#[test]
fn with_no_argument_it_finds_each_harnesss_logs_and_counts_a_forks_copied_calls_once() {
    let proxy = Proxy::start();
    write(&proxy, ".claude/projects/shop/one.jsonl", &claude_log());
    write(&proxy, ".claude/projects/shop/fork.jsonl", &claude_log());
    write(&proxy, ".codex/sessions/2026/11/03/rollout.jsonl", &codex_log());
    write(&proxy, ".pi/agent/sessions/shop/one.jsonl", &pi_log());
    let expected = [json!(["claude-code", 2, 2000]), json!(["codex", 2, 1400]), json!(["pi", 1, 300])];
    assert_eq!(outline(&replay(&proxy, &[])), expected);

    write(&proxy, "export.json", &[opencode_export()]);
    assert_eq!(outline(&replay(&proxy, &["export.json"])), [json!(["opencode", 1, 400])]);
    let printed = proxy.cli(&["replay"]).success();
    for words in ["Simulated 5 steps", "keep-warm off", "careful", "balanced", "thrifty", "usage recorded in 3 logs"] {
        assert!(printed.contains(words), "no {words:?} in {printed}");
    }
    assert!(proxy.provider.records().is_empty());
}

#[test]
fn a_log_saved_on_windows_reads_the_same_and_a_damaged_line_is_counted() {
    let proxy = Proxy::start();
    let lines: Vec<String> = claude_log().iter().map(Value::to_string).collect();
    let text = format!("\u{feff}{}\r\n{{\"type\": \"assist", lines.join("\r\n\r\n"));
    fs::write(proxy.home().join("log.jsonl"), text).unwrap();
    let report = replay(&proxy, &["log.jsonl"]);
    assert_eq!(outline(&report), [json!(["claude-code", 2, 2000])]);
    assert_eq!(report["total"]["damaged_lines"], 1);
}

#[test]
fn a_missing_file_a_file_of_another_kind_and_an_unpriced_model_are_each_named() {
    let proxy = Proxy::start();
    write(&proxy, "notes.jsonl", &[json!({"shopping": "milk"})]);
    for (file, words) in [("absent.jsonl", "cannot read absent.jsonl"), ("notes.jsonl", "it is not a log of")] {
        let Finished { code, stderr, .. } = proxy.cli(&["replay", file]);
        assert!(code == Some(1) && stderr.contains(words), "{stderr}");
    }
    write(&proxy, "log.jsonl", &pi_log());
    let printed = proxy.cli(&["replay", "log.jsonl", "--model", "home-made"]).success();
    assert!(printed.contains("no price (home-made)") && !printed.contains('$'), "{printed}");
}

#[test]
fn its_cost_ratio_is_that_of_the_live_proxy() {
    let proxy = Proxy::start();
    let mut agent = Agent::new(&proxy, Conversation::new(Api::Anthropic));
    agent.conversation.model = MODEL.into();
    // A replay assumes a system prompt of about this size.
    agent.conversation.system = longhaul_tests::lines("rule", 37_000);
    let mut log = vec![json!({"model": MODEL})];
    for step in Script::new(5).take(120) {
        agent.step(&step);
        let calls = &step.answer.calls;
        let id = |number: usize| format!("call-{}-{number}", step.at);
        let call =
            |number: usize| json!({"id": id(number), "name": calls[number].name, "input": calls[number].input()});
        let calls: Vec<Value> = (0..calls.len()).map(call).collect();
        log.extend(step.user.iter().map(|text| json!({"role": "user", "at": step.at, "text": text})));
        log.push(json!({"role": "assistant", "at": step.at, "text": step.answer.text, "tool_calls": calls}));
        let outputs = step.outputs.iter().enumerate();
        log.extend(outputs.map(|(number, output)| json!({"role": "tool", "id": id(number), "text": output.text})));
    }
    write(&proxy, "log.jsonl", &log);
    let replayed = replay(&proxy, &["log.jsonl"])["total"]["presets"][1]["cost_ratio"].as_f64().unwrap();
    let live = cost(&proxy, "total_usd") / cost(&proxy, "direct_estimate_usd");
    assert!(live < 0.9 && (replayed - live).abs() < 0.05, "replayed {replayed}, live {live}");
}
