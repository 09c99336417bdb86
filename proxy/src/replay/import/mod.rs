//! Reads logs into transcripts. Each format has a file here. What is damaged is skipped, counted and named.

mod builder;
mod claude;
mod codex;
mod content;
mod corpus;
mod gemini;
mod opencode;
mod pi;
mod records;
mod sources;
mod tree;

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Transcript;
use records::{Flaws, Record};
pub use sources::{Skipped, Source, Sources, usual_places};

/// A transcript, and what else its log tells.
#[derive(Clone, Debug, Default)]
pub(crate) struct Log {
    pub transcript: Transcript,
    /// The harness's own, or the user's first words.
    pub title: Option<String>,
    /// The working directory.
    pub project: Option<String>,
    /// The model of each reply, by its index among the events.
    pub models: HashMap<usize, String>,
    /// The first few things that could not be read, each with its line and its field.
    pub flaws: Vec<String>,
}

/// The fields that tell the formats apart.
#[derive(Deserialize)]
struct Telltale {
    #[serde(rename = "type")]
    kind: Option<String>,
    role: Option<IgnoredAny>,
    message: Option<IgnoredAny>,
    payload: Option<IgnoredAny>,
    parts: Option<IgnoredAny>,
    info: Option<IgnoredAny>,
    #[serde(rename = "$set")]
    update: Option<IgnoredAny>,
}

type Reader = fn(&[Record]) -> Log;

impl Telltale {
    fn reader(&self) -> Option<Reader> {
        match self.kind.as_deref() {
            None if self.parts.is_some() && self.info.is_some() => Some(opencode::read_export),
            None if self.parts.is_some() || self.update.is_some() => Some(gemini::read),
            None if self.role.is_some() => Some(corpus::read),
            Some("gemini") => Some(gemini::read),
            Some("user" | "assistant") if self.message.is_some() => Some(claude::read),
            Some("session_meta" | "response_item") if self.payload.is_some() => Some(codex::read),
            Some("message") if self.message.is_some() => Some(pi::read),
            Some("message") if self.role.is_some() => Some(codex::read),
            Some("function_call" | "local_shell_call") => Some(codex::read),
            _ => None,
        }
    }
}

/// Reads a log of any known format, which its content tells.
pub fn parse(bytes: &[u8]) -> Option<Transcript> {
    read(bytes).map(|log| log.transcript)
}

fn read(bytes: &[u8]) -> Option<Log> {
    let text = String::from_utf8_lossy(bytes);
    let read = |records: Vec<Record>| {
        let reader = records.iter().find_map(|record| serde_json::from_str::<Telltale>(record.json).ok()?.reader())?;
        Some(reader(&records))
    };
    let lines = records::lines(&text);
    // A line of an indented document may look like a record by itself.
    let is_document = lines.iter().take(2).any(|record| matches!(record.json.trim(), "{" | "["));
    if is_document { None } else { read(lines) }.or_else(|| read(records::document(&text)))
}
