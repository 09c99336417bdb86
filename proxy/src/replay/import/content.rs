//! A message's content. Claude Code, Codex and pi spell it nearly alike.

use std::fmt;

use longhaul_providers::Usage;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::builder::Reply;
use crate::replay::ToolCall;

pub type Content = Parts<Block>;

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

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    #[serde(alias = "input_text", alias = "output_text", alias = "summary_text")]
    Text {
        #[serde(default)]
        text: String,
    },
    Thinking {
        #[serde(default)]
        thinking: String,
    },
    #[serde(alias = "toolCall")]
    ToolUse(ToolCall),
    ToolResult {
        tool_use_id: String,
        #[serde(default)]
        content: Content,
        is_error: Option<bool>,
    },
    /// Images among them, whose tokens only the usage tells.
    #[serde(other)]
    Other,
}

impl From<String> for Block {
    fn from(text: String) -> Block {
        Block::Text { text }
    }
}

impl Content {
    pub fn into_text(self) -> String {
        let text_of = |block| if let Block::Text { text } = block { Some(text) } else { None };
        self.0.into_iter().filter_map(text_of).collect::<Vec<_>>().join("\n")
    }

    pub fn into_reply(self, usage: Option<Usage>) -> Reply {
        let mut reply = Reply { usage, ..Reply::default() };
        for block in self.0 {
            match block {
                Block::Text { text } => reply.text += &text,
                Block::Thinking { thinking } => reply.thinking += &thinking,
                Block::ToolUse(call) => reply.calls.push(call),
                Block::ToolResult { .. } | Block::Other => {}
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
            cache_write: tokens.cache_write.saturating_sub(tokens.cache_write_1h).into(),
            cache_write_long: tokens.cache_write_1h.into(),
            output: tokens.output.into(),
        }
    }
}
