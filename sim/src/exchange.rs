//! Requests, replies, and the record of one exchange.

use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use serde_json::Value;

use crate::{RequestPurpose, SeenPrompt, SimApi, SimUsage};

#[derive(Clone, Debug)]
pub struct SimRequest {
    pub method: String,
    /// With the query string.
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

impl SimRequest {
    pub fn post(path: impl Into<String>, body: impl Into<Bytes>) -> Self {
        let headers = vec![("content-type".into(), "application/json".into())];
        SimRequest {
            method: "POST".into(),
            path: path.into(),
            headers,
            body: body.into(),
        }
    }

    /// Sets a header, replacing any of that name.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers
            .retain(|(known, _)| !known.eq_ignore_ascii_case(name));
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.values(name).next()
    }

    pub fn has_beta(&self, beta: &str) -> bool {
        self.values("anthropic-beta")
            .flat_map(|list| list.split(','))
            .any(|value| value.trim() == beta)
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.headers
            .iter()
            .filter(move |(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    /// The body, decompressed and parsed.
    pub fn json(&self) -> io::Result<Value> {
        let mut plain = Vec::new();
        match self.header("content-encoding") {
            Some("gzip") => flate2::read::GzDecoder::new(&self.body[..]).read_to_end(&mut plain)?,
            Some("zstd") => zstd::Decoder::new(&self.body[..])?.read_to_end(&mut plain)?,
            _ => return Ok(serde_json::from_slice(&self.body)?),
        };
        Ok(serde_json::from_slice(&plain)?)
    }

    /// The same request with its JSON body changed.
    pub fn edited(mut self, change: impl FnOnce(&mut Value)) -> io::Result<Self> {
        let mut body = self.json()?;
        change(&mut body);
        self.body = body.to_string().into();
        Ok(self)
    }
}

#[derive(Clone, Debug, Default)]
pub struct SimReply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    /// One event each in a stream.
    pub chunks: Vec<Bytes>,
}

impl SimReply {
    pub fn new(status: u16, content_type: &str, chunks: Vec<Bytes>) -> Self {
        SimReply {
            status,
            headers: vec![("content-type".into(), content_type.into())],
            chunks,
        }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        SimReply::new(status, "application/json", vec![body.to_string().into()])
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, value)| value.as_str())
    }

    pub fn body(&self) -> Vec<u8> {
        self.chunks.concat()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body()).into_owned()
    }
}

/// One request that the provider received, and what came of it.
#[derive(Debug)]
pub struct SeenCall {
    /// Seconds on the provider's clock.
    pub at: u64,
    pub request: SimRequest,
    pub api: Option<SimApi>,
    pub purpose: RequestPurpose,
    pub prompt: SeenPrompt,
    pub usage: SimUsage,
    pub usd: f64,
    /// The rule that the request broke. A scripted fault is not a refusal.
    pub refusal: Option<String>,
    pub reply: SimReply,
    pub(crate) hung_up: AtomicBool,
}

impl SeenCall {
    pub(crate) fn new(request: &SimRequest, at: u64) -> Self {
        SeenCall {
            at,
            request: request.clone(),
            api: None,
            purpose: RequestPurpose::Other,
            prompt: SeenPrompt::default(),
            usage: SimUsage::default(),
            usd: 0.0,
            refusal: None,
            reply: SimReply::default(),
            hung_up: AtomicBool::new(false),
        }
    }

    /// Whether the client left before the reply ended.
    pub fn hung_up(&self) -> bool {
        self.hung_up.load(Ordering::SeqCst)
    }
}
