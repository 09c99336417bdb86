//! How an upstream is reached.

use std::path::PathBuf;

use serde::Deserialize;

/// What is left out comes from the run's variables, and then from the proxy's own.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ConnectionSettings {
    /// May hold a password.
    pub proxy: Option<String>,
    pub no_proxy: Vec<String>,
    pub ca_file: Option<PathBuf>,
    pub client_certificate: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    pub aws: AwsSigning,
}

impl ConnectionSettings {
    pub const PROXY_SCHEMES: [&str; 6] =
        ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct AwsSigning {
    pub sign: bool,
    pub region: Option<String>,
    pub profile: Option<String>,
}
