//! Starts the proxy again if it dies while an agent depends on it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use longhaul_config::Config;

use super::control::{Control, ProcessInfo};
use super::log::log_file;
use super::{Invocation, daemon};
use crate::upstream::egress::Egress;

const INTERVAL: Duration = Duration::from_millis(300);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

pub struct Supervisor {
    /// With the data folder of the proxy, which may not be the command's.
    config: Config,
    pid: u32,
    variables: BTreeMap<String, String>,
    restarts: u32,
    failure: Option<anyhow::Error>,
}

impl Supervisor {
    pub fn new(config: &Config, proxy: &Control, process: &ProcessInfo) -> Supervisor {
        let mut config = config.clone();
        config.data_dir = process.data_dir.clone();
        Supervisor {
            config,
            pid: proxy.health.pid,
            variables: process.variables.clone(),
            restarts: 0,
            failure: None,
        }
    }

    /// With the settings of the proxy, and not those of this command.
    pub fn invocation(&self) -> anyhow::Result<Invocation> {
        Invocation::new(&self.config, &self.variables)
    }

    /// Prints nothing, since the terminal is the harness's.
    pub async fn keep_up(&mut self) -> Infallible {
        loop {
            tokio::time::sleep(INTERVAL).await;
            match Control::find(&self.config).await {
                // Another command has replaced it, perhaps with other settings.
                Ok(Some(mut proxy)) if proxy.health.pid != self.pid => {
                    if let Ok(process) = proxy.process().await {
                        self.pid = proxy.health.pid;
                        self.failure = None;
                        self.config.data_dir = process.data_dir;
                        self.variables = process.variables;
                    }
                }
                Ok(None) if !daemon::was_stopped(&self.config) => self.restart().await,
                _ => {}
            }
        }
    }

    async fn restart(&mut self) {
        if self.failure.is_none() {
            self.restarts += 1;
        }
        // This run's network and account must not reach the other runs through the proxy's environment.
        let withheld = Vec::from_iter(Egress::variables());
        let started = daemon::start(&self.config, &self.variables, &withheld).await;
        self.failure = started.err();
        if self.failure.is_some() {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        }
    }

    /// What the user should hear once the harness has exited.
    pub fn exit_message(&self) -> Option<String> {
        let log = log_file(&self.config.data_dir);
        match (&self.failure, self.restarts) {
            (Some(failure), _) => Some(format!("the proxy died during this run, and {failure:#}")),
            (None, 0) => None,
            (None, _) => Some(format!(
                "the proxy died during this run and was started again; see {}",
                log.display()
            )),
        }
    }
}
