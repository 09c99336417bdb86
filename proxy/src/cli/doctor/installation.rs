//! The settings, the proxy, its folders and its store. Nothing here changes them.

use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use indicatif::DecimalBytes;
use longhaul_config::Config;
use longhaul_providers::Api;
use longhaul_store::{Access, Store, StoreError};
use rustix::fs::{Access as Permission, access};

use super::Diagnosis;
use crate::cli::output::counted;
use crate::host::clock::Clock;
use crate::launch::control::{Control, VERSION};
use crate::upstream::runs::Runs;
use longhaul_engine::Models;

const LISTEN_ELSEWHERE: &str = "set `listen` to a free address of this machine";

pub fn settings(config: &Config) -> Diagnosis {
    match &config.file {
        Some(file) => Diagnosis::ok("settings", file.display()),
        None => Diagnosis::ok("settings", "no file; the defaults apply"),
    }
}

pub async fn proxy(config: &Config) -> Vec<Diagnosis> {
    match Control::find(config).await {
        Ok(Some(proxy)) => running_proxy(&proxy),
        Ok(None) => vec![stopped_proxy(config)],
        Err(error) => vec![Diagnosis::failure("proxy", error, LISTEN_ELSEWHERE)],
    }
}

fn running_proxy(proxy: &Control) -> Vec<Diagnosis> {
    let running = format!(
        "version {} is running at {}",
        proxy.health.version, proxy.origin
    );
    let version = if proxy.health.version == VERSION {
        Diagnosis::ok("proxy", running)
    } else {
        let text = format!("{running}, and this is {VERSION}");
        Diagnosis::warning("proxy", text, "run `longhaul restart`")
    };
    let mut diagnoses = vec![version];
    let remedy = "remove the cause; the proxy makes no new edit until then";
    for problem in &proxy.health.problems {
        diagnoses.push(Diagnosis::failure("proxy", problem, remedy));
    }
    diagnoses
}

fn stopped_proxy(config: &Config) -> Diagnosis {
    let listen = config.listen;
    let runs = Runs::new(&config.data_dir);
    let agents: Vec<String> = runs.live().into_iter().map(|run| run.harness).collect();
    let start = "run `longhaul start`; `longhaul service install` keeps it up";
    if let Err(error) = TcpListener::bind(listen) {
        let text = format!("cannot listen on {listen}: {error}");
        Diagnosis::failure("proxy", text, LISTEN_ELSEWHERE)
    } else if !agents.is_empty() {
        let text = format!("not running, though it is needed by {}", agents.join(", "));
        Diagnosis::failure("proxy", text, start)
    } else if runs.has_standing() {
        let text = "not running, though `longhaul env` has pointed a harness at it";
        Diagnosis::warning("proxy", text, start)
    } else {
        let text = format!("not running; {listen} is free for `longhaul run` to start it");
        Diagnosis::ok("proxy", text)
    }
}

pub fn folders(config: &Config) -> Vec<Diagnosis> {
    vec![
        writable_folder("data_dir", &config.data_dir),
        writable_folder("spill_dir", &config.spill_folder()),
    ]
}

/// A folder that does not exist yet is judged by its nearest ancestor that does.
fn writable_folder(key: &str, folder: &Path) -> Diagnosis {
    let existing = folder
        .ancestors()
        .find(|folder| folder.exists())
        .unwrap_or(folder);
    if existing.is_dir() && access(existing, Permission::WRITE_OK | Permission::EXEC_OK).is_ok() {
        return Diagnosis::ok(key, folder.display());
    }
    let text = format!(
        "{} is not a folder that you can write to",
        existing.display()
    );
    let remedy = format!("change its permissions, or set `{key}` to another folder");
    Diagnosis::failure(key, text, remedy)
}

pub fn store_and_prices(config: &Config) -> Vec<Diagnosis> {
    let read = |store: Store| {
        store.check()?;
        let bytes = store.bytes()?;
        let unpriced = store.tenant(&config.tenant)?.unpriced_models()?;
        Ok((bytes, unpriced))
    };
    let found =
        Store::open(&config.data_dir, config.store.as_deref(), Access::Command).and_then(read);
    let store = match &found {
        Ok((bytes, _)) => Diagnosis::ok("store", working_store(config, *bytes)),
        Err(StoreError::Missing(_)) => Diagnosis::ok("store", "none yet; the proxy creates it"),
        Err(error @ StoreError::Older { .. }) => Diagnosis::warning(
            "store",
            error,
            "run `longhaul restart`, which backs it up first",
        ),
        Err(error @ StoreError::Newer { .. }) => {
            Diagnosis::failure("store", error, "install the newer longhaul again")
        }
        Err(error @ StoreError::Corrupt(_)) => Diagnosis::failure(
            "store",
            error,
            "run `longhaul restart`, which sets it aside",
        ),
        Err(error) => Diagnosis::failure(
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
fn prices(config: &Config, mut names: Vec<String>) -> Vec<Diagnosis> {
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
            return vec![Diagnosis::failure(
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
        Diagnosis::warning("prices", format!("{name} has no price"), remedy)
    };
    if names.is_empty() {
        return vec![Diagnosis::ok("prices", "no model in use lacks a price")];
    }
    names.iter().map(unpriced).collect()
}
