//! What a request path asks for, and of whom.

use percent_encoding::percent_decode_str;

use crate::Api;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Generate,
    CountTokens,
    /// The client asks the provider to compact its history.
    Compact,
}

/// Who serves a call, where that changes what our own calls may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Seller {
    /// OpenAI, to a ChatGPT login: it takes no output limit and no cache control, and has no `/compact`.
    ChatGpt,
    /// Amazon, by its Invoke API or by Mantle. It has no compaction on demand.
    Bedrock,
    /// It passes cache markers on to Claude, also from Chat Completions.
    OpenRouter,
    #[default]
    Other,
}

/// A path whose body holds a prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub api: Api,
    pub operation: Operation,
    /// Gemini, Vertex, Azure and Bedrock name the model in the path.
    pub model: Option<String>,
}

const ENDINGS: [(&str, Api, Operation); 12] = [
    ("/chat/completions", Api::Chat, Operation::Generate),
    ("/responses", Api::Responses, Operation::Generate),
    ("/responses/compact", Api::Responses, Operation::Compact),
    (
        "/responses/input_tokens",
        Api::Responses,
        Operation::CountTokens,
    ),
    ("/v1/messages", Api::Anthropic, Operation::Generate),
    (
        "/messages/count_tokens",
        Api::Anthropic,
        Operation::CountTokens,
    ),
    (
        "/count-tokens:rawPredict",
        Api::Anthropic,
        Operation::CountTokens,
    ),
    (":rawPredict", Api::Anthropic, Operation::Generate),
    (":streamRawPredict", Api::Anthropic, Operation::Generate),
    (":generateContent", Api::Gemini, Operation::Generate),
    (":streamGenerateContent", Api::Gemini, Operation::Generate),
    (":countTokens", Api::Gemini, Operation::CountTokens),
];

/// What comes before a model's name in a path, and what ends it.
const MODEL_PLACES: [(&str, &[char]); 3] = [
    ("/model/", &['/']),
    ("/deployments/", &['/']),
    ("/models/", &[':']),
];

impl Endpoint {
    /// Reads the upstream's whole path, without the query. Any prefix is allowed.
    pub fn of(path: &str) -> Option<Endpoint> {
        if let Some(model) = bedrock_model(path) {
            let model = percent_decode_str(model).decode_utf8_lossy();
            // Bedrock's other makers have formats of their own. A profile's ARN does not say whose model it is.
            let is_claude =
                model.contains("claude") || model.contains(":application-inference-profile/");
            return is_claude.then(|| Endpoint::generate(Api::Anthropic, &model));
        }
        let &(ending, api, operation) =
            ENDINGS.iter().find(|(ending, ..)| path.ends_with(ending))?;
        if ending.ends_with("Predict") && !path.contains("/publishers/anthropic/") {
            return None;
        }
        let named = |before: &str| {
            Some(
                path.rsplit_once(before)?
                    .1
                    .split([':', '/'])
                    .next()?
                    .to_owned(),
            )
        };
        let model = if ending.starts_with(':') {
            named("/models/")
        } else {
            named("/deployments/")
        };
        Some(Endpoint {
            api,
            operation,
            model,
        })
    }

    /// The model that any path names, also one that holds no prompt.
    pub fn model_in(path: &str) -> Option<String> {
        let named =
            |(before, ends): (&str, &[char])| path.rsplit_once(before)?.1.split(ends).next();
        let name = MODEL_PLACES.into_iter().find_map(named)?;
        Some(percent_decode_str(name).decode_utf8_lossy().into_owned())
    }

    /// Whether the path is one of Amazon Bedrock's for invoking a model.
    pub fn is_bedrock(path: &str) -> bool {
        bedrock_model(path).is_some()
    }

    /// The same path for another model, where paths name one.
    pub fn path_for_model(path: &str, model: &str) -> String {
        let replace = |(before, ends): (&str, &[char])| {
            let (start, rest) = path.rsplit_once(before)?;
            Some(format!(
                "{start}{before}{}{}",
                model.replace('/', "%2F"),
                &rest[rest.find(ends)?..]
            ))
        };
        MODEL_PLACES
            .into_iter()
            .find_map(replace)
            .unwrap_or_else(|| path.to_owned())
    }

    /// The plain generating endpoint of an API.
    pub fn generate(api: Api, model: &str) -> Endpoint {
        Endpoint {
            api,
            operation: Operation::Generate,
            model: Some(model.to_owned()),
        }
    }
}

fn bedrock_model(path: &str) -> Option<&str> {
    let rest = path
        .strip_suffix("/invoke")
        .or(path.strip_suffix("/invoke-with-response-stream"))?;
    Some(rest.rsplit_once("/model/")?.1)
}
