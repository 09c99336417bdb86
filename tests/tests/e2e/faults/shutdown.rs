//! SIGTERM.

use longhaul_sim::{Fault, ModelAnswer, RequestPurpose, StallGate};
use longhaul_tests::{Setup, Stream, eventually};
use serde_json::json;

use super::*;
use crate::common::*;

/// Starts a stream that stalls at `gate`, and sends SIGTERM.
fn terminate_in_mid_stream(proxy: &Proxy, gate: &StallGate) -> Stream {
    proxy
        .provider
        .fail_next(RequestPurpose::Step, Fault::StallAfter(2, gate.clone()));
    let stream = proxy.open(&proxy.agent(SimApi::Anthropic).conversation.request());
    proxy.terminate();
    proxy.wait_for_log("stopping");
    stream
}

#[test]
fn a_stream_finishes_and_is_billed_while_new_and_idle_connections_are_turned_away() {
    let proxy = Proxy::with_config("limits.shutdown_seconds = 3600");
    let gate = StallGate::default();
    let address = proxy.url().replace("http://", "");
    let _idle = TcpStream::connect(&address).unwrap();
    let stream = terminate_in_mid_stream(&proxy, &gate);
    eventually("no connection is accepted", || {
        TcpStream::connect(&address).is_err()
    });

    gate.open();
    assert_eq!(
        stream.finish().unwrap().text(),
        proxy.provider.last().unwrap().reply.text()
    );
    assert_eq!(proxy.wait_for_exit(), Some(0));
    proxy.restart();
    assert_billed_truly(&proxy);
}

#[test]
fn a_stream_that_outlasts_the_limit_is_broken_and_recorded() {
    let proxy = Proxy::with_config("limits.shutdown_seconds = 1");
    let stream = terminate_in_mid_stream(&proxy, &StallGate::default());
    assert_eq!(proxy.wait_for_exit(), Some(0));
    assert!(stream.finish().is_err());
    proxy.wait_for_log("; aborted");
    proxy.restart();
    assert_eq!(request_counts(&proxy), [1]);
}

#[test]
fn a_call_of_our_own_that_is_in_flight_is_recorded() {
    let setup = Setup {
        real_clock: true,
        ..Setup::config(COMPACTING)
    };
    let proxy = setup.start();
    let gate = StallGate::default();
    proxy
        .provider
        .fail_next(RequestPurpose::Summary, Fault::StallAfter(1, gate));
    let mut agent = proxy.agent(SimApi::Anthropic);
    for number in 0..13 {
        agent.conversation.assistant(ModelAnswer::call(
            "bash",
            json!({"command": format!("lint {number}")}),
        ));
        agent.conversation.results([report(number)]);
    }
    agent.view();
    eventually("a summary is under way", || !summaries(&proxy).is_empty());
    proxy.terminate();
    assert_eq!(proxy.wait_for_exit(), Some(0));
    proxy.restart();
    let conversation = &proxy.api("conversations")[0];
    assert_eq!(
        (&conversation["requests"], &conversation["calls"]),
        (&json!(1), &json!(2))
    );
    assert!(cost(&proxy, "total_usd") > proxy.provider.records_of(RequestPurpose::Step)[0].usd);
}
