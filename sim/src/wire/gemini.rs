//! Gemini's generateContent, also as Vertex and Code Assist serve it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{WireReply, WireRequest, event_stream, list, pieces, plain_part, settings, text};
use crate::refusal::{Checked, require};
use crate::route::RouteOperation;
use crate::seal::{open, seal};
use crate::{ModelCall, SeenPrompt, SimReply, SimRole, SimStop, Unit, UnitContent};

const SUBJECT: &str = "thought";
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

fn unwrapped(body: &Value) -> &Value {
    body.get("request")
        .or(body.get("generateContentRequest"))
        .unwrap_or(body)
}

pub fn read(incoming: &WireRequest) -> SeenPrompt {
    let body = unwrapped(incoming.body);
    let system = list(&body["systemInstruction"]["parts"])
        .iter()
        .map(plain_part);
    let tools = body
        .get("tools")
        .map(|tools| UnitContent::Tools(tools.to_string()));
    let mut units: Vec<Unit> = system
        .chain(tools)
        .map(|content| Unit::new(SimRole::System, content, None))
        .collect();
    for (index, turn) in list(&body["contents"]).iter().enumerate() {
        for part in list(&turn["parts"]) {
            let role = match part.get("functionResponse") {
                Some(_) => SimRole::Tool,
                None if turn["role"] == "model" => SimRole::Assistant,
                None => SimRole::User,
            };
            units.push(Unit::new(role, content(part), Some(index)));
        }
    }
    SeenPrompt {
        units,
        stream: incoming.route.stream,
        max_output: body["generationConfig"]["maxOutputTokens"].as_u64(),
        delta: body["cachedContent"].is_string(),
        settings: settings(body, &["/toolConfig"]),
        ..SeenPrompt::default()
    }
}

fn content(part: &Value) -> UnitContent {
    if let Some(call) = part.get("functionCall") {
        UnitContent::Call(ModelCall {
            id: text(&call["id"]).into(),
            ..ModelCall::new(text(&call["name"]), call["args"].clone())
        })
    } else if let Some(result) = part.get("functionResponse") {
        let response = &result["response"];
        let sole = response
            .as_object()
            .filter(|fields| fields.len() == 1)
            .and_then(|fields| fields.values().next());
        let output = sole
            .and_then(Value::as_str)
            .map_or_else(|| response.to_string(), str::to_owned);
        let media = list(&result["parts"])
            .iter()
            .map(|part| &part["inlineData"]);
        let (documents, images): (Vec<_>, Vec<_>) =
            media.partition(|inline| inline["mimeType"] == "text/plain");
        let decoded = |inline: &Value| {
            String::from_utf8(BASE64_STANDARD.decode(text(&inline["data"])).ok()?).ok()
        };
        let output = [output]
            .into_iter()
            .chain(documents.into_iter().filter_map(decoded))
            .collect();
        UnitContent::Result {
            id: text(&result["id"]).into(),
            text: output,
            images: images.len() as u64,
        }
    } else if part["thought"] == true {
        UnitContent::Thinking {
            text: text(&part["text"]).into(),
            signature: text(&part["thoughtSignature"]).into(),
        }
    } else {
        plain_part(part)
    }
}

pub fn check(incoming: &WireRequest, prompt: &SeenPrompt) -> Checked {
    let turns = list(&unwrapped(incoming.body)["contents"]);
    require(
        !turns.is_empty(),
        || "* GenerateContentRequest.contents: contents is not specified",
    )?;
    for turn in turns {
        require(
            !list(&turn["parts"]).is_empty(),
            || "contents.parts must not be empty.",
        )?;
        require(
            with(turn, "functionResponse")
                .all(|part| part["functionResponse"]["response"].is_object()),
            || "Invalid value at 'function_response.response' (type.googleapis.com/google.protobuf.Struct)",
        )?;
    }
    if prompt.delta || incoming.route.operation == RouteOperation::Count {
        return Ok(());
    }
    check_order(turns)?;
    check_signatures(turns, !prompt.model.starts_with("gemini-2"))
}

fn with<'a>(turn: &'a Value, key: &'a str) -> impl Iterator<Item = &'a Value> {
    list(&turn["parts"])
        .iter()
        .filter(move |part| part.get(key).is_some())
}

fn check_order(turns: &[Value]) -> Checked {
    const UNEQUAL: &str = "Please ensure that the number of function response parts is equal to the number of \
                           function call parts of the function call turn.";
    let mut open_calls = 0;
    let mut after_user = false;
    for turn in turns {
        let responses = with(turn, "functionResponse").count();
        require(
            responses == 0 || open_calls > 0,
            || "Please ensure that function response turn comes immediately after a function call turn.",
        )?;
        require(responses == open_calls, || UNEQUAL)?;
        open_calls = with(turn, "functionCall").count();
        require(
            open_calls == 0 || after_user,
            || "Please ensure that function call turn comes immediately after a user turn or after a function response turn.",
        )?;
        after_user = turn["role"] != "model";
    }
    require(open_calls == 0, || UNEQUAL)
}

fn check_signatures(turns: &[Value], required: bool) -> Checked {
    for part in turns.iter().flat_map(|turn| with(turn, "thoughtSignature")) {
        let signature = text(&part["thoughtSignature"]);
        require(
            signature == NO_SIGNATURE || open::<1>(SUBJECT, signature).is_some(),
            || "Corrupted thought signature.",
        )?;
    }
    let is_human =
        |turn: &Value| turn["role"] != "model" && with(turn, "functionResponse").next().is_none();
    let current = turns.iter().rev().take_while(|turn| !is_human(turn));
    let mut first_calls = current.filter_map(|turn| with(turn, "functionCall").next());
    require(
        !required || first_calls.all(|part| part["thoughtSignature"].is_string()),
        || "Function call is missing a thought_signature in functionCall parts.",
    )
}

pub fn write(outgoing: &WireReply) -> SimReply {
    let answer = outgoing.answer;
    let thought: Vec<Value> = answer
        .thinking
        .iter()
        .map(|text| json!({"text": text, "thought": true}))
        .collect();
    let mut calls: Vec<Value> = answer
        .calls
        .iter()
        .map(|call| json!({"functionCall": {"name": call.name, "args": call.input()}}))
        .collect();
    if let Some(first) = calls.first_mut() {
        first["thoughtSignature"] = json!(seal(SUBJECT, &[outgoing.key]));
    }
    if !outgoing.prompt.stream {
        let said = (!answer.text.is_empty()).then(|| json!({"text": answer.text}));
        return SimReply::json(
            200,
            &chunk(
                outgoing,
                thought.into_iter().chain(said).chain(calls).collect(),
                true,
            ),
        );
    }
    let said = pieces(&answer.text).map(|piece| json!({"text": piece}));
    let mut chunks: Vec<Value> = thought
        .into_iter()
        .chain(said)
        .map(|part| chunk(outgoing, vec![part], false))
        .collect();
    chunks.push(chunk(
        outgoing,
        if calls.is_empty() {
            vec![json!({"text": ""})]
        } else {
            calls
        },
        true,
    ));
    if outgoing.incoming.route.array {
        SimReply::json(200, &json!(chunks))
    } else {
        event_stream(&chunks)
    }
}

fn chunk(outgoing: &WireReply, parts: Vec<Value>, last: bool) -> Value {
    let usage = outgoing.usage;
    let mut chunk = json!({
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}}],
        "modelVersion": outgoing.prompt.model,
        "responseId": format!("{:016x}", outgoing.key),
    });
    if last {
        chunk["candidates"][0]["finishReason"] = json!(match outgoing.answer.stop {
            SimStop::Done => "STOP",
            SimStop::Length => "MAX_TOKENS",
            SimStop::Refusal => "SAFETY",
        });
        let thoughts = if outgoing.answer.thinking.is_some() {
            usage.output / 2
        } else {
            0
        };
        let counts = json!({
            "promptTokenCount": usage.prompt(),
            "candidatesTokenCount": usage.output - thoughts,
            "thoughtsTokenCount": thoughts,
            "totalTokenCount": usage.prompt() + usage.output,
        });
        // Google leaves out a count of zero.
        let cached = if usage.cache_read > 0 {
            json!({"cachedContentTokenCount": usage.cache_read})
        } else {
            json!({})
        };
        chunk["usageMetadata"] = outgoing.report(counts, cached);
    }
    if outgoing.incoming.route.wrapped {
        json!({"response": chunk})
    } else {
        chunk
    }
}
