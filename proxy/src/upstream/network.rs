//! How calls leave a company's network: through which proxy, trusting which authorities, showing which certificate.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;
use std::{fmt, fs};

use longhaul_config::ConnectionSettings;
use longhaul_harnesses::launch::network::{
    AUTHORITIES, CLIENT_CERTIFICATE, CLIENT_KEY, HTTP_PROXY, HTTPS_PROXY, NO_PROXY,
    SYSTEM_AUTHORITIES,
};
use reqwest::{ClientBuilder, NoProxy, Proxy, Url};
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::{Deserialize, Serialize};

use super::trust::{Trust, crypto};

/// A value, and the variable or setting that gave it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Given {
    name: String,
    /// A proxy's URL may hold a password.
    value: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    https_proxy: Option<Given>,
    http_proxy: Option<Given>,
    no_proxy: Vec<String>,
    /// A proxy that is named for one upstream is used even if that is on this machine.
    proxies_loopback: bool,
    authorities: Vec<Given>,
    client_certificate: Option<Given>,
    client_key: Option<Given>,
}

impl Network {
    pub fn of_process() -> Network {
        Network::of_variables(|name| std::env::var(name).ok(), Path::new(""))
    }

    /// A relative path starts from `folder`.
    pub fn of_variables(variable: impl Fn(&str) -> Option<String>, folder: &Path) -> Network {
        let text = |name: &str| {
            let value = variable(name)?.trim().to_owned();
            (!value.is_empty()).then(|| Given {
                name: name.to_owned(),
                value,
            })
        };
        let file = |name| {
            text(name).map(|it| Given {
                value: folder.join(it.value).display().to_string(),
                ..it
            })
        };
        Network {
            https_proxy: HTTPS_PROXY.into_iter().find_map(text),
            http_proxy: HTTP_PROXY.into_iter().find_map(text),
            no_proxy: NO_PROXY
                .into_iter()
                .find_map(text)
                .map(|list| hosts(&list.value))
                .unwrap_or_default(),
            proxies_loopback: false,
            authorities: AUTHORITIES
                .into_iter()
                .chain([SYSTEM_AUTHORITIES])
                .filter_map(file)
                .collect(),
            client_certificate: file(CLIENT_CERTIFICATE),
            client_key: file(CLIENT_KEY),
        }
    }

    pub fn of_settings(upstream: &str, settings: &ConnectionSettings) -> Network {
        let given = |key, value: String| Given {
            name: format!("upstreams.{upstream}.{key}"),
            value,
        };
        let file = |key, path: Option<&Path>| Some(given(key, path?.display().to_string()));
        let proxy = settings.proxy.clone().map(|url| given("proxy", url));
        Network {
            proxies_loopback: proxy.is_some(),
            https_proxy: proxy.clone(),
            http_proxy: proxy,
            no_proxy: hosts(&settings.no_proxy.join(",")),
            authorities: file("ca_file", settings.ca_file.as_deref())
                .into_iter()
                .collect(),
            client_certificate: file("client_certificate", settings.client_certificate.as_deref()),
            client_key: file("client_key", settings.client_key.as_deref()),
        }
    }

    /// Node's clients send HTTPS through the HTTP proxy where no other is named.
    pub fn read_like_node(self) -> Network {
        Network {
            https_proxy: self.https_proxy.or(self.http_proxy.clone()),
            ..self
        }
    }

    /// Takes from `base` the proxies and the client certificate that this lacks, and trusts the authorities of both.
    pub fn over(mut self, base: Network) -> Network {
        if !self.has_proxy() {
            (self.https_proxy, self.http_proxy) = (base.https_proxy, base.http_proxy);
            self.proxies_loopback = base.proxies_loopback;
            self.no_proxy.extend(base.no_proxy);
        }
        if self.client_certificate.is_none() {
            (self.client_certificate, self.client_key) = (base.client_certificate, base.client_key);
        }
        self.authorities.extend(base.authorities);
        self
    }

    pub fn has_proxy(&self) -> bool {
        self.https_proxy.is_some() || self.http_proxy.is_some()
    }

    /// With no proxy at all if one of them has a password.
    pub fn without_secrets(&self) -> Network {
        let has_password = self
            .https_proxy
            .iter()
            .chain(&self.http_proxy)
            .any(|proxy| proxy.value.contains('@'));
        if has_password {
            Network {
                https_proxy: None,
                http_proxy: None,
                ..self.clone()
            }
        } else {
            self.clone()
        }
    }

    /// Only what bears on calls to this URL.
    pub fn towards(&self, url: &Url) -> Way {
        let is_tls = url.scheme() == "https";
        let is_direct = is_loopback(url.host_str().unwrap_or_default()) && !self.proxies_loopback
            || self.no_proxy.iter().any(|entry| entry == "*");
        let port = format!(":{}", url.port_or_known_default().unwrap_or_default());
        let exempt: Vec<_> = self
            .no_proxy
            .iter()
            .map(|entry| entry.strip_suffix(&port).unwrap_or(entry))
            .collect();
        let proxy = if is_tls {
            &self.https_proxy
        } else {
            &self.http_proxy
        }
        .clone()
        .filter(|_| !is_direct);
        let uses_tls = is_tls
            || proxy
                .as_ref()
                .is_some_and(|proxy| proxy.value.starts_with("https:"));
        let tls = uses_tls.then(|| Tls {
            authorities: self.authorities.iter().map(Pem::new).collect(),
            identity: self
                .client_certificate
                .iter()
                .flat_map(|it| [it].into_iter().chain(&self.client_key))
                .map(Pem::new)
                .collect(),
        });
        Way {
            proxy,
            no_proxy: exempt.join(","),
            tls,
        }
    }

    /// What cannot be used as it is given. Calls go on without a file that is at fault, as the harnesses' own do.
    pub fn problems(&self) -> Vec<String> {
        let proxies = self
            .https_proxy
            .iter()
            .chain(&self.http_proxy)
            .filter_map(|given| proxy(given).err());
        let identity = self
            .client_certificate
            .iter()
            .flat_map(|it| [it].into_iter().chain(&self.client_key));
        let tls = Tls {
            authorities: self.authorities.iter().map(Pem::new).collect(),
            identity: identity.map(Pem::new).collect(),
        };
        let mut problems: Vec<_> = proxies.chain(tls.problems()).collect();
        problems.dedup();
        problems
    }
}

/// All that an HTTP client is built from, so calls with equal ways can share one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Way {
    proxy: Option<Given>,
    no_proxy: String,
    tls: Option<Tls>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Tls {
    authorities: Vec<Pem>,
    /// The certificate, and the key if that is in another file.
    identity: Vec<Pem>,
}

struct Identity {
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
}

/// A file that has been renewed is another file.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Pem(Given, Option<SystemTime>);

impl Way {
    pub fn configure(&self, builder: ClientBuilder) -> Result<ClientBuilder, String> {
        let builder = match &self.proxy {
            Some(given) => {
                builder.proxy(proxy(given)?.no_proxy(NoProxy::from_string(&self.no_proxy)))
            }
            None => builder.no_proxy(),
        };
        let Some(tls) = &self.tls else {
            return Ok(builder.tls_certs_only([]));
        };
        tls.problems()
            .for_each(|problem| tracing::warn!("{problem}"));
        Ok(builder.tls_backend_preconfigured(tls.config().map_err(|error| error.to_string())?))
    }

    /// The setting to change after a call to `upstream` failed with this cause.
    pub fn remedy(&self, upstream: &str, cause: &str) -> String {
        let key = |key| format!("upstreams.{upstream}.{key}");
        let is_about = |words: &[&str]| words.iter().any(|word| cause.contains(word));
        let advice = match &self.proxy {
            _ if is_about(&["CertificateRequired", "BadCertificate", "UnknownCA", "HandshakeFailure"]) => format!(
                "It may want a client certificate: check {CLIENT_CERTIFICATE} and {CLIENT_KEY}, or {} and its client_key",
                key("client_certificate")
            ),
            _ if is_about(&["NotValidForName", "not valid for name"]) => {
                "Its certificate is for another host: use a name that it lists in the URL, or have it made again with \
                 this host in its subjectAltName"
                    .to_owned()
            }
            _ if is_about(&["Expired", "certificate expired", "NotValidYet", "not valid yet"]) => {
                "Have its certificate renewed, or correct this machine's clock".to_owned()
            }
            _ if is_about(&["ApplicationVerificationFailure"]) => {
                "It showed the named certificate, but did not prove that it has the key. An RSA key needs 2048 bits"
                    .to_owned()
            }
            _ if is_about(&["certificate"]) => self.how_to_trust(&key("ca_file")),
            Some(Given { name, .. }) => {
                format!("Check the proxy in {name}, or exempt this host in NO_PROXY or {}", key("no_proxy"))
            }
            None => format!("Check its URL; if this network needs a proxy, set HTTPS_PROXY or {}", key("proxy")),
        };
        self.tls
            .iter()
            .flat_map(Tls::problems)
            .chain([advice])
            .collect::<Vec<_>>()
            .join(". ")
    }

    fn how_to_trust(&self, setting: &str) -> String {
        let files = self
            .tls
            .iter()
            .flat_map(|tls| &tls.authorities)
            .filter(|file| file.certificates().is_ok());
        let files: BTreeSet<&str> = files.map(|Pem(file, _)| &*file.value).collect();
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

impl Tls {
    fn config(&self) -> Result<ClientConfig, rustls::Error> {
        let crypto = Arc::new(crypto());
        let named = self
            .authorities
            .iter()
            .flat_map(Pem::certificates)
            .flatten()
            .collect();
        let trust = Trust::new(named, crypto.clone());
        let builder =
            ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions()?;
        let builder = builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(trust));
        let mut config = match self.identity() {
            Ok(Some(Identity { chain, key })) => builder.with_client_auth_cert(chain, key)?,
            _ => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(config)
    }

    fn problems(&self) -> impl Iterator<Item = String> {
        self.authorities
            .iter()
            .filter_map(|file| file.certificates().err())
            .chain(self.identity().err())
    }

    fn identity(&self) -> Result<Option<Identity>, String> {
        let Some(Pem(key, _)) = self.identity.last() else {
            return Ok(None);
        };
        let pem = self
            .identity
            .iter()
            .map(Pem::read)
            .collect::<Result<Vec<_>, _>>()?
            .join("\n");
        let lack = match pem.contains("ENCRYPTED") {
            true => {
                "an encrypted key, which longhaul cannot read; give it a copy made with `openssl pkey`"
            }
            false => "no private key in PEM form to go with a certificate",
        };
        match (
            certificates_in(&pem),
            PrivateKeyDer::from_pem_slice(pem.as_bytes()),
        ) {
            (Some(chain), Ok(key)) => Ok(Some(Identity { chain, key })),
            _ => Err(key.fault(&format!("has {lack}"))),
        }
    }
}

impl Pem {
    fn new(file: &Given) -> Pem {
        Pem(
            file.clone(),
            fs::metadata(&file.value)
                .and_then(|file| file.modified())
                .ok(),
        )
    }

    fn read(&self) -> Result<String, String> {
        let bytes = fs::read(&self.0.value)
            .map_err(|error| self.0.fault(&format!("cannot be read: {error}")))?;
        Ok(String::from_utf8_lossy(&bytes).replace('\u{feff}', ""))
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        certificates_in(&self.read()?).ok_or_else(|| self.0.fault("has no certificate in PEM form"))
    }
}

impl Given {
    fn fault(&self, what: &str) -> String {
        format!("{} names {}, which {what}", self.name, self.value)
    }
}

impl fmt::Debug for Given {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}

fn certificates_in(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<_, _>>()
        .ok()?;
    (!found.is_empty()).then_some(found)
}

fn proxy(Given { name, value }: &Given) -> Result<Proxy, String> {
    // reqwest would pass over a scheme that it does not know, and go direct.
    let scheme = value
        .split_once("://")
        .map_or("http".into(), |(scheme, _)| scheme.to_lowercase());
    let proxy = Proxy::all(value)
        .ok()
        .filter(|_| ConnectionSettings::PROXY_SCHEMES.contains(&&*scheme));
    proxy.ok_or_else(|| format!("{name} is not the URL of an HTTP or SOCKS proxy"))
}

/// Programs differ on the separator, and on how to spell a domain's hosts.
fn hosts(list: &str) -> Vec<String> {
    let entries = list.split([',', ' ']).filter(|entry| !entry.is_empty());
    entries
        .map(|entry| entry.strip_prefix("*.").unwrap_or(entry).to_lowercase())
        .collect()
}

pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}
