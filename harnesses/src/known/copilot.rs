//! GitHub Copilot CLI, with the user's own provider. It treats every provider's URL alike, so only that is changed.
//!
//! It is not given the spill folder, to which it could then write. The proxy answers its refused reads instead.

use longhaul_providers::Api;
use longhaul_providers::catalogue::{Model, claude_version};
use longhaul_strategies::{Habits, threshold_at_most};

use crate::Harness;
use crate::launch::LaunchBuilder;

pub static HARNESS: Harness = Harness {
    habits: Habits {
        name: "copilot-cli",
        system_words: Some("You are the GitHub Copilot CLI"),
        threshold,
        compacts_warm: true,
        question_tool: Some("ask_user"),
        ..Habits::UNKNOWN
    },
    title: "Copilot CLI",
    program: "copilot",
    prepare,
    shell_variable: Some("COPILOT_CLI"),
    list_sessions: Some("copilot --resume"),
    start: "copilot -i",
    ..Harness::DEFAULT
};

const BASE_URL: &str = "COPILOT_PROVIDER_BASE_URL";
const TRANSPORT: &str = "COPILOT_PROVIDER_TRANSPORT";
/// Four fifths of the 128,000 tokens that it allows a model which it does not know.
const UNLISTED_THRESHOLD: u64 = 102_400;

fn prepare(setup: &mut LaunchBuilder) -> anyhow::Result<()> {
    // The variable replaces GitHub's own routing, and so the user's subscription.
    if setup.environment.get(BASE_URL).is_none() {
        setup.cannot_route(
            "Copilot CLI on a GitHub login",
            &format!("only a provider in {BASE_URL} can be routed"),
        );
        return Ok(());
    }
    setup.route_variable(BASE_URL, None);
    // A WebSocket keeps the history at the provider.
    if setup.launch.variables.contains_key(BASE_URL) && setup.environment.get(TRANSPORT).is_some() {
        setup.launch.variables.insert(TRANSPORT, "http".into());
    }
    Ok(())
}

/// It compacts at four fifths of what the window leaves beside the output, and also where its own count of the whole
/// history passes that. Measured on version 1.0.102.
fn threshold(model: &Model, name: &str, api: Api, _asks_long_window: bool) -> Option<u64> {
    let listed = threshold_at_most(model, api, |window| window * 7 / 10);
    if is_spelled_as_github_does(name) {
        return listed;
    }
    Some(listed.map_or(UNLISTED_THRESHOLD, |listed| listed.min(UNLISTED_THRESHOLD)))
}

/// Its list of models has `claude-sonnet-4.6`, and not Anthropic's own `claude-sonnet-4-6`.
fn is_spelled_as_github_does(name: &str) -> bool {
    match claude_version(name) {
        Some((_, minor)) => name.starts_with("claude-") && (minor == 0 || name.contains('.')),
        None => name.starts_with("gpt-") || name.starts_with("gemini-"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_that_it_does_not_know_by_that_name_is_compacted_early() {
        let of = |name| {
            let model = Model {
                window: Some(1_000_000),
                ..longhaul_providers::catalogue::Catalogue::default().find(
                    name,
                    Api::Anthropic,
                    0.0,
                )
            };
            threshold(&model, name, Api::Anthropic, false)
        };
        assert_eq!(of("claude-sonnet-4.6"), Some(700_000));
        assert_eq!(of("claude-sonnet-4-6"), Some(102_400));
        assert_eq!(of("deepseek-v4"), Some(102_400));
    }
}
