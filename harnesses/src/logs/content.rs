//! A message's content. Claude Code, Codex and pi spell it nearly alike.

use std::fmt;

use longhaul_providers::Usage;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::ToolCall;
use super::builder::LoggedReply;
use super::records::ReadErrors;

pub type LoggedContent = Parts<Block>;

/// A list of parts, one part alone, or a plain text.
pub struct Parts<T>(pub Vec<T>);

impl<T> Default for Parts<T> {
    fn default() -> Self {
        Parts(Vec::new())
    }
}

/// Unlike an untagged enum's, its errors say which part is wrong.
impl<'de, T: Deserialize<'de> + From<String>> Deserialize<'de> for Parts<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Parts::default())
    }
}

impl<'de, T: Deserialize<'de> + From<String>> Visitor<'de> for Parts<T> {
    type Value = Parts<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a text or a list of parts")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Parts(vec![text.to_owned().into()]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, parts: A) -> Result<Self, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(parts)).map(Parts)
    }

    fn visit_map<A: MapAccess<'de>>(self, part: A) -> Result<Self, A::Error> {
        T::deserialize(MapAccessDeserializer::new(part)).map(|part| Parts(vec![part]))
    }
}

/// Each kind has only some of these fields.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Block {
    #[serde(rename = "type")]
    pub kind: String,
    text: String,
    thinking: String,
    id: String,
    name: String,
    #[serde(alias = "input")]
    arguments: Value,
    pub tool_use_id: String,
    pub content: Option<LoggedContent>,
    pub is_error: Option<bool>,
    pub trigger: Value,
}

impl From<String> for Block {
    fn from(text: String) -> Block {
        Block {
            kind: "text".to_owned(),
            text,
            ..Block::default()
        }
    }
}

impl Block {
    /// Any other block is passed over. Images are among those, and only the usage tells their tokens.
    pub fn into_text(self, flaws: &mut ReadErrors) -> Option<String> {
        if matches!(
            self.kind.as_str(),
            "text" | "input_text" | "output_text" | "summary_text"
        ) {
            return Some(self.text);
        }
        flaws.pass_over(&self.kind);
        None
    }
}

impl LoggedContent {
    pub fn into_text(self, flaws: &mut ReadErrors) -> String {
        let texts = self
            .0
            .into_iter()
            .filter_map(|block| block.into_text(flaws));
        texts
            .reduce(|all, text| all + "\n" + &text)
            .unwrap_or_default()
    }

    pub fn into_reply(self, flaws: &mut ReadErrors) -> LoggedReply {
        let mut reply = LoggedReply::default();
        for block in self.0 {
            match block.kind.as_str() {
                "thinking" => reply.thinking += &block.thinking,
                "tool_use" | "toolCall" => {
                    reply.calls.push(ToolCall {
                        id: block.id,
                        name: block.name,
                        arguments: block.arguments,
                    });
                }
                // These hold no text.
                "redacted_thinking" | "fallback" => {}
                _ => reply.text.extend(block.into_text(flaws)),
            }
        }
        reply
    }
}

/// A call's tokens as most logs count them. The narrow type keeps any sum of them from overflowing.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Tokens {
    pub input: u32,
    #[serde(alias = "cacheRead")]
    pub cache_read: u32,
    #[serde(alias = "cacheWrite")]
    pub cache_write: u32,
    /// The part of `cache_write` that has the long lifetime.
    #[serde(alias = "cacheWrite1h")]
    pub cache_write_1h: u32,
    pub output: u32,
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Usage {
        Usage {
            input: tokens.input.into(),
            cache_read: Some(tokens.cache_read.into()),
            cache_write: tokens
                .cache_write
                .saturating_sub(tokens.cache_write_1h)
                .into(),
            cache_write_long: tokens.cache_write_1h.into(),
            output: tokens.output.into(),
        }
    }
}
