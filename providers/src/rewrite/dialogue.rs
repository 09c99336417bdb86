//! Spells the part of a history from which tool steps have left, so that every server takes what remains.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use crate::json::{self, Node, quote};
use crate::message::{MARKER_KEYS, Role, expires};
use crate::{Api, Entry, Prompt};

/// A JSON object's key, as spelled, and its value.
pub(super) type Field<'a> = (&'a [u8], &'a [u8]);

/// Servers that reason want one of these on every reply, and some refuse an empty one.
const REASONING_KEYS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];
const NO_REASONING: &[u8] = br#"" ""#;

/// What we spell anew of a message or a text, and what holds or refers to the calls, reasoning and results that left.
const RESPELLED_KEYS: [&str; 5] = ["type", "role", "content", "parts", "text"];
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

pub(super) struct Spelled {
    pub role: Role,
    pub json: Vec<u8>,
    /// It holds no call and no result, so it can share a message with its neighbour.
    pub is_plain: bool,
    /// The client did not send it right after the message that it now follows.
    pub is_moved: bool,
}

/// One text of a message that we spell.
pub(super) struct Text<'a> {
    pub words: Cow<'a, str>,
    /// Its cache marker, as a JSON member.
    pub marker: Option<&'a str>,
    pub fields: Vec<Field<'a>>,
}

impl<'a> Text<'a> {
    pub fn ours(words: &'a str, marker: Option<&'a str>) -> Text<'a> {
        Text { words: words.into(), marker, fields: Vec::new() }
    }
}

fn is_among(key: &[u8], keys: &[&str]) -> bool {
    keys.iter().any(|known| known.as_bytes() == key)
}

/// The fields, known or not, that a reply or one of its texts keeps when only its words stay.
pub(super) fn own_fields(original: Node) -> Vec<Field> {
    let stays = |key| !(is_among(key, &RESPELLED_KEYS) || is_among(key, &DEPARTED_KEYS) || is_among(key, &MARKER_KEYS));
    let fields = original.members().filter(|(key, _)| stays(key)).map(|(key, value)| {
        let is_reasoning = is_among(key, &REASONING_KEYS) && value.is_string() && value.raw() != br#""""#;
        (key, if is_reasoning { NO_REASONING } else { value.raw() })
    });
    fields.collect()
}

impl Prompt {
    /// Whether its replies have a field for their reasoning. `None` if it has no reply yet.
    pub fn replies_have_reasoning(&self) -> Option<bool> {
        let has_field = |entry: &Entry| Node::at(&self.body, &entry.span).get(REASONING_KEYS[0]).is_some();
        let mut replies = self.entries.iter().filter(|entry| entry.message.role == Role::Assistant).peekable();
        replies.peek().is_some().then(|| self.api == Api::Chat && replies.any(has_field))
    }
}

/// What a reply that the client no longer holds must have, going by the client's own replies and settings.
pub(super) fn required_fields(prompt: &Prompt, had_reasoning: bool) -> Vec<Field<'static>> {
    let has_reasoning = prompt.replies_have_reasoning().unwrap_or(had_reasoning);
    let is_required = prompt.api == Api::Chat && (has_reasoning || prompt.says(&["thinking", "type"], "enabled"));
    if is_required { vec![(REASONING_KEYS[0].as_bytes(), NO_REASONING)] } else { Vec::new() }
}

/// Each as a JSON member, after a comma.
fn members(fields: &[Field]) -> String {
    let member = |(key, value): &Field| [b",\"", *key, b"\":", *value].concat();
    String::from_utf8_lossy(&fields.iter().flat_map(member).collect::<Vec<_>>()).into_owned()
}

impl Spelled {
    /// A message of these texts, with these fields beside its role and content.
    pub fn of_texts(api: Api, role: Role, texts: &[Text], fields: &[Field]) -> Spelled {
        let (name, kind) = match (api, role) {
            (Api::Gemini, Role::Assistant) => ("model", ""),
            (Api::Gemini, _) => ("user", ""),
            (Api::Responses, Role::Assistant) => ("assistant", r#""type":"output_text","#),
            (Api::Responses, _) => ("user", r#""type":"input_text","#),
            (_, Role::Assistant) => ("assistant", r#""type":"text","#),
            _ => ("user", r#""type":"text","#),
        };
        let part = |text: &Text| {
            let marker = text.marker.map(|member| format!(",{member}")).unwrap_or_default();
            format!(r#"{{{kind}"text":{}{}{marker}}}"#, quote(&text.words), members(&text.fields))
        };
        let content = match api {
            // Many compatible servers mishandle part arrays.
            Api::Chat if texts.iter().all(|text| text.marker.is_none() && text.fields.is_empty()) => {
                quote(&texts.iter().map(|text| &*text.words).collect::<Vec<_>>().join("\n\n"))
            }
            _ => format!("[{}]", texts.iter().map(part).collect::<Vec<_>>().join(",")),
        };
        let item_type = if api == Api::Responses { r#""type":"message","# } else { "" };
        let json = format!(r#"{{{item_type}"role":"{name}","{}":{content}{}}}"#, content_key(api), members(fields));
        Spelled { role, json: json.into(), is_plain: true, is_moved: true }
    }

    /// All but its role and content. A null counts as absent.
    fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        let members = Node::root(&self.json).members().map(|(key, value)| (key, value.raw()));
        members.filter(|(key, value)| !is_among(key, &RESPELLED_KEYS) && *value != b"null")
    }
}

fn content_key(api: Api) -> &'static str {
    if api == Api::Gemini { "parts" } else { "content" }
}

/// The messages with commas between them. Neighbours of one role that we brought together become one message, since
/// some servers want the roles to alternate, unless one would lose a field by that.
pub(super) fn spell(prompt: &Prompt, mut messages: Vec<Spelled>, is_bare: bool) -> Vec<u8> {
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
    let are_together = |one: &Spelled, next: &Spelled| {
        let is_ours = next.is_moved || next.role == Role::System;
        one.role == next.role && one.is_plain && next.is_plain && is_ours && joins(one.role)
    };
    let mut spelled: Vec<Vec<u8>> = Vec::new();
    for run in messages.chunk_by(are_together) {
        let role = run[0].role;
        if is_bare {
            spelled.push(joined(prompt.api, &Vec::from_iter(run), false));
            continue;
        }
        if role == Role::System || role == Role::User && prompt.wants_alternation() {
            spelled.push(joined(prompt.api, &lasting(run), true));
            continue;
        }
        for (index, group) in agreeing(run).iter().enumerate() {
            if index > 0 && role == Role::Assistant && (prompt.wants_alternation() || prompt.api == Api::Gemini) {
                spelled.push(Spelled::of_texts(prompt.api, Role::User, &[Text::ours(SEPARATOR, None)], &[]).json);
            }
            spelled.push(joined(prompt.api, group, true));
        }
    }
    spelled.join(&b',')
}

/// Those that were meant for one turn have expired by now, and must not take a lasting one with them.
fn lasting(run: &[Spelled]) -> Vec<&Spelled> {
    let lasting: Vec<&Spelled> = run.iter().filter(|message| !expires(Node::root(&message.json))).collect();
    if lasting.is_empty() { run.iter().collect() } else { lasting }
}

/// The run in groups, within each of which no field has two values.
fn agreeing(run: &[Spelled]) -> Vec<Vec<&Spelled>> {
    let mut groups: Vec<Vec<&Spelled>> = Vec::new();
    let mut known: HashMap<&[u8], &[u8]> = HashMap::new();
    for message in run {
        let fields = || message.fields().filter(|(key, _)| !is_among(key, &REASONING_KEYS));
        let agrees = fields().all(|(key, value)| known.get(key).is_none_or(|other| *other == value));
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
fn joined(api: Api, group: &[&Spelled], with_fields: bool) -> Vec<u8> {
    if let [only] = group {
        return only.json.clone();
    }
    let key = content_key(api);
    let contents: Vec<Node> = group.iter().filter_map(|message| Node::root(&message.json).get(key)).collect();
    let inner = |content: &Node| content.raw().get(1..content.raw().len() - 1).unwrap_or_default().to_vec();
    let content = if api == Api::Chat && contents.iter().all(|content| content.is_string()) {
        [b"\"", &contents.iter().map(inner).collect::<Vec<_>>().join(&br"\n\n"[..])[..], b"\""].concat()
    } else {
        let parts = |content: &Node| match content.is_string() {
            true => [br#"{"type":"text","text":"#, content.raw(), b"}"].concat(),
            false => inner(content),
        };
        let parts: Vec<_> = contents.iter().map(parts).filter(|parts| !parts.trim_ascii().is_empty()).collect();
        [b"[", &parts.join(&b',')[..], b"]"].concat()
    };
    let mut newest: BTreeMap<&[u8], &[u8]> = BTreeMap::new();
    if with_fields {
        newest.extend(group.iter().flat_map(|message| message.fields()));
    }
    newest.insert(key.as_bytes(), &content);
    let first = Node::root(&group[0].json).members();
    let first: Vec<Field> = first.map(|(key, value)| (key, newest.remove(key).unwrap_or(value.raw()))).collect();
    json::object(first.into_iter().chain(newest))
}
