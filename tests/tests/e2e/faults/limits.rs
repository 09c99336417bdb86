//! The limits on a body's size, its decompressed size, its values, and all bodies together.

use longhaul_providers::MOST_VALUES;
use longhaul_sim::{Fault, ModelAnswer, RequestPurpose, StallGate};
use longhaul_tests::eventually;
use serde_json::json;

use super::*;

const MIB: usize = 1 << 20;
const ONE_MIB_EACH: &str = "limits.body_bytes = 1048576\nlimits.buffered_bytes = 4194304";

/// A request for one large output.
fn request_of(label: &str, mebibytes: usize) -> SimRequest {
    let mut conversation = longhaul_sim::SimClient::new(SimApi::Anthropic);
    conversation.user(format!("Read the {label}."));
    conversation.assistant(ModelAnswer::call(
        "bash",
        json!({"command": "cat dump.sql"}),
    ));
    conversation.results(["OUTPUT"]);
    let request = conversation.request();
    let mebibyte = lines(label, MIB).replace('\n', "\\n");
    let body = str::from_utf8(&request.body)
        .unwrap()
        .replace("OUTPUT", &mebibyte.repeat(mebibytes));
    SimRequest {
        body: body.into(),
        ..request
    }
}

/// A few kilobytes that unfold to so many mebibytes.
fn zstd_bomb(mebibytes: usize) -> SimRequest {
    let frame = zstd::encode_all(&vec![b' '; MIB][..], 1).unwrap();
    SimRequest::post("/v1/messages", frame.repeat(mebibytes))
        .with_header("content-encoding", "zstd")
}

#[track_caller]
fn assert_too_large(proxy: &Proxy, request: &SimRequest) {
    let reply = proxy.send(request);
    assert!(
        reply.status == 413 && reply.text().contains("limits.body_bytes"),
        "{}",
        reply.text()
    );
}

#[test]
fn a_body_past_the_limit_gets_413_whether_its_size_is_declared_or_not() {
    let proxy = Proxy::with_config(ONE_MIB_EACH);
    let request = request_of("dump", 2);
    assert_too_large(&proxy, &request);

    let mut unsent = send_head(&proxy, &request, "content-length: 999999999999");
    assert_eq!(status_of(&mut unsent), 413);

    let mut unfinished = send_head(&proxy, &request, "transfer-encoding: chunked");
    unfinished
        .write_all(
            &[
                format!("{:x}\r\n", request.body.len()).as_bytes(),
                &request.body,
            ]
            .concat(),
        )
        .unwrap();
    assert_eq!(status_of(&mut unfinished), 413);
    assert!(proxy.provider.records().is_empty());
}

#[test]
fn a_body_that_unfolds_past_the_limit_gets_413() {
    let proxy = Proxy::with_config(ONE_MIB_EACH);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&vec![b' '; 2 * MIB]).unwrap();
    assert_too_large(
        &proxy,
        &SimRequest::post("/v1/messages", gzip.finish().unwrap())
            .with_header("content-encoding", "gzip"),
    );
    assert_too_large(&proxy, &zstd_bomb(4096));
    assert!(proxy.provider.records().is_empty());
}

#[test]
fn a_body_of_unknown_size_that_finds_no_room_gets_503_and_a_time_to_retry() {
    let proxy = Proxy::with_config("limits.body_bytes = 2097152\nlimits.buffered_bytes = 2097152");
    let gate = StallGate::default();
    proxy
        .provider
        .fail_next(RequestPurpose::Step, Fault::Stall(gate.clone()));
    let mut holder = send_raw(&proxy, &request_of("dump", 1));
    eventually("the first body is held", || proxy.provider.last().is_some());
    let reply = proxy.send(&zstd_bomb(1));
    assert_eq!(
        (reply.status, reply.header("retry-after")),
        (503, Some("1"))
    );
    assert!(reply.text().contains("limits.buffered_bytes"));
    gate.open();
    assert_eq!(status_of(&mut holder), 200);
}

#[test]
fn any_depth_of_nesting_and_any_number_of_values_reach_the_provider_as_sent() {
    let proxy = Proxy::start();
    let nested = |opening: &str, closing: &str| {
        format!("{}1{}", opening.repeat(50_000), closing.repeat(50_000))
    };
    for input in [
        nested("[", "]"),
        nested(r#"{"a":"#, "}"),
        format!("[{}1]", "1,".repeat(MOST_VALUES)),
    ] {
        let mut agent = proxy.agent(SimApi::Anthropic);
        agent
            .conversation
            .assistant(ModelAnswer::call("bash", json!({"command": "INPUT"})));
        agent.conversation.results(["ok"]);
        let request = agent.conversation.request();
        let body = str::from_utf8(&request.body)
            .unwrap()
            .replace("\"INPUT\"", &input);
        let reply = proxy.send(&SimRequest {
            body: body.clone().into(),
            ..request
        });
        let seen = proxy.provider.last().unwrap();
        assert!(seen.request.body == body && reply.text() == seen.reply.text());
    }
    proxy.wait_for_log("more JSON values than longhaul reads");
    assert_healthy(&proxy);
}

#[test]
#[ignore = "slow"]
fn the_default_limits_take_a_body_of_128_mib() {
    let proxy = Proxy::with_config("spill.above_bytes = 8192");
    let mut socket = send_raw(&proxy, &request_of("dump", 128));
    assert_eq!(status_of(&mut socket), 200);
    let path = proxy
        .paths_in(proxy.provider.last().unwrap().prompt.results()[0])
        .remove(0);
    assert!(path.metadata().unwrap().len() >= 128 << 20);
}

/// Past the cap an allocation fails, which ends the process.
#[cfg(target_os = "linux")]
#[test]
#[ignore = "slow"]
fn twice_as_many_bytes_as_the_memory_cap_at_once_are_all_served_or_refused() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    const CAP: u64 = 192 << 20;
    let limits =
        "limits.body_bytes = 8388608\nlimits.buffered_bytes = 16777216\nspill.above_bytes = 8192";
    // Each thread's stack counts towards the cap, so their number must not depend on the machine.
    let proxy = longhaul_tests::Setup::config(limits)
        .env("TOKIO_WORKER_THREADS", "2")
        .start();
    let cap = Rlimit {
        current: Some(CAP),
        maximum: Some(CAP),
    };
    prlimit(Pid::from_raw(proxy.pid() as i32), Resource::Data, cap).unwrap();
    let fitting = request_of("dump", 4);
    let oversized = request_of("dump", 16);
    let bomb = zstd_bomb(4096);
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| assert_eq!(proxy.send(&fitting).status, 200));
            scope.spawn(|| assert_eq!(proxy.send(&fitting).status, 200));
            scope.spawn(|| assert_too_large(&proxy, &oversized));
            scope.spawn(|| assert!([413, 503].contains(&proxy.send(&bomb).status)));
        }
    });
    assert_eq!(proxy.provider.records().len(), 32);
    eprintln!(
        "peak resident memory: {} MiB",
        peak_resident_bytes(&proxy) / MIB
    );
    proxy.agent(SimApi::Anthropic).view();
}

/// Planning one body copies its output three times, so planning all at once would take four times their size.
/// In turn, the peak is the bodies and those three copies, with now and then a fourth.
#[cfg(target_os = "linux")]
#[test]
#[ignore = "slow"]
fn large_bodies_are_planned_in_turn() {
    const EACH: usize = 34;
    let proxy = Proxy::with_config(&format!(
        "limits.body_bytes = {0}\nlimits.buffered_bytes = {0}",
        180 * MIB
    ));
    proxy.agent(SimApi::Anthropic).view();
    let before = peak_resident_bytes(&proxy);
    let requests = ["one", "two", "six", "ten", "end"].map(|label| request_of(label, EACH));
    std::thread::scope(|scope| {
        for request in &requests {
            scope.spawn(|| assert_eq!(proxy.send(request).status, 200));
        }
    });
    proxy.settle();
    let taken = (peak_resident_bytes(&proxy) - before) / MIB;
    assert!(taken < (requests.len() + 5) * EACH, "it took {taken} MiB");
}
