//! `longhaul dashboard`.

use std::io::{self, IsTerminal};
use std::process::{Command, ExitCode, Stdio};

use longhaul_config::Config;

use super::output::{print, tell};
use super::run::find_or_start;
use crate::server::access::LINK_MINUTES;

/// Only the link goes to standard output, so that a script can take it.
pub async fn run(config: Config) -> anyhow::Result<ExitCode> {
    let mut proxy = find_or_start(&config, &[]).await?;
    proxy.process().await?;
    let link = proxy.login_link().await?;
    // The browser does not get the link, since `ps` shows a program's arguments to every account.
    if io::stdout().is_terminal() && open_in_browser(&format!("{}/_longhaul/", proxy.origin)) {
        tell("opening the dashboard in your browser");
    }
    tell(format!(
        "this link logs one browser in, within {LINK_MINUTES} minutes, and lets it read every conversation:"
    ));
    print(link)?;
    Ok(ExitCode::SUCCESS)
}

fn open_in_browser(url: &str) -> bool {
    let has_desktop = ["DISPLAY", "WAYLAND_DISPLAY"]
        .iter()
        .any(|name| std::env::var_os(name).is_some());
    let opener = if cfg!(target_os = "macos") {
        "open"
    } else if has_desktop {
        "xdg-open"
    } else {
        return false;
    };
    Command::new(opener)
        .arg(url)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .is_ok()
}
