//! A user's own gateway, login and past conversations stay as they are under `longhaul run`.

use longhaul_sim::{ModelAnswer, SimServer};
use longhaul_tests::{Company, files_under};
use serde_json::json;

use crate::harness::{Harness, for_each_harness};
use crate::model::{self, Move};
use crate::stage::{MIDDLE, Stage, through_longhaul};

fn a_conversation_begun_at_a_gateway_resumes(harness: Harness) {
    let stage = Stage::new();
    let gateway = SimServer::start().unwrap();
    harness.use_gateway(&stage, &format!("{}/team", gateway.url()));
    let play = |command: Vec<String>, file: &str| {
        model::play(
            &gateway,
            harness,
            stage.spill_folder(),
            vec![Move::Say(harness.shell(&format!("cat {file}")))],
        );
        stage.play(harness, &command, Vec::new())
    };
    play(
        harness.command("Never touch the zebra folder.", false),
        "part-0.log",
    );
    let own_files = || {
        let mut files = files_under(stage.home());
        files.retain(|file| {
            [
                "settings.json",
                "config.toml",
                "opencode.json",
                "models.json",
                ".env",
            ]
            .iter()
            .any(|name| file.ends_with(name))
        });
        files
            .into_iter()
            .map(|file| (std::fs::read(&file).unwrap(), file))
            .collect::<std::collections::BTreeSet<_>>()
    };
    let before = own_files();

    let said = play(through_longhaul(harness.command("Go on.", true)), "big.log");
    let last = gateway
        .records()
        .into_iter()
        .rfind(|record| model::is_agent_step(&record.prompt))
        .unwrap();
    assert!(
        last.request.path.starts_with("/team/v1"),
        "{}",
        last.request.path
    );
    assert!(
        last.request
            .headers
            .iter()
            .any(|(_, value)| value.ends_with("dummy"))
    );
    assert!(
        last.prompt.contains("zebra") && last.prompt.contains("part-0 00050"),
        "the conversation was not resumed"
    );
    assert!(
        last.prompt.contains("big 00000") && !last.prompt.contains(MIDDLE),
        "the proxy was bypassed: {said}"
    );
    assert!(
        stage.provider.records().is_empty(),
        "the gateway's key went to the default upstream"
    );
    assert!(before == own_files(), "the user's files changed");
}
for_each_harness!(a_conversation_begun_at_a_gateway_resumes);

fn a_gateway_behind_a_proxy_and_a_private_ca_is_reached(harness: Harness) {
    let mut stage = Stage::new();
    let company = Company::start(&stage.provider, harness == Harness::Claude);
    let file = |name| company.file(name).display().to_string();
    let proxy = format!("http://{}", company.proxy);
    harness.use_gateway(&stage, &company.url_by_name());
    if harness == Harness::Claude {
        let variables = json!({
            "ANTHROPIC_BASE_URL": company.url_by_name(),
            "HTTPS_PROXY": proxy,
            "NODE_EXTRA_CA_CERTS": file("ca.pem"),
            "CLAUDE_CODE_CLIENT_CERT": file("client.pem"),
            "CLAUDE_CODE_CLIENT_KEY": file("client.key"),
        });
        stage.write(".claude/settings.json", json!({"env": variables}));
    } else {
        stage.variables = vec![
            ("HTTPS_PROXY", proxy),
            ("NODE_EXTRA_CA_CERTS", file("ca.pem")),
        ];
    }
    let said = stage.start(harness, vec![Move::Say(harness.shell("cat big.log"))]);
    let last = stage.last_step();
    assert!(
        last.prompt.contains("big 00000") && !last.prompt.contains(MIDDLE),
        "longhaul was bypassed: {said}"
    );
    assert!(
        company
            .tunnels()
            .iter()
            .any(|opening| opening.starts_with("CONNECT"))
    );
}
for_each_harness!(a_gateway_behind_a_proxy_and_a_private_ca_is_reached);

fn the_permanent_set_up_reaches_the_proxy(harness: Harness) {
    let stage = Stage::new();
    stage.execute(&["longhaul", "restart"]).success();
    let command = harness.command("Read the logs.", false);
    let shell = [
        "bash",
        "-c",
        r#"eval "$(longhaul env "$1")" && "$@""#,
        "bash",
    ]
    .map(String::from);
    stage.play(
        harness,
        &[&shell[..], &command].concat(),
        crate::long_tasks::spill_and_read_back(harness),
    );
    crate::long_tasks::assert_read_back(&stage, harness != Harness::Gemini);
}
for_each_harness!(the_permanent_set_up_reaches_the_proxy);

#[test]
#[ignore = "needs the harnesses"]
fn the_projects_spill_folder_may_be_read_and_nothing_more() {
    for (harness, tool, path_key) in [
        (Harness::Claude, "Write", "file_path"),
        (Harness::Opencode, "write", "filePath"),
    ] {
        let stage = Stage::new();
        let [own]: [String; 1] =
            serde_json::from_str(&stage.execute(&["longhaul", "spill-folders"]).stdout).unwrap();
        let [old, new, foreign] =
            ["/a/old.txt", "/a/new.txt", "0/a/old.txt"].map(|rest| format!("{own}{rest}"));
        stage.write(&old, "spilled words");
        stage.write(&foreign, "private words");
        // opencode would otherwise ask, which ends a run that has no terminal.
        stage.write(
            ".config/opencode/opencode.json",
            json!({"permission": {"external_directory": "deny"}}),
        );
        let write = ModelAnswer::call(tool, json!({path_key: new, "content": "planted"}));
        stage.start(
            harness,
            [harness.read(&old), harness.read(&foreign), write]
                .map(Move::Say)
                .into(),
        );

        let last = stage.last_step();
        assert!(
            last.prompt.contains("spilled words") && !last.prompt.contains("private words"),
            "{harness:?}"
        );
        assert!(
            last.prompt.results().len() == 3 && !std::path::Path::new(&new).exists(),
            "{harness:?}"
        );
    }
}
