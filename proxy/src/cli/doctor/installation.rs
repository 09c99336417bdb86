//! The settings, the proxy, its folders and its store. Nothing here changes them.

use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use indicatif::DecimalBytes;
use longhaul_config::Config;
use longhaul_providers::Api;
use longhaul_store::{Access, Store, StoreError};
use rustix::fs::{Access as Permission, access};

use super::Finding;
use crate::cli::output::counted;
use crate::host::clock::Clock;
use crate::launch::control::{Control, VERSION};
use crate::upstream::runs::Runs;
use longhaul_engine::Models;

pub fn settings(config: &Config) -> Finding {
    Finding::ok(
        "settings",
        config
            .file
            .as_ref()
            .map_or("no file; the defaults apply".into(), |file| {
                file.display().to_string()
            }),
    )
}

pub async fn proxy(config: &Config) -> Vec<Finding> {
    let listen = config.listen;
    let elsewhere = "set `listen` to a free address of this machine";
    let proxy = match Control::find(config).await {
        Ok(Some(proxy)) => proxy,
        Err(error) => return vec![Finding::failure("proxy", error, elsewhere)],
        Ok(None) => {
            let runs = Runs::new(&config.data_dir);
            let agents: Vec<String> = runs.live().into_iter().map(|run| run.harness).collect();
            let start = "run `longhaul start`; `longhaul service install` keeps it up";
            return vec![match TcpListener::bind(listen) {
                Ok(_) if !agents.is_empty() => Finding::failure(
                    "proxy",
                    format!("not running, though it is needed by {}", agents.join(", ")),
                    start,
                ),
                Ok(_) if runs.has_standing() => Finding::warning(
                    "proxy",
                    "not running, though `longhaul env` has pointed a harness at it",
                    start,
                ),
                Ok(_) => Finding::ok(
                    "proxy",
                    format!("not running; {listen} is free for `longhaul run` to start it"),
                ),
                Err(error) => Finding::failure(
                    "proxy",
                    format!("cannot listen on {listen}: {error}"),
                    elsewhere,
                ),
            }];
        }
    };
    let running = format!(
        "version {} is running at {}",
        proxy.health.version, proxy.origin
    );
    let mut findings = vec![match proxy.health.version == VERSION {
        true => Finding::ok("proxy", running),
        false => Finding::warning(
            "proxy",
            format!("{running}, and this is {VERSION}"),
            "run `longhaul restart`",
        ),
    }];
    let remedy = "remove the cause; the proxy makes no new edit until then";
    findings.extend(
        proxy
            .health
            .problems
            .iter()
            .map(|problem| Finding::failure("proxy", problem, remedy)),
    );
    findings
}

pub fn folders(config: &Config) -> Vec<Finding> {
    let check = |key: &str, folder: &Path| {
        let existing = folder
            .ancestors()
            .find(|folder| folder.exists())
            .unwrap_or(folder);
        match existing.is_dir()
            && access(existing, Permission::WRITE_OK | Permission::EXEC_OK).is_ok()
        {
            true => Finding::ok(key, folder.display()),
            false => {
                let text = format!(
                    "{} is not a folder that you can write to",
                    existing.display()
                );
                Finding::failure(
                    key,
                    text,
                    format!("change its permissions, or set `{key}` to another folder"),
                )
            }
        }
    };
    vec![
        check("data_dir", &config.data_dir),
        check("spill_dir", &config.spill_folder()),
    ]
}

pub fn store_and_prices(config: &Config) -> Vec<Finding> {
    let read = |store: Store| {
        store.check()?;
        Ok((
            store.bytes()?,
            store.tenant(&config.tenant)?.unpriced_models()?,
        ))
    };
    let found =
        Store::open(&config.data_dir, config.store.as_deref(), Access::Command).and_then(read);
    let store = match &found {
        Ok((bytes, _)) => Finding::ok("store", working_store(config, *bytes)),
        Err(StoreError::Missing(_)) => Finding::ok("store", "none yet; the proxy creates it"),
        Err(error @ StoreError::Older { .. }) => Finding::warning(
            "store",
            error,
            "run `longhaul restart`, which backs it up first",
        ),
        Err(error @ StoreError::Newer { .. }) => {
            Finding::failure("store", error, "install the newer longhaul again")
        }
        Err(error @ StoreError::Corrupt(_)) => Finding::failure(
            "store",
            error,
            "run `longhaul restart`, which sets it aside",
        ),
        Err(error) => Finding::failure(
            "store",
            error,
            "check `store` and `data_dir`, and that the database is up",
        ),
    };
    let (_, unpriced) = found.unwrap_or_default();
    [store]
        .into_iter()
        .chain(prices(config, unpriced))
        .collect()
}

fn working_store(config: &Config, bytes: u64) -> String {
    let state = if config.store.is_some() {
        "PostgreSQL answers"
    } else {
        "the embedded store opens"
    };
    let kept = match config.history.retention_days {
        0 => "for good".to_owned(),
        days => format!("for {}", counted(days, "idle day")),
    };
    format!(
        "{state}; it takes {}, and history is kept {kept}",
        DecimalBytes(bytes)
    )
}

/// Looks at the models that were called without a price, and at those that the settings give an alias.
fn prices(config: &Config, mut names: Vec<String>) -> Vec<Finding> {
    names.extend(
        config
            .model_names()
            .filter_map(|name| config.model(name).alias),
    );
    names.sort();
    names.dedup();
    let models = match Models::new(Arc::new(config.clone())) {
        Ok(models) => models,
        Err(error) => {
            return vec![Finding::failure(
                "prices",
                format!("{error:#}"),
                "fetch it again, or remove the setting",
            )];
        }
    };
    names.retain(|name| {
        models
            .find(name, Api::Chat, Clock::System.now())
            .prices
            .is_none()
    });
    let unpriced = |name: &String| {
        let remedy =
            format!("give `prices`, or the `alias` of a known model, under [models.{name:?}]");
        Finding::warning("prices", format!("{name} has no price"), remedy)
    };
    match names.is_empty() {
        true => vec![Finding::ok("prices", "no model in use lacks a price")],
        false => names.iter().map(unpriced).collect(),
    }
}
