//! Accepts connections, and lets them finish when told to stop.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tower_service::Service;

use crate::host::blocking;
use crate::server::access::tls::Acceptor;
use crate::server::access::{Gate, Peer, is_local};
use crate::server::socket;
use crate::server::{admin, is_own_path};
use crate::traffic::app::App;
use crate::traffic::background;
use crate::traffic::request;
use crate::upstream::route::Standing;

/// How long to wait after `accept` fails, as it does when file descriptors run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// An open connection keeps a buffer of up to this size.
const READ_BUFFER_BYTES: usize = 64 << 10;

pub async fn bind(app: &App) -> anyhow::Result<TcpListener> {
    let address = app.config.listen;
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; choose another with --listen"))
}

pub async fn serve(app: Arc<App>, listener: TcpListener) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    // With a handler, a limit on file size fails a write as a full disk does, and does not end the process.
    let _file_too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    let mode = if app.config.observe {
        ", observing only"
    } else {
        ""
    };
    let (tls, address) = (Acceptor::new(&app.config.tls)?, listener.local_addr()?);
    tracing::info!(
        "listening on {}://{address} (data in {}{mode})",
        tls.scheme(),
        app.config.data_dir.display()
    );
    let gate = Arc::new(Gate::new(&app.config));
    blocking(|| gate.announce(&app));
    let (own_routes, connections) = (
        admin::router(app.clone(), gate.clone()),
        GracefulShutdown::new(),
    );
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
        let (app, gate, own_routes) = (app.clone(), gate.clone(), own_routes.clone());
        let (tls, watcher) = (tls.clone(), connections.watcher());
        tokio::spawn(async move {
            let peer = Arc::new(Peer::new(peer, stream.local_addr().ok()?));
            let stream = TokioIo::new(tls.accept(stream, is_local(&app, peer.address)).await?);
            let service = service_fn(move |request| {
                dispatch(
                    app.clone(),
                    gate.clone(),
                    own_routes.clone(),
                    peer.clone(),
                    request,
                )
            });
            let mut builder = http1::Builder::new();
            builder
                .max_buf_size(READ_BUFFER_BYTES)
                .auto_date_header(false)
                .timer(TokioTimer::new())
                .header_read_timeout(silence);
            watcher
                .watch(builder.serve_connection(stream, service))
                .await
                .ok()
        });
    }
    drop(listener);
    timers.abort();
    let limit = Duration::from_secs(app.config.limits.shutdown_seconds);
    tracing::info!(
        "stopping: calls in flight have {} s to finish",
        limit.as_secs()
    );
    tokio::select! {
        _ = tokio::time::timeout(limit, connections.shutdown()) => {}
        _ = interrupt.recv() => {}
    }
    app.settling.finish().await;
    Ok(())
}

/// Lets the dashboard tell our answers from a gateway's.
fn signed(mut response: axum::response::Response) -> axum::response::Response {
    response.headers_mut().insert(
        "x-longhaul-version",
        http::HeaderValue::from_static(env!("CARGO_PKG_VERSION")),
    );
    response
}

async fn dispatch(
    app: Arc<App>,
    gate: Arc<Gate>,
    mut own_routes: axum::Router,
    peer: Arc<Peer>,
    mut request: http::Request<Incoming>,
) -> Result<axum::response::Response, Infallible> {
    let identity = match gate.admit(&app, &peer, &mut request) {
        Ok(identity) => identity,
        Err(denial) => return Ok(signed(denial.respond(&request))),
    };
    app.settling.finish().await;
    if is_own_path(request.uri().path()) {
        request.extensions_mut().insert(identity);
        request.extensions_mut().insert(peer);
        own_routes.call(request).await.map(signed)
    } else {
        let standing = Standing {
            has_token: identity.has_token,
            is_local: is_local(&app, peer.address),
        };
        request.extensions_mut().insert(standing);
        Ok(request::handle(app, &identity.tenant, request).await)
    }
}
