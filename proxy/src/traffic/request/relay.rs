//! Passes a reply to the client as it arrives, reading it on the way.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::body::Body;
use bytes::Bytes;
use http::response::Parts;
use http::{Response, header};
use http_body::Frame;
use longhaul_providers::UsageChunkFilter;

use super::proxied::ProxiedRequest;
use super::upstream_reply::UpstreamReply;
use crate::traffic::call_tracker::CallTracker;
use crate::traffic::reply_reader::is_stream;
use crate::upstream::client::end_to_end;

pub(super) fn untouched(response: reqwest::Response) -> Response<Body> {
    let (head, body) = Response::<reqwest::Body>::from(response).into_parts();
    respond(head, Body::new(body))
}

fn respond(head: Parts, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = head.status;
    *response.headers_mut() = end_to_end(head.headers);
    response
}

pub(super) fn tapped(reply: UpstreamReply, proxied: ProxiedRequest) -> Response<Body> {
    let UpstreamReply {
        mut head,
        read,
        rest,
    } = reply;
    let is_plain_stream =
        is_stream(&head.headers) && !head.headers.contains_key(header::CONTENT_ENCODING);
    let mut filter = None;
    if proxied.hides_usage() && is_plain_stream && head.status.is_success() {
        filter = Some(UsageChunkFilter::default());
        head.headers.remove(header::CONTENT_LENGTH);
    }
    let body = Tapped {
        read,
        rest,
        filter,
        proxied: Some(proxied),
        has_paused: false,
    };
    respond(head, Body::new(body))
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
                if let Some(data) = data
                    && let Some(tracker) = this.tracker()
                {
                    tracker.received(data);
                }
                frame
            }
        };
        // A failure closes the connection at once, so what came before it gets a moment to be sent.
        if matches!(frame, Some(Err(_))) && !std::mem::replace(&mut this.has_paused, true) {
            this.read.push_front(frame);
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let has_ended = frame.is_none() || this.read.is_empty() && this.rest.is_end_stream();
        if has_ended && let Some(proxied) = this.proxied.take() {
            proxied.end();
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
