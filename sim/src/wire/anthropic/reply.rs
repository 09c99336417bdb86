//! Anthropic Messages: writing a reply.

use serde_json::{Value, json};

use super::binding::{self, Binding};
use crate::wire::{WireReply, event_stream, list, merged, pieces, text};
use crate::{SimReply, SimStop, SimUsage};

pub fn write(outgoing: &WireReply) -> SimReply {
    let WireReply { answer, prompt, .. } = outgoing;
    let stop_reason = match answer.stop {
        SimStop::Done if prompt.compact => "compaction",
        SimStop::Done if answer.calls.is_empty() => "end_turn",
        SimStop::Done => "tool_use",
        SimStop::Length => "max_tokens",
        SimStop::Refusal => "refusal",
    };
    let mut message = json!({
        "id": format!("msg_{:016x}", outgoing.key),
        "type": "message",
        "role": "assistant",
        "model": prompt.model,
        "content": blocks(outgoing),
        "stop_reason": stop_reason,
        "stop_sequence": null,
        "usage": usage(outgoing),
    });
    if outgoing.incoming.has_beta(binding::BETA) {
        let dropped = json!({"type": "thinking_dropped", "path": "messages", "reason": "prefix_binding_mismatch"});
        message["input_transformations"] = json!(vec![dropped; prompt.dropped_thinking]);
    }
    if prompt.stream {
        stream(&message)
    } else {
        SimReply::json(200, &message)
    }
}

fn blocks(outgoing: &WireReply) -> Vec<Value> {
    let answer = outgoing.answer;
    let binding = Binding::after(outgoing.prompt);
    if outgoing.prompt.compact {
        return vec![
            json!({"type": "compaction", "content": answer.text, "signature": binding.sign_compaction(&answer.text)}),
        ];
    }
    let thinking = answer.thinking.as_deref().map(|thinking| {
        let shown = if outgoing.incoming.body["thinking"]["display"] == "omitted" { "" } else { thinking };
        json!({"type": "thinking", "thinking": shown, "signature": binding.sign_thinking(shown, outgoing.incoming.profile.binds_thinking)})
    });
    let said = (!answer.text.is_empty()).then(|| json!({"type": "text", "text": answer.text}));
    let calls = answer.calls.iter().map(
        |call| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input()}),
    );
    thinking.into_iter().chain(said).chain(calls).collect()
}

/// Compaction is billed only as an iteration.
fn usage(outgoing: &WireReply) -> Value {
    if !outgoing.prompt.compact {
        return counts(outgoing, outgoing.usage);
    }
    let iteration = merged(
        counts(outgoing, outgoing.usage),
        json!({"type": "compaction"}),
    );
    merged(
        counts(outgoing, SimUsage::default()),
        json!({"iterations": [iteration]}),
    )
}

fn counts(outgoing: &WireReply, usage: SimUsage) -> Value {
    outgoing.report(
        json!({"input_tokens": usage.prompt(), "output_tokens": usage.output}),
        json!({
            "input_tokens": usage.input,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.written(),
            "cache_creation": {"ephemeral_5m_input_tokens": usage.cache_write, "ephemeral_1h_input_tokens": usage.cache_write_long},
        }),
    )
}

fn stream(message: &Value) -> SimReply {
    let so_far = merged(message["usage"].clone(), json!({"output_tokens": 1}));
    let begun = merged(
        message.clone(),
        json!({"content": [], "stop_reason": null, "usage": so_far}),
    );
    let mut events = vec![
        json!({"type": "message_start", "message": begun}),
        json!({"type": "ping"}),
    ];
    for (index, block) in list(&message["content"]).iter().enumerate() {
        let (emptied, deltas) = progress(block);
        events.push(
            json!({"type": "content_block_start", "index": index, "content_block": merged(block.clone(), emptied)}),
        );
        events.extend(
            deltas.into_iter().map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let mut usage = message["usage"].clone();
    if let Some(fields) = usage.as_object_mut() {
        fields.remove("cache_creation");
    }
    let delta = json!({"stop_reason": message["stop_reason"], "stop_sequence": null});
    events.extend([
        json!({"type": "message_delta", "delta": delta, "usage": usage}),
        json!({"type": "message_stop"}),
    ]);
    event_stream(&events)
}

/// The fields that a block starts without, and the deltas that fill them.
fn progress(block: &Value) -> (Value, Vec<Value>) {
    let deltas = |kind: &str, field: &str, whole: &str| -> Vec<Value> {
        pieces(whole)
            .map(|piece| json!({"type": kind, field: piece}))
            .collect()
    };
    match text(&block["type"]) {
        "text" => (
            json!({"text": ""}),
            deltas("text_delta", "text", text(&block["text"])),
        ),
        "tool_use" => (
            json!({"input": {}}),
            deltas(
                "input_json_delta",
                "partial_json",
                &block["input"].to_string(),
            ),
        ),
        "thinking" => {
            let mut deltas = deltas("thinking_delta", "thinking", text(&block["thinking"]));
            deltas.push(json!({"type": "signature_delta", "signature": block["signature"]}));
            (json!({"thinking": "", "signature": ""}), deltas)
        }
        _ => (json!({}), Vec::new()),
    }
}
