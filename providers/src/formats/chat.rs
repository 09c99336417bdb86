//! OpenAI Chat Completions, and the servers that copy it.

use super::{Format, openai};
use crate::errors::means_full_window;
use crate::json::Node;
use crate::message::{Marker, Message, Part, Role};
use crate::{Api, Reply, Stop};

pub(super) static FORMAT: Format = Format {
    history_key: "messages",
    system_keys: &[],
    wrappers: &[],
    delta_paths: &[],
    cache_settings: openai::CACHE_SETTINGS,
    read_system: |_| Vec::new(),
    read_message,
    read_reply,
    error_body: openai::error_body,
};

fn read_message(message: Node) -> Message {
    let name = message.word("role");
    let role = Role::named(&name);
    let content = message.get("content");
    if name == "tool" || name == "function" {
        return Message {
            role,
            parts: openai::read_output(message, message.get("tool_call_id"), content),
        };
    }
    let mut parts: Vec<_> = reasoning(message)
        .map(|text| Part::thinking(text, Some(text), None))
        .into_iter()
        .collect();
    parts.extend(
        content
            .filter(|c| c.raw() != b"\"\"")
            .into_iter()
            .flat_map(|c| openai::read_content(role, c)),
    );
    for call in calls(message) {
        let function = function(call);
        let arguments = function.get("arguments").or(function.get("input"));
        parts.push(Part::call(
            call,
            call.get("id"),
            &function.word("name"),
            arguments,
        ));
    }
    // Some clients mark the message and not its last block.
    if let Some(last) = parts.last_mut() {
        last.markers.extend(Marker::all_on(message));
    }
    Message { role, parts }
}

fn reasoning(message: Node) -> Option<Node> {
    message
        .get("reasoning_content")
        .or(message.get("reasoning"))
}

fn calls(message: Node) -> impl Iterator<Item = Node> {
    message
        .get("tool_calls")
        .into_iter()
        .flat_map(Node::elements)
        .chain(message.get("function_call"))
}

fn function(call: Node) -> Node {
    call.get("function").or(call.get("custom")).unwrap_or(call)
}

fn read_reply(chunk: Node, reply: &mut Reply) {
    let choice = chunk
        .get("choices")
        .and_then(|choices| choices.elements().next());
    if let Some(message) = choice.and_then(|choice| choice.get("delta").or(choice.get("message"))) {
        reply.think(&reasoning(message).and_then(Node::text).unwrap_or_default());
        if let Some(content) = message.get("content") {
            read_said(content, reply);
        }
        for call in calls(message) {
            reply.call(function(call).get("arguments"));
        }
        // A model that searches by itself says so only by citing pages.
        let mut notes = message
            .get("annotations")
            .into_iter()
            .flat_map(Node::elements);
        reply.fees.raise(
            crate::Fee::WebSearch,
            notes.any(|note| note.word("type") == "url_citation").into(),
        );
        if !message.word("refusal").is_empty() {
            reply.end(Stop::Refusal);
        }
    }
    match &*choice
        .map(|choice| choice.word("finish_reason"))
        .unwrap_or_default()
    {
        "" => {
            reply.is_prelude =
                reply.text.is_empty() && reply.other_output.is_empty() && !reply.called
        }
        reason if means_full_window(reason) => reply.fill_window(),
        "length" => reply.end(Stop::Length),
        "content_filter" => reply.end(Stop::Refusal),
        "error" => reply.end(Stop::Error),
        _ => reply.end(Stop::EndTurn),
    }
    let elsewhere = || {
        choice
            .and_then(|choice| choice.get("usage"))
            .or(chunk.path(&["x_groq", "usage"]))
    };
    if let Some(usage) = chunk.get("usage").or_else(elsewhere) {
        // Older builds of llama.cpp report the cache only among their timings.
        reply.count(
            Api::Chat,
            usage,
            chunk
                .get("timings")
                .and_then(|timings| timings.count("cache_n")),
        );
        // The Images API need not say that its output is an image.
        if usage.get("output_tokens_details").is_none()
            && chunk.get("data").or(chunk.get("b64_json")).is_some()
        {
            reply.fees.raise(
                crate::Fee::ImageOutput,
                usage.count("output_tokens").unwrap_or(0),
            );
        }
    }
    openai::read_service_tier(chunk, reply);
}

/// A string or, from some servers, parts of which only those of type `text` are said.
fn read_said(content: Node, reply: &mut Reply) {
    for part in content
        .elements()
        .chain((!content.is_array()).then_some(content))
    {
        match &*part.word("type") {
            "" | "text" | "output_text" => {
                reply.say(&part.text().unwrap_or_else(|| part.word("text")))
            }
            "refusal" => reply.end(Stop::Refusal),
            _ => {
                for text in part.strings() {
                    reply.think(&text.text_or_raw());
                }
            }
        }
    }
}
