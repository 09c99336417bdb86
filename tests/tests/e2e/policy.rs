//! An organisation's server-managed settings, with a shell script in place of Claude Code.

use std::fs;
use std::process::Stdio;

use longhaul_tests::{Finished, Terminal};
use serde_json::json;

use crate::launch::Machine;

const CACHE: &str = ".claude/remote-settings.json";
const POLICY: &str = "\u{feff}{\"permissions\": {\"deny\": [\"Bash\"]}}\r\n";

fn machine_with_claude() -> Machine {
    let machine = Machine::new();
    let script = r#"if [ "$1" = auth ]; then cat "$HOME/login"; else echo "${ANTHROPIC_BASE_URL-direct}" "$@"; fi"#;
    machine.install("claude", script);
    machine
}

fn log_in(machine: &Machine, plan: &str, organisation: &str) {
    let status = json!({"subscriptionType": plan, "orgId": organisation, "orgName": organisation});
    machine.write("login", &status.to_string());
}

fn is_routed(finished: Finished) -> bool {
    finished.success().contains("/_run/")
}

#[test]
fn run_starts_claude_as_it_is_where_a_policy_is_cached() {
    let machine = machine_with_claude();
    for cache in [POLICY, "{\"permissions\": "] {
        machine.write(CACHE, cache);
        for command in [
            &["run", "claude", "-p", "hi"][..],
            &["run", "sh", "-c", "claude -p hi"],
        ] {
            let Finished { stdout, stderr, .. } = machine.cli(command);
            assert_eq!(stdout, "direct -p hi\n");
            assert!(
                stderr.contains(CACHE) && stderr.contains("An admin can"),
                "{stderr}"
            );
        }
    }
    assert!(
        machine
            .cli(&["doctor"])
            .stdout
            .contains("it will not be routed")
    );
    assert!(is_routed(machine.cli(&[
        "run",
        "printenv",
        "ANTHROPIC_BASE_URL"
    ])));
    for cache in ["", "{}\n"] {
        machine.write(CACHE, cache);
        assert!(is_routed(machine.cli(&["run", "claude"])));
    }
}

#[test]
fn env_leaves_claude_unrouted_where_a_policy_is_cached() {
    let machine = machine_with_claude();
    machine.write(CACHE, POLICY);
    for harness in ["claude", "sdk"] {
        let lines = machine.cli(&["env", harness]);
        assert!(lines.stderr.contains("An admin can"), "{lines:?}");
        assert_eq!(lines.stdout.contains("OPENAI_BASE_URL"), harness == "sdk");
        assert_eq!(
            machine
                .shell(&format!("{}\nclaude", lines.success()))
                .success(),
            "direct\n"
        );
    }
}

#[test]
fn a_shell_that_is_already_routed_gives_way_to_a_policy_and_keeps_the_users_gateway() {
    for (gateway, expected) in [
        ("", "direct"),
        ("http://127.0.0.1:9/team", "http://127.0.0.1:9/team"),
    ] {
        let machine = machine_with_claude();
        let mut env = machine.command(&["env", "claude"]);
        env.env("ANTHROPIC_BASE_URL", gateway);
        let lines = Finished::run(env, "").success();
        machine.write("work/remote-settings.json", POLICY);
        let at_work = format!("{lines}export CLAUDE_CONFIG_DIR=\"$HOME/work\"\n");
        assert!(is_routed(machine.shell(&format!("{lines}claude hi"))));
        assert_eq!(
            machine.shell(&format!("{at_work}claude hi")).success(),
            format!("{expected} hi\n")
        );

        let again = format!(
            "{at_work}eval \"$('{}' env claude)\"; env claude",
            longhaul_tests::binary().display()
        );
        assert_eq!(machine.shell(&again).success(), format!("{expected}\n"));
    }
}

#[test]
fn a_login_that_could_get_a_policy_is_routed_only_after_a_yes_for_that_organisation() {
    let machine = machine_with_claude();
    machine.configure("cache.keep_warm = false\ncompact.on_subscription = false");
    let answer = |typed: &str| {
        let terminal = Terminal::open();
        let mut command = machine.command(&["run", "claude"]);
        command
            .stdin(terminal.line())
            .stderr(terminal.line())
            .stdout(Stdio::piped());
        terminal.type_in(typed);
        String::from_utf8(command.output().unwrap().stdout)
            .unwrap()
            .contains("/_run/")
    };
    log_in(&machine, "max", "Mine");
    assert!(is_routed(machine.cli(&["run", "claude"])));

    log_in(&machine, "team", "Acme");
    let unasked = machine.cli(&["run", "claude"]);
    assert!(unasked.stderr.contains("Acme") && !is_routed(unasked));
    assert!(!is_routed(machine.cli(&["env", "claude"])));
    assert!(answer("y\n"));
    assert!(
        is_routed(machine.cli(&["run", "claude"])) && is_routed(machine.cli(&["env", "claude"]))
    );

    log_in(&machine, "enterprise", "Globex");
    assert!(!answer("\n"));
    assert!(
        machine
            .cli(&["run", "claude"])
            .stderr
            .contains("you answered no")
    );

    log_in(&machine, "team", "Acme");
    machine.write(CACHE, POLICY);
    assert!(!answer("y\n"), "no answer lifts a policy that is known");
    assert_eq!(
        fs::read_to_string(machine.home.path().join(CACHE)).unwrap(),
        POLICY
    );
}
