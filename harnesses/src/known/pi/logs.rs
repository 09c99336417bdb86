//! pi's session files: a tree of entries.

use longhaul_store::Purpose;
use serde::Deserialize;

use crate::logs::builder::{LogBuilder, LoggedReply};
use crate::logs::content::{LoggedContent, Tokens};
use crate::logs::{Billed, FormatHints, LogReader, LogRecord, Logs, Subscribed};

pub static LOGS: Logs = Logs {
    places: |environment| {
        let chosen = environment.get("PI_CODING_AGENT_SESSION_DIR");
        vec![chosen.map_or_else(|| super::folder(environment).join("sessions"), Into::into)]
    },
    reader,
    subscribed: |environment| {
        Subscribed::by_provider(&super::folder(environment).join("auth.json"))
    },
    ..Logs::DEFAULT
};

fn reader(told: &FormatHints) -> Option<Box<dyn LogReader>> {
    match told.kind() {
        Some("message") if told.has("message") => Some(Box::new(PiReader)),
        _ => None,
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PiRecord {
    /// Files of the first version have no ids, and no branches.
    id: Option<String>,
    parent_id: Option<String>,
    timestamp: Option<String>,
    message: Option<PiMessage>,
    /// What an extension adds to the context.
    content: LoggedContent,
    #[serde(rename = "type")]
    kind: String,
    summary: Option<String>,
    cwd: Option<String>,
    name: Option<String>,
    /// Of a call that gave no message, such as for a summary or to renew the cache.
    usage: Option<Tokens>,
    model: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PiMessage {
    role: String,
    content: LoggedContent,
    provider: Option<String>,
    model: String,
    usage: Option<Tokens>,
    stop_reason: Option<String>,
    tool_call_id: String,
    is_error: bool,
    command: String,
    output: String,
    exclude_from_context: bool,
}

struct PiReader;

impl LogReader for PiReader {
    fn read(&mut self, record: LogRecord, builder: &mut LogBuilder) {
        builder.log.harness = super::HARNESS.as_log_author();
        let Some(entry) = builder.log.flaws.read::<PiRecord>(record) else {
            return;
        };
        builder.log.project = builder.log.project.take().or(entry.cwd);
        builder
            .tree
            .add(entry.id.as_deref(), entry.parent_id.as_deref());
        builder.at_timestamp(entry.timestamp.as_deref());
        let purpose = if entry.kind == "compaction" {
            Purpose::Compaction
        } else {
            Purpose::Side
        };
        builder.other_call(purpose, &entry.model, Billed::of(entry.usage));
        match (entry.message, entry.kind.as_str()) {
            (Some(message), _) => add(message, builder),
            (None, "session") => builder.log.session = entry.id,
            (None, "session_info") => builder.title = entry.name,
            (None, "custom_message") => add_user(entry.content, builder),
            (None, "branch_summary") => builder.reminder(&entry.summary.unwrap_or_default()),
            (None, "compaction") => builder.summary(&entry.summary.unwrap_or_default()),
            (None, _) => {}
        }
    }
}

fn add(message: PiMessage, builder: &mut LogBuilder) {
    let billed = Billed::of(message.usage);
    match message.role.as_str() {
        "user" | "custom" | "hookMessage" => add_user(message.content, builder),
        // pi does not send a failed reply back to the model.
        "assistant" if matches!(message.stop_reason.as_deref(), Some("error" | "aborted")) => {
            builder.other_call(Purpose::Side, &message.model, billed);
        }
        "assistant" => {
            let reply = LoggedReply {
                billed,
                ..message.content.into_reply(&mut builder.log.flaws)
            };
            builder.reply(&message.model, reply);
            builder.leaf = builder.tree.newest();
            builder.log.provider = message.provider;
        }
        "toolResult" => {
            // A tool may have called a model itself.
            builder.other_call(Purpose::Side, &message.model, billed);
            let text = message.content.into_text(&mut builder.log.flaws);
            builder.output(message.tool_call_id, text, message.is_error);
        }
        // A command that the user ran with `!`.
        "bashExecution" if !message.exclude_from_context => {
            builder.user(format!("Ran `{}`\n{}", message.command, message.output));
        }
        "bashExecution" | "system" => {}
        role => builder.log.flaws.pass_over(role),
    }
}

fn add_user(content: LoggedContent, builder: &mut LogBuilder) {
    let text = content.into_text(&mut builder.log.flaws);
    builder.user(text);
}
