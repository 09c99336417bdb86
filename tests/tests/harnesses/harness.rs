//! How each harness is called, and what its tools are named.

use longhaul_sim::{ModelAnswer, ModelCall};
use serde_json::json;

use crate::stage::Stage;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harness {
    Claude,
    Codex,
    Gemini,
    Opencode,
    /// With this `provider/model`.
    Opencode2(&'static str),
    /// With this `provider/model`.
    Pi(&'static str),
    Copilot,
    /// These three with this `provider/model`.
    Cline(&'static str),
    OpenClaw(&'static str),
    Hermes(&'static str),
}

pub const OPENCODE2: Harness = Harness::Opencode2("anthropic/claude-sonnet-4-6");
pub const PI: Harness = Harness::Pi("anthropic/claude-sonnet-5-5");

impl Harness {
    /// The command that sends one prompt. Only Codex and Gemini CLI need their permissions widened to run `cat`.
    pub fn command(self, prompt: &str, resume: bool) -> Vec<String> {
        let (start, resuming, before_prompt): (&[&str], &[&str], &[&str]) = match self {
            Harness::Claude => (&["claude", "--permission-mode", "manual"], &["-c"], &["-p"]),
            Harness::Codex => (
                &[
                    "codex",
                    "exec",
                    "--skip-git-repo-check",
                    "-s",
                    "danger-full-access",
                ],
                &["resume", "--last"],
                &[],
            ),
            Harness::Gemini => (
                &["gemini", "--yolo", "-m", "gemini-3.8-flash"],
                &["--resume", "latest"],
                &["-p"],
            ),
            Harness::Opencode2(model) => (&["opencode2", "run", "-m", model], &["-c"], &[]),
            Harness::Opencode => (
                &["opencode", "run", "-m", "anthropic/claude-sonnet-4-6"],
                &["-c"],
                &[],
            ),
            Harness::Pi(model) => (&["pi", "--model", model], &["-c"], &["-p"]),
            Harness::Copilot => (&["copilot", "--allow-all-tools"], &["--continue"], &["-p"]),
            // It resumes only on a terminal.
            Harness::Cline(name) => (
                &["cline", "--act", "-P", provider(name), "-m", model(name)],
                &[],
                &[],
            ),
            Harness::OpenClaw(name) => (
                &[
                    "openclaw",
                    "agent",
                    "--local",
                    "--session-id",
                    "test",
                    "--model",
                    name,
                ],
                &[],
                &["-m"],
            ),
            Harness::Hermes(name) => (
                &[
                    "hermes",
                    "chat",
                    "-Q",
                    "--provider",
                    provider(name),
                    "-m",
                    model(name),
                ],
                &["-c"],
                &["-q"],
            ),
        };
        [
            start,
            if resume { resuming } else { &[] },
            before_prompt,
            &[prompt],
        ]
        .concat()
        .into_iter()
        .map(String::from)
        .collect()
    }

    pub fn shell(self, command: &str) -> ModelAnswer {
        match self {
            Harness::Opencode2(_) => ModelAnswer::call("shell", json!({"command": command})),
            Harness::Claude => ModelAnswer::call("Bash", json!({"command": command})),
            Harness::Gemini => ModelAnswer::call(
                "run_shell_command",
                json!({"command": command, "description": "Look"}),
            ),
            Harness::Opencode | Harness::Copilot => {
                ModelAnswer::call("bash", json!({"command": command, "description": "Look"}))
            }
            Harness::Pi(_) => ModelAnswer::call("bash", json!({"command": command})),
            Harness::Cline(_) => ModelAnswer::call("run_commands", json!({"commands": [command]})),
            Harness::OpenClaw(_) => {
                ModelAnswer::call("exec", json!({"command": command, "yieldMs": 120_000}))
            }
            Harness::Hermes(_) => ModelAnswer::call("terminal", json!({"command": command})),
            Harness::Codex => {
                let code = format!(
                    "text((await tools.exec_command({})).output);",
                    json!({"cmd": command})
                );
                let call = ModelCall {
                    namespace: Some("functions".into()),
                    ..ModelCall::custom("exec", &code)
                };
                ModelAnswer {
                    calls: vec![call],
                    ..ModelAnswer::default()
                }
            }
        }
    }

    pub fn read(self, path: &str) -> ModelAnswer {
        match self {
            Harness::Opencode2(_) => ModelAnswer::call("read", json!({"path": path})),
            Harness::Claude => ModelAnswer::call("Read", json!({"file_path": path})),
            Harness::Codex => self.shell(&format!("cat {path}")),
            Harness::Gemini => ModelAnswer::call("read_file", json!({"file_path": path})),
            Harness::Opencode => ModelAnswer::call("read", json!({"filePath": path})),
            Harness::Pi(_) | Harness::OpenClaw(_) => {
                ModelAnswer::call("read", json!({"path": path}))
            }
            Harness::Copilot => ModelAnswer::call("view", json!({"path": path})),
            Harness::Cline(_) => {
                ModelAnswer::call("read_files", json!({"files": [{"path": path}]}))
            }
            Harness::Hermes(_) => ModelAnswer::call("read_file", json!({"path": path})),
        }
    }

    /// Writes the harness's own settings, as a user with a gateway at `url` has them.
    pub fn use_gateway(self, stage: &Stage, url: &str) {
        match self {
            Harness::Claude => stage.write(
                ".claude/settings.json",
                json!({"env": {"ANTHROPIC_BASE_URL": url}}),
            ),
            Harness::Codex => stage.write(
                ".codex/config.toml",
                format!("openai_base_url = '{url}/v1'"),
            ),
            Harness::Gemini => {
                stage.write(".gemini/.env", format!("GOOGLE_GEMINI_BASE_URL={url}"));
                stage.write(
                    ".gemini/settings.json",
                    json!({"security": {"auth": {"selectedType": "gemini-api-key"}}}),
                );
            }
            Harness::Opencode | Harness::Opencode2(_) => {
                let options = json!({"options": {"baseURL": format!("{url}/v1")}});
                stage.write(
                    ".config/opencode/opencode.json",
                    json!({"provider": {"anthropic": options}}),
                );
                if matches!(self, Harness::Opencode2(_)) {
                    // Outside `longhaul run` it starts a service, whose usual port another test may hold.
                    let port = longhaul_tests::lasting_port().to_string();
                    stage
                        .execute(&["opencode2", "service", "set", "port", &port])
                        .success();
                }
            }
            Harness::Pi(_) => stage.write(
                ".pi/agent/models.json",
                json!({"providers": {"anthropic": {"baseUrl": url}}}),
            ),
            _ => unimplemented!("no test gives {self:?} a gateway"),
        }
    }
}

fn provider(name: &str) -> &str {
    name.split_once('/').unwrap().0
}

fn model(name: &str) -> &str {
    name.split_once('/').unwrap().1
}

/// One ignored test for each harness, in a module named after the function that it calls.
macro_rules! for_each_harness {
    ($check:ident) => {
        mod $check {
            use crate::harness::{Harness, PI, for_each_harness};
            for_each_harness!($check: claude Harness::Claude, codex Harness::Codex, gemini Harness::Gemini);
            for_each_harness!($check: opencode Harness::Opencode, pi PI);
        }
    };
    ($check:ident: $($name:ident $harness:expr),*) => {$(
        #[test]
        #[ignore = "needs the harnesses"]
        fn $name() {
            super::$check($harness);
        }
    )*};
}
pub(crate) use for_each_harness;
