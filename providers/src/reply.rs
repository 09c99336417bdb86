//! Reads usage, text and the stop reason from a reply as it passes. Nothing here can fail the reply.

use std::collections::BTreeMap;

use memchr::memchr;

use crate::counts::{self, Counts};
use crate::event_stream::EventStream;
use crate::formats;
use crate::json::Node;
use crate::{Api, Fees, Stop, Usage};

/// Past this size an event goes unread, and text is no longer collected.
const MAX_BYTES: usize = 32 << 20;

/// What a reply has said so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// The id by which a delta request can continue it.
    pub id: Option<String>,
    pub usage: Option<Usage>,
    /// The parts of `usage` where the provider made several passes, each with its model if that is another.
    pub passes: Vec<(Option<String>, Usage)>,
    pub fees: Fees,
    /// A subscription's meters where the stream gave them, by the names of the headers that usually do.
    pub quota: BTreeMap<String, String>,
    /// `None` until the reply is complete.
    pub stop: Option<Stop>,
    /// A price modifier, such as `priority`, or several joined by `+`.
    pub service_tier: Option<String>,
    pub text: String,
    /// Reasoning and call arguments: billed, but not said.
    pub other_output: String,
    /// The provider's error object.
    pub error: Option<String>,
    /// The provider's own summary: Anthropic's block, or OpenAI's array of items.
    pub compaction: Option<String>,
    /// What the upstream says that the call cost, in US dollars. It comes before any price of ours.
    pub charge: Option<f64>,
    /// The reported counts did not agree, so `usage` rests on a judgement of ours.
    pub is_estimated: bool,
    /// How many reasoning blocks of the prompt the provider dropped after a change to what came before them.
    /// `None` where it does not say.
    pub dropped_reasoning: Option<u32>,
    /// It ended because the window was full.
    pub has_filled_window: bool,
    counts: Counts,
    /// For each model that refused and was replaced by another, whether a refusal of that kind is billed.
    pub(crate) fallbacks: Vec<bool>,
    pub(crate) context_tokens: Option<u64>,
    pub(crate) called: bool,
    in_call: bool,
    pub(crate) is_prelude: bool,
}

impl Reply {
    /// The size of the prompt that the model read, which is less than the bill where the provider made several passes.
    pub fn context_tokens(&self) -> Option<u64> {
        self.context_tokens.or(self.usage.map(|usage| usage.prompt())).filter(|&tokens| tokens > 0)
    }

    /// The reported output, which a reply may have even where it lacks the rest of its usage.
    pub fn output_tokens(&self) -> u64 {
        self.usage.map_or(self.counts.output(), |usage| usage.output)
    }

    /// Settles whether the reported prompt includes its cached part, where our estimate of its size leaves no doubt.
    pub fn check_against(&mut self, expected_tokens: u64) {
        // A usage that was set from outside, as in a replay, has no counts to read again.
        if self.passes.is_empty() && self.context_tokens.is_some() {
            self.read_counts(Some(expected_tokens));
        }
    }

    pub(crate) fn count(&mut self, api: Api, usage: Node, read_elsewhere: Option<u64>) {
        self.counts.merge(api, usage);
        self.counts.or_read(read_elsewhere);
        self.fees.read_usage(usage);
        self.charge = counts::charge(usage).or(self.charge);
        self.read_counts(None);
    }

    fn read_counts(&mut self, expected_tokens: Option<u64>) {
        let reading = self.counts.read(expected_tokens);
        self.is_estimated = reading.as_ref().is_some_and(|reading| reading.is_estimated);
        self.usage = reading.map(|reading| reading.usage);
        self.context_tokens = self.usage.map(|usage| usage.prompt() - self.counts.tool_prompt());
    }

    /// Reads `input_transformations`, in Anthropic's words or OpenAI's.
    pub(crate) fn note_transformations(&mut self, message: Node) {
        let is_drop = |change: &Node| {
            (change.word("type") == "thinking_dropped" || change.word("action") == "removed")
                && change.word("reason").starts_with("prefix_")
        };
        let dropped = message.get("input_transformations").map(|all| all.elements().filter(is_drop).count() as u32);
        self.dropped_reasoning = self.dropped_reasoning.max(dropped);
    }

    pub(crate) fn say(&mut self, text: &str) {
        self.in_call &= text.is_empty();
        collect(&mut self.text, text);
    }

    pub(crate) fn think(&mut self, text: &str) {
        collect(&mut self.other_output, text);
    }

    pub(crate) fn call(&mut self, arguments: Option<Node>) {
        (self.called, self.in_call) = (true, true);
        self.think(&arguments.map(Node::text_or_raw).unwrap_or_default());
    }

    /// The first reason stands, since a refusal or an error may be followed by an ordinary ending.
    pub(crate) fn end(&mut self, stop: Stop) {
        self.stop = self.stop.or(Some(match stop {
            Stop::EndTurn if self.called => Stop::ToolCall,
            Stop::Length if self.in_call => Stop::LengthInToolCall,
            other => other,
        }));
    }

    /// Where the window had no room for any output, the reply is an overflow error in all but its status.
    pub(crate) fn fill_window(&mut self) {
        self.has_filled_window = true;
        if self.text.is_empty() && self.other_output.is_empty() && !self.called {
            self.fail(Node::root(br#"{"message":"the prompt exceeds the context window"}"#));
        }
        self.end(Stop::Length);
    }

    pub(crate) fn fail(&mut self, error: Node) {
        self.error = Some(error.text_or_raw().into_owned());
        self.stop = Some(Stop::Error);
    }
}

fn collect(whole: &mut String, piece: &str) {
    if whole.len() < MAX_BYTES {
        whole.push_str(piece);
    }
}

/// Takes a reply's bytes in any chunks: server-sent events, Bedrock's frames, one JSON object, or Gemini's array of them.
pub struct Tap {
    api: Api,
    is_stream: bool,
    frames: Option<EventStream>,
    /// The unfinished line of a stream, or the whole of any other body.
    pending: Vec<u8>,
    /// The data of the unfinished event.
    data: Vec<u8>,
    /// Lines that are no part of any event: Gemini reports a late error so.
    stray: Vec<u8>,
    has_begun: bool,
    has_event: bool,
    reply: Reply,
}

impl Tap {
    pub fn new(api: Api, is_stream: bool) -> Tap {
        let (frames, pending, data, stray, reply) = Default::default();
        Tap { api, is_stream, frames, pending, data, stray, has_begun: false, has_event: false, reply }
    }

    /// For a reply of type `application/vnd.amazon.eventstream`.
    pub fn of_event_stream(api: Api) -> Tap {
        Tap { frames: Some(EventStream::default()), ..Tap::new(api, false) }
    }

    pub fn feed(&mut self, mut bytes: &[u8]) {
        if let Some(frames) = &mut self.frames {
            return frames.events(bytes).iter().for_each(|event| self.read_event(Node::root(event)));
        }
        while let Some(end) = memchr(b'\n', bytes).filter(|_| self.is_stream) {
            let mut line = std::mem::take(&mut self.pending);
            append(&mut line, &bytes[..end]);
            self.read_line(line.trim_ascii_end());
            line.clear();
            self.pending = line;
            bytes = &bytes[end + 1..];
        }
        append(&mut self.pending, bytes);
    }

    pub fn has_event(&self) -> bool {
        self.has_event
    }

    /// An event has come that does more than announce the reply.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    /// An error that a stream has reported.
    pub fn error(&self) -> Option<&str> {
        self.reply.error.as_deref()
    }

    pub fn finish(&mut self) -> Reply {
        if self.is_stream {
            self.feed(b"\n");
            // The last event may lack its blank line, or half of itself.
            if crate::json::is_valid(&self.data) {
                self.feed(b"\n");
            }
        }
        let rest = std::mem::take(if self.is_stream { &mut self.stray } else { &mut self.pending });
        let root = Node::root(&rest);
        if crate::json::is_valid(&rest) {
            root.elements().chain(Some(root).filter(|root| root.is_object())).for_each(|event| self.read_event(event));
        }
        std::mem::take(&mut self.reply)
    }

    fn read_line(&mut self, line: &[u8]) {
        if let Some(data) = line.strip_prefix(b"data:") {
            append(&mut self.data, data);
        } else if line.is_empty() {
            let mut data = std::mem::take(&mut self.data);
            if data.trim_ascii().ends_with(b"}") {
                self.read_event(Node::root(&data));
            }
            data.clear();
            self.data = data;
        } else if !matches!(line.split(|&byte| byte == b':').next(), Some(b"" | b"event" | b"id" | b"retry")) {
            append(&mut self.stray, line);
        }
    }

    fn read_event(&mut self, event: Node) {
        self.reply.is_prelude = false;
        (formats::of(self.api).read_reply)(event, &mut self.reply);
        if let Some(error) = event.get("error") {
            self.reply.fail(error);
        }
        self.has_event = true;
        self.has_begun |= !self.reply.is_prelude || self.reply.error.is_some();
    }
}

fn append(buffer: &mut Vec<u8>, bytes: &[u8]) {
    if buffer.len() < MAX_BYTES {
        buffer.extend_from_slice(bytes);
    }
}

/// Hides the usage chunk of a Chat stream from a client that did not ask for it.
#[derive(Default)]
pub struct UsageChunkFilter {
    pending: Vec<u8>,
    /// The line before was the hidden chunk, so its blank line goes too.
    is_hiding: bool,
}

impl UsageChunkFilter {
    /// The bytes to relay. An unfinished line waits for its end.
    pub fn pass(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut passed = Vec::with_capacity(bytes.len());
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.pending.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.pending.len() > MAX_BYTES {
                let ends_hidden = self.is_hiding && self.pending.trim_ascii().is_empty();
                self.is_hiding = is_usage_chunk(&self.pending);
                if !self.is_hiding && !ends_hidden {
                    passed.append(&mut self.pending);
                }
                self.pending.clear();
            }
        }
        passed
    }

    /// What was still held when the stream ended.
    pub fn rest(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.pending)
    }
}

fn is_usage_chunk(line: &[u8]) -> bool {
    line.strip_prefix(b"data:").map(Node::root).is_some_and(|chunk| {
        let has_choice = chunk.get("choices").is_some_and(|choices| choices.elements().next().is_some());
        !has_choice && chunk.get("usage").is_some() && chunk.get("error").is_none()
    })
}
