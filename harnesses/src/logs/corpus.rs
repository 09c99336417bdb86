//! The neutral format: a line about the session, then one message a line.

use longhaul_providers::Seconds;
use serde::Deserialize;

use super::builder::{Builder, Reply};
use super::content::{Content, Tokens};
use super::{Billed, Reader, Record, Telltale, ToolCall};
use crate::Harness;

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
    session: Option<String>,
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

pub fn reader(told: &Telltale) -> Option<Box<dyn Reader>> {
    if told.kind().is_none() && told.has("role") { Some(Box::<Neutral>::default()) } else { None }
}

#[derive(Default)]
struct Neutral {
    model: String,
}

impl Reader for Neutral {
    fn read(&mut self, record: Record, builder: &mut Builder) {
        let log = &mut builder.log;
        let Some(line) = log.flaws.read::<Line>(record) else { return };
        builder.title = line.title.or(builder.title.take());
        log.project = line.project.or(log.project.take());
        log.session = line.session.or(log.session.take());
        log.harness = line.harness.as_deref().map_or(log.harness, Harness::named);
        if let Some(model) = line.model {
            self.model = model;
        }
        let text = line.text.into_text(&mut log.flaws);
        builder.at(line.at.map(|at| if at >= LEAST_MILLISECONDS { at / 1e3 } else { at }));
        match line.role {
            Some(Role::User) => builder.user(text),
            Some(Role::Tool) => builder.output(line.id, text, line.is_error.unwrap_or(false)),
            Some(Role::Assistant) => {
                let (thinking, calls) = (line.thinking.unwrap_or_default(), line.tool_calls.unwrap_or_default());
                builder.reply(&self.model, Reply { id: None, text, thinking, calls, billed: Billed::of(line.usage) });
            }
            Some(Role::System) | None => {}
        }
    }
}
