//! A kit for tests against the real `longhaul` binary and a simulated provider. Every call blocks, and panics on failure.
//!
//! ```no_run
//! use longhaul_sim::SimApi;
//! use longhaul_tests::{Proxy, lines};
//!
//! let proxy = Proxy::with_config("spill.above_bytes = 4096");
//! let mut agent = proxy.agent(SimApi::Anthropic);
//! agent.shell("cat build.log", lines("build", 40_000));
//! assert!(agent.view().prompt.results()[0].len() < 40_000);
//! ```

mod agent;
mod binary;
mod certificate;
mod company;
mod http;
mod port;
mod postgres;
mod process;
mod proxy;
mod terminal;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use agent::Agent;
pub use binary::binary;
pub use certificate::Certificate;
pub use company::Company;
pub use http::{Stream, open, send};
pub use port::lasting_port;
pub use postgres::Postgres;
pub use process::{Finished, Process};
pub use proxy::{Proxy, Setup};
pub use terminal::Terminal;

/// How long to wait for anything before the test counts as hung. No test measures time.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits for something that another process is about to do.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// At least `bytes` of distinct lines, each starting with `label` and its number, as in `build 00007`.
pub fn lines(label: &str, bytes: usize) -> String {
    let mut text = String::new();
    let mut number = 0;
    while text.len() < bytes {
        text += &format!("{label} {number:05} went through the usual stages and came out fine\n");
        number += 1;
    }
    text
}

/// Every file under `folder`, at any depth.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                files_under(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}
