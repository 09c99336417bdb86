//! How a person goes back to a conversation.

use longhaul_store::ConversationId;
use longhaul_strategies::Harness;

use super::short;
use crate::host::shell_word;

/// Where the harness has not told its id for the session, the command has it offer its sessions.
pub fn resume_command(harness: &str, session: Option<&str>, folder: Option<&str>) -> Option<String> {
    let session = session.filter(|id| !id.starts_with('-')).map(shell_word);
    let command = match (Harness::named(harness), session) {
        (Harness::ClaudeCode, Some(id)) => format!("claude --resume {id}"),
        (Harness::ClaudeCode, None) => "claude --resume".into(),
        (Harness::Codex, Some(id)) => format!("codex resume {id}"),
        (Harness::Codex, None) => "codex resume".into(),
        (Harness::Opencode, Some(id)) => format!("opencode --session {id}"),
        (Harness::Opencode, None) => "opencode session list".into(),
        (Harness::Pi, Some(id)) => format!("pi --session {id}"),
        (Harness::Pi, None) => "pi --resume".into(),
        (Harness::GeminiCli, _) => "gemini --list-sessions".into(),
        (Harness::Unknown, _) => return None,
    };
    let enter = folder.map(|folder| format!("cd {} && ", shell_word(folder))).unwrap_or_default();
    Some(format!("{enter}longhaul run {command}"))
}

/// For a machine that lacks the harness's own record of the session.
pub fn carry_on_command(harness: &str, id: ConversationId) -> Option<String> {
    Some(format!("longhaul run --from {} {}", short(id), program(Harness::named(harness))?))
}

fn program(harness: Harness) -> Option<&'static str> {
    Some(match harness {
        Harness::ClaudeCode => "claude",
        Harness::Codex => "codex",
        Harness::GeminiCli => "gemini",
        Harness::Opencode => "opencode",
        Harness::Pi => "pi",
        Harness::Unknown => return None,
    })
}
