//! Where the logs are: files, folders, and the places in which the harnesses keep them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::Serialize;

use super::{Log, gemini, opencode};
use crate::launch::Environment;
use crate::replay::Transcript;

/// The files that are read in a folder, besides opencode's database.
const ENDINGS: [&str; 6] = [".jsonl", ".jsonl.gz", ".jsonl.zst", ".json", ".json.gz", ".json.zst"];

/// One conversation's log.
pub struct Source {
    path: PathBuf,
    /// Within opencode's database.
    session: Option<String>,
    /// The user named this very file, so its being no log is worth a word.
    pub is_named: bool,
}

#[derive(Serialize)]
pub struct Skipped {
    pub name: String,
    pub why: String,
}

#[derive(Default)]
pub struct Sources {
    pub found: Vec<Source>,
    pub skipped: Vec<Skipped>,
}

pub fn usual_places(environment: &Environment) -> Vec<PathBuf> {
    let folder = |variable, default| environment.user_folder(variable, default);
    let pi = environment.get("PI_CODING_AGENT_SESSION_DIR").map(PathBuf::from);
    vec![
        folder("CLAUDE_CONFIG_DIR", ".claude").join("projects"),
        folder("CODEX_HOME", ".codex").join("sessions"),
        folder("CODEX_HOME", ".codex").join("archived_sessions"),
        folder("GEMINI_CLI_HOME", "").join(".gemini/tmp"),
        folder("XDG_DATA_HOME", ".local/share").join("opencode/opencode.db"),
        folder("XDG_DATA_HOME", ".local/share").join("opencode/storage/message"),
        pi.unwrap_or_else(|| folder("PI_CODING_AGENT_DIR", ".pi/agent").join("sessions")),
    ]
}

impl Sources {
    /// Fails only for a path that is not there.
    pub fn at(paths: &[PathBuf]) -> anyhow::Result<Sources> {
        let mut sources = Sources::default();
        for path in paths {
            let metadata = fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
            if metadata.is_dir() { sources.add_folder(path) } else { sources.add_file(path.clone(), true) }
        }
        Ok(sources)
    }

    /// Does not follow links to folders, which may form a loop.
    fn add_folder(&mut self, folder: &Path) {
        if opencode::is_session_folder(folder) {
            return self.found.push(Source { path: folder.to_owned(), session: None, is_named: false });
        }
        let mut entries = match fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Ok(entries) => entries,
            Err(error) => return self.skip(folder, error),
        };
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            // Gemini CLI's checkpoints repeat its chats, without usage.
            let is_copy = name.starts_with("checkpoint") && folder.join("chats").is_dir();
            let may_be_log = !is_copy && ENDINGS.iter().any(|ending| name.ends_with(ending))
                || name.starts_with("opencode") && name.ends_with(".db");
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.add_folder(&path);
            } else if may_be_log && path.is_file() {
                self.add_file(path, false);
            }
        }
    }

    fn add_file(&mut self, path: PathBuf, is_named: bool) {
        if path.extension().is_none_or(|extension| extension != "db") {
            return self.found.push(Source { path, session: None, is_named });
        }
        match opencode::sessions(&path) {
            Ok(sessions) => {
                let source = |session| Source { path: path.clone(), session: Some(session), is_named: false };
                self.found.extend(sessions.into_iter().map(source));
            }
            Err(error) => self.skip(&path, format!("cannot read it as opencode's database: {error}")),
        }
    }

    fn skip(&mut self, path: &Path, why: impl ToString) {
        self.skipped.push(Skipped { name: path.display().to_string(), why: why.to_string() });
    }
}

impl Source {
    pub fn name(&self) -> String {
        let path = self.path.display();
        self.session.as_ref().map_or(path.to_string(), |session| format!("{path}#{session}"))
    }

    /// A pipe can be read only once.
    pub fn can_be_read_again(&self) -> bool {
        self.path.is_file() || self.path.is_dir()
    }

    /// `None` if it is in no known format.
    pub fn read(&self) -> anyhow::Result<Option<Transcript>> {
        Ok(self.read_log()?.map(|log| log.transcript))
    }

    pub(crate) fn read_log(&self) -> anyhow::Result<Option<Log>> {
        let log = match &self.session {
            Some(session) => Some(opencode::read_session(&self.path, session)?),
            None if self.path.is_dir() => Some(opencode::read_folder(&self.path)?),
            None => super::read(&unpacked(&self.path)?),
        };
        Ok(log.map(|log| Log {
            transcript: Transcript { name: self.name(), ..log.transcript },
            project: log.project.or_else(|| gemini::project_of(&self.path)),
            ..log
        }))
    }
}

/// A packed file that breaks off gives what comes before the break.
fn unpacked(path: &Path) -> anyhow::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let outcome = match path.extension().and_then(|extension| extension.to_str()) {
        Some("gz") => flate2::read::MultiGzDecoder::new(file).read_to_end(&mut bytes).context("cannot unpack it"),
        Some("zst") => zstd::Decoder::new(file)?.read_to_end(&mut bytes).context("cannot unpack it"),
        _ => Ok(file.read_to_end(&mut bytes)?),
    };
    if bytes.is_empty() { outcome.map(|_| bytes) } else { Ok(bytes) }
}
