//! opencode. A plugin redirects its calls, so that every provider and login keeps its own URL and settings.

use anyhow::{Context, anyhow};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::setup::{Setup, read_logins};

const INLINE_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

/// opencode adds these plugins to those in the user's files.
#[derive(Serialize, Deserialize)]
struct InlineConfig {
    #[serde(default)]
    plugin: Vec<Value>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

pub fn prepare(setup: &mut Setup) -> anyhow::Result<()> {
    let environment = setup.environment;
    if setup.has_argument("--pure") || environment.get("OPENCODE_PURE").is_some() {
        setup.cannot_route("opencode in pure mode", "it loads no plugins");
    }
    let script = setup.write_script("opencode.mjs", include_str!("scripts/opencode.mjs"))?;
    let script = Url::from_file_path(&script).map_err(|()| anyhow!("{script} is not an absolute path"))?;
    let given = environment.get(INLINE_CONFIG).unwrap_or("{}");
    let mut config: InlineConfig =
        serde_json::from_str(given).ok().with_context(|| format!("{INLINE_CONFIG} is not plain JSON"))?;
    config
        .plugin
        .retain(|plugin| !plugin.as_str().is_some_and(|url| url.contains("/runs/") && url.ends_with("/opencode.mjs")));
    config.plugin.push(script.as_str().into());
    setup.variables.insert(INLINE_CONFIG, serde_json::to_string(&config)?);
    // With any plugin, opencode waits for an npm install, whose retries take over a minute when offline.
    if environment.get("npm_config_fetch_retries").is_none() {
        setup.variables.insert("npm_config_fetch_retries", "0".into());
    }
    setup.login =
        read_logins(&environment.user_folder("XDG_DATA_HOME", ".local/share").join("opencode/auth.json"), environment);
    Ok(())
}
