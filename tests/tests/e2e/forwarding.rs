//! What passes through untouched, in both directions.

use std::io::{Read, Write};

use longhaul_sim::{
    ClientMessage, Fault, ModelAnswer, RequestPurpose, SimApi, SimClient, SimRequest, SimServer,
    StallGate,
};
use longhaul_tests::{Proxy, eventually, lines};
use serde_json::json;

use crate::common::*;

/// Spacing, key order, number spellings and escapes that any re-serialising would change.
const ODD_MEMBERS: &str = "{ \"zeta\" :1e2,\r\n\t\"big\":123456789012345678901234567890, \"a\\u0062\":\"\\/caf\\u00e9\" ,";

fn with_odd_members(request: SimRequest) -> SimRequest {
    SimRequest {
        body: [ODD_MEMBERS.as_bytes(), &request.body[1..]].concat().into(),
        ..request
    }
}

#[test]
fn a_request_that_needs_no_edit_and_its_reply_pass_byte_for_byte() {
    on_each_api("", |proxy, mut agent| {
        lint_files(&mut agent, 0..2);
        for stream in [true, false] {
            agent.conversation.stream = stream;
            let request = with_odd_members(agent.conversation.request());
            let reply = proxy.send(&request);
            let seen = proxy.provider.last().unwrap();
            assert_eq!(
                (&seen.request.path, &seen.request.body),
                (&request.path, &request.body)
            );
            assert_eq!((reply.status, reply.text()), (200, seen.reply.text()));
            assert_eq!(
                reply.header("content-type"),
                seen.reply.header("content-type")
            );
        }
    });
}

#[test]
fn an_edit_leaves_every_other_byte_alone() {
    on_each_api(SPILLING, |proxy, mut agent| {
        let output = lines("row", 30_000);
        agent.shell("make", &output);
        let request = with_odd_members(agent.conversation.request());
        proxy.send(&request);
        let sent = String::from_utf8_lossy(&request.body);
        let (before, after) = sent.split_once(&json!(output).to_string()).unwrap();
        let seen = proxy.provider.last().unwrap().request.body.clone();
        assert!(
            seen.len() < sent.len()
                && seen.starts_with(before.as_bytes())
                && seen.ends_with(after.as_bytes())
        );
    });
}

#[test]
fn headers_and_query_strings_pass_both_ways() {
    on_each_api("", |proxy, agent| {
        proxy.provider.reply_with_header("x-request-id", "req-17");
        let mut request = agent
            .conversation
            .request()
            .with_header("anthropic-beta", "one,two")
            .with_header("x-new", "Yes");
        request.path += if request.path.contains('?') {
            "&beta=true&q=a%2Fb"
        } else {
            "?beta=true&q=a%2Fb"
        };
        let reply = proxy.send(&request);
        let seen = proxy.provider.last().unwrap();
        assert_eq!(seen.request.path, request.path);
        for (name, value) in &request.headers {
            assert_eq!(seen.request.header(name), Some(value.as_str()));
        }
        assert_eq!(
            seen.request.header("host"),
            proxy.provider.url().strip_prefix("http://")
        );
        assert_eq!(reply.header("x-request-id"), Some("req-17"));
    });
}

#[test]
fn an_upstream_error_keeps_its_status_body_and_retry_after() {
    on_each_api(SPILLING, |proxy, mut agent| {
        agent.shell("make", lines("row", 30_000));
        for status in [429, 500, 529, 401] {
            proxy.provider.take_records();
            proxy.provider.fail_next(
                RequestPurpose::Step,
                Fault::error(agent.conversation.api, status, "Not now."),
            );
            let reply = agent.send();
            let [seen] = &proxy.provider.records()[..] else {
                panic!("a {status} was retried")
            };
            assert_eq!((reply.status, reply.text()), (status, seen.reply.text()));
            assert_eq!(
                reply.header("retry-after"),
                seen.reply.header("retry-after")
            );
        }
    });
}

#[test]
fn a_stream_arrives_before_it_ends() {
    on_each_api(SPILLING, |proxy, mut agent| {
        agent.shell("make", lines("row", 30_000));
        // Chat streams are filtered when the proxy asks for usage itself.
        agent.conversation.include_usage = false;
        let gate = StallGate::default();
        proxy
            .provider
            .fail_next(RequestPurpose::Step, Fault::StallAfter(2, gate.clone()));
        let mut stream = proxy.open(&agent.conversation.request());
        let early = proxy.provider.last().unwrap().reply.chunks[..2].concat();
        let mut received = Vec::new();
        while received.len() < early.len() {
            received.extend(stream.next_chunk().unwrap().unwrap());
        }
        assert_eq!(received, early);
        gate.open();
        received.extend(stream.finish().unwrap().body());
        assert_eq!(agent.conversation.receive(&received).unwrap().text, "Done.");
    });
}

#[test]
fn a_character_split_across_chunks_arrives_whole() {
    on_each_api("", |proxy, mut agent| {
        agent.conversation.include_usage = false;
        proxy
            .provider
            .fail_next(RequestPurpose::Step, Fault::SplitCharacters);
        proxy.provider.answer_next(ModelAnswer::text("café ✓ 🦀"));
        assert_eq!(
            agent
                .conversation
                .receive(&agent.send().body())
                .unwrap()
                .text,
            "café ✓ 🦀"
        );
        assert_billed_truly(proxy);
    });
}

#[test]
fn a_stream_that_breaks_upstream_breaks_for_the_client() {
    on_each_api("", |proxy, agent| {
        proxy
            .provider
            .fail_next(RequestPurpose::Step, Fault::HalfEvent);
        assert!(longhaul_tests::send(&proxy.url(), &agent.conversation.request()).is_err());
        agent.view();
    });
}

#[test]
fn a_compressed_reply_stays_readable() {
    on_each_api("", |proxy, mut agent| {
        proxy.provider.fail_next(RequestPurpose::Step, Fault::Gzip);
        let reply = proxy.send(
            &agent
                .conversation
                .request()
                .with_header("accept-encoding", "gzip"),
        );
        let mut body = reply.body();
        if reply.header("content-encoding") == Some("gzip") {
            body.clear();
            flate2::read::GzDecoder::new(&reply.body()[..])
                .read_to_end(&mut body)
                .unwrap();
        }
        assert_eq!(agent.conversation.receive(&body).unwrap().text, "Done.");
    });
}

#[test]
fn a_client_that_hangs_up_cancels_the_upstream_call() {
    on_each_api("", |proxy, agent| {
        proxy.provider.fail_next(
            RequestPurpose::Step,
            Fault::StallAfter(2, StallGate::default()),
        );
        drop(proxy.open(&agent.conversation.request()));
        eventually("the upstream sees the hang-up", || {
            proxy.provider.last().unwrap().hung_up()
        });
    });
}

#[test]
fn a_client_that_hangs_up_before_the_first_byte_cancels_the_upstream_call() {
    let proxy = Proxy::start();
    proxy
        .provider
        .fail_next(RequestPurpose::Step, Fault::Stall(StallGate::default()));
    let body = proxy
        .agent(SimApi::Anthropic)
        .conversation
        .body()
        .to_string();
    let address = proxy.url().replace("http://", "");
    let mut socket = std::net::TcpStream::connect(&address).unwrap();
    write!(
        socket,
        "POST /v1/messages HTTP/1.1\r\nhost: {address}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
    eventually("the upstream has the request", || {
        proxy.provider.last().is_some()
    });
    drop(socket);
    eventually("the upstream sees the hang-up", || {
        proxy.provider.last().unwrap().hung_up()
    });
}

#[test]
fn a_redirect_is_relayed_and_not_followed() {
    let proxy = Proxy::start();
    let elsewhere = SimServer::start().unwrap();
    let location = format!("{}/v1/messages", elsewhere.url());
    proxy
        .provider
        .fail_next(RequestPurpose::Step, Fault::redirect(&location));
    let reply = proxy.agent(SimApi::Anthropic).send();
    assert_eq!(
        (reply.status, reply.header("location")),
        (307, Some(location.as_str()))
    );
    assert!(elsewhere.records().is_empty());
}

#[test]
fn compressed_requests_are_read() {
    let gzip = |body: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(body).unwrap();
        encoder.finish().unwrap()
    };
    on_each_api(SPILLING, |proxy, mut agent| {
        let plain = agent.conversation.request();
        agent.shell("make", lines("row", 30_000));
        for (request, is_edited) in [(plain, false), (agent.conversation.request(), true)] {
            for (encoding, body) in [
                ("gzip", gzip(&request.body)),
                ("zstd", zstd::encode_all(&request.body[..], 1).unwrap()),
            ] {
                let request = SimRequest {
                    body: body.into(),
                    ..request.clone()
                }
                .with_header("content-encoding", encoding);
                assert_eq!(proxy.send(&request).status, 200);
                let seen = proxy.provider.last().unwrap();
                assert!(seen.prompt.text().len() < 10_000);
                assert_eq!(seen.request.body != request.body, is_edited);
            }
        }
    });
}

#[test]
fn a_body_that_cannot_be_read_is_relayed_with_a_warning_that_names_the_harness() {
    let proxy = Proxy::start();
    for body in [
        &b"{\"model\":\"claude-sonnet-5-6\",\"messages\":[{\"role\":"[..],
        b"",
        b"\xff\xfe",
        b"[1,2]",
    ] {
        let reply = proxy
            .send(&SimRequest::post("/v1/messages", body).with_header("user-agent", CLAUDE_CODE));
        let seen = proxy.provider.last().unwrap();
        assert_eq!(seen.request.body, body);
        assert_eq!((reply.status, reply.text()), (400, seen.reply.text()));
    }
    proxy.wait_for_log("2.1.358");
}

#[test]
fn a_lone_surrogate_reaches_the_provider_as_sent() {
    let proxy = Proxy::with_config(SPILLING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.shell("make", "cut in half: SURROGATE");
    let body = agent
        .conversation
        .body()
        .to_string()
        .replace("SURROGATE", "\\ud83e");
    proxy.send(&SimRequest {
        body: body.clone().into(),
        ..agent.conversation.request()
    });
    assert_eq!(proxy.provider.last().unwrap().request.body, body);
}

#[test]
fn unknown_blocks_server_tools_and_empty_thinking_survive_a_prune() {
    let proxy = Proxy::with_config(PRUNING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.conversation.model = "claude-sonnet-4-6".into();
    agent.conversation.fields = json!({"thinking": {"type": "adaptive", "display": "omitted"}});
    let strange = json!({"role": "assistant", "content": [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_fetch", "input": {"url": "docs"}},
        {"type": "web_fetch_tool_result", "tool_use_id": "srvtoolu_1", "content": {"data": lines("page", 20_000)}},
        {"type": "hologram", "frames": [1, 2.5], "content": lines("frame", 20_000)},
    ]});
    agent
        .conversation
        .messages
        .push(ClientMessage::Raw(strange.clone()));
    agent.user("Go on.");
    let seen = prune(&proxy, &mut agent).request.json().unwrap();
    let sent = agent.conversation.body();
    assert_eq!(sent["messages"][3]["content"][0]["thinking"], "");
    assert_eq!(seen["messages"][1], strange);
    for (index, message) in sent["messages"].as_array().unwrap().iter().enumerate() {
        assert!(
            message["role"] != "assistant" || seen["messages"][index] == *message,
            "message {index} changed"
        );
    }
}

#[test]
fn a_history_past_32_mib_is_accepted() {
    let proxy = Proxy::with_config("spill.above_bytes = 8192");
    let mut conversation = SimClient::new(SimApi::Anthropic);
    conversation.user("Read the dump.");
    conversation.assistant(ModelAnswer::call(
        "bash",
        json!({"command": "cat dump.sql"}),
    ));
    conversation.results([lines("row", 1 << 20).repeat(33)]);
    let reply = proxy.send(&conversation.request());
    assert_eq!(reply.status, 200, "{}", reply.text());
    assert_eq!(proxy.provider.refusals(), [""; 0]);
}

#[test]
fn bodies_in_memory_are_bounded_and_none_is_lost() {
    let proxy = Proxy::with_config("limits.body_bytes = 2097152\nlimits.buffered_bytes = 4194304");
    let gate = StallGate::default();
    let stall = gate.clone();
    proxy
        .provider
        .fail_when(move |_| Some(Fault::Stall(stall.clone())));
    std::thread::scope(|scope| {
        for number in 0..10 {
            let mut agent = proxy.agent(SimApi::Chat);
            agent.user(&lines(&format!("paste{number}"), 1_500_000));
            scope.spawn(move || assert_eq!(agent.send().status, 200));
        }
        eventually("the first bodies are sent", || {
            proxy.provider.records().len() >= 2
        });
        // Only time can show that the others wait. A slow machine lets fewer through, never more.
        std::thread::sleep(std::time::Duration::from_secs(1));
        let held = proxy.provider.records().len();
        gate.open();
        assert!(held <= 3, "{held} bodies of 1.5 MB were held within 4 MiB");
    });
    assert_eq!(proxy.provider.records().len(), 10);
}
