//! The least that each API's stream needs: a start, a piece of text, and an end with a tool call and the usage.

use longhaul_sim::SimApi;
use serde_json::{Value, json};

const BYTES_PER_TOKEN: usize = 3;
const FRESH_TOKENS: usize = 100;
const OUTPUT_TOKENS: usize = 50;

/// One reply, which reports a prompt that was nearly all read from the cache.
#[derive(Clone, Copy)]
pub struct Events {
    api: SimApi,
    cached_tokens: usize,
}

impl Events {
    pub fn new(api: SimApi, body_bytes: usize) -> Events {
        let cached_tokens = body_bytes / BYTES_PER_TOKEN;
        Events { api, cached_tokens }
    }

    /// A word that only a complete stream holds.
    pub fn last_word(api: SimApi) -> &'static str {
        match api {
            SimApi::Anthropic => "message_stop",
            SimApi::Chat => "[DONE]",
            SimApi::Responses => "response.completed",
            SimApi::Gemini => "finishReason",
        }
    }

    pub fn start(self) -> String {
        match self.api {
            SimApi::Anthropic => {
                let usage = json!({
                    "input_tokens": 3,
                    "cache_read_input_tokens": self.cached_tokens,
                    "cache_creation_input_tokens": FRESH_TOKENS,
                    "output_tokens": 1,
                });
                let message = json!({"id": "msg_1", "content": [], "usage": usage});
                event(json!({"type": "message_start", "message": message}))
            }
            SimApi::Responses => {
                event(json!({"type": "response.created", "response": {"id": "resp_1"}}))
            }
            SimApi::Chat | SimApi::Gemini => String::new(),
        }
    }

    /// The text is `@` and the stamp.
    pub fn text(self, stamp: u64) -> String {
        let text = format!("@{stamp} ");
        event(match self.api {
            SimApi::Anthropic => json!({
                "type": "content_block_delta",
                "index": 0,
                "delta": {"type": "text_delta", "text": text},
            }),
            SimApi::Chat => json!({"choices": [{"index": 0, "delta": {"content": text}}]}),
            SimApi::Responses => json!({"type": "response.output_text.delta", "delta": text}),
            SimApi::Gemini => json!({"candidates": [{"content": {"parts": [{"text": text}]}}]}),
        })
    }

    pub fn end(self) -> String {
        let cached = json!({"cached_tokens": self.cached_tokens});
        let prompt_tokens = self.cached_tokens + FRESH_TOKENS;
        match self.api {
            SimApi::Anthropic => {
                let call = json!({"type": "tool_use", "id": "t", "name": "bash", "input": {}});
                let events = [
                    json!({"type": "content_block_start", "index": 1, "content_block": call}),
                    json!({
                        "type": "message_delta",
                        "delta": {"stop_reason": "tool_use"},
                        "usage": {"output_tokens": OUTPUT_TOKENS},
                    }),
                    json!({"type": "message_stop"}),
                ];
                events.map(event).concat()
            }
            SimApi::Chat => {
                let function = json!({"name": "bash", "arguments": "{}"});
                let delta = json!({"tool_calls": [{"index": 0, "id": "t", "function": function}]});
                let usage = json!({
                    "prompt_tokens": prompt_tokens,
                    "prompt_tokens_details": cached,
                    "completion_tokens": OUTPUT_TOKENS,
                });
                let events = [
                    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls"}]}),
                    json!({"choices": [], "usage": usage}),
                ];
                events.map(event).concat() + "data: [DONE]\n\n"
            }
            SimApi::Responses => {
                let call = json!({"type": "function_call", "call_id": "t", "name": "bash", "arguments": "{}"});
                let usage = json!({
                    "input_tokens": prompt_tokens,
                    "input_tokens_details": cached,
                    "output_tokens": OUTPUT_TOKENS,
                });
                let response = json!({"id": "resp_1", "status": "completed", "output": [call], "usage": usage});
                let events = [
                    json!({"type": "response.output_item.done", "output_index": 1, "item": call}),
                    json!({"type": "response.completed", "response": response}),
                ];
                events.map(event).concat()
            }
            SimApi::Gemini => {
                let call = json!({"functionCall": {"name": "bash", "args": {}}});
                event(json!({
                    "candidates": [{"content": {"parts": [call]}, "finishReason": "STOP"}],
                    "usageMetadata": {
                        "promptTokenCount": prompt_tokens,
                        "cachedContentTokenCount": self.cached_tokens,
                        "candidatesTokenCount": OUTPUT_TOKENS,
                    },
                }))
            }
        }
    }
}

fn event(data: Value) -> String {
    match data["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {data}\n\n"),
        None => format!("data: {data}\n\n"),
    }
}
