//! pi's session files: a tree of entries, played along the branch of the newest reply.

use longhaul_strategies::Harness;
use serde::Deserialize;

use super::builder::Builder;
use super::content::{Content, Tokens};
use super::tree::{self, Link};
use super::{Log, Record};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Logged {
    /// Files of the first version have no ids, and no branches.
    id: Option<String>,
    parent_id: Option<String>,
    timestamp: Option<String>,
    message: Option<Message>,
    /// What an extension adds to the context.
    content: Content,
    #[serde(rename = "type")]
    kind: String,
    summary: Option<String>,
    cwd: Option<String>,
    name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    role: Role,
    content: Content,
    model: String,
    usage: Option<Tokens>,
    stop_reason: Option<String>,
    tool_call_id: String,
    is_error: bool,
    command: String,
    output: String,
    exclude_from_context: bool,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Role {
    #[serde(alias = "custom", alias = "hookMessage")]
    User,
    Assistant,
    ToolResult,
    /// A command that the user ran with `!`.
    BashExecution,
    #[default]
    #[serde(other)]
    Other,
}

impl Message {
    /// pi does not send a failed reply back to the model.
    fn is_kept_reply(&self) -> bool {
        self.role == Role::Assistant && !matches!(self.stop_reason.as_deref(), Some("error" | "aborted"))
    }
}

pub fn read(records: &[Record]) -> Log {
    let mut builder = Builder::default();
    let entries: Vec<Logged> = builder.flaws.read_all(records);
    builder.project = entries.iter().find_map(|entry| entry.cwd.clone());
    builder.title = entries.iter().rfind(|entry| entry.kind == "session_info").and_then(|entry| entry.name.clone());
    let links =
        entries.iter().map(|entry| Link { id: entry.id.as_deref().unwrap_or(""), parent: entry.parent_id.as_deref() });
    let leaf = entries.iter().rposition(|entry| entry.message.as_ref().is_some_and(Message::is_kept_reply));
    let branch = tree::branch(links, leaf.unwrap_or(0));

    for (entry, _) in entries.into_iter().zip(branch).filter(|(_, is_on_branch)| *is_on_branch) {
        builder.at_timestamp(entry.timestamp.as_deref());
        match entry.message {
            Some(message) => add(&mut builder, message),
            None if entry.kind == "custom_message" => builder.user(entry.content.into_text()),
            None if entry.kind == "branch_summary" => builder.user(entry.summary.unwrap_or_default()),
            None => {}
        }
    }
    builder.finish(Harness::Pi)
}

fn add(builder: &mut Builder, message: Message) {
    match message.role {
        Role::User => builder.user(message.content.into_text()),
        Role::Assistant if message.is_kept_reply() => {
            builder.reply(&message.model, message.content.into_reply(message.usage.map(Into::into)));
        }
        Role::ToolResult => builder.output(message.tool_call_id, message.content.into_text(), message.is_error),
        Role::BashExecution if !message.exclude_from_context => {
            builder.user(format!("Ran `{}`\n{}", message.command, message.output));
        }
        Role::Assistant | Role::BashExecution | Role::Other => {}
    }
}
