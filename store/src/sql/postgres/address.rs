//! A `postgres://` URL, and the TLS that it asks for.

use std::net::IpAddr;
use std::{fmt, fs};

use longhaul_trust::{ServerVerifier, certificates_in};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::errors::describe;
use crate::{Result, StoreError};

/// Shown without the password.
pub(super) struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

fn invalid(problem: impl fmt::Display) -> StoreError {
    StoreError::Invalid(format!("the store's URL is not valid: {problem}"))
}

impl Address {
    /// TLS is the default beyond this machine, and the server's certificate is always checked.
    pub fn parse(url: &str) -> Result<Address> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let mut mode = None;
        let mut root = None;
        let mut others = Vec::new();
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", path)) => {
                    root = Some(percent_encoding::percent_decode_str(path).decode_utf8_lossy())
                }
                _ => others.push(option),
            }
        }
        let mut config: Config = format!("{base}?{}", others.join("&"))
            .parse()
            .map_err(|error| invalid(describe(&error)))?;
        config.ssl_mode(match mode {
            None if root.is_none() && config.get_hosts().iter().all(is_local) => SslMode::Disable,
            Some("disable") => SslMode::Disable,
            Some("prefer") => SslMode::Prefer,
            None | Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some(_) => {
                return Err(invalid(
                    "sslmode must be disable, prefer, require, verify-ca or verify-full",
                ));
            }
        });
        if config.get_application_name().is_none() {
            config.application_name("longhaul");
        }
        let verifier = match root.as_deref() {
            _ if config.get_ssl_mode() == SslMode::Disable => ServerVerifier::only(Vec::new()),
            None | Some("system") => ServerVerifier::with_system(Vec::new()),
            Some(path) => trusting_file(path)?,
        };
        let client = verifier.into_client().map_err(invalid)?;
        Ok(Address {
            config,
            tls: MakeRustlsConnect::new(client.with_no_client_auth()),
        })
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

fn trusting_file(path: &str) -> Result<ServerVerifier> {
    let pem =
        fs::read(path).map_err(|error| invalid(format_args!("sslrootcert {path}: {error}")))?;
    let named = certificates_in(&String::from_utf8_lossy(&pem)).ok_or_else(|| {
        invalid(format_args!(
            "sslrootcert {path} has no certificate in PEM form"
        ))
    })?;
    Ok(ServerVerifier::only(named))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let port = self.config.get_ports().first().unwrap_or(&5432);
        match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => write!(f, "PostgreSQL at {name}:{port}"),
            _ => write!(f, "PostgreSQL"),
        }
    }
}
