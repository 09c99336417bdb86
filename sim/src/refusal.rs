//! Errors, in each API's own shape.

use serde_json::{Value, json};

use crate::SimApi;

#[derive(Clone, Debug)]
pub struct SimRefusal {
    pub status: u16,
    pub message: String,
    pub code: Option<&'static str>,
}

pub type Checked<T = ()> = Result<T, SimRefusal>;

/// Refuses with a 400 unless the rule holds.
pub fn require<M: Into<String>>(holds: bool, message: impl FnOnce() -> M) -> Checked {
    if holds {
        Ok(())
    } else {
        Err(SimRefusal::new(message()))
    }
}

impl SimRefusal {
    pub fn new(message: impl Into<String>) -> Self {
        SimRefusal {
            status: 400,
            message: message.into(),
            code: None,
        }
    }

    pub fn coded(self, code: &'static str) -> Self {
        SimRefusal {
            code: Some(code),
            ..self
        }
    }

    pub fn status(self, status: u16) -> Self {
        SimRefusal { status, ..self }
    }

    pub fn overflow(api: SimApi, tokens: u64, window: u64) -> Self {
        let message = match api {
            SimApi::Anthropic => {
                return SimRefusal::new(format!(
                    "prompt is too long: {tokens} tokens > {window} maximum"
                ));
            }
            SimApi::Chat => format!(
                "Input tokens exceed the configured limit of {window} tokens. Your messages resulted in {tokens} tokens."
            ),
            SimApi::Responses => "Your input exceeds the context window of this model.".into(),
            SimApi::Gemini => {
                format!(
                    "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
                )
            }
        };
        SimRefusal::new(message).coded("context_length_exceeded")
    }

    pub fn body(&self, api: SimApi) -> Value {
        let (kind, google_status) = match self.status {
            404 => ("not_found_error", "NOT_FOUND"),
            413 => ("request_too_large", "INVALID_ARGUMENT"),
            429 => ("rate_limit_error", "RESOURCE_EXHAUSTED"),
            529 => ("overloaded_error", "UNAVAILABLE"),
            500.. => ("api_error", "INTERNAL"),
            _ => ("invalid_request_error", "INVALID_ARGUMENT"),
        };
        let message = &self.message;
        match api {
            SimApi::Anthropic => {
                let mut error = json!({"type": kind, "message": message});
                if let Some(code) = self.code {
                    error["details"] = json!({"error_code": code});
                }
                json!({"type": "error", "error": error, "request_id": "req_simulated"})
            }
            SimApi::Chat | SimApi::Responses => {
                json!({"error": {"message": message, "type": kind, "param": null, "code": self.code}})
            }
            SimApi::Gemini => {
                json!({"error": {"code": self.status, "message": message, "status": google_status}})
            }
        }
    }
}
