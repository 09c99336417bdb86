//! The simulator on a loopback port.

use std::io::{self, Write};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use crate::{Fault, SeenCall, SimRequest, Simulator, StallGate};

type ReplyBody = UnsyncBoxBody<Bytes, io::Error>;

/// A [`Simulator`], which it dereferences to, served from a thread of its own until dropped.
pub struct SimServer {
    simulator: Simulator,
    url: String,
    _stop: oneshot::Sender<()>,
}

impl SimServer {
    pub fn start() -> io::Result<Self> {
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}", listener.local_addr()?);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let simulator = Simulator::default();
        let listener = {
            let _context = runtime.enter();
            TcpListener::from_std(listener)?
        };
        runtime.spawn(accept(listener, simulator.clone()));
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || runtime.block_on(stopped));
        Ok(SimServer {
            simulator,
            url,
            _stop: stop,
        })
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Deref for SimServer {
    type Target = Simulator;

    fn deref(&self) -> &Simulator {
        &self.simulator
    }
}

async fn accept(listener: TcpListener, simulator: Simulator) -> io::Result<()> {
    loop {
        let (socket, _) = listener.accept().await?;
        let _ = socket.set_nodelay(true);
        let simulator = simulator.clone();
        let service = service_fn(move |request| respond(simulator.clone(), request));
        tokio::spawn(
            hyper::server::conn::http1::Builder::new()
                .serve_connection(TokioIo::new(socket), service),
        );
    }
}

async fn respond(
    simulator: Simulator,
    request: hyper::Request<Incoming>,
) -> io::Result<hyper::Response<ReplyBody>> {
    let (record, fault) = simulator.exchange(&collect(request).await?);
    let mut response = hyper::Response::builder().status(record.reply.status);
    for (name, value) in &record.reply.headers {
        response = response.header(name, value);
    }
    let mut actions: Vec<ServerAction> = record
        .reply
        .chunks
        .iter()
        .cloned()
        .map(ServerAction::Send)
        .collect();
    let whole = actions.len() <= 1 && !record.prompt.stream;
    let body = match fault {
        Some(Fault::Reset) => return Err(io::ErrorKind::ConnectionReset.into()),
        Some(Fault::Gzip) => {
            response = response.header("content-encoding", "gzip");
            let mut encoder =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(&record.reply.body())?;
            full(encoder.finish()?)
        }
        Some(Fault::Stall(gate)) => {
            let watch = HangUpGuard(Some(record.clone()));
            gate.opened().await;
            perform(actions, watch)
        }
        Some(Fault::StallAfter(events, gate)) => {
            actions.insert(events.min(actions.len()), ServerAction::Wait(gate));
            perform(actions, HangUpGuard(Some(record)))
        }
        Some(Fault::HalfEvent) => {
            if let Some(ServerAction::Send(last)) = actions.last_mut() {
                last.truncate(last.len() / 2);
            }
            actions.extend([ServerAction::Pause, ServerAction::Abort]);
            perform(actions, HangUpGuard(None))
        }
        Some(Fault::SplitCharacters) => {
            let body = record.reply.body();
            let pieces = body
                .split_inclusive(|&byte| byte >= 0xC0)
                .map(Bytes::copy_from_slice);
            perform(
                pieces
                    .flat_map(|piece| [ServerAction::Send(piece), ServerAction::Pause])
                    .collect(),
                HangUpGuard(Some(record)),
            )
        }
        _ if whole => full(record.reply.body()),
        _ => perform(actions, HangUpGuard(Some(record))),
    };
    response.body(body).map_err(io::Error::other)
}

async fn collect(request: hyper::Request<Incoming>) -> io::Result<SimRequest> {
    let (head, body) = request.into_parts();
    let headers = head.headers.iter();
    Ok(SimRequest {
        method: head.method.to_string(),
        path: head.uri.to_string(),
        headers: headers
            .map(|(name, value)| {
                (
                    name.to_string(),
                    String::from_utf8_lossy(value.as_bytes()).into(),
                )
            })
            .collect(),
        body: body.collect().await.map_err(io::Error::other)?.to_bytes(),
    })
}

enum ServerAction {
    Send(Bytes),
    Wait(StallGate),
    /// Long enough for what was sent to leave on its own.
    Pause,
    Abort,
}

/// Notes a hang-up if it is dropped while it still holds the record.
struct HangUpGuard(Option<Arc<SeenCall>>);

impl Drop for HangUpGuard {
    fn drop(&mut self) {
        if let Some(record) = &self.0 {
            record.hung_up.store(true, Ordering::SeqCst);
        }
    }
}

fn full(bytes: Vec<u8>) -> ReplyBody {
    Full::from(bytes).map_err(io::Error::other).boxed_unsync()
}

fn perform(actions: Vec<ServerAction>, watch: HangUpGuard) -> ReplyBody {
    let frames = stream::unfold(
        (actions.into_iter(), watch),
        |(mut actions, mut watch)| async move {
            while let Some(action) = actions.next() {
                match action {
                    ServerAction::Send(bytes) => {
                        return Some((Ok(Frame::data(bytes)), (actions, watch)));
                    }
                    ServerAction::Abort => {
                        return Some((
                            Err(io::ErrorKind::ConnectionReset.into()),
                            (actions, watch),
                        ));
                    }
                    ServerAction::Wait(gate) => gate.opened().await,
                    ServerAction::Pause => tokio::time::sleep(Duration::from_millis(5)).await,
                }
            }
            watch.0.take();
            None
        },
    );
    StreamBody::new(frames).boxed_unsync()
}
