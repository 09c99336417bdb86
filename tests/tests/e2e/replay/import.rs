//! `longhaul import`.

use longhaul_sim::SimApi;
use longhaul_tests::{Agent, Finished, Proxy};
use serde_json::{Value, json};

use super::logs::{
    claude_log, codex_log, gemini_messages, opencode_export, pi_log, write_codex_forks,
};
use super::{MODEL, assert_has, write, write_bytes};
use crate::common::*;

const START: u64 = 1_790_000_000;

fn ask(proxy: &Proxy, args: &[&str]) -> Value {
    serde_json::from_str(&proxy.cli(&[args, &["--json"]].concat()).success()).unwrap()
}

fn calls(proxy: &Proxy) -> u64 {
    ask(proxy, &["cost"])["calls"].as_u64().unwrap()
}

fn finds(proxy: &Proxy, words: &str) -> bool {
    proxy.cli(&["search", "--json", words]).code == Some(0)
}

fn turn(at: u64, words: &str, usage: Value) -> [Value; 2] {
    [
        json!({"role": "user", "at": at, "text": words}),
        json!({"role": "assistant", "at": at, "text": format!("Done at {at}."), "usage": usage}),
    ]
}

/// A minute apart, from the start.
fn session(name: &str, words: &[&str]) -> Vec<Value> {
    let turns = (0..)
        .zip(words)
        .flat_map(|(number, words)| turn(START + 60 * number, words, json!({"input": 1000})));
    [json!({"model": MODEL, "session": name})]
        .into_iter()
        .chain(turns)
        .collect()
}

#[test]
fn every_paid_call_of_each_harness_is_counted_once_and_can_be_searched_with_no_proxy() {
    let proxy = Proxy::start();
    proxy.kill();
    std::fs::remove_dir_all(proxy.data_dir()).unwrap();
    assert_has(&proxy.cli(&["cost"]).stderr, &["`longhaul import`"]);
    assert_has(
        &proxy.cli(&["import"]).stderr,
        &["found no log in", ".claude/projects"],
    );

    write(&proxy, ".claude/projects/shop/one.jsonl", &claude_log());
    write(&proxy, ".claude/projects/shop/copy.jsonl", &claude_log());
    write(&proxy, ".codex/sessions/rollout.jsonl", &codex_log());
    write(&proxy, ".pi/agent/sessions/one.jsonl", &pi_log());
    write(
        &proxy,
        ".gemini/tmp/shop/chats/one.jsonl",
        &gemini_messages(),
    );
    write(&proxy, "export.json", &[opencode_export()]);
    let said = [
        "Imported 10 new calls from 5 logs",
        "Already in the store: 3 calls",
        "cannot show a change",
    ];
    assert_has(&proxy.cli(&["import"]).success(), &said);
    proxy.cli(&["import", "export.json"]).success();

    let cost = ask(&proxy, &["cost", "--by", "harness"]);
    let of = |harness: &str| {
        cost["rows"]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["key"] == harness)
            .unwrap()
    };
    // A rewound reply and a failed one were paid for too.
    for (harness, calls) in [
        ("claude-code", 3),
        ("codex", 2),
        ("pi", 2),
        ("gemini-cli", 3),
        ("opencode", 1),
    ] {
        assert_eq!(of(harness)["calls"], calls, "{harness}");
    }
    assert_close(
        of("claude-code")["total_usd"].as_f64().unwrap(),
        3.0 * 0.000402,
        1e-6,
    );
    assert_eq!(cost["net_saving_usd"], 0.0);
    assert_eq!(ask(&proxy, &["ls"]).as_array().unwrap().len(), 5);
    for words in [
        "List the files",
        "main.rs",
        "Run it",
        "Ran",
        "Hello",
        "Explain",
        "Taken back",
    ] {
        assert!(finds(&proxy, words), "{words}");
    }
    for (words, is_rewound) in [("Abandoned", true), ("Looking", false)] {
        assert_eq!(
            ask(&proxy, &["search", words])[0]["matches"][0]["rewound"] == true,
            is_rewound
        );
    }
    assert_has(
        &proxy.cli(&["import"]).success(),
        &["Imported 0 new calls from 0 logs. 5 files had not changed."],
    );
}

#[test]
fn a_second_import_adds_what_is_new_and_the_whole_history_can_be_exported() {
    let proxy = Proxy::start();
    let words: Vec<String> = (0..300)
        .map(|number| format!("Step number{number}, please."))
        .collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    write(&proxy, "log.jsonl", &session("one", &words[..70]));
    proxy.cli(&["import", "log.jsonl"]).success();
    write(&proxy, "moved.jsonl", &session("one", &words));
    let report = ask(&proxy, &["import", "moved.jsonl"]);
    assert_eq!(
        [&report["rows"][0]["calls"], &report["known_calls"]],
        [230, 70]
    );
    assert_eq!(request_counts(&proxy), [300]);
    // With other keys, a later release would count these calls again.
    assert_eq!(ask(&proxy, &["context", "last"])["id"], "c74fe1bd05b75864");
    let exported = proxy.cli(&["export", "last", "--format", "md"]).success();
    assert_eq!(
        Vec::from_iter(exported.lines().filter(|line| line.starts_with("Step"))),
        words
    );
}

#[test]
fn a_forks_copies_count_on_the_day_that_they_were_made() {
    let proxy = Proxy::start();
    write_codex_forks(&proxy);
    proxy.cli(&["import", "codex"]).success();
    let days = ask(&proxy, &["cost"])["rows"].take();
    assert_eq!(
        Vec::from_iter(days.as_array().unwrap().iter().map(|day| &day["calls"])),
        [10, 1, 1, 1]
    );
}

/// Three turns through the proxy and one beside it, as the harness logs them.
fn partly_proxied(proxy: &Proxy, agent: &mut Agent, session: Option<&str>) {
    let mut log = vec![json!({"model": agent.conversation.model, "session": session})];
    session
        .iter()
        .for_each(|session| set_header(agent, "x-session-id", session));
    proxy.advance_to(START + 1_000_000_000);
    for words in ["Plan the aardvark.", "Build it.", "Ship it."] {
        let usage = agent.next_turn(words).usage;
        let usage = json!({"input": usage.input, "cache_read": usage.cache_read, "cache_write": usage.written(), "output": usage.output});
        log.extend(turn(START + 1_000_000_000, words, usage));
    }
    log.extend(turn(
        START + 1_000_000_500,
        "Now the zebra.",
        json!({"input": 77}),
    ));
    proxy.settle();
    write(proxy, "log.jsonl", &log);
    write(proxy, "copy.jsonl", &log);
}

#[test]
fn a_call_that_went_through_the_proxy_is_not_counted_again() {
    for session in [Some("one"), None] {
        on_each_api("", |proxy, mut agent| {
            partly_proxied(proxy, &mut agent, session);
            let report = ask(proxy, &["import", "log.jsonl"]);
            assert_eq!(
                [&report["rows"][0]["calls"], &report["proxied_calls"]],
                [1, 3]
            );
            assert_eq!(ask(proxy, &["import", "copy.jsonl"])["known_calls"], 4);
            assert_eq!(request_counts(proxy), [4]);
            assert!(finds(proxy, "zebra"));
        });
    }
}

#[test]
fn a_conversation_that_was_forgotten_in_the_proxy_does_not_come_back_from_its_log() {
    for session in [Some("one"), None] {
        let proxy = Proxy::start();
        partly_proxied(&proxy, &mut proxy.agent(SimApi::Anthropic), session);
        proxy.cli(&["forget", "last"]).success();
        assert_eq!(ask(&proxy, &["import", "log.jsonl"])["forgotten_calls"], 1);
        assert_eq!(calls(&proxy), 4);
        assert_eq!(ask(&proxy, &["ls"]), json!([]));
        assert!(!finds(&proxy, "aardvark") && !finds(&proxy, "zebra"));
    }
}

#[test]
fn an_imported_conversation_stays_forgotten_when_its_log_grows_or_is_forked() {
    let proxy = Proxy::start();
    write(
        &proxy,
        "logs/one.jsonl",
        &session("one", &["Plan the aardvark.", "Build it."]),
    );
    proxy.cli(&["import", "logs"]).success();
    proxy.cli(&["forget", "one"]).success();
    write(
        &proxy,
        "logs/one.jsonl",
        &session(
            "one",
            &["Plan the aardvark.", "Build it.", "Now the zebra."],
        ),
    );
    write(
        &proxy,
        "logs/two.jsonl",
        &session(
            "two",
            &["Plan the aardvark.", "Build it.", "Now the okapi."],
        ),
    );
    proxy.cli(&["import", "logs"]).success();
    assert_eq!(calls(&proxy), 4);
    assert!(finds(&proxy, "okapi") && !finds(&proxy, "aardvark") && !finds(&proxy, "zebra"));
    assert!(!proxy.cli(&["ls"]).success().contains("aardvark"));
}

#[test]
fn a_forgotten_secret_is_left_out_of_messages_and_of_a_title_that_would_cut_it() {
    let proxy = Proxy::start();
    let secret = format!("sk-{}", "q7Zr".repeat(30));
    Finished::run(proxy.command(&["forget", "--text"]), &secret).success();
    write(
        &proxy,
        "log.jsonl",
        &session("one", &[&format!("Use {secret} for the shop."), &secret]),
    );
    proxy.cli(&["import", "log.jsonl"]).success();
    let shown = proxy.cli(&["export", "one"]).success() + &proxy.cli(&["ls", "--json"]).success();
    assert!(
        shown.contains("Use [forgotten] for the shop.") && !shown.contains("q7Zr"),
        "{shown}"
    );
    assert!(!is_on_disk(&proxy, "q7Zrq7Zr"));
}

#[test]
fn breaks_get_the_causes_that_a_log_can_show_and_no_other() {
    let proxy = Proxy::start();
    let mut log = vec![json!({"model": MODEL})];
    let steps = [
        (0, 0, 50_000),
        (60, 50_000, 1000),
        (1000, 0, 52_000),
        (1060, 2000, 51_000),
        (1120, 0, 9000),
    ];
    for (at, read, written) in steps {
        log.extend(turn(
            START + at,
            "Go on.",
            json!({"cache_read": read, "cache_write": written}),
        ));
    }
    log.push(json!({"model": "claude-opus-4-8"}));
    log.extend(turn(START + 1180, "Go on.", json!({"cache_write": 10_000})));
    write(&proxy, "log.jsonl", &log);
    proxy.cli(&["import", "log.jsonl"]).success();
    let breaks = proxy.api("breaks");
    let found = Value::from_iter(
        breaks
            .as_array()
            .unwrap()
            .iter()
            .map(|it| json!([it["cause"], it["tokens"]])),
    );
    assert_eq!(
        found,
        json!([
            ["expired", 51_000],
            ["unknown", 50_000],
            ["history_changed", 9000],
            ["model_changed", 9000]
        ])
    );
    assert_close(
        breaks[0]["usd"].as_f64().unwrap(),
        51_000.0 * (3.75 - 0.3) / 1e6,
        1e-6,
    );
}

#[test]
fn a_reply_that_is_still_coming_waits_for_the_next_import() {
    let proxy = Proxy::start();
    let mut log = claude_log();
    log.truncate(2);
    log[1]["timestamp"] = jiff::Timestamp::now().to_string().into();
    log[1]["message"]["stop_reason"] = Value::Null;
    write(&proxy, "log.jsonl", &log);
    assert_eq!(ask(&proxy, &["import", "log.jsonl"])["unfinished_calls"], 1);
    log.push(log[1].clone());
    log[2]["uuid"] = "c".into();
    log[2]["message"]["stop_reason"] = "end_turn".into();
    log[2]["message"]["usage"]["output_tokens"] = 900.into();
    write(&proxy, "log.jsonl", &log);
    assert_eq!(
        ask(&proxy, &["import", "log.jsonl"])["rows"][0]["output_tokens"],
        900
    );
}

#[test]
fn calls_on_a_login_are_not_spend() {
    let proxy = Proxy::start();
    write_bytes(&proxy, ".claude.json", r#"{"oauthAccount": {}}"#);
    write(&proxy, "claude.jsonl", &claude_log());
    let mut codex = codex_log();
    codex[3]["payload"]["rate_limits"] = json!({"primary": {"used_percent": 3}});
    write(&proxy, "codex.jsonl", &codex);
    write(&proxy, "pi.jsonl", &pi_log());
    write(&proxy, "mine.jsonl", &session("one", &["Hello."]));
    proxy
        .cli(&["import", "claude.jsonl", "codex.jsonl", "pi.jsonl"])
        .success();
    proxy
        .cli(&["import", "mine.jsonl", "--paid-by", "subscription"])
        .success();
    let cost = ask(&proxy, &["cost"]);
    assert_eq!([&cost["calls"], &cost["subscription"]["calls"]], [2, 6]);
}

#[test]
fn a_log_in_utf_16_or_with_half_an_emoji_keeps_its_words() {
    let proxy = Proxy::start();
    let lines: String = session("one", &["Fix 🦓 C:\\udev HALF"])
        .iter()
        .map(|line| format!("{line}\r\n"))
        .collect();
    let text = format!(
        "\u{feff}{}",
        lines
            .replace("🦓", "\\ud83e\\udd93")
            .replace("HALF", "\\ud83e")
    );
    write_bytes(
        &proxy,
        "log.jsonl",
        Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)),
    );
    proxy.cli(&["import", "log.jsonl"]).success();
    assert_eq!(ask(&proxy, &["ls"])[0]["title"], "Fix 🦓 C:\\udev \u{fffd}");
}

#[test]
fn what_was_imported_is_told_apart_and_a_switch_after_a_pause_has_both_causes() {
    let proxy = Proxy::start();
    let command = "<command-message>review</command-message>\n<command-name>/review</command-name>";
    let usage = json!({"input": 10, "cache_write": 30_000});
    let mut log = vec![json!({"model": MODEL, "session": "one"})];
    log.extend(turn(START, command, usage.clone()));
    log.extend(turn(START + 7200, "Go on.", usage));
    log[4]["model"] = "claude-haiku-4-5".into();
    write(&proxy, "log.jsonl", &log);
    proxy.cli(&["import", "log.jsonl"]).success();
    let imported = cost(&proxy, "total_usd");
    assert_eq!(proxy.api("conversations/last")["title"], "/review");
    let found = &proxy.api("breaks")[0];
    assert_eq!(
        [&found["cause"], &found["also"]],
        ["expired", "model_changed"]
    );
    assert_eq!(
        proxy.api(&format!("calls/{}", found["call"].as_str().unwrap()))["imported"],
        true
    );

    proxy.agent(SimApi::Anthropic).shell("ls", "src");
    assert_eq!(
        ["calls", "imported_calls", "imported_usd"].map(|field| cost(&proxy, field)),
        [3.0, 2.0, imported]
    );
    assert_eq!(proxy.api("prompts")["calls"], 1);
}
