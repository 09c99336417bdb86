//! Reads logs into transcripts. Each format has a file here. A damaged line is skipped and counted.

mod builder;
mod claude;
mod codex;
mod content;
mod corpus;
mod opencode;
mod pi;
mod sources;
mod tree;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::Transcript;
pub use sources::{Skipped, Source, Sources, usual_places};

/// The fields that tell the formats apart.
#[derive(Deserialize)]
struct Telltale {
    #[serde(rename = "type")]
    kind: Option<String>,
    role: Option<IgnoredAny>,
    uuid: Option<IgnoredAny>,
    message: Option<IgnoredAny>,
    payload: Option<IgnoredAny>,
}

impl Telltale {
    fn reader(&self) -> Option<fn(&str) -> Transcript> {
        match self.kind.as_deref() {
            None if self.role.is_some() => Some(corpus::read),
            Some("user" | "assistant") if self.uuid.is_some() => Some(claude::read),
            Some("session_meta" | "response_item") if self.payload.is_some() => Some(codex::read),
            Some("message") if self.message.is_some() => Some(pi::read),
            _ => None,
        }
    }
}

/// Reads a log of any known format, which its content tells.
pub fn parse(bytes: &[u8]) -> Option<Transcript> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}');
    let reader = text.lines().find_map(|line| serde_json::from_str::<Telltale>(line).ok()?.reader());
    reader.map(|read| read(text)).or_else(|| opencode::read_export(text))
}

/// The lines that have the expected shape, and the number of those that do not.
fn json_lines<T: DeserializeOwned>(text: &str) -> (Vec<T>, usize) {
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let sound: Vec<T> = lines.clone().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let damaged = lines.count() - sound.len();
    (sound, damaged)
}
