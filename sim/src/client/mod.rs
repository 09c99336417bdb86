//! The harness's side: a history that is sent whole on every call, to any of the APIs.

mod receive;
mod render;

use serde_json::{Value, json};

use crate::prompt::hash;
use crate::wire::merged;
use crate::{Lifetime, ModelAnswer, ModelCall, SimApi, SimRequest};

const SYSTEM: &str = "You are a coding agent working in /work/shop. Read before you edit, keep changes small, \
                      and run the tests before you report.";

const BEDROCK_VERSION: &str = "bedrock-2023-05-31";

#[derive(Clone, Debug)]
pub struct ToolDefinition {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

impl ToolDefinition {
    /// A tool whose parameters are all required strings.
    pub fn new(name: &str, description: &str, parameters: &[&str]) -> Self {
        let properties: Value = parameters
            .iter()
            .map(|name| (*name, json!({"type": "string"})))
            .collect();
        let parameters =
            json!({"type": "object", "properties": properties, "required": parameters});
        ToolDefinition {
            name: name.into(),
            description: description.into(),
            parameters,
        }
    }
}

/// What a tool gave back.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolOutput {
    pub text: String,
    pub is_error: bool,
    /// PNG data in base64.
    pub images: Vec<String>,
}

impl ToolOutput {
    pub fn error(text: impl Into<String>) -> Self {
        ToolOutput {
            is_error: true,
            ..ToolOutput::from(text)
        }
    }
}

impl<T: Into<String>> From<T> for ToolOutput {
    fn from(text: T) -> Self {
        ToolOutput {
            text: text.into(),
            ..ToolOutput::default()
        }
    }
}

/// An answer, with what the provider needs to accept it back.
#[derive(Clone, Debug, Default)]
pub struct Turn {
    pub answer: ModelAnswer,
    /// The API that signed it. Any other gets it without its thinking.
    pub origin: Option<SimApi>,
    pub signature: Option<String>,
    pub reasoning_id: Option<String>,
}

#[derive(Clone, Debug)]
pub enum ClientMessage {
    /// Images are PNG data in base64.
    User {
        text: String,
        images: Vec<String>,
    },
    /// A system message in mid-history, or a user message on Gemini, which has none.
    System(String),
    Assistant(Turn),
    /// Each call of the turn before, with its output.
    Results(Vec<(ModelCall, ToolOutput)>),
    /// A message or item sent exactly as given.
    Raw(Value),
}

/// Clone it to fork; truncate `messages` to rewind.
#[derive(Clone, Debug)]
pub struct SimClient {
    pub api: SimApi,
    pub model: String,
    pub system: String,
    pub tools: Vec<ToolDefinition>,
    pub messages: Vec<ClientMessage>,
    pub stream: bool,
    /// Anthropic: mark the last tool, the system prompt and the newest block.
    pub markers: Option<Lifetime>,
    /// Gemini: send call ids.
    pub gemini_ids: bool,
    /// Chat: ask a stream for its usage.
    pub include_usage: bool,
    /// Goes before the API's own path.
    pub path_prefix: String,
    /// These add to or replace the usual headers.
    pub headers: Vec<(String, String)>,
    /// An object whose members add to or replace those of the body. A null removes one.
    pub fields: Value,
}

impl SimClient {
    /// The dummy credential that requests carry.
    pub const KEY: &str = "sk-simulated-0123456789abcdef";

    /// A streaming coding agent with the tools that a [`crate::WorkScript`] calls.
    pub fn new(api: SimApi) -> Self {
        SimClient {
            api,
            model: api.default_model().into(),
            system: SYSTEM.into(),
            tools: vec![
                ToolDefinition::new("read", "Read a file.", &["path"]),
                ToolDefinition::new("bash", "Run a shell command.", &["command"]),
                ToolDefinition::new(
                    "edit",
                    "Replace text in a file.",
                    &["path", "old_text", "new_text"],
                ),
                ToolDefinition::new("write", "Create a file.", &["path", "content"]),
            ],
            messages: Vec::new(),
            stream: true,
            markers: Some(Lifetime::Short),
            gemini_ids: true,
            include_usage: true,
            path_prefix: String::new(),
            headers: Vec::new(),
            fields: json!({}),
        }
    }

    /// Claude at Bedrock's `/model/MODEL/invoke` paths, with no credential.
    pub fn on_bedrock(model: &str) -> Self {
        let fields = json!({"anthropic_version": BEDROCK_VERSION});
        SimClient {
            model: model.into(),
            fields,
            ..SimClient::new(SimApi::Anthropic)
        }
    }

    /// Goes on with that API's default model.
    pub fn switch_to(&mut self, api: SimApi) {
        self.api = api;
        self.model = api.default_model().into();
    }

    pub fn user(&mut self, text: impl Into<String>) {
        self.messages.push(ClientMessage::User {
            text: text.into(),
            images: Vec::new(),
        });
    }

    /// Adds an answer that no provider signed.
    pub fn assistant(&mut self, answer: ModelAnswer) {
        self.push_turn(Turn {
            answer,
            ..Turn::default()
        });
    }

    /// Answers the calls of the last message, in order.
    pub fn results(&mut self, outputs: impl IntoIterator<Item = impl Into<ToolOutput>>) {
        if let Some(ClientMessage::Assistant(turn)) = self.messages.last() {
            let results: Vec<_> = turn
                .answer
                .calls
                .iter()
                .cloned()
                .zip(outputs.into_iter().map(Into::into))
                .collect();
            self.messages
                .extend((!results.is_empty()).then_some(ClientMessage::Results(results)));
        }
    }

    /// Adds the answer in a reply's body, streamed or not. An error, or a reply cut short, adds nothing.
    pub fn receive(&mut self, body: &[u8]) -> Result<ModelAnswer, String> {
        let turn = receive::turn(self.api, body)?;
        Ok(self.push_turn(turn))
    }

    pub fn request(&self) -> SimRequest {
        let verb = if self.stream {
            "streamGenerateContent?alt=sse"
        } else {
            "generateContent"
        };
        let path = match self.api {
            SimApi::Chat => "/v1/chat/completions".into(),
            SimApi::Responses => "/v1/responses".into(),
            SimApi::Anthropic if self.is_on_bedrock() => {
                let verb = if self.stream {
                    "invoke-with-response-stream"
                } else {
                    "invoke"
                };
                format!("/model/{}/{verb}", self.model.replace('/', "%2F"))
            }
            SimApi::Anthropic => "/v1/messages".into(),
            SimApi::Gemini => format!("/v1beta/models/{}:{verb}", self.model),
        };
        self.post(&path, &self.body())
    }

    /// A request for the size of the prompt. Chat has none.
    pub fn count_request(&self) -> Option<SimRequest> {
        let mut body = self.body();
        body.as_object_mut()?.retain(|key, _| {
            !["stream", "store", "max_tokens", "max_output_tokens"].contains(&key.as_str())
        });
        match self.api {
            SimApi::Chat => None,
            SimApi::Responses => Some(self.post("/v1/responses/input_tokens", &body)),
            SimApi::Anthropic => Some(self.post("/v1/messages/count_tokens", &body)),
            SimApi::Gemini => {
                let path = format!("/v1beta/models/{}:countTokens", self.model);
                Some(self.post(&path, &json!({"contents": body["contents"]})))
            }
        }
    }

    pub fn body(&self) -> Value {
        let mut body = merged(render::body(self), self.fields.clone());
        if let Some(fields) = body.as_object_mut() {
            let is_in_path = |key: &str| self.is_on_bedrock() && ["model", "stream"].contains(&key);
            fields.retain(|key, value| !value.is_null() && !is_in_path(key));
        }
        body
    }

    fn is_on_bedrock(&self) -> bool {
        self.fields["anthropic_version"] == BEDROCK_VERSION
    }

    fn post(&self, path: &str, body: &Value) -> SimRequest {
        let request = SimRequest::post(format!("{}{path}", self.path_prefix), body.to_string());
        let request = match self.api {
            SimApi::Chat | SimApi::Responses => {
                request.with_header("authorization", &format!("Bearer {}", Self::KEY))
            }
            SimApi::Anthropic if self.is_on_bedrock() => request,
            SimApi::Anthropic => request
                .with_header("x-api-key", Self::KEY)
                .with_header("anthropic-version", "2023-06-01"),
            SimApi::Gemini => request.with_header("x-goog-api-key", Self::KEY),
        };
        self.headers.iter().fold(request, |request, (name, value)| {
            request.with_header(name, value)
        })
    }

    /// Like a harness, makes up an id for a call that came without one.
    fn push_turn(&mut self, mut turn: Turn) -> ModelAnswer {
        for (index, call) in turn
            .answer
            .calls
            .iter_mut()
            .enumerate()
            .filter(|(_, call)| call.id.is_empty())
        {
            call.id = format!(
                "{}_{:016x}",
                call.name,
                hash(&(self.messages.len(), index, &turn.signature, &*call))
            );
        }
        let answer = turn.answer.clone();
        self.messages.push(ClientMessage::Assistant(turn));
        answer
    }
}
