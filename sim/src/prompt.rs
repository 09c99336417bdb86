//! A request as the model sees it, whatever API carried it.

use std::hash::{Hash, Hasher};

use serde_json::Value;
use xxhash_rust::xxh3::Xxh3Default;

const IMAGE_TOKENS: u64 = 1500;
const FRAME_TOKENS: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SimApi {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

impl SimApi {
    pub const ALL: [SimApi; 4] = [
        SimApi::Chat,
        SimApi::Responses,
        SimApi::Anthropic,
        SimApi::Gemini,
    ];

    /// The model that a new [`crate::SimClient`] asks for.
    pub fn default_model(self) -> &'static str {
        match self {
            SimApi::Chat => "gpt-5.5",
            SimApi::Responses => "gpt-6.2-sol",
            SimApi::Anthropic => "claude-sonnet-5-6",
            SimApi::Gemini => "gemini-4-neon",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SimRole {
    System,
    User,
    Assistant,
    Tool,
}

/// How long a cache entry lasts: 5 minutes or 1 hour at Anthropic, 30 minutes or 12 hours at OpenAI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lifetime {
    Short,
    Long,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ModelCall {
    /// Left empty in an [`crate::ModelAnswer`], the provider picks one.
    pub id: String,
    pub name: String,
    /// JSON, or free text in a custom call.
    pub arguments: String,
    /// A Responses `custom_tool_call`.
    pub custom: bool,
    /// The Responses tool namespace.
    pub namespace: Option<String>,
}

impl ModelCall {
    pub fn new(name: &str, arguments: Value) -> Self {
        ModelCall {
            name: name.into(),
            arguments: arguments.to_string(),
            ..ModelCall::default()
        }
    }

    pub fn custom(name: &str, input: &str) -> Self {
        ModelCall {
            name: name.into(),
            arguments: input.into(),
            custom: true,
            ..ModelCall::default()
        }
    }

    /// The arguments as JSON; null if they are free text.
    pub fn input(&self) -> Value {
        serde_json::from_str(&self.arguments).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum UnitContent {
    /// Tool definitions, as JSON.
    Tools(String),
    Text(String),
    /// An image, by the hash of its data.
    Image(u64),
    Thinking {
        text: String,
        signature: String,
    },
    Call(ModelCall),
    Result {
        id: String,
        text: String,
        images: u64,
    },
    /// The result of the provider's own compaction.
    Compaction {
        text: String,
        signature: String,
    },
    /// A block of another kind, as JSON.
    Other(String),
}

impl UnitContent {
    pub fn text(&self) -> &str {
        match self {
            UnitContent::Tools(text) | UnitContent::Text(text) | UnitContent::Other(text) => text,
            UnitContent::Thinking { text, .. }
            | UnitContent::Result { text, .. }
            | UnitContent::Compaction { text, .. } => text,
            UnitContent::Call(call) => &call.arguments,
            UnitContent::Image(_) => "",
        }
    }

    pub fn images(&self) -> u64 {
        match self {
            UnitContent::Image(_) => 1,
            UnitContent::Result { images, .. } => *images,
            _ => 0,
        }
    }
}

/// One block of a prompt.
#[derive(Clone, Debug)]
pub struct Unit {
    pub role: SimRole,
    pub content: UnitContent,
    /// The index of its message or item; none for top-level tools and instructions.
    pub message: Option<usize>,
    pub marker: Option<Lifetime>,
    /// Covers the role and the content.
    pub hash: u64,
}

impl Unit {
    pub(crate) fn new(role: SimRole, content: UnitContent, message: Option<usize>) -> Self {
        Unit {
            hash: hash(&(role, &content)),
            role,
            content,
            message,
            marker: None,
        }
    }

    pub(crate) fn marked(self, marker: Option<Lifetime>) -> Self {
        Unit { marker, ..self }
    }

    pub fn tokens(&self, bytes_per_token: f64) -> u64 {
        let text = (self.content.text().len() as f64 / bytes_per_token).ceil() as u64;
        FRAME_TOKENS + text + self.content.images() * IMAGE_TOKENS
    }

    pub fn is_thinking(&self) -> bool {
        matches!(self.content, UnitContent::Thinking { .. })
    }
}

/// What a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestPurpose {
    /// An ordinary step of a conversation.
    Step,
    /// It ends with a user text that lists `## ` sections.
    Summary,
    /// It allows at most 16 tokens of output.
    Ping,
    /// The provider's own compaction.
    Compaction,
    Count,
    /// Another path, or a body that is not JSON.
    Other,
}

#[derive(Clone, Debug, Default)]
pub struct SeenPrompt {
    pub model: String,
    /// What reaches the model: thinking that the provider dropped is not here.
    pub units: Vec<Unit>,
    pub stream: bool,
    pub max_output: Option<u64>,
    /// The server holds the earlier history.
    pub delta: bool,
    /// How many thinking blocks the provider dropped.
    pub dropped_thinking: usize,
    /// A hash of the settings whose change loses the cache.
    pub(crate) settings: u64,
    pub(crate) compact: bool,
}

impl SeenPrompt {
    pub fn contains(&self, needle: &str) -> bool {
        self.units
            .iter()
            .any(|unit| unit.content.text().contains(needle))
    }

    /// All text, one unit after another.
    pub fn text(&self) -> String {
        self.units
            .iter()
            .map(|unit| unit.content.text())
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The texts of the tool results, oldest first.
    pub fn results(&self) -> Vec<&str> {
        self.units
            .iter()
            .filter(|unit| unit.role == SimRole::Tool)
            .map(|unit| unit.content.text())
            .collect()
    }

    pub fn calls(&self) -> Vec<&ModelCall> {
        self.units
            .iter()
            .filter_map(|unit| {
                if let UnitContent::Call(call) = &unit.content {
                    Some(call)
                } else {
                    None
                }
            })
            .collect()
    }

    pub fn user_texts(&self) -> Vec<&str> {
        let is_user_text = |unit: &&Unit| {
            unit.role == SimRole::User && matches!(unit.content, UnitContent::Text(_))
        };
        self.units
            .iter()
            .filter(is_user_text)
            .map(|unit| unit.content.text())
            .collect()
    }

    pub fn images(&self) -> u64 {
        self.units.iter().map(|unit| unit.content.images()).sum()
    }

    /// Whether this prompt starts with all of `earlier`, markers aside.
    pub fn extends(&self, earlier: &SeenPrompt) -> bool {
        self.units.len() >= earlier.units.len()
            && self
                .units
                .iter()
                .zip(&earlier.units)
                .all(|(a, b)| a.hash == b.hash)
    }

    /// The `## ` lines that a summary request asks for; empty for any other request.
    pub fn sections(&self) -> Vec<&str> {
        let Some(Unit {
            role: SimRole::User,
            content: UnitContent::Text(text),
            ..
        }) = self.units.last()
        else {
            return Vec::new();
        };
        let tail = text[text.ceil_char_boundary(text.len().saturating_sub(4000))..].trim_end();
        // opencode 2 goes on from its own summary, headings and all, with no message after it.
        if tail.ends_with("</conversation-checkpoint>") {
            return Vec::new();
        }
        let is_heading = |line: &&str| line.starts_with("## ");
        let closing = tail.lines().rev().take_while(is_heading).count();
        let skipped = if closing > 1 {
            tail.lines().count() - closing
        } else {
            0
        };
        let mut sections = Vec::new();
        for heading in tail.lines().skip(skipped).filter(is_heading) {
            if !sections.contains(&heading) {
                sections.push(heading);
            }
        }
        if closing > 1 || sections.len() > 3 {
            sections
        } else {
            Vec::new()
        }
    }

    pub(crate) fn purpose(&self) -> RequestPurpose {
        if self.compact {
            RequestPurpose::Compaction
        } else if self.max_output.is_some_and(|limit| limit <= 16) {
            RequestPurpose::Ping
        } else if self.sections().is_empty() {
            RequestPurpose::Step
        } else {
            RequestPurpose::Summary
        }
    }
}

pub(crate) fn hash(value: &impl Hash) -> u64 {
    let mut hasher = Xxh3Default::new();
    value.hash(&mut hasher);
    hasher.finish()
}
