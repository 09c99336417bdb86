//! What the person at the terminal sees of the agent's memory, and what the agent can find in it.

use longhaul_sim::{ModelAnswer, UnitContent};
use longhaul_tests::binary;
use serde_json::json;

use crate::harness::{Harness, PI, for_each_harness};
use crate::model::{self, Move, TERSE_STEPS, work};
use crate::stage::Stage;
use crate::terminal::Terminal;

/// Answers what Claude Code asks at its first start.
fn trust_the_project(stage: &Stage) {
    let project = stage.home().join("project").display().to_string();
    let known = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": {"approved": ["dummy"], "rejected": []},
        "projects": {project: {"hasTrustDialogAccepted": true}},
    });
    stage.write(".claude.json", known);
}

fn the_status_line_tells_of_a_change(harness: Harness) {
    let stage = Stage::new();
    trust_the_project(&stage);
    model::play(
        &stage.provider,
        harness,
        stage.spill_folder(),
        vec![Move::Say(harness.shell("cat big.log"))],
    );
    let command = harness.command("Read the logs.", false);
    let terminal = Terminal::open(
        &stage,
        &Vec::from_iter(
            command
                .iter()
                .map(String::as_str)
                .filter(|word| *word != "-p"),
        ),
    );
    terminal.wait_for(model::FINISHED);
    terminal.wait_for("shortened an output");
    terminal.wait_for("k/51k · ");
}

mod the_status_line_tells_of_a_change {
    use super::*;
    for_each_harness!(the_status_line_tells_of_a_change: claude Harness::Claude, pi PI);
}

fn the_agent_carries_on_when_the_proxy_is_killed(harness: Harness) {
    let stage = Stage::new();
    // Codex's login shell sets a PATH of its own.
    let pid = format!(
        "'{}' status | sed -n 's/.*(pid \\(.*\\))/\\1/p'",
        binary().display()
    );
    stage.write(
        "project/crash.sh",
        format!("kill -9 $({pid}) && echo killed it"),
    );
    stage.write(
        ".claude/settings.json",
        json!({"permissions": {"allow": ["Bash"]}}),
    );
    let mut moves = work(harness, 0..2);
    moves.insert(1, Move::Say(harness.shell("sh crash.sh")));
    let said = stage.start(harness, moves);
    assert!(said.contains("was started again"), "{said}");
    assert!(
        ["part-0 00001", "killed it", "part-1 00001"]
            .iter()
            .all(|text| stage.last_step().prompt.contains(text))
    );
    stage.assert_nothing_refused();
}

mod the_agent_carries_on_when_the_proxy_is_killed {
    use super::*;
    for_each_harness!(the_agent_carries_on_when_the_proxy_is_killed: claude Harness::Claude, codex Harness::Codex, pi PI);
}

fn a_note_reaches_the_model_after_two_compactions(harness: Harness) {
    const NOTE: &str = "Staging is db-7.";
    let stage = Stage::new();
    stage.start(harness, work(harness, 0..1));
    stage
        .execute(&[
            "script",
            "-qec",
            &format!("longhaul note last '{NOTE}'"),
            "/dev/null",
        ])
        .success();
    let earlier = stage.steps().len();
    stage.resume(harness, work(harness, TERSE_STEPS..TERSE_STEPS + 26));

    let timeline = stage.api("conversations/last")["timeline"].take();
    let compactions = timeline
        .as_array()
        .unwrap()
        .iter()
        .filter(|call| call["cut"] == "compacted")
        .count();
    assert!(compactions >= 2, "{compactions} compactions");
    assert!(
        stage.steps()[earlier..]
            .iter()
            .all(|step| step.prompt.text().matches(NOTE).count() == 1)
    );
    stage.assert_nothing_refused();
}

mod a_note_reaches_the_model_after_two_compactions {
    use super::*;
    for_each_harness!(a_note_reaches_the_model_after_two_compactions: claude Harness::Claude, codex Harness::Codex, pi PI);
}

#[test]
#[ignore = "needs the harnesses"]
fn claude_finds_the_decision_of_an_earlier_conversation() {
    const DECISION: &str = "We decided that refunds go back to the original card.";
    const SEARCH: &str = "mcp__longhaul__search_history";
    let mut stage = Stage::new();
    stage.start(
        PI,
        vec![Move::Say(ModelAnswer {
            text: DECISION.into(),
            ..PI.shell("true")
        })],
    );

    stage
        .execute(&[
            "claude", "mcp", "add", "--scope", "user", "longhaul", "--", "longhaul", "mcp",
        ])
        .success();
    stage.write(
        ".claude/settings.json",
        json!({"permissions": {"allow": ["mcp__longhaul"]}}),
    );
    stage.variables.push(("ENABLE_TOOL_SEARCH", "false".into()));
    stage.start(
        Harness::Claude,
        vec![Move::Say(ModelAnswer::call(
            SEARCH,
            json!({"words": "refund decision"}),
        ))],
    );
    let prompt = &stage.last_step().prompt;
    assert!(
        prompt.units.iter().any(
            |unit| matches!(&unit.content, UnitContent::Tools(tools) if tools.contains(SEARCH))
        )
    );
    let found = prompt.results().pop().unwrap();
    assert!(
        found.contains(DECISION) && found.contains("  assistant  "),
        "{found}"
    );
}

#[test]
#[ignore = "needs the harnesses"]
fn each_documented_command_adds_the_server() {
    let stage = Stage::new();
    trust_the_project(&stage);
    let commands = include_str!("../../../docs/memory.md")
        .split('`')
        .filter(|code| code.contains(" mcp add "));
    assert_eq!(commands.clone().count(), 5);
    for command in commands {
        let words: Vec<&str> = command.split(' ').collect();
        stage.execute(&words).success();
        let listed = stage.execute(&[words[0], "mcp", "list"]);
        let listed = (listed.stdout + &listed.stderr).to_lowercase();
        // Codex lists a server without connecting to it.
        let state = if words[0] == "codex" {
            " enabled"
        } else {
            "connected"
        };
        assert!(
            listed.contains("longhaul")
                && listed.contains(state)
                && !listed.contains("disconnected"),
            "{listed}"
        );
    }
}
