//! What the person at the terminal is told: the status line, the report on exit, ids and settings.

use std::time::SystemTime;

use longhaul_sim::{Answer, Api};
use longhaul_tests::{Proxy, lines};
use serde_json::{Value, json};

use crate::common::*;
use crate::launch::Machine;

#[test]
fn the_status_line_has_the_limit_that_applies_and_the_last_change() {
    let proxy = Proxy::with_config(COMPACTING);
    let week_ago = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - 7 * 86_400;
    proxy.kill();
    proxy.provider.set_now(week_ago);
    proxy.restart();
    let mut agent = proxy.agent(Api::Anthropic);
    compact(&mut agent);
    lint_files(&mut agent, 100..105);
    proxy.settle();
    let line = proxy.cli(&["statusline", "last"]).success();
    assert!(line.contains("k/30k · compacted 7 days ago · cache ") && line.contains(" · $0."), "{line}");
}

#[test]
fn claude_gets_the_status_line_unless_the_user_has_one() {
    let machine = Machine::new();
    machine.install("claude", r#"cat "$2""#);
    let status_line =
        || serde_json::from_str::<Value>(&machine.cli(&["run", "claude"]).success()).unwrap()["statusLine"].take();
    let command = status_line()["command"].as_str().unwrap().to_owned();
    assert_eq!(machine.cli(&["run", "env", "-i", "/bin/sh", "-c", &command]).success(), "longhaul: no call yet\n");
    machine.write(".claude/settings.json", r#"{"statusLine": {"type": "command", "command": "date"}}"#);
    assert_eq!(status_line(), Value::Null);
}

#[test]
fn the_report_on_exit_says_what_changed_and_which_command_shows_it() {
    let machine = Machine::new();
    machine.configure(SPILLING);
    let agent = machine.agent("quiet", "");
    agent.call();
    assert!(agent.finish().contains("took nothing out of the agent's memory"));

    let mut agent = machine.agent("busy", "");
    machine.provider.answer_next(Answer::call("bash", json!({"command": "make"})));
    let reply = agent.call();
    agent.conversation.receive(&reply.body()).unwrap();
    agent.conversation.results([lines("row", 30_000)]);
    agent.call();
    let said = agent.finish();
    assert!(said.contains(", shortened 1 long output\n") && !said.contains("spilled"), "{said}");
    let commands: Vec<&str> = said.split("`longhaul ").skip(1).filter_map(|rest| rest.split('`').next()).collect();
    assert!(!commands.is_empty());
    for command in commands {
        assert!(machine.cli(&Vec::from_iter(command.split(' '))).success().contains("make"), "{command}");
    }
}

#[test]
fn the_harnesss_own_id_works_and_ls_says_how_to_resume() {
    const SESSION: &str = "0b6e7c1a-52f4-4a8e-9d3c-7f1e2a4b6c8d";
    let proxy = Proxy::start();
    let mut agent = proxy.agent(Api::Anthropic);
    agent.conversation.system += "\nWorking directory: /src/the shop";
    set_header(&mut agent, "user-agent", CLAUDE_CODE);
    set_header(&mut agent, "x-claude-code-session-id", SESSION);
    let mut helper = agent.clone();
    agent.next_turn("Go on.");
    helper.conversation.messages.clear();
    helper.user("Read the logs.");
    set_header(&mut helper, "x-claude-code-agent-id", "helper-1");
    helper.next_turn("Go on.");
    proxy.settle();

    for (id, title) in [(SESSION, "Fix the build."), (&SESSION[..8], "Fix the build."), ("helper-1", "Read the logs.")]
    {
        assert!(proxy.cli(&["export", id]).success().contains(title), "{id}");
    }
    proxy.cli(&["context", SESSION]).success();
    assert!(proxy.api(&format!("conversations/{SESSION}")).to_string().contains("Fix the build."));
    let listed = proxy.cli(&["ls"]).success();
    assert!(listed.lines().nth(1).unwrap().contains("  the shop  "), "{listed}");
    assert!(listed.ends_with(&format!("  cd '/src/the shop' && longhaul run claude --resume {SESSION}\n")), "{listed}");
    assert_eq!(listed.matches("--resume").count(), 1);
}

#[test]
fn config_shows_an_answer_that_is_in_force() {
    let machine = Machine::new();
    machine.write(".local/share/longhaul/answers.json", r#"{"keep_warm": true}"#);
    let line = || {
        machine
            .cli(&["config"])
            .success()
            .lines()
            .find(|line| line.starts_with("cache.keep_warm ="))
            .unwrap()
            .to_owned()
    };
    assert!(line().starts_with("cache.keep_warm = true ") && line().contains("# your answer to `longhaul run`"));
    machine.configure("cache.keep_warm = false");
    assert!(line().starts_with("cache.keep_warm = false ") && line().ends_with("config.toml, line 2"));
}

#[test]
fn an_error_that_holds_a_tools_name_is_text() {
    let proxy = Proxy::with_config("compact.limit_tokens = 20000");
    let mut agent = proxy.agent(Api::Anthropic);
    agent.tool("n\u{1b}]0;title\u{7}\u{1b}[2J", json!({}), lines("row", 90_000));
    agent.view();
    proxy.settle();
    let said = proxy.cli(&["pin", "last", "0"]).stderr;
    assert!(said.contains("output of n\\u001b]0;title\\u0007") && !said.contains('\u{1b}'), "{said:?}");
}
