//! Amazon Bedrock's binary event stream, in which each frame wraps one of the model's own events.

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use aws_smithy_eventstream::smithy::parse_response_headers;
use aws_smithy_types::event_stream::Message;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::BytesMut;
use serde_json::json;

use crate::json::Node;

/// The largest frame that the format allows, with its headers.
const MOST_FRAME_BYTES: usize = 25 << 20;

#[derive(Default)]
pub(crate) struct EventStream {
    decoder: MessageFrameDecoder,
    pending: BytesMut,
    /// After a damaged frame, the start of the next is unknown.
    is_damaged: bool,
}

impl EventStream {
    /// The JSON of each event that these bytes complete.
    pub fn events(&mut self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut events = Vec::new();
        if !self.is_damaged {
            self.pending.extend_from_slice(bytes);
        }
        while !self.is_damaged {
            match self.decoder.decode_frame(&mut self.pending) {
                Ok(DecodedFrame::Complete(frame)) => events.extend(event(&frame)),
                Ok(DecodedFrame::Incomplete) if self.pending.len() <= MOST_FRAME_BYTES => break,
                _ => self.is_damaged = true,
            }
        }
        events
    }
}

/// An exception becomes an event with an `error` member, as on the other APIs.
fn event(frame: &Message) -> Option<Vec<u8>> {
    let headers = parse_response_headers(frame).ok()?;
    let payload = Node::root(frame.payload());
    if headers.message_type.as_str() == "event" {
        return BASE64_STANDARD.decode(&*payload.word("bytes")).ok();
    }
    let error = json!({"type": headers.smithy_type.as_str(), "message": payload.word("message")});
    Some(json!({"error": error}).to_string().into_bytes())
}
