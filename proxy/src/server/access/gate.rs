//! Admits a request or refuses it, by its token, its path and where it comes from.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::response::{IntoResponse, Redirect, Response};
use http::{Request, StatusCode, header};
use longhaul_config::{Config, TokenRule};
use longhaul_store::{StoreError, Token, TokenHash, TokenRole};
use moka::sync::Cache;

use super::links::{LOGIN_PATH, LOGOUT_PATH, LoginLinks};
use super::peer::Peer;
use super::token;
use crate::host::blocking;
use crate::server::{dashboard, is_own_path};
use crate::traffic::app::App;
use crate::upstream::route;

/// How long a token is trusted before the store is asked again, and so how long a revoked one still works.
const RECHECK: Duration = Duration::from_secs(2);

/// An admitted caller. The handlers of our own routes find it among the request's extensions.
#[derive(Clone)]
pub struct Identity {
    pub tenant: String,
    pub level: AccessLevel,
    pub has_token: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AccessLevel {
    Anyone,
    Agent,
    Admin,
    /// An admin of the proxy's own tenant, who may see figures that span tenants.
    Operator,
}

impl AccessLevel {
    fn needed_for(path: &str) -> AccessLevel {
        match path {
            "/_longhaul/health" | "/_longhaul/ready" | LOGIN_PATH | LOGOUT_PATH => {
                AccessLevel::Anyone
            }
            // These check a secret of their own.
            _ if path.starts_with("/_longhaul/runs") || path.starts_with("/_longhaul/process") => {
                AccessLevel::Anyone
            }
            "/metrics" | "/_longhaul/clock" | "/_longhaul/api/tenants" => AccessLevel::Operator,
            _ if is_own_path(path) => AccessLevel::Admin,
            _ => AccessLevel::Agent,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Denial {
    #[error(
        "longhaul needs a token, in the x-longhaul-token header or as the first part of the base URL's path"
    )]
    NoToken,
    #[error(
        "longhaul shows this only to the account that runs it; `longhaul dashboard` gives a link that logs in"
    )]
    NotOwner,
    #[error("this link has been used or has expired; `longhaul dashboard` gives another")]
    BadLink,
    #[error("longhaul does not know this token, or it has been revoked")]
    BadToken,
    #[error("longhaul allows this only to an admin's token")]
    NotAdmin,
    #[error("longhaul allows this only to an admin's token of the proxy's own tenant")]
    NotOperator,
    #[error("longhaul cannot check this token while its store is away; try again shortly")]
    Unchecked,
}

impl Denial {
    pub(super) fn status(&self) -> StatusCode {
        match self {
            Denial::NoToken | Denial::NotOwner | Denial::BadLink | Denial::BadToken => {
                StatusCode::UNAUTHORIZED
            }
            Denial::NotAdmin | Denial::NotOperator => StatusCode::FORBIDDEN,
            Denial::Unchecked => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// A browser is sent to log in. Anyone else gets an error in the shape that they expect.
    pub fn respond<B>(&self, request: &Request<B>) -> Response {
        let path = request.uri().path();
        let status = self.status();
        let wants_html = request
            .headers()
            .get(header::ACCEPT)
            .and_then(|accepted| accepted.to_str().ok())
            .is_some_and(|accepted| accepted.contains("text/html"));
        if is_own_path(path) && status == StatusCode::UNAUTHORIZED && wants_html {
            return Redirect::to(LOGIN_PATH).into_response();
        }
        let message = self.to_string();
        let body = if is_own_path(path) {
            serde_json::json!({ "error": message }).to_string()
        } else {
            let api = route::error_shape(path, request.headers());
            longhaul_providers::compose::error_body(api, status.as_u16(), "access", &message)
        };
        (status, [(header::CONTENT_TYPE, "application/json")], body).into_response()
    }
}

pub struct Gate {
    /// `Auto` only on loopback. It then asks other accounts for a token on the routes that show conversations.
    rule: TokenRule,
    pub links: LoginLinks,
    /// Valid tokens, and when the store last said so. They stay valid while it is away.
    checked: Cache<TokenHash, (Arc<Token>, Instant)>,
}

impl Gate {
    pub fn new(config: &Config) -> Gate {
        let rule = match config.access.tokens {
            TokenRule::Auto if !config.listen.ip().is_loopback() => TokenRule::Required,
            rule => rule,
        };
        Gate {
            rule,
            links: LoginLinks::default(),
            checked: Cache::new(100_000),
        }
    }

    /// Whether every caller needs a token, for model calls too.
    pub fn requires_token(&self) -> bool {
        self.rule == TokenRule::Required
    }

    /// Takes any token out of the request, so that it is neither logged nor forwarded.
    pub fn admit<B>(
        &self,
        app: &App,
        peer: &Peer,
        request: &mut Request<B>,
    ) -> Result<Identity, Denial> {
        let token = token::take(request);
        let cookie = token::cookie(request);
        let path = request.uri().path();
        let needed = AccessLevel::needed_for(path);
        let without_token = |level| Identity {
            tenant: app.config.tenant.clone(),
            level,
            has_token: false,
        };
        if needed == AccessLevel::Anyone {
            return Ok(without_token(AccessLevel::Anyone));
        }
        let identified = token.or(cookie).map(|token| self.identify(app, token));
        let identity = match identified {
            // The dashboard's own files hold no data, and they tell the reader of the outage.
            Some(Err(Denial::Unchecked)) if dashboard::serves(path) => {
                return Ok(without_token(AccessLevel::Anyone));
            }
            // A cookie outlives its token, and a browser sends it to every port of a host.
            Some(Err(Denial::BadToken)) if token.is_none() && !self.requires_token() => {
                without_token(self.level_without_token(app, peer, path)?)
            }
            Some(identity) => identity?,
            None => without_token(self.level_without_token(app, peer, path)?),
        };
        if identity.level < needed {
            return Err(if needed == AccessLevel::Operator {
                Denial::NotOperator
            } else {
                Denial::NotAdmin
            });
        }
        Ok(identity)
    }

    pub(super) fn level_without_token(
        &self,
        app: &App,
        peer: &Peer,
        path: &str,
    ) -> Result<AccessLevel, Denial> {
        match self.rule {
            TokenRule::Off => Ok(AccessLevel::Operator),
            TokenRule::Auto if !is_own_path(path) => Ok(AccessLevel::Agent),
            TokenRule::Auto if path == "/metrics" || peer.is_owner() => Ok(AccessLevel::Operator),
            TokenRule::Auto => Err(Denial::NotOwner),
            TokenRule::Required if is_local_run(app, peer.address, path) => Ok(AccessLevel::Agent),
            TokenRule::Required => Err(Denial::NoToken),
        }
    }

    pub(super) fn identify(&self, app: &App, hash: TokenHash) -> Result<Identity, Denial> {
        let token = match self.checked.get(&hash) {
            Some((token, at)) if at.elapsed() < RECHECK => token,
            earlier => self.check(app, hash, earlier.map(|(token, _)| token))?,
        };
        let level = match token.role {
            TokenRole::Agent => AccessLevel::Agent,
            TokenRole::Admin if token.tenant == app.config.tenant => AccessLevel::Operator,
            TokenRole::Admin => AccessLevel::Admin,
        };
        Ok(Identity {
            tenant: token.tenant.clone(),
            level,
            has_token: true,
        })
    }

    fn check(
        &self,
        app: &App,
        hash: TokenHash,
        earlier: Option<Arc<Token>>,
    ) -> Result<Arc<Token>, Denial> {
        let stored = blocking(|| app.storage.store().ok_or(StoreError::Busy)?.token(hash));
        let token = match stored {
            Ok(Some(token)) if token.revoked_at.is_none() => Arc::new(token),
            Ok(_) => {
                self.checked.invalidate(&hash);
                return Err(Denial::BadToken);
            }
            Err(_) => earlier.ok_or(Denial::Unchecked)?,
        };
        self.checked.insert(hash, (token.clone(), Instant::now()));
        Ok(token)
    }

    /// Tells the operator at the start if no one can get in, or everyone can.
    pub fn announce(&self, app: &App) {
        let has_none = |tokens: Vec<Token>| tokens.iter().all(|token| token.revoked_at.is_some());
        let lacks_tokens = || {
            app.storage
                .store()
                .is_some_and(|store| store.tokens().is_ok_and(has_none))
        };
        if self.requires_token() && lacks_tokens() {
            tracing::warn!(
                "every call needs a token, and there is none yet; make one with `longhaul token create`"
            );
        } else if !self.requires_token() && !app.config.listen.ip().is_loopback() {
            tracing::warn!(
                "access.tokens is off, so anyone who reaches this address can read every conversation"
            );
        }
    }
}

pub fn is_local(app: &App, peer: SocketAddr) -> bool {
    let address = peer.ip().to_canonical();
    address.is_loopback() || address == app.config.listen.ip()
}

/// `longhaul run` has registered this id with the secret in the data folder, which stands in for a token.
fn is_local_run(app: &App, peer: SocketAddr, path: &str) -> bool {
    if !is_local(app, peer) {
        return false;
    }
    let id = path
        .strip_prefix("/_run/")
        .and_then(|rest| rest.split('/').next());
    id.and_then(|id| app.runs.get(id))
        .is_some_and(|run| !run.is_over())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listening_beyond_loopback_needs_tokens_unless_they_are_turned_off() {
        for (settings, expected) in [
            ("", false),
            ("listen = '[::1]:1'", false),
            ("listen = '0.0.0.0:1'", true),
            ("listen = '[::]:1'", true),
            ("listen = '0.0.0.0:1'\naccess.tokens = 'off'", false),
        ] {
            assert_eq!(
                Gate::new(&Config::from_toml(settings).unwrap()).requires_token(),
                expected,
                "{settings}"
            );
        }
    }
}
