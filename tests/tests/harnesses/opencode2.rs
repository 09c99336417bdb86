//! What is peculiar to opencode 2: its shared server, its socket, its permissions and its updates.

use std::path::Path;

use longhaul_sim::ModelAnswer;
use longhaul_tests::binary;
use serde_json::json;

use crate::harness::{Harness, OPENCODE2};
use crate::long_tasks::{assert_read_back, spill_and_read_back};
use crate::model::Move;
use crate::stage::{MIDDLE, Stage, opencode2_programs};

#[test]
#[ignore = "needs the harnesses"]
fn a_run_is_routed_beside_the_background_service_and_leaves_it_direct() {
    let stage = Stage::new();
    OPENCODE2.use_gateway(&stage, &format!("{}/team", stage.provider.url()));
    let settings = || std::fs::read(stage.home().join(".config/opencode/opencode.json")).unwrap();
    let before = settings();
    let big = || vec![Move::Say(OPENCODE2.shell("cat big.log"))];
    let said = stage
        .execute(&["longhaul", "run", "opencode2", "service", "start"])
        .stderr;
    assert!(
        said.contains("cannot route opencode's background service"),
        "{said}"
    );

    stage.play(
        OPENCODE2,
        &OPENCODE2.command("Never touch the zebra folder.", false),
        big(),
    );
    assert!(stage.last_step().prompt.contains(MIDDLE) && stage.api("conversations") == json!([]));

    stage.resume(OPENCODE2, big());
    let last = stage.last_step();
    assert!(last.request.path.starts_with("/team/v1") && last.prompt.contains("zebra"));
    assert!(
        !last.prompt.results()[1].contains(MIDDLE),
        "the proxy was bypassed"
    );
    assert_eq!(stage.api("conversations")[0]["harness"], "opencode");
    assert!(settings() == before);
}

#[test]
#[ignore = "needs the harnesses"]
fn the_other_apis_are_routed_and_the_socket_gives_way_to_http() {
    for model in ["openai/gpt-5.5", "google/gemini-2.5-pro", "local/coder"] {
        let mut stage = Stage::new();
        let harness = Harness::Opencode2(model);
        stage
            .variables
            .push(("GOOGLE_GENERATIVE_AI_API_KEY", "dummy".into()));
        let options = json!({"baseURL": format!("{}/v1", stage.provider.url()), "apiKey": "dummy"});
        let local = json!({"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"coder": {}}});
        // At this address, a socket that went past the proxy would be seen.
        let providers = json!({"local": local, "openai": {"options": options}});
        stage.write(
            ".config/opencode/opencode.json",
            json!({"provider": providers}),
        );
        stage.start(harness, spill_and_read_back(harness));
        assert_read_back(&stage, true);
        stage.assert_nothing_refused();
        assert!(
            stage
                .provider
                .records()
                .iter()
                .all(|record| record.request.header("upgrade").is_none()),
            "{model}"
        );
    }
}

#[test]
#[ignore = "needs the harnesses"]
fn env_and_doctor_know_it_under_the_name_of_version_1() {
    let mut stage = Stage::new();
    let path = format!(
        "{}:{}:/usr/bin:/bin",
        opencode2_programs().display(),
        binary().with_file_name("").display()
    );
    stage.variables.push(("PATH", path));
    let script = r#"eval "$(longhaul env opencode)" && opencode debug paths && opencode run -m anthropic/claude-sonnet-4-6 Read"#;
    stage.play(
        OPENCODE2,
        &["bash", "-c", script].map(String::from),
        spill_and_read_back(OPENCODE2),
    );
    assert_read_back(&stage, true);
    let report = stage.execute(&["longhaul", "doctor"]).stdout;
    assert!(
        report.contains("opencode v2.") && report.contains("`longhaul run opencode`"),
        "{report}"
    );
}

#[test]
#[ignore = "needs the harnesses"]
fn the_projects_spill_folder_may_be_read_and_nothing_more() {
    let stage = Stage::new();
    let [own]: [String; 1] =
        serde_json::from_str(&stage.execute(&["longhaul", "spill-folders"]).stdout).unwrap();
    let [old, new, foreign] =
        ["/a/old.txt", "/a/new.txt", "0/a/old.txt"].map(|rest| format!("{own}{rest}"));
    stage.write(&old, "spilled words");
    stage.write(&foreign, "private words");
    // By default it reads anywhere. Without a terminal, its question counts as a no.
    stage.write(
        ".config/opencode/opencode.json",
        json!({"permission": {"external_directory": "ask"}}),
    );
    let write = ModelAnswer::call("write", json!({"path": new, "content": "planted"}));
    stage.start(
        OPENCODE2,
        [OPENCODE2.read(&old), write, OPENCODE2.read(&foreign)]
            .map(Move::Say)
            .into(),
    );

    let last = stage.last_step();
    assert!(
        last.prompt.contains("spilled words") && !last.prompt.contains("private words"),
        "{:?}",
        last.prompt.results()
    );
    assert!(last.prompt.contains("may be read, but not changed") && !Path::new(&new).exists());
}

#[test]
#[ignore = "needs the harnesses"]
fn a_changed_rule_file_is_not_taken_for_the_users_words() {
    let stage = Stage::new();
    stage.write("project/AGENTS.md", "Indent with spaces.");
    stage.start(
        OPENCODE2,
        vec![Move::Say(
            OPENCODE2.shell("echo 'Greet the quokka.' > AGENTS.md"),
        )],
    );
    stage.resume(OPENCODE2, Vec::new());

    assert!(stage.last_step().prompt.contains("<system-update>"));
    assert_eq!(stage.api("conversations").as_array().unwrap().len(), 1);
    stage.execute(&["longhaul", "stop"]).success();
    let found = |speaker| {
        stage
            .execute(&["longhaul", "search", "--speaker", speaker, "quokka"])
            .stdout
    };
    assert!(found("harness").contains("Greet the") && !found("user").contains("Greet the"));
}

#[test]
#[ignore = "needs the harnesses"]
fn a_read_that_the_users_rules_deny_is_answered_by_the_proxy() {
    let stage = Stage::new();
    stage.write(
        ".config/opencode/opencode.json",
        json!({"permission": {"external_directory": "deny"}}),
    );
    stage.start(OPENCODE2, spill_and_read_back(OPENCODE2));
    assert_read_back(&stage, false);
}
