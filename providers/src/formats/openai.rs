//! What Chat Completions and Responses share.

use serde_json::{Value, json};

use crate::Reply;
use crate::json::Node;
use crate::message::{Kind, Marker, Part, Role};

pub(super) const CACHE_SETTINGS: &[&[&str]] = &[
    &["parallel_tool_calls"],
    &["text", "format"],
    &["text", "verbosity"],
    &["response_format"],
    &["reasoning", "effort"],
    &["reasoning_effort"],
    &["service_tier"],
    &["prompt_cache_key"],
];

/// A message's content: a string, or an array of parts.
pub(super) fn read_content(role: Role, content: Node) -> Vec<Part> {
    let part = |block: Node| match block
        .get("text")
        .or(Some(block).filter(|block| block.is_string()))
    {
        None => media(block, false),
        text if role == Role::Assistant => Part::of_text(Kind::Assistant, block, text),
        text => Part::of_text(role.text_kind(), block, text).markable(block),
    };
    if content.is_string() {
        vec![part(content)]
    } else {
        content.elements().map(part).collect()
    }
}

/// The output, then whatever else it holds.
pub(super) fn read_output(item: Node, call: Option<Node>, content: Option<Node>) -> Vec<Part> {
    let mut texts: Vec<_> = content
        .filter(|c| c.is_string())
        .map(|text| (text, text))
        .into_iter()
        .collect();
    let mut others = Vec::new();
    for block in content.into_iter().flat_map(Node::elements) {
        match block.get("text") {
            Some(text) => texts.push((block, text)),
            None => others.push(media(block, true)),
        }
    }
    let mut output = Part::output(item, call, false, &texts);
    output
        .markers
        .extend(texts.iter().flat_map(|&(block, _)| Marker::all_on(block)));
    if let Some(&(last, _)) = texts.last() {
        output = output.markable(last);
    }
    std::iter::once(output).chain(others).collect()
}

fn media(block: Node, nested: bool) -> Part {
    match block.get("image_url") {
        Some(image) => Part::image(block, Some(image.get("url").unwrap_or(image)), nested),
        None if block.get("refusal").is_some() => Part::whole(Kind::Unknown, block),
        None => Part::attachment(block),
    }
}

pub(super) fn read_service_tier(response: Node, reply: &mut Reply) {
    let tier = response.word("service_tier");
    if !["", "default", "auto"].contains(&&*tier) {
        reply.service_tier = Some(tier.into_owned());
    }
}

pub(super) fn error_body(status: u16, code: &str, message: &str) -> Value {
    let kind = if status >= 500 {
        "server_error"
    } else {
        "invalid_request_error"
    };
    json!({"error": {"message": message, "type": kind, "param": null, "code": code}})
}
