//! A blocking HTTP client that changes nothing: no redirects, no decompression, no outer proxy.

use std::sync::LazyLock;

use bytes::Bytes;
use longhaul_sim::{SimReply, SimRequest};
use tokio::runtime::Runtime;

use crate::PATIENCE;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .expect("a runtime starts")
});

static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    #[expect(
        deprecated,
        reason = "reqwest needs some provider, though the tests speak no TLS"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none());
    builder
        .tls_certs_only([])
        .pool_max_idle_per_host(0)
        .timeout(PATIENCE)
        .build()
        .expect("a client builds")
});

/// A reply whose body has not been read. Dropping it hangs up.
pub struct Stream(reqwest::Response);

impl Stream {
    pub fn next_chunk(&mut self) -> reqwest::Result<Option<Bytes>> {
        RUNTIME.block_on(self.0.chunk())
    }

    /// The status, the headers and the rest of the body.
    pub fn finish(mut self) -> reqwest::Result<SimReply> {
        let headers = self.0.headers().iter();
        let headers = headers
            .map(|(name, value)| (name.to_string(), value.to_str().unwrap_or_default().into()))
            .collect();
        let chunks =
            std::iter::from_fn(|| self.next_chunk().transpose()).collect::<Result<_, _>>()?;
        Ok(SimReply {
            status: self.0.status().as_u16(),
            headers,
            chunks,
        })
    }
}

/// Sends a request and returns once the reply's headers are in.
pub fn open(origin: &str, request: &SimRequest) -> reqwest::Result<Stream> {
    let method = request.method.parse().expect("a valid method");
    let builder = CLIENT
        .request(method, format!("{origin}{}", request.path))
        .body(request.body.clone());
    let builder = request
        .headers
        .iter()
        .fold(builder, |builder, (name, value)| {
            builder.header(name, value)
        });
    RUNTIME.block_on(async { builder.send().await }).map(Stream)
}

pub fn send(origin: &str, request: &SimRequest) -> reqwest::Result<SimReply> {
    open(origin, request)?.finish()
}
