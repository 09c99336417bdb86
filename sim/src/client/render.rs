//! A conversation as a request body, in the shapes that real harnesses send.

use serde_json::{Value, json};

use super::{ClientMessage, SimClient, ToolDefinition, ToolOutput, Turn};
use crate::wire::merged;
use crate::{Lifetime, ModelCall, SimApi};

const MAX_OUTPUT: u64 = 16_000;

pub fn body(conversation: &SimClient) -> Value {
    let mut body = match conversation.api {
        SimApi::Chat => chat(conversation),
        SimApi::Responses => responses(conversation),
        SimApi::Anthropic => anthropic(conversation),
        SimApi::Gemini => gemini(conversation),
    };
    if conversation.tools.is_empty()
        && let Some(fields) = body.as_object_mut()
    {
        fields.remove("tools");
    }
    body
}

fn signature(turn: &Turn, api: SimApi) -> Option<&String> {
    if turn.origin == Some(api) {
        turn.signature.as_ref()
    } else {
        None
    }
}

fn said(turn: &Turn) -> Option<&String> {
    Some(&turn.answer.text).filter(|text| !text.is_empty())
}

fn declaration(tool: &ToolDefinition, schema_key: &str) -> Value {
    json!({"name": tool.name, "description": tool.description, schema_key: tool.parameters})
}

fn data_url(image: &str) -> String {
    format!("data:image/png;base64,{image}")
}

/// A list of one text part followed by the images.
fn with_images(
    text_part: Value,
    images: &[String],
    image_part: impl Fn(&String) -> Value,
) -> Value {
    [text_part]
        .into_iter()
        .chain(images.iter().map(image_part))
        .collect()
}

fn chat(conversation: &SimClient) -> Value {
    let system = json!({"role": "system", "content": conversation.system});
    let messages: Value = [system]
        .into_iter()
        .chain(conversation.messages.iter().flat_map(chat_messages))
        .collect();
    let tool = |tool| json!({"type": "function", "function": declaration(tool, "parameters")});
    let mut body = json!({
        "model": conversation.model,
        "stream": conversation.stream,
        "max_completion_tokens": MAX_OUTPUT,
        "tools": conversation.tools.iter().map(tool).collect::<Value>(),
    });
    body["messages"] = messages;
    if conversation.stream && conversation.include_usage {
        body["stream_options"] = json!({"include_usage": true});
    }
    body
}

fn chat_messages(message: &ClientMessage) -> Vec<Value> {
    let user = |text: &str, images: &[String]| {
        let image =
            |image: &String| json!({"type": "image_url", "image_url": {"url": data_url(image)}});
        json!({"role": "user", "content": with_images(json!({"type": "text", "text": text}), images, image)})
    };
    match message {
        ClientMessage::User { text, images } => vec![user(text, images)],
        ClientMessage::System(text) => vec![json!({"role": "system", "content": text})],
        ClientMessage::Raw(raw) => vec![raw.clone()],
        ClientMessage::Assistant(turn) => {
            let mut message = json!({"role": "assistant", "content": said(turn)});
            if turn.origin == Some(SimApi::Chat)
                && let Some(thinking) = &turn.answer.thinking
            {
                message["reasoning_content"] = json!(thinking);
            }
            let call = |call: &ModelCall| json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}});
            if !turn.answer.calls.is_empty() {
                message["tool_calls"] = turn.answer.calls.iter().map(call).collect();
            }
            vec![message]
        }
        ClientMessage::Results(results) => {
            // A tool message cannot hold an image, so harnesses send those in a user message.
            let images: Vec<String> = results
                .iter()
                .flat_map(|(_, output)| output.images.clone())
                .collect();
            let attached =
                (!images.is_empty()).then(|| user("Images from the tool results:", &images));
            let tool = |(call, output): &(ModelCall, ToolOutput)| json!({"role": "tool", "tool_call_id": call.id, "content": output.text});
            results.iter().map(tool).chain(attached).collect()
        }
    }
}

fn responses(conversation: &SimClient) -> Value {
    let system = json!({"role": "developer", "content": conversation.system});
    let tool = |tool| merged(declaration(tool, "parameters"), json!({"type": "function"}));
    let mut body = json!({
        "model": conversation.model,
        "stream": conversation.stream,
        "store": false,
        "max_output_tokens": MAX_OUTPUT,
        "reasoning": {"effort": "medium"},
        "tools": conversation.tools.iter().map(tool).collect::<Value>(),
    });
    body["input"] = [system]
        .into_iter()
        .chain(conversation.messages.iter().flat_map(responses_items))
        .collect();
    body
}

fn responses_items(message: &ClientMessage) -> Vec<Value> {
    let parts = |text: &str, images: &[String]| {
        let image = |image: &String| json!({"type": "input_image", "image_url": data_url(image)});
        with_images(json!({"type": "input_text", "text": text}), images, image)
    };
    match message {
        ClientMessage::User { text, images } => {
            vec![json!({"role": "user", "content": parts(text, images)})]
        }
        ClientMessage::System(text) => vec![json!({"role": "developer", "content": text})],
        ClientMessage::Raw(raw) => vec![raw.clone()],
        ClientMessage::Assistant(turn) => responses_turn(turn),
        ClientMessage::Results(results) => {
            let item = |(call, output): &(ModelCall, ToolOutput)| {
                let is_plain = output.images.is_empty() && !call.custom;
                json!({
                    "type": if call.custom { "custom_tool_call_output" } else { "function_call_output" },
                    "call_id": call.id,
                    "output": if is_plain { json!(output.text) } else { parts(&output.text, &output.images) },
                })
            };
            results.iter().map(item).collect()
        }
    }
}

fn responses_turn(turn: &Turn) -> Vec<Value> {
    let reasoning = signature(turn, SimApi::Responses).map(|encrypted| {
        let summary = json!([{"type": "summary_text", "text": turn.answer.thinking}]);
        json!({"type": "reasoning", "id": turn.reasoning_id, "summary": summary, "encrypted_content": encrypted})
    });
    let message = said(turn).map(
        |text| json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}),
    );
    let calls = turn.answer.calls.iter().map(|call| {
        let (kind, field) = if call.custom {
            ("custom_tool_call", "input")
        } else {
            ("function_call", "arguments")
        };
        json!({"type": kind, "call_id": call.id, "name": call.name, field: call.arguments})
    });
    reasoning.into_iter().chain(message).chain(calls).collect()
}

fn anthropic(conversation: &SimClient) -> Value {
    let mut body = json!({
        "model": conversation.model,
        "stream": conversation.stream,
        "max_tokens": MAX_OUTPUT,
        "thinking": {"type": "adaptive"},
        "system": [{"type": "text", "text": conversation.system}],
        "tools": conversation.tools.iter().map(|tool| declaration(tool, "input_schema")).collect::<Value>(),
    });
    let newest = conversation
        .messages
        .iter()
        .rposition(|message| !matches!(message, ClientMessage::System(_)));
    let message = |(index, message)| anthropic_message(message, Some(index) == newest);
    body["messages"] = conversation
        .messages
        .iter()
        .enumerate()
        .map(message)
        .collect();
    let control = match conversation.markers {
        Some(Lifetime::Short) => json!({"type": "ephemeral"}),
        Some(Lifetime::Long) => json!({"type": "ephemeral", "ttl": "1h"}),
        None => return body,
    };
    for pointer in [
        "/tools",
        "/system",
        &format!("/messages/{}/content", newest.unwrap_or_default()),
    ] {
        if let Some(last) = body
            .pointer_mut(pointer)
            .and_then(Value::as_array_mut)
            .and_then(|blocks| blocks.last_mut())
        {
            last["cache_control"] = control.clone();
        }
    }
    body
}

/// As in Claude Code, a user's text is an array while it is the newest message and a string afterwards.
fn anthropic_message(message: &ClientMessage, is_newest: bool) -> Value {
    let content = |text: &str, images: &[String], as_array: bool| {
        let image = |data: &String| json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}});
        if as_array || !images.is_empty() {
            with_images(json!({"type": "text", "text": text}), images, image)
        } else {
            json!(text)
        }
    };
    match message {
        ClientMessage::User { text, images } => {
            json!({"role": "user", "content": content(text, images, is_newest)})
        }
        ClientMessage::System(text) => json!({"role": "system", "content": text}),
        ClientMessage::Raw(raw) => raw.clone(),
        ClientMessage::Assistant(turn) => {
            let thinking = signature(turn, SimApi::Anthropic).map(|signature| {
                json!({"type": "thinking", "thinking": turn.answer.thinking.as_deref().unwrap_or_default(), "signature": signature})
            });
            let text = said(turn).map(|text| json!({"type": "text", "text": text}));
            let call = |call: &ModelCall| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input()});
            let blocks: Value = thinking
                .into_iter()
                .chain(text)
                .chain(turn.answer.calls.iter().map(call))
                .collect();
            json!({"role": "assistant", "content": blocks})
        }
        ClientMessage::Results(results) => {
            let block = |(call, output): &(ModelCall, ToolOutput)| {
                let content = content(&output.text, &output.images, false);
                json!({"type": "tool_result", "tool_use_id": call.id, "is_error": output.is_error, "content": content})
            };
            json!({"role": "user", "content": results.iter().map(block).collect::<Value>()})
        }
    }
}

fn gemini(conversation: &SimClient) -> Value {
    let declarations: Value = conversation
        .tools
        .iter()
        .map(|tool| declaration(tool, "parametersJsonSchema"))
        .collect();
    let mut body = json!({
        "systemInstruction": {"role": "user", "parts": [{"text": conversation.system}]},
        "tools": [{"functionDeclarations": declarations}],
        "generationConfig": {"maxOutputTokens": MAX_OUTPUT, "thinkingConfig": {"includeThoughts": true}},
    });
    body["contents"] = conversation
        .messages
        .iter()
        .map(|message| gemini_turn(message, conversation.gemini_ids))
        .collect();
    body
}

fn gemini_turn(message: &ClientMessage, with_ids: bool) -> Value {
    let image = |data: &String| json!({"inlineData": {"mimeType": "image/png", "data": data}});
    let named = |call: &ModelCall| {
        if with_ids {
            json!({"id": call.id, "name": call.name})
        } else {
            json!({"name": call.name})
        }
    };
    match message {
        ClientMessage::User { text, images } => {
            json!({"role": "user", "parts": with_images(json!({"text": text}), images, image)})
        }
        ClientMessage::System(text) => json!({"role": "user", "parts": [{"text": text}]}),
        ClientMessage::Raw(raw) => raw.clone(),
        ClientMessage::Assistant(turn) => {
            let call =
                |call| json!({"functionCall": merged(named(call), json!({"args": call.input()}))});
            let mut calls: Vec<Value> = turn.answer.calls.iter().map(call).collect();
            if let Some(first) = calls.first_mut() {
                let signature = signature(turn, SimApi::Gemini)
                    .map_or("skip_thought_signature_validator", String::as_str);
                first["thoughtSignature"] = json!(signature);
            }
            let text = said(turn).map(|text| json!({"text": text}));
            json!({"role": "model", "parts": text.into_iter().chain(calls).collect::<Value>()})
        }
        ClientMessage::Results(results) => {
            let part = |(call, output): &(ModelCall, ToolOutput)| {
                let key = if output.is_error { "error" } else { "output" };
                let mut response = merged(named(call), json!({"response": {key: output.text}}));
                if !output.images.is_empty() {
                    response["parts"] = output.images.iter().map(image).collect();
                }
                json!({"functionResponse": response})
            };
            json!({"role": "user", "parts": results.iter().map(part).collect::<Value>()})
        }
    }
}
