//! Accepts connections, and lets them finish when told to stop.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::extract::ConnectInfo;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tower_service::Service;

use crate::app::App;
use crate::{admin, background, pipeline};

/// How long to wait after `accept` fails, as it does when file descriptors run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub async fn bind(app: &App) -> anyhow::Result<TcpListener> {
    let address = app.config.listen;
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; choose another with --listen"))
}

pub async fn serve(app: Arc<App>, listener: TcpListener) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mode = if app.config.observe { ", observing only" } else { "" };
    tracing::info!("listening on http://{} (data in {}{mode})", listener.local_addr()?, app.config.data_dir.display());
    let (own_routes, connections) = (admin::router(app.clone()), GracefulShutdown::new());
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
        let _ = stream.set_nodelay(true);
        let (app, own_routes) = (app.clone(), own_routes.clone());
        let service = service_fn(move |request| dispatch(app.clone(), own_routes.clone(), peer, request));
        tokio::spawn(
            connections
                .watch(http1::Builder::new().auto_date_header(false).serve_connection(TokioIo::new(stream), service)),
        );
    }
    drop(listener);
    timers.abort();
    let limit = Duration::from_secs(app.config.limits.shutdown_seconds);
    tracing::info!("stopping: calls in flight have {} s to finish", limit.as_secs());
    tokio::select! {
        _ = tokio::time::timeout(limit, connections.shutdown()) => {}
        _ = interrupt.recv() => {}
    }
    Ok(())
}

async fn dispatch(
    app: Arc<App>,
    mut own_routes: axum::Router,
    peer: SocketAddr,
    mut request: http::Request<Incoming>,
) -> Result<axum::response::Response, Infallible> {
    if admin::owns(request.uri().path()) {
        request.extensions_mut().insert(ConnectInfo(peer));
        own_routes.call(request).await
    } else {
        Ok(pipeline::handle(app, request).await)
    }
}
