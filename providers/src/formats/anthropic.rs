//! Anthropic Messages.

use std::ops::Add;

use serde_json::{Value, json};

use super::Format;
use crate::counts::Counts;
use crate::errors::means_full_window;
use crate::json::Node;
use crate::message::{Kind, Marker, MarkerSite, Message, Part, Role, expires};
use crate::{Api, Reply, Stop, Usage};

pub(super) static FORMAT: Format = Format {
    history_key: "messages",
    system_keys: &["system"],
    wrappers: &[],
    delta_paths: &[&["thread", "previous_message_id"]],
    cache_settings: &[
        &["tool_choice"],
        &["thinking", "type"],
        &["thinking", "budget_tokens"],
        &["output_config", "effort"],
        &["speed"],
    ],
    read_system,
    read_message,
    read_reply,
    error_body,
};

fn read_system(system: Node) -> Vec<Part> {
    let mut parts = read_content(Role::System, system);
    // The API removes Claude Code's attribution block before caching, and it differs on every call.
    let first = system
        .elements()
        .next()
        .map(|block| block.word("text"))
        .unwrap_or_default();
    if first.starts_with("x-anthropic-billing-header")
        && let Some(part) = parts.first_mut()
    {
        part.hash = 0;
        part.weight = 0;
    }
    parts
}

fn read_message(message: Node) -> Message {
    let role = Role::named(&message.word("role"));
    let mut parts = message
        .get("content")
        .map(|content| read_content(role, content))
        .unwrap_or_default();
    if expires(message) {
        // The API refuses a cache marker there.
        for part in &mut parts {
            part.marker_site = MarkerSite::None;
        }
    }
    if let Some(settings) = message.get("output_config") {
        parts.push(Part::whole(Kind::State, settings));
    }
    Message { role, parts }
}

fn read_content(role: Role, content: Node) -> Vec<Part> {
    if content.is_string() {
        return vec![Part::of_text(role.text_kind(), content, Some(content)).markable(content)];
    }
    let mut parts = Vec::new();
    for block in content.elements() {
        let part = match &*block.word("type") {
            "text" => Part::of_text(role.text_kind(), block, block.get("text")).markable(block),
            "thinking" => Part::thinking(block, block.get("thinking"), block.get("signature")),
            "redacted_thinking" => Part::thinking(block, None, block.get("data")),
            "tool_use" => Part::call(
                block,
                block.get("id"),
                &block.word("name"),
                block.get("input"),
            )
            .markable(block),
            "tool_result" => {
                parts.extend(read_result(block));
                continue;
            }
            "image" => Part::image(block, block.path(&["source", "data"]), false).markable(block),
            "document" => Part::attachment(block),
            "compaction" => Part::whole(Kind::Compaction, block),
            "tool_addition" | "tool_removal" => Part::whole(Kind::State, block),
            _ => Part::whole(Kind::Unknown, block),
        };
        parts.push(part);
    }
    parts
}

/// The output, then whatever else the result holds.
fn read_result(result: Node) -> Vec<Part> {
    let content = result.get("content");
    let mut texts: Vec<_> = content
        .filter(|c| c.is_string())
        .map(|text| (text, text))
        .into_iter()
        .collect();
    let mut others = Vec::new();
    let mut markers = Vec::new();
    for block in content.into_iter().flat_map(Node::elements) {
        match (&*block.word("type"), block.get("text")) {
            ("text", Some(text)) => {
                texts.push((block, text));
                markers.extend(block.get("cache_control").map(Marker::read));
            }
            ("image", _) => others.push(Part::image(block, block.path(&["source", "data"]), true)),
            ("tool_reference", _) => others.push(Part::whole(Kind::State, block)),
            _ => others.push(Part::attachment(block)),
        }
    }
    let mut output = Part::output(
        result,
        result.get("tool_use_id"),
        result.flag("is_error"),
        &texts,
    )
    .markable(result);
    output.markers.extend(markers);
    std::iter::once(output).chain(others).collect()
}

fn read_reply(event: Node, reply: &mut Reply) {
    let message = event.get("message").unwrap_or(event);
    let delta = event.get("delta");
    reply.is_prelude = matches!(&*event.word("type"), "message_start" | "ping");
    for block in message
        .get("content")
        .into_iter()
        .flat_map(Node::elements)
        .chain(event.get("content_block"))
    {
        match &*block.word("type") {
            "text" => reply.say(&block.word("text")),
            "tool_use" => reply.call(block.get("input")),
            "compaction" => reply.compaction = Some(block.text_or_raw().into_owned()),
            "fallback" => reply.fallbacks.push(is_billed(block.get("trigger"))),
            _ => reply.think(&block.word("thinking")),
        }
    }
    if let Some(delta) = delta {
        reply.say(&delta.word("text"));
        reply.think(&delta.word("thinking"));
        reply.think(&delta.word("partial_json"));
    }
    reply.note_transformations(message);
    if let Some(usage) = message.get("usage") {
        reply.id = reply
            .id
            .take()
            .or(message.get("id").and_then(Node::text).map(String::from));
        read_usage(usage, reply);
    }
    match &*delta.unwrap_or(message).word("stop_reason") {
        "" => {}
        "end_turn" | "stop_sequence" | "tool_use" => reply.end(Stop::EndTurn),
        "max_tokens" => reply.end(Stop::Length),
        reason if means_full_window(reason) => reply.fill_window(),
        "refusal" => {
            // A stream's first event already counts one token.
            let has_output = reply.output_tokens() > 1 || !reply.text.is_empty() || reply.called;
            if !has_output && !is_billed(delta.unwrap_or(message).get("stop_details")) {
                match reply.passes.pop() {
                    Some(_) if !reply.passes.is_empty() => {}
                    _ => reply.charge = reply.charge.or(Some(0.0)),
                }
            }
            reply.end(Stop::Refusal);
        }
        "compaction" => reply.end(Stop::Compaction),
        _ => reply.end(Stop::Unfinished),
    }
}

/// Whether a refusal of this kind costs anything when it comes before any output.
fn is_billed(refusal: Option<Node>) -> bool {
    refusal.is_some_and(|refusal| {
        ["bio", "frontier_llm", "reasoning_extraction"].contains(&&*refusal.word("category"))
    })
}

fn read_usage(usage: Node, reply: &mut Reply) {
    reply.count(Api::Anthropic, usage, None);
    read_iterations(
        usage
            .get("iterations")
            .into_iter()
            .flat_map(Node::elements)
            .collect(),
        reply,
    );
    let modifiers = [("speed", "fast"), ("inference_geo", "us")];
    let known = reply.service_tier.take().unwrap_or_default();
    let applies = |(key, name): &(&str, &str)| {
        usage.word(key) == *name || known.split('+').any(|it| it == *name)
    };
    let names: Vec<_> = modifiers
        .into_iter()
        .filter(applies)
        .map(|(_, name)| name)
        .collect();
    reply.service_tier = (!names.is_empty()).then(|| names.join("+"));
}

/// The top-level counts leave compaction out, so the bill is the sum of the iterations.
fn read_iterations(iterations: Vec<Node>, reply: &mut Reply) {
    let counts = |pass: Node| {
        Counts::of(Api::Anthropic, pass)
            .read(None)
            .map(|it| it.usage)
            .unwrap_or_default()
    };
    let Some(sum) = iterations.iter().copied().map(counts).reduce(Usage::add) else {
        return;
    };
    let is_answer = |pass: &Node| ["message", "fallback_message"].contains(&&*pass.word("type"));
    reply.usage = Some(sum);
    reply.context_tokens = iterations
        .iter()
        .copied()
        .rfind(is_answer)
        .map(|pass| counts(pass).prompt());

    let mut billed_refusals = reply.fallbacks.iter();
    let mut is_free = |pass: &Node| {
        is_answer(pass) && counts(*pass).output == 0 && billed_refusals.next() == Some(&false)
    };
    let model = |pass: &Node| pass.get("model").and_then(Node::text).map(String::from);
    reply.passes = iterations
        .iter()
        .filter(|pass| !is_free(pass))
        .map(|pass| (model(pass), counts(*pass)))
        .collect();
}

fn error_body(status: u16, _code: &str, message: &str) -> Value {
    let kind = match status {
        401 => "authentication_error",
        402 => "billing_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    json!({"type": "error", "error": {"type": kind, "message": message}})
}
