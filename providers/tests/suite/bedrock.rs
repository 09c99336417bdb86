//! Bedrock's paths, betas and binary stream.

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use base64::prelude::{BASE64_STANDARD, Engine};
use longhaul_providers::{Api, Endpoint, Reply, Stop, Tap, own};
use serde_json::{Value, json};

use crate::oracle::tap;
use crate::samples::{self, parse};

fn frame(kind: &'static str, name: &'static str, payload: Value) -> Vec<u8> {
    let header =
        |name: String, value: &'static str| Header::new(name, HeaderValue::String(value.into()));
    let headers = vec![
        header(":message-type".into(), kind),
        header(format!(":{kind}-type"), name),
    ];
    let mut bytes = Vec::new();
    write_message_to(
        &Message::new_from_parts(headers, payload.to_string()),
        &mut bytes,
    )
    .unwrap();
    bytes
}

fn framed_sample() -> Vec<u8> {
    let chunk = |event| {
        frame(
            "event",
            "chunk",
            json!({"bytes": BASE64_STANDARD.encode(event)}),
        )
    };
    samples::stream(Api::Anthropic)
        .lines()
        .filter_map(|line| line.strip_prefix("data:"))
        .flat_map(chunk)
        .collect()
}

fn read(bytes: &[u8], chunk: usize) -> Reply {
    let mut tap = Tap::of_event_stream(Api::Anthropic);
    bytes.chunks(chunk).for_each(|piece| tap.feed(piece));
    tap.finish()
}

#[test]
fn frames_in_any_chunks_read_like_the_events_in_them() {
    let (frames, expected) = (
        framed_sample(),
        tap(
            Api::Anthropic,
            true,
            samples::stream(Api::Anthropic).as_bytes(),
            64,
        ),
    );
    assert!(expected.usage.is_some());
    for chunk in [1, 2, 11, 12, 13, 200, frames.len()] {
        assert_eq!(read(&frames, chunk), expected, "in chunks of {chunk}");
    }
}

#[test]
fn an_exception_is_an_error_and_a_damaged_frame_ends_the_reading() {
    let reply = read(
        &frame(
            "exception",
            "validationException",
            json!({"message": "Input is too long"}),
        ),
        9,
    );
    assert_eq!(
        (
            reply.stop,
            &*longhaul_providers::error_message(&reply.error.unwrap())
        ),
        (Some(Stop::Error), "Input is too long")
    );
    for at in 0..300 {
        let mut frames = framed_sample();
        frames[at] ^= 0x55;
        assert_eq!(read(&frames, 64).stop, None, "damaged at {at}");
    }
}

#[test]
fn only_claudes_invocations_hold_a_prompt() {
    let model = |path| Endpoint::of(path).and_then(|endpoint| endpoint.model);
    assert_eq!(
        model("/model/us.anthropic.claude-opus-4-6-v1%3A0/invoke").unwrap(),
        "us.anthropic.claude-opus-4-6-v1:0"
    );
    let profile = "/a/model/arn:aws:bedrock:us-east-1:1:application-inference-profile%2Fx/invoke-with-response-stream";
    assert_eq!(
        model(profile).unwrap(),
        "arn:aws:bedrock:us-east-1:1:application-inference-profile/x"
    );
    for path in [
        "/model/amazon.nova-pro-v1:0/invoke",
        "/model/anthropic.claude-opus-5/converse",
        "/agents/claude/invoke",
    ] {
        assert_eq!(Endpoint::of(path), None, "{path}");
    }
}

#[test]
fn another_model_takes_the_place_of_the_one_in_the_path() {
    for (path, expected) in [
        ("/model/arn:a%2Fb/invoke", "/model/cheap/invoke"),
        (
            "/v1beta/models/big:generateContent",
            "/v1beta/models/cheap:generateContent",
        ),
        (
            "/openai/deployments/chat/chat/completions",
            "/openai/deployments/cheap/chat/completions",
        ),
        ("/v1/messages", "/v1/messages"),
    ] {
        assert_eq!(Endpoint::path_for_model(path, "cheap"), expected);
    }
}

#[test]
fn our_betas_join_the_callers_in_the_body() {
    assert_eq!(
        parse(own::with_betas(br#"{"anthropic_beta":["a"]}"#, &["b", "a"])),
        json!({"anthropic_beta": ["a", "b"]})
    );
    assert_eq!(
        own::with_betas(br#"{"n":1e2}"#, &["b"]),
        br#"{"n":1e2,"anthropic_beta":["b"]}"#
    );
}
