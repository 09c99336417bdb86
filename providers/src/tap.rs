//! Reads a reply's bytes as they pass. Nothing here can fail the reply.

use memchr::memchr;

use crate::event_stream::EventStream;
use crate::json::Node;
use crate::reply::{MAX_BYTES, Reply};
use crate::{Api, formats};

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
        Tap {
            api,
            is_stream,
            frames: None,
            pending: Vec::new(),
            data: Vec::new(),
            stray: Vec::new(),
            has_begun: false,
            has_event: false,
            reply: Reply::default(),
        }
    }

    /// For a reply of type `application/vnd.amazon.eventstream`.
    pub fn of_event_stream(api: Api) -> Tap {
        Tap {
            frames: Some(EventStream::default()),
            ..Tap::new(api, false)
        }
    }

    pub fn feed(&mut self, mut bytes: &[u8]) {
        if let Some(frames) = &mut self.frames {
            for event in &frames.events(bytes) {
                self.read_event(Node::root(event));
            }
            return;
        }
        while self.is_stream
            && let Some(end) = memchr(b'\n', bytes)
        {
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
        let rest = std::mem::take(if self.is_stream {
            &mut self.stray
        } else {
            &mut self.pending
        });
        let root = Node::root(&rest);
        if crate::json::is_valid(&rest) {
            if root.is_object() {
                self.read_event(root);
            } else {
                for event in root.elements() {
                    self.read_event(event);
                }
            }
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
        } else if !matches!(
            line.split(|&byte| byte == b':').next(),
            Some(b"" | b"event" | b"id" | b"retry")
        ) {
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
    line.strip_prefix(b"data:")
        .map(Node::root)
        .is_some_and(|chunk| {
            let has_choice = chunk
                .get("choices")
                .is_some_and(|choices| choices.elements().next().is_some());
            !has_choice && chunk.get("usage").is_some() && chunk.get("error").is_none()
        })
}
