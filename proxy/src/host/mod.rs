//! This process and its machine.

pub mod clock;
#[cfg(target_os = "linux")]
pub mod npx;
pub mod own_program;
pub mod private_file;

use std::io;

use longhaul_config::Config;

/// The engine is done with a smaller body in about the time that a change of threads takes.
const LONG_WORK_BYTES: usize = 2 << 20;

/// Runs work that may block or take long, after the worker has handed its other tasks to another thread. All such
/// work goes through here.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    tokio::task::block_in_place(work)
}

/// Runs the engine's work on a body, through [`blocking`] if the body is large. The engine does that by itself
/// where it waits for the store.
pub fn working_on<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if is_quick(bytes) {
        work()
    } else {
        blocking(work)
    }
}

pub fn is_quick(body_bytes: usize) -> bool {
    body_bytes < LONG_WORK_BYTES
}

pub fn machine_name(config: &Config) -> String {
    config.machine.clone().unwrap_or_else(|| {
        rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned()
    })
}

/// 64 digits that cannot be guessed.
pub fn random_hex() -> io::Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(blake3::Hash::from_bytes(random).to_string())
}
