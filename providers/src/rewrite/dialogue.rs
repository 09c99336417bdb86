//! Writes the part of a history from which tool steps have left, so that every server takes what remains.

use std::collections::{BTreeMap, HashMap};

use crate::compose::{self, TextPart};
use crate::json::{self, Member, Node};
use crate::message::{MARKER_KEYS, Role, expires};
use crate::{Api, Prompt};

/// Servers that reason want one of these on every reply, and some refuse an empty one.
const REASONING_KEYS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];
const NO_REASONING: &[u8] = br#"" ""#;

/// The keys of a message or a text that we write anew.
const REWRITTEN_KEYS: [&str; 5] = ["type", "role", "content", "parts", "text"];
/// The keys that hold or refer to the calls, reasoning and results that have left.
const DEPARTED_KEYS: [&str; 12] = [
    "tool_calls",
    "function_call",
    "reasoning_details",
    "reasoning_opaque",
    "thinking_blocks",
    "extra_content",
    "id",
    "signature",
    "thoughtSignature",
    "thought_signature",
    "citations",
    "annotations",
];

/// Stands between two replies that cannot share a message, where the roles must alternate.
const SEPARATOR: &str = "[longhaul: tool steps have left here]";

/// One message of the dialogue.
pub(super) struct Written {
    pub role: Role,
    pub json: Vec<u8>,
    /// It holds no call and no result, so it can share a message with its neighbour.
    pub is_plain: bool,
    /// The client did not send it right after the message that it now follows.
    pub is_moved: bool,
}

fn is_among(key: &[u8], keys: &[&str]) -> bool {
    keys.iter().any(|known| known.as_bytes() == key)
}

/// The fields, known or not, that a reply or one of its texts keeps when only its words stay.
pub(super) fn kept_fields(original: Node, is_bare: bool) -> Vec<Member> {
    let stays = |key| {
        !(is_among(key, &REWRITTEN_KEYS)
            || is_among(key, &DEPARTED_KEYS)
            || is_among(key, &MARKER_KEYS))
    };
    let fields = original
        .members()
        .filter(|(key, _)| stays(key))
        .map(|(key, value)| {
            let is_reasoning =
                is_among(key, &REASONING_KEYS) && value.is_string() && value.raw() != br#""""#;
            (
                key,
                if is_reasoning {
                    NO_REASONING
                } else {
                    value.raw()
                },
            )
        });
    fields
        .filter(|(key, _)| !is_bare || *key == b"phase")
        .collect()
}

/// What a reply that the client no longer holds must have, going by the client's own replies and settings.
pub(super) fn required_fields(prompt: &Prompt, had_reasoning: bool) -> Vec<Member<'static>> {
    let has_reasoning = prompt.replies_have_reasoning().unwrap_or(had_reasoning);
    let is_required =
        prompt.api == Api::Chat && (has_reasoning || prompt.says(&["thinking", "type"], "enabled"));
    if is_required {
        vec![(REASONING_KEYS[0].as_bytes(), NO_REASONING)]
    } else {
        Vec::new()
    }
}

impl Written {
    pub fn of_parts(api: Api, role: Role, parts: &[TextPart], fields: &[Member]) -> Written {
        let json = compose::message_of_parts(api, role, parts, fields).into();
        Written {
            role,
            json,
            is_plain: true,
            is_moved: true,
        }
    }

    /// All but its role and content. A null counts as absent.
    fn fields(&self) -> impl Iterator<Item = Member<'_>> {
        let members = Node::root(&self.json)
            .members()
            .map(|(key, value)| (key, value.raw()));
        members.filter(|(key, value)| !is_among(key, &REWRITTEN_KEYS) && *value != b"null")
    }
}

/// The messages with commas between them. Neighbours of one role that we brought together become one message, since
/// some servers want the roles to alternate, unless one would lose a field by that.
pub(super) fn join(prompt: &Prompt, mut messages: Vec<Written>, is_bare: bool) -> Vec<u8> {
    if prompt.api == Api::Anthropic {
        // A system message must come right before an assistant turn.
        for run in messages.split_mut(|message| message.role == Role::Assistant) {
            run.sort_by_key(|message| message.role == Role::System);
        }
    }
    let joins = |role| match prompt.api {
        Api::Responses => false,
        // A string cannot keep our text apart from the user's, and OpenAI's models need no alternation.
        Api::Chat => role == Role::Assistant || role == Role::User && prompt.wants_alternation(),
        Api::Anthropic | Api::Gemini => true,
    };
    let are_together = |one: &Written, next: &Written| {
        let is_ours = next.is_moved || next.role == Role::System;
        one.role == next.role && one.is_plain && next.is_plain && is_ours && joins(one.role)
    };
    let mut written: Vec<Vec<u8>> = Vec::new();
    for run in messages.chunk_by(are_together) {
        let role = run[0].role;
        if is_bare {
            written.push(merged(prompt.api, &Vec::from_iter(run), false));
            continue;
        }
        if role == Role::System || role == Role::User && prompt.wants_alternation() {
            written.push(merged(prompt.api, &unexpired(run), true));
            continue;
        }
        for (index, group) in compatible_groups(run).iter().enumerate() {
            if index > 0
                && role == Role::Assistant
                && (prompt.wants_alternation() || prompt.api == Api::Gemini)
            {
                written.push(
                    Written::of_parts(
                        prompt.api,
                        Role::User,
                        &[TextPart::new(SEPARATOR, None)],
                        &[],
                    )
                    .json,
                );
            }
            written.push(merged(prompt.api, group, true));
        }
    }
    written.join(&b',')
}

/// Those that were meant for one turn have expired by now, and must not take a lasting one with them.
fn unexpired(run: &[Written]) -> Vec<&Written> {
    let unexpired: Vec<&Written> = run
        .iter()
        .filter(|message| !expires(Node::root(&message.json)))
        .collect();
    if unexpired.is_empty() {
        run.iter().collect()
    } else {
        unexpired
    }
}

/// The run in groups, within each of which no field has two values.
fn compatible_groups(run: &[Written]) -> Vec<Vec<&Written>> {
    let mut groups: Vec<Vec<&Written>> = Vec::new();
    let mut known: HashMap<&[u8], &[u8]> = HashMap::new();
    for message in run {
        let fields = || {
            message
                .fields()
                .filter(|(key, _)| !is_among(key, &REASONING_KEYS))
        };
        let agrees =
            fields().all(|(key, value)| known.get(key).is_none_or(|other| *other == value));
        match groups.last_mut() {
            Some(group) if agrees => group.push(message),
            _ => {
                groups.push(vec![message]);
                known.clear();
            }
        }
        known.extend(fields());
    }
    groups
}

/// The first message, with the content and the fields of all. Of a field's values the newest counts.
fn merged(api: Api, group: &[&Written], with_fields: bool) -> Vec<u8> {
    if let [only] = group {
        return only.json.clone();
    }
    let key = compose::content_key(api);
    let contents: Vec<Node> = group
        .iter()
        .filter_map(|message| Node::root(&message.json).get(key))
        .collect();
    let inner = |content: &Node| {
        content
            .raw()
            .get(1..content.raw().len() - 1)
            .unwrap_or_default()
            .to_vec()
    };
    let content = if api == Api::Chat && contents.iter().all(|content| content.is_string()) {
        [
            b"\"",
            &contents
                .iter()
                .map(inner)
                .collect::<Vec<_>>()
                .join(&br"\n\n"[..])[..],
            b"\"",
        ]
        .concat()
    } else {
        let parts = |content: &Node| {
            if content.is_string() {
                [br#"{"type":"text","text":"#, content.raw(), b"}"].concat()
            } else {
                inner(content)
            }
        };
        let parts: Vec<_> = contents
            .iter()
            .map(parts)
            .filter(|parts| !parts.trim_ascii().is_empty())
            .collect();
        [b"[", &parts.join(&b',')[..], b"]"].concat()
    };
    let mut newest: BTreeMap<&[u8], &[u8]> = BTreeMap::new();
    if with_fields {
        newest.extend(group.iter().flat_map(|message| message.fields()));
    }
    newest.insert(key.as_bytes(), &content);
    let first = Node::root(&group[0].json).members();
    let first: Vec<Member> = first
        .map(|(key, value)| (key, newest.remove(key).unwrap_or(value.raw())))
        .collect();
    json::object(first.into_iter().chain(newest))
}
