//! pi. An extension redirects its calls: pi reads a provider's abilities from its URL, so that must not change.

mod logs;

use std::path::PathBuf;

use longhaul_strategies::{Habits, threshold_on_any_api};

use crate::launch::{LaunchBuilder, read_logins};
use crate::{Environment, Harness};

pub static HARNESS: Harness = Harness {
    habits: Habits {
        name: "pi",
        // It mostly sends its SDKs' user agents.
        system_words: Some("operating inside pi"),
        threshold: threshold_on_any_api,
        recovers_from_overflow: true,
        ..Habits::UNKNOWN
    },
    title: "pi",
    program: "pi",
    user_agent: Some("pi "),
    prepare,
    proxies_like_node: true,
    resume: Some("pi --session"),
    list_sessions: Some("pi --resume"),
    start: "pi",
    logs: Some(&logs::LOGS),
    ..Harness::DEFAULT
};

/// pi knows these only as its first argument, and they call no model.
const SUBCOMMANDS: [&str; 8] = [
    "install",
    "remove",
    "uninstall",
    "update",
    "list",
    "config",
    "auth",
    "mcp",
];

fn prepare(setup: &mut LaunchBuilder) -> anyhow::Result<()> {
    let extension = setup.write_script("longhaul.mjs", include_str!("pi.mjs"))?;
    setup.launch.arguments = vec!["--extension".into(), extension];
    setup.launch.plain_subcommands = &SUBCOMMANDS;
    setup.launch.login = read_logins(
        &folder(setup.environment).join("auth.json"),
        setup.environment,
    );
    Ok(())
}

fn folder(environment: &Environment) -> PathBuf {
    environment.user_folder("PI_CODING_AGENT_DIR", ".pi/agent")
}
