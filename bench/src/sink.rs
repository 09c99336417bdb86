//! An upstream for the Messages API that does next to nothing, so that what is measured is the proxy.

use std::convert::Infallible;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::http::request::Parts;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use longhaul_sim::{SimRequest, Simulator};
use tokio::net::TcpListener;

/// Asks for this many events, one every [`EVENT_INTERVAL`]. The text of each is `@` and the [`clock`] at its sending.
pub const EVENTS_HEADER: &str = "x-bench-events";
pub const EVENT_INTERVAL: Duration = Duration::from_millis(20);
/// How far from a body's end the sections of a summary request may lie.
const SUMMARY_TAIL: usize = 2000;
const BYTES_PER_TOKEN: usize = 3;

const ENDING: &str = r#"event: content_block_start
data: {"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"t","name":"bash","input":{}}}

event: message_delta
data: {"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":50}}

event: message_stop
data: {"type":"message_stop"}

"#;

type SinkBody = UnsyncBoxBody<Bytes, Infallible>;
type SinkResponse = Response<SinkBody>;

/// Microseconds since this process first asked.
pub fn clock() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_micros() as u64
}

/// Serves from a thread of its own until the process ends. Returns its URL.
pub fn start() -> Result<String> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let url = format!("http://{}", listener.local_addr()?);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    std::thread::spawn(move || runtime.block_on(accept(listener)));
    Ok(url)
}

async fn accept(listener: std::net::TcpListener) -> Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let builder = hyper::server::conn::http1::Builder::new();
        tokio::spawn(builder.serve_connection(TokioIo::new(socket), service_fn(respond)));
    }
}

async fn respond(request: Request<Incoming>) -> Result<SinkResponse> {
    let (head, mut body) = request.into_parts();
    let mut chunks = Vec::new();
    while let Some(frame) = body.frame().await {
        chunks.extend(frame?.into_data());
    }
    let opening = opening(chunks.iter().map(Bytes::len).sum());
    let body = if let Some(count) = head.headers.get(EVENTS_HEADER) {
        timed_events(opening, count.to_str()?.parse()?)
    } else if asks_for_summary(&chunks) {
        return simulated_reply(&head, &chunks);
    } else {
        let events = [&opening, &text_event(0), ENDING].concat();
        Full::from(events).boxed_unsync()
    };
    let response = Response::builder().header("content-type", "text/event-stream");
    Ok(response.body(body)?)
}

/// A stream with `count` text events, one every [`EVENT_INTERVAL`].
fn timed_events(opening: String, count: usize) -> SinkBody {
    let mut ticks = tokio::time::interval(EVENT_INTERVAL);
    let stamped =
        stream::poll_fn(move |context| ticks.poll_tick(context).map(|_| Some(text_event(clock()))));
    let events = stream::iter([opening])
        .chain(stamped.take(count))
        .chain(stream::iter([ENDING.to_owned()]));
    let frames = events.map(|event| Ok(Frame::data(event.into())));
    StreamBody::new(frames).boxed_unsync()
}

fn simulated_reply(head: &Parts, chunks: &[Bytes]) -> Result<SinkResponse> {
    let mut request = SimRequest::post(head.uri.to_string(), chunks.concat());
    for (name, value) in &head.headers {
        request = request.with_header(name.as_str(), value.to_str()?);
    }
    let reply = Simulator::default().call(&request);
    let content_type = reply.header("content-type").unwrap_or_default();
    let response = Response::builder()
        .status(reply.status)
        .header("content-type", content_type);
    Ok(response.body(Full::from(reply.body()).boxed_unsync())?)
}

/// Reports a prompt that was nearly all read from the cache.
fn opening(body_bytes: usize) -> String {
    let read = body_bytes / BYTES_PER_TOKEN;
    format!(
        r#"event: message_start
data: {{"type":"message_start","message":{{"id":"msg_1","content":[],"usage":{{"input_tokens":3,"cache_read_input_tokens":{read},"cache_creation_input_tokens":100,"output_tokens":1}}}}}}

"#
    )
}

fn text_event(stamp: u64) -> String {
    format!(
        r#"event: content_block_delta
data: {{"type":"content_block_delta","index":0,"delta":{{"type":"text_delta","text":"@{stamp} "}}}}

"#
    )
}

/// Whether the last message is a text that lists the sections of a summary.
fn asks_for_summary(chunks: &[Bytes]) -> bool {
    let mut tail: Vec<u8> = chunks
        .iter()
        .flat_map(|chunk| chunk.iter())
        .rev()
        .take(SUMMARY_TAIL)
        .copied()
        .collect();
    tail.reverse();
    let tail = String::from_utf8_lossy(&tail);
    tail.matches("\\n## ").count() > 3 && !tail.contains("tool_use_id")
}
