//! The routes by which commands on this machine register runs and manage the process. All need the control secret.

use std::io;
use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Json, Router};
use http::StatusCode;

use crate::host::blocking;
use crate::launch::control::{ProcessInfo, SECRET_HEADER, WrongSecret};
use crate::launch::report::RunReport;
use crate::server::access::{Gate, Peer, is_local};
use crate::traffic::app::App;
use crate::upstream::egress::Egress;
use crate::upstream::runs::Run;

type ControlResult<T> = Result<Json<T>, (StatusCode, String)>;

pub fn router(app: Arc<App>) -> Router<Arc<App>> {
    Router::new()
        .route("/_longhaul/runs", post(register))
        .route("/_longhaul/runs/{id}/route", post(route))
        .route("/_longhaul/runs/{id}/lend", post(lend))
        .route("/_longhaul/runs/{id}/end", post(end))
        .route("/_longhaul/process", post(describe))
        .route("/_longhaul/process/login-link", post(login_link))
        .route("/_longhaul/process/wake", post(wake))
        .route("/_longhaul/process/stop", post(stop))
        .route_layer(middleware::from_fn_with_state(app, require_secret))
}

async fn require_secret(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let peer = request.extensions().get::<Arc<Peer>>();
    if !peer.is_some_and(|peer| is_local(&app, peer.address)) {
        return (
            StatusCode::FORBIDDEN,
            "only commands on the proxy's own machine may do this",
        )
            .into_response();
    }
    let given = request
        .headers()
        .get(SECRET_HEADER)
        .map_or(&[][..], |value| value.as_bytes());
    let secret = match blocking(|| app.runs.secret()) {
        Ok(secret) => secret,
        Err(error) => return failure(error).into_response(),
    };
    // Hashes are compared in constant time.
    let is_right = !given.is_empty() && blake3::hash(given) == blake3::hash(secret.as_bytes());
    if !is_right {
        let secret_file = app.runs.secret_file();
        return (StatusCode::UNAUTHORIZED, Json(WrongSecret { secret_file })).into_response();
    }
    next.run(request).await
}

async fn register(State(app): State<Arc<App>>, Json(run): Json<Run>) -> ControlResult<()> {
    blocking(|| {
        app.runs.save(&run).map_err(failure)?;
        app.runs.sweep();
        Ok(Json(()))
    })
}

/// Gives the path that leads to a URL, for a harness that learns its destinations as it goes.
async fn route(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    Json(url): Json<String>,
) -> ControlResult<String> {
    let routed = blocking(|| {
        app.runs
            .update(&id, |run| run.route(&url, &app.config, &app.runs))
    });
    routed
        .map_err(failure)?
        .map(Json)
        .map_err(|why| (StatusCode::BAD_REQUEST, why.to_string()))
}

async fn lend(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    Json(egress): Json<Egress>,
) -> Json<()> {
    app.runs.lend(&id, egress);
    Json(())
}

async fn end(State(app): State<Arc<App>>, Path(id): Path<String>) -> ControlResult<RunReport> {
    blocking(|| {
        app.runs
            .update(&id, |run| run.ended = true)
            .map_err(failure)?;
        app.recorder.flush();
        let tenant = app.storage.tenant(&app.config.tenant).map_err(Into::into);
        let report = tenant.and_then(|tenant| RunReport::of(&tenant, app.report_inputs(), &id));
        report
            .map(Json)
            .map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string()))
    })
}

async fn describe(State(app): State<Arc<App>>) -> Json<ProcessInfo> {
    Json(blocking(|| ProcessInfo::of(&app.config, &app.runs)))
}

async fn login_link(Extension(gate): Extension<Arc<Gate>>) -> ControlResult<String> {
    gate.links
        .issue()
        .map(Json)
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

async fn stop(State(app): State<Arc<App>>) -> Json<()> {
    // Whoever stops the proxy may read the store next.
    blocking(|| app.recorder.flush());
    app.stop.notify_one();
    Json(())
}

fn failure(error: io::Error) -> (StatusCode, String) {
    let status = match error.kind() {
        io::ErrorKind::NotFound => StatusCode::NOT_FOUND,
        io::ErrorKind::InvalidInput => StatusCode::BAD_REQUEST,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    let message = format!("the run's files in the data folder: {error}");
    (status, message)
}

/// Looks at a conversation's orders now, if its last request is still held. Answers whether it is.
async fn wake(
    State(app): State<Arc<App>>,
    Json((tenant, id)): Json<(String, longhaul_store::ConversationId)>,
) -> Json<bool> {
    Json(app.engine.wake(&tenant, id, app.clock.now()))
}
