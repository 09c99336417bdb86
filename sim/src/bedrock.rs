//! Amazon Bedrock: who may call it, and how it wraps Anthropic's events. Written from AWS's descriptions.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use ring::{digest, hmac};
use serde_json::json;

use crate::refusal::{Checked, SimRefusal};
use crate::{SimReply, SimRequest};

/// The one credential that a provider accepts.
#[derive(Clone, Debug)]
pub enum Credential {
    Bearer(String),
    /// Signature Version 4.
    Aws {
        key_id: String,
        secret: String,
        region: String,
    },
}

impl Credential {
    pub(crate) fn check(&self, request: &SimRequest) -> Checked {
        let given = request.header("authorization").unwrap_or_default();
        let is_valid = match self {
            Credential::Bearer(token) => given.strip_prefix("Bearer ") == Some(token),
            Credential::Aws {
                key_id,
                secret,
                region,
            } => authorization(request, key_id, secret, region)
                .is_some_and(|right| right == given.replace(", ", ",")),
        };
        let wrong =
            "The request signature we calculated does not match the signature you provided.";
        if is_valid {
            Ok(())
        } else {
            Err(SimRefusal::new(wrong).status(403))
        }
    }
}

/// The header that the holder of the key would send with this request.
fn authorization(request: &SimRequest, key_id: &str, secret: &str, region: &str) -> Option<String> {
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let names = request
        .header("authorization")?
        .split("SignedHeaders=")
        .nth(1)?
        .split(',')
        .next()?;
    names.split(';').find(|name| *name == "host")?;
    let line = |name| Some(format!("{name}:{}\n", request.header(name)?.trim()));
    let headers: String = names.split(';').map(line).collect::<Option<_>>()?;
    let mut query: Vec<_> = query.split('&').collect();
    query.sort_unstable();
    let method = &request.method;
    let query = query.join("&");
    let body = sha256(&request.body);
    let canonical = format!(
        "{method}\n{}\n{query}\n{headers}\n{names}\n{body}",
        escaped(path)
    );

    let time = request.header("x-amz-date")?;
    let service = if path.contains("/anthropic/v1/") {
        "bedrock-mantle"
    } else {
        "bedrock"
    };
    let scope = format!("{}/{region}/{service}/aws4_request", time.get(..8)?);
    let signed = format!(
        "AWS4-HMAC-SHA256\n{time}\n{scope}\n{}",
        sha256(canonical.as_bytes())
    );
    let sign = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes())
            .as_ref()
            .to_vec()
    };
    let signature = hex(&scope
        .split('/')
        .chain([&*signed])
        .fold(format!("AWS4{secret}").into_bytes(), sign));
    Some(format!(
        "AWS4-HMAC-SHA256 Credential={key_id}/{scope},SignedHeaders={names},Signature={signature}"
    ))
}

/// The path is escaped once more than it is on the wire.
fn escaped(path: &str) -> String {
    let escape = |byte: u8| match byte {
        b'/' | b'-' | b'.' | b'_' | b'~' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    path.bytes().map(escape).collect()
}

fn sha256(bytes: &[u8]) -> String {
    hex(digest::digest(&digest::SHA256, bytes).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn refusal(refusal: &SimRefusal) -> SimReply {
    let is_overflow = refusal.message.starts_with("prompt is too long");
    let message = if is_overflow {
        "Input is too long for requested model."
    } else {
        &refusal.message
    };
    SimReply::json(refusal.status, &json!({"message": message}))
}

/// The same events, each in a binary frame. It has no pings.
pub fn event_stream(events: &SimReply) -> SimReply {
    let data = |event: &Bytes| {
        Some(
            str::from_utf8(event)
                .ok()?
                .split_once("data: ")?
                .1
                .trim_end()
                .to_owned(),
        )
    };
    let events = events
        .chunks
        .iter()
        .filter_map(data)
        .filter(|event| event != r#"{"type":"ping"}"#);
    let frames = events.map(|event| {
        frame(&json!({"bytes": BASE64_STANDARD.encode(event), "p": "abc"}).to_string())
    });
    SimReply::new(200, "application/vnd.amazon.eventstream", frames.collect())
}

fn frame(payload: &str) -> Bytes {
    const STRING: u8 = 7;
    let header = |(name, value): (&str, &str)| {
        [
            &[name.len() as u8],
            name.as_bytes(),
            &[STRING, 0, value.len() as u8],
            value.as_bytes(),
        ]
        .concat()
    };
    let headers = [
        (":event-type", "chunk"),
        (":content-type", "application/json"),
        (":message-type", "event"),
    ];
    let headers = headers.map(header).concat();
    let lengths = [16 + headers.len() + payload.len(), headers.len()]
        .map(|length| (length as u32).to_be_bytes());
    checksummed([&checksummed(lengths.concat()), &headers, payload.as_bytes()].concat()).into()
}

fn checksummed(mut bytes: Vec<u8>) -> Vec<u8> {
    let mut crc = flate2::Crc::new();
    crc.update(&bytes);
    bytes.extend(crc.sum().to_be_bytes());
    bytes
}

/// The events of a binary stream as server-sent ones. Any other body is given back as it is.
pub fn unframed(mut body: &[u8]) -> Vec<u8> {
    let mut events = Vec::new();
    while let [0, a, b, c, 0, 0, 0, headers, ..] = *body
        && let Some((frame, rest)) =
            body.split_at_checked(u32::from_be_bytes([0, a, b, c]) as usize)
        && let Some(payload) = frame.get(12 + usize::from(headers)..frame.len().saturating_sub(4))
    {
        let payload: serde_json::Value = serde_json::from_slice(payload).unwrap_or_default();
        let event = BASE64_STANDARD
            .decode(payload["bytes"].as_str().unwrap_or_default())
            .unwrap_or_default();
        events.extend([b"data: ", &event[..], b"\n\n"].concat());
        body = rest;
    }
    [&events, body].concat()
}
