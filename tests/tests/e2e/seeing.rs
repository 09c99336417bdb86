//! What the person at the terminal is told: the status line, the report on exit, ids and settings.

use longhaul_sim::{Fault, ModelAnswer, RequestPurpose, SimApi};
use longhaul_tests::{Proxy, lines};
use serde_json::{Value, json};

use crate::common::*;
use crate::launch::Machine;

#[test]
fn the_status_line_has_the_limit_that_applies_and_the_last_change() {
    let proxy = Proxy::with_config(COMPACTING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    compact(&mut agent);
    lint_files(&mut agent, 100..105);
    proxy.advance_to(proxy.provider.now() + 7 * 86_400);
    let line = proxy.cli(&["statusline", "last"]).success();
    assert!(
        line.contains("k/30k · compacted 7 days ago · cache ") && line.contains(" · $0."),
        "{line}"
    );
}

#[test]
fn claude_gets_the_status_line_unless_the_user_has_one() {
    let machine = Machine::new();
    machine.install("claude", r#"cat "$2""#);
    let status_line = || {
        serde_json::from_str::<Value>(&machine.cli(&["run", "claude"]).success()).unwrap()["statusLine"].take()
    };
    let command = status_line()["command"].as_str().unwrap().to_owned();
    assert_eq!(
        machine
            .cli(&["run", "env", "-i", "/bin/sh", "-c", &command])
            .success(),
        "longhaul: no call yet\n"
    );
    machine.write(
        ".claude/settings.json",
        r#"{"statusLine": {"type": "command", "command": "date"}}"#,
    );
    assert_eq!(status_line(), Value::Null);
}

#[test]
fn the_report_on_exit_says_what_changed_and_which_command_shows_it() {
    let machine = Machine::new();
    machine.configure(SPILLING);
    let agent = machine.agent("quiet", "");
    agent.call();
    assert!(
        agent
            .finish()
            .contains("took nothing out of the agent's memory")
    );

    let mut agent = machine.agent("busy", "");
    machine
        .provider
        .answer_next(ModelAnswer::call("bash", json!({"command": "make"})));
    let reply = agent.call();
    agent.conversation.receive(&reply.body()).unwrap();
    agent.conversation.results([lines("row", 30_000)]);
    agent.call();
    let said = agent.finish();
    assert!(
        said.contains(", shortened 1 long output\n") && !said.contains("spilled"),
        "{said}"
    );
    let commands: Vec<&str> = said
        .split("`longhaul ")
        .skip(1)
        .filter_map(|rest| rest.split('`').next())
        .collect();
    assert!(!commands.is_empty());
    for command in commands {
        assert!(
            machine
                .cli(&Vec::from_iter(command.split(' ')))
                .success()
                .contains("make"),
            "{command}"
        );
    }
}

#[test]
fn the_report_on_exit_names_the_harnesss_own_compaction() {
    let machine = Machine::new();
    let mut agent = machine.agent("compacting", "");
    agent.conversation.assistant(ModelAnswer::text("Done."));
    agent
        .conversation
        .user("Your task is to create a detailed summary of the conversation so far.");
    agent.call();
    let said = agent.finish();
    assert!(
        said.contains("the harness compacted its own history once")
            && !said.contains("took nothing"),
        "{said}"
    );
}

#[test]
fn the_harnesss_own_id_works_and_ls_says_how_to_resume() {
    const SESSION: &str = "0b6e7c1a-52f4-4a8e-9d3c-7f1e2a4b6c8d";
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Anthropic);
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

    for (id, title) in [
        (SESSION, "Fix the build."),
        (&SESSION[..8], "Fix the build."),
        ("helper-1", "Read the logs."),
    ] {
        assert!(proxy.cli(&["export", id]).success().contains(title), "{id}");
    }
    proxy.cli(&["context", SESSION]).success();
    assert!(
        proxy
            .api(&format!("conversations/{SESSION}"))
            .to_string()
            .contains("Fix the build.")
    );
    let listed = proxy.cli(&["ls"]).success();
    assert!(
        listed.lines().nth(1).unwrap().contains("  the shop  "),
        "{listed}"
    );
    assert!(
        listed.ends_with(&format!(
            "  cd '/src/the shop' && longhaul run claude --resume {SESSION}\n"
        )),
        "{listed}"
    );
    assert_eq!(listed.matches("--resume").count(), 1);
}

#[test]
fn config_shows_an_answer_that_is_in_force() {
    let machine = Machine::new();
    machine.write(
        ".local/share/longhaul/answers.json",
        r#"{"keep_warm": true}"#,
    );
    let line = || {
        machine
            .cli(&["config"])
            .success()
            .lines()
            .find(|line| line.starts_with("cache.keep_warm ="))
            .unwrap()
            .to_owned()
    };
    assert!(
        line().starts_with("cache.keep_warm = true ")
            && line().contains("# your answer to `longhaul run`")
    );
    machine.configure("cache.keep_warm = false");
    assert!(
        line().starts_with("cache.keep_warm = false ") && line().ends_with("config.toml, line 2")
    );
}

#[test]
fn an_error_that_holds_a_tools_name_is_text() {
    let proxy = Proxy::with_config("compact.limit_tokens = 20000");
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.tool(
        "n\u{1b}]0;title\u{7}\u{1b}[2J",
        json!({}),
        lines("row", 90_000),
    );
    agent.view();
    proxy.settle();
    let said = proxy.cli(&["pin", "last", "0"]).stderr;
    assert!(
        said.contains("output of n\\u001b]0;title\\u0007") && !said.contains('\u{1b}'),
        "{said:?}"
    );
}

#[test]
fn run_knows_the_program_and_its_folder() {
    let machine = Machine::new();
    let agent = machine.agent("agent", "");
    agent.call();
    agent.finish();
    let listed: Value = serde_json::from_str(&machine.cli(&["ls", "--json"]).success()).unwrap();
    let folder = machine.home.path().canonicalize().unwrap();
    assert_eq!(
        (&listed[0]["harness"], &listed[0]["project"]),
        (&json!("sh"), &json!(folder))
    );
}

#[test]
fn breaks_opens_with_advice_and_advises_keep_warm_only_where_it_would_have_helped() {
    const THREE_WEEKS: u64 = 21 * 86_400;
    for (is_on, pause, would_help) in [
        (true, THREE_WEEKS, false),
        (false, THREE_WEEKS, false),
        (false, 400, true),
    ] {
        let proxy = Proxy::with_config(&format!("{COMPACTING}cache.keep_warm = {is_on}"));
        let mut agent = proxy.agent(SimApi::Anthropic);
        compact(&mut agent);
        lint_files(&mut agent, 100..103);
        // Keep-warm stakes only what has been saved.
        (0..if would_help { 20 } else { 0 }).for_each(|_| drop(agent.shell("ls", "a.rs")));
        proxy.advance(pause);
        agent.view();
        proxy.settle();
        let said = proxy.cli(&["breaks", "last"]).success();
        let (advice, listed) = said.split_once("\n\n").unwrap();
        assert!(
            advice.contains("pauses outlast the cache")
                && listed.contains("compacted (by longhaul)"),
            "{said}"
        );
        assert_eq!(said.contains("--keep-warm"), would_help, "{said}");
        assert!(!listed.contains("\n    "), "a diff of our own edit: {said}");
    }
}

#[test]
fn a_hand_back_and_the_break_after_it_name_longhaul() {
    let proxy = Proxy::with_config(SPILLING);
    let mut agent = proxy.agent(SimApi::Chat);
    set_header(&mut agent, "user-agent", OPENCODE);
    agent.shell("make", lines("row", 30_000));
    lint_files(&mut agent, 0..4);
    agent.view();
    proxy.settle();
    proxy.cli(&["release", "last"]).success();
    agent.user("Go on.");
    let error = agent.send().text();
    assert!(
        error.contains("\"longhaul asks the harness to compact")
            && error.contains("exceeds the context window"),
        "{error}"
    );

    let mut shortened = proxy.agent(SimApi::Chat).conversation;
    shortened.messages.clear();
    shortened.user("This session is being continued from a previous conversation.");
    agent.conversation.messages.splice(..5, shortened.messages);
    proxy.provider.fail_next(
        RequestPurpose::Step,
        Fault::error(SimApi::Chat, 429, "Slow down."),
    );
    assert_ne!(agent.send().status, 200);
    agent.expects_refusals = true;
    agent.view();
    let found = proxy.api("breaks")[0].take();
    assert!(
        found["by"] == "longhaul"
            && found["advice"]
                .to_string()
                .contains("had the harness compact"),
        "{found}"
    );
}

#[test]
fn memory_prints_what_the_model_saw_and_nothing_that_has_left() {
    on_each_api(COMPACTING, |proxy, mut agent| {
        compact(&mut agent);
        let seen = agent.ask(ModelAnswer::text("All is linted."));
        let memory = proxy.api("conversations/last/memory");
        assert_eq!(
            memory,
            proxy.api(&format!(
                "calls/{}/memory",
                memory["call"].as_str().unwrap()
            ))
        );
        let passages = memory["passages"].as_array().unwrap();
        let texts = |speakers: &[&str]| -> Vec<&str> {
            let spoken = passages.iter().filter(|passage| {
                speakers
                    .iter()
                    .any(|speaker| passage["speaker"] == *speaker)
            });
            spoken
                .map(|passage| passage["text"].as_str().unwrap())
                .collect()
        };
        assert_eq!(texts(&["user", "longhaul"]), seen.prompt.user_texts());
        assert_eq!(texts(&["output"]).len(), seen.prompt.results().len());

        let brief = proxy.cli(&["memory"]).success();
        let full = proxy.cli(&["memory", "last", "--full"]).success();
        assert!(
            brief.contains("[checkpoint]\n") && brief.contains(SUMMARY_PROSE),
            "{brief}"
        );
        assert!(
            brief.ends_with("[assistant, in reply]\n    All is linted.\n")
                && !brief.contains(" 00050"),
            "{brief}"
        );
        assert!(
            full.contains(" 00050") && full.contains("[system]") && !full.contains("module1 00050")
        );
    });
}

#[test]
fn the_title_after_clear_is_the_users_first_words() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Anthropic);
    let texts = [
        "<local-command-caveat>Caveat: The messages below were generated by the user.</local-command-caveat>\n",
        "<command-name>/clear</command-name>\n<command-message>clear</command-message>\n<command-args></command-args>\n",
        "<local-command-stdout></local-command-stdout>\n",
        "Rename the module.",
    ];
    let content = texts.map(|text| json!({"type": "text", "text": text}));
    agent.conversation.messages = vec![longhaul_sim::ClientMessage::Raw(
        json!({"role": "user", "content": content}),
    )];
    agent.view();
    assert_eq!(proxy.api("conversations")[0]["title"], "Rename the module.");
}
