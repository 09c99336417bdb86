//! What longhaul does when something breaks. docs/reliability.md states each of these results.
//!
//! Tests marked `ignore` are slow or mount a file system. `.ci/suites/faults` runs them.

mod clock;
mod concurrency;
#[cfg(target_os = "linux")]
mod disk;
mod limits;
// Only a debug build can be told to panic.
#[cfg(debug_assertions)]
mod panics;
mod peers;
mod power_cut;
mod privacy;
mod shutdown;
mod store;

use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;

use longhaul_sim::{SeenCall, SimApi, SimRequest};
use longhaul_tests::{Agent, Proxy, lines};
use serde_json::Value;

/// An output that is spilled under [`crate::common::SPILLING`].
fn large(label: &str) -> String {
    lines(label, 30_000)
}

/// An agent with one edit in force, and the view that holds it.
fn agent_with_a_spill(proxy: &Proxy) -> (Agent<'_>, Arc<SeenCall>) {
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.shell("make", large("first"));
    let view = agent.view();
    assert!(
        !view.prompt.contains(&large("first")),
        "nothing was spilled"
    );
    proxy.settle();
    (agent, view)
}

/// Takes a step with a large output, and returns the view that has it.
fn step_with(agent: &mut Agent, label: &str) -> Arc<SeenCall> {
    agent.shell(&format!("make {label}"), large(label));
    agent.view()
}

fn health(proxy: &Proxy) -> Value {
    proxy.settle();
    serde_json::from_str(&proxy.get("/_longhaul/health").text()).unwrap()
}

/// Health, the log and the dashboard all have these words.
#[track_caller]
fn assert_reported(proxy: &Proxy, words: &str) {
    let health = health(proxy);
    assert!(
        health["status"] == "degraded" && health["problems"].to_string().contains(words),
        "{health}"
    );
    proxy.wait_for_log(words);
}

#[track_caller]
fn assert_healthy(proxy: &Proxy) {
    let health = health(proxy);
    assert_eq!(health["status"], "ok", "{health}");
}

/// Writes a request's head on a socket of its own, with `request.path` exactly as it is.
fn send_head(proxy: &Proxy, request: &SimRequest, framing: &str) -> TcpStream {
    let address = proxy.url().replace("http://", "");
    let mut socket = TcpStream::connect(&address).unwrap();
    socket
        .set_read_timeout(Some(longhaul_tests::PATIENCE))
        .unwrap();
    let request = request
        .clone()
        .with_header("host", request.header("host").unwrap_or(&address));
    let headers: String = request
        .headers
        .iter()
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    socket
        .write_all(
            format!(
                "POST {} HTTP/1.1\r\n{headers}{framing}\r\n\r\n",
                request.path
            )
            .as_bytes(),
        )
        .unwrap();
    socket
}

/// The same with the body. Nothing of the reply is read.
fn send_raw(proxy: &Proxy, request: &SimRequest) -> TcpStream {
    let mut socket = send_head(
        proxy,
        request,
        &format!("content-length: {}", request.body.len()),
    );
    socket.write_all(&request.body).unwrap();
    socket
}

fn status_of(socket: &mut TcpStream) -> u16 {
    let mut start = [0; "HTTP/1.1 200".len()];
    std::io::Read::read_exact(socket, &mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).parse().unwrap()
}

#[cfg(target_os = "linux")]
fn peak_resident_bytes(proxy: &Proxy) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", proxy.pid())).unwrap();
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    kibibytes.unwrap().parse::<usize>().unwrap() << 10
}
