//! Our own routes, under `/_longhaul/` and at `/metrics`.

mod reader;
mod reports;
mod runs;

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use longhaul_engine::Part;
use longhaul_providers::Seconds;
use serde::{Deserialize, Serialize};

use crate::host::clock::Clock;
use crate::server::access::{Gate, login};
use crate::server::dashboard;
use crate::traffic::app::App;
use crate::traffic::background;
use crate::upstream::network::is_loopback;

pub fn router(app: Arc<App>, gate: Arc<Gate>) -> Router {
    Router::new()
        .route("/_longhaul/health", get(health))
        .route("/_longhaul/ready", get(ready))
        .route("/_longhaul/clock", post(set_clock))
        .merge(reports::routes())
        .merge(login::router())
        .merge(dashboard::router())
        .merge(runs::router(app.clone()))
        .layer(middleware::from_fn_with_state(app.clone(), refuse_foreign))
        .layer(Extension(gate))
        .with_state(app)
}

/// A web page must not reach these routes, neither across origins nor by pointing its own name at loopback.
async fn refuse_foreign(
    State(app): State<Arc<App>>,
    Extension(gate): Extension<Arc<Gate>>,
    request: Request,
    next: Next,
) -> Response {
    if is_own_site(&app, &gate, request.headers()) {
        next.run(request).await
    } else {
        (
            StatusCode::FORBIDDEN,
            "longhaul refuses a foreign Host or Origin on its own routes\n",
        )
            .into_response()
    }
}

fn is_own_site(app: &App, gate: &Gate, headers: &HeaderMap) -> bool {
    let text = |name| {
        headers
            .get(name)
            .map(|value: &HeaderValue| value.to_str().unwrap_or_default())
    };
    let host = text(header::HOST).unwrap_or_default();
    let is_address = |name: &str| name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    // Behind tokens any name will do, since a page that rebinds its own has no token.
    let is_ours = |name: &str| {
        gate.requires_token()
            || is_loopback(name)
            || !app.config.listen.ip().is_loopback() && is_address(name)
    };
    let is_own_host = host
        .parse::<Authority>()
        .is_ok_and(|authority| is_ours(authority.host()));
    let is_same_origin = |origin: &str| {
        origin
            .split_once("://")
            .is_some_and(|(_, origin)| origin == host)
    };
    is_own_host && text(header::ORIGIN).is_none_or(is_same_origin)
}

#[derive(Serialize)]
struct Liveness {
    status: &'static str,
    version: &'static str,
    pid: u32,
    problems: Vec<String>,
    /// The problems as one text.
    alarm: Option<String>,
    /// Reports cannot be read now, so one that is on screen may be out of date.
    store_away: bool,
    faults: u64,
}

/// Always 200: a degraded proxy still forwards, and restarting it would lose the edits that only its memory has.
async fn health(State(app): State<Arc<App>>) -> Json<Liveness> {
    let problems = app.health.problems();
    let status = if problems.is_empty() {
        "ok"
    } else {
        "degraded"
    };
    Json(Liveness {
        status,
        version: env!("CARGO_PKG_VERSION"),
        pid: std::process::id(),
        problems,
        alarm: app.health.alarm(),
        store_away: app.health.has(Part::Store) || app.health.has(Part::Lookups),
        faults: app.health.faults(),
    })
}

/// 503 while the store cannot be used, since other replicas may have edits that this one does not know.
async fn ready(State(app): State<Arc<App>>) -> (StatusCode, &'static str) {
    if app.health.has(Part::Store) {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "the store cannot be used\n",
        )
    } else {
        (StatusCode::OK, "ready\n")
    }
}

#[derive(Deserialize)]
struct SetClock {
    now: Seconds,
}

#[derive(Serialize)]
struct NextTimer {
    next: Option<Seconds>,
}

async fn set_clock(State(app): State<Arc<App>>, body: bytes::Bytes) -> Response {
    let Clock::Manual(time) = &app.clock else {
        return (
            StatusCode::NOT_FOUND,
            "the clock can be set only under --clock manual\n",
        )
            .into_response();
    };
    match serde_json::from_slice(&body) {
        Ok(SetClock { now }) => *time.lock() = now,
        Err(error) => {
            let message = format!("expected {{\"now\": unix_seconds}}: {error}\n");
            return (StatusCode::BAD_REQUEST, message).into_response();
        }
    }
    let next = background::finish_due(&app).await;
    Json(NextTimer { next }).into_response()
}
