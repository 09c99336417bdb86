//! Serving over TLS.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use longhaul_config::TlsSettings;
use longhaul_trust::crypto;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// The first byte of every TLS connection.
const HANDSHAKE: u8 = 0x16;

/// Wraps connections in TLS, if the settings name a certificate.
#[derive(Clone)]
pub struct Acceptor(Option<TlsAcceptor>);

impl Acceptor {
    pub fn new(settings: &TlsSettings) -> anyhow::Result<Acceptor> {
        let (chain, key) = match (&settings.certificate, &settings.key) {
            (None, None) => return Ok(Acceptor(None)),
            (Some(chain), Some(key)) => (chain, key),
            _ => bail!("set both tls.certificate and tls.key, or neither"),
        };
        let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
        let certificates = certificates
            .with_context(|| format!("cannot read tls.certificate {}", chain.display()))?;
        let key = PrivateKeyDer::from_pem_file(key)
            .with_context(|| format!("cannot read tls.key {}", key.display()))?;
        let builder = ServerConfig::builder_with_provider(crypto().into());
        let config = builder
            .with_safe_default_protocol_versions()?
            .with_no_client_auth();
        let config = config
            .with_single_cert(certificates, key)
            .context("tls.certificate and tls.key are not a pair")?;
        Ok(Acceptor(Some(Arc::new(config).into())))
    }

    pub fn scheme(&self) -> &'static str {
        if self.0.is_some() { "https" } else { "http" }
    }

    /// This machine may still speak plain HTTP, so that `longhaul status` and `run` need no certificate for loopback.
    pub async fn accept(
        &self,
        stream: TcpStream,
        is_local: bool,
    ) -> Option<Either<TcpStream, Box<TlsStream<TcpStream>>>> {
        let Some(acceptor) = &self.0 else {
            return Some(Either::Left(stream));
        };
        let handshake = async {
            let mut first = [0];
            stream.peek(&mut first).await.ok()?;
            if is_local && first != [HANDSHAKE] {
                return Some(Either::Left(stream));
            }
            let stream = acceptor.accept(stream).await.ok()?;
            Some(Either::Right(Box::new(stream)))
        };
        // Boxed, so that connections without TLS do not carry its buffers.
        tokio::time::timeout(HANDSHAKE_LIMIT, Box::pin(handshake))
            .await
            .ok()?
    }
}
