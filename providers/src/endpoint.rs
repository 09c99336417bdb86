//! What a request path asks for.

use crate::Api;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Generate,
    CountTokens,
    /// The client asks the provider to compact its history.
    Compact,
}

/// A path whose body holds a prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub api: Api,
    pub operation: Operation,
    /// Gemini and Vertex name the model in the path.
    pub model: Option<String>,
}

const ENDINGS: [(&str, Api, Operation); 12] = [
    ("/chat/completions", Api::Chat, Operation::Generate),
    ("/responses", Api::Responses, Operation::Generate),
    ("/responses/compact", Api::Responses, Operation::Compact),
    ("/responses/input_tokens", Api::Responses, Operation::CountTokens),
    ("/v1/messages", Api::Anthropic, Operation::Generate),
    ("/messages/count_tokens", Api::Anthropic, Operation::CountTokens),
    ("/count-tokens:rawPredict", Api::Anthropic, Operation::CountTokens),
    (":rawPredict", Api::Anthropic, Operation::Generate),
    (":streamRawPredict", Api::Anthropic, Operation::Generate),
    (":generateContent", Api::Gemini, Operation::Generate),
    (":streamGenerateContent", Api::Gemini, Operation::Generate),
    (":countTokens", Api::Gemini, Operation::CountTokens),
];

impl Endpoint {
    /// Reads the upstream's whole path, without the query. Any prefix is allowed.
    pub fn of(path: &str) -> Option<Endpoint> {
        let &(ending, api, operation) = ENDINGS.iter().find(|(ending, ..)| path.ends_with(ending))?;
        if ending.ends_with("Predict") && !path.contains("/publishers/anthropic/") {
            return None;
        }
        let named = |before: &str| Some(path.rsplit_once(before)?.1.split([':', '/']).next()?.to_owned());
        let model = if ending.starts_with(':') { named("/models/") } else { named("/deployments/") };
        Some(Endpoint { api, operation, model })
    }

    /// The plain generating endpoint of an API.
    pub fn generate(api: Api, model: &str) -> Endpoint {
        Endpoint { api, operation: Operation::Generate, model: Some(model.to_owned()) }
    }
}
