//! Accepts connections, and lets them finish when told to stop.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tower_service::Service;

use crate::host::blocking;
use crate::server::access::tls::Acceptor;
use crate::server::access::{Gate, Peer, is_local};
use crate::server::socket;
use crate::server::{admin, is_own_path};
use crate::traffic::app::App;
use crate::traffic::background;
use crate::traffic::request;
use crate::upstream::route::CallerTrust;

/// How long to wait after `accept` fails, as it does when file descriptors run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// An open connection keeps a buffer of up to this size.
const READ_BUFFER_BYTES: usize = 64 << 10;

/// What every request needs.
#[derive(Clone)]
struct Handler {
    app: Arc<App>,
    gate: Arc<Gate>,
    own_routes: axum::Router,
}

pub async fn bind(app: &App) -> anyhow::Result<TcpListener> {
    let address = app.config.listen;
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; choose another with --listen"))
}

pub async fn serve(app: Arc<App>, listener: TcpListener) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // With a handler, a limit on file size fails a write as a full disk does, and does not end the process.
    let _file_too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    let tls = Acceptor::new(&app.config.tls)?;
    log_start(&app, &tls, listener.local_addr()?);
    let gate = Arc::new(Gate::new(&app.config));
    blocking(|| gate.announce(&app));
    let handler = Handler {
        own_routes: admin::router(app.clone(), gate.clone()),
        app: app.clone(),
        gate,
    };
    let connections = GracefulShutdown::new();
    let silence = Duration::from_secs(app.config.limits.silence_seconds);
    socket::allow_many_connections();
    blocking(|| background::reprice(&app, background::Period::Recent));
    let timers = tokio::spawn(background::run(app.clone()));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            () = app.stop.notified() => break,
        };
        let Ok((stream, peer)) = accepted else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let _ = socket::tune(&stream, silence);
        let watcher = connections.watcher();
        tokio::spawn(serve_connection(
            handler.clone(),
            tls.clone(),
            stream,
            peer,
            watcher,
        ));
    }
    drop(listener);
    timers.abort();
    drain(&app, connections, &mut interrupt).await;
    app.settling.finish().await;
    Ok(())
}

fn log_start(app: &App, tls: &Acceptor, address: SocketAddr) {
    let mode = if app.config.observe {
        ", observing only"
    } else {
        ""
    };
    tracing::info!(
        "listening on {}://{address} (data in {}{mode})",
        tls.scheme(),
        app.config.data_dir.display()
    );
}

/// `None` if the connection fails, which concerns only its client.
async fn serve_connection(
    handler: Handler,
    tls: Acceptor,
    stream: TcpStream,
    peer: SocketAddr,
    watcher: Watcher,
) -> Option<()> {
    let silence = Duration::from_secs(handler.app.config.limits.silence_seconds);
    let peer = Arc::new(Peer::new(peer, stream.local_addr().ok()?));
    let is_local = is_local(&handler.app, peer.address);
    let stream = TokioIo::new(tls.accept(stream, is_local).await?);
    let service = service_fn(move |request| dispatch(handler.clone(), peer.clone(), request));
    let mut builder = http1::Builder::new();
    builder
        .max_buf_size(READ_BUFFER_BYTES)
        .auto_date_header(false)
        .timer(TokioTimer::new())
        .header_read_timeout(silence);
    let connection = builder.serve_connection(stream, service);
    watcher.watch(connection).await.ok()
}

/// Waits for the calls in flight, until the time limit or an interrupt.
async fn drain(app: &App, connections: GracefulShutdown, interrupt: &mut Signal) {
    let limit = Duration::from_secs(app.config.limits.shutdown_seconds);
    tracing::info!(
        "stopping: calls in flight have {} s to finish",
        limit.as_secs()
    );
    tokio::select! {
        _ = tokio::time::timeout(limit, connections.shutdown()) => {}
        _ = interrupt.recv() => {}
    }
}

/// Lets the dashboard tell our answers from a gateway's.
fn with_version(mut response: axum::response::Response) -> axum::response::Response {
    response.headers_mut().insert(
        "x-longhaul-version",
        http::HeaderValue::from_static(env!("CARGO_PKG_VERSION")),
    );
    response
}

async fn dispatch(
    handler: Handler,
    peer: Arc<Peer>,
    mut request: http::Request<Incoming>,
) -> Result<axum::response::Response, Infallible> {
    let Handler {
        app,
        gate,
        mut own_routes,
    } = handler;
    let identity = match gate.admit(&app, &peer, &mut request) {
        Ok(identity) => identity,
        Err(denial) => return Ok(with_version(denial.respond(&request))),
    };
    app.settling.finish().await;
    if is_own_path(request.uri().path()) {
        request.extensions_mut().insert(identity);
        request.extensions_mut().insert(peer);
        own_routes.call(request).await.map(with_version)
    } else {
        let caller = CallerTrust {
            has_token: identity.has_token,
            is_local: is_local(&app, peer.address),
        };
        request.extensions_mut().insert(caller);
        Ok(request::handle(app, &identity.tenant, request).await)
    }
}
