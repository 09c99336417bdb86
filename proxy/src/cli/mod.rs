//! The command line.

mod config;
mod dashboard;
mod demo;
mod doctor;
mod env;
mod export;
mod forget;
mod help;
mod import;
mod manual;
pub(crate) mod output;
mod process;
mod quiz;
mod replay;
mod reports;
mod run;
mod search;
mod serve;
mod service;
mod spill_folders;
mod steer;
mod store;
mod tenants;
mod token;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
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
    /// Start an agent through the proxy, and the proxy if it is not running
    Run(run::Args),
    /// See it work on a generated conversation, with no key and no network
    ///
    /// The demo has its own simulated provider and a scratch data folder, and takes a free port.
    /// Of the options for every command, only --listen, --preset and --keep-warm apply to it.
    Demo(demo::Args),
    /// Simulate what longhaul would have saved on logged conversations
    Replay(replay::Replay),
    /// Bring the harnesses' own logs into the store, for reports and search
    Import(import::Args),
    /// Run the proxy in the foreground
    Serve(serve::Serve),
    /// Show whether the proxy is running, and which agents use it
    Status,
    /// Start the proxy in the background, unless it is running
    Start,
    /// Stop the proxy
    Stop(process::StopArgs),
    /// Start the proxy in the background, in place of any that is running
    Restart,
    /// Open the dashboard, and print a link that logs another browser in
    Dashboard,
    #[command(flatten)]
    Report(reports::Report),
    #[command(flatten)]
    Steer(steer::SteerCommand),
    /// Have a model test what it still knows of a conversation from the view alone
    Quiz(quiz::Args),
    /// Print shell lines that point an agent at the proxy for good
    Env(env::Args),
    /// Print the spill folders that an agent in the working directory may read
    #[command(hide = true)]
    SpillFolders(spill_folders::Args),
    /// Keep the proxy up with systemd or launchd
    #[command(subcommand)]
    Service(service::Command),
    /// Save what conversations need to go on without longhaul, and say what to remove
    Uninstall(steer::uninstall::Args),
    /// Check the set-up, and say how to mend it
    Doctor(doctor::Args),
    /// Print the settings in force, and where each came from
    Config,
    /// Print a conversation as JSONL or Markdown
    Export(export::Args),
    /// Find words in the stored conversations
    Search(search::Args),
    /// Print the exchange around a message that a search has found
    Show(search::exchange::Args),
    /// Offer the search to an agent, as an MCP server
    Mcp(search::mcp::Args),
    /// Remove a conversation, or a secret from all of them
    Forget(forget::Args),
    /// Show cost, hit rate and breaks by tenant and machine, or set a tenant's budget
    Tenants(tenants::Args),
    /// Make, list and revoke access tokens
    #[command(subcommand)]
    Token(token::Command),
    /// Move a store to or from PostgreSQL
    #[command(subcommand)]
    Store(store::Command),
    /// Print completions for a shell
    Completions(manual::CompletionsArgs),
    /// Print the manual page
    Man(manual::ManArgs),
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
    /// The tenant whose data to use [default: local]
    #[arg(long, global = true, value_name = "NAME")]
    tenant: Option<String>,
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
        self.load_with(&[])
    }

    /// With `overrides` as further variables.
    fn load_with(&self, overrides: &[(&str, &str)]) -> anyhow::Result<Config> {
        let flags = Flags {
            config: self.config.clone(),
            listen: self.listen,
            upstream: self.upstream.clone(),
            data_dir: self.data_dir.clone(),
            store: self.store.clone(),
            tenant: self.tenant.clone(),
            preset: self.preset,
            observe: self.observe,
            keep_warm: self.keep_warm,
        };
        let variables = std::env::vars_os().map(|(name, value)| {
            (
                name.to_string_lossy().into(),
                value.to_string_lossy().into(),
            )
        });
        let overrides = overrides
            .iter()
            .map(|&(name, value)| (name.to_owned(), value.to_owned()));
        Ok(Config::load(&flags, variables.chain(overrides))?)
    }
}

fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?
        .block_on(command)
}

pub fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    crate::host::npx::end_with_its_shell();
    let matches = help::grouped(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    dispatch(cli.command, &cli.settings).unwrap_or_else(|error| {
        output::tell(format!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn dispatch(command: Command, settings: &Settings) -> anyhow::Result<ExitCode> {
    let config = || settings.load();
    let tenant = || reports::open(&config()?);
    match command {
        Command::Run(args) => block_on(run::run(args, config()?)),
        Command::Serve(serve) => serve.run(settings),
        Command::Status => block_on(process::status(config()?)),
        Command::Start => {
            block_on(run::find_or_start(&config()?, &[]))?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Service(command) => block_on(command.run(config()?)),
        Command::Uninstall(args) => steer::uninstall::run(args, &config()?),
        Command::Stop(args) => block_on(process::stop(args, config()?)),
        Command::Restart => block_on(process::restart(config()?)),
        Command::Dashboard => block_on(dashboard::run(config()?)),
        Command::Report(report) => report.run(settings),
        Command::Steer(command) => command.run(settings),
        Command::Quiz(args) => block_on(quiz::run(args, settings)),
        Command::Env(args) => block_on(async { env::run(args, config()?) }),
        Command::SpillFolders(args) => spill_folders::run(args, &config()?),
        Command::Demo(args) => block_on(demo::run(args, settings)),
        Command::Doctor(args) => block_on(doctor::run(args, settings)),
        Command::Config => config::run(config()?),
        Command::Export(args) => export::run(args, &tenant()?),
        Command::Search(args) => search::run(args, &tenant()?),
        Command::Show(args) => search::exchange::run(args, &tenant()?),
        Command::Mcp(args) => block_on(search::mcp::run(args, config()?)),
        Command::Forget(args) => forget::run(args, &config()?),
        Command::Tenants(args) => tenants::run(args, &config()?),
        Command::Token(command) => command.run(&config()?),
        Command::Store(command) => command.run(),
        Command::Completions(args) => manual::completions(args, Cli::command()),
        Command::Man(args) => manual::man(args, Cli::command()),
        Command::Import(args) => import::run(args, config()?),
        Command::Replay(replay) => replay.run(settings),
    }
}

fn logs_help() -> String {
    format!(
        "Logs of {}, or folders of them [default: where those keep their logs]",
        longhaul_harnesses::logs::titles()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_help_lists_each_command_once() {
        let help = help::grouped(Cli::command()).render_help().to_string();
        for command in Cli::command().get_subcommands() {
            let row = format!("\n  {} ", command.get_name());
            let expected = usize::from(!command.is_hide_set());
            assert_eq!(help.matches(&row).count(), expected, "{row} in {help}");
        }
    }
}
