//! Starts and stops the proxy that runs in the background.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use longhaul_config::Config;
use longhaul_harnesses::Environment;
use tokio::net::TcpStream;

use super::Invocation;
use super::control::{self, Control};
use super::log::{log_file, open_log};
use super::service::Service;

const POLL: Duration = Duration::from_millis(25);
/// Long enough to back up and upgrade a large store.
const TIMEOUT: Duration = Duration::from_secs(300);
/// After this long, a service that does not answer is no longer waited for.
const SERVICE_TIMEOUT: Duration = Duration::from_secs(5);

/// Exists from a deliberate stop until the next start, so that `longhaul run` leaves the proxy down.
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
    let log_path = log_file(folder);
    let mut log =
        open_log(&log_path).with_context(|| format!("cannot write {}", log_path.display()))?;
    let log_start = log.metadata()?.len();
    let mut child = spawn(&invocation, variables, withheld, folder, &log)?;

    let started = Instant::now();
    while child.try_wait()?.is_none() {
        if let Some(proxy) = Control::find(config).await? {
            std::thread::spawn(move || child.wait());
            return Ok(proxy);
        }
        ensure!(
            started.elapsed() < TIMEOUT,
            "the proxy does not answer; see {}",
            log_path.display()
        );
        tokio::time::sleep(POLL).await;
    }
    // A service may have taken the address first.
    if let Some(proxy) = Control::find(config).await? {
        return Ok(proxy);
    }
    let mut output = String::new();
    log.seek(io::SeekFrom::Start(log_start))?;
    log.read_to_string(&mut output)?;
    bail!("the proxy did not start:\n{}", output.trim_end())
}

fn spawn(
    invocation: &Invocation,
    variables: &BTreeMap<String, String>,
    withheld: &[&str],
    folder: &Path,
    log: &File,
) -> anyhow::Result<Child> {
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
    command.spawn().context("cannot start the proxy")
}

async fn start_service(
    config: &Config,
    invocation: &Invocation,
) -> anyhow::Result<Option<Control>> {
    let Ok(environment) = Environment::current() else {
        return Ok(None);
    };
    let service = Service::of(&environment);
    if !service.runs(invocation) {
        return Ok(None);
    }
    if service.start().is_err() {
        return Ok(None);
    }
    let started = Instant::now();
    while started.elapsed() < SERVICE_TIMEOUT {
        if let Some(proxy) = Control::find(config).await? {
            return Ok(Some(proxy));
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(None)
}

/// Returns once the address is free. Calls in flight may still be finishing.
pub async fn stop(config: &Config, proxy: &Control) -> anyhow::Result<()> {
    let data_dir = proxy.secret_file.parent().unwrap_or(&config.data_dir);
    let marker = stop_marker(data_dir, config);
    // A full disk must not keep the proxy from being stopped.
    let _ = File::create(&marker);
    if let Err(error) = proxy.stop().await {
        let _ = fs::remove_file(&marker);
        return Err(error);
    }
    let address = control::address(config.listen);
    let started = Instant::now();
    while TcpStream::connect(address).await.is_ok() {
        ensure!(
            started.elapsed() < TIMEOUT,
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
