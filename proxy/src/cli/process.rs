//! `longhaul status`, `stop` and `restart`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::ensure;
use longhaul_config::{Config, FILE_VARIABLE, Flags};

use super::output::print;
use crate::launch::control::{self, Control, HealthReport, VERSION};
use crate::launch::daemon;
use crate::launch::log::log_file;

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
        print(format!(
            "longhaul is not running at {}. `longhaul run HARNESS` starts it.",
            control::origin(config.listen)
        ))?;
        return Ok(NOT_RUNNING.into());
    };
    let mut rows = vec![("dashboard", format!("{}/_longhaul/", proxy.origin))];
    match proxy.process().await {
        Ok(process) => {
            let log = log_file(&process.data_dir);
            let agents = if process.agents.is_empty() {
                "none".into()
            } else {
                process.agents.join(", ")
            };
            rows.push(("agents", agents));
            rows.push(("data", process.data_dir.display().to_string()));
            if log.exists() {
                rows.push(("log", log.display().to_string()));
            }
        }
        Err(error) => rows.push(("note", error.to_string())),
    }
    let HealthReport {
        version,
        pid,
        problems,
    } = proxy.health;
    if version != VERSION {
        rows.push((
            "note",
            format!("this command is version {VERSION}; `longhaul restart` replaces the proxy"),
        ));
    }
    rows.extend(problems.into_iter().map(|problem| ("problem", problem)));
    print(format!(
        "longhaul {version} is running at {} (pid {pid})",
        proxy.origin
    ))?;
    for (label, text) in rows {
        print(format!("  {label:<10} {text}"))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn stop(args: StopArgs, config: Config) -> anyhow::Result<ExitCode> {
    let Some(mut proxy) = Control::find(&config).await? else {
        print(format!(
            "longhaul is not running at {}.",
            control::origin(config.listen)
        ))?;
        return Ok(ExitCode::SUCCESS);
    };
    let agents = proxy.process().await?.agents;
    ensure!(
        args.force || agents.is_empty(),
        "the proxy is in use by {}; stop it anyway with --force",
        agents.join(", ")
    );
    daemon::stop(&config, &proxy).await?;
    print(format!("Stopped longhaul (pid {}).", proxy.health.pid))?;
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
    // The default file is found without being named, and must not displace one that was.
    for variables in [&mut variables, &mut given] {
        variables.retain(|name, path| name != FILE_VARIABLE || *path != Config::default_file());
    }
    let is_worth_naming = |name: &&String| {
        !given.contains_key(*name)
            && !["LONGHAUL_LISTEN", "LONGHAUL_DATA_DIR", FILE_VARIABLE].contains(&name.as_str())
    };
    let kept: Vec<_> = variables.keys().filter(is_worth_naming).cloned().collect();
    variables.extend(given);
    // A mistake in the settings is found while the old proxy still runs.
    let flags = Flags {
        listen: Some(config.listen),
        ..Flags::default()
    };
    let config = Config::load(&flags, variables.clone().into_iter())?;
    if let Some(proxy) = &running {
        daemon::stop(&config, proxy).await?;
    }
    let proxy = daemon::start(&config, &variables, &[]).await?;
    print(format!(
        "longhaul {} is running at {} (pid {}).",
        proxy.health.version, proxy.origin, proxy.health.pid
    ))?;
    if !kept.is_empty() {
        print(format!(
            "Kept from the old proxy: {}. To drop them, run `longhaul stop` first.",
            kept.join(", ")
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}
