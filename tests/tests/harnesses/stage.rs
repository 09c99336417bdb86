//! A scratch home with a project, dummy keys, a simulated provider, and a port for the proxy that `run` starts.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use longhaul_sim::{RequestPurpose, SeenCall, SimRequest, SimServer};
use longhaul_tests::{Finished, binary, lasting_port, lines, send};
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::Harness;
use crate::model::{self, FINISHED, Move};

/// Small enough that a short test outgrows it, and large enough for every harness's own prompt.
pub const WINDOW: u64 = 60_000;
/// A line from the middle of `big.log`, which a spilled output leaves out.
pub const MIDDLE: &str = "big 00170";

const VARIABLES: [(&str, &str); 15] = [
    ("ANTHROPIC_API_KEY", "dummy"),
    ("OPENAI_API_KEY", "dummy"),
    ("CODEX_API_KEY", "dummy"),
    ("GEMINI_API_KEY", "dummy"),
    ("PI_OFFLINE", "1"),
    ("PI_TELEMETRY", "0"),
    ("DISABLE_TELEMETRY", "1"),
    ("DISABLE_ERROR_REPORTING", "1"),
    ("DISABLE_AUTOUPDATER", "1"),
    ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
    ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
    ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
    ("npm_config_offline", "true"),
    ("SHELL", "/bin/bash"),
    ("LANG", "C.UTF-8"),
];

pub struct Stage {
    pub provider: SimServer,
    pub variables: Vec<(&'static str, String)>,
    home: TempDir,
    port: u16,
}

/// Where the harnesses and SDKs are installed.
pub fn installed() -> PathBuf {
    env::var_os("HARNESSES_DIR")
        .expect("run these tests with .ci/suites/harnesses")
        .into()
}

/// Version 2 is installed apart, since both versions have a program named `opencode`.
pub fn opencode2_programs() -> PathBuf {
    installed().join("opencode2/node_modules/.bin")
}

impl Stage {
    /// With a small window, and sizes to match.
    pub fn new() -> Stage {
        let stage = Stage::with_default_sizes();
        stage.provider.configure(|profile| profile.window = WINDOW);
        stage.configure(&format!(
            "spill.above_bytes = 10000\nprune.floor_tokens = 25000\nprune.keep_recent_tokens = 4000\nmodels.'*'.window = {WINDOW}"
        ));
        stage
    }

    pub fn with_default_sizes() -> Stage {
        // Harnesses treat /tmp as a place that they may read.
        let name = format!(
            "{}-",
            std::thread::current()
                .name()
                .unwrap_or_default()
                .replace("::", "-")
        );
        let mut home = TempDir::with_prefix_in(name, installed()).unwrap();
        home.disable_cleanup(env::var_os("HARNESSES_KEEP").is_some());
        let port = lasting_port();
        let stage = Stage {
            provider: SimServer::start().unwrap(),
            variables: Vec::new(),
            home,
            port,
        };
        let upstream = stage.provider.url();
        stage.write(
            ".config/longhaul/config.toml",
            format!("listen = '127.0.0.1:{port}'\nupstream = '{upstream}'"),
        );
        stage.write("project/big.log", lines("big", 20_000));
        (0..100).for_each(|number| {
            stage.write(
                &format!("project/part-{number}.log"),
                lines(&format!("part-{number}"), 9000),
            )
        });
        let initialised = Command::new("git")
            .arg("init")
            .arg("-q")
            .arg(stage.home().join("project"))
            .status();
        assert!(initialised.unwrap().success());
        stage
    }

    /// Adds lines to longhaul's settings.
    pub fn configure(&self, more: &str) {
        const FILE: &str = ".config/longhaul/config.toml";
        self.write(
            FILE,
            format!(
                "{}\n{more}",
                fs::read_to_string(self.home().join(FILE)).unwrap()
            ),
        );
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.home().join(".local/share/longhaul")
    }

    pub fn spill_folder(&self) -> PathBuf {
        self.data_dir().join("spill")
    }

    pub fn write(&self, path: &str, content: impl Display) {
        let path = self.home().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content.to_string()).unwrap();
    }

    /// Runs a program in the project, with no environment but the stage's.
    pub fn execute(&self, words: &[impl AsRef<str>]) -> Finished {
        let folders = [
            binary().with_file_name(""),
            installed().join("node_modules/.bin"),
            opencode2_programs(),
        ];
        let path = env::join_paths(
            folders
                .into_iter()
                .chain(env::split_paths(&env::var_os("PATH").unwrap())),
        )
        .unwrap();
        let mut command = Command::new("timeout");
        command
            .args(["--kill-after=5", "240"])
            .args(words.iter().map(AsRef::as_ref));
        command
            .current_dir(self.home().join("project"))
            .env_clear()
            .env("HOME", self.home())
            .env("PATH", path);
        command.envs(VARIABLES).envs(self.variables.clone());
        Finished::run(command, "")
    }

    /// Has `command` play `moves` to the end, and gives what it wrote to stderr.
    #[track_caller]
    pub fn play(&self, harness: Harness, command: &[String], moves: Vec<Move>) -> String {
        model::play(&self.provider, harness, self.spill_folder(), moves);
        let Finished {
            code,
            stdout,
            stderr,
        } = self.execute(command);
        let tail = |text: &str| {
            text[text.ceil_char_boundary(text.len().saturating_sub(1500))..].to_owned()
        };
        assert!(
            code == Some(0) && stdout.contains(FINISHED),
            "exit {code:?}\n{}\n{}",
            tail(&stdout),
            tail(&stderr)
        );
        stderr
    }

    #[track_caller]
    pub fn start(&self, harness: Harness, moves: Vec<Move>) -> String {
        self.play(
            harness,
            &through_longhaul(
                harness.command("Read the logs. Never touch the zebra folder.", false),
            ),
            moves,
        )
    }

    #[track_caller]
    pub fn resume(&self, harness: Harness, moves: Vec<Move>) -> String {
        self.play(
            harness,
            &through_longhaul(harness.command("Go on.", true)),
            moves,
        )
    }

    /// The agent's steps that the provider accepted, without side calls.
    pub fn steps(&self) -> Vec<Arc<SeenCall>> {
        let mut steps = self.provider.records_of(RequestPurpose::Step);
        steps.retain(|record| record.refusal.is_none() && model::is_agent_step(&record.prompt));
        steps
    }

    /// Leaves out side calls: Gemini CLI's loop check sends a piece of the history that the provider refuses.
    #[track_caller]
    pub fn assert_nothing_refused(&self) {
        let records = self.provider.records();
        let ours = records.iter().filter(|record| {
            record.purpose != RequestPurpose::Step || model::is_agent_step(&record.prompt)
        });
        assert_eq!(
            ours.filter_map(|record| record.refusal.as_deref())
                .collect::<Vec<_>>(),
            [""; 0]
        );
    }

    pub fn last_step(&self) -> Arc<SeenCall> {
        self.steps().pop().expect("the agent took a step")
    }

    pub fn api(&self, name: &str) -> Value {
        let request = SimRequest {
            method: "GET".into(),
            ..SimRequest::post(format!("/_longhaul/api/{name}"), "")
        };
        serde_json::from_slice(
            &send(&format!("http://127.0.0.1:{}", self.port), &request)
                .unwrap()
                .body(),
        )
        .unwrap()
    }
}

pub fn through_longhaul(command: Vec<String>) -> Vec<String> {
    ["longhaul".into(), "run".into()]
        .into_iter()
        .chain(command)
        .collect()
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.execute(&["longhaul", "stop", "--force"]);
        if self
            .home()
            .join(".local/state/opencode/service.json")
            .exists()
        {
            self.execute(&["opencode2", "service", "stop"]);
        }
        if std::thread::panicking() {
            eprintln!(
                "{}",
                fs::read_to_string(self.data_dir().join("longhaul.log")).unwrap_or_default()
            );
            eprintln!("The provider refused: {:?}", self.provider.refusals());
        }
    }
}
