//! OpenAI Responses: reading a request, and its rules.

mod binding;
mod reply;

use std::collections::HashSet;

use serde_json::Value;

pub use self::reply::write;
use super::openai_cache::{self, breakpoint};
use super::{Incoming, list, parts, plain_part, settings, text, tool_result};
use crate::refusal::{Refusal, Verdict, require};
use crate::route::Operation;
use crate::seal::open;
use crate::{Call, Content, Prompt, Role, Unit};

/// In an item's id, this comes before the key of the reasoning item that it needs.
const REASONED: &str = "_reasoned";

pub fn read(incoming: &Incoming) -> Prompt {
    let body = incoming.body;
    let items = parts(&body["input"]);
    let tools = body.get("tools").map(|tools| Content::Tools(tools.to_string()));
    let instructions = body["instructions"].as_str().map(|text| Content::Text(text.into()));
    let head = tools.into_iter().chain(instructions).map(|content| Unit::new(Role::System, content, None));
    let is_prewarm = body["prompt_cache_options"]["prewarm"] == true;
    Prompt {
        units: head.chain(items.iter().enumerate().flat_map(|(index, item)| units(index, item))).collect(),
        stream: body["stream"] == true,
        max_output: if is_prewarm { Some(0) } else { body["max_output_tokens"].as_u64() },
        delta: !body["previous_response_id"].is_null()
            || !body["conversation"].is_null()
            || items.iter().any(|item| item["type"] == "item_reference"),
        settings: settings(body, &openai_cache::SETTINGS),
        compact: incoming.route.operation == Operation::Compact
            || items.last().is_some_and(|item| item["type"] == "compaction_trigger"),
        ..Prompt::default()
    }
}

fn units(index: usize, item: &Value) -> Vec<Unit> {
    let signature = text(&item["encrypted_content"]).to_owned();
    let (role, content) = match text(&item["type"]) {
        "" | "message" => return message(index, item),
        "compaction_trigger" => return Vec::new(),
        "additional_tools" => (Role::System, Content::Tools(item["tools"].to_string())),
        "compaction" => (Role::Assistant, Content::Compaction { text: String::new(), signature }),
        "reasoning" => {
            let summary = list(&item["summary"]).iter().map(|part| text(&part["text"])).collect();
            (Role::Assistant, Content::Thinking { text: summary, signature })
        }
        kind if kind.ends_with("_output") => (Role::Tool, tool_result(&item["call_id"], &item["output"])),
        kind if item["call_id"].is_string() => {
            let arguments = item["arguments"].as_str().or(item["input"].as_str());
            let call = Call {
                id: text(&item["call_id"]).into(),
                name: text(&item["name"]).into(),
                arguments: arguments.map_or_else(|| item.to_string(), str::to_owned),
                custom: kind == "custom_tool_call",
                namespace: item["namespace"].as_str().map(str::to_owned),
            };
            (Role::Assistant, Content::Call(call))
        }
        _ => (Role::Assistant, Content::Other(item.to_string())),
    };
    vec![Unit::new(role, content, Some(index)).marked(breakpoint(&item["output"]))]
}

fn message(index: usize, item: &Value) -> Vec<Unit> {
    let role = match text(&item["role"]) {
        "assistant" => Role::Assistant,
        "system" | "developer" => Role::System,
        _ => Role::User,
    };
    let unit = |part| Unit::new(role, plain_part(part), Some(index)).marked(breakpoint(part));
    parts(item.get("content").unwrap_or(item)).iter().map(unit).collect()
}

pub fn check(incoming: &Incoming, prompt: &mut Prompt) -> Verdict {
    let body = incoming.body;
    require(!body["input"].is_null(), || "Missing required parameter: 'input'.")?;
    require(
        body["max_output_tokens"].as_u64().is_none_or(|limit| limit >= 16),
        || "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16.",
    )?;
    if incoming.route.chatgpt {
        check_chatgpt(incoming)?;
    }
    if incoming.request.header("x-openai-internal-codex-responses-lite") == Some("true") {
        let needs = |what| move || format!("X-OpenAI-Internal-Codex-Responses-Lite requires {what}.");
        require(body["reasoning"]["context"] == "all_turns", needs("`reasoning.context` to be `all_turns`"))?;
        require(body["parallel_tool_calls"] == false, needs("`parallel_tool_calls` to be false"))?;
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

fn check_chatgpt(Incoming { route, body, .. }: &Incoming) -> Verdict {
    match route.operation {
        Operation::Compact => Err(Refusal::new("Not Found").status(404)),
        Operation::Count => Ok(()),
        Operation::Generate => {
            require(body["store"] == false, || "Store must be set to false")?;
            require(body["stream"] == true, || "Stream must be set to true")?;
            require(body["max_output_tokens"].is_null(), || "Unsupported parameter: max_output_tokens")
        }
    }
}

fn check_part_types(items: &[Value]) -> Verdict {
    for item in items.iter().filter(|item| item["type"] != "reasoning") {
        let expected = if item["role"] == "assistant" { "output_text" } else { "input_text" };
        for part in list(&item["content"]).iter().chain(list(&item["output"])).filter(|part| part["text"].is_string()) {
            let kind = text(&part["type"]);
            require(kind == expected, || format!("Invalid value: '{kind}'. Supported values are: '{expected}'."))?;
        }
    }
    Ok(())
}

fn check_encrypted(prompt: &Prompt) -> Verdict {
    for unit in &prompt.units {
        let (subject, token) = match &unit.content {
            Content::Thinking { signature, .. } if !signature.is_empty() => ("reasoning", signature),
            Content::Compaction { signature, .. } => ("compaction", signature),
            _ => continue,
        };
        if open::<1>(subject, token).is_none() {
            let message = format!("The encrypted content {token:.12} could not be verified.");
            return Err(Refusal::new(message).coded("invalid_encrypted_content"));
        }
    }
    Ok(())
}

fn check_pairs(prompt: &Prompt) -> Verdict {
    let mut open: Vec<&str> = Vec::new();
    for unit in &prompt.units {
        match &unit.content {
            Content::Call(call) => open.push(&call.id),
            Content::Result { id, .. } if !id.is_empty() => {
                require(open.contains(&id.as_str()), || {
                    format!("No tool call found for function call output with call_id {id}.")
                })?;
                open.retain(|call| call != id);
            }
            _ => {}
        }
    }
    require(open.is_empty(), || format!("No tool output found for function call {}.", open[0]))
}

fn check_reasoning(items: &[Value]) -> Verdict {
    let mut seen = HashSet::new();
    for (index, item) in items.iter().enumerate() {
        let (id, kind) = (text(&item["id"]), text(&item["type"]));
        if kind == "reasoning" {
            seen.insert(id.trim_start_matches("rs_"));
            let is_followed = items.get(index + 1).is_some_and(|next| {
                next["role"] == "assistant" || next["type"] == "reasoning" || text(&next["type"]).ends_with("_call")
            });
            require(is_followed, || {
                format!("Item '{id}' of type 'reasoning' was provided without its required following item.")
            })?;
        } else if let Some((_, key)) = id.split_once(REASONED) {
            require(seen.contains(key), || {
                format!("Item '{id}' of type '{kind}' was provided without its required 'reasoning' item: 'rs_{key}'.")
            })?;
        }
    }
    Ok(())
}
