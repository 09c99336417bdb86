//! Gemini, on the Developer API, Vertex and Code Assist.

use serde_json::{Value, json};

use super::Format;
use crate::errors::means_full_window;
use crate::json::Node;
use crate::message::{Kind, Message, Part, Role};
use crate::{Api, Reply, Stop};

pub(super) static FORMAT: Format = Format {
    history_key: "contents",
    system_keys: &["systemInstruction", "system_instruction"],
    wrappers: &["request", "generateContentRequest"],
    delta_paths: &[&["cachedContent"], &["cached_content"]],
    cache_settings: &[&["toolConfig"]],
    read_system: |system| {
        parts(system)
            .map(|part| read_part(Role::System, part))
            .collect()
    },
    read_message,
    read_reply,
    error_body,
};

fn parts(content: Node) -> impl Iterator<Item = Node> {
    content.get("parts").into_iter().flat_map(Node::elements)
}

fn read_message(content: Node) -> Message {
    let role = Role::named(&content.word("role"));
    let read = |part| std::iter::once(read_part(role, part)).chain(result_images(part));
    Message {
        role,
        parts: parts(content).flat_map(read).collect(),
    }
}

fn result_images(part: Node) -> impl Iterator<Item = Part> {
    let media = part.get("functionResponse").into_iter().flat_map(parts);
    media.filter_map(|block| {
        let inline = block
            .get("inlineData")
            .filter(|inline| inline.word("mimeType").starts_with("image/"))?;
        Some(Part::image(block, inline.get("data"), true))
    })
}

fn read_part(role: Role, part: Node) -> Part {
    let either = |camel, snake| part.get(camel).or_else(|| part.get(snake));
    if let Some(call) = either("functionCall", "function_call") {
        Part::call(part, call.get("id"), &call.word("name"), call.get("args"))
    } else if let Some(result) = either("functionResponse", "function_response") {
        let response = result
            .get("response")
            .filter(|response| response.is_object());
        let is_error = response.is_some_and(|response| response.get("error").is_some());
        Part::output(
            part,
            result.get("id"),
            is_error,
            response.map(|r| (part, main_text(r))).as_slice(),
        )
    } else if let Some(text) = part.get("text") {
        Part::of_text(
            if part.flag("thought") {
                Kind::Thinking
            } else {
                role.text_kind()
            },
            part,
            Some(text),
        )
    } else if let Some(media) = either("inlineData", "inline_data") {
        let kind = media
            .get("mimeType")
            .or(media.get("mime_type"))
            .and_then(Node::text)
            .unwrap_or_default();
        // A model's part may carry a signature, and must stay.
        if role == Role::User && kind.starts_with("image/") {
            Part::image(part, media.get("data"), false)
        } else {
            Part::attachment(part)
        }
    } else {
        Part::whole(Kind::Unknown, part)
    }
}

/// The string that is the output, where the other members are small; otherwise the whole object.
fn main_text(response: Node) -> Node {
    let longest = response
        .members()
        .map(|(_, value)| value)
        .filter(|v| v.is_string())
        .max_by_key(|v| v.raw().len());
    longest
        .filter(|text| response.raw().len() - text.raw().len() < 300)
        .unwrap_or(response)
}

fn read_reply(chunk: Node, reply: &mut Reply) {
    let chunk = chunk.get("response").unwrap_or(chunk);
    let candidate = chunk
        .get("candidates")
        .and_then(|candidates| candidates.elements().next());
    for part in candidate
        .and_then(|candidate| candidate.get("content"))
        .into_iter()
        .flat_map(parts)
    {
        match part.get("functionCall") {
            Some(call) => reply.call(call.get("args")),
            None if part.flag("thought") => reply.think(&part.word("text")),
            None => reply.say(&part.word("text")),
        }
    }
    match &*candidate
        .map(|candidate| candidate.word("finishReason"))
        .unwrap_or_default()
    {
        "" if chunk.path(&["promptFeedback", "blockReason"]).is_some() => reply.end(Stop::Refusal),
        "" => {}
        "STOP" => reply.end(Stop::EndTurn),
        "MAX_TOKENS" => reply.end(Stop::Length),
        reason if means_full_window(reason) => reply.fill_window(),
        "SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" => {
            reply.end(Stop::Refusal)
        }
        _ => reply.end(Stop::Unfinished),
    }
    let queries =
        candidate.and_then(|candidate| candidate.path(&["groundingMetadata", "webSearchQueries"]));
    reply.fees.raise(
        crate::Fee::WebSearch,
        queries.map_or(0, |queries| queries.elements().count() as u64),
    );
    if let Some(usage) = chunk.get("usageMetadata") {
        reply.count(Api::Gemini, usage, None);
        let tier = [usage.word("serviceTier"), usage.word("trafficType")]
            .concat()
            .to_lowercase();
        let named = ["priority", "flex"]
            .into_iter()
            .find(|name| tier.ends_with(name))
            .map(String::from);
        reply.service_tier = named.or(reply.service_tier.take());
    }
}

fn error_body(status: u16, _code: &str, message: &str) -> Value {
    let kind = match status {
        401 => "UNAUTHENTICATED",
        402 | 403 => "PERMISSION_DENIED",
        404 => "NOT_FOUND",
        500.. => "UNAVAILABLE",
        _ => "INVALID_ARGUMENT",
    };
    json!({"error": {"code": status, "message": message, "status": kind}})
}
