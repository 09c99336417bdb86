//! The places where a caller can put a token.

use http::uri::Authority;
use http::{HeaderMap, Request, Uri, header};
use longhaul_store::{TOKEN_PREFIX, TokenHash};

use crate::server::is_own_path;

const HEADER: &str = "x-longhaul-token";
/// A token here stands in for the key of an upstream that needs none, or comes from a scraper.
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];

/// Removes every token that the caller has put in the request, and returns the first.
pub(super) fn take<B>(request: &mut Request<B>) -> Option<TokenHash> {
    let in_path = take_from_path(request.uri_mut());
    let in_header = request.headers_mut().remove(HEADER);
    let in_header = in_header.map(|value| TokenHash::of(value.to_str().unwrap_or_default()));
    let mut as_key = None;
    for name in KEY_HEADERS {
        let taken = take_key(request.headers_mut(), name);
        as_key = as_key.or(taken);
    }
    in_header.or(in_path).or(as_key)
}

/// A token belongs first in the path, but must not be forwarded from anywhere else in it either.
fn take_from_path(uri: &mut Uri) -> Option<TokenHash> {
    if !uri.path().contains(TOKEN_PREFIX) {
        return None;
    }
    let is_long_hex =
        |rest: &str| rest.len() >= 32 && rest.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_token = |part: &&str| part.strip_prefix(TOKEN_PREFIX).is_some_and(is_long_hex);
    let (tokens, rest): (Vec<&str>, Vec<&str>) = uri.path().split('/').skip(1).partition(is_token);
    let token = TokenHash::of(tokens.first()?);
    let query = uri
        .query()
        .map(|query| format!("?{query}"))
        .unwrap_or_default();
    *uri = format!("/{}{query}", rest.join("/"))
        .parse()
        .unwrap_or_default();
    Some(token)
}

fn take_key(headers: &mut HeaderMap, name: &str) -> Option<TokenHash> {
    let value = headers.get(name)?.to_str().ok()?;
    let key = value.rsplit(' ').next()?;
    if !key.starts_with(TOKEN_PREFIX) {
        return None;
    }
    let token = TokenHash::of(key);
    headers.remove(name);
    Some(token)
}

/// The token in the login cookie, which counts only on our own routes.
pub(super) fn cookie<B>(request: &Request<B>) -> Option<TokenHash> {
    if !is_own_path(request.uri().path()) {
        return None;
    }
    let headers = request.headers();
    let mut cookies = headers
        .get_all(header::COOKIE)
        .iter()
        .flat_map(|line| line.to_str().unwrap_or_default().split(';'));
    let start = cookie_name(headers) + "=";
    cookies
        .find_map(|cookie| cookie.trim().strip_prefix(&start))
        .map(TokenHash::of)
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
