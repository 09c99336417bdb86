//! A step that the recorded agent did not take, but that a replayed one needs because its prompt lacks something.

use longhaul_harnesses::logs::{LogEvent, ToolCall};
use longhaul_providers::{Seconds, hash};
use longhaul_strategies::View;
use longhaul_strategies::words::{head, tail};
use serde_json::json;

use super::quotes::{Quote, text_of};

/// How much the agent gets when it reads an output again.
const REREAD_BYTES: usize = 12_000;
/// What the model spends on a step that only reads.
pub const READING_TOKENS: u64 = 60;

pub struct ExtraRead {
    pub path: String,
    pub text: String,
    /// It fetches what the recorded step quoted. Otherwise it is a look-up.
    pub is_reread: bool,
}

impl ExtraRead {
    /// Reads around a quote, in the file that the view names for its output, or elsewhere if it names none.
    pub fn of_quote(quote: &Quote, events: &[(Seconds, LogEvent)], view: &View) -> ExtraRead {
        let text = text_of(&events[quote.source].1);
        let content = hash(text);
        let edit = view.edits.values().find(|edit| edit.hash == content);
        let file = edit.and_then(|edit| edit.file.as_ref());
        let (before, after) = text.split_at(text.find(&quote.line).unwrap_or(0));
        let before = tail(before, REREAD_BYTES / 2);
        ExtraRead {
            path: file.map_or("elsewhere".to_owned(), |path| path.display().to_string()),
            text: [before, head(after, REREAD_BYTES - before.len())].concat(),
            is_reread: true,
        }
    }

    /// The model's call, which gets this id, and its result.
    pub fn into_events(self, id: String) -> [LogEvent; 2] {
        let call = ToolCall {
            id: id.clone(),
            name: "read".to_owned(),
            arguments: json!({"path": self.path}),
        };
        let reply = LogEvent::Assistant {
            text: String::new(),
            thinking: String::new(),
            calls: vec![call],
            usage: None,
        };
        let output = LogEvent::Output {
            id,
            text: self.text,
            is_error: false,
        };
        [reply, output]
    }
}
