//! A provider's reply, of which the start is held back to see whether it is an error.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http::response::Parts;
use http_body::{Body as _, Frame};
use http_body_util::BodyExt;
use longhaul_providers::Tap;
use tokio::time::{Instant, timeout_at};

use crate::traffic::call_tracker::CallTracker;
use crate::traffic::reply_reader::is_stream;

/// The longest that a reply's start is held back to see whether it is an error that a retry could mend.
const PEEK_TIME: Duration = Duration::from_secs(1);
const PEEK_BYTES: usize = 256 << 10;

/// A reply, of which the start may have been read.
pub struct UpstreamReply {
    pub head: Parts,
    /// What was read: data, and at last perhaps the end or a failure.
    pub read: VecDeque<Option<reqwest::Result<Frame<Bytes>>>>,
    pub rest: reqwest::Body,
}

impl From<reqwest::Response> for UpstreamReply {
    fn from(response: reqwest::Response) -> UpstreamReply {
        let (head, rest) = Response::<reqwest::Body>::from(response).into_parts();
        UpstreamReply {
            head,
            read: VecDeque::new(),
            rest,
        }
    }
}

impl UpstreamReply {
    /// Reads as far as it takes to see an error: a whole error body, or a stream's first event. Where the request
    /// `may_overflow`, events that only announce the reply do not count, and a 200 that is one object is read whole.
    /// Returns what was read, if it is an error.
    pub async fn peek(
        response: reqwest::Response,
        tracker: &mut CallTracker,
        may_overflow: bool,
    ) -> (UpstreamReply, Option<Vec<u8>>) {
        let mut reply = UpstreamReply::from(response);
        let status = reply.head.status;
        let deadline = Instant::now() + PEEK_TIME;
        let is_error = status.as_u16() >= 400;
        let is_event_stream = status.is_success() && is_stream(&reply.head.headers);
        let is_telling = |tap: &mut Tap| {
            is_event_stream && (tap.has_begun() || tap.has_event() && !may_overflow)
        };
        // Gemini may stream as one array.
        let may_fail =
            |body: &[u8]| is_error || is_event_stream || may_overflow && !body.starts_with(b"[");
        let mut body = Vec::new();
        let mut has_ended = false;
        while !has_ended
            && may_fail(&body)
            && body.len() < PEEK_BYTES
            && !tracker.tap().is_none_or(is_telling)
        {
            let Ok(frame) = timeout_at(deadline, reply.rest.frame()).await else {
                break;
            };
            let data = frame
                .as_ref()
                .and_then(|frame| frame.as_ref().ok()?.data_ref())
                .cloned();
            has_ended = data.is_none() || reply.rest.is_end_stream();
            reply.read.push_back(frame);
            if let Some(data) = data {
                tracker.received(&data);
                body.extend_from_slice(&data);
            }
        }
        let holds_error = if has_ended {
            tracker.finish().reply.error.is_some()
        } else {
            tracker.tap().is_some_and(|tap| tap.error().is_some())
        };
        (reply, (is_error || holds_error).then_some(body))
    }
}
