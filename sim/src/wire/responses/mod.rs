//! OpenAI Responses: reading a request, and its rules.

mod binding;
mod reply;

use std::collections::HashSet;

use serde_json::Value;

pub use self::reply::write;
use super::openai_cache::{self, breakpoint};
use super::{WireRequest, list, parts, plain_part, settings, text, tool_result};
use crate::refusal::{Checked, SimRefusal, require};
use crate::route::RouteOperation;
use crate::seal::open;
use crate::{ModelCall, SeenPrompt, SimRole, Unit, UnitContent};

/// In an item's id, this comes before the key of the reasoning item that it needs.
const REASONED: &str = "_reasoned";

pub fn read(incoming: &WireRequest) -> SeenPrompt {
    let body = incoming.body;
    let items = parts(&body["input"]);
    let tools = body
        .get("tools")
        .map(|tools| UnitContent::Tools(tools.to_string()));
    let instructions = body["instructions"]
        .as_str()
        .map(|text| UnitContent::Text(text.into()));
    let head = tools
        .into_iter()
        .chain(instructions)
        .map(|content| Unit::new(SimRole::System, content, None));
    let is_prewarm = body["prompt_cache_options"]["prewarm"] == true;
    SeenPrompt {
        units: head
            .chain(
                items
                    .iter()
                    .enumerate()
                    .flat_map(|(index, item)| units(index, item)),
            )
            .collect(),
        stream: body["stream"] == true,
        max_output: if is_prewarm {
            Some(0)
        } else {
            body["max_output_tokens"].as_u64()
        },
        delta: !body["previous_response_id"].is_null()
            || !body["conversation"].is_null()
            || items.iter().any(|item| item["type"] == "item_reference"),
        settings: settings(body, &openai_cache::SETTINGS),
        compact: incoming.route.operation == RouteOperation::Compact
            || items
                .last()
                .is_some_and(|item| item["type"] == "compaction_trigger"),
        ..SeenPrompt::default()
    }
}

fn units(index: usize, item: &Value) -> Vec<Unit> {
    let signature = text(&item["encrypted_content"]).to_owned();
    let (role, content) = match text(&item["type"]) {
        "" | "message" => return message(index, item),
        "compaction_trigger" => return Vec::new(),
        "additional_tools" => (
            SimRole::System,
            UnitContent::Tools(item["tools"].to_string()),
        ),
        "compaction" => (
            SimRole::Assistant,
            UnitContent::Compaction {
                text: String::new(),
                signature,
            },
        ),
        "reasoning" => {
            let summary = list(&item["summary"])
                .iter()
                .map(|part| text(&part["text"]))
                .collect();
            (
                SimRole::Assistant,
                UnitContent::Thinking {
                    text: summary,
                    signature,
                },
            )
        }
        kind if kind.ends_with("_output") => (
            SimRole::Tool,
            tool_result(&item["call_id"], &item["output"]),
        ),
        kind if item["call_id"].is_string() => {
            let arguments = item["arguments"].as_str().or(item["input"].as_str());
            let call = ModelCall {
                id: text(&item["call_id"]).into(),
                name: text(&item["name"]).into(),
                arguments: arguments.map_or_else(|| item.to_string(), str::to_owned),
                custom: kind == "custom_tool_call",
                namespace: item["namespace"].as_str().map(str::to_owned),
            };
            (SimRole::Assistant, UnitContent::Call(call))
        }
        _ => (SimRole::Assistant, UnitContent::Other(item.to_string())),
    };
    vec![Unit::new(role, content, Some(index)).marked(breakpoint(&item["output"]))]
}

fn message(index: usize, item: &Value) -> Vec<Unit> {
    let role = match text(&item["role"]) {
        "assistant" => SimRole::Assistant,
        "system" | "developer" => SimRole::System,
        _ => SimRole::User,
    };
    let unit = |part| Unit::new(role, plain_part(part), Some(index)).marked(breakpoint(part));
    parts(item.get("content").unwrap_or(item))
        .iter()
        .map(unit)
        .collect()
}

pub fn check(incoming: &WireRequest, prompt: &mut SeenPrompt) -> Checked {
    let body = incoming.body;
    require(
        !body["input"].is_null(),
        || "Missing required parameter: 'input'.",
    )?;
    require(
        body["max_output_tokens"]
            .as_u64()
            .is_none_or(|limit| limit >= 16),
        || "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16.",
    )?;
    if incoming.route.chatgpt {
        check_chatgpt(incoming)?;
    }
    if incoming
        .request
        .header("x-openai-internal-codex-responses-lite")
        == Some("true")
    {
        let needs =
            |what| move || format!("X-OpenAI-Internal-Codex-Responses-Lite requires {what}.");
        require(
            body["reasoning"]["context"] == "all_turns",
            needs("`reasoning.context` to be `all_turns`"),
        )?;
        require(
            body["parallel_tool_calls"] == false,
            needs("`parallel_tool_calls` to be false"),
        )?;
    }
    check_part_types(list(&body["input"]))?;
    check_encrypted(prompt)?;
    if !prompt.delta {
        check_pairs(prompt)?;
        check_reasoning(list(&body["input"]))?;
        binding::drop_mismatches(incoming.profile, prompt);
    }
    openai_cache::settle(incoming, prompt)
}

fn check_chatgpt(WireRequest { route, body, .. }: &WireRequest) -> Checked {
    match route.operation {
        RouteOperation::Compact => Err(SimRefusal::new("Not Found").status(404)),
        RouteOperation::Count => Ok(()),
        RouteOperation::Generate => {
            require(body["store"] == false, || "Store must be set to false")?;
            require(body["stream"] == true, || "Stream must be set to true")?;
            require(
                body["max_output_tokens"].is_null(),
                || "Unsupported parameter: max_output_tokens",
            )
        }
    }
}

fn check_part_types(items: &[Value]) -> Checked {
    for item in items.iter().filter(|item| item["type"] != "reasoning") {
        let expected = if item["role"] == "assistant" {
            "output_text"
        } else {
            "input_text"
        };
        for part in list(&item["content"])
            .iter()
            .chain(list(&item["output"]))
            .filter(|part| part["text"].is_string())
        {
            let kind = text(&part["type"]);
            require(kind == expected, || {
                format!("Invalid value: '{kind}'. Supported values are: '{expected}'.")
            })?;
        }
    }
    Ok(())
}

fn check_encrypted(prompt: &SeenPrompt) -> Checked {
    for unit in &prompt.units {
        let (subject, token) = match &unit.content {
            UnitContent::Thinking { signature, .. } if !signature.is_empty() => {
                ("reasoning", signature)
            }
            UnitContent::Compaction { signature, .. } => ("compaction", signature),
            _ => continue,
        };
        if open::<1>(subject, token).is_none() {
            let message = format!("The encrypted content {token:.12} could not be verified.");
            return Err(SimRefusal::new(message).coded("invalid_encrypted_content"));
        }
    }
    Ok(())
}

fn check_pairs(prompt: &SeenPrompt) -> Checked {
    let mut open: Vec<&str> = Vec::new();
    for unit in &prompt.units {
        match &unit.content {
            UnitContent::Call(call) => open.push(&call.id),
            UnitContent::Result { id, .. } if !id.is_empty() => {
                require(open.contains(&id.as_str()), || {
                    format!("No tool call found for function call output with call_id {id}.")
                })?;
                open.retain(|call| call != id);
            }
            _ => {}
        }
    }
    require(open.is_empty(), || {
        format!("No tool output found for function call {}.", open[0])
    })
}

fn check_reasoning(items: &[Value]) -> Checked {
    let mut seen = HashSet::new();
    for (index, item) in items.iter().enumerate() {
        let id = text(&item["id"]);
        let kind = text(&item["type"]);
        if kind == "reasoning" {
            seen.insert(id.trim_start_matches("rs_"));
            let is_followed = items.get(index + 1).is_some_and(|next| {
                next["role"] == "assistant"
                    || next["type"] == "reasoning"
                    || text(&next["type"]).ends_with("_call")
            });
            require(is_followed, || {
                format!(
                    "Item '{id}' of type 'reasoning' was provided without its required following item."
                )
            })?;
        } else if let Some((_, key)) = id.split_once(REASONED) {
            require(seen.contains(key), || {
                format!(
                    "Item '{id}' of type '{kind}' was provided without its required 'reasoning' item: 'rs_{key}'."
                )
            })?;
        }
    }
    Ok(())
}
