//! Passes a reply to the client as it arrives, reading it on the way.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http::response::Parts;
use http::{Response, header};
use http_body::Frame;
use http_body_util::BodyExt;
use longhaul_providers::{Tap, UsageChunkFilter};
use tokio::task::block_in_place;
use tokio::time::{Instant, timeout_at};

use super::Exchange;
use super::exchange::Arrival;
use super::reader::is_stream;
use super::record::Recording;
use crate::host::health::contain;
use crate::upstream::client::end_to_end;
use crate::upstream::failure::Failure;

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

impl Incoming {
    /// Reads as far as it takes to see an error: a whole error body, or a stream's first event. With `past_prelude`,
    /// events that only announce the reply do not count. Returns the error's status and words.
    pub async fn peek(
        response: reqwest::Response,
        recording: &mut Recording,
        past_prelude: bool,
    ) -> (Incoming, Option<(u16, String)>) {
        let (head, rest) = Response::<reqwest::Body>::from(response).into_parts();
        let (status, deadline) = (head.status, Instant::now() + PEEK_TIME);
        let mut reply = Incoming { head, read: VecDeque::new(), rest };
        let mut body = Vec::new();
        let (is_event_stream, is_error) =
            (status.is_success() && is_stream(&reply.head.headers), status.as_u16() >= 400);
        let is_telling = |tap: &mut Tap| is_event_stream && (tap.has_begun() || tap.has_event() && !past_prelude);
        while (is_error || is_event_stream) && body.len() < PEEK_BYTES && !recording.reader.tap().is_none_or(is_telling)
        {
            let Ok(frame) = timeout_at(deadline, reply.rest.frame()).await else { break };
            let data = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()).cloned();
            reply.read.push_back(frame);
            let Some(data) = data else { break };
            recording.received(&data);
            body.extend_from_slice(&data);
        }
        let error = match recording.reader.tap() {
            _ if is_error => Some((
                status.as_u16(),
                recording.finish_reading().unwrap_or_else(|| String::from_utf8_lossy(&body).into()),
            )),
            tap => tap.and_then(|tap| Some((400, tap.error()?.to_owned()))),
        };
        (reply, error)
    }

    pub fn is_success(&self) -> bool {
        self.head.status.is_success()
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

/// A body that we could not read still has its place in the ledger.
pub(super) async fn unread(arrival: Arc<Arrival>) -> Result<Response<Body>, Failure> {
    let mut recording = Recording::start(arrival.clone(), None);
    let response = recording.sent(arrival.send(arrival.route.url.clone(), arrival.raw.clone(), &[]).await)?;
    let (head, rest) = Response::<reqwest::Body>::from(response).into_parts();
    Ok(tapped(Incoming { head, read: VecDeque::new(), rest }, recording))
}

pub(super) async fn counted(exchange: &Exchange) -> Result<Response<Body>, Failure> {
    let counted = block_in_place(|| contain("counting the view", || exchange.view_to_count()));
    let (body, betas) = counted.unwrap_or_else(|| (exchange.prompt.body.clone(), Vec::new()));
    Ok(untouched(exchange.arrival.send(exchange.arrival.route.url.clone(), body, &betas).await?))
}

pub(super) fn tapped(Incoming { mut head, read, rest }: Incoming, recording: Recording) -> Response<Body> {
    let is_plain_stream = is_stream(&head.headers) && !head.headers.contains_key(header::CONTENT_ENCODING);
    let filter =
        (recording.hides_usage() && is_plain_stream && head.status.is_success()).then(UsageChunkFilter::default);
    if filter.is_some() {
        head.headers.remove(header::CONTENT_LENGTH);
    }
    respond(head, Body::new(Tapped { read, rest, filter, recording: Some(recording), has_paused: false }))
}

/// Dropping it records the call, as aborted if the reply had not ended.
struct Tapped {
    read: VecDeque<Option<reqwest::Result<Frame<Bytes>>>>,
    rest: reqwest::Body,
    filter: Option<UsageChunkFilter>,
    recording: Option<Recording>,
    has_paused: bool,
}

impl http_body::Body for Tapped {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        let frame = match this.read.pop_front() {
            Some(frame) => frame,
            None => {
                let frame = ready!(Pin::new(&mut this.rest).poll_frame(context));
                let data = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
                this.recording.as_mut().zip(data).into_iter().for_each(|(recording, data)| recording.received(data));
                frame
            }
        };
        // A failure closes the connection at once, so what came before it gets a moment to be sent.
        if matches!(frame, Some(Err(_))) && !std::mem::replace(&mut this.has_paused, true) {
            this.read.push_front(frame);
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        // The call is settled before the client has all of the reply, so its next request finds that done.
        if frame.is_none() || this.read.is_empty() && this.rest.is_end_stream() {
            this.recording.take().into_iter().for_each(Recording::ended);
        }
        Poll::Ready(match (frame, &mut this.filter) {
            (Some(Ok(frame)), Some(filter)) => Some(Ok(frame.map_data(|data| filter.pass(&data).into()))),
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
