//! How a harness pays for its calls.

use std::collections::BTreeMap;
use std::path::Path;

use crate::environment::read_text;
use crate::{Environment, read_json};

/// How the harness seems to pay.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PaymentMethod {
    #[default]
    Key,
    Subscription,
    /// A subscription, and one on which no call can keep the cache warm.
    ChatGpt,
}

impl PaymentMethod {
    /// For a harness of many providers: each that it is logged in to, and whether by OAuth. It can also take a key
    /// from the environment.
    pub(crate) fn among(logins: &[(String, bool)], environment: &Environment) -> PaymentMethod {
        let is_chatgpt =
            |(provider, is_oauth): &(String, bool)| provider.starts_with("openai") && *is_oauth;
        let keys = ["ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY"];
        let has_other_key = keys.iter().any(|key| environment.get(key).is_some());
        if !logins.iter().any(|(_, is_oauth)| *is_oauth) {
            PaymentMethod::Key
        } else if logins.iter().all(is_chatgpt) && !has_other_key {
            PaymentMethod::ChatGpt
        } else {
            PaymentMethod::Subscription
        }
    }
}

/// Reads a file of logins by provider.
pub(crate) fn read_logins(path: &Path, environment: &Environment) -> PaymentMethod {
    let logins: BTreeMap<String, serde_json::Value> = read_json(path).unwrap_or_default();
    let logins = logins
        .into_iter()
        .map(|(provider, login)| (provider, login["type"] == "oauth"));
    PaymentMethod::among(&Vec::from_iter(logins), environment)
}

/// For a file whose form we do not read: any of these words in it is a sign of a subscription.
pub(crate) fn login_by_words(path: &Path, words: &[&str]) -> PaymentMethod {
    let text = read_text(path).ok().flatten().unwrap_or_default();
    if words.iter().any(|word| text.contains(word)) {
        PaymentMethod::Subscription
    } else {
        PaymentMethod::Key
    }
}
