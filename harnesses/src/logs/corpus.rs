//! The neutral format: a line about the session, then one message a line.

use longhaul_providers::Seconds;
use serde::Deserialize;

use super::builder::{LogBuilder, LoggedReply};
use super::content::{LoggedContent, Tokens};
use super::{Billed, FormatHints, LogReader, LogRecord, ToolCall};
use crate::Harness;

/// As seconds this would lie thousands of years ahead, so it is what JavaScript's `Date.now()` gives.
const LEAST_MILLISECONDS: f64 = 1e11;

#[derive(Default, Deserialize)]
#[serde(default)]
struct NeutralRecord {
    role: Option<NeutralRole>,
    harness: Option<String>,
    model: Option<String>,
    title: Option<String>,
    project: Option<String>,
    session: Option<String>,
    at: Option<Seconds>,
    id: String,
    #[serde(alias = "content")]
    text: LoggedContent,
    thinking: Option<String>,
    is_error: Option<bool>,
    tool_calls: Option<Vec<ToolCall>>,
    usage: Option<Tokens>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum NeutralRole {
    User,
    Assistant,
    Tool,
    System,
}

pub fn reader(told: &FormatHints) -> Option<Box<dyn LogReader>> {
    if told.kind().is_none() && told.has("role") {
        Some(Box::<NeutralReader>::default())
    } else {
        None
    }
}

#[derive(Default)]
struct NeutralReader {
    model: String,
}

impl LogReader for NeutralReader {
    fn read(&mut self, record: LogRecord, builder: &mut LogBuilder) {
        let log = &mut builder.log;
        let Some(line) = log.flaws.read::<NeutralRecord>(record) else {
            return;
        };
        builder.title = line.title.or(builder.title.take());
        log.project = line.project.or(log.project.take());
        log.session = line.session.or(log.session.take());
        if let Some(name) = &line.harness {
            log.harness = Harness::named(name).as_log_author();
        }
        if let Some(model) = line.model {
            self.model = model;
        }
        let text = line.text.into_text(&mut log.flaws);
        builder.at(line.at.map(|at| {
            if at >= LEAST_MILLISECONDS {
                at / 1e3
            } else {
                at
            }
        }));
        match line.role {
            Some(NeutralRole::User) => builder.user(text),
            Some(NeutralRole::Tool) => {
                builder.output(line.id, text, line.is_error.unwrap_or(false))
            }
            Some(NeutralRole::Assistant) => {
                let thinking = line.thinking.unwrap_or_default();
                let calls = line.tool_calls.unwrap_or_default();
                builder.reply(
                    &self.model,
                    LoggedReply {
                        id: None,
                        text,
                        thinking,
                        calls,
                        billed: Billed::of(line.usage),
                    },
                );
            }
            Some(NeutralRole::System) | None => {}
        }
    }
}
