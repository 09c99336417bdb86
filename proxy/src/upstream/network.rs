//! How calls leave a company's network: through which proxy, trusting which authorities, showing which certificate.

use std::path::Path;

use longhaul_config::ConnectionSettings;
use longhaul_harnesses::launch::network::{
    AUTHORITIES, CLIENT_CERTIFICATE, CLIENT_KEY, HTTP_PROXY, HTTPS_PROXY, NO_PROXY,
    SYSTEM_AUTHORITIES,
};
use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::client_options::{ClientOptions, parse_proxy};
use super::named_value::NamedValue;
use super::tls_files::TlsFiles;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    https_proxy: Option<NamedValue>,
    http_proxy: Option<NamedValue>,
    no_proxy: Vec<String>,
    /// A proxy that is named for one upstream is used even if that is on this machine.
    proxies_loopback: bool,
    authorities: Vec<NamedValue>,
    client_certificate: Option<NamedValue>,
    client_key: Option<NamedValue>,
}

impl Network {
    pub fn of_process() -> Network {
        Network::of_variables(|name| std::env::var(name).ok(), Path::new(""))
    }

    /// A relative path starts from `folder`.
    pub fn of_variables(variable: impl Fn(&str) -> Option<String>, folder: &Path) -> Network {
        let text = |name: &str| {
            let value = variable(name)?.trim().to_owned();
            (!value.is_empty()).then(|| NamedValue {
                name: name.to_owned(),
                value,
            })
        };
        let file = |name| {
            text(name).map(|it| NamedValue {
                value: folder.join(it.value).display().to_string(),
                ..it
            })
        };
        let no_proxy = NO_PROXY.into_iter().find_map(text);
        let authorities = AUTHORITIES.into_iter().chain([SYSTEM_AUTHORITIES]);
        Network {
            https_proxy: HTTPS_PROXY.into_iter().find_map(text),
            http_proxy: HTTP_PROXY.into_iter().find_map(text),
            no_proxy: no_proxy.map(|list| hosts(&list.value)).unwrap_or_default(),
            proxies_loopback: false,
            authorities: authorities.filter_map(file).collect(),
            client_certificate: file(CLIENT_CERTIFICATE),
            client_key: file(CLIENT_KEY),
        }
    }

    pub fn of_settings(upstream: &str, settings: &ConnectionSettings) -> Network {
        let named = |key, value: String| NamedValue {
            name: format!("upstreams.{upstream}.{key}"),
            value,
        };
        let file = |key, path: Option<&Path>| Some(named(key, path?.display().to_string()));
        let proxy = settings.proxy.clone().map(|url| named("proxy", url));
        let ca_file = file("ca_file", settings.ca_file.as_deref());
        Network {
            proxies_loopback: proxy.is_some(),
            https_proxy: proxy.clone(),
            http_proxy: proxy,
            no_proxy: hosts(&settings.no_proxy.join(",")),
            authorities: ca_file.into_iter().collect(),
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
            self.https_proxy = base.https_proxy;
            self.http_proxy = base.http_proxy;
            self.proxies_loopback = base.proxies_loopback;
            self.no_proxy.extend(base.no_proxy);
        }
        if self.client_certificate.is_none() {
            self.client_certificate = base.client_certificate;
            self.client_key = base.client_key;
        }
        self.authorities.extend(base.authorities);
        self
    }

    pub fn has_proxy(&self) -> bool {
        self.https_proxy.is_some() || self.http_proxy.is_some()
    }

    /// Leaves out both proxies if either has a password.
    pub fn without_secrets(&self) -> Network {
        let has_password = self.proxies().any(|proxy| proxy.value.contains('@'));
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

    /// The options of a client that calls this URL.
    pub fn towards(&self, url: &Url) -> ClientOptions {
        let is_tls = url.scheme() == "https";
        let is_direct = is_loopback(url.host_str().unwrap_or_default()) && !self.proxies_loopback
            || self.no_proxy.iter().any(|entry| entry == "*");
        let port = format!(":{}", url.port_or_known_default().unwrap_or_default());
        let exempt: Vec<_> = self
            .no_proxy
            .iter()
            .map(|entry| entry.strip_suffix(&port).unwrap_or(entry))
            .collect();
        let proxy = if is_direct {
            None
        } else if is_tls {
            self.https_proxy.clone()
        } else {
            self.http_proxy.clone()
        };
        let uses_tls = is_tls
            || proxy
                .as_ref()
                .is_some_and(|proxy| proxy.value.starts_with("https:"));
        let tls = uses_tls.then(|| self.tls_files());
        ClientOptions {
            proxy,
            no_proxy: exempt.join(","),
            tls,
        }
    }

    /// What cannot be used as it is given. Calls go on without a file that is at fault, as the harnesses' own do.
    pub fn problems(&self) -> Vec<String> {
        let proxies = self.proxies().filter_map(|proxy| parse_proxy(proxy).err());
        let tls = self.tls_files();
        let mut problems: Vec<_> = proxies.chain(tls.problems()).collect();
        problems.dedup();
        problems
    }

    fn proxies(&self) -> impl Iterator<Item = &NamedValue> {
        self.https_proxy.iter().chain(&self.http_proxy)
    }

    fn tls_files(&self) -> TlsFiles {
        TlsFiles::new(
            &self.authorities,
            self.client_certificate.as_ref(),
            self.client_key.as_ref(),
        )
    }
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
