//! OpenAI Chat Completions.

use serde_json::{Value, json};

use super::openai_cache::{self, breakpoint};
use super::{
    WireReply, WireRequest, event_stream, list, merged, parts, pieces, plain_part, settings, text,
    tool_result,
};
use crate::refusal::{Checked, require};
use crate::{ModelCall, SeenPrompt, SimReply, SimRole, SimStop, Unit, UnitContent};

pub fn read(incoming: &WireRequest) -> SeenPrompt {
    let body = incoming.body;
    let tools = body
        .get("tools")
        .map(|tools| Unit::new(SimRole::System, UnitContent::Tools(tools.to_string()), None));
    let messages = list(&body["messages"])
        .iter()
        .enumerate()
        .flat_map(|(index, message)| units(index, message));
    SeenPrompt {
        units: tools.into_iter().chain(messages).collect(),
        stream: body["stream"] == true,
        max_output: body["max_completion_tokens"]
            .as_u64()
            .or(body["max_tokens"].as_u64()),
        settings: settings(body, &openai_cache::SETTINGS),
        ..SeenPrompt::default()
    }
}

fn units(index: usize, message: &Value) -> Vec<Unit> {
    let content = &message["content"];
    let role = match text(&message["role"]) {
        "tool" => {
            let result = tool_result(&message["tool_call_id"], content);
            return vec![Unit::new(SimRole::Tool, result, Some(index)).marked(breakpoint(content))];
        }
        "assistant" => SimRole::Assistant,
        "user" => SimRole::User,
        _ => SimRole::System,
    };
    let unit = |content| Unit::new(role, content, Some(index));
    let thinking = message["reasoning_content"].as_str();
    let thinking = thinking.map(|text| {
        unit(UnitContent::Thinking {
            text: text.into(),
            signature: String::new(),
        })
    });
    let said = parts(content)
        .iter()
        .map(|part| unit(plain_part(part)).marked(breakpoint(part)));
    let calls = list(&message["tool_calls"]).iter().map(|call| {
        unit(UnitContent::Call(ModelCall {
            id: text(&call["id"]).into(),
            name: text(&call["function"]["name"]).into(),
            arguments: text(&call["function"]["arguments"]).into(),
            ..ModelCall::default()
        }))
    });
    thinking.into_iter().chain(said).chain(calls).collect()
}

pub fn check(incoming: &WireRequest, prompt: &mut SeenPrompt) -> Checked {
    let body = incoming.body;
    require(
        !list(&body["messages"]).is_empty(),
        || "Missing required parameter: 'messages'.",
    )?;
    require(
        prompt.max_output != Some(0),
        || "Invalid 'max_tokens': integer below minimum value.",
    )?;
    require(
        prompt.stream || body["stream_options"].is_null(),
        || "The 'stream_options' parameter is only allowed when 'stream' is enabled.",
    )?;
    let mut open: Vec<&str> = Vec::new();
    for message in list(&body["messages"]) {
        if message["role"] == "tool" {
            let id = text(&message["tool_call_id"]);
            require(
                open.contains(&id),
                || "Invalid parameter: messages with role 'tool' must be a response to a preceeding message with 'tool_calls'.",
            )?;
            open.retain(|call| *call != id);
            continue;
        }
        all_answered(&open)?;
        open = list(&message["tool_calls"])
            .iter()
            .map(|call| text(&call["id"]))
            .collect();
        let lacks_reasoning = !open.is_empty() && message["reasoning_content"].is_null();
        require(
            !(lacks_reasoning && prompt.model.starts_with("deepseek")),
            || "The `reasoning_content` in the thinking mode must be passed back to the API.",
        )?;
    }
    all_answered(&open)?;
    openai_cache::settle(incoming, prompt)
}

fn all_answered(open: &[&str]) -> Checked {
    require(open.is_empty(), || {
        format!(
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each \
             'tool_call_id'. The following tool_call_ids did not have response messages: {}",
            open.join(", ")
        )
    })
}

pub fn write(outgoing: &WireReply) -> SimReply {
    let WireReply { answer, usage, .. } = outgoing;
    let finish_reason = match answer.stop {
        SimStop::Done if answer.calls.is_empty() => "stop",
        SimStop::Done => "tool_calls",
        SimStop::Length => "length",
        SimStop::Refusal => "content_filter",
    };
    let usage = outgoing.report(
        json!({"prompt_tokens": usage.prompt(), "completion_tokens": usage.output, "total_tokens": usage.prompt() + usage.output}),
        json!({"prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.written()}}),
    );
    if outgoing.prompt.stream {
        return stream(outgoing, finish_reason, usage);
    }
    let mut message =
        json!({"role": "assistant", "content": Some(&answer.text).filter(|text| !text.is_empty())});
    if let Some(thinking) = &answer.thinking {
        message["reasoning_content"] = json!(thinking);
    }
    if !answer.calls.is_empty() {
        message["tool_calls"] = answer
            .calls
            .iter()
            .map(|call| tool_call(call, &call.arguments))
            .collect();
    }
    let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason});
    SimReply::json(
        200,
        &envelope(
            outgoing,
            "chat.completion",
            json!({"choices": [choice], "usage": usage}),
        ),
    )
}

fn stream(outgoing: &WireReply, finish_reason: &str, usage: Value) -> SimReply {
    let answer = outgoing.answer;
    let mut deltas = vec![json!({"role": "assistant", "content": ""})];
    deltas.extend(
        answer
            .thinking
            .iter()
            .map(|thinking| json!({"reasoning_content": thinking})),
    );
    deltas.extend(pieces(&answer.text).map(|piece| json!({"content": piece})));
    for (index, call) in answer.calls.iter().enumerate() {
        deltas.push(json!({"tool_calls": [merged(tool_call(call, ""), json!({"index": index}))]}));
        let arguments =
            |piece| json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]});
        deltas.extend(pieces(&call.arguments).map(arguments));
    }
    let choice = |delta, reason: Option<&str>| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]});
    let mut chunks: Vec<Value> = deltas
        .into_iter()
        .map(|delta| choice(delta, None))
        .collect();
    chunks.push(choice(json!({}), Some(finish_reason)));
    if outgoing.incoming.body["stream_options"]["include_usage"] == true && !usage.is_null() {
        chunks.push(json!({"choices": [], "usage": usage}));
    }
    let events: Vec<Value> = chunks
        .into_iter()
        .map(|chunk| envelope(outgoing, "chat.completion.chunk", chunk))
        .collect();
    let mut reply = event_stream(&events);
    reply.chunks.push("data: [DONE]\n\n".into());
    reply
}

fn tool_call(call: &ModelCall, arguments: &str) -> Value {
    json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}})
}

fn envelope(outgoing: &WireReply, object: &str, fields: Value) -> Value {
    let id = format!("chatcmpl-{:016x}", outgoing.key);
    merged(
        json!({"id": id, "object": object, "created": outgoing.at, "model": outgoing.prompt.model}),
        fields,
    )
}
