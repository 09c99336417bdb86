//! The harness's end of a benchmark.

use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::Bytes;
use longhaul_sim::{SimApi, SimClient, SimRequest};
use reqwest::RequestBuilder;

use crate::events::Events;

/// Keeps its connections open, and talks to one origin.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    origin: String,
    api: SimApi,
    /// Gives the path and the headers of a model call.
    template: SimRequest,
}

impl Client {
    pub fn new(origin: &str, api: SimApi) -> Result<Client> {
        #[expect(
            deprecated,
            reason = "reqwest needs some provider, though the benchmarks speak no TLS"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        Ok(Client {
            http: reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .build()?,
            origin: origin.to_owned(),
            api,
            template: SimClient::new(api).request(),
        })
    }

    pub fn post(&self, path: &str, body: Bytes) -> RequestBuilder {
        self.http.post(format!("{}{path}", self.origin)).body(body)
    }

    pub async fn get(&self, path: &str) -> Result<serde_json::Value> {
        let response = self
            .http
            .get(format!("{}{path}", self.origin))
            .send()
            .await?;
        Ok(response.error_for_status()?.json().await?)
    }

    pub fn model_call(&self, body: Bytes) -> RequestBuilder {
        let mut request = self.post(&self.template.path, body);
        for (name, value) in &self.template.headers {
            request = request.header(name, value);
        }
        request
    }

    /// The milliseconds until the whole reply has come.
    pub async fn time(&self, body: Bytes) -> Result<f64> {
        let start = Instant::now();
        let response = self.model_call(body).send().await?;
        let status = response.status();
        let reply = response.text().await?;
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        let is_complete = reply.contains(Events::last_word(self.api));
        ensure!(
            is_complete,
            "{} answered {status}: {reply:.300}",
            self.origin
        );
        Ok(milliseconds)
    }
}
