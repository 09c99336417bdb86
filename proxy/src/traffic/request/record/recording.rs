//! A call in flight, and what its reply has said so far.

use std::sync::Arc;
use std::time::Instant;

use http::{HeaderMap, header};
use longhaul_providers::{Reply, Stop};

use crate::host::health::contain;
use crate::traffic::request::{Arrival, Exchange, Prepared, ReplyReader};
use crate::upstream::failure::Failure;

/// How a provider has answered so far.
pub struct Answer {
    pub sent: Instant,
    pub status: Option<u16>,
    pub headers: HeaderMap,
    pub first_byte: Option<Instant>,
    pub reply: Reply,
    /// The provider cannot have done any work.
    pub was_not_sent: bool,
}

impl Answer {
    pub fn awaited() -> Answer {
        Answer {
            sent: Instant::now(),
            status: None,
            headers: HeaderMap::new(),
            first_byte: None,
            reply: Reply::default(),
            was_not_sent: false,
        }
    }

    pub fn is_refused(&self) -> bool {
        let has_failed_at_once = self.reply.error.is_some() && self.reply.usage.is_none() && self.reply.text.is_empty();
        self.was_not_sent || has_failed_at_once || self.status.is_some_and(|status| status >= 300)
    }
}

/// A call in flight. It is recorded when dropped, however it has ended.
pub struct Recording {
    arrival: Arc<Arrival>,
    /// `None` for a body that we could not read.
    planned: Option<(Arc<Exchange>, Arc<Prepared>)>,
    answer: Answer,
    pub reader: ReplyReader,
    is_read: bool,
    is_last_try: bool,
}

impl Recording {
    pub fn start(arrival: Arc<Arrival>, planned: Option<(Arc<Exchange>, Arc<Prepared>)>) -> Recording {
        let reader = ReplyReader::new(arrival.endpoint.api, &HeaderMap::new());
        Recording { arrival, planned, answer: Answer::awaited(), reader, is_read: false, is_last_try: true }
    }

    pub fn sent(&mut self, outcome: Result<reqwest::Response, Failure>) -> Result<reqwest::Response, Failure> {
        self.answer.was_not_sent = matches!(outcome, Err(Failure::Unreachable { was_sent: false, .. }));
        let response = outcome?;
        (self.answer.status, self.answer.headers) = (Some(response.status().as_u16()), response.headers().clone());
        self.reader = ReplyReader::new(self.arrival.endpoint.api, response.headers());
        Ok(response)
    }

    pub fn received(&mut self, bytes: &[u8]) {
        self.answer.first_byte.get_or_insert_with(Instant::now);
        self.reader.feed(bytes);
    }

    /// Returns the provider's error, if the reply held one.
    pub fn finish_reading(&mut self) -> Option<String> {
        if !std::mem::replace(&mut self.is_read, true) {
            self.answer.reply = self.reader.finish();
        }
        self.answer.reply.error.clone()
    }

    pub fn hides_usage(&self) -> bool {
        self.planned.as_ref().is_some_and(|(_, prepared)| prepared.plan.extras.include_usage)
    }

    /// The whole reply has come.
    pub fn ended(mut self) {
        self.finish_reading();
        let Answer { reply, headers, .. } = &mut self.answer;
        // A whole body with its usage is complete even if it names no reason. A stream must say so itself.
        let is_stream = headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/"));
        if reply.usage.is_some() && !is_stream {
            reply.stop.get_or_insert(Stop::EndTurn);
        }
    }

    pub fn retried(mut self) {
        self.is_last_try = false;
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.finish_reading();
        contain("recording a call", || match &self.planned {
            Some((exchange, prepared)) => exchange.record(prepared, &self.answer, self.is_last_try),
            None => self.arrival.record_unread(&self.answer),
        });
        if self.is_last_try {
            self.arrival.release();
        }
    }
}
