//! The dashboard's login. The cookie holds the token itself, so any replica can check it, and revoking it logs out.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Form, Router};
use http::{HeaderMap, StatusCode, header};
use longhaul_store::{TokenHash, TokenRole};
use serde::Deserialize;

use super::gate::{AccessLevel, Denial, Gate};
use super::links::{LOGIN_PATH, LOGOUT_PATH};
use super::peer::Peer;
use super::token::cookie_name;
use crate::host::blocking;
use crate::traffic::app::App;

const COOKIE_RULES: &str = "Path=/_longhaul; HttpOnly; SameSite=Strict";
const LOGIN_SECONDS: u32 = 30 * 86_400;
const DASHBOARD: &str = "/_longhaul/";

pub fn router() -> Router<Arc<App>> {
    Router::new()
        .route(LOGIN_PATH, get(follow_link).post(log_in))
        .route(LOGOUT_PATH, post(log_out))
}

/// `problem` is our own text, never the caller's.
fn page(status: StatusCode, problem: &str) -> Response {
    let policy =
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'";
    let html = include_str!("login.html").replace("{problem}", problem);
    let headers = [(header::CONTENT_SECURITY_POLICY, policy)];
    (status, headers, Html(html)).into_response()
}

fn refusal(denial: Denial) -> Response {
    page(denial.status(), &format!("{denial}."))
}

#[derive(Deserialize)]
struct LinkQuery {
    code: Option<String>,
}

/// Trades a link's code for an admin's token. Without a code, shows the form.
async fn follow_link(
    State(app): State<Arc<App>>,
    Extension(gate): Extension<Arc<Gate>>,
    Extension(peer): Extension<Arc<Peer>>,
    headers: HeaderMap,
    Query(LinkQuery { code }): Query<LinkQuery>,
) -> Response {
    let Some(code) = code else {
        return page(StatusCode::OK, "");
    };
    let is_valid = gate.links.redeem(&code);
    // A browser sends its cookie to every port of a host, so one that needs none gets none.
    if gate.level_without_token(&app, &peer, DASHBOARD).is_ok() {
        return Redirect::to(DASHBOARD).into_response();
    }
    if !is_valid {
        return refusal(Denial::BadLink);
    }
    let tenant = &app.config.tenant;
    let now = app.clock.now();
    let token = blocking(|| {
        app.storage
            .store()?
            .create_token(tenant, TokenRole::Admin, "longhaul dashboard", now)
            .ok()
    });
    match token {
        Some(token) => start_session(&token, &headers),
        None => refusal(Denial::Unchecked),
    }
}

#[derive(Deserialize)]
struct LoginForm {
    token: String,
}

async fn log_in(
    State(app): State<Arc<App>>,
    Extension(gate): Extension<Arc<Gate>>,
    headers: HeaderMap,
    Form(LoginForm { token }): Form<LoginForm>,
) -> Response {
    let token = token.trim();
    match gate.identify(&app, TokenHash::of(token)) {
        Err(denial) => refusal(denial),
        Ok(who) if who.level < AccessLevel::Admin => refusal(Denial::NotAdmin),
        Ok(_) => start_session(token, &headers),
    }
}

fn start_session(token: &str, headers: &HeaderMap) -> Response {
    // The origin shows TLS even where a load balancer terminates it.
    let is_secure = headers
        .get(header::ORIGIN)
        .is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let secure = if is_secure { "; Secure" } else { "" };
    let cookie = format!(
        "{}={token}; Max-Age={LOGIN_SECONDS}; {COOKIE_RULES}{secure}",
        cookie_name(headers)
    );
    ([(header::SET_COOKIE, cookie)], Redirect::to(DASHBOARD)).into_response()
}

async fn log_out(headers: HeaderMap) -> Response {
    let cookie = format!("{}=; Max-Age=0; {COOKIE_RULES}", cookie_name(&headers));
    ([(header::SET_COOKIE, cookie)], Redirect::to(LOGIN_PATH)).into_response()
}
