//! Claude Code's session files: a tree of entries, with a line for each block of a reply.

use longhaul_providers::{Api, Tap};
use longhaul_store::{Basis, Purpose};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::logs::builder::{LogBuilder, LoggedReply};
use crate::logs::content::LoggedContent;
use crate::logs::{Billed, FormatHints, LogReader, LogRecord, Logs, Subscribed};
use crate::{Environment, read_json};

pub static LOGS: Logs = Logs {
    places: |environment| {
        vec![
            environment
                .user_folder("CLAUDE_CONFIG_DIR", ".claude")
                .join("projects"),
        ]
    },
    reader,
    subscribed,
    ..Logs::DEFAULT
};

fn reader(told: &FormatHints) -> Option<Box<dyn LogReader>> {
    match told.kind() {
        Some("user" | "assistant") if told.has("message") => Some(Box::<ClaudeReader>::default()),
        _ => None,
    }
}

fn subscribed(environment: &Environment) -> Subscribed {
    let file = environment
        .user_folder("CLAUDE_CONFIG_DIR", "")
        .join(".claude.json");
    let state: Value = read_json(&file).unwrap_or_default();
    let has_key =
        state["primaryApiKey"].is_string() || environment.get("ANTHROPIC_API_KEY").is_some();
    Subscribed::Wholly(state["oauthAccount"].is_object() && !has_key)
}

/// The model's name on a reply that Claude Code made up, as for an error.
const NO_MODEL: &str = "<synthetic>";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaudeRecord {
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
    session_id: Option<String>,
    /// The same in the output of `--output-format stream-json`.
    #[serde(rename = "session_id")]
    streamed_session: Option<String>,
    agent_id: Option<String>,
    custom_title: Option<String>,
    ai_title: Option<String>,
    credential: Option<String>,
    message: Option<ClaudeMessage>,
    /// A reminder or an attached file, as the model saw it.
    rendered: Option<Vec<ClaudeMessage>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaudeMessage {
    id: Option<String>,
    model: String,
    content: LoggedContent,
    usage: Option<ClaudeUsage>,
    /// Null while the reply is coming.
    #[serde(default = "unstated")]
    stop_reason: Option<String>,
    stop_details: Value,
}

fn unstated() -> Option<String> {
    Some(String::new())
}

/// The counts are named so that a bad one is mended or reported.
#[derive(Deserialize, Serialize)]
struct ClaudeUsage {
    input_tokens: Option<u32>,
    cache_read_input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
    output_tokens: Option<u32>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl ClaudeMessage {
    /// As the ledger reads the same reply, with its tier, its passes and its fees.
    fn billed(&self) -> Billed {
        let Some(usage) = &self.usage else {
            return Billed::default();
        };
        let fallbacks = self
            .content
            .0
            .iter()
            .filter(|block| block.kind == "fallback");
        let content = Value::from_iter(
            fallbacks.map(|block| json!({"type": "fallback", "trigger": block.trigger})),
        );
        let body = json!({
            "content": content, "usage": usage, "stop_reason": self.stop_reason, "stop_details": self.stop_details,
        });
        let mut tap = Tap::new(Api::Anthropic, false);
        tap.feed(body.to_string().as_bytes());
        let reply = tap.finish();
        let mut passes = reply.passes.iter().map(|(_, usage)| *usage);
        Billed {
            usage: reply.usage,
            answer: passes
                .rfind(|usage| Some(usage.prompt()) == reply.context_tokens())
                .or(reply.usage),
            service_tier: reply.service_tier,
            basis: Basis {
                charge: reply.charge.map(Into::into),
                passes: reply.passes,
                fees: reply.fees,
                ..Basis::default()
            },
            is_partial: self.stop_reason.is_none(),
        }
    }
}

#[derive(Default)]
struct ClaudeReader {
    reply_id: Option<String>,
    has_main_chain: bool,
    custom_title: Option<String>,
    /// A sub-agent has a file of its own, where every entry is on a side chain.
    side_chain: Option<String>,
}

impl LogReader for ClaudeReader {
    fn read(&mut self, record: LogRecord, builder: &mut LogBuilder) {
        builder.log.harness = super::HARNESS.as_log_author();
        let Some(mut entry) = builder.log.flaws.read::<ClaudeRecord>(record) else {
            return;
        };
        self.note_session(&mut entry, builder);
        let is_message = matches!(entry.kind.as_str(), "user" | "assistant");
        if !entry
            .uuid
            .as_ref()
            .map_or(is_message, |uuid| !builder.tree.has(uuid))
        {
            return;
        }
        // An old log does not say what its summary replaced. A parent that no entry has leads to the entry before.
        let unknown = entry.is_compact_summary.then_some("compacted");
        let parent = entry
            .parent_uuid
            .as_deref()
            .or(entry.logical_parent_uuid.as_deref())
            .or(unknown);
        builder.tree.add(entry.uuid.as_deref(), parent);
        builder.at_timestamp(entry.timestamp.as_deref());
        for note in entry.rendered.into_iter().flatten() {
            let text = note.content.into_text(&mut builder.log.flaws);
            builder.user(text);
        }
        let Some(message) = entry.message.filter(|message| message.model != NO_MODEL) else {
            return;
        };
        if entry.is_compact_summary {
            builder.other_call(Purpose::Compaction, "", Billed::default());
            let text = message.content.into_text(&mut builder.log.flaws);
            builder.summary(&text);
        } else if entry.kind == "assistant" {
            self.has_main_chain |= !entry.is_sidechain;
            if !entry.is_sidechain || !self.has_main_chain {
                builder.leaf = builder.tree.newest();
            }
            self.add_reply(message, builder);
        } else {
            add_user(message.content, builder);
        }
    }

    fn finish(&mut self, builder: &mut LogBuilder) {
        builder.title = self.custom_title.take().or(builder.title.take());
        builder.log.agent = if self.has_main_chain {
            None
        } else {
            self.side_chain.take()
        };
    }
}

impl ClaudeReader {
    fn note_session(&mut self, entry: &mut ClaudeRecord, builder: &mut LogBuilder) {
        let log = &mut builder.log;
        log.project = log.project.take().or(entry.cwd.take());
        // What a fork has copied may bear its parent's session.
        log.session = entry
            .session_id
            .take()
            .or(entry.streamed_session.take())
            .or(log.session.take());
        if entry.credential.as_deref() == Some("key") {
            log.subscription = Some(false);
        }
        builder.title = entry.ai_title.take().or(builder.title.take());
        self.custom_title = entry.custom_title.take().or(self.custom_title.take());
        if entry.is_sidechain && self.side_chain.is_none() {
            self.side_chain = entry.agent_id.take().or(entry.uuid.clone());
        }
    }

    fn add_reply(&mut self, message: ClaudeMessage, builder: &mut LogBuilder) {
        let billed = message.billed();
        let piece = LoggedReply {
            billed,
            ..message.content.into_reply(&mut builder.log.flaws)
        };
        if message.id.is_some() && message.id == self.reply_id {
            builder.continue_reply(piece);
        } else {
            builder.reply(
                &message.model,
                LoggedReply {
                    id: message.id.clone(),
                    ..piece
                },
            );
            self.reply_id = message.id;
        }
    }
}

fn add_user(content: LoggedContent, builder: &mut LogBuilder) {
    for block in content.0 {
        if block.kind == "tool_result" {
            let text = block
                .content
                .unwrap_or_default()
                .into_text(&mut builder.log.flaws);
            builder.output(block.tool_use_id, text, block.is_error.unwrap_or(false));
        } else if let Some(text) = block.into_text(&mut builder.log.flaws) {
            builder.user(text);
        }
    }
}
