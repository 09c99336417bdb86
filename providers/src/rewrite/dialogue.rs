//! Spells the part of a history from which tool steps have left, so that every server takes what remains.

use crate::json::{Node, quote};
use crate::message::Role;
use crate::{Api, Prompt};

pub(super) struct Spelled {
    pub role: Role,
    pub json: Vec<u8>,
    /// It holds no call and no result, so it can share a message with its neighbour.
    pub is_plain: bool,
    /// The client did not send it right after the message that it now follows.
    pub is_moved: bool,
}

impl Spelled {
    /// A message of these texts, each with its cache marker as a JSON member if it has one.
    pub fn of_texts(api: Api, role: Role, texts: &[(impl AsRef<str>, Option<&str>)]) -> Spelled {
        let (name, kind) = match (api, role) {
            (Api::Gemini, Role::Assistant) => ("model", ""),
            (Api::Gemini, _) => ("user", ""),
            (Api::Responses, Role::Assistant) => ("assistant", r#""type":"output_text","#),
            (Api::Responses, _) => ("user", r#""type":"input_text","#),
            (_, Role::Assistant) => ("assistant", r#""type":"text","#),
            _ => ("user", r#""type":"text","#),
        };
        let part = |(text, marker): &(_, Option<&str>)| {
            let marker = marker.map(|member| format!(",{member}")).unwrap_or_default();
            format!(r#"{{{kind}"text":{}{marker}}}"#, quote(AsRef::<str>::as_ref(text)))
        };
        let content = match api {
            // Many compatible servers mishandle part arrays.
            Api::Chat if texts.iter().all(|(_, marker)| marker.is_none()) => {
                quote(&texts.iter().map(|(text, _)| text.as_ref()).collect::<Vec<_>>().join("\n\n"))
            }
            _ => format!("[{}]", texts.iter().map(part).collect::<Vec<_>>().join(",")),
        };
        let item_type = if api == Api::Responses { r#""type":"message","# } else { "" };
        let json = format!(r#"{{{item_type}"role":"{name}","{}":{content}}}"#, content_key(api)).into_bytes();
        Spelled { role, json, is_plain: true, is_moved: true }
    }

    /// Responses tells a remark from a final answer by this. The item's id stays behind, with the reasoning it needs.
    pub fn with_phase_of(mut self, original: Node) -> Spelled {
        if let Some(phase) = original.get("phase") {
            self.json = Node::root(&self.json).with(&[("phase", Some(phase.raw()))]);
        }
        self
    }
}

fn content_key(api: Api) -> &'static str {
    if api == Api::Gemini { "parts" } else { "content" }
}

/// The messages with commas between them. Neighbours of one role that we brought together become one message, since
/// some servers want the roles to alternate.
pub(super) fn spell(prompt: &Prompt, mut messages: Vec<Spelled>) -> Vec<u8> {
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
    let are_one = |one: &Spelled, next: &Spelled| {
        let is_ours = next.is_moved || next.role == Role::System;
        one.role == next.role && one.is_plain && next.is_plain && is_ours && joins(one.role)
    };
    let mut spelled = Vec::new();
    for group in messages.chunk_by(are_one) {
        spelled.extend((!spelled.is_empty()).then_some(b','));
        match group {
            [only] => spelled.extend_from_slice(&only.json),
            _ => spelled.extend(joined(prompt.api, group)),
        }
    }
    spelled
}

/// The first message, with the content of all.
fn joined(api: Api, group: &[Spelled]) -> Vec<u8> {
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
    Node::root(&group[0].json).with(&[(key, Some(&content))])
}
