//! This process and its machine.

pub mod clock;

use longhaul_config::Config;

/// The one crossing from the runtime into work that may block or take long, as all of the engine's and the store's may.
/// The worker hands its other tasks to another thread first.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    tokio::task::block_in_place(work)
}

pub fn machine_name(config: &Config) -> String {
    config.machine.clone().unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned())
}

/// `text` as one word of sh.
pub fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-:@".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
