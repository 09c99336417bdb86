//! How a person goes back to a conversation.

use longhaul_strategies::Harness;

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
