//! Whether a log's calls were paid for by a subscription. Few logs say, so today's logins stand in.

use super::{Log, Subscribed};
use crate::known::log_formats;
use crate::{Environment, Harness};

/// What harnesses call the providers that serve only subscriptions.
const SUBSCRIPTION_PROVIDERS: [&str; 4] = [
    "openai-codex",
    "github-copilot",
    "google-gemini-cli",
    "google-antigravity",
];

pub struct Logins {
    /// The user's own answer, for every log.
    stated: Option<bool>,
    subscribed: Vec<(&'static Harness, Subscribed)>,
}

impl Logins {
    pub fn find(environment: &Environment, stated: Option<bool>) -> Logins {
        let subscribed = log_formats()
            .map(|(harness, logs)| (harness, (logs.subscribed)(environment)))
            .collect();
        Logins { stated, subscribed }
    }

    pub fn is_subscription(&self, log: &Log) -> bool {
        let is_its_login = match self
            .subscribed
            .iter()
            .find(|(harness, _)| harness.name() == log.harness.name())
        {
            Some((_, Subscribed::Wholly(is_subscribed))) => *is_subscribed,
            Some((_, Subscribed::At(providers))) => log
                .provider
                .as_ref()
                .is_some_and(|name| providers.contains(name)),
            None => false,
        };
        let has_no_other_way = log
            .provider
            .as_deref()
            .is_some_and(|name| SUBSCRIPTION_PROVIDERS.contains(&name));
        self.stated
            .or(log.subscription)
            .unwrap_or(has_no_other_way || is_its_login)
    }
}
