//! The dashboard: static files, built into the binary, that draw what `/_longhaul/api/` answers.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use http::{StatusCode, header};

use crate::traffic::app::App;

/// Nothing inline and nothing from elsewhere. Trusted types make the browser refuse any string as HTML.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("web/", $name)))),*] };
}

const ASSETS: &[(&str, &str)] = files! {
    "address.js" "api.js" "bill.js" "breaks.js" "budget.js" "call.js" "chart.js" "checkpoints.js" "conversation.js"
    "conversations.js" "cost.js" "days.js" "dom.js" "effect.js" "folds.js" "frame.js" "main.js" "memory.js"
    "notices.js" "overview.js" "parts.js" "place.js" "plot.js" "prompts.js" "quota.js" "words.js"
    "base.css" "charts.css" "parts.css" "icon.svg"
};

pub fn router() -> Router<Arc<App>> {
    Router::new()
        .route("/_longhaul", get(async || Redirect::to("/_longhaul/")))
        .route("/_longhaul/", get(index))
        .route("/_longhaul/assets/{name}", get(asset))
}

pub fn serves(path: &str) -> bool {
    matches!(path, "/_longhaul" | "/_longhaul/") || path.starts_with("/_longhaul/assets/")
}

/// The page names what is wrong even to a reader that runs no script.
async fn index(State(app): State<Arc<App>>) -> Response {
    let problems = app
        .health
        .alarm()
        .unwrap_or_default()
        .replace('&', "&amp;")
        .replace('<', "&lt;");
    let html = include_str!("web/index.html").replace("{problems}", &problems);
    file("text/html; charset=utf-8", html)
}

async fn asset(Path(name): Path<String>) -> Response {
    let Some(&(_, text)) = ASSETS.iter().find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    match name.rsplit('.').next() {
        Some("js") => file("text/javascript; charset=utf-8", text),
        Some("css") => file("text/css; charset=utf-8", text),
        _ => file("image/svg+xml", text),
    }
}

fn file(content_type: &'static str, text: impl IntoResponse) -> Response {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, text).into_response()
}
