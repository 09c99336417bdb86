//! An event as the messages of each API.

use longhaul_harnesses::logs::{Event, ToolCall};
use longhaul_providers::Api;
use serde_json::{Value, json};

pub fn history_key(api: Api) -> &'static str {
    match api {
        Api::Anthropic | Api::Chat => "messages",
        Api::Responses => "input",
        Api::Gemini => "contents",
    }
}

/// The elements of a history, with commas between them, and their number. On Responses a reply is several.
pub fn spell(api: Api, event: &Event) -> (String, usize) {
    let entries = match api {
        Api::Anthropic => vec![anthropic(event)],
        Api::Gemini => vec![gemini(event)],
        Api::Chat => vec![chat(event)],
        Api::Responses => responses(event),
    };
    (entries.iter().map(Value::to_string).collect::<Vec<_>>().join(","), entries.len())
}

fn anthropic(event: &Event) -> Value {
    match event {
        Event::User(text) => json!({"role": "user", "content": text}),
        Event::Output { id, text, is_error } => {
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error}]})
        }
        Event::Assistant { text, thinking, calls, .. } => {
            let said = (!text.is_empty()).then(|| json!({"type": "text", "text": text}));
            let calls = calls
                .iter()
                .map(|call| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}));
            let blocks = std::iter::once(json!({"type": "thinking", "thinking": thinking})).chain(said).chain(calls);
            json!({"role": "assistant", "content": Value::from_iter(blocks)})
        }
    }
}

fn chat(event: &Event) -> Value {
    match event {
        Event::User(text) => json!({"role": "user", "content": text}),
        Event::Output { id, text, .. } => json!({"role": "tool", "tool_call_id": id, "content": text}),
        Event::Assistant { text, calls, .. } => {
            let calls = calls
                .iter()
                .map(|call| json!({"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}));
            json!({"role": "assistant", "content": text, "tool_calls": Value::from_iter(calls)})
        }
    }
}

fn responses(event: &Event) -> Vec<Value> {
    match event {
        Event::User(text) => vec![json!({"role": "user", "content": text})],
        Event::Output { id, text, .. } => vec![json!({"type": "function_call_output", "call_id": id, "output": text})],
        Event::Assistant { text, thinking, calls, .. } => {
            let mut items = Vec::new();
            if !thinking.is_empty() {
                items.push(json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": thinking}]}));
            }
            if !text.is_empty() || calls.is_empty() {
                items.push(json!({"role": "assistant", "content": text}));
            }
            items.extend(calls.iter().map(|ToolCall { id, name, arguments }| {
                json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()})
            }));
            items
        }
    }
}

fn gemini(event: &Event) -> Value {
    match event {
        Event::User(text) => json!({"role": "user", "parts": [{"text": text}]}),
        Event::Output { id, text, .. } => {
            json!({"role": "user", "parts": [{"functionResponse": {"id": id, "response": {"output": text}}}]})
        }
        Event::Assistant { text, calls, .. } => {
            let said = (!text.is_empty() || calls.is_empty()).then(|| json!({"text": text}));
            let calls = calls
                .iter()
                .map(|call| json!({"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}}));
            json!({"role": "model", "parts": Value::from_iter(said.into_iter().chain(calls))})
        }
    }
}
