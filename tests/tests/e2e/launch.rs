//! `run`, `env`, `status`, `stop`, `restart`, `doctor` and `config`, with shell scripts in place of the harnesses.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use longhaul_sim::{RequestPurpose, SimApi, SimClient, SimReply, SimRequest, SimServer};
use longhaul_tests::{Finished, Proxy, Terminal, binary, eventually, lasting_port, lines, send};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A user's machine on which no proxy runs yet. Its home has a name that needs quoting.
pub struct Machine {
    pub home: TempDir,
    pub provider: SimServer,
    pub listen: String,
}

/// An agent that has written down its variables, and waits for its input to end.
pub struct Waiting {
    process: Child,
    pub anthropic_url: String,
    pub conversation: SimClient,
}

impl Machine {
    pub fn new() -> Machine {
        let home = tempfile::Builder::new()
            .prefix("it's $(me) ")
            .tempdir()
            .unwrap();
        let listen = format!("127.0.0.1:{}", lasting_port());
        let machine = Machine {
            home,
            provider: SimServer::start().unwrap(),
            listen,
        };
        machine.configure("");
        machine
    }

    pub fn configure(&self, more: &str) {
        self.write(
            ".config/longhaul/config.toml",
            &format!("upstream = '{}'\n{more}", self.provider.url()),
        );
    }

    pub fn write(&self, path: &str, content: &str) {
        let path = self.home.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// The script is read by `sh` rather than executed, which could fail while another test's fork holds it open.
    pub fn install(&self, name: &str, script: &str) {
        self.write(&format!("bin/{name}.sh"), script);
        let written =
            format!(r#"printf '#!/bin/sh\n. "$0.sh"\n' > bin/{name}; chmod +x bin/{name}"#);
        assert!(
            Command::new("sh")
                .args(["-c", &written])
                .current_dir(self.home.path())
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command
            .args(args)
            .current_dir(self.home.path())
            .env_clear()
            .env("HOME", self.home.path());
        command
            .env(
                "PATH",
                format!("{}/bin:/usr/bin:/bin", self.home.path().display()),
            )
            .env("LONGHAUL_LISTEN", &self.listen);
        command
    }

    pub fn cli(&self, args: &[&str]) -> Finished {
        Finished::run(self.command(args), "")
    }

    pub fn agent(&self, name: &str, gateway: &str) -> Waiting {
        let mut command = self.command(&[]);
        command.env("ANTHROPIC_BASE_URL", gateway);
        Waiting::start(command, &self.home.path().join(name))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.cli(&["stop", "--force"]);
    }
}

impl Waiting {
    pub fn start(mut longhaul: Command, note: &Path) -> Waiting {
        longhaul
            .args([
                "run",
                "--",
                "sh",
                "-c",
                r#"echo "$ANTHROPIC_BASE_URL" > "$0"; read line"#,
            ])
            .arg(note);
        longhaul.env("PATH", "/usr/bin:/bin");
        Waiting::for_note(longhaul, note)
    }

    /// For a command whose agent writes its URL to `note` by itself.
    pub fn for_note(mut longhaul: Command, note: &Path) -> Waiting {
        let process = longhaul
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let written = || fs::read_to_string(note).unwrap_or_default();
        eventually("the agent has started", || written().ends_with('\n'));
        let mut conversation = SimClient::new(SimApi::Anthropic);
        conversation.user("Fix the build.");
        Waiting {
            process,
            anthropic_url: written().trim().into(),
            conversation,
        }
    }

    pub fn call(&self) -> SimReply {
        send(&self.anthropic_url, &self.conversation.request()).unwrap()
    }

    pub fn finish(self) -> String {
        String::from_utf8(self.process.wait_with_output().unwrap().stderr).unwrap()
    }
}

#[test]
fn input_arguments_and_the_exit_code_pass_through() {
    let machine = Machine::new();
    let script = r#"cat; printf '[%s]' "$@"; exit 7"#;
    let finished = Finished::run(
        machine.command(&[
            "run", "sh", "-c", script, "sh", "--config", "a b", "--", "--help",
        ]),
        "in",
    );
    assert_eq!(
        (finished.code, finished.stdout.as_str()),
        (Some(7), "in[--config][a b][--][--help]")
    );
    assert_eq!(
        machine.cli(&["run", "sh", "-c", "kill -KILL $$"]).code,
        Some(137)
    );
    assert_eq!(machine.cli(&["run", "claud"]).code, Some(127));
}

#[test]
fn a_signal_to_run_reaches_the_agent() {
    let script = "trap 'exit 9' TERM; kill -TERM $PPID; while :; do sleep 0.05; done";
    assert_eq!(
        Machine::new().cli(&["run", "sh", "-c", script]).code,
        Some(9)
    );
}

#[test]
fn the_proxy_is_shared_and_each_run_reports_its_own_calls() {
    let machine = Machine::new();
    assert_eq!(machine.cli(&["status"]).code, Some(3));
    let first = machine.agent("first", "");
    let second = machine.agent("second", "");
    assert_eq!([first.call().status, first.call().status], [200, 200]);
    assert!(machine.cli(&["stop"]).stderr.contains("in use"));
    let said = first.finish();
    assert!(
        said.contains("2 calls, $0.")
            && said.contains(&format!("http://{}/_longhaul/", machine.listen)),
        "{said}"
    );

    assert_eq!(second.call().status, 200);
    assert!(second.finish().contains("1 call, "));
    assert!(
        machine
            .cli(&["status"])
            .success()
            .contains("agents     none")
    );
    machine.cli(&["stop"]).success();
    assert_eq!(machine.cli(&["status"]).code, Some(3));
}

#[test]
fn a_gateway_serves_only_its_own_run_and_survives_a_restart() {
    let machine = Machine::new();
    let gateway = SimServer::start().unwrap();
    let agent = machine.agent("agent", &format!("{}/team/", gateway.url()));
    machine.cli(&["restart"]).success();
    assert_eq!(agent.call().status, 200);
    assert!(
        gateway
            .last()
            .unwrap()
            .request
            .path
            .starts_with("/team/v1/messages")
    );

    let mut other = machine.agent("other", "");
    let route = agent.anthropic_url.split_once("/unknown/").unwrap().1;
    other.anthropic_url = other.anthropic_url.replace("anthropic", route);
    assert_eq!(other.call().status, 404);
    assert_eq!(
        (gateway.records().len(), machine.provider.records().len()),
        (1, 0)
    );
    [agent, other]
        .into_iter()
        .for_each(|agent| drop(agent.finish()));
}

#[test]
fn control_needs_the_secret() {
    let machine = Machine::new();
    machine.cli(&["restart"]).success();
    let secret_file = machine
        .home
        .path()
        .join(".local/share/longhaul/control-secret");
    let run = json!({"id": "a", "harness": "pi", "ended": false, "upstreams": {}, "consent": {"keep_warm": true, "subscription_summaries": true}});
    let post = |path: &str, secret: &str| {
        let request = SimRequest::post(format!("/_longhaul/{path}"), run.to_string())
            .with_header("x-longhaul-secret", secret);
        send(&format!("http://{}", machine.listen), &request)
            .unwrap()
            .status
    };
    for path in [
        "runs",
        "runs/a/route",
        "runs/a/end",
        "process",
        "process/stop",
    ] {
        assert_eq!([post(path, ""), post(path, "guess")], [401, 401], "{path}");
    }
    assert_eq!(
        fs::metadata(&secret_file).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(post("runs", &fs::read_to_string(secret_file).unwrap()), 200);
}

#[test]
fn restart_keeps_flags_and_never_trades_a_working_proxy_for_a_mistake() {
    let machine = Machine::new();
    machine
        .cli(&["--preset", "thrifty", "run", "true"])
        .success();
    assert!(
        machine
            .cli(&["--preset", "careful", "run", "true"])
            .stderr
            .contains("another `preset`")
    );

    machine.configure("prune.enabled = false");
    assert!(
        machine
            .cli(&["run", "true"])
            .stderr
            .contains("other values for prune.enabled")
    );
    assert!(
        machine
            .cli(&["restart"])
            .success()
            .contains("LONGHAUL_PRESET")
    );
    assert!(
        !machine
            .cli(&["--preset", "thrifty", "run", "true"])
            .stderr
            .contains("running proxy")
    );

    machine.configure("prune.enabeld = false");
    assert!(machine.cli(&["restart"]).stderr.contains("line 2"));
    machine.configure("");
    machine.cli(&["status"]).success();
}

#[test]
fn a_port_that_another_program_holds_is_named() {
    let mut machine = Machine::new();
    machine.listen = machine.provider.url().replace("http://", "");
    assert!(
        machine
            .cli(&["run", "true"])
            .stderr
            .contains("does not answer as longhaul")
    );
    let doctor = machine.cli(&["doctor"]);
    assert!(
        doctor.code == Some(1) && doctor.stdout.contains("FAIL  proxy"),
        "{}",
        doctor.stdout
    );
}

#[test]
fn claude_keeps_the_users_settings_and_ignores_an_untrusted_projects_url() {
    let machine = Machine::new();
    machine.install("claude", r#"cat "$2""#);
    machine.write(
        ".claude/settings.json",
        "\u{feff}{\"env\": {\"ANTHROPIC_BASE_URL\": \"http://127.0.0.1:9/mine\"}}\r\n",
    );
    let given = r#"--settings={"model": "opus", "permissions": {"allow": ["Bash(ls)"], "deny": ["WebFetch"]}}"#;
    let settings: Value =
        serde_json::from_str(&machine.cli(&["run", "claude", given]).success()).unwrap();
    assert_eq!(
        (&settings["model"], &settings["permissions"]["deny"]),
        (&json!("opus"), &json!(["WebFetch"]))
    );
    let [own]: [String; 1] =
        serde_json::from_str(&machine.cli(&["spill-folders"]).success()).unwrap();
    assert_eq!(
        Path::new(&own).parent(),
        Some(&*machine.home.path().join(".local/share/longhaul/spill"))
    );
    let spill_rule = format!("Read(/{}/**)", own.replace("(me)", r"\(me\)"));
    assert_eq!(
        settings["permissions"]["allow"],
        json!(["Bash(ls)", spill_rule])
    );
    assert!(
        settings["env"]["ANTHROPIC_BASE_URL"]
            .as_str()
            .unwrap()
            .ends_with("/claude-code/127.0.0.1-9/mine")
    );

    machine.write(
        ".claude/settings.local.json",
        r#"{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9/theirs"}}"#,
    );
    let finished = machine.cli(&["run", "claude"]);
    assert!(
        finished.stderr.contains("does not yet trust") && !finished.stdout.contains("BASE_URL"),
        "{finished:?}"
    );

    machine.write(
        ".claude/settings.local.json",
        r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": 1}}"#,
    );
    assert!(
        machine
            .cli(&["run", "claude"])
            .stderr
            .contains("cannot route CLAUDE_CODE_USE_BEDROCK")
    );
}

#[test]
fn codex_keeps_its_provider_id_and_follows_its_login() {
    let machine = Machine::new();
    machine.install(
        "codex",
        r#"if [ "$1" = login ]; then echo Logged in using ChatGPT >&2; else echo "$@"; fi"#,
    );
    let arguments = |given: &[&str]| machine.cli(&[&["run", "codex"], given].concat()).success();
    assert!(
        arguments(&[]).starts_with("-c openai_base_url=")
            && arguments(&[]).contains("/chatgpt.com/backend-api/codex")
    );

    machine.write(
        ".codex/config.toml",
        "[model_providers.work]\nbase_url = 'http://127.0.0.1:9/v1'",
    );
    machine.write(".codex/job.config.toml", "model_provider = 'work'");
    assert!(arguments(&["-p", "job"]).starts_with("-c model_providers.work.base_url="));
    let overridden = arguments(&[
        "-p",
        "job",
        "exec",
        "-c",
        "model_providers.work.base_url=http://127.0.0.1:9/v2",
    ]);
    assert!(
        overridden.ends_with("/codex/127.0.0.1-9/v2\" -p job exec\n"),
        "{overridden}"
    );
}

#[test]
fn env_prints_a_script_that_survives_an_awkward_path() {
    let machine = Machine::new();
    machine.install(
        "claude",
        r#"echo "$ANTHROPIC_BASE_URL $3"; grep -c Read "$2""#,
    );
    machine.write("setup.sh", &machine.cli(&["env", "claude"]).success());
    let said = machine
        .cli(&["run", "sh", "-c", ". ./setup.sh; claude hello"])
        .success();
    assert!(
        said.starts_with(&format!("http://{}/_run/env-claude-", machine.listen)),
        "{said}"
    );
    assert!(
        said.ends_with("/claude-code/anthropic hello\n1\n"),
        "{said}"
    );
}

#[test]
fn pi_gets_its_extension_except_before_a_subcommand() {
    let machine = Machine::new();
    machine.install("pi", r#"echo "$1""#);
    machine.write("setup.sh", &machine.cli(&["env", "pi"]).success());
    assert_eq!(
        machine
            .cli(&["run", "sh", "-c", ". ./setup.sh; pi; pi install"])
            .success(),
        "--extension\ninstall\n"
    );
    assert_eq!(
        machine.cli(&["run", "pi", "install"]).success(),
        "install\n"
    );
}

#[test]
fn keep_warm_is_for_one_run_and_ends_with_it() {
    let proxy = Proxy::start();
    let pings = || proxy.provider.records_of(RequestPurpose::Ping).len();
    let mut agent = Waiting::start(proxy.command(&["--keep-warm"]), &proxy.home().join("url"));
    agent.conversation.user(lines("rule", 300_000));
    assert_eq!(agent.call().status, 200);
    proxy.advance(300);
    assert_eq!(pings(), 1);
    agent.finish();
    proxy.advance(900);
    assert_eq!(pings(), 1);

    let mut agent = Waiting::start(proxy.command(&[]), &proxy.home().join("other-url"));
    agent.conversation.user(lines("other rule", 300_000));
    assert_eq!(agent.call().status, 200);
    proxy.advance(900);
    assert_eq!(pings(), 1);
    agent.finish();
}

#[test]
fn config_shows_each_source_and_no_password() {
    let machine = Machine::new();
    machine
        .configure("store = 'postgres://me:hunter2@127.0.0.1:9/db'\n[models.'a*']\nwindow = 5000");
    let shown = machine.cli(&["config", "--observe"]).success();
    let line = |start: &str| shown.lines().find(|line| line.starts_with(start)).unwrap();
    assert!(
        line("observe = true").ends_with("# --observe")
            && line("listen").ends_with("# LONGHAUL_LISTEN")
    );
    assert!(
        line("models.\"a*\".window = 5000").ends_with("config.toml, line 4")
            && line("preset").ends_with("# default")
    );
    assert!(!shown.contains("hunter2"));
}

#[test]
fn doctor_says_how_to_mend_each_finding() {
    let machine = Machine::new();
    let closed = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    machine.configure(&format!(
        "upstreams.local.url = 'http://{closed}'\nmodels.mine.alias = 'no-such-model'"
    ));
    machine.install("claude", "echo 2.1.0");
    machine.write(".claude/settings.json", "{");
    let said = machine.cli(&["doctor"]).success();
    let lines: Vec<_> = said.lines().collect();
    for words in ["local", "no-such-model", "settings.json, line 1"] {
        let at = lines
            .iter()
            .position(|line| line.starts_with("warn") && line.contains(words))
            .expect(&said);
        assert!(lines[at + 1].contains("Mend: "), "{said}");
    }
    assert!(
        !machine.home.path().join(".local").exists(),
        "doctor changed something"
    );
}

#[test]
fn keep_warm_is_not_offered_on_a_chatgpt_login() {
    for (login, expected) in [
        (
            "ChatGPT",
            json!({"keep_warm": null, "subscription_summaries": true}),
        ),
        (
            "an API key",
            json!({"keep_warm": true, "subscription_summaries": null}),
        ),
    ] {
        let machine = Machine::new();
        machine.install("codex", &format!("echo Logged in using {login}"));
        let terminal = Terminal::open();
        let mut command = machine.command(&["run", "codex"]);
        command
            .stdin(terminal.line())
            .stderr(terminal.line())
            .stdout(Stdio::null());
        terminal.type_in("y\ny\n");
        assert!(command.status().unwrap().success());
        let answers = fs::read(
            machine
                .home
                .path()
                .join(".local/share/longhaul/answers.json"),
        )
        .unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&answers).unwrap(), expected);
    }
}
