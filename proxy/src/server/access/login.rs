//! The dashboard's login. The cookie holds the token itself, so any replica can check it, and revoking it logs out.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Form, Router};
use http::{HeaderMap, StatusCode, header};
use longhaul_store::TokenHash;
use serde::Deserialize;

use super::{Denial, Gate, Rank};
use crate::traffic::app::App;

pub const PATH: &str = "/_longhaul/login";
pub const LOGOUT_PATH: &str = "/_longhaul/logout";
pub(super) const COOKIE: &str = "longhaul_token";
const COOKIE_RULES: &str = "Path=/_longhaul; HttpOnly; SameSite=Strict";
const LOGIN_SECONDS: u32 = 30 * 86_400;

pub fn router() -> Router<Arc<App>> {
    Router::new().route(PATH, get(async || page(StatusCode::OK, "")).post(log_in)).route(LOGOUT_PATH, post(log_out))
}

/// `problem` is our own text, never the caller's.
fn page(status: StatusCode, problem: &str) -> Response {
    let policy = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'";
    let html = include_str!("login.html").replace("{problem}", problem);
    (status, [(header::CONTENT_SECURITY_POLICY, policy)], Html(html)).into_response()
}

#[derive(Deserialize)]
struct Login {
    token: String,
}

async fn log_in(
    State(app): State<Arc<App>>,
    Extension(gate): Extension<Arc<Gate>>,
    headers: HeaderMap,
    Form(Login { token }): Form<Login>,
) -> Response {
    let token = token.trim();
    let identity = gate.identify(&app, TokenHash::of(token));
    if let Err(denial) = identity.and_then(|who| if who.rank < Rank::Admin { Err(Denial::NotAdmin) } else { Ok(()) }) {
        return page(denial.status(), &format!("{denial}."));
    }
    // The origin tells of TLS also where a load balancer ends it.
    let is_secure = headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let secure = if is_secure { "; Secure" } else { "" };
    let cookie = format!("{COOKIE}={token}; Max-Age={LOGIN_SECONDS}; {COOKIE_RULES}{secure}");
    ([(header::SET_COOKIE, cookie)], Redirect::to("/_longhaul/")).into_response()
}

async fn log_out() -> Response {
    ([(header::SET_COOKIE, format!("{COOKIE}=; Max-Age=0; {COOKIE_RULES}"))], Redirect::to(PATH)).into_response()
}
