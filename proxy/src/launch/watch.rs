//! Starts the proxy again if it dies while an agent depends on it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use longhaul_config::Config;

use super::control::{Control, Process};
use super::{Invocation, daemon};
use crate::upstream::egress::Egress;

const INTERVAL: Duration = Duration::from_millis(300);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

pub struct Watch {
    /// With the data folder of the proxy, which may not be the command's.
    config: Config,
    pid: u32,
    variables: BTreeMap<String, String>,
    restarts: u32,
    failure: Option<anyhow::Error>,
}

impl Watch {
    pub fn new(config: &Config, proxy: &Control, process: &Process) -> Watch {
        let (mut config, variables) = (config.clone(), process.variables.clone());
        config.data_dir = process.data_dir.clone();
        Watch {
            config,
            pid: proxy.health.pid,
            variables,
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
                        (self.pid, self.failure) = (proxy.health.pid, None);
                        (self.config.data_dir, self.variables) =
                            (process.data_dir, process.variables);
                    }
                }
                Ok(None) if !daemon::was_stopped(&self.config) => {
                    self.restarts += u32::from(self.failure.is_none());
                    // The run lends its network; the other runs must not inherit it.
                    let withheld = Vec::from_iter(Egress::variables());
                    self.failure = daemon::start(&self.config, &self.variables, &withheld)
                        .await
                        .err();
                    if self.failure.is_some() {
                        tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                    }
                }
                _ => {}
            }
        }
    }

    /// What the user should hear once the harness has exited.
    pub fn news(&self) -> Option<String> {
        let log = daemon::log_file(&self.config.data_dir);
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
