//! What a call pays for besides tokens of text: a provider's own tools, and tokens of images and sound.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::json::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fee {
    WebSearch,
    FileSearch,
    /// Work whose bill the reply does not show: a container that is paid by the hour, or a response in the background.
    Unshown,
    /// Tokens that the usage counts too, and whose price may differ from that of text.
    ImageInput,
    AudioInput,
    ImageOutput,
    AudioOutput,
}

impl Fee {
    pub fn is_tool(self) -> bool {
        matches!(self, Fee::WebSearch | Fee::FileSearch | Fee::Unshown)
    }

    pub fn is_output(self) -> bool {
        matches!(self, Fee::ImageOutput | Fee::AudioOutput)
    }
}

const OPENAI_DETAILS: [(&str, &str, Fee); 8] = [
    ("input_tokens_details", "image_tokens", Fee::ImageInput),
    ("input_token_details", "audio_tokens", Fee::AudioInput),
    ("input_tokens_details", "audio_tokens", Fee::AudioInput),
    ("prompt_tokens_details", "audio_tokens", Fee::AudioInput),
    ("output_tokens_details", "image_tokens", Fee::ImageOutput),
    ("output_tokens_details", "audio_tokens", Fee::AudioOutput),
    (
        "completion_tokens_details",
        "image_tokens",
        Fee::ImageOutput,
    ),
    (
        "completion_tokens_details",
        "audio_tokens",
        Fee::AudioOutput,
    ),
];

const GEMINI_DETAILS: [(&str, &str, Fee); 4] = [
    ("promptTokensDetails", "IMAGE", Fee::ImageInput),
    ("promptTokensDetails", "AUDIO", Fee::AudioInput),
    ("candidatesTokensDetails", "IMAGE", Fee::ImageOutput),
    ("candidatesTokensDetails", "AUDIO", Fee::AudioOutput),
];

/// How many of each a call has used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fees(BTreeMap<Fee, u64>);

impl Fees {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn counts(&self) -> impl Iterator<Item = (Fee, u64)> {
        self.0.iter().map(|(fee, count)| (*fee, *count))
    }

    /// A stream's counts are cumulative, so the highest stands.
    pub fn raise(&mut self, fee: Fee, count: u64) {
        if count > 0 {
            let known = self.0.entry(fee).or_default();
            *known = count.max(*known);
        }
    }

    /// From a usage object of any API.
    pub(crate) fn read_usage(&mut self, usage: Node) {
        let tools = usage.get("server_tool_use");
        for (name, _) in tools.into_iter().flat_map(Node::members) {
            let name = String::from_utf8_lossy(name);
            let fee = match &*name {
                "web_search_requests" => Fee::WebSearch,
                "web_fetch_requests" | "tool_search_requests" => continue,
                _ => Fee::Unshown,
            };
            self.raise(fee, tools.and_then(|tools| tools.count(&name)).unwrap_or(0));
        }
        for (details, name, fee) in OPENAI_DETAILS {
            self.raise(
                fee,
                usage
                    .get(details)
                    .and_then(|details| details.count(name))
                    .unwrap_or(0),
            );
        }
        for (details, modality, fee) in GEMINI_DETAILS {
            let rows = usage.get(details).into_iter().flat_map(Node::elements);
            let counts = rows
                .filter(|row| row.word("modality") == modality)
                .filter_map(|row| row.count("tokenCount"));
            self.raise(fee, counts.sum());
        }
    }

    /// From an item of a Responses reply, which must be read only once.
    pub(crate) fn read_item(&mut self, item: Node) {
        let is_in_container = || item.path(&["environment", "container_id"]).is_some();
        let only_opens_a_page = || {
            item.path(&["action", "type"])
                .is_some_and(|kind| kind.text_or_raw() != "search")
        };
        let fee = match &*item.word("type") {
            "web_search_call" if !only_opens_a_page() => Fee::WebSearch,
            "file_search_call" => Fee::FileSearch,
            "code_interpreter_call" | "image_generation_call" => Fee::Unshown,
            "shell_call" if is_in_container() => Fee::Unshown,
            _ => return,
        };
        *self.0.entry(fee).or_default() += 1;
    }
}
