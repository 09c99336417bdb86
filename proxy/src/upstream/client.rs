//! The HTTP client for providers.

use std::error::Error;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderName, Method, header};
use longhaul_config::Limits;
use moka::sync::Cache;
use reqwest::{Body, Response, Url};

use crate::upstream::failure::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// A connection that fails this soon, with no answer, was closed before any model began to work.
const STALE_WITHIN: Duration = Duration::from_millis(500);

const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "expect",
];

/// Makes rustls usable. Call it before building any HTTP client.
pub fn install_crypto() {
    // ring needs no CMake, builds in seconds on small boards, and links statically.
    #[expect(deprecated)]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

pub struct Client {
    silence: Duration,
    /// The upstreams to which a connection may have been kept.
    answered: Cache<String, ()>,
    /// By whether the host is loopback and whether it uses TLS. Each is built on first use: reading roots takes time.
    clients: [[OnceLock<Result<reqwest::Client, String>>; 2]; 2],
}

impl Client {
    pub fn new(limits: &Limits) -> Client {
        install_crypto();
        Client {
            silence: Duration::from_secs(limits.silence_seconds),
            answered: Cache::new(1024),
            clients: Default::default(),
        }
    }

    pub async fn send(
        &self,
        upstream: &str,
        method: Method,
        url: Url,
        headers: HeaderMap,
        body: Body,
    ) -> Result<Response, Failure> {
        self.send_noting_resend(upstream, method, url, headers, body, || ()).await
    }

    /// `on_resend` hears of a try that was lost with a kept connection, just before the next.
    pub async fn send_noting_resend(
        &self,
        upstream: &str,
        method: Method,
        url: Url,
        headers: HeaderMap,
        body: Body,
        on_resend: impl FnOnce(),
    ) -> Result<Response, Failure> {
        let unreachable = |cause, was_sent| Failure::Unreachable { upstream: upstream.to_owned(), cause, was_sent };
        let client = self.client_for(&url).as_ref().map_err(|cause| unreachable(cause.clone(), false))?;
        let mut request = reqwest::Request::new(method, url);
        (*request.headers_mut(), *request.body_mut()) = (headers, Some(body));
        let (copy, start) =
            (self.answered.contains_key(upstream).then(|| request.try_clone()).flatten(), Instant::now());
        let mut outcome = client.execute(request).await;
        // A server may close a kept connection just as we use it again, as llama.cpp does after every stream.
        let was_stale = outcome.as_ref().is_err_and(|error| !error.is_connect() && start.elapsed() < STALE_WITHIN);
        match copy {
            Some(copy) if was_stale => {
                on_resend();
                outcome = client.execute(copy).await;
            }
            None if outcome.is_ok() => self.answered.insert(upstream.to_owned(), ()),
            _ => {}
        }
        outcome.map_err(|error| {
            let was_sent = !error.is_connect();
            unreachable(cause(error), was_sent)
        })
    }

    fn client_for(&self, url: &Url) -> &Result<reqwest::Client, String> {
        let (is_loopback, is_tls) = (is_loopback(url.host_str().unwrap_or_default()), url.scheme() == "https");
        self.clients[usize::from(is_loopback)][usize::from(is_tls)].get_or_init(|| {
            // A redirect would take the key and the body to a host that nobody configured.
            let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
            let builder = builder.connect_timeout(CONNECT_TIMEOUT).read_timeout(self.silence);
            let builder = if is_loopback { builder.no_proxy() } else { builder };
            if is_tls { builder } else { builder.tls_certs_only([]) }.build().map_err(cause)
        })
    }
}

pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// An error with all its causes, and without the URL, whose query may hold a key.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// The headers that are meant for the other end, not for this connection or for us.
pub fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed = listed.flat_map(|names| names.split(',')).filter_map(|name| HeaderName::try_from(name.trim()).ok());
    let ours =
        headers.keys().filter(|name| HOP_BY_HOP.contains(&name.as_str()) || name.as_str().starts_with("x-longhaul-"));
    for name in listed.chain(ours.cloned()).chain([header::HOST]).collect::<Vec<_>>() {
        headers.remove(name);
    }
    headers
}

/// Adds a value to Anthropic's list of betas, and loses none of the caller's.
pub fn add_beta(headers: &mut HeaderMap, beta: &str) {
    let given = headers.get_all("anthropic-beta").iter().filter_map(|value| value.to_str().ok());
    let mut betas: Vec<&str> = given.flat_map(|list| list.split(',')).map(str::trim).collect();
    if !betas.contains(&beta) {
        betas.push(beta);
        if let Ok(list) = betas.join(",").try_into() {
            headers.insert("anthropic-beta", list);
        }
    }
}
