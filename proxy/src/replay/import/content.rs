//! A message's content. Claude Code, Codex and pi spell it nearly alike.

use longhaul_providers::Usage;
use serde::Deserialize;

use super::builder::Reply;
use crate::replay::ToolCall;

#[derive(Default, Deserialize)]
#[serde(untagged)]
pub enum Content {
    Text(String),
    Blocks(Vec<Block>),
    #[default]
    Null,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    #[serde(alias = "input_text", alias = "output_text", alias = "summary_text")]
    Text {
        text: String,
    },
    Thinking {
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
    /// Images among them, which a replay does not count.
    #[serde(other)]
    Other,
}

impl Content {
    pub fn into_blocks(self) -> Vec<Block> {
        match self {
            Content::Text(text) => vec![Block::Text { text }],
            Content::Blocks(blocks) => blocks,
            Content::Null => Vec::new(),
        }
    }

    pub fn into_text(self) -> String {
        let text_of = |block| if let Block::Text { text } = block { Some(text) } else { None };
        self.into_blocks().into_iter().filter_map(text_of).collect::<Vec<_>>().join("\n")
    }

    pub fn into_reply(self, usage: Option<Usage>) -> Reply {
        let mut reply = Reply { usage, ..Reply::default() };
        for block in self.into_blocks() {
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
