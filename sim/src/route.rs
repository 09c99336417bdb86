//! Which API and operation a path names. Only the end of a path counts, so any prefix works.

use crate::Api;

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
    pub model: Option<&'a str>,
    /// The path asks for a stream.
    pub stream: bool,
    /// A Gemini stream without `alt=sse` is one JSON array.
    pub array: bool,
    /// Code Assist wraps requests and replies.
    pub wrapped: bool,
    pub chatgpt: bool,
}

const ENDINGS: [(&str, Api, Operation); 12] = [
    ("/messages", Api::Anthropic, Operation::Generate),
    ("/messages/count_tokens", Api::Anthropic, Operation::Count),
    ("/count-tokens:rawPredict", Api::Anthropic, Operation::Count),
    (":rawPredict", Api::Anthropic, Operation::Generate),
    (":streamRawPredict", Api::Anthropic, Operation::Generate),
    ("/chat/completions", Api::Chat, Operation::Generate),
    ("/responses", Api::Responses, Operation::Generate),
    ("/responses/input_tokens", Api::Responses, Operation::Count),
    ("/responses/compact", Api::Responses, Operation::Compact),
    (":generateContent", Api::Gemini, Operation::Generate),
    (":streamGenerateContent", Api::Gemini, Operation::Generate),
    (":countTokens", Api::Gemini, Operation::Count),
];

impl<'a> Route<'a> {
    pub fn of(target: &'a str) -> Option<Self> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let &(ending, api, operation) = ENDINGS.iter().find(|(ending, ..)| path.ends_with(ending))?;
        let named = path.rsplit_once("/models/").or_else(|| path.rsplit_once("/deployments/"));
        Some(Route {
            api,
            operation,
            model: named.and_then(|(_, rest)| rest.split([':', '/']).next()),
            stream: ending.starts_with(":stream"),
            array: api == Api::Gemini && !query.contains("alt=sse"),
            wrapped: path.contains("/v1internal:"),
            chatgpt: path.contains("/backend-api/"),
        })
    }
}
