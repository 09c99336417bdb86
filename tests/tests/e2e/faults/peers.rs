//! Upstreams and clients that stall or vanish. Split characters, compression and redirects are in `forwarding`.

use longhaul_sim::{Fault, RequestPurpose, StallGate};
use longhaul_tests::eventually;

use super::*;
use crate::common::*;

#[test]
fn an_upstream_that_never_answers_gives_502_after_the_limit_on_silence() {
    let proxy = Proxy::with_config("limits.silence_seconds = 2");
    proxy
        .provider
        .fail_next(RequestPurpose::Step, Fault::Stall(StallGate::default()));
    let reply = proxy.agent(SimApi::Anthropic).send();
    assert!(
        reply.status == 502 && reply.text().contains("timed out"),
        "{}",
        reply.text()
    );
    eventually("the upstream sees the hang-up", || {
        proxy.provider.last().is_some_and(|call| call.hung_up())
    });
}

#[test]
fn a_stream_that_falls_silent_is_broken_and_not_ended() {
    let proxy = Proxy::with_config("limits.silence_seconds = 3");
    proxy.provider.fail_next(
        RequestPurpose::Step,
        Fault::StallAfter(2, StallGate::default()),
    );
    let error = proxy
        .open(&proxy.agent(SimApi::Anthropic).conversation.request())
        .finish()
        .unwrap_err();
    assert!(
        !error.is_timeout(),
        "the client gave up before the proxy did"
    );
    eventually("the upstream sees the hang-up", || {
        proxy.provider.last().unwrap().hung_up()
    });
}

#[test]
fn a_stream_that_ends_in_half_an_event_is_relayed_as_it_is_and_recorded_as_aborted() {
    let proxy = Proxy::start();
    let agent = proxy.agent(SimApi::Anthropic);
    let mut cut = agent.view().reply.clone();
    cut.chunks.truncate(3);
    cut.chunks[2].truncate(30);
    proxy
        .provider
        .fail_next(RequestPurpose::Step, Fault::Reply(cut.clone()));
    assert_eq!(agent.send().text(), cut.text());
    proxy.wait_for_log("; aborted");
}

#[test]
fn a_compressed_stream_is_billed_from_its_usage() {
    on_each_api("", |proxy, agent| {
        proxy.provider.fail_next(RequestPurpose::Step, Fault::Gzip);
        agent.send();
        assert_billed_truly(proxy);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_client_that_reads_slowly_holds_the_upstream_back_and_gets_every_byte() {
    use longhaul_sim::SimReply;

    const PINGS: usize = 96;
    let proxy = Proxy::start();
    let agent = proxy.agent(SimApi::Anthropic);
    let mut events = agent.view().reply.chunks.clone();
    let ping = bytes::Bytes::from(format!(": {}\n\n", "p".repeat(1 << 20)));
    events.splice(1..1, vec![ping; PINGS]);
    let whole: usize = events.iter().map(|event| event.len()).sum();
    proxy.provider.fail_next(
        RequestPurpose::Step,
        Fault::Reply(SimReply::new(200, "text/event-stream", events)),
    );

    let before = peak_resident_bytes(&proxy);
    let mut stream = proxy.open(&agent.conversation.request());
    // Others are served meanwhile. A proxy that buffered would use the pause to take in the whole reply.
    agent.view();
    std::thread::sleep(std::time::Duration::from_secs(1));
    let received: usize = std::iter::from_fn(|| stream.next_chunk().unwrap())
        .map(|chunk| chunk.len())
        .sum();
    assert_eq!(received, whole);
    let grown = peak_resident_bytes(&proxy) - before;
    assert!(
        grown < whole / 4,
        "relaying {whole} bytes took {grown} of memory"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn broken_calls_leave_no_socket_open_and_no_share_of_memory_taken() {
    use std::io::Read;

    // Two bodies of this size do not fit, so one share that is not given back stops all that follow.
    let proxy = Proxy::with_config("limits.body_bytes = 131072\nlimits.buffered_bytes = 131072");
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.user(&lines("paste", 70_000));
    let request = agent.conversation.request();
    let sockets = || {
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", proxy.pid()))
            .unwrap()
            .flatten();
        let targets =
            descriptors.filter_map(|descriptor| std::fs::read_link(descriptor.path()).ok());
        targets
            .filter(|target| target.to_string_lossy().starts_with("socket:"))
            .count()
    };
    let before = sockets();
    for _ in 0..5 {
        for fault in [
            Fault::Reset,
            Fault::HalfEvent,
            Fault::error(SimApi::Anthropic, 529, "Overloaded."),
        ] {
            proxy.provider.fail_when(move |_| Some(fault.clone()));
            assert!(
                !longhaul_tests::send(&proxy.url(), &request)
                    .is_ok_and(|reply| reply.status == 200)
            );
        }
        proxy.provider.fail_when(|_| None);
        let mut half_sent = send_head(
            &proxy,
            &request,
            &format!("content-length: {}", request.body.len()),
        );
        half_sent.write_all(&request.body[..1000]).unwrap();
        drop(half_sent);
        proxy.provider.fail_next(
            RequestPurpose::Step,
            Fault::StallAfter(2, StallGate::default()),
        );
        send_raw(&proxy, &request).read_exact(&mut [0; 10]).unwrap();
    }
    eventually("every socket is closed", || sockets() <= before);
    agent.view();
}

#[test]
fn a_kept_connection_that_the_upstream_has_closed_is_replaced_once() {
    let proxy = Proxy::start();
    let agent = proxy.agent(SimApi::Chat);
    agent.view();
    // On a stalled machine the failure may come too late to count as a stale connection.
    let is_mended = |_| {
        proxy.provider.fail_next(RequestPurpose::Step, Fault::Reset);
        agent.send().status == 200
    };
    assert!((0..5).any(is_mended));
    assert_eq!(
        proxy.api("cost")["calls"],
        proxy.provider.records().len(),
        "the first try has its row too"
    );
    (0..2).for_each(|_| proxy.provider.fail_next(RequestPurpose::Step, Fault::Reset));
    assert_eq!(agent.send().status, 502);
}
