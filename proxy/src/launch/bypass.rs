//! Tells the user, while the harness is still open, that its calls are going past the proxy.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use longhaul_engine::label;
use longhaul_harnesses::launch::Launch;
use rustix::termios::{LocalModes, tcgetattr};
use tokio::time::{Instant, sleep};

use crate::upstream::runs::Runs;

const INTERVAL: Duration = Duration::from_millis(300);
/// By then a harness has started, and a non-interactive one has made its first call.
const FIRST_CALL_TIMEOUT: Duration = Duration::from_secs(20);

pub struct BypassMonitor<'a> {
    launch: &'a Launch,
    /// The runs in the proxy's data folder.
    runs: Runs,
    run: &'a str,
    /// If the harness has a script: the file that this creates, and in which it lists what it cannot route.
    unrouted_file: Option<PathBuf>,
    unrouted: BTreeSet<String>,
    /// What could not be printed, because the harness had the screen.
    held: Vec<String>,
}

impl<'a> BypassMonitor<'a> {
    pub fn new(
        launch: &'a Launch,
        runs: Runs,
        run: &'a str,
        unrouted_file: Option<PathBuf>,
    ) -> BypassMonitor<'a> {
        BypassMonitor {
            launch,
            runs,
            run,
            unrouted_file,
            unrouted: BTreeSet::new(),
            held: Vec::new(),
        }
    }

    pub async fn watch(&mut self, print: fn(&str)) -> Infallible {
        let mut deadline = Some(Instant::now() + FIRST_CALL_TIMEOUT);
        // These were printed before the start, and a full screen hides them.
        let mut warnings = self.launch.warnings.clone();
        loop {
            sleep(INTERVAL).await;
            let is_taken = is_screen_taken();
            let mut messages = self.newly_unrouted();
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                deadline = None;
                messages.extend(self.no_call_warning(is_taken));
            }
            if is_taken {
                for text in warnings.drain(..) {
                    notify(&text);
                }
                for text in messages {
                    notify(&text);
                    self.held.push(text);
                }
            } else {
                for text in self.held.drain(..).chain(messages) {
                    print(&text);
                }
            }
        }
    }

    /// What is left to print once the harness has exited.
    pub fn finish(mut self) -> Vec<String> {
        let messages = self.newly_unrouted();
        [self.held, messages].concat()
    }

    fn newly_unrouted(&mut self) -> Vec<String> {
        let listed = self
            .unrouted_file
            .as_ref()
            .and_then(|file| fs::read_to_string(file).ok())
            .unwrap_or_default();
        let mut messages = Vec::new();
        for provider in listed.lines().map(label) {
            let is_new = self.unrouted.insert(provider.clone());
            if is_new {
                messages.push(format!("cannot route {provider}, so its calls go direct"));
            }
        }
        messages
    }

    /// The warning to give if no call has come yet. A harness that has the screen may be waiting for its user.
    fn no_call_warning(&self, is_screen_taken: bool) -> Option<String> {
        if self.runs.get(self.run)?.has_called || !self.unrouted.is_empty() {
            return None;
        }
        let program = &self.launch.program;
        let script_is_missing = self
            .unrouted_file
            .as_ref()
            .is_some_and(|file| !file.exists());
        if script_is_missing {
            Some(format!(
                "{program} has not loaded longhaul's script so far; until it does, its calls go direct"
            ))
        } else if is_screen_taken {
            None
        } else {
            Some(format!(
                "no call has come through the proxy so far; if {program} has called a model, that went direct"
            ))
        }
    }
}

/// A program that draws its own screen, or edits its own line, turns the terminal's line editing off.
fn is_screen_taken() -> bool {
    tcgetattr(io::stderr()).is_ok_and(|terminal| !terminal.local_modes.contains(LocalModes::ICANON))
}

/// Asks the terminal for a desktop notification (OSC 9), which draws nothing. One that has none ignores it.
fn notify(text: &str) {
    let _ = io::stderr().write_all(format!("\x1b]9;longhaul: {}\x1b\\", label(text)).as_bytes());
}
