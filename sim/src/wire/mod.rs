//! The four wire formats. Each is read into a prompt, checked against its rules, and answered.

mod anthropic;
mod chat;
mod gemini;
mod openai_cache;
mod responses;

use serde_json::{Value, json};

use crate::prompt::hash;
use crate::refusal::{Refusal, Verdict};
use crate::route::Route;
use crate::{Answer, Api, Content, Profile, Prompt, Reply, Reporting, Request, Usage};

pub struct Incoming<'a> {
    pub route: &'a Route<'a>,
    pub request: &'a Request,
    pub body: &'a Value,
    pub profile: &'a Profile,
}

pub struct Outgoing<'a> {
    pub incoming: &'a Incoming<'a>,
    pub prompt: &'a Prompt,
    pub answer: &'a Answer,
    pub usage: Usage,
    /// Unique to this reply.
    pub key: u64,
    pub at: u64,
}

impl Incoming<'_> {
    /// Bedrock takes betas in the body, and ignores the header.
    fn has_beta(&self, beta: &str) -> bool {
        let in_body = list(&self.body["anthropic_beta"]).iter().any(|given| given == beta);
        if self.route.bedrock { in_body } else { self.request.has_beta(beta) }
    }
}

impl Outgoing<'_> {
    /// The usage object that the profile allows: both sets of fields, the plain ones, or null.
    fn report(&self, plain: Value, cache_figures: Value) -> Value {
        match self.incoming.profile.reporting {
            Reporting::Full => merged(plain, cache_figures),
            Reporting::NoCacheFigures => plain,
            Reporting::Nothing => Value::Null,
        }
    }
}

pub fn read(incoming: &Incoming) -> Prompt {
    match incoming.route.api {
        Api::Chat => chat::read(incoming),
        Api::Responses => responses::read(incoming),
        Api::Anthropic => anthropic::read(incoming),
        Api::Gemini => gemini::read(incoming),
    }
}

/// Refuses what the real provider refuses, and removes what it drops.
pub fn check(incoming: &Incoming, prompt: &mut Prompt) -> Verdict {
    match incoming.route.api {
        Api::Chat => chat::check(incoming, prompt),
        Api::Responses => responses::check(incoming, prompt),
        Api::Anthropic => anthropic::check(incoming, prompt),
        Api::Gemini => gemini::check(incoming, prompt),
    }
}

pub fn write(outgoing: &Outgoing) -> Reply {
    match outgoing.incoming.route.api {
        Api::Chat => chat::write(outgoing),
        Api::Responses => responses::write(outgoing),
        Api::Anthropic => anthropic::write(outgoing),
        Api::Gemini => gemini::write(outgoing),
    }
}

pub fn count(api: Api, tokens: u64) -> Reply {
    let body = match api {
        Api::Gemini => json!({"totalTokens": tokens}),
        Api::Anthropic => json!({"input_tokens": tokens}),
        Api::Chat | Api::Responses => json!({"object": "response.input_tokens", "input_tokens": tokens}),
    };
    Reply::json(200, &body)
}

/// A 200 stream that holds only an error.
pub fn error_stream(api: Api, refusal: &Refusal) -> Reply {
    let body = refusal.body(api);
    event_stream(&[if api == Api::Responses { merged(body, json!({"type": "error"})) } else { body }])
}

/// Server-sent events, each named after its `type` if it has one.
fn event_stream(events: &[Value]) -> Reply {
    let frame = |event: &Value| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n").into(),
        None => format!("data: {event}\n\n").into(),
    };
    Reply::new(200, "text/event-stream", events.iter().map(frame).collect())
}

/// The deltas that a text is streamed in.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [first, second].into_iter().filter(|piece| !piece.is_empty())
}

pub fn merged(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Content as a list of parts, where a string is a list of one.
fn parts(content: &Value) -> &[Value] {
    if content.is_string() { std::slice::from_ref(content) } else { list(content) }
}

/// A text, an image or an unknown part, in any of the formats.
fn plain_part(part: &Value) -> Content {
    let image = ["source", "image_url", "inlineData"].iter().find_map(|key| part.get(key));
    match (part.as_str().or(part["text"].as_str()), image) {
        (Some(text), _) => Content::Text(text.into()),
        (None, Some(image)) => Content::Image(hash(image)),
        (None, None) => Content::Other(unmarked(part).to_string()),
    }
}

fn tool_result(id: &Value, content: &Value) -> Content {
    let parts: Vec<Content> = parts(content).iter().map(plain_part).collect();
    let joined = if content.is_object() { content.to_string() } else { parts.iter().map(Content::text).collect() };
    Content::Result { id: text(id).into(), text: joined, images: parts.iter().map(Content::images).sum() }
}

fn unmarked(block: &Value) -> Value {
    let mut block = block.clone();
    if let Some(object) = block.as_object_mut() {
        object.remove("cache_control");
        object.remove("prompt_cache_breakpoint");
    }
    block
}

/// A hash of the values at these JSON pointers.
fn settings(body: &Value, pointers: &[&str]) -> u64 {
    hash(&pointers.iter().map(|pointer| body.pointer(pointer)).collect::<Vec<_>>())
}
