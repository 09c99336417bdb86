//! The file from which a new session carries on, for a harness that cannot be made to compact.

use std::path::{Path, PathBuf};

use anyhow::Context;
use longhaul_config::Config;
use longhaul_store::{ConversationId, Tenant};
use longhaul_strategies::Harness;

use super::Subject;
use super::briefing::{briefing, whole_history};
use crate::cli::output::print;
use crate::reports::context::{Laid, call_at, rebuild};
use crate::reports::memory::Memory;
use crate::upstream::runs::write_private;

impl Subject {
    pub(super) fn hand_over(&self, harness: Harness) -> anyhow::Result<()> {
        let folder = self.config.data_dir.join(super::HAND_OVER_FOLDER);
        let note = write_hand_over(&self.config, &self.tenant, self.conversation.id, &folder, false)?;
        Ok(print(format!(
            "Wrote {}\nTo go on without longhaul, start a new session in the project's folder, with that file as its \
             first message:\n\n  {}\n\nThe old session still needs longhaul. Before you delete the data folder, run \
             `longhaul uninstall`.",
            note.display(),
            start_command(harness, &note),
        ))?)
    }
}

/// Gives the file to start from. One that `stands_alone` has copies of the spill files beside it, and names those.
pub(super) fn write_hand_over(
    config: &Config,
    tenant: &Tenant,
    id: ConversationId,
    folder: &Path,
    stands_alone: bool,
) -> anyhow::Result<PathBuf> {
    let call = call_at(tenant, id, None)?;
    let rebuilt = rebuild(tenant, &call)?;
    let laid = Laid::out(&call, &rebuilt);
    let memory = Memory::of(tenant, &call, &laid)?;
    let [note, record] = ["md", "history.txt"].map(|ending| folder.join(format!("{id}.{ending}")));
    let texts = [(note.clone(), briefing(&memory, &record)), (record, whole_history(&laid, &memory))];
    let mut files = Vec::from(texts.map(|(path, text)| (path, text.replace('\0', "").into_bytes())));
    if stands_alone {
        let (spill, copies) = (config.spill_folder(), folder.join("files"));
        for path in rebuilt.view.files() {
            let copy = path.strip_prefix(&spill).ok().map(|inner| copies.join(inner));
            files.extend(copy.zip(tenant.file(path)?.map(Vec::from)));
        }
        for (_, content) in &mut files {
            if let Ok(text) = str::from_utf8(content) {
                *content = moved(text, &spill, &copies).into_bytes();
            }
        }
    }
    for (path, content) in files {
        write_private(&path, &content).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(note)
}

/// `text` with the paths under one folder under another. A folder whose name only starts alike stays as it is.
pub(super) fn moved(text: &str, from: &Path, to: &Path) -> String {
    text.replace(&*from.join("").to_string_lossy(), &to.join("").to_string_lossy())
}

/// Starts a new session with the file as its first message.
pub(super) fn start_command(harness: Harness, note: &Path) -> String {
    let start = match harness {
        Harness::Codex => "codex",
        Harness::GeminiCli => "gemini -i",
        Harness::ClaudeCode => "claude",
        Harness::Pi => "pi",
        Harness::Opencode => "opencode --prompt",
        Harness::Unknown => "YOUR-AGENT",
    };
    format!("{start} \"$(cat '{}')\"", note.to_string_lossy().replace('\'', r"'\''"))
}
