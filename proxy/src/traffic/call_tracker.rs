//! A call in flight, and what its reply has said so far.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use http::{HeaderMap, header};
use longhaul_engine::{Answer, Timing, label};
use longhaul_providers::{Api, Seconds, Stop, Tap};

use super::forwarder::Forwarder;
use super::reply_reader::{ReplyReader, is_framed};
use crate::upstream::failure::Failure;

const QUOTA_HEADERS: [&str; 4] = [
    "anthropic-ratelimit-",
    "x-ratelimit-",
    "x-codex-",
    "x-quota-",
];

pub struct CallTracker {
    forwarder: Arc<Forwarder>,
    api: Api,
    sent: Instant,
    /// `None` before the reply begins, and once it has been read.
    reader: Option<ReplyReader>,
    is_stream: bool,
    answer: Answer,
}

impl CallTracker {
    /// For a call that is sent now, for a request that `arrived` then.
    pub fn new(forwarder: Arc<Forwarder>, api: Api, arrived: Instant) -> CallTracker {
        let timing = Timing {
            added_ms: milliseconds_since(arrived),
            ..Timing::default()
        };
        let answer = Answer {
            timing,
            ..Answer::default()
        };
        CallTracker {
            forwarder,
            api,
            sent: Instant::now(),
            reader: None,
            is_stream: false,
            answer,
        }
    }

    pub fn begun(
        &mut self,
        outcome: Result<reqwest::Response, Failure>,
        now: Seconds,
    ) -> Result<reqwest::Response, Failure> {
        if let Err(
            failure @ Failure::Unreachable {
                was_sent: false, ..
            },
        ) = &outcome
        {
            self.answer.was_not_sent = true;
            self.answer.reply.error = Some(failure.to_string());
        }
        let response = outcome?;
        let headers = response.headers();
        let retry_after = headers
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        self.answer.status = Some(response.status().as_u16());
        self.answer.retry_after = retry_after.unwrap_or(0).into();
        if self.forwarder.route.subscription {
            self.answer.quota = quota(headers);
            self.answer.login = Some(self.forwarder.login(headers));
            self.answer.begun_at = Some(now);
        }
        self.is_stream = is_framed(headers)
            || headers
                .get(header::CONTENT_TYPE)
                .is_some_and(|kind| kind.as_bytes().starts_with(b"text/"));
        self.reader = Some(ReplyReader::new(self.api, headers));
        Ok(response)
    }

    pub fn received(&mut self, bytes: &[u8]) {
        self.answer
            .timing
            .first_byte_ms
            .get_or_insert_with(|| milliseconds_since(self.sent));
        if let Some(reader) = &mut self.reader {
            reader.feed(bytes);
        }
    }

    pub fn tap(&mut self) -> Option<&mut Tap> {
        self.reader.as_mut()?.tap()
    }

    /// The whole reply has come. A body with its usage is complete even if it names no reason. A stream must say so,
    /// unless it answers no prompt.
    pub fn ended(&mut self) {
        let has_usage = self.finish().reply.usage.is_some();
        if has_usage && !self.is_stream || self.forwarder.route.endpoint.is_none() {
            self.answer.reply.stop.get_or_insert(Stop::EndTurn);
        }
    }

    pub fn is_success(&self) -> bool {
        self.answer.status == Some(200) && self.answer.reply.error.is_none()
    }

    /// The reply is an error. `body` stands for its words where it is in no shape that we know.
    pub fn failed(&mut self, body: &[u8]) -> &Answer {
        self.finish();
        self.answer
            .reply
            .error
            .get_or_insert_with(|| String::from_utf8_lossy(body).into_owned());
        self.finish()
    }

    /// Nothing more is read after this.
    pub fn finish(&mut self) -> &Answer {
        if let Some(mut reader) = self.reader.take() {
            self.answer.reply = reader.finish();
            for (name, value) in &self.answer.reply.quota {
                self.answer.quota.insert(name.clone(), label(value));
            }
        }
        if let Some(error) = &self.answer.reply.error {
            self.answer.error_text = self
                .forwarder
                .without_credentials(&longhaul_providers::error_message(error));
        }
        self.answer.timing.duration_ms = milliseconds_since(self.sent);
        &self.answer
    }

    /// What there is to say of a try that got no reply.
    pub fn lost(&self) -> Answer {
        Answer {
            timing: Timing {
                duration_ms: milliseconds_since(self.sent),
                ..self.answer.timing
            },
            ..Answer::default()
        }
    }
}

fn quota(headers: &HeaderMap) -> BTreeMap<String, String> {
    let is_quota = |name: &str| {
        QUOTA_HEADERS.iter().any(|start| name.starts_with(start)) && !name.contains("state")
    };
    let headers = headers.iter().filter(|(name, _)| is_quota(name.as_str()));
    headers
        .filter_map(|(name, value)| Some((name.to_string(), label(value.to_str().ok()?))))
        .collect()
}

fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}
