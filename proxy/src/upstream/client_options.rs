//! The proxy and TLS options of one HTTP client, and what to change when its calls fail.

use longhaul_config::ConnectionSettings;
use longhaul_harnesses::launch::network::{CLIENT_CERTIFICATE, CLIENT_KEY};
use reqwest::{ClientBuilder, NoProxy, Proxy};

use super::named_value::NamedValue;
use super::tls_files::TlsFiles;

/// hyper's name for a new connection that closed before the request was written. It drops the reason.
const CLOSED_BEFORE_REQUEST: &str = "(Canceled)";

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
        let is_certificate_alert = is_about(&[
            "CertificateRequired",
            "BadCertificate",
            "UnknownCA",
            "HandshakeFailure",
        ]);
        let may_have_lost_alert = self.tls.is_some() && is_about(&[CLOSED_BEFORE_REQUEST]);
        if is_certificate_alert || may_have_lost_alert {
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

/// TLS 1.3 refuses a client certificate only after the connection seems made. The refusal then races the request,
/// and shows either as the server's alert or as a closed connection.
pub(super) fn is_refused_after_connecting(cause: &str) -> bool {
    cause.contains("received fatal alert") || cause.contains(CLOSED_BEFORE_REQUEST)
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

#[cfg(test)]
mod tests {
    use super::*;

    const ALERT: &str = "error sending request: client error (SendRequest): connection error: \
                         received fatal alert: CertificateRequired";
    const LOST_ALERT: &str = "error sending request: client error (Canceled): \
                              operation was canceled: connection was not ready";

    fn options(tls: Option<TlsFiles>) -> ClientOptions {
        ClientOptions {
            proxy: None,
            no_proxy: String::new(),
            tls,
        }
    }

    #[test]
    fn a_refused_client_certificate_gets_the_same_advice_whether_or_not_the_alert_arrives() {
        let over_tls = options(Some(TlsFiles::new(&[], None, None)));
        for cause in [ALERT, LOST_ALERT] {
            assert!(is_refused_after_connecting(cause), "{cause}");
            let remedy = over_tls.remedy("corp", cause);
            assert!(
                remedy.contains("upstreams.corp.client_certificate"),
                "{remedy}"
            );
        }
    }

    #[test]
    fn a_closed_connection_without_tls_is_not_blamed_on_a_certificate() {
        let remedy = options(None).remedy("corp", LOST_ALERT);
        assert!(remedy.starts_with("Check its URL"), "{remedy}");
    }
}
