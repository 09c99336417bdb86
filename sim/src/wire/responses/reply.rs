//! OpenAI Responses: writing a reply.

use serde_json::{Value, json};

use super::{REASONED, binding};
use crate::route::RouteOperation;
use crate::seal::seal;
use crate::wire::{WireReply, event_stream, list, merged, pieces, text};
use crate::{ModelCall, SimReply, SimStop};

pub fn write(outgoing: &WireReply) -> SimReply {
    let incomplete = match outgoing.answer.stop {
        SimStop::Done => None,
        SimStop::Length if outgoing.prompt.max_output == Some(0) => None,
        SimStop::Length => Some(json!({"reason": "max_output_tokens"})),
        SimStop::Refusal => Some(json!({"reason": "content_filter"})),
    };
    let is_compact = outgoing.incoming.route.operation == RouteOperation::Compact;
    let mut response = json!({
        "id": format!("resp_{:016x}", outgoing.key),
        "object": if is_compact { "response.compaction" } else { "response" },
        "created_at": outgoing.at,
        "model": outgoing.prompt.model,
        "status": if incomplete.is_some() { "incomplete" } else { "completed" },
        "incomplete_details": incomplete,
        "error": null,
        "output": if outgoing.prompt.compact { compacted(outgoing, is_compact) } else { items(outgoing) },
        "usage": usage(outgoing),
    });
    if outgoing.incoming.profile.binds_thinking {
        response["input_transformations"] = binding::transformations(outgoing).into();
    }
    if outgoing.prompt.stream {
        stream(response)
    } else {
        SimReply::json(200, &response)
    }
}

fn usage(outgoing: &WireReply) -> Value {
    let usage = outgoing.usage;
    outgoing.report(
        json!({
            "input_tokens": usage.prompt(),
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.prompt() + usage.output,
        }),
        json!({"input_tokens_details": {
            "cached_tokens": usage.cache_read,
            "cache_write_tokens": usage.written(),
            "cache_write_tokens_details": {"ttl_30m_tokens": usage.cache_write, "ttl_12h_tokens": usage.cache_write_long},
        }}),
    )
}

/// The opaque item, which `/responses/compact` puts after the user's own messages.
fn compacted(outgoing: &WireReply, with_user_messages: bool) -> Vec<Value> {
    let input = list(&outgoing.incoming.body["input"]);
    let kept = input
        .iter()
        .filter(|item| with_user_messages && item["role"] == "user")
        .cloned();
    let id = format!("cmp_{:016x}", outgoing.key);
    kept.chain([json!({"type": "compaction", "id": id, "encrypted_content": seal("compaction", &[outgoing.key])})])
        .collect()
}

fn items(outgoing: &WireReply) -> Vec<Value> {
    let WireReply { answer, key, .. } = outgoing;
    let tag = if answer.thinking.is_some() {
        REASONED
    } else {
        "_"
    };
    let reasoning = answer.thinking.iter().map(|thinking| {
        json!({
            "type": "reasoning",
            "id": format!("rs_{key:016x}"),
            "summary": [{"type": "summary_text", "text": thinking}],
            "encrypted_content": seal("reasoning", &[binding::prefix_of(outgoing.prompt)]),
        })
    });
    let message = (!answer.text.is_empty()).then(|| {
        json!({
            "type": "message",
            "id": format!("msg_0{tag}{key:016x}"),
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": answer.text, "annotations": []}],
        })
    });
    let calls = answer
        .calls
        .iter()
        .enumerate()
        .map(|(index, call)| call_item(call, &format!("{index}{tag}{key:016x}")));
    reasoning.chain(message).chain(calls).collect()
}

fn call_item(call: &ModelCall, id: &str) -> Value {
    let mut item = if call.custom {
        json!({"type": "custom_tool_call", "id": format!("ctc_{id}"), "input": call.arguments})
    } else {
        json!({"type": "function_call", "id": format!("fc_{id}"), "arguments": call.arguments})
    };
    if let Some(namespace) = &call.namespace {
        item["namespace"] = json!(namespace);
    }
    merged(
        item,
        json!({"call_id": call.id, "name": call.name, "status": "completed"}),
    )
}

fn stream(response: Value) -> SimReply {
    let begun = merged(
        response.clone(),
        json!({"status": "in_progress", "output": [], "usage": null, "incomplete_details": null}),
    );
    let mut events = vec![json!({"type": "response.created", "response": begun})];
    for (index, item) in list(&response["output"]).iter().enumerate() {
        let (emptied, progress) = progress(item);
        let place = json!({"item_id": item["id"], "output_index": index});
        events.push(
            json!({"type": "response.output_item.added", "output_index": index, "item": merged(item.clone(), emptied)}),
        );
        events.extend(
            progress
                .into_iter()
                .map(|event| merged(event, place.clone())),
        );
        events.push(
            json!({"type": "response.output_item.done", "output_index": index, "item": item}),
        );
    }
    events.push(
        json!({"type": format!("response.{}", text(&response["status"])), "response": response}),
    );
    for (number, event) in events.iter_mut().enumerate() {
        event["sequence_number"] = json!(number);
    }
    event_stream(&events)
}

/// The fields that an item starts without, and the events that fill them.
fn progress(item: &Value) -> (Value, Vec<Value>) {
    match text(&item["type"]) {
        "message" => (
            json!({"content": []}),
            part_events(
                &item["content"][0],
                "content_part",
                "output_text",
                "content_index",
            ),
        ),
        "reasoning" => (
            json!({"summary": [], "encrypted_content": null}),
            part_events(
                &item["summary"][0],
                "reasoning_summary_part",
                "reasoning_summary_text",
                "summary_index",
            ),
        ),
        "function_call" => (
            json!({"arguments": ""}),
            field_events(item, "arguments", "function_call_arguments"),
        ),
        "custom_tool_call" => (
            json!({"input": ""}),
            field_events(item, "input", "custom_tool_call_input"),
        ),
        _ => (json!({}), Vec::new()),
    }
}

fn part_events(part: &Value, part_event: &str, text_event: &str, index_key: &str) -> Vec<Value> {
    let added = json!({"type": format!("response.{part_event}.added"), "part": merged(part.clone(), json!({"text": ""}))});
    let done = json!({"type": format!("response.{part_event}.done"), "part": part});
    let events = [added]
        .into_iter()
        .chain(field_events(part, "text", text_event))
        .chain([done]);
    events
        .map(|event| merged(event, json!({index_key: 0})))
        .collect()
}

fn field_events(owner: &Value, field: &str, event: &str) -> Vec<Value> {
    let deltas = pieces(text(&owner[field]))
        .map(|piece| json!({"type": format!("response.{event}.delta"), "delta": piece}));
    deltas
        .chain([json!({"type": format!("response.{event}.done"), field: owner[field]})])
        .collect()
}
