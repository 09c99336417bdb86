//! The command line.

mod serve;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use longhaul_config::{Config, Flags, Preset};

/// A proxy that gives coding agents long conversations at a lower cost.
#[derive(Parser)]
#[command(name = "longhaul", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Subcommand)]
enum Command {
    /// Run the proxy
    Serve(serve::Serve),
}

/// The flags that override the settings file and the `LONGHAUL_*` variables.
#[derive(Args)]
#[command(next_help_heading = "Settings")]
pub(crate) struct Settings {
    /// The settings file
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The proxy's address [default: 127.0.0.1:7811]
    #[arg(long, global = true, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Send all four APIs to this URL, as their first-party provider
    #[arg(long, global = true, value_name = "URL")]
    upstream: Option<String>,
    /// The folder for the store and the spill files
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// A postgres:// URL, in place of the embedded store
    #[arg(long, global = true, value_name = "URL")]
    store: Option<String>,
    /// careful, balanced or thrifty [default: balanced]
    #[arg(long, global = true)]
    preset: Option<Preset>,
    /// Only measure: make no new edit and no call of our own
    #[arg(long, global = true)]
    observe: bool,
    /// Renew the provider's cache during pauses, where that is cheaper than the miss
    #[arg(long, global = true)]
    keep_warm: bool,
}

impl Settings {
    pub fn load(&self) -> anyhow::Result<Config> {
        let flags = Flags {
            config: self.config.clone(),
            listen: self.listen,
            upstream: self.upstream.clone(),
            data_dir: self.data_dir.clone(),
            store: self.store.clone(),
            preset: self.preset,
            observe: self.observe,
            keep_warm: self.keep_warm,
        };
        let variables =
            std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
        Ok(Config::load(&flags, variables)?)
    }
}

pub fn main() -> ExitCode {
    let Cli { command, settings } = Cli::parse();
    let outcome = match command {
        Command::Serve(serve) => serve.run(&settings),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("longhaul: {error:#}");
        ExitCode::FAILURE
    })
}
