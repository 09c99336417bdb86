//! Starts and stops the proxy that runs in the background.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use longhaul_config::Config;
use longhaul_harnesses::Environment;
use tokio::net::TcpStream;

use super::Invocation;
use super::control::{self, Control};
use super::service::Service;

const POLL: Duration = Duration::from_millis(25);
/// Long enough to back up and upgrade a large store.
const PATIENCE: Duration = Duration::from_secs(300);
/// After this long, a service that does not answer is no longer waited for.
const SERVICE_PATIENCE: Duration = Duration::from_secs(5);
const LOG_ROTATED_AT: u64 = 16 << 20;

pub fn log_file(data_dir: &Path) -> PathBuf {
    data_dir.join("longhaul.log")
}

/// There from a deliberate stop until the next start, so that `longhaul run` leaves the proxy down.
fn stop_marker(data_dir: &Path, config: &Config) -> PathBuf {
    data_dir.join(format!("stopped-{}", config.listen.port()))
}

pub fn was_stopped(config: &Config) -> bool {
    stop_marker(&config.data_dir, config).exists()
}

pub fn note_start(config: &Config) {
    let _ = fs::remove_file(stop_marker(&config.data_dir, config));
}

/// Starts `longhaul serve` with `variables` as its settings, unless another command is first to. Where the user's
/// service is that same proxy, its manager starts it. Otherwise it gets this process's environment, but for the
/// variables named in `withheld`.
pub async fn start(
    config: &Config,
    variables: &BTreeMap<String, String>,
    withheld: &[&str],
) -> anyhow::Result<Control> {
    let folder = &config.data_dir;
    let _starting =
        lock(folder).with_context(|| format!("cannot use the data folder {}", folder.display()))?;
    if let Some(proxy) = Control::find(config).await? {
        return Ok(proxy);
    }
    let invocation = Invocation::new(config, variables)?;
    if let Some(proxy) = start_service(config, &invocation).await? {
        return Ok(proxy);
    }
    let mut log = open_log(&log_file(folder))
        .with_context(|| format!("cannot write {}", log_file(folder).display()))?;
    let log_start = log.metadata()?.len();
    let mut command = Command::new(&invocation.program);
    for name in withheld {
        command.env_remove(name);
    }
    command
        .arg("serve")
        .envs(variables)
        .envs(&invocation.variables);
    // In a group of its own, it gets neither the terminal's Ctrl-C nor its hang-up.
    command
        .current_dir(folder)
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log.try_clone()?);
    let mut child = command.spawn().context("cannot start the proxy")?;

    let started = Instant::now();
    while child.try_wait()?.is_none() {
        if let Some(proxy) = Control::find(config).await? {
            std::thread::spawn(move || child.wait());
            return Ok(proxy);
        }
        ensure!(
            started.elapsed() < PATIENCE,
            "the proxy does not answer; see {}",
            log_file(folder).display()
        );
        tokio::time::sleep(POLL).await;
    }
    // A service may have taken the address first.
    if let Some(proxy) = Control::find(config).await? {
        return Ok(proxy);
    }
    let mut said = String::new();
    log.seek(io::SeekFrom::Start(log_start))?;
    log.read_to_string(&mut said)?;
    bail!("the proxy did not start:\n{}", said.trim_end())
}

async fn start_service(
    config: &Config,
    invocation: &Invocation,
) -> anyhow::Result<Option<Control>> {
    let service = Environment::current().map(|environment| Service::of(&environment));
    let is_starting =
        service.is_ok_and(|service| service.runs(invocation) && service.start().is_ok());
    let started = Instant::now();
    while is_starting && started.elapsed() < SERVICE_PATIENCE {
        if let Some(proxy) = Control::find(config).await? {
            return Ok(Some(proxy));
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(None)
}

/// Returns once the address is free. Calls in flight may still be finishing.
pub async fn stop(config: &Config, proxy: &Control) -> anyhow::Result<()> {
    // A full disk must not keep the proxy from being stopped.
    let marker = stop_marker(
        proxy.secret_file.parent().unwrap_or(&config.data_dir),
        config,
    );
    let _ = File::create(&marker);
    proxy
        .stop()
        .await
        .inspect_err(|_| drop(fs::remove_file(&marker)))?;
    let started = Instant::now();
    while TcpStream::connect(control::address(config.listen))
        .await
        .is_ok()
    {
        ensure!(
            started.elapsed() < PATIENCE,
            "the proxy (pid {}) has not stopped",
            proxy.health.pid
        );
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

fn lock(data_dir: &Path) -> io::Result<File> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(data_dir)?;
    let file = File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(data_dir.join("start.lock"))?;
    file.lock()?;
    Ok(file)
}

fn open_log(path: &Path) -> io::Result<File> {
    if fs::metadata(path).is_ok_and(|log| log.len() > LOG_ROTATED_AT) {
        fs::rename(path, path.with_extension("log.old"))?;
    }
    File::options()
        .create(true)
        .read(true)
        .append(true)
        .mode(0o600)
        .open(path)
}
