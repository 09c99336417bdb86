//! `longhaul status`, `stop` and `restart`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::ensure;
use longhaul_config::{Config, FILE_VARIABLE, Flags};

use crate::launch::control::{self, Control, VERSION};
use crate::launch::daemon;

/// What service managers give for a stopped service.
const NOT_RUNNING: u8 = 3;

#[derive(clap::Args)]
pub struct StopArgs {
    /// Stop even while agents are using the proxy
    #[arg(long)]
    force: bool,
}

pub async fn status(config: Config) -> anyhow::Result<ExitCode> {
    let Some(mut proxy) = Control::find(&config).await? else {
        println!("longhaul is not running at {}. `longhaul run HARNESS` starts it.", control::origin(config.listen));
        return Ok(NOT_RUNNING.into());
    };
    let version = proxy.health.version.escape_debug().to_string();
    println!("longhaul {version} is running at {} (pid {})", proxy.origin, proxy.health.pid);
    println!("  dashboard  {}/_longhaul/", proxy.origin);
    match proxy.process().await {
        Ok(process) => {
            println!(
                "  agents     {}",
                if process.agents.is_empty() { "none".into() } else { process.agents.join(", ") }
            );
            println!("  data       {}", process.data_dir.display());
            let log = daemon::log_file(&process.data_dir);
            if log.exists() {
                println!("  log        {}", log.display());
            }
        }
        Err(error) => println!("  note       {error}"),
    }
    if version != VERSION {
        println!("  note       this command is version {VERSION}; `longhaul restart` replaces the proxy");
    }
    proxy.health.problems.iter().for_each(|problem| println!("  problem    {problem}"));
    Ok(ExitCode::SUCCESS)
}

pub async fn stop(args: StopArgs, config: Config) -> anyhow::Result<ExitCode> {
    let Some(mut proxy) = Control::find(&config).await? else {
        println!("longhaul is not running at {}.", control::origin(config.listen));
        return Ok(ExitCode::SUCCESS);
    };
    let agents = proxy.process().await?.agents;
    ensure!(
        args.force || agents.is_empty(),
        "the proxy is in use by {}; stop it anyway with --force",
        agents.join(", ")
    );
    daemon::stop(&config, &proxy).await?;
    println!("Stopped longhaul (pid {}).", proxy.health.pid);
    Ok(ExitCode::SUCCESS)
}

/// Reads the settings file again. What the old proxy had from flags and variables stays, unless it is given anew.
pub async fn restart(config: Config) -> anyhow::Result<ExitCode> {
    let mut running = Control::find(&config).await?;
    let mut variables = match &mut running {
        Some(proxy) => proxy.process().await?.variables,
        None => BTreeMap::new(),
    };
    let mut given = control::variables(&config);
    if config.file == Some(Config::default_file()) && variables.contains_key(FILE_VARIABLE) {
        given.remove(FILE_VARIABLE);
    }
    variables.retain(|name, path| name != FILE_VARIABLE || std::path::Path::new(path).exists());
    let is_news = |name: &&String| {
        !given.contains_key(*name) && !["LONGHAUL_LISTEN", "LONGHAUL_DATA_DIR", FILE_VARIABLE].contains(&name.as_str())
    };
    let kept: Vec<_> = variables.keys().filter(is_news).cloned().collect();
    variables.extend(given);
    // A mistake in the settings is found while the old proxy still runs.
    let config =
        Config::load(&Flags { listen: Some(config.listen), ..Flags::default() }, variables.clone().into_iter())?;
    if let Some(proxy) = &running {
        daemon::stop(&config, proxy).await?;
    }
    let proxy = daemon::start(&config, &variables).await?;
    println!("longhaul {} is running at {} (pid {}).", proxy.health.version, proxy.origin, proxy.health.pid);
    if !kept.is_empty() {
        println!("Kept from the old proxy: {}. To drop them, run `longhaul stop` first.", kept.join(", "));
    }
    Ok(ExitCode::SUCCESS)
}
