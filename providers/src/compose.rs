//! Writes messages and errors in each API's shape. No other module does.
//!
//! Views and archived requests hold these bytes, so even the order of the keys must not change.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::json::{Member, Node, quote};
use crate::{Api, Role, formats};

/// A call of a tool, as a harness's log has it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    #[serde(default, alias = "input")]
    pub arguments: Value,
}

/// The key of a request's list of messages.
pub fn history_key(api: Api) -> &'static str {
    formats::of(api).history_key
}

pub(crate) fn content_key(api: Api) -> &'static str {
    if api == Api::Gemini {
        "parts"
    } else {
        "content"
    }
}

fn role_name(api: Api, role: Role) -> &'static str {
    match (api, role) {
        (Api::Gemini, Role::Assistant) => "model",
        (_, Role::Assistant) => "assistant",
        (Api::Responses, Role::System) => "developer",
        (_, Role::System) => "system",
        (_, Role::User) => "user",
    }
}

/// The `type` of a text part. Gemini's parts have none.
pub(crate) fn text_type(api: Api, role: Role) -> Option<&'static str> {
    match (api, role) {
        (Api::Gemini, _) => None,
        (Api::Responses, Role::Assistant) => Some("output_text"),
        (Api::Responses, _) => Some("input_text"),
        (Api::Chat | Api::Anthropic, _) => Some("text"),
    }
}

/// A message whose content is a plain string, on the APIs that allow that.
pub fn string_message(api: Api, role: Role, text: &str) -> Value {
    let role = role_name(api, role);
    match api {
        Api::Gemini => json!({"role": role, "parts": [{"text": text}]}),
        _ => json!({"role": role, "content": text}),
    }
}

/// A message of one text, in the form that the API's own clients send.
pub fn text_message(api: Api, role: Role, text: &str) -> Value {
    let parts = || json!([{"type": text_type(api, role), "text": text}]);
    match api {
        // Many servers that copy Chat Completions mishandle part arrays.
        Api::Chat | Api::Gemini => string_message(api, role, text),
        Api::Anthropic => json!({"role": role_name(api, role), "content": parts()}),
        Api::Responses => {
            json!({"type": "message", "role": role_name(api, role), "content": parts()})
        }
    }
}

/// The message that returns the output of the call with this id.
pub fn tool_result(api: Api, id: &str, text: &str, is_error: bool) -> Value {
    match api {
        Api::Anthropic => {
            let result = json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error});
            json!({"role": "user", "content": [result]})
        }
        Api::Chat => json!({"role": "tool", "tool_call_id": id, "content": text}),
        Api::Responses => json!({"type": "function_call_output", "call_id": id, "output": text}),
        Api::Gemini => {
            json!({"role": "user", "parts": [{"functionResponse": {"id": id, "response": {"output": text}}}]})
        }
    }
}

/// One answer of the model. It is several messages on Responses, and one elsewhere.
pub fn assistant_turn(api: Api, text: &str, thinking: &str, calls: &[ToolCall]) -> Vec<Value> {
    let needs_text = !text.is_empty() || calls.is_empty();
    let mut parts = Vec::new();
    match api {
        Api::Anthropic => {
            parts.push(json!({"type": "thinking", "thinking": thinking}));
            if !text.is_empty() {
                parts.push(json!({"type": "text", "text": text}));
            }
        }
        Api::Responses => {
            if !thinking.is_empty() {
                parts.push(json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": thinking}]}));
            }
            if needs_text {
                parts.push(string_message(api, Role::Assistant, text));
            }
        }
        Api::Gemini if needs_text => parts.push(json!({"text": text})),
        Api::Gemini | Api::Chat => {}
    }
    parts.extend(calls.iter().map(|call| tool_call(api, call)));
    match api {
        Api::Anthropic => vec![json!({"role": "assistant", "content": parts})],
        Api::Chat => vec![json!({"role": "assistant", "content": text, "tool_calls": parts})],
        Api::Gemini => vec![json!({"role": "model", "parts": parts})],
        Api::Responses => parts,
    }
}

fn tool_call(
    api: Api,
    ToolCall {
        id,
        name,
        arguments,
    }: &ToolCall,
) -> Value {
    match api {
        Api::Anthropic => json!({"type": "tool_use", "id": id, "name": name, "input": arguments}),
        Api::Chat => json!({"id": id, "function": {"name": name, "arguments": arguments}}),
        Api::Responses => {
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()})
        }
        Api::Gemini => json!({"functionCall": {"id": id, "name": name, "args": arguments}}),
    }
}

/// A text that may carry a cache marker, and fields that are copied byte for byte from the client's.
pub(crate) struct TextPart<'a> {
    pub text: Cow<'a, str>,
    /// As a JSON member.
    pub marker: Option<&'a str>,
    pub fields: Vec<Member<'a>>,
}

impl<'a> TextPart<'a> {
    pub fn new(text: &'a str, marker: Option<&'a str>) -> TextPart<'a> {
        TextPart {
            text: text.into(),
            marker,
            fields: Vec::new(),
        }
    }

    pub fn to_json(&self, api: Api, role: Role) -> String {
        let kind = text_type(api, role)
            .map(|kind| format!(r#""type":"{kind}","#))
            .unwrap_or_default();
        let marker = self
            .marker
            .map(|member| format!(",{member}"))
            .unwrap_or_default();
        format!(
            r#"{{{kind}"text":{}{}{marker}}}"#,
            quote(&self.text),
            after_commas(&self.fields)
        )
    }
}

/// A message of these parts, with `fields` beside its role and content.
pub(crate) fn message_of_parts(
    api: Api,
    role: Role,
    parts: &[TextPart],
    fields: &[Member],
) -> String {
    let is_only_text = parts
        .iter()
        .all(|part| part.marker.is_none() && part.fields.is_empty());
    let content = if api == Api::Chat && is_only_text {
        let texts: Vec<&str> = parts.iter().map(|part| &*part.text).collect();
        quote(&texts.join("\n\n"))
    } else {
        let parts: Vec<String> = parts.iter().map(|part| part.to_json(api, role)).collect();
        format!("[{}]", parts.join(","))
    };
    let kind = if api == Api::Responses {
        r#""type":"message","#
    } else {
        ""
    };
    format!(
        r#"{{{kind}"role":"{}","{}":{content}{}}}"#,
        role_name(api, role),
        content_key(api),
        after_commas(fields)
    )
}

fn after_commas(members: &[Member]) -> String {
    let bytes: Vec<u8> = members
        .iter()
        .flat_map(|(key, value)| [b",\"", *key, b"\":", *value].concat())
        .collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The message of a checkpoint that has no dialogue around it.
pub(crate) fn lone_checkpoint(api: Api, part: &TextPart) -> String {
    match part.marker {
        Some(_) => format!(
            r#"{{"role":"user","content":[{}]}}"#,
            part.to_json(api, Role::User)
        ),
        None => text_message(api, Role::User, &part.text).to_string(),
    }
}

/// The messages that give a provider its own summary back.
pub(crate) fn native_summary_messages(api: Api, summary: Option<&str>) -> Vec<String> {
    match (summary, api) {
        (None, _) => Vec::new(),
        (Some(block), Api::Anthropic) => {
            vec![format!(r#"{{"role":"assistant","content":[{block}]}}"#)]
        }
        (Some(items), _) => Node::root(items.as_bytes())
            .elements()
            .map(|item| item.text_or_raw().into())
            .collect(),
    }
}

/// An error of ours, in the shape that this API's clients show. `code` is used where the API has such a field.
pub fn error_body(api: Api, status: u16, code: &str, message: &str) -> String {
    (formats::of(api).error_body)(status, code, message).to_string()
}

/// The error that makes this API's clients compact. `explanation` goes before the words by which they know it.
pub fn overflow_body(api: Api, explanation: &str, tokens: u64, window: u64) -> String {
    let message = match api {
        Api::Anthropic => format!("prompt is too long: {tokens} tokens > {window} maximum"),
        Api::Chat | Api::Responses => format!(
            "Your input exceeds the context window of this model. Its maximum context length is {window} tokens."
        ),
        Api::Gemini => {
            format!(
                "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
            )
        }
    };
    error_body(
        api,
        400,
        "context_length_exceeded",
        &format!("{explanation}{message}"),
    )
}
