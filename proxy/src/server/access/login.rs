//! The dashboard's login. The cookie holds the token itself, so any replica can check it, and revoking it logs out.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, State};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Form, Router};
use http::uri::Authority;
use http::{HeaderMap, StatusCode, header};
use longhaul_store::{TokenHash, TokenRole};
use moka::sync::Cache;
use serde::Deserialize;

use super::{Denial, Gate, Peer, Rank};
use crate::host::blocking;
use crate::traffic::app::App;
use crate::upstream::runs::random_hex;

pub const PATH: &str = "/_longhaul/login";
pub const LOGOUT_PATH: &str = "/_longhaul/logout";
const COOKIE_RULES: &str = "Path=/_longhaul; HttpOnly; SameSite=Strict";
const LOGIN_SECONDS: u32 = 30 * 86_400;
const DASHBOARD: &str = "/_longhaul/";
pub const LINK_MINUTES: u64 = 10;

/// The codes of the links that `longhaul dashboard` has given out. Each works once, so none that is left in a
/// terminal or in a browser's history is worth anything.
pub struct Links(Cache<TokenHash, ()>);

impl Default for Links {
    fn default() -> Links {
        Links(
            Cache::builder()
                .time_to_live(Duration::from_secs(60 * LINK_MINUTES))
                .build(),
        )
    }
}

impl Links {
    /// Gives the path and query of a new link.
    pub fn issue(&self) -> io::Result<String> {
        let code = random_hex()?;
        self.0.insert(TokenHash::of(&code), ());
        Ok(format!("{PATH}?code={code}"))
    }

    fn redeem(&self, code: &str) -> bool {
        let hash = TokenHash::of(code);
        // `remove` alone would also give one that has expired.
        self.0.contains_key(&hash) && self.0.remove(&hash).is_some()
    }
}

/// A browser keeps one cookie of a name for all ports of a host, so each port has its own name.
pub(super) fn cookie_name(headers: &HeaderMap) -> String {
    let host = headers
        .get(header::HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let port = host
        .and_then(|host| host.port_u16())
        .map(|port| format!("_{port}"));
    format!("longhaul_token{}", port.unwrap_or_default())
}

pub fn router() -> Router<Arc<App>> {
    Router::new()
        .route(PATH, get(follow_link).post(log_in))
        .route(LOGOUT_PATH, post(log_out))
}

/// `problem` is our own text, never the caller's.
fn page(status: StatusCode, problem: &str) -> Response {
    let policy =
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'";
    let html = include_str!("login.html").replace("{problem}", problem);
    (
        status,
        [(header::CONTENT_SECURITY_POLICY, policy)],
        Html(html),
    )
        .into_response()
}

fn refusal(denial: Denial) -> Response {
    page(denial.status(), &format!("{denial}."))
}

#[derive(Deserialize)]
struct Link {
    code: Option<String>,
}

/// Trades a link's code for an admin's token. Without a code, shows the form.
async fn follow_link(
    State(app): State<Arc<App>>,
    Extension(gate): Extension<Arc<Gate>>,
    Extension(peer): Extension<Arc<Peer>>,
    headers: HeaderMap,
    Query(Link { code }): Query<Link>,
) -> Response {
    let Some(code) = code else {
        return page(StatusCode::OK, "");
    };
    let is_valid = gate.links.redeem(&code);
    // A browser sends its cookie to every port of a host, so one that needs none gets none.
    if gate.rank_without_token(&app, &peer, DASHBOARD).is_ok() {
        return Redirect::to(DASHBOARD).into_response();
    }
    if !is_valid {
        return refusal(Denial::BadLink);
    }
    let (tenant, now) = (&app.config.tenant, app.clock.now());
    let token = blocking(|| {
        app.storage
            .store()?
            .create_token(tenant, TokenRole::Admin, "longhaul dashboard", now)
            .ok()
    });
    token.map_or_else(
        || refusal(Denial::Unchecked),
        |token| welcome(&token, &headers),
    )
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
    if let Err(denial) = identity.and_then(|who| {
        if who.rank < Rank::Admin {
            Err(Denial::NotAdmin)
        } else {
            Ok(())
        }
    }) {
        return refusal(denial);
    }
    welcome(token, &headers)
}

fn welcome(token: &str, headers: &HeaderMap) -> Response {
    // The origin tells of TLS also where a load balancer ends it.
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
    ([(header::SET_COOKIE, cookie)], Redirect::to(PATH)).into_response()
}
