//! Which API and operation a path names. Only the end of a path counts, so any prefix works.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use crate::{SimApi, SimRequest};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RouteOperation {
    Generate,
    Count,
    Compact,
}

pub struct SimRoute<'a> {
    pub api: SimApi,
    pub operation: RouteOperation,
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

const ENDINGS: [(&str, SimApi, RouteOperation); 14] = [
    ("/messages", SimApi::Anthropic, RouteOperation::Generate),
    (
        "/messages/count_tokens",
        SimApi::Anthropic,
        RouteOperation::Count,
    ),
    (
        "/count-tokens:rawPredict",
        SimApi::Anthropic,
        RouteOperation::Count,
    ),
    (":rawPredict", SimApi::Anthropic, RouteOperation::Generate),
    (
        ":streamRawPredict",
        SimApi::Anthropic,
        RouteOperation::Generate,
    ),
    ("/invoke", SimApi::Anthropic, RouteOperation::Generate),
    (
        "/invoke-with-response-stream",
        SimApi::Anthropic,
        RouteOperation::Generate,
    ),
    ("/chat/completions", SimApi::Chat, RouteOperation::Generate),
    ("/responses", SimApi::Responses, RouteOperation::Generate),
    (
        "/responses/input_tokens",
        SimApi::Responses,
        RouteOperation::Count,
    ),
    (
        "/responses/compact",
        SimApi::Responses,
        RouteOperation::Compact,
    ),
    (":generateContent", SimApi::Gemini, RouteOperation::Generate),
    (
        ":streamGenerateContent",
        SimApi::Gemini,
        RouteOperation::Generate,
    ),
    (":countTokens", SimApi::Gemini, RouteOperation::Count),
];

impl<'a> SimRoute<'a> {
    pub fn of(request: &'a SimRequest) -> Option<Self> {
        let target = &request.path;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let &(ending, api, operation) =
            ENDINGS.iter().find(|(ending, ..)| path.ends_with(ending))?;
        let named = path
            .rsplit_once("/models/")
            .or_else(|| path.rsplit_once("/deployments/"));
        let named = named.and_then(|(_, rest)| rest.split([':', '/']).next());
        let invoked = path
            .strip_suffix(ending)
            .and_then(|rest| rest.rsplit_once("/model/"))
            .map(|(_, model)| model);
        let has_signed_in = request
            .header("authorization")
            .is_some_and(|token| token.starts_with("Bearer eyJ"));
        Some(SimRoute {
            api,
            operation,
            model: invoked
                .or(named)
                .map(|model| percent_decode_str(model).decode_utf8_lossy()),
            stream: ending.starts_with(":stream") || ending.ends_with("-stream"),
            array: api == SimApi::Gemini && !query.contains("alt=sse"),
            wrapped: path.contains("/v1internal:"),
            chatgpt: path.contains("/backend-api/") || has_signed_in,
            bedrock: ending.starts_with("/invoke"),
        })
    }
}
