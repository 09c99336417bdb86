//! How a person goes back to a conversation.

use longhaul_harnesses::Harness;
use longhaul_store::ConversationId;
use longhaul_strategies::words::shell_word;

use super::short;

/// The command that resumes a session. If the session's id is unknown, the command has the harness list its sessions.
pub fn resume_command(
    harness: &str,
    session: Option<&str>,
    folder: Option<&str>,
) -> Option<String> {
    let session = session.filter(|id| !id.starts_with('-')).map(shell_word);
    let harness = Harness::named(harness);
    let command = match (harness.resume, session) {
        (Some(resume), Some(id)) => format!("{resume} {id}"),
        _ => harness.list_sessions?.to_owned(),
    };
    let enter = folder
        .map(|folder| format!("cd {} && ", shell_word(folder)))
        .unwrap_or_default();
    Some(format!("{enter}longhaul run {command}"))
}

/// The command that continues a conversation on a machine that lacks the harness's own record of the session.
pub fn carry_on_command(harness: &str, id: ConversationId) -> Option<String> {
    let harness = Harness::named(harness);
    harness
        .is_known()
        .then(|| format!("longhaul run --from {} {}", short(id), harness.program))
}
