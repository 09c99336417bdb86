//! A company's network on loopback: a gateway with a private CA, and a proxy that leads to it and nowhere else.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use longhaul_sim::SimServer;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

/// Only the company's proxy knows this name.
const GATEWAY_NAME: &str = "gateway.corp.test";
/// For a harness that must take the gateway for its vendor. The proxy leads this name to the gateway too.
const VENDOR_NAME: &str = "api.anthropic.com";

pub struct Company {
    folder: TempDir,
    gateway: SocketAddr,
    /// It speaks both CONNECT and SOCKS5.
    pub proxy: SocketAddr,
    tunnels: Arc<Mutex<Vec<String>>>,
    _runtime: Runtime,
}

impl Company {
    /// The gateway passes calls on to `provider`.
    pub fn start(provider: &SimServer, wants_client_certificate: bool) -> Company {
        let folder = TempDir::new().unwrap();
        let tls = issue_certificates(&folder, wants_client_certificate);
        Company {
            folder,
            ..Company::with_tls(provider, tls)
        }
    }

    /// With no CA, and so no files.
    pub fn with_tls(provider: &SimServer, tls: ServerConfig) -> Company {
        let tls = TlsAcceptor::from(Arc::new(tls));
        let provider: SocketAddr = provider
            .url()
            .trim_start_matches("http://")
            .parse()
            .unwrap();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let gateway = listen(&runtime, move |client| {
            let accepted = tls.accept(client).into_fallible();
            async move {
                match accepted.await {
                    Ok(mut client) => {
                        copy_bidirectional(&mut client, &mut TcpStream::connect(provider).await?)
                            .await
                            .map(drop)
                    }
                    // Closing with bytes unread would reset the connection, and the client might miss the alert.
                    Err((_, mut client)) => client.read_to_end(&mut Vec::new()).await.map(drop),
                }
            }
        });
        let tunnels = Arc::<Mutex<Vec<String>>>::default();
        let log = tunnels.clone();
        let proxy = listen(&runtime, move |client| tunnel(client, gateway, log.clone()));
        Company {
            folder: TempDir::new().unwrap(),
            gateway,
            proxy,
            tunnels,
            _runtime: runtime,
        }
    }

    /// The gateway's URL for those who go through the proxy.
    pub fn url_by_name(&self) -> String {
        format!("https://{GATEWAY_NAME}:{}", self.gateway.port())
    }

    pub fn url_by_address(&self) -> String {
        format!("https://{}", self.gateway)
    }

    /// `ca.pem`, `client.pem` or `client.key`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// What each client said to open its tunnel to the gateway.
    pub fn tunnels(&self) -> Vec<String> {
        self.tunnels.lock().unwrap().clone()
    }
}

fn issue_certificates(folder: &TempDir, wants_client_certificate: bool) -> ServerConfig {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(DnType::CommonName, "Company CA");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let issue = |names: &[&str]| {
        let names = names.iter().map(|name| name.to_string());
        let key = KeyPair::generate().unwrap();
        (
            CertificateParams::new(names.collect::<Vec<_>>())
                .unwrap()
                .signed_by(&key, &authority)
                .unwrap(),
            key,
        )
    };
    let (server, server_key) = issue(&[GATEWAY_NAME, VENDOR_NAME, "127.0.0.1"]);
    let (client, client_key) = issue(&["laptop"]);
    for (name, pem) in [
        ("ca.pem", authority.pem()),
        ("client.pem", client.pem()),
        ("client.key", client_key.serialize_pem()),
    ] {
        std::fs::write(folder.path().join(name), pem).unwrap();
    }

    #[expect(deprecated)]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(authority.der().clone()).unwrap();
    let clients = match wants_client_certificate {
        true => WebPkiClientVerifier::builder_with_provider(roots.into(), crypto.clone())
            .build()
            .unwrap(),
        false => WebPkiClientVerifier::no_client_auth(),
    };
    let config = ServerConfig::builder_with_provider(crypto)
        .with_safe_default_protocol_versions()
        .unwrap();
    let key = PrivateKeyDer::try_from(server_key.serialize_der()).unwrap();
    config
        .with_client_cert_verifier(clients)
        .with_single_cert(vec![server.der().clone()], key)
        .unwrap()
}

fn listen<F: Future<Output: Send> + Send + 'static>(
    runtime: &Runtime,
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> SocketAddr {
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(serve(client));
        }
    });
    address
}

async fn tunnel(
    mut client: TcpStream,
    gateway: SocketAddr,
    log: Arc<Mutex<Vec<String>>>,
) -> io::Result<()> {
    const SOCKS: u8 = 5;
    let mut opening = vec![client.read_u8().await?];
    let accepted: &[u8] = if opening == [SOCKS] {
        read_counted(&mut client).await?;
        client.write_all(&[SOCKS, 0]).await?;
        client.read_u32().await?;
        opening = [b"SOCKS ".to_vec(), read_counted(&mut client).await?].concat();
        client.read_u16().await?;
        &[SOCKS, 0, 0, 1, 0, 0, 0, 0, 0, 0]
    } else {
        while !opening.ends_with(b"\r\n\r\n") {
            opening.push(client.read_u8().await?);
        }
        b"HTTP/1.1 200 OK\r\n\r\n"
    };
    let opening = String::from_utf8_lossy(&opening).into_owned();
    let target = opening.split_whitespace().nth(1).unwrap_or_default();
    if ![GATEWAY_NAME, VENDOR_NAME]
        .iter()
        .any(|name| target.starts_with(name))
        && target != gateway.to_string()
    {
        return client
            .write_all(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")
            .await;
    }
    log.lock().unwrap().push(opening);
    client.write_all(accepted).await?;
    copy_bidirectional(&mut client, &mut TcpStream::connect(gateway).await?)
        .await
        .map(drop)
}

async fn read_counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}
