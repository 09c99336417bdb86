//! An upstream that does next to nothing, so that what is measured is the proxy.

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};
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
use longhaul_sim::{SimApi, SimRequest, Simulator};
use tokio::net::TcpListener;

use crate::events::Events;

/// Asks for this many events, one every [`EVENT_INTERVAL`]. The text of each is `@` and the
/// [`clock`] at its sending.
pub const EVENTS_HEADER: &str = "x-bench-events";
pub const EVENT_INTERVAL: Duration = Duration::from_millis(20);
/// How far from a body's end the sections of a summary request may lie.
const SUMMARY_TAIL: usize = 2000;
/// Each API's field that ties an output to its call.
const OUTPUT_FIELDS: [&str; 4] = ["tool_use_id", "tool_call_id", "call_id", "functionResponse"];

type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;

static WATCHED_TEXT: OnceLock<&str> = OnceLock::new();
static SIGHTINGS: AtomicUsize = AtomicUsize::new(0);

/// How many requests have held this text since the first call, whose text is the one that counts.
/// Requests for a summary are left out.
pub fn requests_with(text: &'static str) -> usize {
    WATCHED_TEXT.get_or_init(|| text);
    SIGHTINGS.load(Ordering::SeqCst)
}

/// Microseconds since this process first asked.
pub fn clock() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_micros() as u64
}

/// Serves one API from a thread of its own until the process ends. Returns its URL.
pub fn start(api: SimApi) -> Result<String> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let url = format!("http://{}", listener.local_addr()?);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    std::thread::spawn(move || runtime.block_on(accept(listener, api)));
    Ok(url)
}

async fn accept(listener: std::net::TcpListener, api: SimApi) -> Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let service = service_fn(move |request| respond(request, api));
        let builder = hyper::server::conn::http1::Builder::new();
        tokio::spawn(builder.serve_connection(TokioIo::new(socket), service));
    }
}

async fn respond(request: Request<Incoming>, api: SimApi) -> Result<Reply> {
    let (head, mut body) = request.into_parts();
    let mut chunks = Vec::new();
    while let Some(frame) = body.frame().await {
        chunks.extend(frame?.into_data());
    }
    if asks_for_summary(&chunks) {
        return summarise(&head, chunks.concat());
    }
    if let Some(text) = WATCHED_TEXT.get()
        && String::from_utf8_lossy(&chunks.concat()).contains(text)
    {
        SIGHTINGS.fetch_add(1, Ordering::SeqCst);
    }
    let events = Events::new(api, chunks.iter().map(Bytes::len).sum());
    let body = match head.headers.get(EVENTS_HEADER) {
        Some(count) => paced(events, count.to_str()?.parse()?),
        None => Full::from([events.start(), events.text(0), events.end()].concat()).boxed_unsync(),
    };
    Ok(Response::builder()
        .header("content-type", "text/event-stream")
        .body(body)?)
}

fn paced(events: Events, count: usize) -> UnsyncBoxBody<Bytes, Infallible> {
    let mut interval = tokio::time::interval(EVENT_INTERVAL);
    let ticks = stream::poll_fn(move |context| interval.poll_tick(context).map(Some));
    let texts = ticks.take(count).map(move |_| events.text(clock()));
    let all = stream::iter([events.start()])
        .chain(texts)
        .chain(stream::iter([events.end()]));
    StreamBody::new(all.map(|event| Ok(Frame::data(event.into())))).boxed_unsync()
}

/// The last message is a text that lists sections.
fn asks_for_summary(chunks: &[Bytes]) -> bool {
    let bytes = chunks.iter().flat_map(|chunk| chunk.iter());
    let mut tail: Vec<u8> = bytes.rev().take(SUMMARY_TAIL).copied().collect();
    tail.reverse();
    let tail = String::from_utf8_lossy(&tail);
    let Some((_, sections)) = tail.split_once("\\n## ") else {
        return false;
    };
    sections.matches("\\n## ").count() > 2
        && !OUTPUT_FIELDS.iter().any(|field| sections.contains(field))
}

/// The simulator writes the sections.
fn summarise(head: &Parts, body: Vec<u8>) -> Result<Reply> {
    let mut request = SimRequest::post(head.uri.to_string(), body);
    for (name, value) in &head.headers {
        request = request.with_header(name.as_str(), value.to_str()?);
    }
    let reply = Simulator::default().call(&request);
    let kind = reply.header("content-type").unwrap_or_default();
    let response = Response::builder()
        .status(reply.status)
        .header("content-type", kind);
    Ok(response.body(Full::from(reply.body()).boxed_unsync())?)
}
