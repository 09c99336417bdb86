//! The neutral format: a line about the session, then one message a line.

use longhaul_providers::Seconds;
use longhaul_strategies::Harness;
use serde::Deserialize;

use super::builder::{Builder, Reply};
use super::content::{Content, Tokens};
use super::{Log, Record};
use crate::replay::ToolCall;

/// As seconds this would lie thousands of years ahead, so it is what JavaScript's `Date.now()` gives.
const LEAST_MILLISECONDS: f64 = 1e11;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    role: Option<Role>,
    harness: Option<String>,
    model: Option<String>,
    title: Option<String>,
    project: Option<String>,
    at: Option<Seconds>,
    id: String,
    #[serde(alias = "content")]
    text: Content,
    thinking: Option<String>,
    is_error: Option<bool>,
    tool_calls: Option<Vec<ToolCall>>,
    usage: Option<Tokens>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    User,
    Assistant,
    Tool,
    System,
}

pub fn read(records: &[Record]) -> Log {
    let (mut builder, mut harness, mut model) = (Builder::default(), Harness::Unknown, String::new());
    for line in builder.flaws.read_all::<Line>(records) {
        (builder.title, builder.project) = (line.title.or(builder.title), line.project.or(builder.project));
        model = line.model.unwrap_or(model);
        harness = line.harness.as_deref().map_or(harness, Harness::named);
        let text = line.text.into_text();
        builder.at(line.at.map(|at| if at >= LEAST_MILLISECONDS { at / 1e3 } else { at }));
        match line.role {
            Some(Role::User) => builder.user(text),
            Some(Role::Tool) => builder.output(line.id, text, line.is_error.unwrap_or(false)),
            Some(Role::Assistant) => {
                let (thinking, calls) = (line.thinking.unwrap_or_default(), line.tool_calls.unwrap_or_default());
                builder.reply(&model, Reply { text, thinking, calls, usage: line.usage.map(Into::into) });
            }
            Some(Role::System) | None => {}
        }
    }
    builder.finish(harness)
}
