//! An organisation's policy for Claude Code. Behind any base URL, Claude Code neither fetches nor applies the settings
//! that an admin keeps on Anthropic's servers, so where there may be some we leave it unrouted.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::HARNESS;
use super::launch::{BASE_URL, DEFAULT_URL, is_on_a_cloud};
use crate::launch::{PolicyCheck, RoutingObstacle};
use crate::{Environment, read_json};

const REMEDY: &str =
    "An admin can deliver the policy as managed-settings.json instead, which holds behind any URL";

/// What `claude auth status` says.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AuthStatus {
    subscription_type: Option<String>,
    org_id: Option<String>,
    org_name: Option<String>,
}

/// `program` is Claude Code's. A login that could get a policy is put to the user, once.
pub fn obstacle(inquiry: &PolicyCheck, program: &str) -> anyhow::Result<Option<RoutingObstacle>> {
    let obstacle = |reason| RoutingObstacle {
        harness: HARNESS.title,
        reason,
        variable: BASE_URL,
        default_url: DEFAULT_URL,
    };
    Ok(reason(inquiry, program)?.map(obstacle))
}

fn reason(
    PolicyCheck {
        environment,
        answers,
        ..
    }: &PolicyCheck,
    program: &str,
) -> anyhow::Result<Option<String>> {
    if is_on_a_cloud(environment) {
        return Ok(None);
    }
    if let Some(file) = cached(environment) {
        return Ok(Some(format!(
            "your organisation has server-managed settings ({}), which Claude Code ignores behind any proxy. {REMEDY}",
            file.display()
        )));
    }
    let Some(login) = organisations_login(program) else {
        return Ok(None);
    };
    let name = login.org_name.unwrap_or_else(|| "your organisation".into());
    let question = format!(
        "You are logged in to {}, on a Team or Enterprise plan. Behind longhaul, Claude Code does not\n\
         fetch the settings that its admins manage on the server, so their rules, now or later, would not apply.\n\
         None are cached here. Answer yes only if your admin agrees. Send Claude Code through longhaul?",
        name.escape_debug()
    );
    let risk = format!(
        "behind any proxy, Claude Code does not fetch the server-managed settings that {name} may have"
    );
    Ok(
        match answers.for_organisation(&login.org_id.unwrap_or_default(), &question)? {
            Some(true) => None,
            Some(false) => Some(format!(
                "{risk}, and you answered no. {REMEDY}. To be asked again, delete {}",
                answers.file().display()
            )),
            None => Some(format!(
                "{risk}. {REMEDY}. To be asked whether to go on anyway, use `longhaul run claude` on a terminal"
            )),
        },
    )
}

/// Claude Code's copy of the server-managed settings, if it holds any. One that cannot be read may.
pub fn cached(environment: &Environment) -> Option<PathBuf> {
    let file = environment
        .user_folder("CLAUDE_CONFIG_DIR", ".claude")
        .join("remote-settings.json");
    let is_empty =
        read_json::<BTreeMap<String, IgnoredAny>>(&file).is_ok_and(|settings| settings.is_empty());
    (!is_empty).then_some(file)
}

/// Asks Claude Code, since the login may be in the system's keyring.
fn organisations_login(program: &str) -> Option<AuthStatus> {
    let status = Command::new(program)
        .args(["auth", "status"])
        .stdin(Stdio::null())
        .output()
        .ok()?;
    let login: AuthStatus = serde_json::from_slice(&status.stdout).ok()?;
    matches!(
        login.subscription_type.as_deref(),
        Some("team" | "enterprise")
    )
    .then_some(login)
}

/// Whether another program's arguments name Claude Code, as in `npx @anthropic-ai/claude-code`.
pub fn is_named_in<'a>(command: impl Iterator<Item = &'a str>) -> bool {
    let is_claude = |word: &str| {
        let name = word
            .rsplit('/')
            .next()
            .and_then(|name| name.split('@').next());
        matches!(name, Some("claude" | "claude.exe" | "claude-code"))
    };
    command
        .flat_map(|part| part.split(|c: char| c.is_whitespace() || ";&|('\"".contains(c)))
        .any(is_claude)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claude_is_found_behind_a_launcher_but_not_in_a_models_name() {
        let cases: [(&[&str], _); 4] = [
            (&["/opt/claude.exe", "-c"], true),
            (&["npx", "@anthropic-ai/claude-code@latest"], true),
            (&["sh", "-c", "cd app&&claude -p hi"], true),
            (
                &[
                    "python",
                    "/home/claude/agent.py",
                    "--model",
                    "claude-opus-4-6",
                ],
                false,
            ),
        ];
        for (command, expected) in cases {
            assert_eq!(
                is_named_in(command.iter().copied()),
                expected,
                "{command:?}"
            );
        }
    }
}
