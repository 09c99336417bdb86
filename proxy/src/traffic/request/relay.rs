//! Passes a reply to the client as it arrives, reading it on the way.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http::response::Parts;
use http::{Response, header};
use http_body::{Body as _, Frame};
use http_body_util::BodyExt;
use longhaul_providers::{Tap, UsageChunkFilter};
use tokio::time::{Instant, timeout_at};

use super::proxied::ProxiedRequest;
use crate::traffic::call_tracker::CallTracker;
use crate::traffic::reply_reader::is_stream;
use crate::upstream::client::end_to_end;

/// The longest that a reply's start is held back to see whether it is an error that a retry could mend.
const PEEK_TIME: Duration = Duration::from_secs(1);
const PEEK_BYTES: usize = 256 << 10;

/// A reply, of which the start may have been read.
pub struct Incoming {
    head: Parts,
    /// What was read: data, and at last perhaps the end or a failure.
    read: VecDeque<Option<reqwest::Result<Frame<Bytes>>>>,
    rest: reqwest::Body,
}

impl From<reqwest::Response> for Incoming {
    fn from(response: reqwest::Response) -> Incoming {
        let (head, rest) = Response::<reqwest::Body>::from(response).into_parts();
        Incoming {
            head,
            read: VecDeque::new(),
            rest,
        }
    }
}

impl Incoming {
    /// Reads as far as it takes to see an error: a whole error body, or a stream's first event. Where the request
    /// `may_overflow`, events that only announce the reply do not count, and a 200 that is one object is read whole.
    /// Returns what was read, if it is an error.
    pub async fn peek(
        response: reqwest::Response,
        tracker: &mut CallTracker,
        may_overflow: bool,
    ) -> (Incoming, Option<Vec<u8>>) {
        let mut reply = Incoming::from(response);
        let (status, deadline) = (reply.head.status, Instant::now() + PEEK_TIME);
        let is_error = status.as_u16() >= 400;
        let is_event_stream = status.is_success() && is_stream(&reply.head.headers);
        let is_telling = |tap: &mut Tap| {
            is_event_stream && (tap.has_begun() || tap.has_event() && !may_overflow)
        };
        // Gemini may stream as one array.
        let may_fail =
            |body: &[u8]| is_error || is_event_stream || may_overflow && !body.starts_with(b"[");
        let (mut body, mut has_ended) = (Vec::new(), false);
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
        let holds_error = match has_ended {
            true => tracker.finish().reply.error.is_some(),
            false => tracker.tap().is_some_and(|tap| tap.error().is_some()),
        };
        (reply, (is_error || holds_error).then_some(body))
    }
}

pub(super) fn untouched(response: reqwest::Response) -> Response<Body> {
    let (head, body) = Response::<reqwest::Body>::from(response).into_parts();
    respond(head, Body::new(body))
}

fn respond(head: Parts, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) = (head.status, end_to_end(head.headers));
    response
}

pub(super) fn tapped(
    Incoming {
        mut head,
        read,
        rest,
    }: Incoming,
    proxied: ProxiedRequest,
) -> Response<Body> {
    let is_plain_stream =
        is_stream(&head.headers) && !head.headers.contains_key(header::CONTENT_ENCODING);
    let filter = (proxied.hides_usage() && is_plain_stream && head.status.is_success())
        .then(UsageChunkFilter::default);
    if filter.is_some() {
        head.headers.remove(header::CONTENT_LENGTH);
    }
    respond(
        head,
        Body::new(Tapped {
            read,
            rest,
            filter,
            proxied: Some(proxied),
            has_paused: false,
        }),
    )
}

/// Dropping it records the call, as aborted if the reply had not ended.
struct Tapped {
    read: VecDeque<Option<reqwest::Result<Frame<Bytes>>>>,
    rest: reqwest::Body,
    filter: Option<UsageChunkFilter>,
    proxied: Option<ProxiedRequest>,
    has_paused: bool,
}

impl Tapped {
    fn tracker(&mut self) -> Option<&mut CallTracker> {
        self.proxied.as_mut()?.tracker.as_mut()
    }
}

impl http_body::Body for Tapped {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        let frame = match this.read.pop_front() {
            Some(frame) => frame,
            None => {
                let frame = ready!(Pin::new(&mut this.rest).poll_frame(context));
                let data = frame
                    .as_ref()
                    .and_then(|frame| frame.as_ref().ok()?.data_ref());
                this.tracker()
                    .zip(data)
                    .into_iter()
                    .for_each(|(tracker, data)| tracker.received(data));
                frame
            }
        };
        // A failure closes the connection at once, so what came before it gets a moment to be sent.
        if matches!(frame, Some(Err(_))) && !std::mem::replace(&mut this.has_paused, true) {
            this.read.push_front(frame);
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        if frame.is_none() || this.read.is_empty() && this.rest.is_end_stream() {
            this.proxied
                .take()
                .into_iter()
                .for_each(ProxiedRequest::end);
        }
        Poll::Ready(match (frame, &mut this.filter) {
            (Some(Ok(frame)), Some(filter)) => {
                Some(Ok(frame.map_data(|data| filter.pass(&data).into())))
            }
            (None, Some(filter)) => {
                let rest = filter.rest();
                this.filter = None;
                this.read.push_back(None);
                Some(Ok(Frame::data(rest.into())))
            }
            (frame, _) => frame,
        })
    }
}
