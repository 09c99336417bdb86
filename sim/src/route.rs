//! Which API and operation a path names. Only the end of a path counts, so any prefix works.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use crate::{Api, Request};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Generate,
    Count,
    Compact,
}

pub struct Route<'a> {
    pub api: Api,
    pub operation: Operation,
    /// The model, where the path names it.
    pub model: Option<Cow<'a, str>>,
    /// The path asks for a stream.
    pub stream: bool,
    /// A Gemini stream without `alt=sse` is one JSON array.
    pub array: bool,
    /// Code Assist wraps requests and replies.
    pub wrapped: bool,
    /// The caller has a ChatGPT login.
    pub chatgpt: bool,
    /// Bedrock's own way to invoke a model.
    pub bedrock: bool,
}

const ENDINGS: [(&str, Api, Operation); 14] = [
    ("/messages", Api::Anthropic, Operation::Generate),
    ("/messages/count_tokens", Api::Anthropic, Operation::Count),
    ("/count-tokens:rawPredict", Api::Anthropic, Operation::Count),
    (":rawPredict", Api::Anthropic, Operation::Generate),
    (":streamRawPredict", Api::Anthropic, Operation::Generate),
    ("/invoke", Api::Anthropic, Operation::Generate),
    ("/invoke-with-response-stream", Api::Anthropic, Operation::Generate),
    ("/chat/completions", Api::Chat, Operation::Generate),
    ("/responses", Api::Responses, Operation::Generate),
    ("/responses/input_tokens", Api::Responses, Operation::Count),
    ("/responses/compact", Api::Responses, Operation::Compact),
    (":generateContent", Api::Gemini, Operation::Generate),
    (":streamGenerateContent", Api::Gemini, Operation::Generate),
    (":countTokens", Api::Gemini, Operation::Count),
];

impl<'a> Route<'a> {
    pub fn of(request: &'a Request) -> Option<Self> {
        let target = &request.path;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let &(ending, api, operation) = ENDINGS.iter().find(|(ending, ..)| path.ends_with(ending))?;
        let named = path.rsplit_once("/models/").or_else(|| path.rsplit_once("/deployments/"));
        let named = named.and_then(|(_, rest)| rest.split([':', '/']).next());
        let invoked = path.strip_suffix(ending).and_then(|rest| rest.rsplit_once("/model/")).map(|(_, model)| model);
        let has_signed_in = request.header("authorization").is_some_and(|token| token.starts_with("Bearer eyJ"));
        Some(Route {
            api,
            operation,
            model: invoked.or(named).map(|model| percent_decode_str(model).decode_utf8_lossy()),
            stream: ending.starts_with(":stream") || ending.ends_with("-stream"),
            array: api == Api::Gemini && !query.contains("alt=sse"),
            wrapped: path.contains("/v1internal:"),
            chatgpt: path.contains("/backend-api/") || has_signed_in,
            bedrock: ending.starts_with("/invoke"),
        })
    }
}
