//! One module per API, each filling in a [`Format`].

mod anthropic;
mod chat;
mod gemini;
mod openai;
mod responses;

use serde_json::Value;

use crate::json::Node;
use crate::message::{Kind, Message, Part, Role, Section};
use crate::{Api, Reply};

type KeyPath = &'static [&'static str];

/// All that differs between the APIs in reading a request or a reply.
pub(crate) struct Format {
    pub history_key: &'static str,
    pub system_keys: KeyPath,
    /// Keys under which the whole request may be nested.
    pub wrappers: KeyPath,
    /// Values whose presence means that the provider holds the earlier history.
    pub delta_paths: &'static [KeyPath],
    pub cache_settings: &'static [KeyPath],
    pub read_system: fn(Node) -> Vec<Part>,
    pub read_message: fn(Node) -> Message,
    /// Takes in a whole reply, or one event of a stream.
    pub read_reply: fn(Node, &mut Reply),
    pub error_body: fn(u16, &str, &str) -> Value,
}

pub(crate) fn of(api: Api) -> &'static Format {
    match api {
        Api::Chat => &chat::FORMAT,
        Api::Responses => &responses::FORMAT,
        Api::Anthropic => &anthropic::FORMAT,
        Api::Gemini => &gemini::FORMAT,
    }
}

impl Format {
    pub fn read(&self, section: Section, node: Node) -> Message {
        let mut message = match section {
            Section::Tools => {
                return Message {
                    role: Role::System,
                    parts: node.elements().flat_map(tools).collect(),
                };
            }
            Section::System => {
                return Message {
                    role: Role::System,
                    parts: (self.read_system)(node),
                };
            }
            Section::History => (self.read_message)(node),
        };
        // A message with no part could never leave the view with its step.
        if message.parts.is_empty() {
            message.parts.push(Part::whole(Kind::Unknown, node));
        }
        message.parts.shrink_to_fit();
        message
    }
}

/// The definitions in one element of a tool list. Gemini groups many in one.
fn tools(element: Node) -> Vec<Part> {
    let definition = |tool: Node| {
        let name = [
            tool.path(&["function", "name"]),
            tool.get("name"),
            tool.get("type"),
        ]
        .into_iter()
        .flatten()
        .next();
        let mut part = Part::whole(
            Kind::Tool(name.map(Node::text_or_raw).unwrap_or_default().into_owned()),
            tool,
        );
        if tool.flag("defer_loading") {
            part.hash = 0;
            part.weight = 0;
        }
        part
    };
    match element
        .get("functionDeclarations")
        .or(element.get("function_declarations"))
    {
        Some(group) => group.elements().map(definition).collect(),
        None => vec![definition(element)],
    }
}
