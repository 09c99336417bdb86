//! opencode. A plugin redirects its calls, so that every provider and login keeps its own URL and settings.

mod logs;
mod version2;

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use longhaul_strategies::{Habits, threshold_on_any_api};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use crate::launch::{LaunchBuilder, read_logins};
use crate::{Environment, Harness};

pub static HARNESS: Harness = Harness {
    habits: HABITS,
    habits_of_version: version2::habits,
    title: "opencode",
    program: "opencode",
    other_program: Some("opencode2"),
    user_agent: Some("opencode/"),
    session_header: Some("x-parent-session-id"),
    prepare,
    unexported: &["npm_config_fetch_retries"],
    resume: Some("opencode --session"),
    list_sessions: Some("opencode session list"),
    start: "opencode --prompt",
    logs: Some(&logs::LOGS),
    ..Harness::DEFAULT
};

/// The habits of version 1.
const HABITS: Habits = Habits {
    name: "opencode",
    threshold: threshold_on_any_api,
    recovers_from_overflow: true,
    question_tool: Some("question"),
    ..Habits::UNKNOWN
};

const INLINE_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

/// opencode adds these plugins to those in the user's files.
#[derive(Serialize, Deserialize)]
struct InlineConfig {
    #[serde(default)]
    plugin: Vec<Value>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

fn prepare(setup: &mut LaunchBuilder) -> anyhow::Result<()> {
    if version2::is_installed_as(&setup.launch.program) {
        return version2::prepare(setup);
    }
    let environment = setup.environment;
    if setup.has_argument("--pure") || environment.get("OPENCODE_PURE").is_some() {
        setup.cannot_route("opencode in pure mode", "it loads no plugins");
    }
    let script = setup.write_script("opencode.mjs", include_str!("opencode1.mjs"))?;
    add_plugin(setup, &script)?;
    // With any plugin, opencode waits for an npm install, whose retries take over a minute when offline.
    if environment.get("npm_config_fetch_retries").is_none() {
        setup
            .launch
            .variables
            .insert("npm_config_fetch_retries", "0".into());
    }
    setup.launch.login = read_logins(&data_folder(environment).join("auth.json"), environment);
    Ok(())
}

/// It takes the place of the plugin of an enclosing run, or of `longhaul env`.
fn add_plugin(setup: &mut LaunchBuilder, path: &str) -> anyhow::Result<()> {
    let url = Url::from_file_path(path).map_err(|()| anyhow!("{path} is not an absolute path"))?;
    let given = setup.environment.get(INLINE_CONFIG).unwrap_or("{}");
    let mut config: InlineConfig = serde_json::from_str(given)
        .ok()
        .with_context(|| format!("{INLINE_CONFIG} is not plain JSON"))?;
    let is_ours = |url: &str| {
        url.contains("/runs/")
            && ["/opencode.mjs", "/plugin"]
                .iter()
                .any(|end| url.ends_with(end))
    };
    config
        .plugin
        .retain(|plugin| !plugin.as_str().is_some_and(is_ours));
    config.plugin.push(url.as_str().into());
    setup
        .launch
        .variables
        .insert(INLINE_CONFIG, serde_json::to_string(&config)?);
    Ok(())
}

fn data_folder(environment: &Environment) -> PathBuf {
    environment
        .user_folder("XDG_DATA_HOME", ".local/share")
        .join("opencode")
}
