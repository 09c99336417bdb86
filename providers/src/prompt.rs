//! A request body, read as spans.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use bytes::Bytes;

use crate::entries::{Entries, Entry, Memo, NoMemo};
use crate::formats::{self, Format};
use crate::json::{self, Node, Span};
use crate::message::{self, Kind, Marker, Part, Role, Section};
use crate::model_name::caches_instructions;
use crate::{Api, Endpoint, Gist, Operation, Seconds, Unreadable, Voice, hash, mix};

/// Where each signature stands in a file, and the extension that goes with it.
const IMAGE_SIGNATURES: [(usize, &[u8], &str); 7] = [
    (0, b"\x89PNG", "png"),
    (0, b"\xff\xd8", "jpg"),
    (0, b"GIF8", "gif"),
    (0, b"RIFF", "webp"),
    (0, b"BM", "bmp"),
    (4, b"ftypavif", "avif"),
    (4, b"ftyp", "heic"),
];

const HOSTED_TOOL_BLOCKS: [&str; 14] = [
    "server_tool_use",
    "web_search_tool_result",
    "web_fetch_tool_result",
    "code_execution_tool_result",
    "bash_code_execution_tool_result",
    "text_editor_code_execution_tool_result",
    "mcp_tool_use",
    "mcp_tool_result",
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "mcp_call",
    "executableCode",
    "codeExecutionResult",
];
const DOCUMENT_BLOCKS: [&str; 7] = [
    "document",
    "search_result",
    "input_file",
    "file",
    "input_audio",
    "inlineData",
    "fileData",
];

#[derive(Clone, Debug)]
pub struct Prompt {
    pub api: Api,
    pub body: Bytes,
    pub model: String,
    /// The tool list, the system prompt, then the history: the order in which providers cache them.
    pub entries: Vec<Entry>,
    /// The provider holds the earlier history.
    pub is_delta: bool,
    /// The client asks the provider to summarise this history.
    pub asks_compaction: bool,
    /// A header of its request has [`LONG_WINDOW_BETA`]. It is not read from the body.
    pub has_long_window_header: bool,
    members: Vec<(String, Span)>,
}

/// Followed by a date, it asks an older Claude for a window of a million tokens.
pub const LONG_WINDOW_BETA: &str = "context-1m";

impl Prompt {
    pub fn read(endpoint: &Endpoint, body: Bytes, memo: &impl Memo) -> Result<Prompt, Unreadable> {
        let api = endpoint.api;
        let format = formats::of(api);
        let mut entries = Entries::new(api, &body, memo);
        let mut outline = |object| {
            json::outline(object, format.history_key, |start| {
                entries.read_history(start)
            })
        };
        let mut members = outline(Node::root(&body))?;
        let model = member(&body, &members, "model")
            .and_then(Node::text)
            .map(Cow::into_owned);
        if let Some(inner) = format
            .wrappers
            .iter()
            .find_map(|key| member(&body, &members, key))
        {
            members = outline(inner)?;
        }
        match member(&body, &members, format.history_key) {
            Some(history) if history.is_array() => {}
            Some(text) if text.is_string() && api == Api::Responses => {
                entries.found.clear();
                entries.read(Section::History, text.span())?;
            }
            _ => return Err(Unreadable::Lacks(format.history_key)),
        }
        let history = std::mem::take(&mut entries.found);
        for (section, keys) in [
            (Section::Tools, &["tools"][..]),
            (Section::System, format.system_keys),
        ] {
            if let Some(node) = keys.iter().find_map(|key| member(&body, &members, key)) {
                entries.read(section, node.span())?;
            }
        }
        let model = model
            .or_else(|| endpoint.model.clone())
            .ok_or(Unreadable::Lacks("model"))?;
        if api == Api::Responses
            && !caches_instructions(&model)
            && let Some(entry) = entries.found.last_mut()
            && entry.section == Section::System
        {
            // It takes room, but a change in it breaks no cache.
            let mut message = format.read(Section::System, Node::root(&body[entry.span.clone()]));
            for part in &mut message.parts {
                part.hash = 0;
            }
            entry.message = message.into();
        }
        let entries = entries.found.into_iter().chain(history).collect();

        let mut prompt = Prompt {
            api,
            body,
            model,
            entries,
            is_delta: false,
            asks_compaction: false,
            has_long_window_header: false,
            members,
        };
        prompt.is_delta = format
            .delta_paths
            .iter()
            .any(|path| prompt.setting(path).is_some())
            || api == Api::Responses
                && prompt.items().any(|item| item.part.kind == Kind::Reference);
        prompt.asks_compaction = endpoint.operation == Operation::Compact
            || prompt.setting(&["compaction"]).is_some()
            || prompt
                .items()
                .next_back()
                .is_some_and(|item| item.part.kind == Kind::CompactionTrigger);
        Ok(prompt)
    }

    /// A prompt that holds one message of a history and nothing else.
    pub fn of_message(api: Api, message: &[u8]) -> Result<Prompt, Unreadable> {
        let start = format!("{{\"{}\":[", formats::of(api).history_key);
        let body = [start.as_bytes(), message, b"]}"].concat();
        Prompt::read(&Endpoint::generate(api, ""), body.into(), &NoMemo)
    }

    /// This prompt with one more message. `None` if its history is no list of messages.
    pub fn followed_by(&self, message: &[u8]) -> Option<Prompt> {
        let last = self
            .entries
            .iter()
            .rfind(|entry| entry.section == Section::History)?;
        let (start, end) = self.body.split_at(last.span.end);
        let body = [start, b",", message, end].concat();
        Prompt::read(
            &Endpoint::generate(self.api, &self.model),
            body.into(),
            &NoMemo,
        )
        .ok()
    }

    /// Every part of every entry, in order. Edits and markers refer to positions in this sequence.
    pub fn items(&self) -> impl DoubleEndedIterator<Item = Item<'_>> {
        self.entries
            .iter()
            .enumerate()
            .flat_map(|(entry, Entry { span, message, .. })| {
                let source = &self.body[span.clone()];
                message.parts.iter().map(move |part| Item {
                    entry,
                    role: message.role,
                    part,
                    source,
                })
            })
    }

    pub(crate) fn format(&self) -> &'static Format {
        formats::of(self.api)
    }

    /// A value of the request, by its keys from the top.
    pub(crate) fn setting(&self, path: &[&str]) -> Option<Node<'_>> {
        let (key, rest) = path.split_first()?;
        member(&self.body, &self.members, key)?.path(rest)
    }

    /// A top-level value, even if it is null.
    pub(crate) fn raw_setting(&self, key: &str) -> Option<Node<'_>> {
        let (_, span) = self.members.iter().rfind(|(name, _)| name == key)?;
        Some(Node::at(&self.body, span))
    }

    /// Where a new top-level member can go.
    pub(crate) fn end_of_settings(&self) -> usize {
        self.members.last().map_or(0, |(_, span)| span.end)
    }

    /// The id of the reply that a delta request continues.
    pub fn continues(&self) -> Option<Cow<'_, str>> {
        self.format()
            .delta_paths
            .iter()
            .find_map(|path| self.setting(path))
            .map(Node::text_or_raw)
    }

    /// The provider keeps this history, so that a delta request may continue it.
    pub fn is_kept_by_provider(&self) -> bool {
        self.setting(&["thread"]).is_some()
            || self.api == Api::Responses && !self.says(&["store"], "false")
    }

    /// The settings whose change empties the provider's cache, by name and as spelled.
    pub fn cache_settings(&self) -> impl Iterator<Item = (String, Cow<'_, str>)> {
        let paths = self.format().cache_settings.iter();
        paths.filter_map(|path| Some((path.join("."), self.setting(path)?.text_or_raw())))
    }

    pub fn cache_settings_hash(&self) -> u64 {
        let values = self
            .format()
            .cache_settings
            .iter()
            .map(|path| self.setting(path));
        values.fold(hash(self.api.name()), |chain, value| {
            mix(chain, value.map_or(0, |v| v.canonical_hash(&[])))
        })
    }

    /// Anthropic's top-level marker, which lands on the last block.
    pub fn automatic_marker(&self) -> Option<Marker> {
        self.setting(&["cache_control"]).map(Marker::read)
    }

    /// The client chose OpenAI's twelve-hour cache.
    pub fn asks_long_cache(&self) -> bool {
        self.says(&["prompt_cache_options", "ttl"], "12h")
    }

    /// How long the client has asked an older OpenAI model to keep its cache, going by what that usually gives.
    pub fn extended_retention(&self) -> Option<Seconds> {
        self.says(&["prompt_cache_retention"], "24h")
            .then_some(1800.0)
    }

    /// The client turned OpenAI's implicit breakpoint off.
    pub fn marks_explicitly(&self) -> bool {
        self.says(&["prompt_cache_options", "mode"], "explicit")
    }

    /// A Chat stream that would end without usage.
    pub fn stream_lacks_usage(&self) -> bool {
        self.api == Api::Chat
            && self.says(&["stream"], "true")
            && !self.says(&["stream_options", "include_usage"], "true")
    }

    /// The dearer service tier that the client asked for, by the name that a reply gives it.
    pub fn dearer_tier(&self) -> Option<&'static str> {
        let is_asked =
            |tier: &&str| self.says(&["service_tier"], tier) || self.says(&["speed"], tier);
        ["priority", "fast", "ultrafast"].into_iter().find(is_asked)
    }

    /// Bedrock takes its betas in the body.
    pub fn asks_long_window(&self) -> bool {
        let is_in_body = |betas: Node| betas.text_or_raw().contains(LONG_WINDOW_BETA);
        self.has_long_window_header || self.setting(&["anthropic_beta"]).is_some_and(is_in_body)
    }

    /// The provider would accept `drop_block` on this request.
    pub fn can_drop_thinking(&self) -> bool {
        self.api == Api::Anthropic
            && ["adaptive", "enabled"]
                .iter()
                .any(|kind| self.says(&["thinking", "type"], kind))
    }

    /// The server may want the roles to alternate, and no user message after a tool's. Open models' templates do.
    pub fn wants_alternation(&self) -> bool {
        self.api == Api::Chat && !self.model.starts_with("gpt-")
    }

    /// Whether its replies have a field for their reasoning. `None` if it has no reply yet.
    pub fn replies_have_reasoning(&self) -> Option<bool> {
        let mut replies = self
            .entries
            .iter()
            .filter(|entry| entry.message.role == Role::Assistant)
            .peekable();
        replies.peek()?;
        let has_field = |entry: &Entry| {
            Node::at(&self.body, &entry.span)
                .get("reasoning_content")
                .is_some()
        };
        Some(self.api == Api::Chat && replies.any(has_field))
    }

    /// The provider checks the user's messages for limits and approvals, so no other words may stand among them.
    pub fn has_safeguards(&self) -> bool {
        self.setting(&["safeguards"]).is_some()
    }

    /// The client has the provider clear old tool output.
    pub fn provider_prunes(&self) -> bool {
        self.manages_context("clear_tool_uses")
    }

    /// The client has the provider compact at a threshold.
    pub fn provider_compacts(&self) -> bool {
        self.manages_context("compact")
    }

    fn manages_context(&self, kind: &str) -> bool {
        let edits = self
            .setting(&["context_management", "edits"])
            .or(self.setting(&["context_management"]));
        edits.is_some_and(|edits| {
            edits
                .elements()
                .any(|edit| edit.word("type").starts_with(kind))
        })
    }

    pub(crate) fn says(&self, path: &[&str], value: &str) -> bool {
        self.setting(path)
            .is_some_and(|node| node.text_or_raw() == value)
    }
}

fn member<'a>(body: &'a [u8], members: &[(String, Span)], key: &str) -> Option<Node<'a>> {
    let (_, span) = members.iter().rfind(|(name, _)| name == key)?;
    Some(Node::at(body, span)).filter(|node| node.raw() != b"null")
}

/// A part, with the bytes that it points into.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    /// Its message's index in [`Prompt::entries`].
    pub entry: usize,
    pub role: Role,
    pub part: &'a Part,
    pub(crate) source: &'a [u8],
}

impl<'a> Item<'a> {
    /// Its text; for a call, the arguments.
    pub fn text(&self) -> Cow<'a, str> {
        let source = self.source;
        message::join(
            self.part
                .texts
                .iter()
                .map(move |text| Node::at(source, &text.value)),
        )
    }

    /// The part as it is spelled.
    pub fn json(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(Node::at(self.source, &self.part.span).raw())
    }

    /// Whether one of the phrases lies in the first `bytes` of its text. Decodes nothing, so they must need no escapes.
    pub fn opens_with_any(&self, bytes: usize, phrases: &[&str]) -> bool {
        let raw = self
            .part
            .texts
            .first()
            .map(|text| Node::at(self.source, &text.value).raw())
            .unwrap_or_default();
        phrases.iter().any(|phrase| {
            memchr::memmem::find(&raw[..raw.len().min(bytes)], phrase.as_bytes()).is_some()
        })
    }

    /// A text that providers refuse as a message of its own.
    pub fn is_blank(&self) -> bool {
        self.part.weight < 100 && self.text().trim().is_empty()
    }

    /// A call or a result of a tool that the provider runs itself, and that changes nothing for later steps.
    pub fn is_hosted_tool_use(&self) -> bool {
        self.is_one_of(&HOSTED_TOOL_BLOCKS)
    }

    /// The result of a tool that the provider runs, which may come a turn after its call.
    pub fn is_hosted_result(&self) -> bool {
        self.role == Role::Assistant
            && Node::at(self.source, &self.part.span)
                .word("type")
                .ends_with("_tool_result")
    }

    pub fn is_document(&self) -> bool {
        self.is_one_of(&DOCUMENT_BLOCKS)
    }

    /// Gemini names a part's type by its key.
    fn is_one_of(&self, types: &[&str]) -> bool {
        let block = Node::at(self.source, &self.part.span);
        match block.get("type").and_then(Node::text) {
            Some(name) => types.contains(&&*name),
            None => types.iter().any(|key| block.get(key).is_some()),
        }
    }

    /// An image's bytes and file extension.
    pub fn image(&self) -> Option<(Vec<u8>, &'static str)> {
        let text = self.text();
        let encoded = text.split_once(";base64,").map_or(&*text, |(_, data)| data);
        // Providers take either alphabet, with or without padding and line breaks.
        let standard = encoded
            .replace('-', "+")
            .replace('_', "/")
            .replace(['=', '\r', '\n'], "");
        let bytes = BASE64_STANDARD_NO_PAD.decode(standard).ok()?;
        let is_signed = |(at, signature, _): &(usize, &[u8], _)| {
            bytes
                .get(*at..)
                .is_some_and(|rest| rest.starts_with(signature))
        };
        let extension = IMAGE_SIGNATURES
            .into_iter()
            .find(is_signed)
            .map_or("image", |(.., extension)| extension);
        matches!(self.part.kind, Kind::Image { .. }).then_some((bytes, extension))
    }

    /// Whose text it is by its own words, if it was sent as the user's or the system's.
    pub fn voice(&self) -> Option<Voice> {
        let expires = || self.role == Role::System && message::expires(Node::root(self.source));
        self.part.voice.map(|voice| {
            if voice != Voice::Person && expires() {
                Voice::Reminder
            } else {
                voice
            }
        })
    }

    /// What a call or an output is about. Worked out once for each message.
    pub fn gist(&self) -> &'a Gist {
        self.part.gist.get_or_init(|| {
            Box::new(match &self.part.kind {
                Kind::Call(call) => Gist::of_call(&call.name.to_lowercase(), &self.text()),
                Kind::Output(output) => Gist::of_output(&self.text(), output.is_error),
                Kind::Context | Kind::System => Gist::of_context(&self.text()),
                _ => Gist::default(),
            })
        })
    }
}
