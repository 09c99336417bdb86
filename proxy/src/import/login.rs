//! Whether a log's calls were paid for by a subscription. Few logs say, so today's logins stand in.

use std::path::Path;

use longhaul_strategies::Harness;
use serde_json::Value;

use crate::launch::Environment;
use crate::replay::logs::Log;

/// What pi and opencode call the providers that serve only subscriptions.
const SUBSCRIPTION_PROVIDERS: [&str; 4] = ["openai-codex", "github-copilot", "google-gemini-cli", "google-antigravity"];

pub struct Logins {
    /// The user's own answer, for every log.
    stated: Option<bool>,
    /// The harnesses that are logged in to a subscription, with the provider where they have several.
    subscribed: Vec<(Harness, Option<String>)>,
}

impl Logins {
    pub fn find(environment: &Environment, stated: Option<bool>) -> Logins {
        let folder = |variable, default| environment.user_folder(variable, default);
        let mut subscribed = Vec::new();
        let claude = read(&folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"));
        let has_key = claude["primaryApiKey"].is_string() || environment.get("ANTHROPIC_API_KEY").is_some();
        if claude["oauthAccount"].is_object() && !has_key {
            subscribed.push((Harness::ClaudeCode, None));
        }
        if folder("GEMINI_CLI_HOME", "").join(".gemini/oauth_creds.json").exists() {
            subscribed.push((Harness::GeminiCli, None));
        }
        let by_provider = [
            (Harness::Pi, folder("PI_CODING_AGENT_DIR", ".pi/agent").join("auth.json")),
            (Harness::Opencode, folder("XDG_DATA_HOME", ".local/share").join("opencode/auth.json")),
        ];
        for (harness, path) in by_provider {
            let logins = read(&path);
            let logins = logins.as_object().into_iter().flatten().filter(|(_, login)| login["type"] == "oauth");
            subscribed.extend(logins.map(|(provider, _)| (harness, Some(provider.clone()))));
        }
        Logins { stated, subscribed }
    }

    pub fn is_subscription(&self, log: &Log) -> bool {
        let is_its_login = |(harness, provider): &(Harness, Option<String>)| {
            *harness == log.harness && (provider.is_none() || *provider == log.provider)
        };
        let has_no_other_way = log.provider.as_deref().is_some_and(|name| SUBSCRIPTION_PROVIDERS.contains(&name));
        self.stated.or(log.subscription).unwrap_or_else(|| has_no_other_way || self.subscribed.iter().any(is_its_login))
    }
}

/// A file that is missing or damaged shows no login.
fn read(path: &Path) -> Value {
    std::fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}
