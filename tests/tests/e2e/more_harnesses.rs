//! Copilot CLI, Cline, OpenClaw and Hermes, with shell scripts and simulated clients in their place.

use longhaul_sim::SimApi;
use longhaul_tests::{Finished, Proxy, lines};
use serde_json::json;

use crate::common::*;
use crate::launch::Machine;

#[test]
fn copilot_is_routed_only_with_the_users_own_provider() {
    let machine = Machine::new();
    machine.install(
        "copilot",
        r#"echo "$COPILOT_PROVIDER_BASE_URL $COPILOT_PROVIDER_TRANSPORT""#,
    );
    let on_github = machine.cli(&["run", "copilot"]);
    assert!(
        on_github.stdout == " \n" && on_github.stderr.contains("cannot route Copilot CLI"),
        "{on_github:?}"
    );

    let mut command = machine.command(&["run", "copilot"]);
    command
        .env("COPILOT_PROVIDER_BASE_URL", "http://127.0.0.1:9/v1")
        .env("COPILOT_PROVIDER_TRANSPORT", "websockets");
    let said = Finished::run(command, "").success();
    assert!(
        said.ends_with("/copilot-cli/127.0.0.1-9/v1 http\n"),
        "{said}"
    );
}

#[test]
fn calls_that_another_process_would_make_are_named_at_the_start() {
    let machine = Machine::new();
    machine.install("cline", r#"echo "$CLINE_SESSION_BACKEND_MODE""#);
    machine.install("openclaw", "");
    assert_eq!(machine.cli(&["run", "cline"]).success(), "local\n");
    assert!(
        machine
            .cli(&["run", "cline", "--zen"])
            .stderr
            .contains("cannot route a Cline session")
    );
    assert!(
        machine
            .cli(&["run", "openclaw", "agent"])
            .stderr
            .contains("Gateway makes these calls")
    );
    assert!(
        !machine
            .cli(&["run", "openclaw", "agent", "--local"])
            .stderr
            .contains("Gateway")
    );
}

/// Stands in for Hermes in its venv, where Python loads the first `sitecustomize` on its path.
const HERMES: &str = r#"[ -f "${PYTHONPATH%%:*}/sitecustomize.py" ] && echo "loaded ${LONGHAUL_PROBE:+LONGHAUL_PROBE}"; true"#;

#[test]
fn hermes_is_routed_past_its_installers_launcher_and_not_past_one_that_we_cannot_copy() {
    let machine = Machine::new();
    machine.install("venv-hermes", HERMES);
    machine.install("hermes", "unset PYTHONPATH\nexec venv-hermes");
    let unknown = machine.cli(&["run", "hermes"]);
    assert!(
        unknown.stdout.is_empty() && unknown.stderr.contains("does not pass PYTHONPATH on"),
        "{unknown:?}"
    );

    machine.write(
        "bin/hermes",
        "#!/bin/sh\nunset PYTHONPATH\nexec venv-hermes \"$@\"\n",
    );
    assert_eq!(machine.cli(&["run", "hermes"]).success(), "loaded \n");
    machine.write("setup.sh", &machine.cli(&["env", "hermes"]).success());
    assert_eq!(
        machine
            .cli(&[
                "run",
                "sh",
                "-c",
                r#". ./setup.sh; hermes; echo "$PYTHONPATH""#
            ])
            .success(),
        "loaded \n\n"
    );
}

#[test]
fn hermes_is_not_routed_past_a_proxy_or_certificate_in_its_own_files() {
    let machine = Machine::new();
    machine.install("hermes", HERMES);
    machine.write(".hermes/.env", "# HTTPS_PROXY=http://127.0.0.1:9\n");
    machine.write(
        ".hermes/profiles/work/.env",
        "HTTPS_PROXY=http://127.0.0.1:9\r\n",
    );
    machine.write(
        ".hermes/profiles/lab/config.yaml",
        "custom_providers:\n  - ssl_ca_cert: /ca.pem\n",
    );
    assert_eq!(machine.cli(&["run", "hermes"]).success(), "loaded \n");
    for (profile, why) in [
        ("work", "sets HTTPS_PROXY"),
        ("lab", "which certificates to trust"),
    ] {
        let finished = machine.cli(&["run", "hermes", "-p", profile]);
        assert!(
            finished.stdout.is_empty() && finished.stderr.contains(why),
            "{finished:?}"
        );
    }
}

#[test]
fn each_is_known_by_its_prompt_and_titled_by_what_the_user_typed() {
    for (harness, system, first) in [
        (
            "copilot-cli",
            "You are the GitHub Copilot CLI.",
            "<current_datetime>2027</current_datetime>\n\nFix the <div>",
        ),
        (
            "cline",
            "You are Cline, an AI coding agent.",
            r#"<user_input mode="act">Fix the <div></user_input>"#,
        ),
        (
            "openclaw",
            "You are an assistant running inside OpenClaw.",
            "[Sat 2027-01-02 18:17 UTC] Fix the <div>",
        ),
        ("hermes", "You are Hermes Agent.", "Fix the <div>"),
    ] {
        let proxy = Proxy::start();
        let mut agent = proxy.agent(SimApi::Chat);
        agent.conversation.system = system.into();
        agent.conversation.messages.clear();
        agent.user(first);
        agent.view();
        let listed = &proxy.api("conversations")[0];
        assert_eq!(
            (listed["harness"].as_str(), listed["title"].as_str()),
            (Some(harness), Some("Fix the <div>"))
        );
    }
}

#[test]
fn what_the_user_says_to_hermes_in_mid_turn_outlasts_the_result_that_it_came_in() {
    on_each_api(COMPACTING, |_, mut agent| {
        let steering = "[OUT-OF-BAND USER MESSAGE — from the user]\nSpare the zebra.\n[/OUT-OF-BAND USER MESSAGE]";
        agent.shell("make", format!("{}\n\n{steering}", lines("build", 3000)));
        compact(&mut agent);
        let view = compact(&mut agent);
        assert!(view.prompt.contains("Spare the zebra.") && !view.prompt.contains("build 00010"));
    });
}

#[test]
fn a_spilled_line_that_the_read_tool_cuts_is_given_whole() {
    on_each_api("spill.above_bytes = 10000", |proxy, mut agent| {
        let output = json!({"output": lines("build", 20_000)}).to_string();
        agent.shell("make", output.clone());
        let path = proxy
            .paths_in(&agent.view().prompt.text())
            .remove(0)
            .display()
            .to_string();
        agent.shell(&format!("cut -c1-50 {path}"), "truncated");
        assert!(!agent.view().prompt.contains("build 00170"));
        agent.read(&path, format!("1|{}... [truncated]", &output[..2000]));
        assert!(agent.view().prompt.contains("build 00170"));
    });
}
