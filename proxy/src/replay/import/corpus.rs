//! The neutral format: a line about the session, then one message a line.

use longhaul_providers::{Seconds, Usage};
use serde::Deserialize;

use crate::replay::{Event, ToolCall, Transcript};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    role: String,
    model: Option<String>,
    at: Option<Seconds>,
    id: String,
    text: String,
    thinking: Option<String>,
    is_error: bool,
    tool_calls: Vec<Call>,
    usage: Option<Tokens>,
}

#[derive(Deserialize)]
struct Call {
    id: String,
    name: String,
    arguments: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input: u32,
    cache_read: u32,
    cache_write: u32,
    output: u32,
}

pub fn read(text: &str) -> Transcript {
    let mut transcript = Transcript::default();
    for line in text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty()) {
        let Ok(line) = serde_json::from_str::<Line>(line) else {
            transcript.damaged_lines += 1;
            continue;
        };
        let event = match line.role.as_str() {
            "user" => Event::User(line.text),
            "tool" => Event::Output { id: line.id, text: line.text, is_error: line.is_error },
            "assistant" => Event::Assistant {
                text: line.text,
                thinking: line.thinking.unwrap_or_default(),
                calls: line
                    .tool_calls
                    .into_iter()
                    .map(|Call { id, name, arguments }| ToolCall { id, name, arguments })
                    .collect(),
                usage: line.usage.map(|tokens| Usage {
                    input: tokens.input.into(),
                    cache_read: Some(tokens.cache_read.into()),
                    cache_write: tokens.cache_write.into(),
                    cache_write_long: 0,
                    output: tokens.output.into(),
                }),
            },
            _ => {
                transcript.model = line.model.unwrap_or(transcript.model);
                continue;
            }
        };
        transcript.events.push((line.at.unwrap_or(0.0), event));
    }
    transcript
}
