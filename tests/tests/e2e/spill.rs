//! Oversized outputs, and the files that hold them.

use std::os::unix::fs::PermissionsExt;

use longhaul_sim::{ClientMessage, ModelAnswer, SimApi, ToolOutput};
use longhaul_tests::{Agent, Proxy, Setup, lines};
use serde_json::json;

use crate::common::*;

fn build_log() -> String {
    format!(
        "{}error[E0308]: mismatched types in caf\u{e9}.rs\r\n{}the end\n",
        lines("early", 20_000),
        lines("late", 20_000)
    )
}

/// Runs a build, and gives the path of the file that its output went to.
fn spill(proxy: &Proxy, agent: &mut Agent, output: &str) -> String {
    agent.shell("make", output);
    proxy.paths_in(agent.view().prompt.results().last().unwrap())[0]
        .to_string_lossy()
        .into_owned()
}

fn newest_result(agent: &Agent) -> String {
    agent.view().prompt.results().last().unwrap().to_string()
}

#[test]
fn an_oversized_output_keeps_its_head_tail_and_errors_and_names_a_private_file() {
    on_each_api(SPILLING, |proxy, mut agent| {
        agent.shell("make", build_log());
        let shown = newest_result(&agent);
        assert!(shown.len() < 8192);
        for kept in ["early 00000", "error[E0308]: mismatched types", "the end"] {
            assert!(shown.contains(kept), "{kept} is missing from {shown}");
        }
        assert_eq!(named_file(proxy, &shown), build_log());
        let path = &proxy.paths_in(&shown)[0];
        for private in [path, path.parent().unwrap()] {
            assert_eq!(private.metadata().unwrap().permissions().mode() & 0o077, 0);
        }
        for invitation in ["re-run", "rerun", "run it again", "repeat the"] {
            assert!(!shown.to_lowercase().contains(invitation), "{shown}");
        }
    });
}

#[test]
fn a_spill_is_replayed_and_costs_no_cache() {
    on_each_api(SPILLING, |_, mut agent| {
        lint_files(&mut agent, 0..4);
        agent.shell("make", build_log());
        for pair in lint_files(&mut agent, 4..7).windows(2) {
            assert!(
                pair[1].prompt.extends(&pair[0].prompt) && pair[1].prompt.dropped_thinking == 0
            );
            assert!(pair[1].usage.cache_read + 128 > pair[0].usage.prompt());
        }
    });
}

#[test]
fn only_the_large_one_of_parallel_outputs_is_spilled_and_it_stays_an_error() {
    on_each_api(SPILLING, |proxy, mut agent| {
        agent.ask(
            ModelAnswer::call("bash", json!({"command": "ls"}))
                .and_call("bash", json!({"command": "make"})),
        );
        agent
            .conversation
            .results([ToolOutput::from("Makefile"), ToolOutput::error(build_log())]);
        let view = agent.view();
        assert_eq!(view.prompt.results()[0], "Makefile");
        assert_eq!(named_file(proxy, view.prompt.results()[1]), build_log());
        let body = view.request.json().unwrap();
        match agent.conversation.api {
            SimApi::Anthropic => assert_eq!(body["messages"][2]["content"][1]["is_error"], true),
            SimApi::Gemini => {
                assert!(
                    body["contents"][2]["parts"][1]["functionResponse"]["response"]["error"]
                        .is_string()
                )
            }
            SimApi::Chat | SimApi::Responses => {}
        }
    });
}

#[test]
fn one_long_line_of_wide_characters_is_spilled() {
    on_each_api(SPILLING, |proxy, mut agent| {
        let output = "é🦀\"\\".repeat(9000);
        agent.shell("cat bundle.min.js", &output);
        let shown = newest_result(&agent);
        assert!(shown.len() < 8192);
        assert_eq!(named_file(proxy, &shown), output);
    });
}

#[test]
fn a_custom_tool_output_is_spilled() {
    let proxy = Proxy::with_config(SPILLING);
    let mut agent = proxy.agent(SimApi::Responses);
    agent.ask(ModelAnswer {
        calls: vec![longhaul_sim::ModelCall::custom("exec", "await run('make')")],
        ..ModelAnswer::default()
    });
    agent.conversation.results([build_log()]);
    assert_eq!(named_file(&proxy, &newest_result(&agent)), build_log());
}

#[test]
fn reading_a_spill_file_gives_the_text_and_not_another_pointer() {
    on_each_api(SPILLING, |proxy, mut agent| {
        let path = spill(proxy, &mut agent, &build_log());
        agent.read(&path, build_log());
        assert_eq!(newest_result(&agent), build_log());
        agent.shell(&format!("grep late '{path}'"), lines("late", 20_000));
        assert_eq!(newest_result(&agent), lines("late", 20_000));
    });
}

#[test]
fn a_failed_read_of_a_spill_file_is_answered_with_its_text() {
    let failures = [
        "ENOENT: no such file or directory, open 'PATH'",
        "cat: PATH: Permission denied",
        "File does not exist.",
        "Path not in workspace: Attempted path \"PATH\" resolves outside the allowed workspace directories",
    ];
    on_each_api(SPILLING, |proxy, mut agent| {
        let path = spill(proxy, &mut agent, &lines("row", 12_000));
        for failure in failures {
            let mut fork = agent.clone();
            fork.read(&path, ToolOutput::error(failure.replace("PATH", &path)));
            let answered = fork.view();
            assert!(
                answered.prompt.results()[1].contains("row 00100"),
                "{failure}: {}",
                answered.prompt.results()[1]
            );
            fork.shell("ls", "Makefile");
            assert!(fork.view().prompt.extends(&answered.prompt));
        }
    });
}

#[test]
fn a_failed_read_is_answered_a_page_at_a_time_to_the_end() {
    let proxy = Proxy::with_config(SPILLING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    let output = lines("row", 150_000);
    let mut path = spill(&proxy, &mut agent, &output);
    let mut pages = String::new();
    let mut asked = Vec::new();
    while !asked.contains(&path) {
        agent.read(&path, ToolOutput::error("File does not exist."));
        let page = newest_result(&agent);
        assert!(page.len() < 75_000);
        asked.push(path.clone());
        path = proxy
            .paths_in(&page)
            .pop()
            .map_or(path, |next| next.to_string_lossy().into_owned());
        pages += &page;
    }
    let pages: std::collections::HashSet<&str> = pages.lines().collect();
    assert_eq!(output.lines().find(|line| !pages.contains(line)), None);
}

#[test]
fn a_failed_read_of_another_conversations_file_is_left_alone() {
    let proxy = Proxy::with_config(SPILLING);
    let path = spill(&proxy, &mut proxy.agent(SimApi::Anthropic), &build_log());
    let mut other = proxy.agent(SimApi::Anthropic);
    other.user("This is another job.");
    other.read(&path, ToolOutput::error("File does not exist."));
    assert_eq!(newest_result(&other), "File does not exist.");
}

#[test]
fn a_file_that_is_gone_weeks_later_is_written_again() {
    let proxy = Proxy::with_config(SPILLING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    let path = spill(&proxy, &mut agent, &build_log());
    for restart in [false, true] {
        std::fs::remove_dir_all(proxy.data_dir().join("spill")).unwrap();
        proxy.advance(21 * 86_400);
        if restart {
            proxy.restart();
        }
        agent.next_turn("Where were we?");
        assert_eq!(std::fs::read_to_string(&path).unwrap(), build_log());
    }
}

#[test]
fn the_folder_can_be_set() {
    let proxy = Proxy::with_config(&format!(
        "{SPILLING}spill_dir = \"{{home}}/project/.outputs\""
    ));
    let path = spill(&proxy, &mut proxy.agent(SimApi::Chat), &build_log());
    assert!(std::path::Path::new(&path).starts_with(proxy.home().join("project/.outputs")));
}

#[test]
fn an_output_stays_whole_when_its_file_cannot_be_written() {
    let proxy = Proxy::with_config(&format!("{SPILLING}spill_dir = \"{{home}}/outputs\""));
    let _ = std::fs::remove_dir_all(proxy.home().join("outputs"));
    std::fs::write(proxy.home().join("outputs"), "a file, not a folder").unwrap();
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.shell("make", build_log());
    assert_eq!(
        agent.shell("ls", "Makefile").prompt.results(),
        [build_log()]
    );
    std::fs::remove_file(proxy.home().join("outputs")).unwrap();
    assert_eq!(agent.view().prompt.results()[0], build_log());
}

#[test]
fn a_delta_request_gets_its_new_output_spilled_and_nothing_else() {
    let proxy = Proxy::with_config(SPILLING);
    let result = json!({"type": "tool_result", "tool_use_id": "toolu_1", "content": build_log()});
    let deltas = [
        (
            SimApi::Responses,
            json!({"previous_response_id": "resp_1"}),
            json!({"type": "function_call_output", "call_id": "call_1", "output": build_log()}),
        ),
        (
            SimApi::Anthropic,
            json!({"thread": {"type": "continue", "previous_message_id": "msg_1"}}),
            json!({"role": "user", "content": [result]}),
        ),
    ];
    for (api, fields, message) in deltas {
        let mut agent = proxy.agent(api);
        agent.conversation.fields = fields;
        agent.conversation.messages = vec![ClientMessage::Raw(message)];
        let view = agent.view();
        let shown = view.prompt.results()[0];
        assert_eq!(named_file(&proxy, shown), build_log());
        let restored = view
            .request
            .json()
            .unwrap()
            .to_string()
            .replace(&json!(shown).to_string(), &json!(build_log()).to_string());
        assert_eq!(restored, agent.conversation.body().to_string());
    }
}

#[test]
fn observing_replays_the_edits_in_force_and_makes_no_new_one() {
    on_each_api(SPILLING, |proxy, mut agent| {
        agent.shell("make", build_log());
        let before = agent.shell("make test", lines("test", 30_000));
        proxy.restart_with(Setup::config(SPILLING).arg("--observe"));
        let after = agent.view();
        assert!(after.prompt.extends(&before.prompt) && !after.prompt.contains(&build_log()));
        assert_eq!(after.prompt.results()[1], lines("test", 30_000));
    });
}

#[test]
fn an_upstream_and_a_model_can_override_the_size() {
    let overrides = "[upstreams.roomy]\nurl = \"{provider}\"\nspill.above_bytes = 50000\n\
                     [models.\"gpt-5.4\"]\nspill.above_bytes = 4096";
    let proxy = Proxy::with_config(&format!("{SPILLING}{overrides}"));
    for (prefix, model, is_spilled) in [
        ("", "gpt-5.5", true),
        ("/roomy", "gpt-5.5", false),
        ("/roomy", "gpt-5.4", true),
    ] {
        let mut agent = proxy.agent(SimApi::Chat);
        let output = lines(&format!("{prefix} {model}"), 20_000);
        agent.conversation.path_prefix = prefix.into();
        agent.conversation.model = model.into();
        agent.shell("make", &*output);
        assert_eq!(
            agent.view().prompt.results()[0] != output,
            is_spilled,
            "{prefix} {model}"
        );
    }
}
