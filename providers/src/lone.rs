//! Messages apart from any request, as the store keeps them.

use serde_json::json;

use crate::{Api, Endpoint, NoMemo, Prompt, Section, Unreadable, formats};

impl Prompt {
    /// A prompt that holds one message of a history and nothing else.
    pub fn of_message(api: Api, message: &[u8]) -> Result<Prompt, Unreadable> {
        let start = format!("{{\"{}\":[", formats::of(api).history_key);
        Prompt::read(&Endpoint::generate(api, ""), [start.as_bytes(), message, b"]}"].concat().into(), &NoMemo)
    }

    /// This prompt with one more message. `None` if its history is no list of messages.
    pub fn followed_by(&self, message: &[u8]) -> Option<Prompt> {
        let last = self.entries.iter().rfind(|entry| entry.section == Section::History)?;
        let (start, end) = self.body.split_at(last.span.end);
        Prompt::read(&Endpoint::generate(self.api, &self.model), [start, b",", message, end].concat().into(), &NoMemo)
            .ok()
    }
}

impl Api {
    /// The message in which a client would send back a reply that says `text`.
    pub fn reply_message(self, text: &str) -> String {
        match self {
            Api::Chat => json!({"role": "assistant", "content": text}),
            Api::Anthropic => json!({"role": "assistant", "content": [{"type": "text", "text": text}]}),
            Api::Responses => {
                json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
            }
            Api::Gemini => json!({"role": "model", "parts": [{"text": text}]}),
        }
        .to_string()
    }
}
