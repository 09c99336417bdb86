//! Reading logs, in each harness's shapes old and new.

use std::fs;

use longhaul_tests::{Finished, Proxy};
use serde_json::{Value, json};

use super::{MODEL, assert_has, replay, write, write_bytes};
use crate::common::assert_close;

/// Each conversation's harness, steps and recorded prompt tokens.
fn outline(report: &Value) -> Vec<Value> {
    let row = |one: &Value| {
        json!([
            one["harness"],
            one["steps"],
            one["recorded"]["prompt_tokens"]
        ])
    };
    let mut rows: Vec<Value> = report["conversations"]
        .as_array()
        .unwrap()
        .iter()
        .map(row)
        .collect();
    rows.sort_by_key(Value::to_string);
    rows
}

/// Two calls, the first logged in two lines, and a reply that a rewind has left behind.
pub fn claude_log() -> Vec<Value> {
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
        entry(
            "a",
            None,
            json!({"role": "user", "content": "List the files."}),
        ),
        entry(
            "b",
            Some("a"),
            reply("m1", json!({"type": "text", "text": "Looking."})),
        ),
        entry(
            "c",
            Some("b"),
            reply(
                "m1",
                json!({"type": "tool_use", "id": "t1", "name": "Bash", "input": {}}),
            ),
        ),
        entry("d", Some("c"), json!({"role": "user", "content": [result]})),
        entry(
            "e",
            Some("d"),
            reply("m2", json!({"type": "text", "text": "Abandoned."})),
        ),
        entry(
            "f",
            Some("d"),
            reply("m3", json!({"type": "text", "text": "One file."})),
        ),
    ]
}

pub fn codex_log() -> Vec<Value> {
    let line = |kind: &str, payload: Value| json!({"timestamp": "2026-11-03T09:00:00Z", "type": kind, "payload": payload});
    let count = |total: u64| {
        let info = json!({"total_token_usage": {"input_tokens": total}, "last_token_usage": {"input_tokens": 700}});
        line("event_msg", json!({"type": "token_count", "info": info}))
    };
    let item = |payload| line("response_item", payload);
    vec![
        line("turn_context", json!({"model": "gpt-5.5"})),
        item(
            json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Run it."}]}),
        ),
        item(
            json!({"type": "function_call", "call_id": "c1", "name": "shell", "arguments": "not JSON"}),
        ),
        count(700),
        item(json!({"type": "function_call_output", "call_id": "c1", "output": "ok"})),
        count(700),
        item(
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Ran."}]}),
        ),
        count(1400),
    ]
}

pub fn pi_log() -> Vec<Value> {
    let entry = |id: &str, parent: Option<&str>, message| json!({"type": "message", "id": id, "parentId": parent, "timestamp": "2026-11-04T09:00:00Z", "message": message});
    let reply = |stop: &str| {
        let content = json!([{"type": "text", "text": "Hello."}]);
        let usage = json!({"input": 100, "cacheRead": 200});
        json!({"role": "assistant", "model": MODEL, "content": content, "usage": usage, "stopReason": stop})
    };
    let asked = json!({"role": "user", "content": "Hello?"});
    vec![
        entry("1", None, asked),
        entry("2", Some("1"), reply("error")),
        entry("3", Some("2"), reply("stop")),
    ]
}

pub fn opencode_export() -> Value {
    let time = json!({"created": 1.794e12});
    let tokens = json!({"input": 40, "cache": {"read": 360}});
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
    write(
        &proxy,
        ".codex/sessions/2026/11/03/rollout.jsonl",
        &codex_log(),
    );
    write(&proxy, ".pi/agent/sessions/shop/one.jsonl", &pi_log());
    let expected = [
        json!(["claude-code", 2, 2000]),
        json!(["codex", 2, 1400]),
        json!(["pi", 1, 300]),
    ];
    assert_eq!(outline(&replay(&proxy, &[])), expected);

    write(&proxy, "export.json", &[opencode_export()]);
    assert_eq!(
        outline(&replay(&proxy, &["export.json"])),
        [json!(["opencode", 1, 400])]
    );
    let printed = proxy.cli(&["replay"]).success();
    for words in [
        "Simulated 5 steps",
        "keep-warm off",
        "careful",
        "balanced",
        "thrifty",
        "usage recorded in 3 logs",
    ] {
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
    for (file, words) in [
        ("absent.jsonl", "cannot read absent.jsonl"),
        ("notes.jsonl", "it is not a log of"),
    ] {
        let Finished { code, stderr, .. } = proxy.cli(&["replay", file]);
        assert!(code == Some(1) && stderr.contains(words), "{stderr}");
    }
    write(&proxy, "log.jsonl", &codex_log());
    let printed = proxy
        .cli(&["replay", "log.jsonl", "--model", "home-made"])
        .success();
    assert!(
        printed.contains("no price (home-made)") && !printed.contains('$'),
        "{printed}"
    );
}

/// A call, a reply that a rewind took back, and a last reply.
pub fn gemini_messages() -> [Value; 5] {
    let reply = |id: &str, text: &str| {
        let tokens =
            json!({"input": 500, "cached": 400, "output": 5, "thoughts": 20, "total": 525});
        json!({"id": id, "timestamp": "2026-11-05T09:00:00Z", "type": "gemini", "content": text, "model": "gemini-3.8-flash", "tokens": tokens})
    };
    let result = json!([{"functionResponse": {"id": "c1", "name": "glob", "response": {"output": "main.rs"}}}]);
    let mut calling = reply("2", "");
    calling["toolCalls"] =
        json!([{"id": "c1", "name": "glob", "args": {"pattern": "*"}, "result": result}]);
    let asked = json!({"id": "1", "timestamp": "2026-11-05T09:00:00Z", "type": "user", "content": [{"text": "List the files."}]});
    [
        asked,
        reply("2", ""),
        calling,
        reply("3", "Taken back."),
        reply("4", "One file."),
    ]
}

#[test]
fn gemini_clis_chats_are_found_and_read_as_lines_as_one_document_and_as_a_checkpoint() {
    let proxy = Proxy::start();
    let [asked, first, calling, rewound, last] = gemini_messages();
    let document =
        json!({"sessionId": "s", "messages": [asked, calling, last], "summary": "Listing"});
    let header = json!({"sessionId": "s", "projectHash": "h"});
    let made_up = json!({"id": "5", "type": "gemini", "content": "Got it."});
    let lines = [
        header,
        asked,
        first,
        calling,
        rewound,
        json!({"$rewindTo": "3"}),
        last,
        made_up,
    ];
    write(&proxy, ".gemini/tmp/shop/chats/session-1.jsonl", &lines);
    write_bytes(&proxy, ".gemini/tmp/shop/.project_root", "/work/shop\n");
    let contents = json!([
        {"role": "user", "parts": [{"text": "List the files."}]},
        {"role": "model", "parts": [{"functionCall": {"name": "glob", "args": {}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "glob", "response": {"output": "main.rs ".repeat(9000)}}}]},
        {"role": "model", "parts": [{"text": "One file."}]},
    ]);
    write_bytes(
        &proxy,
        ".gemini/tmp/shop/checkpoint-one.json",
        format!("{contents:#}"),
    );
    assert_eq!(
        outline(&replay(&proxy, &[])),
        [json!(["gemini-cli", 2, 1000])]
    );
    assert_has(
        &proxy.cli(&["replay"]).success(),
        &["2026-11-05  shop     List the files.  gemini-3.8-flash"],
    );

    write_bytes(&proxy, "old.json", format!("{document:#}"));
    let report = replay(&proxy, &["old.json"]);
    assert_eq!(
        (outline(&report), &report["conversations"][0]["title"]),
        (vec![json!(["gemini-cli", 2, 1000])], &json!("Listing"))
    );
    let report = replay(
        &proxy,
        &[
            ".gemini/tmp/shop/checkpoint-one.json",
            "--model",
            "gemini-3.8-flash",
        ],
    );
    assert_eq!(outline(&report), [json!(["gemini-cli", 2, null])]);
    assert!(
        report["total"]["direct"]["mean_context_tokens"].as_u64() > Some(20_000),
        "the output was lost: {report}"
    );
}

#[test]
fn codexs_logs_from_before_the_envelope_are_played_and_what_was_assumed_is_said() {
    let proxy = Proxy::start();
    let header = json!({"id": "1", "timestamp": "2025-09-10T10:00:00.000Z", "instructions": null});
    let user = |text: &str| json!({"type": "message", "id": null, "role": "user", "content": [{"type": "input_text", "text": text}]});
    let items = [
        user("<environment_context><cwd>/work/shop</cwd></environment_context>"),
        user("Fix the build."),
        json!({"type": "local_shell_call", "call_id": "c1", "action": {"command": ["make"]}}),
        json!({"type": "function_call_output", "call_id": "c1", "output": {"content": "1 error", "success": false}}),
        json!({"type": "function_call", "call_id": "c2", "name": "shell", "arguments": "{}"}),
        json!({"type": "function_call_output", "call_id": "c2", "output": "ok"}),
        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Fixed."}]}),
    ];
    write(
        &proxy,
        "bare.jsonl",
        &[
            &[header.clone(), json!({"record_type": "state"})][..],
            &items,
        ]
        .concat(),
    );
    write_bytes(
        &proxy,
        "whole.json",
        format!("{:#}", json!({"session": header, "items": items})),
    );
    for file in ["bare.jsonl", "whole.json"] {
        let report = replay(&proxy, &[file]);
        assert_eq!(
            (outline(&report), &report["total"]["damaged_lines"]),
            (vec![json!(["codex", 3, null])], &json!(0))
        );
        let said = [
            "2025-09-10  shop     Fix the build.",
            "played as gpt-5;",
            "has no usage",
            "has no times",
        ];
        assert_has(&proxy.cli(&["replay", file]).success(), &said);
    }
}

#[test]
fn opencodes_folders_and_an_export_with_a_heading_or_cut_short_are_read() {
    let proxy = Proxy::start();
    let export = opencode_export();
    for (number, message) in export["messages"].as_array().unwrap().iter().enumerate() {
        let storage = ".local/share/opencode/storage";
        write_bytes(
            &proxy,
            &format!("{storage}/message/ses_1/msg_{number}.json"),
            format!("{:#}", message["info"]),
        );
        write_bytes(
            &proxy,
            &format!("{storage}/part/msg_{number}/prt_0.json"),
            format!("{:#}", message["parts"][0]),
        );
    }
    let text = format!("Exporting session: ses_1\n{export:#}");
    write_bytes(&proxy, "whole.json", &text);
    write_bytes(
        &proxy,
        "short.json",
        format!(
            "{}, {{\"info\": {{\"ro",
            text.trim_end_matches([']', '}', ' ', '\n']).to_owned() + "}]}"
        ),
    );
    for args in [&[][..], &["whole.json"], &["short.json"]] {
        assert_eq!(
            outline(&replay(&proxy, args)),
            [json!(["opencode", 1, 400])],
            "{args:?}"
        );
    }
}

#[test]
fn an_odd_value_is_read_and_a_bad_field_costs_only_itself_and_is_named_with_its_line() {
    let proxy = Proxy::start();
    let with = |value: Value| {
        let mut log = pi_log();
        log[1]["message"]["usage"].take();
        log[2]["message"]["usage"]["input"] = value;
        write(&proxy, "log.jsonl", &log);
        let report = replay(&proxy, &["log.jsonl"]);
        (
            report["total"]["recorded"]["prompt_tokens"]
                .as_u64()
                .unwrap(),
            report["conversations"][0]["doubts"].to_string(),
        )
    };
    for (value, tokens) in [(json!(null), 200), (json!(12.0), 212), (json!("12"), 212)] {
        assert_eq!(with(value), (tokens, "[]".to_owned()));
    }
    for value in [json!(-1), json!("many"), json!({})] {
        let (tokens, doubts) = with(value);
        assert!(
            tokens == 200 && doubts.contains("line 3, field message.usage.input: invalid"),
            "{doubts}"
        );
    }
    write_bytes(
        &proxy,
        "log.jsonl",
        "{\"role\": \"user\", \"text\": \"Hi.\"}\n\n{\"role\": \"asistant\", \"text\": \"Yes?\"}\n",
    );
    assert_has(
        &proxy.cli(&["replay", "log.jsonl"]).stderr,
        &["line 3, field role: unknown variant `asistant`"],
    );
}

#[test]
fn a_claude_code_log_is_played_without_parents_without_its_start_or_with_half_an_emoji() {
    let proxy = Proxy::start();
    let steps = |lines: &[Value]| {
        let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
        write_bytes(
            &proxy,
            "log.jsonl",
            text.replace("One file.", "One file \\ud83d"),
        );
        let total = replay(&proxy, &["log.jsonl"])["total"].take();
        assert_eq!(total["damaged_lines"], 0);
        total["steps"].as_u64().unwrap()
    };
    let streamed: Vec<Value> = claude_log()
        .iter()
        .map(|line| json!({"type": line["type"], "message": line["message"]}))
        .collect();
    let new_root = json!({"type": "user", "uuid": "z", "parentUuid": null, "message": {"role": "user", "content": "/clear"}});
    assert_eq!(steps(&streamed), 3);
    assert_eq!(steps(&claude_log()[5..]), 1);
    assert_eq!(steps(&[claude_log(), vec![new_root]].concat()), 2);
}

#[test]
fn paid_calls_that_are_not_played_and_content_that_is_not_read_are_reported() {
    let proxy = Proxy::start();
    let mut log = claude_log();
    log[0]["message"]["content"] =
        json!([{"type": "text", "text": "List them."}, {"type": "image", "source": {}}]);
    write(&proxy, "log.jsonl", &log);
    let report = replay(&proxy, &["log.jsonl"]);
    // 10 tokens at $3, 990 at $0.30 and 5 at $15 a million.
    assert_eq!(
        report["total"]["left_out"],
        json!({"calls": 1, "usd": 0.000402})
    );
    assert_has(
        &report["conversations"][0]["doubts"].to_string(),
        &["not played: 1 paid call", "not read: image (1)"],
    );
}

/// Ten turns of a parent, and three forks that each copy them at their own time and take one more of the same size.
pub fn write_codex_forks(proxy: &Proxy) {
    let turn = |number: u64, name: &str| {
        let id = format!("call_{name}_{number:020}");
        let usage = |turns: u64| json!({"input_tokens": 1000 * turns, "output_tokens": 10 * turns});
        let info = json!({"total_token_usage": usage(number + 1), "last_token_usage": usage(1)});
        [
            ("turn_context", json!({"model": "gpt-5.5"})),
            (
                "response_item",
                json!({"type": "message", "role": "user", "content": format!("Do {name} {number}.")}),
            ),
            (
                "response_item",
                json!({"type": "function_call", "name": "shell", "arguments": "{}", "call_id": id}),
            ),
            ("event_msg", json!({"type": "token_count", "info": info})),
            (
                "response_item",
                json!({"type": "function_call_output", "call_id": id, "output": "ok"}),
            ),
        ]
    };
    let past: Vec<_> = (0..10).flat_map(|number| turn(number, "parent")).collect();
    for (day, name) in (1..).zip(["parent", "a", "b", "sub-agent"]) {
        let mut rows = vec![(
            "session_meta",
            json!({"id": name, "forked_from_id": (day > 1).then_some("parent")}),
        )];
        // A sub-agent gets the counts without the calls.
        rows.extend(
            past.iter()
                .filter(|(_, payload)| name != "sub-agent" || payload["call_id"].is_null())
                .cloned(),
        );
        rows.extend(turn(10, name).into_iter().filter(|_| day > 1));
        let at = format!("2026-06-0{day}T10:00:00Z");
        let lines = rows
            .into_iter()
            .map(|(kind, payload)| json!({"timestamp": at, "type": kind, "payload": payload}));
        write(
            proxy,
            &format!("codex/{name}.jsonl"),
            &Vec::from_iter(lines),
        );
    }
}

#[test]
fn codexs_forks_are_played_from_where_they_part() {
    let proxy = Proxy::start();
    write_codex_forks(&proxy);
    let total = replay(&proxy, &["codex"])["total"].take();
    assert_eq!(
        [
            &total["steps"],
            &total["recorded"]["prompt_tokens"],
            &total["left_out"]["calls"]
        ],
        [13, 13_000, 0]
    );
}

#[test]
fn a_fast_call_and_an_advisors_pass_cost_what_they_do_in_the_ledger() {
    let proxy = Proxy::start();
    let pass = |kind: &str, model: &str, input: u64| json!({"type": kind, "model": model, "input_tokens": input, "output_tokens": 100});
    let passes = [
        pass("message", MODEL, 1000),
        pass("advisor_message", "claude-opus-4-8", 2000),
        pass("message", MODEL, 3000),
    ];
    let cases = [
        (
            "claude-opus-4-8",
            json!({"input_tokens": 1000, "output_tokens": 100, "speed": "fast"}),
            2.0 * 0.0075,
        ),
        (
            MODEL,
            json!({"input_tokens": 4000, "output_tokens": 200, "iterations": passes}),
            0.015 + 0.0125,
        ),
    ];
    for (model, usage, usd) in cases {
        let mut log = claude_log();
        log.truncate(2);
        log[1]["message"]["model"] = model.into();
        log[1]["message"]["usage"] = usage;
        write(&proxy, "log.jsonl", &log);
        let total = replay(&proxy, &["log.jsonl"])["total"].take();
        assert_close(total["recorded"]["usd"].as_f64().unwrap(), usd, 1e-6);
        assert_close(total["direct"]["usd"].as_f64().unwrap(), usd, 1e-3);
    }
}

#[test]
fn opencodes_second_version_is_read_from_its_database_and_its_export() {
    let proxy = Proxy::start();
    let state =
        json!({"status": "completed", "input": {}, "content": [{"type": "text", "text": "ok"}]});
    let content = json!([{"type": "tool", "id": "c1", "name": "read", "state": state}]);
    let reply = json!({"model": {"id": MODEL}, "content": content, "tokens": {"input": 700}});
    let summary =
        json!({"status": "completed", "summary": "It was read.", "tokens": {"input": 1000}});
    let rows = [
        ("user", json!({"text": "Read it."})),
        ("assistant", reply.clone()),
        ("compaction", summary),
        ("assistant", reply),
    ];
    let database = rusqlite::Connection::open(proxy.home().join("opencode.db")).unwrap();
    database
        .execute("CREATE TABLE session_message (id, session_id, type, seq, time_created, time_updated, data)", [])
        .unwrap();
    let mut messages = Vec::new();
    for (number, (kind, mut data)) in (0..).zip(rows) {
        let at = 1_790_000_000_000_i64 + number;
        data["time"] = json!({"created": at});
        let insert = "INSERT INTO session_message VALUES (?1, 'ses_1', ?2, ?1, ?3, ?3, ?4)";
        database
            .execute(insert, (number, kind, at, data.to_string()))
            .unwrap();
        data["type"] = kind.into();
        messages.push(data);
    }
    let export =
        json!({"info": {"id": "ses_1", "title": "Reading", "path": ""}, "messages": messages});
    write_bytes(&proxy, "export.json", format!("{export:#}"));
    for paths in [
        &["opencode.db"][..],
        &["export.json"],
        &["opencode.db", "export.json"],
    ] {
        let report = replay(&proxy, paths);
        assert_eq!(
            outline(&report),
            [json!(["opencode", 2, 1400])],
            "{paths:?}"
        );
        assert_eq!(
            report["total"]["left_out"],
            json!({"calls": 1, "usd": 0.003})
        );
        assert_eq!(report["total"]["damaged_lines"], 0);
    }
}

#[test]
fn the_neutral_formats_times_may_be_in_milliseconds() {
    let proxy = Proxy::start();
    let line = |role: &str| json!({"role": role, "at": 1_790_000_000_000u64, "text": "Hello."});
    write(&proxy, "log.jsonl", &[line("user"), line("assistant")]);
    assert_eq!(
        replay(&proxy, &["log.jsonl"])["conversations"][0]["started_at"],
        1.79e9
    );
}
