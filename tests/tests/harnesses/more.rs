//! Copilot CLI, Cline, OpenClaw and Hermes. `.ci/more-harnesses` installs them and runs these.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use longhaul_sim::{ModelAnswer, RequestPurpose, SeenPrompt};
use longhaul_tests::{eventually, lasting_port, lines};
use serde_json::{Value, json};

use crate::harness::{Harness, for_each_harness};
use crate::long_tasks::{STEPS, edits, spill_and_read_back};
use crate::model::{self, FINISHED, HARNESS_SUMMARY, Move, has_call, work};
use crate::stage::{Stage, installed, through_longhaul};
use crate::terminal::Terminal;

const CLINE: Harness = Harness::Cline("anthropic/claude-sonnet-4-6");
const OPENCLAW: Harness = Harness::OpenClaw("anthropic/claude-sonnet-4-6");
const HERMES: Harness = Harness::Hermes("anthropic/claude-sonnet-4-6");
/// OpenClaw ends each request with a message that the next one lacks.
const PASSING_TOKENS: u64 = 200;

/// Each harness keeps its provider's own URL, which the settings map to the simulator.
fn stage(harness: Harness) -> Stage {
    let mut stage = Stage::new();
    // Cline cuts each output to 8,000 characters.
    stage.write("project/big.log", lines("big", 7000));
    (0..100).for_each(|number| {
        stage.write(
            &format!("project/part-{number}.log"),
            lines(&format!("part-{number}"), 5000),
        )
    });
    stage
        .variables
        .push(("LONGHAUL_SPILL_ABOVE_BYTES", "6500".into()));
    match harness {
        Harness::Copilot => stage.variables.extend([
            ("COPILOT_PROVIDER_TYPE", "anthropic".into()),
            (
                "COPILOT_PROVIDER_BASE_URL",
                "https://api.anthropic.com".into(),
            ),
            ("COPILOT_PROVIDER_API_KEY", "dummy".into()),
            ("COPILOT_MODEL", "claude-sonnet-4-6".into()),
            ("COPILOT_OFFLINE", "true".into()),
        ]),
        Harness::OpenClaw(_) => {
            configure_openclaw(&stage, json!({}));
            // Without a proxy it would look the provider's name up, and there is no network.
            stage
                .variables
                .push(("HTTPS_PROXY", stage.provider.url().into()));
        }
        _ => {}
    }
    stage
}

fn configure_openclaw(stage: &Stage, mut settings: Value) {
    settings["agents"] =
        json!({"defaults": {"workspace": stage.home().join("project"), "skipBootstrap": true}});
    settings["tools"] = json!({"codeMode": false});
    settings["plugins"] = json!({"slots": {"memory": "none"}});
    stage.write(".openclaw/openclaw.json", settings);
}

/// On a terminal Cline starts its hub, which would outlive the test.
struct ClinesHub<'a>(&'a Stage);

impl Drop for ClinesHub<'_> {
    fn drop(&mut self) {
        self.0.execute(&["cline", "hub", "stop"]);
    }
}

fn resume(stage: &Stage, harness: Harness) {
    if harness != CLINE {
        stage.resume(harness, Vec::new());
        return;
    }
    let mut sessions = fs::read_dir(stage.home().join(".cline/data/sessions")).unwrap();
    let id = sessions
        .next()
        .unwrap()
        .unwrap()
        .file_name()
        .into_string()
        .unwrap();
    let answer = ModelAnswer::text("It goes on.");
    model::play(
        &stage.provider,
        harness,
        stage.spill_folder(),
        vec![Move::Say(answer)],
    );
    let _hub = ClinesHub(stage);
    let terminal = Terminal::open(stage, &["cline", "--id", &id]);
    terminal.wait_for(FINISHED);
    terminal.tmux(&["send-keys", "Go on."]);
    terminal.wait_for("Go on.");
    // It may drop an Enter that comes right after the text.
    eventually("Cline has answered", || {
        terminal.tmux(&["send-keys", "Enter"]);
        terminal
            .tmux(&["capture-pane", "-p"])
            .contains("It goes on.")
    });
}

/// The harness's files that name the proxy or the run, besides its records of what was said and done.
fn traces(stage: &Stage) -> String {
    let mut grep = Command::new("grep");
    grep.args([
        "-rlsE",
        "/_run/|longhaul/runs/",
        "--exclude=*.log",
        ".copilot",
        ".cline",
        ".openclaw",
        ".hermes",
    ]);
    String::from_utf8(grep.current_dir(stage.home()).output().unwrap().stdout).unwrap()
}

#[track_caller]
fn assert_read_back(prompt: &SeenPrompt) {
    let results = prompt.results();
    assert!(
        results[0].contains("big 00000") && !results[0].contains("big 00070"),
        "not spilled: {}",
        results[0]
    );
    assert!(
        results[1].contains("big 00070"),
        "not read back: {}",
        results[1]
    );
}

fn outgrows_the_window_and_resumes(harness: Harness) {
    let mut stage = stage(harness);
    // Copilot CLI counts its whole history against this.
    stage
        .variables
        .push(("COPILOT_PROVIDER_MAX_PROMPT_TOKENS", "1000000".into()));
    let moves = spill_and_read_back(harness)
        .into_iter()
        .chain(work(harness, 0..STEPS))
        .collect();
    let said = stage.start(harness, moves);
    assert!(
        said.contains("net saving") && !said.contains("cannot route"),
        "{said}"
    );
    stage.assert_nothing_refused();

    let steps = stage.steps();
    assert_read_back(&steps[2].prompt);
    let before = stage.last_step();
    assert!(
        !stage
            .provider
            .records_of(RequestPurpose::Summary)
            .is_empty(),
        "no summary was written"
    );
    assert!(
        !has_call(&before.prompt, 0) && !before.prompt.contains(HARNESS_SUMMARY),
        "longhaul did not compact"
    );

    // Between two cuts, each step reads from the cache what the one before it sent. Hermes itself takes the thinking
    // out of its last step, and so sends that again.
    let back = if harness == HERMES { 2 } else { 1 };
    let usage: Vec<_> = steps[1..].iter().map(|step| step.usage).collect();
    let uncut: Vec<_> = usage
        .windows(back + 1)
        .filter(|run| run.is_sorted_by_key(|it| it.prompt()))
        .collect();
    assert!(
        uncut.len() > steps.len() / 3,
        "only {} steps had no cut",
        uncut.len()
    );
    for run in uncut {
        assert!(
            run[back].cache_read + PASSING_TOKENS > run[0].prompt(),
            "a miss without a cut: {run:?}"
        );
    }

    stage
        .execute(&["longhaul", "restart", "--observe"])
        .success();
    resume(&stage, harness);
    let after = stage.last_step();
    let in_force = edits(&stage, &before.prompt);
    assert!(
        after.prompt.contains("Go on.") && after.prompt.contains("Never touch the zebra folder.")
    );
    assert!(in_force.iter().any(|text| text.contains("<checkpoint>")));
    assert!(
        in_force.is_subset(&edits(&stage, &after.prompt)),
        "an edit was lost on resuming"
    );
    stage.assert_nothing_refused();

    let listed = stage.api("conversations");
    let [conversation] = listed.as_array().unwrap().as_slice() else {
        panic!("{listed:#}")
    };
    assert_eq!(
        conversation["title"],
        "Read the logs. Never touch the zebra folder."
    );
    assert!(
        conversation["harness"]
            .as_str()
            .unwrap()
            .starts_with(&harness.command("", false)[0]),
        "{conversation}"
    );
    assert_eq!(traces(&stage), "");
}

/// What its commands start must not be pointed at the proxy.
fn keeps_its_script_from_its_commands(harness: Harness) {
    let stage = stage(harness);
    stage.start(harness, vec![Move::Say(harness.shell("env"))]);
    let variables = stage.last_step().prompt.results().concat();
    assert!(
        variables.contains("HOME=") && !variables.contains("longhaul/runs"),
        "{variables}"
    );
}

mod outgrows_the_window_and_resumes {
    use super::*;
    for_each_harness!(outgrows_the_window_and_resumes: copilot Harness::Copilot, cline CLINE);
    for_each_harness!(outgrows_the_window_and_resumes: openclaw OPENCLAW, hermes HERMES);
}

mod keeps_its_script_from_its_commands {
    use super::*;
    for_each_harness!(keeps_its_script_from_its_commands: cline CLINE, openclaw OPENCLAW, hermes HERMES);
}

#[test]
#[ignore = "needs the harnesses"]
fn hermes_behind_its_installers_launcher_keeps_its_thinking_and_the_responses_api() {
    let stage = stage(HERMES);
    let real = installed().join("node_modules/.bin/hermes");
    let launcher =
        format!("#!/usr/bin/env bash\nunset PYTHONPATH\nunset PYTHONHOME\nexec {real:?} \"$@\"\n");
    stage.write("bin/hermes", launcher);
    fs::set_permissions(
        stage.home().join("bin/hermes"),
        fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    let last_step = |harness: Harness| {
        let mut command = through_longhaul(harness.command("Read the logs.", false));
        command[2] = "../bin/hermes".into();
        stage.play(harness, &command, vec![Move::Say(harness.shell("pwd"))]);
        stage.last_step()
    };
    assert!(
        last_step(HERMES).request.json().unwrap()["messages"]
            .to_string()
            .contains(r#""type":"thinking""#)
    );
    assert_eq!(
        last_step(Harness::Hermes("openai-api/gpt-5.5"))
            .request
            .path,
        "/v1/responses"
    );
    stage.assert_nothing_refused();
}

/// It sends none where OpenRouter has another host name.
#[test]
#[ignore = "needs the harnesses"]
fn hermes_gets_markers_for_claude_at_openrouter() {
    let harness = Harness::Hermes("openrouter/anthropic/claude-sonnet-4.6");
    let mut stage = stage(harness);
    let url = format!("{}/v1", stage.provider.url());
    stage.configure(&format!("upstreams.openrouter.url = '{url}'"));
    stage.variables.extend([
        ("OPENROUTER_API_KEY", "dummy".into()),
        ("OPENROUTER_BASE_URL", url),
    ]);
    stage.start(harness, work(harness, 0..3));
    let body = stage.last_step().request.json().unwrap();
    assert!(
        body["messages"]
            .as_array()
            .unwrap()
            .last()
            .unwrap()
            .to_string()
            .contains("cache_control")
    );
}

#[test]
#[ignore = "needs the harnesses"]
fn openclaw_on_openai_is_one_conversation_and_keeps_its_cache_key() {
    let harness = Harness::OpenClaw("openai/gpt-5.5");
    let stage = stage(harness);
    stage.start(harness, spill_and_read_back(harness));
    stage.assert_nothing_refused();
    assert!(stage.last_step().request.json().unwrap()["prompt_cache_key"].is_string());
    assert!(
        stage
            .last_step()
            .prompt
            .results()
            .last()
            .unwrap()
            .contains("big 00070")
    );
    assert_eq!(stage.api("conversations").as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs the harnesses"]
fn copilots_own_compaction_is_followed_by_the_dialogue() {
    let mut stage = stage(Harness::Copilot);
    stage
        .variables
        .push(("COPILOT_PROVIDER_MAX_PROMPT_TOKENS", "32000".into()));
    stage.start(Harness::Copilot, work(Harness::Copilot, 0..14));
    stage.assert_nothing_refused();
    let last = stage.last_step();
    assert!(
        last.prompt.contains("Many logs were read.") && !has_call(&last.prompt, 0),
        "it did not compact"
    );
    let texts = last.prompt.user_texts();
    let is_ours =
        |text: &&str| text.contains("Never touch the zebra folder.") && !text.contains("Many logs");
    assert!(texts.iter().any(is_ours), "{texts:?}");
}

/// The settings of a user whose Claude is at the simulator's own address.
fn openclaw_provider(stage: &Stage, request: Value) -> Value {
    json!({"providers": {"anthropic": {"baseUrl": stage.provider.url(), "models": [], "request": request}}})
}

#[test]
#[ignore = "needs the harnesses"]
fn openclaws_gateway_is_routed_for_the_clients_that_call_it() {
    let stage = Stage::new();
    let gateway = json!({"mode": "local", "port": lasting_port(), "auth": {"mode": "token", "token": "dummy"}});
    configure_openclaw(
        &stage,
        json!({"gateway": gateway, "models": openclaw_provider(&stage, json!({}))}),
    );
    let terminal = Terminal::open(&stage, &["openclaw", "gateway"]);
    // On a busy machine its whole start outlasts one wait.
    terminal.wait_for("[gateway] loading");
    terminal.wait_for("[gateway] ready");
    let mut command = OPENCLAW.command("Read the logs.", false);
    command.retain(|word| word != "--local");
    stage.play(OPENCLAW, &command, work(OPENCLAW, 0..2));
    assert_eq!(stage.api("conversations")[0]["requests"], 3);
}

#[test]
#[ignore = "needs the harnesses"]
fn openclaw_goes_direct_where_its_settings_say_how_to_connect() {
    let stage = Stage::new();
    let request = json!({"tls": {"serverName": "gateway.example"}});
    configure_openclaw(
        &stage,
        json!({"models": openclaw_provider(&stage, request)}),
    );
    let said = stage.start(OPENCLAW, Vec::new());
    assert!(
        said.contains("cannot route 127.0.0.1") && said.contains("no model call came"),
        "{said}"
    );
}

#[test]
#[ignore = "needs the harnesses"]
fn doctor_finds_each_and_env_routes_it() {
    for harness in [Harness::Copilot, CLINE, OPENCLAW, HERMES] {
        let stage = stage(harness);
        let command = harness.command("Read the logs.", false);
        let script = r#"eval "$(longhaul env "$1")"; "$@""#;
        let through_env = [
            ["bash", "-c", script, "bash"].map(String::from).to_vec(),
            command.clone(),
        ]
        .concat();
        stage.play(harness, &through_env, Vec::new());
        assert_eq!(
            stage.api("conversations")[0]["title"],
            "Read the logs.",
            "{harness:?}"
        );
        let findings = stage.execute(&["longhaul", "doctor"]).stdout;
        assert!(
            findings.contains(&format!("start it with `longhaul run {}`", command[0])),
            "{findings}"
        );
    }
}

#[test]
#[ignore = "needs the harnesses"]
fn copilot_and_cline_read_back_on_openais_apis() {
    let cline = Harness::Cline("openai-native/gpt-5.5");
    for (harness, wire) in [
        (Harness::Copilot, "completions"),
        (Harness::Copilot, "responses"),
        (cline, "responses"),
    ] {
        let mut stage = stage(harness);
        stage.variables.extend([
            ("COPILOT_PROVIDER_TYPE", "openai".into()),
            (
                "COPILOT_PROVIDER_BASE_URL",
                "https://api.openai.com/v1".into(),
            ),
            ("COPILOT_PROVIDER_WIRE_API", wire.into()),
            ("COPILOT_MODEL", "gpt-5.5".into()),
        ]);
        stage.start(harness, spill_and_read_back(harness));
        stage.assert_nothing_refused();
        assert!(stage.last_step().request.path.ends_with(wire));
        assert_read_back(&stage.last_step().prompt);
    }
}
