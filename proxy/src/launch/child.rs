//! Runs the harness as if the shell had: on the same terminal, with the same signals and exit code.

use std::os::unix::process::ExitStatusExt;
use std::{fs, io};

use anyhow::Context;
use longhaul_harnesses::launch::Launch;
use rustix::process::{Pid, Signal, getpgrp, kill_process};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

/// Gives the exit code, which is 128 plus the signal's number where one ended the harness.
pub async fn run(launch: &Launch) -> anyhow::Result<u8> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut quit = signal(SignalKind::quit())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let mut child = Command::new(&launch.program)
        .args(launch.all_arguments())
        .envs(&launch.variables)
        .spawn()
        .with_context(|| format!("cannot start {}", launch.program))?;
    let pid = child
        .id()
        .and_then(|id| Pid::from_raw(id as i32))
        .context("the harness has no process id")?;
    let status = loop {
        let received = tokio::select! {
            status = child.wait() => break status?,
            _ = interrupt.recv() => Signal::INT,
            _ = quit.recv() => Signal::QUIT,
            _ = terminate.recv() => Signal::TERM,
            _ = hangup.recv() => Signal::HUP,
        };
        // The terminal sends its keys' signals to the harness too, and a second Ctrl-C often means "exit".
        let came_from_keys =
            matches!(received, Signal::INT | Signal::QUIT) && is_in_foreground().unwrap_or(false);
        if !came_from_keys {
            let _ = kill_process(pid, received);
        }
    };
    let code = status
        .code()
        .unwrap_or_else(|| 128 + status.signal().unwrap_or(0));
    Ok(code as u8)
}

fn is_in_foreground() -> io::Result<bool> {
    Ok(rustix::termios::tcgetpgrp(fs::File::open("/dev/tty")?)? == getpgrp())
}
