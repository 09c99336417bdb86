//! pi. An extension redirects its calls: pi reads a provider's abilities from its URL, so that must not change.

use super::setup::{Setup, read_logins};

/// pi knows these only as its first argument, and they call no model.
const SUBCOMMANDS: [&str; 8] = ["install", "remove", "uninstall", "update", "list", "config", "auth", "mcp"];

pub fn prepare(setup: &mut Setup) -> anyhow::Result<()> {
    let extension = setup.write_script("longhaul.mjs", include_str!("scripts/pi.mjs"))?;
    (setup.arguments, setup.plain_subcommands) = (vec!["--extension".into(), extension], &SUBCOMMANDS);
    let logins = setup.environment.user_folder("PI_CODING_AGENT_DIR", ".pi/agent").join("auth.json");
    setup.login = read_logins(&logins, setup.environment);
    Ok(())
}
