//! The four wire formats. Each is read into a prompt, checked against its rules, and answered.

mod anthropic;
mod chat;
mod gemini;
mod openai_cache;
mod responses;

use serde_json::{Value, json};

use crate::prompt::hash;
use crate::refusal::{Checked, SimRefusal};
use crate::route::SimRoute;
use crate::{
    ModelAnswer, Profile, Reporting, SeenPrompt, SimApi, SimReply, SimRequest, SimUsage,
    UnitContent,
};

pub struct WireRequest<'a> {
    pub route: &'a SimRoute<'a>,
    pub request: &'a SimRequest,
    pub body: &'a Value,
    pub profile: &'a Profile,
}

pub struct WireReply<'a> {
    pub incoming: &'a WireRequest<'a>,
    pub prompt: &'a SeenPrompt,
    pub answer: &'a ModelAnswer,
    pub usage: SimUsage,
    /// Unique to this reply.
    pub key: u64,
    pub at: u64,
}

impl WireRequest<'_> {
    /// Bedrock takes betas in the body, and ignores the header.
    fn has_beta(&self, beta: &str) -> bool {
        let in_body = list(&self.body["anthropic_beta"])
            .iter()
            .any(|given| given == beta);
        if self.route.bedrock {
            in_body
        } else {
            self.request.has_beta(beta)
        }
    }
}

impl WireReply<'_> {
    /// The usage object that the profile allows: both sets of fields, the plain ones, or null.
    fn report(&self, plain: Value, cache_figures: Value) -> Value {
        match self.incoming.profile.reporting {
            Reporting::Full => merged(plain, cache_figures),
            Reporting::NoCacheFigures => plain,
            Reporting::Nothing => Value::Null,
        }
    }
}

pub fn read(incoming: &WireRequest) -> SeenPrompt {
    match incoming.route.api {
        SimApi::Chat => chat::read(incoming),
        SimApi::Responses => responses::read(incoming),
        SimApi::Anthropic => anthropic::read(incoming),
        SimApi::Gemini => gemini::read(incoming),
    }
}

/// Refuses what the real provider refuses, and removes what it drops.
pub fn check(incoming: &WireRequest, prompt: &mut SeenPrompt) -> Checked {
    match incoming.route.api {
        SimApi::Chat => chat::check(incoming, prompt),
        SimApi::Responses => responses::check(incoming, prompt),
        SimApi::Anthropic => anthropic::check(incoming, prompt),
        SimApi::Gemini => gemini::check(incoming, prompt),
    }
}

pub fn write(outgoing: &WireReply) -> SimReply {
    match outgoing.incoming.route.api {
        SimApi::Chat => chat::write(outgoing),
        SimApi::Responses => responses::write(outgoing),
        SimApi::Anthropic => anthropic::write(outgoing),
        SimApi::Gemini => gemini::write(outgoing),
    }
}

pub fn count(api: SimApi, tokens: u64) -> SimReply {
    let body = match api {
        SimApi::Gemini => json!({"totalTokens": tokens}),
        SimApi::Anthropic => json!({"input_tokens": tokens}),
        SimApi::Chat | SimApi::Responses => {
            json!({"object": "response.input_tokens", "input_tokens": tokens})
        }
    };
    SimReply::json(200, &body)
}

/// A 200 stream that holds only an error.
pub fn error_stream(api: SimApi, refusal: &SimRefusal) -> SimReply {
    let body = refusal.body(api);
    event_stream(&[if api == SimApi::Responses {
        merged(body, json!({"type": "error"}))
    } else {
        body
    }])
}

/// Server-sent events, each named after its `type` if it has one.
fn event_stream(events: &[Value]) -> SimReply {
    let frame = |event: &Value| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n").into(),
        None => format!("data: {event}\n\n").into(),
    };
    SimReply::new(200, "text/event-stream", events.iter().map(frame).collect())
}

/// The deltas that a text is streamed in.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [first, second]
        .into_iter()
        .filter(|piece| !piece.is_empty())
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
    if content.is_string() {
        std::slice::from_ref(content)
    } else {
        list(content)
    }
}

/// A text, an image or an unknown part, in any of the formats.
fn plain_part(part: &Value) -> UnitContent {
    let image = ["source", "image_url", "inlineData"]
        .iter()
        .find_map(|key| part.get(key));
    match (part.as_str().or(part["text"].as_str()), image) {
        (Some(text), _) => UnitContent::Text(text.into()),
        (None, Some(image)) => UnitContent::Image(hash(image)),
        (None, None) => UnitContent::Other(unmarked(part).to_string()),
    }
}

fn tool_result(id: &Value, content: &Value) -> UnitContent {
    let parts: Vec<UnitContent> = parts(content).iter().map(plain_part).collect();
    let joined = if content.is_object() {
        content.to_string()
    } else {
        parts.iter().map(UnitContent::text).collect()
    };
    UnitContent::Result {
        id: text(id).into(),
        text: joined,
        images: parts.iter().map(UnitContent::images).sum(),
    }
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
    hash(
        &pointers
            .iter()
            .map(|pointer| body.pointer(pointer))
            .collect::<Vec<_>>(),
    )
}
