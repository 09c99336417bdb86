//! Anthropic Messages: what the API refuses.

use std::collections::HashSet;

use serde_json::Value;

use super::{binding, marker, markers};
use crate::refusal::{Checked, SimRefusal, require};
use crate::route::RouteOperation;
use crate::wire::{WireRequest, list, parts, text};
use crate::{Lifetime, SeenPrompt, SimRole, Unit, UnitContent};

const COMPACTION_BETA: &str = "compact-2026-09-04";

pub fn check(incoming: &WireRequest, prompt: &mut SeenPrompt) -> Checked {
    let body = incoming.body;
    let messages = list(&body["messages"]);
    require(
        !messages.is_empty(),
        || "messages: at least one message is required",
    )?;
    if incoming.route.bedrock {
        check_bedrock(body)?;
    }
    check_blocks(messages)?;
    check_markers(body)?;
    if incoming.route.operation == RouteOperation::Generate {
        check_output_limit(body)?;
        require(
            prompt.compact
                || messages
                    .last()
                    .is_some_and(|last| last["role"] != "assistant"),
            || "This model does not support assistant message prefill. The conversation must end with a user message.",
        )?;
    }
    if prompt.delta {
        return Ok(());
    }
    check_system_messages(messages)?;
    check_pairs(&prompt.units)?;
    check_tool_references(body)?;
    check_compaction(incoming, prompt)?;
    binding::check(incoming, prompt)
}

fn check_bedrock(body: &Value) -> Checked {
    require(
        body["anthropic_version"] == "bedrock-2023-05-31",
        || "anthropic_version: Field required",
    )?;
    require(
        body["max_tokens"] != 0,
        || "max_tokens: Input should be greater than or equal to 1",
    )?;
    let extra = ["model", "stream", "cache_control", "compaction"]
        .into_iter()
        .find(|key| body.get(key).is_some());
    require(extra.is_none(), || {
        format!(
            "{}: Extra inputs are not permitted",
            extra.unwrap_or_default()
        )
    })
}

fn blocks(body: &Value) -> impl Iterator<Item = &Value> {
    list(&body["messages"])
        .iter()
        .flat_map(|message| list(&message["content"]))
}

fn check_blocks(messages: &[Value]) -> Checked {
    for (index, message) in messages.iter().enumerate() {
        let content = parts(&message["content"]);
        require(!content.is_empty() || message["role"] == "system", || {
            format!("messages.{index}: all messages must have non-empty content")
        })?;
        for block in content
            .iter()
            .flat_map(|block| list(&block["content"]).iter().chain([block]))
        {
            require(
                block != "" && block["text"] != "",
                || "messages: text content blocks must be non-empty",
            )?;
            require(
                !text(&block["type"]).ends_with("thinking") || marker(block).is_none(),
                || {
                    format!(
                        "messages.{index}.content.0.thinking.cache_control: Extra inputs are not permitted"
                    )
                },
            )?;
        }
    }
    Ok(())
}

fn check_markers(body: &Value) -> Checked {
    let head = list(&body["tools"]).iter().chain(list(&body["system"]));
    let found: Vec<Lifetime> = head
        .chain(blocks(body))
        .flat_map(markers)
        .chain(marker(body))
        .collect();
    require(found.len() <= 4, || {
        format!(
            "A maximum of 4 blocks with cache_control may be provided. Found {}.",
            found.len()
        )
    })?;
    require(
        found.is_sorted_by(|earlier, later| earlier >= later),
        || "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block",
    )?;
    let on_last = list(&body["messages"])
        .last()
        .and_then(|last| list(&last["content"]).last())
        .and_then(marker);
    require(
        on_last
            .zip(marker(body))
            .is_none_or(|(block, top)| block == top),
        || "Top-level cache_control has a different ttl from the cache_control of the last block",
    )
}

fn forces_a_tool(body: &Value) -> bool {
    matches!(text(&body["tool_choice"]["type"]), "any" | "tool")
}

fn check_output_limit(body: &Value) -> Checked {
    let limit = body["max_tokens"]
        .as_u64()
        .ok_or_else(|| SimRefusal::new("max_tokens: Field required"))?;
    let conflicts = [
        (body["stream"] == true, "stream"),
        (
            body["thinking"]["type"] == "enabled",
            "thinking.type: enabled",
        ),
        (
            !body["output_config"]["format"].is_null(),
            "output_config.format",
        ),
        (forces_a_tool(body), "a forced tool_choice"),
    ];
    for (is_set, name) in conflicts {
        require(limit > 0 || !is_set, || {
            format!("max_tokens: 0 cannot be used with {name}")
        })?;
    }
    require(
        body["thinking"]["budget_tokens"]
            .as_u64()
            .is_none_or(|budget| budget < limit),
        || "`max_tokens` must be greater than `thinking.budget_tokens`.",
    )
}

fn check_system_messages(messages: &[Value]) -> Checked {
    let mut roles: Vec<&str> = messages
        .iter()
        .map(|message| text(&message["role"]))
        .collect();
    roles.dedup();
    for index in (0..roles.len()).filter(|&index| roles[index] == "system") {
        let is_placed = roles[..index].last() == Some(&"user")
            && roles.get(index + 1).is_none_or(|next| *next == "assistant");
        require(
            is_placed,
            || "messages: a system message must follow a user turn and precede an assistant turn",
        )?;
    }
    Ok(())
}

/// Neighbours of one role are one turn, so the units alone show whether results come first in the next one.
fn check_pairs(units: &[Unit]) -> Checked {
    let mut seen = HashSet::new();
    let mut open: Vec<&str> = Vec::new();
    let mut answering = false;
    for unit in units {
        let place = unit.message.unwrap_or_default();
        if let UnitContent::Result { id, .. } = &unit.content {
            require(open.contains(&id.as_str()), || {
                format!(
                    "messages.{place}.content.0: unexpected `tool_use_id` found in `tool_result` blocks: {id}."
                )
            })?;
            open.retain(|call| call != id);
        } else if answering || unit.role != SimRole::Assistant {
            all_answered(&open)?;
        }
        answering = unit.role == SimRole::Tool;
        if let UnitContent::Call(call) = &unit.content {
            require(seen.insert(&call.id), || {
                format!("messages.{place}.content.0: `tool_use` ids must be unique")
            })?;
            open.push(&call.id);
        }
    }
    all_answered(&open)
}

fn all_answered(open: &[&str]) -> Checked {
    require(open.is_empty(), || {
        format!(
            "`tool_use` ids were found without `tool_result` blocks immediately after: {}.",
            open.join(", ")
        )
    })
}

fn check_tool_references(body: &Value) -> Checked {
    let tools = list(&body["tools"]);
    require(
        tools.is_empty() || tools.iter().any(|tool| tool["defer_loading"] != true),
        || "At least one tool must have defer_loading=false. All tools cannot be deferred.",
    )?;
    let nested = blocks(body).flat_map(|block| list(&block["content"]));
    for name in nested
        .filter(|block| block["type"] == "tool_reference")
        .map(|block| text(&block["tool_name"]))
    {
        require(tools.iter().any(|tool| tool["name"] == name), || {
            format!("Tool reference '{name}' not found in available tools")
        })?;
    }
    Ok(())
}

fn check_compaction(incoming: &WireRequest, prompt: &SeenPrompt) -> Checked {
    let body = incoming.body;
    let has_beta = incoming.has_beta(COMPACTION_BETA);
    if prompt.compact {
        require(has_beta, || "compaction: Extra inputs are not permitted")?;
        for pointer in [
            "/context_management",
            "/stop_sequences",
            "/output_config/format",
        ] {
            require(body.pointer(pointer).is_none(), || {
                format!("compaction cannot be used with {}", &pointer[1..])
            })?;
        }
        require(
            !forces_a_tool(body),
            || "compaction cannot be used with a forced tool_choice",
        )?;
    }
    let history = prompt
        .units
        .iter()
        .filter(|unit| unit.message.is_some())
        .enumerate();
    for (position, unit) in
        history.filter(|(_, unit)| matches!(unit.content, UnitContent::Compaction { .. }))
    {
        require(
            has_beta,
            || "messages.0.content.0: Input tag 'compaction' does not match any of the expected tags",
        )?;
        if position > 0 || unit.role != SimRole::Assistant {
            let message =
                "A compaction block must be the first block of a first assistant message.";
            return Err(SimRefusal::new(message).coded("compaction_block_misplaced"));
        }
    }
    Ok(())
}
