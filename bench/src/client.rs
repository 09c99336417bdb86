//! The harness's end of a benchmark.

use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::Bytes;
use longhaul_sim::SimClient;
use reqwest::RequestBuilder;

/// Keeps its connections open, and talks to one origin.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    origin: String,
}

impl Client {
    pub fn new(origin: &str) -> Result<Client> {
        #[expect(
            deprecated,
            reason = "reqwest needs some provider, though the benchmarks speak no TLS"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()?;
        Ok(Client {
            http,
            origin: origin.to_owned(),
        })
    }

    pub fn post(&self, path: &str, body: Bytes) -> RequestBuilder {
        self.http.post(format!("{}{path}", self.origin)).body(body)
    }

    pub async fn get(&self, path: &str) -> Result<serde_json::Value> {
        let url = format!("{}{path}", self.origin);
        let response = self.http.get(url).send().await?;
        Ok(response.error_for_status()?.json().await?)
    }

    /// A request to the Messages API.
    pub fn message(&self, body: Bytes) -> RequestBuilder {
        self.post("/v1/messages", body)
            .header("content-type", "application/json")
            .header("anthropic-version", "2023-06-01")
            .header("x-api-key", SimClient::KEY)
    }

    /// The milliseconds until the whole reply has come.
    pub async fn time(&self, body: Bytes) -> Result<f64> {
        let start = Instant::now();
        let response = self.message(body).send().await?;
        let status = response.status();
        let reply = response.text().await?;
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        ensure!(
            reply.contains("message_stop"),
            "{} answered {status}: {reply:.300}",
            self.origin
        );
        Ok(milliseconds)
    }
}
