//! Gemini CLI. Its base-URL variable also changes the way that it logs in, so a preloaded script redirects it.
//!
//! It is not given the spill folder, which it would list in the prompt, search and be able to write to.
//! The proxy answers its refused reads instead.

mod logs;

use longhaul_strategies::{Habits, KeptTail};

use crate::launch::{LaunchBuilder, PaymentMethod};
use crate::{Environment, Harness};

pub static HARNESS: Harness = Harness {
    habits: Habits {
        name: "gemini-cli",
        tail: KeptTail::Share(0.3),
        question_tool: Some("ask_user"),
        ..Habits::UNKNOWN
    },
    title: "Gemini CLI",
    program: "gemini",
    user_agent: Some("GeminiCLI"),
    prepare,
    unexported: &["NODE_OPTIONS"],
    proxies_like_node: true,
    shell_variable: Some("GEMINI_CLI"),
    list_sessions: Some("gemini --list-sessions"),
    start: "gemini -i",
    logs: Some(&logs::LOGS),
    ..Harness::DEFAULT
};

fn prepare(setup: &mut LaunchBuilder) -> anyhow::Result<()> {
    setup.preload_in_node("gemini.mjs", include_str!("gemini.mjs"))?;
    // A Google login's calls do not use `fetch`.
    setup.route_variable(
        "CODE_ASSIST_ENDPOINT",
        Some("https://cloudcode-pa.googleapis.com"),
    );
    if setup.has_argument("-s")
        || setup.has_argument("--sandbox")
        || setup.environment.get("GEMINI_SANDBOX").is_some()
    {
        setup.cannot_route(
            "Gemini CLI inside a container sandbox",
            "the container cannot reach this machine's loopback",
        );
    }
    if has_google_login(setup.environment) {
        setup.launch.login = PaymentMethod::Subscription;
    }
    Ok(())
}

fn has_google_login(environment: &Environment) -> bool {
    environment
        .user_folder("GEMINI_CLI_HOME", "")
        .join(".gemini/oauth_creds.json")
        .exists()
}
