//! What a real harness gives its agent only once is still there after a compaction of ours.

use longhaul_sim::{ModelAnswer, ModelCall};
use serde_json::json;

use crate::harness::Harness;
use crate::model::{Move, TERSE_STEPS, has_call, prose, work};
use crate::stage::Stage;

#[test]
#[ignore = "needs the harnesses"]
fn a_codex_sub_agent_keeps_its_task() {
    const TASK: &str = "Audit the logs. Do NOT edit any file.";
    let stage = Stage::new();
    let codex = Harness::Codex;
    let call = |name, arguments| ModelCall {
        namespace: Some("collaboration".into()),
        ..ModelCall::new(name, arguments)
    };
    // The parent waits in the same step, so the moves up to the report are the child's.
    let calls = vec![
        call(
            "spawn_agent",
            json!({"task_name": "audit", "message": TASK}),
        ),
        call("wait_agent", json!({"timeout_ms": 200_000})),
    ];
    let mut moves = vec![Move::Say(ModelAnswer {
        calls,
        ..ModelAnswer::default()
    })];
    moves.extend(work(codex, TERSE_STEPS..TERSE_STEPS + 10));
    moves.push(Move::Say(ModelAnswer::text("The logs are sound.")));
    stage.start(codex, moves);

    let mut inner = stage.steps();
    inner.retain(|step| step.request.header("x-openai-subagent").is_some());
    assert!(
        !has_call(&inner.last().expect("a sub-agent ran").prompt, TERSE_STEPS),
        "longhaul did not compact"
    );
    for step in inner {
        let body = step.request.json().unwrap();
        let mut messages = body["input"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|item| item["type"] == "agent_message");
        assert!(messages.any(|message| message.to_string().contains(TASK)));
    }
    assert!(stage.last_step().prompt.contains("The logs are sound."));
    stage.assert_nothing_refused();
}

#[test]
#[ignore = "needs the harnesses"]
fn claude_keeps_its_tasks_its_skill_and_a_tool_that_came_late() {
    let mut stage = Stage::new();
    let claude = Harness::Claude;
    stage
        .variables
        .push(("CLAUDE_CODE_ENABLE_TODO_TOOLS", "1".into()));
    let skill = prose(100, 6000);
    stage.write(
        "project/.claude/skills/release/SKILL.md",
        format!("---\ndescription: Cuts a release\n---\n{skill}"),
    );
    stage.write(
        ".claude/settings.json",
        json!({"permissions": {"allow": ["Skill"]}}),
    );
    let task = |subject| json!({"subject": subject, "description": "Use the new key."});
    let preparations = [
        ModelAnswer::call(
            "ToolSearch",
            json!({"query": "select:TaskCreate,TaskUpdate"}),
        ),
        ModelAnswer::call("TaskCreate", task("Sign it")).and_call("TaskCreate", task("Upload it")),
        ModelAnswer::call("TaskUpdate", json!({"taskId": "1", "status": "completed"})),
        ModelAnswer::call("Skill", json!({"skill": "release"})),
    ];
    stage.start(claude, preparations.map(Move::Say).into());
    stage
        .execute(&[
            "claude", "mcp", "add", "--scope", "user", "late", "--", "longhaul", "mcp",
        ])
        .success();
    stage.resume(claude, work(claude, TERSE_STEPS..TERSE_STEPS + 7));

    let last = stage.last_step();
    assert!(
        !has_call(&last.prompt, TERSE_STEPS),
        "longhaul did not compact"
    );
    assert!(
        last.prompt
            .contains("- (pending) #2 Upload it: Use the new key.")
            && !last.prompt.contains("#1 Sign it")
    );
    assert!(
        last.prompt.contains(skill.trim_end()),
        "the skill is not whole"
    );
    let messages = last.request.json().unwrap()["messages"].to_string();
    assert!(
        messages.contains(r#""tool_name":"TaskUpdate""#),
        "the tool is no longer loaded"
    );
    assert!(
        messages.contains("mcp__late__search_history"),
        "the announcement is gone"
    );
    stage.assert_nothing_refused();
}
