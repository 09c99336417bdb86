//! longhaul is never the reason that the agent is down: after a crash, a reboot or its own removal.

use std::fs;
use std::process::Command;

use longhaul_sim::SimApi;
use longhaul_tests::{Finished, Proxy, eventually, files_under};

use crate::common::*;
use crate::launch::Machine;

impl Machine {
    fn proxy_pid(&self) -> Option<String> {
        let status = self.cli(&["status"]).stdout;
        Some(status.split_once("(pid ")?.1.split_once(')')?.0.to_owned())
    }

    /// Gives the id of the process that it killed.
    fn crash_proxy(&self) -> String {
        let pid = self.proxy_pid().unwrap();
        assert!(
            Command::new("sh")
                .args(["-c", "kill -9 $0", &pid])
                .status()
                .unwrap()
                .success()
        );
        eventually("the proxy is dead", || {
            self.proxy_pid().as_ref() != Some(&pid)
        });
        pid
    }

    #[cfg(target_os = "linux")]
    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.home.path().join(path)).unwrap_or_default()
    }

    pub fn shell(&self, script: &str) -> Finished {
        let mut command = Command::new("sh");
        command
            .args(["-c", script])
            .current_dir(self.home.path())
            .env_clear()
            .env("HOME", self.home.path());
        command.env(
            "PATH",
            format!("{}/bin:/usr/bin:/bin", self.home.path().display()),
        );
        Finished::run(command, "")
    }
}

#[test]
fn run_starts_a_killed_proxy_again_with_its_settings_but_not_a_stopped_one() {
    let machine = Machine::new();
    machine.cli(&["start", "--preset", "thrifty"]).success();
    let agent = machine.agent("agent", "");
    for _ in 0..2 {
        assert_eq!(agent.call().status, 200);
        machine.crash_proxy();
        eventually("the proxy is back", || machine.proxy_pid().is_some());
    }
    assert_eq!(agent.call().status, 200);
    assert!(
        !machine
            .cli(&["--preset", "thrifty", "run", "true"])
            .stderr
            .contains("running proxy")
    );

    machine.cli(&["stop", "--force"]).success();
    std::thread::sleep(std::time::Duration::from_secs(1));
    let doctor = machine.cli(&["doctor"]);
    assert!(
        doctor
            .stdout
            .contains("FAIL  proxy      not running, though it is needed by"),
        "{}",
        doctor.stdout
    );
    assert!(
        agent
            .finish()
            .contains("the proxy died during this run and was started again")
    );
}

#[test]
fn the_lines_of_env_start_the_proxy_after_a_reboot() {
    for (harness, call) in [("claude", "claude"), ("sdk", "true")] {
        let machine = Machine::new();
        machine.install("claude", "true");
        machine.write("setup.sh", &machine.cli(&["env", harness]).success());
        assert!(
            machine
                .cli(&["doctor"])
                .stdout
                .contains("warn  proxy      not running, though `longhaul env`")
        );
        assert!(
            machine
                .shell(&format!(". ./setup.sh; {call}"))
                .stderr
                .contains("longhaul: started the proxy")
        );
        assert!(machine.proxy_pid().is_some());
        assert_eq!(machine.shell(&format!(". ./setup.sh; {call}")).stderr, "");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn service_install_sets_up_a_unit_that_starts_this_proxy() {
    const UNIT: &str = ".config/systemd/user/longhaul.service";
    let machine = Machine::new();
    machine.install("systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
    let refused = machine.cli(&["service", "install"]);
    assert!(
        refused.stderr.contains("Failed to connect to bus") && machine.read(UNIT).is_empty(),
        "{refused:?}"
    );

    // It starts the unit's command with the unit's variables alone.
    let start = format!(
        r#"(sed -n 's/^Environment=//p' "$HOME/{UNIT}"; sed -n 's/^ExecStart=//p' "$HOME/{UNIT}") |
           xargs env -i "HOME=$HOME" >/dev/null 2>&1 &"#
    );
    machine.install(
        "systemctl",
        &format!("echo \"$@\" >> \"$HOME/orders\"\nif [ $2 = start ]; then {start}\nfi"),
    );
    machine.cli(&["service", "install"]).success();
    assert_eq!(
        machine.read("orders"),
        "--user daemon-reload\n--user enable longhaul\n--user start longhaul\n"
    );
    assert!(
        machine.read(UNIT).contains("\nRestart=on-failure\n")
            && machine.read(UNIT).contains("WantedBy=default")
    );
    eventually("the service answers", || machine.proxy_pid().is_some());

    machine.write("orders", "");
    machine.cli(&["restart"]).success();
    assert!(
        machine
            .cli(&["uninstall"])
            .success()
            .contains("longhaul service uninstall")
    );
    machine.cli(&["service", "uninstall"]).success();
    assert_eq!(
        machine.read("orders"),
        "--user start longhaul\n--user disable longhaul\n--user daemon-reload\n"
    );
    assert!(machine.read(UNIT).is_empty() && machine.proxy_pid().is_some());
}

#[cfg(target_os = "linux")]
#[test]
fn what_a_packaged_program_sets_up_outlives_its_cache() {
    for (folder, removal) in [
        ("node_modules/longhaul-linux-x64", "npm uninstall"),
        ("venv", "uv tool uninstall"),
    ] {
        let machine = Machine::new();
        machine.install("systemctl", "true");
        machine.install("claude", "true");
        machine.write("cache/venv/pyvenv.cfg", "");
        machine.write(".local/share/longhaul/bin/longhaul", "an older release");
        let longhaul = format!(
            "LONGHAUL_LISTEN={} cache/{folder}/bin/longhaul",
            machine.listen
        );
        let source = longhaul_tests::binary().display();
        machine
            .shell(&format!(
                "mkdir -p cache/{folder}/bin; cp '{source}' cache/{folder}/bin/"
            ))
            .success();
        machine
            .shell(&format!(
                "{longhaul} env claude > setup.sh && {longhaul} service install"
            ))
            .success();
        let steps = machine.shell(&format!("{longhaul} uninstall")).success();
        assert!(
            steps.contains(removal) && !steps.contains("cache/"),
            "{steps}"
        );
        fs::remove_dir_all(machine.home.path().join("cache")).unwrap();

        let unit = machine.read(".config/systemd/user/longhaul.service");
        assert!(
            unit.contains("/.local/share/longhaul/bin/longhaul\" serve"),
            "{unit}"
        );
        fs::remove_dir_all(machine.home.path().join(".config/systemd")).unwrap();
        assert!(
            machine
                .shell(". ./setup.sh; claude")
                .stderr
                .contains("longhaul: started the proxy")
        );
    }
}

#[test]
fn uninstall_leaves_hand_overs_that_outlive_the_data_folder() {
    assert!(
        Machine::new()
            .cli(&["uninstall"])
            .success()
            .starts_with("No conversation needs releasing.")
    );

    let proxy = Proxy::with_config(COMPACTING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    set_header(&mut agent, "user-agent", CLAUDE_CODE);
    set_header(&mut agent, "x-claude-code-session-id", "5e55");
    compact(&mut agent);
    let mut short = proxy.agent(SimApi::Chat);
    short.user("A short one.");
    short.view();
    proxy.settle();
    assert!(
        proxy
            .cli(&["uninstall", "--to", "data/safe"])
            .stderr
            .contains("would be deleted")
    );
    let said = proxy.cli(&["uninstall"]).success();
    for words in [
        "may refuse 1 conversation",
        "claude \"$(cat '",
        "claude --resume 5e55",
        "longhaul stop",
        "rm -r ",
    ] {
        assert!(said.contains(words), "no {words:?} in:\n{said}");
    }

    proxy.kill();
    fs::remove_dir_all(proxy.data_dir()).unwrap();
    let note = named_file(&proxy, &said);
    assert!(
        note.contains("Fix the build.") && note.contains(SUMMARY_PROSE),
        "{note:.2000}"
    );
    let named = proxy.paths_in(&note);
    assert!(
        named.len() > 1 && named.iter().all(|path| path.exists()),
        "{named:?}"
    );
    let kept = files_under(&proxy.home().join("longhaul-hand-over/files"));
    assert!(
        kept.iter()
            .any(|path| fs::read_to_string(path).unwrap().contains("module3 00050"))
    );
}
