//! OpenAI Responses.

use super::{Format, openai};
use crate::errors::means_full_window;
use crate::json::Node;
use crate::message::{Kind, Message, Part, Role};
use crate::{Api, Reply, Stop};

pub(super) static FORMAT: Format = Format {
    history_key: "input",
    system_keys: &["instructions"],
    wrappers: &[],
    delta_paths: &[&["previous_response_id"], &["conversation"]],
    cache_settings: openai::CACHE_SETTINGS,
    read_system: |text| vec![Part::of_text(Kind::System, text, Some(text))],
    read_message,
    read_reply,
    error_body: openai::error_body,
};

fn read_message(item: Node) -> Message {
    let one = |role, part| Message {
        role,
        parts: vec![part],
    };
    if item.is_string() {
        return one(Role::User, Part::of_text(Kind::User, item, Some(item)));
    }
    let call_id = item.get("call_id");
    match &*item.word("type") {
        "" | "message" if item.get("role").is_some() => {
            let role = Role::named(&item.word("role"));
            Message {
                role,
                parts: item
                    .get("content")
                    .map(|c| openai::read_content(role, c))
                    .unwrap_or_default(),
            }
        }
        "" | "item_reference" => one(Role::User, Part::whole(Kind::Reference, item)),
        "reasoning" => {
            let summary = item
                .get("summary")
                .and_then(|summary| summary.elements().next()?.get("text"));
            one(
                Role::Assistant,
                Part::thinking(item, summary, item.get("encrypted_content")),
            )
        }
        "function_call_output" | "custom_tool_call_output" => Message {
            role: Role::User,
            parts: openai::read_output(item, call_id, item.get("output")),
        },
        "additional_tools" => one(
            Role::System,
            Part::whole(Kind::Tool("additional_tools".into()), tool_list(item)),
        ),
        "configuration_update" => one(Role::System, Part::whole(Kind::State, item)),
        "tool_search_output" => one(Role::User, Part::whole(Kind::State, item)),
        "compaction" => one(Role::User, Part::whole(Kind::Compaction, item)),
        "compaction_trigger" => one(Role::User, Part::whole(Kind::CompactionTrigger, item)),
        // Other outputs have shapes of their own, so they count but are never edited.
        kind if kind.ends_with("_output") => {
            let mut output = Part::output(item, call_id, false, &[]);
            let whole = if kind.starts_with("computer") {
                Part::attachment(item)
            } else {
                Part::whole(Kind::Unknown, item)
            };
            output.hash = whole.hash;
            output.weight = whole.weight;
            one(Role::User, output)
        }
        kind if call_id.is_some() => {
            let name = item.get("name").and_then(Node::text).unwrap_or(kind.into());
            one(
                Role::Assistant,
                Part::call(item, call_id, &name, arguments(item)),
            )
        }
        kind => one(
            if kind.ends_with("_call") {
                Role::Assistant
            } else {
                Role::User
            },
            Part::whole(Kind::Unknown, item),
        ),
    }
}

fn tool_list(item: Node) -> Node {
    item.get("tools").unwrap_or(item)
}

fn arguments(call: Node) -> Option<Node> {
    ["arguments", "input", "action", "operation"]
        .into_iter()
        .find_map(|key| call.get(key))
}

fn read_reply(event: Node, reply: &mut Reply) {
    reply.note_transformations(event.get("response").unwrap_or(event));
    match &*event.word("type") {
        "response.output_text.delta" => reply.say(&event.word("delta")),
        "response.output_item.added" if event.path(&["item", "call_id"]).is_some() => {
            reply.call(None)
        }
        "response.output_item.done" => {
            if let Some(item) = event.get("item") {
                read_streamed_item(item, reply);
            }
        }
        "codex.rate_limits" => read_rate_limits(event, reply),
        "response.refusal.delta" => reply.end(Stop::Refusal),
        "response.created" | "response.in_progress" | "response.queued" | "keepalive" => {
            reply.is_prelude = true
        }
        "response.completed" | "response.incomplete" | "response.failed" | "response.done" => {
            if let Some(response) = event.get("response") {
                read_response(response, reply);
            }
        }
        "error" if event.get("error").is_none() => reply.fail(event),
        "" => read_response(event, reply),
        _ => reply.think(&event.word("delta")),
    }
}

fn read_streamed_item(item: Node, reply: &mut Reply) {
    if item.get("call_id").is_some() {
        reply.call(None);
    }
    reply.fees.read_item(item);
    note_compaction(item, reply);
}

/// A limit with a name of its own is one model's, and not the plan's.
fn read_rate_limits(event: Node, reply: &mut Reply) {
    reply.is_prelude = true;
    if ["metered_limit_name", "limit_name"]
        .iter()
        .any(|key| !["", "codex"].contains(&&*event.word(key)))
    {
        return;
    }
    let windows = ["primary", "secondary"].map(|name| (name, event.path(&["rate_limits", name])));
    for (group, fields) in windows
        .into_iter()
        .chain([("credits", event.get("credits"))])
    {
        for field in [
            "used_percent",
            "window_minutes",
            "reset_at",
            "reset_after_seconds",
            "has_credits",
        ] {
            if let Some(value) = fields.and_then(|fields| fields.get(field)) {
                let header = format!("x-codex-{group}-{}", field.replace('_', "-"));
                reply
                    .quota
                    .insert(header, value.text_or_raw().chars().take(40).collect());
            }
        }
    }
}

fn note_compaction(item: Node, reply: &mut Reply) {
    if item.word("type") == "compaction" {
        reply.compaction = Some(format!("[{}]", item.text_or_raw()));
    }
}

fn read_response(response: Node, reply: &mut Reply) {
    reply.id = response.get("id").and_then(Node::text).map(String::from);
    let output = response.get("output");
    // A stream has already given its output piece by piece.
    if reply.fees.is_empty() {
        for item in output.into_iter().flat_map(Node::elements) {
            reply.fees.read_item(item);
        }
    }
    let unread = if reply.text.is_empty() && !reply.called {
        output
    } else {
        None
    };
    for item in unread.into_iter().flat_map(Node::elements) {
        if item.get("call_id").is_some() {
            reply.call(arguments(item));
        }
        note_compaction(item, reply);
        for part in item.get("content").into_iter().flat_map(Node::elements) {
            match &*part.word("type") {
                "output_text" => reply.say(&part.word("text")),
                "refusal" => reply.end(Stop::Refusal),
                _ => {}
            }
        }
    }
    if let Some(usage) = response.get("usage") {
        reply.count(Api::Responses, usage, None);
    }
    if ["queued", "in_progress"].contains(&&*response.word("status")) {
        reply.fees.raise(crate::Fee::Unshown, 1);
    }
    openai::read_service_tier(response, reply);
    if let Some(error) = response.get("error") {
        reply.fail(error);
    } else if response.word("object") == "response.compaction" {
        reply.compaction = output.map(|items| items.text_or_raw().into_owned());
        reply.end(Stop::Compaction);
    } else if reply.compaction.is_some() && reply.text.is_empty() && !reply.called {
        reply.end(Stop::Compaction);
    } else {
        match response
            .path(&["incomplete_details", "reason"])
            .and_then(Node::text)
            .as_deref()
        {
            None => reply.end(Stop::EndTurn),
            Some("max_output_tokens") => reply.end(Stop::Length),
            Some("content_filter") => reply.end(Stop::Refusal),
            Some(reason) if means_full_window(reason) => reply.fill_window(),
            Some(_) => reply.end(Stop::Unfinished),
        }
    }
}
