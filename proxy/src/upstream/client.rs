//! Sends a call to its upstream.

use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderName, Method, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use longhaul_config::LimitSettings;
use moka::sync::Cache;
use reqwest::{Body, Request, Response};

use super::aws::Signer;
use super::client_options::is_refused_after_connecting;
use super::failure::Failure;
use super::route::Destination;
use super::transport::{Transport, cause};

/// More than Bedrock takes.
const MAX_SIGNED_BYTES: usize = 64 << 20;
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

pub struct UpstreamClient {
    transport: Transport,
    pub signer: Signer,
    /// The upstreams to which a connection may have been kept.
    answered: Cache<String, ()>,
}

impl UpstreamClient {
    pub fn new(limits: &LimitSettings) -> UpstreamClient {
        let transport = Transport::new(Duration::from_secs(limits.silence_seconds));
        UpstreamClient {
            signer: Signer::new(transport.clone()),
            transport,
            answered: Cache::new(1024),
        }
    }

    pub async fn send(
        &self,
        to: &Destination,
        method: Method,
        headers: HeaderMap,
        body: Body,
    ) -> Result<Response, Failure> {
        self.send_noting_resend(to, method, headers, body, || ())
            .await
    }

    /// Calls `on_resend` just before it repeats a request that was lost with a kept connection.
    pub async fn send_noting_resend(
        &self,
        to: &Destination,
        method: Method,
        headers: HeaderMap,
        body: Body,
        on_resend: impl FnOnce(),
    ) -> Result<Response, Failure> {
        let upstream = &to.upstream;
        let options = to.egress.network.towards(&to.url);
        let unreachable = |cause, was_sent| Failure::Unreachable {
            upstream: upstream.clone(),
            cause,
            was_sent,
        };
        let client = self
            .transport
            .client(options.clone())
            .map_err(|cause| unreachable(cause, false))?;
        let mut request = Request::new(method, to.url.clone());
        *request.headers_mut() = headers;
        *request.body_mut() = Some(body);
        if to.is_signed {
            let unsigned = |error| {
                format!(
                    "the call could not be signed: {error:#}. {}",
                    to.signing_remedy()
                )
            };
            self.sign(&mut request, to)
                .await
                .map_err(|error| unreachable(unsigned(error), false))?;
        }
        let outcome = self.execute(&client, upstream, request, on_resend).await;
        let is_forbidden = outcome
            .as_ref()
            .is_ok_and(|reply| reply.status() == StatusCode::FORBIDDEN);
        if to.is_signed && is_forbidden {
            self.signer.forget(&to.egress.aws);
        }
        outcome.map_err(|error| {
            let is_connect = error.is_connect();
            let cause = cause(error);
            if is_connect || is_refused_after_connecting(&cause) {
                let remedy = options.remedy(upstream, &cause);
                unreachable(format!("{cause}. {remedy}"), false)
            } else {
                unreachable(cause, true)
            }
        })
    }

    /// Sends the request, and once more if a kept connection turns out to be closed.
    async fn execute(
        &self,
        client: &reqwest::Client,
        upstream: &str,
        request: Request,
        on_resend: impl FnOnce(),
    ) -> reqwest::Result<Response> {
        let copy = if self.answered.contains_key(upstream) {
            request.try_clone()
        } else {
            None
        };
        let start = Instant::now();
        let mut outcome = client.execute(request).await;
        // A server may close a kept connection just as we use it again, as llama.cpp does after every stream.
        let was_stale = outcome
            .as_ref()
            .is_err_and(|error| !error.is_connect() && start.elapsed() < STALE_WITHIN);
        match copy {
            Some(copy) if was_stale => {
                on_resend();
                outcome = client.execute(copy).await;
            }
            None if outcome.is_ok() => self.answered.insert(upstream.to_owned(), ()),
            _ => {}
        }
        outcome
    }

    async fn sign(&self, request: &mut Request, to: &Destination) -> anyhow::Result<()> {
        if let Some(stream) = request.body_mut().take_if(|body| body.as_bytes().is_none()) {
            let whole = Limited::new(stream, MAX_SIGNED_BYTES)
                .collect()
                .await
                .map_err(anyhow::Error::from_boxed)?;
            *request.body_mut() = Some(whole.to_bytes().into());
        }
        self.signer
            .sign(request, &to.egress.aws, &to.egress.network)
            .await
    }
}

/// The headers that are meant for the other end, not for this connection or for us.
pub fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    let listed = headers
        .get_all(header::CONNECTION)
        .iter()
        .filter_map(|value| value.to_str().ok());
    let listed = listed
        .flat_map(|names| names.split(','))
        .filter_map(|name| HeaderName::try_from(name.trim()).ok());
    let ours = headers.keys().filter(|name| {
        HOP_BY_HOP.contains(&name.as_str()) || name.as_str().starts_with("x-longhaul-")
    });
    let names: Vec<_> = listed.chain(ours.cloned()).chain([header::HOST]).collect();
    for name in names {
        headers.remove(name);
    }
    headers
}

/// Adds a value to Anthropic's list of betas, and loses none of the caller's.
pub fn add_beta(headers: &mut HeaderMap, beta: &str) {
    let given = headers
        .get_all("anthropic-beta")
        .iter()
        .filter_map(|value| value.to_str().ok());
    let mut betas: Vec<&str> = given
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .collect();
    if !betas.contains(&beta) {
        betas.push(beta);
        if let Ok(list) = betas.join(",").try_into() {
            headers.insert("anthropic-beta", list);
        }
    }
}
