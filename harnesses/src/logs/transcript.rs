//! A recorded conversation, whichever harness logged it.

pub use longhaul_providers::compose::ToolCall;
use longhaul_providers::{Api, Role, Seconds, Usage, compose};

use super::LogAuthor;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LogTranscript {
    pub name: String,
    pub harness: LogAuthor,
    /// The one that made the most replies. Empty if the log names none.
    pub model: String,
    /// One line of work from start to end, without the harness's own summaries: the replay makes those where they fall due.
    pub events: Vec<(Seconds, LogEvent)>,
    /// The index of the last reply that a fork copied from another log, or zero. Only later calls are played.
    pub inherited: usize,
    pub damaged_lines: usize,
}

impl LogTranscript {
    /// The logged usage of each call that is played.
    pub fn steps(&self) -> impl Iterator<Item = Option<Usage>> {
        self.events
            .iter()
            .skip(self.inherited + 1)
            .filter_map(|(_, event)| match event {
                LogEvent::Assistant { usage, .. } => Some(*usage),
                LogEvent::User(_) | LogEvent::Output { .. } => None,
            })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum LogEvent {
    User(String),
    Assistant {
        text: String,
        thinking: String,
        calls: Vec<ToolCall>,
        /// What the provider reported.
        usage: Option<Usage>,
    },
    Output {
        id: String,
        text: String,
        is_error: bool,
    },
}

impl LogEvent {
    /// Its messages on this API with commas between them, and their number.
    pub fn to_json(&self, api: Api) -> (String, usize) {
        let messages = match self {
            LogEvent::User(text) => vec![compose::string_message(api, Role::User, text)],
            LogEvent::Assistant {
                text,
                thinking,
                calls,
                ..
            } => compose::assistant_turn(api, text, thinking, calls),
            LogEvent::Output { id, text, is_error } => {
                vec![compose::tool_result(api, id, text, *is_error)]
            }
        };
        let messages: Vec<String> = messages.iter().map(ToString::to_string).collect();
        (messages.join(","), messages.len())
    }
}
