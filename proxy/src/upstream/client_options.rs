//! The proxy and TLS options of one HTTP client, and what to change when its calls fail.

use longhaul_config::ConnectionSettings;
use longhaul_harnesses::launch::network::{CLIENT_CERTIFICATE, CLIENT_KEY};
use reqwest::{ClientBuilder, NoProxy, Proxy};

use super::named_value::NamedValue;
use super::tls_files::TlsFiles;

/// All that an HTTP client is built from, so calls with equal options can share one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ClientOptions {
    pub(super) proxy: Option<NamedValue>,
    pub(super) no_proxy: String,
    pub(super) tls: Option<TlsFiles>,
}

impl ClientOptions {
    pub fn configure(&self, builder: ClientBuilder) -> Result<ClientBuilder, String> {
        let builder = match &self.proxy {
            Some(url) => {
                let proxy = parse_proxy(url)?;
                builder.proxy(proxy.no_proxy(NoProxy::from_string(&self.no_proxy)))
            }
            None => builder.no_proxy(),
        };
        let Some(tls) = &self.tls else {
            return Ok(builder.tls_certs_only([]));
        };
        for problem in tls.problems() {
            tracing::warn!("{problem}");
        }
        let config = tls.config().map_err(|error| error.to_string())?;
        Ok(builder.tls_backend_preconfigured(config))
    }

    /// The setting to change after a call to `upstream` failed with this cause.
    pub fn remedy(&self, upstream: &str, cause: &str) -> String {
        let advice = self.advice(upstream, cause);
        let mut sentences: Vec<String> = self.tls.iter().flat_map(TlsFiles::problems).collect();
        sentences.push(advice);
        sentences.join(". ")
    }

    fn advice(&self, upstream: &str, cause: &str) -> String {
        let key = |key| format!("upstreams.{upstream}.{key}");
        let is_about = |words: &[&str]| words.iter().any(|word| cause.contains(word));
        if is_about(&[
            "CertificateRequired",
            "BadCertificate",
            "UnknownCA",
            "HandshakeFailure",
        ]) {
            format!(
                "It may want a client certificate: check {CLIENT_CERTIFICATE} and {CLIENT_KEY}, or {} and its client_key",
                key("client_certificate")
            )
        } else if is_about(&["NotValidForName", "not valid for name"]) {
            "Its certificate is for another host: use a name that it lists in the URL, or have it made again with \
             this host in its subjectAltName"
                .to_owned()
        } else if is_about(&[
            "Expired",
            "certificate expired",
            "NotValidYet",
            "not valid yet",
        ]) {
            "Have its certificate renewed, or correct this machine's clock".to_owned()
        } else if is_about(&["ApplicationVerificationFailure"]) {
            "It showed the named certificate, but did not prove that it has the key. An RSA key needs 2048 bits"
                .to_owned()
        } else if is_about(&["certificate"]) {
            self.how_to_trust(&key("ca_file"))
        } else if let Some(NamedValue { name, .. }) = &self.proxy {
            format!(
                "Check the proxy in {name}, or exempt this host in NO_PROXY or {}",
                key("no_proxy")
            )
        } else {
            format!(
                "Check its URL; if this network needs a proxy, set HTTPS_PROXY or {}",
                key("proxy")
            )
        }
    }

    fn how_to_trust(&self, setting: &str) -> String {
        let files = self
            .tls
            .as_ref()
            .map(TlsFiles::usable_authorities)
            .unwrap_or_default();
        let wanted = "its own certificate, or that of the CA that signed it,";
        if files.is_empty() {
            return format!(
                "To trust it, put {wanted} in a file, and name that in NODE_EXTRA_CA_CERTS or {setting}"
            );
        }
        let files = Vec::from_iter(files).join(" or ");
        format!(
            "No certificate in {files} vouches for it. To trust it, add {wanted} there or to a file in {setting}"
        )
    }
}

pub(super) fn parse_proxy(NamedValue { name, value }: &NamedValue) -> Result<Proxy, String> {
    // reqwest would pass over a scheme that it does not know, and go direct.
    let scheme = value
        .split_once("://")
        .map_or("http".into(), |(scheme, _)| scheme.to_lowercase());
    match Proxy::all(value) {
        Ok(proxy) if ConnectionSettings::PROXY_SCHEMES.contains(&&*scheme) => Ok(proxy),
        _ => Err(format!("{name} is not the URL of an HTTP or SOCKS proxy")),
    }
}
