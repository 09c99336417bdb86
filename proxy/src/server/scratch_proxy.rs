//! The real proxy inside a command, on a scratch store and a clock of its own, for made-up conversations.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, ensure};
use http::{HeaderMap, HeaderName, Method};
use longhaul_config::{Config, TlsSettings, TokenRule};
use longhaul_providers::Seconds;
use longhaul_reports::cost::{Bill, Cost};
use longhaul_store::reports::{Grouping, Period};
use longhaul_store::{Call, Purpose, Tenant};
use longhaul_strategies::words::opening;
use tempfile::TempDir;
use tokio::task::JoinHandle;

use crate::host::blocking;
use crate::host::clock::Clock;
use crate::server::listener;
use crate::server::user_ledger::UserLedger;
use crate::traffic::app::App;
use crate::traffic::background;
use crate::upstream::egress::Egress;
use crate::upstream::route::Destination;
use crate::upstream::transport;

/// Any free port. On the usual one, an agent could take this for the user's proxy.
pub const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// More than one request and the upkeep around it ever make.
const MAX_CALLS: u32 = 100;

pub struct ScratchProxy {
    app: Arc<App>,
    pub url: String,
    server: JoinHandle<anyhow::Result<()>>,
    pub folder: TempDir,
    user_ledger: Option<UserLedger>,
}

pub struct AnsweredCall {
    pub body: bytes::Bytes,
    /// Its row in the ledger.
    pub call: Call,
}

impl ScratchProxy {
    /// Takes the upstreams, models and policy from `config`, and nothing that reaches the user's data.
    pub async fn start(
        mut config: Config,
        listen: SocketAddr,
        now: Seconds,
    ) -> anyhow::Result<ScratchProxy> {
        let folder = tempfile::Builder::new()
            .prefix("longhaul-")
            .tempdir()
            .context("cannot make a scratch folder")?;
        config.data_dir = folder.path().to_owned();
        config.spill_dir = None;
        config.store = None;
        config.listen = listen;
        config.tls = TlsSettings::default();
        // The scratch store has no token, and other accounts must still not read what a quiz sends.
        if config.access.tokens == TokenRule::Required {
            config.access.tokens = TokenRule::Auto;
        }
        config.budget = Config::default().budget;
        config.observe = false;
        config.holdout.share = 0.0;
        let app = App::open(config, Clock::Manual(now.into()))?;
        let listener = listener::bind(&app).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let server = tokio::spawn(listener::serve(app.clone(), listener));
        Ok(ScratchProxy {
            server,
            app,
            url,
            folder,
            user_ledger: None,
        })
    }

    /// For calls to a real provider: the user's ledger gets them, and the user's daily budget stops them.
    pub async fn start_paid(config: Config) -> anyhow::Result<ScratchProxy> {
        let now = Clock::System.now();
        let user_ledger = blocking(|| UserLedger::open(&config))?;
        blocking(|| user_ledger.check_budget(now))?;
        let mut proxy = ScratchProxy::start(config, ANY_PORT, now).await?;
        proxy.user_ledger = Some(user_ledger);
        Ok(proxy)
    }

    /// Moves the clock, and does the work that is due by then. Returns the time of the next timer.
    pub async fn set_clock(&self, now: Seconds) -> Option<Seconds> {
        if let Clock::Manual(time) = &self.app.clock {
            *time.lock() = now;
        }
        background::finish_due(&self.app).await
    }

    /// Sends a request as a harness would. Any status but success is an error.
    pub async fn send(&self, request: longhaul_sim::SimRequest) -> anyhow::Result<AnsweredCall> {
        let Some(user_ledger) = &self.user_ledger else {
            return self.exchange(request).await;
        };
        blocking(|| user_ledger.check_budget(Clock::System.now()))?;
        let answered = self.exchange(request).await;
        background::finish_due(&self.app).await;
        self.ask(|tenant| {
            let calls = tenant.newest_calls(None, MAX_CALLS)?;
            user_ledger.record(calls.into_iter().map(|(call, _)| call))
        })?;
        answered
    }

    async fn exchange(&self, request: longhaul_sim::SimRequest) -> anyhow::Result<AnsweredCall> {
        ensure!(!self.server.is_finished(), "interrupted");
        let mut headers = HeaderMap::new();
        for (name, value) in request.headers {
            let value = value
                .try_into()
                .with_context(|| format!("the {name} header has an invalid character"))?;
            headers.insert(HeaderName::try_from(name)?, value);
        }
        let url = format!("{}{}", self.url, request.path).parse()?;
        let to = Destination::new("longhaul", url, Egress::default(), &self.app.config);
        let response = self
            .app
            .client
            .send(&to, Method::POST, headers, request.body.into())
            .await?;
        let status = response.status();
        let body = response
            .bytes()
            .await
            .map_err(|error| anyhow::Error::msg(transport::cause(error)))?;
        ensure!(
            status.is_success(),
            "status {status}: {}",
            opening(&String::from_utf8_lossy(&body), 400)
        );
        background::finish_due(&self.app).await;
        let calls = self.ask(|tenant| Ok(tenant.newest_calls(None, 8)?))?;
        let call = calls
            .into_iter()
            .map(|(call, _)| call)
            .rfind(|call| matches!(call.purpose, Purpose::Step | Purpose::Side));
        Ok(AnsweredCall {
            body,
            call: call.context("the call is not in the ledger")?,
        })
    }

    /// Reads the store, or gives an order through it.
    pub fn ask<T>(&self, question: impl FnOnce(&Tenant) -> anyhow::Result<T>) -> anyhow::Result<T> {
        blocking(|| question(&self.app.storage.tenant(&self.app.config.tenant)?))
    }

    /// What `longhaul compact` does for the conversation of `call`.
    pub fn order_compaction(&self, call: &Call) -> anyhow::Result<()> {
        let id = call
            .conversation
            .context("the conversation was not recognised")?;
        self.ask(|tenant| {
            tenant.update_controls(id, |controls| controls.compact = true)?;
            Ok(())
        })
    }

    pub fn bill(&self) -> anyhow::Result<Bill> {
        let cost = self.ask(|tenant| Ok(Cost::of(tenant, Grouping::Model, Period::ALL)?))?;
        Ok(if cost.subscription.calls > 0 {
            cost.subscription
        } else {
            cost.spend
        })
    }

    /// Serves until a signal comes.
    pub async fn linger(self) -> anyhow::Result<()> {
        self.server.await?
    }
}
