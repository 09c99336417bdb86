use serde::{Deserialize, Serialize};

/// The tokens of one call. The four prompt counts do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Prompt tokens that were neither read from the cache nor written to it.
    pub input: u64,
    /// `None` when the provider gave no cache figures.
    pub cache_read: Option<u64>,
    /// Written with the default lifetime.
    pub cache_write: u64,
    /// Written with the long lifetime: one hour on Anthropic, twelve on OpenAI.
    pub cache_write_long: u64,
    /// Includes reasoning.
    pub output: u64,
}

impl Usage {
    pub fn read(&self) -> u64 {
        self.cache_read.unwrap_or(0)
    }

    pub fn prompt(&self) -> u64 {
        self.input + self.read() + self.cache_write + self.cache_write_long
    }

    /// The same call, had the cache served up to `tokens` more of its prompt.
    pub fn with_more_read(mut self, tokens: u64) -> Usage {
        let mut moved = 0;
        for paid in [
            &mut self.cache_write_long,
            &mut self.cache_write,
            &mut self.input,
        ] {
            let part = (tokens - moved).min(*paid);
            *paid -= part;
            moved += part;
        }
        Usage {
            cache_read: Some(self.read() + moved),
            ..self
        }
    }
}

impl std::ops::Add for Usage {
    type Output = Usage;

    fn add(self, other: Usage) -> Usage {
        Usage {
            input: self.input + other.input,
            cache_read: self
                .cache_read
                .or(other.cache_read)
                .map(|_| self.read() + other.read()),
            cache_write: self.cache_write + other.cache_write,
            cache_write_long: self.cache_write_long + other.cache_write_long,
            output: self.output + other.output,
        }
    }
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    EndTurn,
    ToolCall,
    /// The token limit cut the reply off.
    Length,
    /// The token limit cut the reply off inside a tool call.
    LengthInToolCall,
    Refusal,
    Compaction,
    /// The provider stopped early for another reason.
    Unfinished,
    Error,
    /// The client left, or the stream broke, before the reply ended.
    Aborted,
}
