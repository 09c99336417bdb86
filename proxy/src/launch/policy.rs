//! An organisation's policy for Claude Code. Behind any base URL, Claude Code neither fetches nor applies the settings
//! that an admin keeps on Anthropic's servers, so where there may be some we leave it unrouted.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use longhaul_config::Config;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::claude::{self, BASE_URL, DEFAULT_URL};
use super::setup::{Environment, read_json};
use super::{Harness, consent};
use crate::upstream::runs::Runs;

const MANAGED_FOLDERS: [&str; 2] = ["/etc/claude-code", "/Library/Application Support/ClaudeCode"];
const REMEDY: &str = "An admin can deliver the policy as managed-settings.json instead, which holds behind any URL";

/// Why Claude Code must not be pointed at the proxy.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error(
        "your organisation has server-managed settings ({}), which Claude Code ignores behind any proxy. {REMEDY}",
        .0.display()
    )]
    Policy(PathBuf),
    #[error("{}. {REMEDY}. To be asked whether to go on anyway, use `longhaul run claude` on a terminal", risk(.0))]
    Unasked(String),
    #[error("{}, and you answered no. {REMEDY}. To be asked again, delete {}", risk(.0), .1.display())]
    Declined(String, PathBuf),
}

fn risk(organisation: &str) -> String {
    format!("behind any proxy, Claude Code does not fetch the server-managed settings that {organisation} may have")
}

/// What `claude auth status` says.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Login {
    subscription_type: Option<String>,
    org_id: Option<String>,
    org_name: Option<String>,
}

/// `program` is Claude Code's. With `may_ask`, a login that could get a policy is put to the user, once.
pub fn obstacle(
    config: &Config,
    environment: &Environment,
    program: &str,
    may_ask: bool,
) -> anyhow::Result<Option<Obstacle>> {
    if claude::is_on_a_cloud(environment) {
        return Ok(None);
    }
    if let Some(file) = cached(environment) {
        return Ok(Some(Obstacle::Policy(file)));
    }
    let Some(login) = organisations_login(program) else { return Ok(None) };
    let name = login.org_name.unwrap_or_else(|| "your organisation".into());
    let question = format!(
        "You are logged in to {}, on a Team or Enterprise plan. Behind longhaul, Claude Code does not\n\
         fetch the settings that its admins manage on the server, so their rules, now or later, would not apply.\n\
         None are cached here. Answer yes only if your admin agrees. Send Claude Code through longhaul?",
        name.escape_debug()
    );
    let answer =
        consent::for_organisation(config, &login.org_id.unwrap_or_default(), may_ask.then_some(question.as_str()))?;
    Ok(match answer {
        Some(true) => None,
        Some(false) => Some(Obstacle::Declined(name, consent::file(config))),
        None => Some(Obstacle::Unasked(name)),
    })
}

/// Claude Code's copy of the server-managed settings, if it holds any. One that cannot be read may.
pub fn cached(environment: &Environment) -> Option<PathBuf> {
    let file = environment.user_folder("CLAUDE_CONFIG_DIR", ".claude").join("remote-settings.json");
    let is_empty = read_json::<BTreeMap<String, IgnoredAny>>(&file).is_ok_and(|settings| settings.is_empty());
    (!is_empty).then_some(file)
}

/// Asks Claude Code, since the login may be in the system's keyring.
fn organisations_login(program: &str) -> Option<Login> {
    let status = Command::new(program).args(["auth", "status"]).stdin(Stdio::null()).output().ok()?;
    let login: Login = serde_json::from_slice(&status.stdout).ok()?;
    matches!(login.subscription_type.as_deref(), Some("team" | "enterprise")).then_some(login)
}

/// Claude Code's program, if the command is that or names it, as `npx @anthropic-ai/claude-code` does.
pub fn claude_in(command: &[String]) -> Option<&str> {
    let program = command.first()?;
    let is_claude = |word: &str| {
        let name = word.rsplit('/').next().and_then(|name| name.split('@').next());
        matches!(name, Some("claude" | "claude.exe" | "claude-code"))
    };
    let mut words = command.iter().flat_map(|part| part.split(|c: char| c.is_whitespace() || ";&|('\"".contains(c)));
    match Harness::of_program(program) {
        Harness::Claude => Some(program),
        Harness::Sdk if words.any(is_claude) => Some(Harness::Claude.program()),
        _ => None,
    }
}

/// The base URL as the user has set it, before any `longhaul env` or enclosing run pointed it at the proxy.
pub fn users_base_url(config: &Config, environment: &Environment) -> Option<String> {
    let url = environment.get(BASE_URL)?;
    match Runs::new(&config.data_dir).destination(url) {
        Some(url) if url == DEFAULT_URL => None,
        Some(gateway) => Some(gateway),
        None => Some(url.to_owned()),
    }
}

/// The files in which an admin sets policy on this machine. Each overrides those before it.
pub(super) fn managed_files() -> Vec<PathBuf> {
    MANAGED_FOLDERS.iter().flat_map(|folder| managed_files_in(Path::new(folder))).collect()
}

fn managed_files_in(folder: &Path) -> Vec<PathBuf> {
    let is_settings = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".json") && !name.starts_with('.') && path.is_file()
    };
    let entries = fs::read_dir(folder.join("managed-settings.d")).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).filter(is_settings).collect();
    files.sort();
    files.insert(0, folder.join("managed-settings.json"));
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drop_ins_follow_the_main_file_in_the_order_of_their_names() {
        let folder = tempfile::tempdir().unwrap();
        let drop_ins = folder.path().join("managed-settings.d");
        fs::create_dir_all(drop_ins.join("folder.json")).unwrap();
        for name in ["20-b.json", ".hidden.json", "10-a.json", "30-c.json.bak"] {
            fs::write(drop_ins.join(name), "{}").unwrap();
        }
        let main = folder.path().join("managed-settings.json");
        assert_eq!(managed_files_in(folder.path()), [main, drop_ins.join("10-a.json"), drop_ins.join("20-b.json")]);
    }

    #[test]
    fn claude_is_found_behind_a_launcher_but_not_in_a_models_name_or_a_prompt() {
        let cases: [(&[&str], _); 6] = [
            (&["/opt/claude", "-c"], Some("/opt/claude")),
            (&["npx", "@anthropic-ai/claude-code@latest"], Some("claude")),
            (&["sh", "-c", "cd app&&claude -p hi"], Some("claude")),
            (&["python", "/home/claude/agent.py", "--model", "claude-opus-4-6"], None),
            (&["codex", "ask claude"], None),
            (&[], None),
        ];
        for (command, expected) in cases {
            let command: Vec<String> = command.iter().map(|word| word.to_string()).collect();
            assert_eq!(claude_in(&command), expected, "{command:?}");
        }
    }
}
