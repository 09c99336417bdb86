//! A reply, streamed or not, as a turn.

use serde_json::Value;

use super::Turn;
use crate::wire::{list, text};
use crate::{ModelCall, SimApi, SimStop};

pub fn turn(api: SimApi, body: &[u8]) -> Result<Turn, String> {
    let mut reader = TurnReader {
        turn: Turn {
            origin: Some(api),
            ..Turn::default()
        },
        ended: false,
    };
    for event in events(&String::from_utf8_lossy(&crate::bedrock::unframed(body)))? {
        if !event["error"].is_null() {
            return Err(text(&event["error"]["message"]).into());
        }
        match api {
            SimApi::Chat => reader.chat(&event["choices"][0]),
            SimApi::Responses => reader.responses(event.get("response").unwrap_or(&event)),
            SimApi::Anthropic => reader.anthropic(&event),
            SimApi::Gemini => {
                reader.gemini(&event.get("response").unwrap_or(&event)["candidates"][0])
            }
        }
    }
    if reader.ended {
        Ok(reader.turn)
    } else {
        Err("the reply ended before its stop reason".into())
    }
}

fn events(body: &str) -> Result<Vec<Value>, String> {
    let parse =
        |json: &str| serde_json::from_str(json).map_err(|error| format!("{error} in {json:.200}"));
    if body.starts_with('{') {
        return Ok(vec![parse(body)?]);
    }
    body.lines()
        .filter_map(|line| line.strip_prefix("data: "))
        .filter(|data| *data != "[DONE]")
        .map(parse)
        .collect()
}

struct TurnReader {
    turn: Turn,
    ended: bool,
}

impl TurnReader {
    fn chat(&mut self, choice: &Value) {
        let message = choice.get("delta").unwrap_or(&choice["message"]);
        self.say(&message["content"]);
        self.think(&message["reasoning_content"]);
        for call in list(&message["tool_calls"]) {
            if call["id"].is_string() {
                self.begin_call(&call["id"], &call["function"]["name"]);
            }
            self.add_arguments(text(&call["function"]["arguments"]));
        }
        self.stop(&choice["finish_reason"]);
    }

    /// Only a finished response has output.
    fn responses(&mut self, response: &Value) {
        for item in list(&response["output"]) {
            if item["type"] == "reasoning" {
                self.think(&item["summary"][0]["text"]);
                self.sign(&item["encrypted_content"]);
                self.turn.reasoning_id = item["id"].as_str().map(str::to_owned);
            } else if item["call_id"].is_string() {
                self.begin_call(&item["call_id"], &item["name"]).custom =
                    item["type"] == "custom_tool_call";
                self.add_arguments(text(item.get("input").unwrap_or(&item["arguments"])));
            } else {
                self.say(&item["content"][0]["text"]);
            }
        }
        if response["status"] != "in_progress" {
            self.stop(
                response["incomplete_details"]
                    .get("reason")
                    .unwrap_or(&response["status"]),
            );
        }
    }

    fn anthropic(&mut self, event: &Value) {
        for piece in list(&event["content"])
            .iter()
            .chain([&event["content_block"], &event["delta"]])
        {
            self.say(&piece["text"]);
            self.think(&piece["thinking"]);
            self.sign(&piece["signature"]);
            if piece["type"] == "tool_use" {
                self.begin_call(&piece["id"], &piece["name"]);
                if event["type"] == "message" {
                    self.add_arguments(&piece["input"].to_string());
                }
            }
            self.add_arguments(text(&piece["partial_json"]));
        }
        self.stop(&event.get("delta").unwrap_or(event)["stop_reason"]);
    }

    fn gemini(&mut self, candidate: &Value) {
        for part in list(&candidate["content"]["parts"]) {
            self.sign(&part["thoughtSignature"]);
            if let Some(call) = part.get("functionCall") {
                self.begin_call(&call["id"], &call["name"]).arguments = call["args"].to_string();
            } else if part["thought"] == true {
                self.think(&part["text"]);
            } else {
                self.say(&part["text"]);
            }
        }
        self.stop(&candidate["finishReason"]);
    }

    fn say(&mut self, piece: &Value) {
        self.turn.answer.text += text(piece);
    }

    fn think(&mut self, piece: &Value) {
        if let Some(piece) = piece.as_str() {
            self.turn
                .answer
                .thinking
                .get_or_insert_default()
                .push_str(piece);
        }
    }

    fn sign(&mut self, signature: &Value) {
        if let Some(signature) = signature.as_str() {
            self.turn.signature = Some(signature.into());
        }
    }

    fn begin_call(&mut self, id: &Value, name: &Value) -> &mut ModelCall {
        self.turn.answer.calls.push_mut(ModelCall {
            id: text(id).into(),
            name: text(name).into(),
            ..ModelCall::default()
        })
    }

    fn add_arguments(&mut self, piece: &str) {
        if let Some(call) = self.turn.answer.calls.last_mut() {
            call.arguments += piece;
        }
    }

    fn stop(&mut self, reason: &Value) {
        let Some(reason) = reason.as_str() else {
            return;
        };
        self.ended = true;
        self.turn.answer.stop = match reason {
            "length" | "max_tokens" | "max_output_tokens" | "MAX_TOKENS" => SimStop::Length,
            "content_filter" | "refusal" | "SAFETY" => SimStop::Refusal,
            _ => SimStop::Done,
        };
    }
}
