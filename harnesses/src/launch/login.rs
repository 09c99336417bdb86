//! How a harness pays for its calls.

use std::collections::BTreeMap;
use std::path::Path;

use crate::{Environment, read_json};

/// How the harness seems to pay.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Login {
    #[default]
    Key,
    Subscription,
    /// A subscription, and one on which no call can keep the cache warm.
    ChatGpt,
}

/// Reads a file of logins by provider. A harness that keeps one can also take a key from the environment.
pub(crate) fn read_logins(path: &Path, environment: &Environment) -> Login {
    let logins: BTreeMap<String, serde_json::Value> = read_json(path).unwrap_or_default();
    let is_chatgpt =
        |(provider, login): (&String, &serde_json::Value)| provider.starts_with("openai") && login["type"] == "oauth";
    let has_other_key =
        ["ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY"].iter().any(|key| environment.get(key).is_some());
    match logins.values().any(|login| login["type"] == "oauth") {
        true if logins.iter().all(is_chatgpt) && !has_other_key => Login::ChatGpt,
        true => Login::Subscription,
        false => Login::Key,
    }
}
