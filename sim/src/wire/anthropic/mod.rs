//! Anthropic Messages: reading a request.

mod binding;
mod reply;
mod rules;

use serde_json::Value;

pub use self::reply::write;
pub use self::rules::check;
use super::{WireRequest, list, parts, plain_part, settings, text, tool_result, unmarked};
use crate::prompt::hash;
use crate::{Caching, Lifetime, ModelCall, SeenPrompt, SimRole, Unit, UnitContent};

const SETTINGS: [&str; 5] = [
    "/tool_choice",
    "/thinking/type",
    "/thinking/budget_tokens",
    "/output_config/effort",
    "/speed",
];

pub fn read(incoming: &WireRequest) -> SeenPrompt {
    let body = incoming.body;
    // A deferred tool is no part of the prefix, so declaring one breaks neither the cache nor bound thinking.
    let tools = list(&body["tools"])
        .iter()
        .filter(|tool| tool["defer_loading"] != true);
    let tools = tools.map(|tool| (UnitContent::Tools(unmarked(tool).to_string()), tool));
    // Only Anthropic's own servers take Claude Code's first block out of the prompt.
    let is_attribution =
        |block: &Value| text(&block["text"]).starts_with("x-anthropic-billing-header");
    let is_removed = incoming.profile.caching == Caching::Markers
        && parts(&body["system"]).first().is_some_and(is_attribution);
    let system = parts(&body["system"])
        .iter()
        .skip(usize::from(is_removed))
        .map(|block| (plain_part(block), block));
    let head = tools
        .chain(system)
        .map(|(content, block)| Unit::new(SimRole::System, content, None).marked(marker(block)));
    let mut units: Vec<Unit> = head.collect();
    for (index, message) in list(&body["messages"]).iter().enumerate() {
        units.extend(
            parts(&message["content"])
                .iter()
                .map(|block| unit(index, text(&message["role"]), block)),
        );
    }
    if let Some(last) = units.iter_mut().rfind(|unit| !unit.is_thinking()) {
        last.marker = last.marker.or(marker(body));
    }
    let has_images = units.iter().any(|unit| unit.content.images() > 0);
    SeenPrompt {
        units,
        stream: body["stream"] == true || incoming.route.bedrock && incoming.route.stream,
        max_output: body["max_tokens"].as_u64(),
        delta: body["thread"]["type"] == "continue",
        settings: hash(&(settings(body, &SETTINGS), has_images)),
        compact: body["compaction"].is_object(),
        ..SeenPrompt::default()
    }
}

fn unit(index: usize, role: &str, block: &Value) -> Unit {
    let field = |key| text(&block[key]).to_owned();
    let content = match text(&block["type"]) {
        "tool_result" => tool_result(&block["tool_use_id"], &block["content"]),
        "tool_use" => UnitContent::Call(ModelCall {
            id: field("id"),
            ..ModelCall::new(text(&block["name"]), block["input"].clone())
        }),
        "thinking" => UnitContent::Thinking {
            text: field("thinking"),
            signature: field("signature"),
        },
        "redacted_thinking" => UnitContent::Thinking {
            text: String::new(),
            signature: field("data"),
        },
        "compaction" => UnitContent::Compaction {
            text: field("content"),
            signature: field("signature"),
        },
        _ => plain_part(block),
    };
    let role = match role {
        _ if matches!(content, UnitContent::Result { .. }) => SimRole::Tool,
        "assistant" => SimRole::Assistant,
        "system" => SimRole::System,
        _ => SimRole::User,
    };
    Unit::new(role, content, Some(index)).marked(markers(block).last())
}

fn marker(block: &Value) -> Option<Lifetime> {
    let control = block
        .get("cache_control")
        .filter(|control| control.is_object())?;
    Some(if control["ttl"] == "1h" {
        Lifetime::Long
    } else {
        Lifetime::Short
    })
}

/// The markers inside a block, then its own.
fn markers(block: &Value) -> impl Iterator<Item = Lifetime> {
    list(&block["content"])
        .iter()
        .chain([block])
        .filter_map(marker)
}
