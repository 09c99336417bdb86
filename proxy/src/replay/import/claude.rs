//! Claude Code's session files: a tree of entries, with a line for each block of a reply.

use std::collections::HashSet;

use longhaul_providers::Usage;
use longhaul_strategies::Harness;
use serde::Deserialize;

use super::builder::Builder;
use super::content::{Block, Content, Tokens};
use super::tree::{self, Link};
use super::{Log, Record};

/// The model's name on a reply that Claude Code made up, as for an error.
const NO_MODEL: &str = "<synthetic>";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Logged {
    #[serde(rename = "type")]
    kind: String,
    uuid: Option<String>,
    parent_uuid: Option<String>,
    /// Leads from a compaction to the history that it replaced.
    logical_parent_uuid: Option<String>,
    is_sidechain: bool,
    is_compact_summary: bool,
    timestamp: Option<String>,
    cwd: Option<String>,
    custom_title: Option<String>,
    ai_title: Option<String>,
    message: Option<Message>,
    /// A reminder or an attached file, as the model saw it.
    rendered: Option<Vec<Message>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    id: Option<String>,
    model: String,
    content: Content,
    usage: Option<Reported>,
}

#[derive(Deserialize)]
struct Reported {
    input_tokens: Option<u32>,
    cache_read_input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
    cache_creation: Option<Written>,
    output_tokens: Option<u32>,
}

#[derive(Deserialize)]
struct Written {
    ephemeral_1h_input_tokens: Option<u32>,
}

impl From<Reported> for Usage {
    fn from(reported: Reported) -> Usage {
        Usage::from(Tokens {
            input: reported.input_tokens.unwrap_or(0),
            cache_read: reported.cache_read_input_tokens.unwrap_or(0),
            cache_write: reported.cache_creation_input_tokens.unwrap_or(0),
            cache_write_1h: reported.cache_creation.and_then(|written| written.ephemeral_1h_input_tokens).unwrap_or(0),
            output: reported.output_tokens.unwrap_or(0),
        })
    }
}

impl Logged {
    fn is_reply(&self) -> bool {
        self.kind == "assistant" && self.message.as_ref().is_some_and(|message| message.model != NO_MODEL)
    }
}

pub fn read(records: &[Record]) -> Log {
    let (mut builder, mut reply_id) = (Builder::default(), None);
    let mut entries: Vec<Logged> = builder.flaws.read_all(records);
    let newest = |field: fn(&Logged) -> &Option<String>| entries.iter().rev().find_map(|entry| field(entry).clone());
    builder.title = newest(|entry| &entry.custom_title).or_else(|| newest(|entry| &entry.ai_title));
    builder.project = entries.iter().find_map(|entry| entry.cwd.clone());
    let mut seen = HashSet::new();
    entries.retain(|entry| entry.uuid.as_ref().map_or(entry.message.is_some(), |uuid| seen.insert(uuid.clone())));
    let branch = newest_branch(&entries);

    for (entry, is_on_branch) in entries.into_iter().zip(branch) {
        builder.at_timestamp(entry.timestamp.as_deref());
        for note in entry.rendered.into_iter().flatten().filter(|_| is_on_branch) {
            builder.user(note.content.into_text());
        }
        let Some(message) = entry.message.filter(|message| !entry.is_compact_summary && message.model != NO_MODEL)
        else {
            continue;
        };
        // Parallel calls and their results hang off the branch, each under its own block.
        if entry.kind != "assistant" {
            for block in message.content.0 {
                match block {
                    Block::Text { text } if is_on_branch => builder.user(text),
                    Block::ToolResult { tool_use_id, content, is_error } => {
                        builder.output(tool_use_id, content.into_text(), is_error.unwrap_or(false));
                    }
                    _ => {}
                }
            }
        } else if message.id.is_some() && message.id == reply_id {
            builder.continue_reply(message.content.into_reply(message.usage.map(Into::into)));
        } else if is_on_branch {
            builder.reply(&message.model, message.content.into_reply(message.usage.map(Into::into)));
            reply_id = message.id;
        }
    }
    builder.finish(Harness::ClaudeCode)
}

/// The one that leads to the newest reply. A sub-agent has a file of its own, where every entry is on a side chain.
fn newest_branch(entries: &[Logged]) -> Vec<bool> {
    let links = entries.iter().map(|entry| Link {
        id: entry.uuid.as_deref().unwrap_or(""),
        // An old log does not say what its summary replaced. A parent that no entry has leads to the entry before.
        parent: (entry.parent_uuid.as_deref().or(entry.logical_parent_uuid.as_deref()))
            .or(entry.is_compact_summary.then_some("compacted")),
    });
    let newest = |on_side| entries.iter().rposition(|entry| entry.is_reply() && entry.is_sidechain == on_side);
    tree::branch(links, newest(false).or(newest(true)).unwrap_or(0))
}
