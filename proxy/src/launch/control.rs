//! How commands talk to the proxy on this machine.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use longhaul_config::{Config, FILE_VARIABLE, Setting};
use reqwest::{Client, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::report::RunReport;
use crate::upstream::runs::{Run, Runs};
use crate::upstream::transport::install_crypto;

pub const SECRET_HEADER: &str = "x-longhaul-secret";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
const LENDING_PERIOD: Duration = Duration::from_secs(1);

#[derive(Debug, Deserialize)]
pub struct HealthReport {
    pub version: String,
    pub pid: u32,
    pub problems: Vec<String>,
}

/// What a proxy tells a command that knows its secret.
#[derive(Serialize, Deserialize)]
pub struct ProcessInfo {
    pub data_dir: PathBuf,
    pub spill_folder: PathBuf,
    /// Each setting in force, with credentials masked.
    pub settings: BTreeMap<String, String>,
    /// These start another proxy with the same settings.
    pub variables: BTreeMap<String, String>,
    /// The harnesses that are using it.
    pub agents: Vec<String>,
}

impl ProcessInfo {
    pub fn of(config: &Config, runs: &Runs) -> ProcessInfo {
        let settings = config
            .settings()
            .into_iter()
            .map(|entry| (entry.name(), entry.shown()))
            .collect();
        ProcessInfo {
            data_dir: config.data_dir.clone(),
            spill_folder: config.spill_folder(),
            settings,
            variables: variables(config),
            agents: runs.live().into_iter().map(|run| run.harness).collect(),
        }
    }
}

/// The variables under which another process, in any folder, has the settings of `config`.
pub fn variables(config: &Config) -> BTreeMap<String, String> {
    let file = config
        .file
        .as_ref()
        .map(|path| (FILE_VARIABLE.to_owned(), path.display().to_string()));
    config
        .settings()
        .into_iter()
        .filter_map(Setting::as_variable)
        .chain(file)
        .collect()
}

/// The answer to a wrong secret. Only the folder's owner can read the right one.
#[derive(Serialize, Deserialize)]
pub struct WrongSecret {
    pub secret_file: PathBuf,
}

/// Where to connect to a proxy that listens on `listen`.
pub fn address(mut listen: SocketAddr) -> SocketAddr {
    if listen.ip().is_unspecified() {
        listen.set_ip(if listen.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    listen
}

pub fn origin(listen: SocketAddr) -> String {
    format!("http://{}", address(listen))
}

/// A plain HTTP client that uses no proxy and follows no redirect.
fn local_client() -> reqwest::Result<Client> {
    install_crypto();
    Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_certs_only([])
        .pool_max_idle_per_host(0)
        .timeout(Duration::from_secs(20))
        .build()
}

/// A running proxy.
pub struct Control {
    client: Client,
    pub origin: String,
    pub health: HealthReport,
    pub secret_file: PathBuf,
}

impl Control {
    /// `None` when nothing listens at the configured address; an error when something else does.
    pub async fn find(config: &Config) -> anyhow::Result<Option<Control>> {
        let listen = config.listen;
        ensure!(
            listen.port() != 0,
            "`listen` needs a fixed port, so that commands and agents can find the proxy"
        );
        let client = local_client()?;
        let origin = origin(listen);
        let request = client.get(format!("{origin}/_longhaul/health"));
        let health = match request.send().await {
            Err(error) if error.is_connect() => return Ok(None),
            Err(error) => Err(error),
            Ok(reply) => reply.json().await,
        };
        let health = health.ok().with_context(|| {
            format!("a program that does not answer as longhaul is using {listen}; stop it, or choose another address with --listen")
        })?;
        Ok(Some(Control {
            client,
            origin,
            health,
            secret_file: Runs::new(&config.data_dir).secret_file(),
        }))
    }

    /// Call this before the others: it finds the secret of a proxy that was started with another data folder.
    pub async fn process(&mut self) -> anyhow::Result<ProcessInfo> {
        let mut reply = self.send("process", &()).await?;
        if reply.status() == StatusCode::UNAUTHORIZED {
            let named = reply.json::<WrongSecret>().await?.secret_file;
            ensure!(
                named.file_name() == self.secret_file.file_name(),
                "the proxy at {} names no secret",
                self.origin
            );
            self.secret_file = named;
            reply = self.send("process", &()).await?;
        }
        self.read(reply).await
    }

    pub async fn register(&self, run: &Run) -> anyhow::Result<()> {
        self.call("runs", run).await
    }

    /// Keeps a run's secrets with the proxy, which loses them when it restarts. Never returns.
    pub async fn keep_lending<T>(&self, run: &Run) -> T {
        while run.egress != run.egress.without_secrets() {
            tokio::time::sleep(LENDING_PERIOD).await;
            let _ = self
                .send(&format!("runs/{}/lend", run.id), &run.egress)
                .await;
        }
        std::future::pending().await
    }

    pub async fn end(&self, run: &Run) -> anyhow::Result<RunReport> {
        self.call(&format!("runs/{}/end", run.id), &()).await
    }

    /// A link that logs one browser in to the dashboard.
    pub async fn login_link(&self) -> anyhow::Result<String> {
        let path: String = self.call("process/login-link", &()).await?;
        Ok(format!("{}{path}", self.origin))
    }

    /// Asks rather than signals, since the process id may be that of another container or machine.
    pub async fn stop(&self) -> anyhow::Result<()> {
        self.call("process/stop", &()).await
    }

    /// Has it look at a conversation's orders now. Says whether it still holds that conversation's last request.
    pub async fn wake(
        &self,
        tenant: &str,
        conversation: longhaul_store::ConversationId,
    ) -> Option<bool> {
        self.call("process/wake", &(tenant, conversation))
            .await
            .ok()
    }

    async fn call<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> anyhow::Result<T> {
        let reply = self.send(path, body).await?;
        self.read(reply).await
    }

    async fn send(&self, path: &str, body: &impl Serialize) -> anyhow::Result<Response> {
        let secret = std::fs::read_to_string(&self.secret_file).unwrap_or_default();
        let request = self
            .client
            .post(format!("{}/_longhaul/{path}", self.origin))
            .header(SECRET_HEADER, secret);
        request
            .json(body)
            .send()
            .await
            .ok()
            .with_context(|| format!("the proxy at {} does not answer", self.origin))
    }

    async fn read<T: DeserializeOwned>(&self, reply: Response) -> anyhow::Result<T> {
        let origin = &self.origin;
        match reply.status() {
            StatusCode::OK => reply
                .json()
                .await
                .with_context(|| format!("the proxy at {origin} is of another version")),
            StatusCode::NOT_FOUND if reply.content_length() == Some(0) => {
                bail!("the proxy at {origin} is of another version; `longhaul restart` replaces it")
            }
            StatusCode::UNAUTHORIZED => bail!(
                "the proxy at {origin} belongs to another user or container, since {} cannot be read; \
                 start your own with --listen",
                self.secret_file.display()
            ),
            status => bail!(
                "the proxy at {origin} answered {status}: {}",
                reply.text().await?.escape_debug()
            ),
        }
    }
}
