//! What is searched: all that one speaker says in one message.

use std::fmt;

use longhaul_providers::{Api, Item, Kind, Prompt, Voice};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::piece::skeleton::string_values;

/// Keys whose values are the wire format's own, not what anyone said.
const UNSAID: [&str; 9] = [
    "type",
    "role",
    "id",
    "call_id",
    "tool_call_id",
    "tool_use_id",
    "ttl",
    "status",
    "media_type",
];
/// A longer text is several passages, since PostgreSQL indexes at most a megabyte at once.
const LONGEST_PASSAGE: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    User,
    Assistant,
    /// The assistant's reasoning, where the provider shows it.
    Thinking,
    /// A call or its result.
    Tool,
    /// Reminders, rules and summaries that the harness sends under the user's or the system's role.
    Harness,
}

stored_by_name!(Speaker);

impl Speaker {
    pub const ALL: [Speaker; 5] = [
        Speaker::User,
        Speaker::Assistant,
        Speaker::Thinking,
        Speaker::Tool,
        Speaker::Harness,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Speaker::User => "user",
            Speaker::Assistant => "assistant",
            Speaker::Thinking => "thinking",
            Speaker::Tool => "tool",
            Speaker::Harness => "harness",
        }
    }
}

impl fmt::Display for Speaker {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

pub(super) struct Passage {
    pub speaker: Speaker,
    pub text: String,
    /// Of its letters and digits, so that a reply is the same passage when the harness sends it back in other blocks.
    pub hash: u64,
    /// The content hash of its first item, by which a history knows it.
    pub item: u64,
    /// False for a user's text that only the messages around it could tell from a result or a skill.
    pub is_speaker_certain: bool,
}

impl Passage {
    /// The passages of one message of a history, in order. A message that cannot be read has none.
    pub fn in_message(api: Api, message: &[u8]) -> Vec<Passage> {
        // A stored message has the separator before it.
        let message = message.trim_ascii_start();
        let Ok(prompt) = Prompt::of_message(api, message.strip_prefix(b",").unwrap_or(message))
        else {
            return Vec::new();
        };
        let mut texts: Vec<(Speaker, u64, String)> = Vec::new();
        for item in prompt.items() {
            let Some((speaker, text)) = said(api, item) else {
                continue;
            };
            match texts.iter_mut().find(|(earlier, ..)| *earlier == speaker) {
                Some((.., all)) => all.extend(["\n", &text]),
                None => texts.push((speaker, item.part.hash, text)),
            }
        }
        let is_plain = !prompt.items().any(may_introduce_other_words);
        let mut passages = Vec::new();
        for (speaker, item, text) in texts {
            passages.extend(parts(text.trim()).map(|text| Passage {
                speaker,
                text: text.to_owned(),
                hash: hash_of_letters(speaker, text),
                item,
                is_speaker_certain: is_plain || speaker != Speaker::User,
            }));
        }
        passages
    }
}

fn hash_of_letters(speaker: Speaker, text: &str) -> u64 {
    let letters: String = speaker
        .name()
        .chars()
        .chain(text.chars().filter(|c| c.is_alphanumeric()))
        .collect();
    xxh3_64(letters.as_bytes())
}

fn may_introduce_other_words(item: Item) -> bool {
    matches!(
        item.voice(),
        Some(Voice::MaybeResult | Voice::ResultHeading | Voice::Command)
    ) || matches!(item.part.kind, Kind::Output(_)) && item.opens_with_any(24, &["Launching skill:"])
}

fn parts(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = text.floor_char_boundary(LONGEST_PASSAGE);
        let space = text[..most]
            .rfind(char::is_whitespace)
            .filter(|space| *space > 0 && most < text.len());
        let part;
        (part, text) = text.split_at(space.unwrap_or(most));
        Some(part).filter(|part| !part.is_empty())
    })
}

fn said(api: Api, item: Item) -> Option<(Speaker, String)> {
    let text = || item.text().into_owned();
    Some(match &item.part.kind {
        Kind::User => match item.voice() {
            Some(Voice::Person | Voice::MaybeResult) => (Speaker::User, text()),
            Some(Voice::Result | Voice::ResultHeading) => (Speaker::Tool, text()),
            _ => (Speaker::Harness, text()),
        },
        Kind::Assistant => (Speaker::Assistant, text()),
        Kind::Thinking => (Speaker::Thinking, text()),
        Kind::Context | Kind::System => (Speaker::Harness, text()),
        Kind::Call(call) => (Speaker::Tool, format!("{}: {}", call.name, values(&text()))),
        Kind::Output(_) if api != Api::Gemini => (Speaker::Tool, text()),
        Kind::Output(_) | Kind::Unknown => (Speaker::Tool, values(&text())),
        Kind::Compaction => (Speaker::Harness, values(&text())),
        _ => return None,
    })
}

/// The strings of a JSON object, without ids and encoded data. Any other text stays as it is.
fn values(text: &str) -> String {
    if !text.starts_with('{') {
        return text.to_owned();
    }
    let is_encoded =
        |text: &String| text.len() > 256 && !text.contains([' ', '\n', '"']) && text.is_ascii();
    let said = string_values(text.as_bytes())
        .filter(|(key, _)| !UNSAID.iter().any(|unsaid| unsaid.as_bytes() == *key));
    let decoded = said.map(|(_, span)| {
        serde_json::from_str(&text[span.clone()]).unwrap_or(text[span].to_owned())
    });
    decoded
        .filter(|value| !is_encoded(value))
        .collect::<Vec<_>>()
        .join("\n")
}
