//! A recorded conversation, whichever harness logged it.

use longhaul_providers::{Seconds, Usage};
use longhaul_strategies::Harness;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transcript {
    pub name: String,
    pub harness: Harness,
    pub model: String,
    /// One line of work from start to end, without the harness's own summaries: the replay makes those where they fall due.
    pub events: Vec<(Seconds, Event)>,
    pub damaged_lines: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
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

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: serde_json::Value,
}
