//! pi's session files: a tree of entries, of which the last one is the current leaf.

use longhaul_strategies::Harness;
use serde::Deserialize;

use super::builder::Builder;
use super::content::{Content, Tokens};
use super::json_lines;
use super::tree::{self, Link};
use crate::replay::Transcript;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    /// Files of the first version have no ids, and no branches.
    id: Option<String>,
    parent_id: Option<String>,
    timestamp: Option<String>,
    message: Option<Message>,
    /// What an extension adds to the context.
    #[serde(default)]
    content: Content,
    #[serde(rename = "type")]
    kind: String,
    summary: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "role", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Message {
    #[serde(alias = "custom")]
    User {
        content: Content,
    },
    Assistant {
        content: Content,
        #[serde(default)]
        model: String,
        usage: Option<Tokens>,
        stop_reason: Option<String>,
    },
    ToolResult {
        tool_call_id: String,
        content: Content,
        is_error: Option<bool>,
    },
    /// A command that the user ran with `!`.
    BashExecution {
        command: String,
        output: String,
        exclude_from_context: Option<bool>,
    },
    #[serde(other)]
    Other,
}

pub fn read(text: &str) -> Transcript {
    let (entries, damaged) = json_lines::<Entry>(text);
    let links =
        entries.iter().map(|entry| Link { id: entry.id.as_deref().unwrap_or(""), parent: entry.parent_id.as_deref() });
    let leaf = entries.iter().rposition(|entry| entry.parent_id.is_some());
    let branch = leaf.map_or_else(|| vec![true; entries.len()], |leaf| tree::branch(links, leaf));

    let mut builder = Builder::default();
    for (entry, _) in entries.into_iter().zip(branch).filter(|(_, is_on_branch)| *is_on_branch) {
        builder.at_timestamp(entry.timestamp.as_deref());
        match entry.message {
            Some(message) => add(&mut builder, message),
            None if entry.kind == "custom_message" => builder.user(entry.content.into_text()),
            None if entry.kind == "branch_summary" => builder.user(entry.summary.unwrap_or_default()),
            None => {}
        }
    }
    builder.finish(Harness::Pi, damaged)
}

fn add(builder: &mut Builder, message: Message) {
    match message {
        Message::User { content } => builder.user(content.into_text()),
        // pi does not send these back to the model.
        Message::Assistant { stop_reason: Some(reason), .. } if reason == "error" || reason == "aborted" => {}
        Message::Assistant { content, model, usage, .. } => {
            builder.reply(&model, content.into_reply(usage.map(Into::into)));
        }
        Message::ToolResult { tool_call_id, content, is_error } => {
            builder.output(tool_call_id, content.into_text(), is_error.unwrap_or(false));
        }
        Message::BashExecution { exclude_from_context: Some(true), .. } | Message::Other => {}
        Message::BashExecution { command, output, .. } => builder.user(format!("Ran `{command}`\n{output}")),
    }
}
