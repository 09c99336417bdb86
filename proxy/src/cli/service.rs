//! `longhaul service`.

use std::process::ExitCode;

use longhaul_config::Config;
use longhaul_harnesses::Environment;

use super::output::print;
use crate::launch::Invocation;
use crate::launch::control::{self, Control};
use crate::launch::service::Service;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Have systemd or launchd start the proxy at each login, and again if it dies
    Install,
    /// Undo that
    #[command(alias = "remove")]
    Uninstall,
}

impl Command {
    pub async fn run(self, config: Config) -> anyhow::Result<ExitCode> {
        let service = Service::of(&Environment::current()?);
        let file = service.file.display();
        let outcome = match self {
            Command::Install => {
                let is_running = Control::find(&config).await?.is_some();
                let invocation = Invocation::new(&config, &control::variables(&config))?;
                service.install(&invocation)?;
                let now = if is_running {
                    "The proxy that runs now is left alone; the service takes over at its next start."
                } else {
                    service.start()?;
                    "It is starting now: `longhaul status` shows it."
                };
                format!(
                    "Wrote {file}. The proxy starts at each login, and again if it dies.\n{now}"
                )
            }
            Command::Uninstall if !service.file.exists() => {
                format!("No service is installed: there is no {file}.")
            }
            Command::Uninstall => {
                service.remove()?;
                format!("Removed {file}. A proxy that runs now goes on until `longhaul stop`.")
            }
        };
        print(outcome)?;
        Ok(ExitCode::SUCCESS)
    }
}
