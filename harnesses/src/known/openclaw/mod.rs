//! OpenClaw. Behind another base URL it would drop its betas, cache keys and service tiers, so a preloaded script
//! redirects its calls.

use longhaul_strategies::{Habits, threshold_at_most};

use crate::Harness;
use crate::launch::{LaunchBuilder, login_by_words};

pub static HARNESS: Harness = Harness {
    habits: Habits {
        name: "openclaw",
        system_words: Some("running inside OpenClaw"),
        threshold: |model, _, api, _| {
            threshold_at_most(model, api, |window| window - RESERVE.min(window / 4))
        },
        question_tool: Some("ask_user"),
        ..Habits::UNKNOWN
    },
    title: "OpenClaw",
    program: "openclaw",
    prepare,
    unexported: &["NODE_OPTIONS"],
    proxies_like_node: true,
    shell_variable: Some("OPENCLAW_SHELL"),
    list_sessions: Some("openclaw sessions"),
    start: "openclaw tui --local --message",
    ..Harness::DEFAULT
};

/// The tokens that it keeps free.
const RESERVE: u64 = 20_000;

fn prepare(setup: &mut LaunchBuilder) -> anyhow::Result<()> {
    setup.preload_in_node("openclaw.mjs", include_str!("openclaw.mjs"))?;
    let takes_turns = setup.has_argument("agent") || setup.has_argument("tui");
    if takes_turns && !setup.has_argument("--local") && !setup.has_argument("exec") {
        let advice = "add --local, or start the Gateway with `longhaul run openclaw gateway`";
        setup.launch.warnings.push(format!(
            "OpenClaw's Gateway makes these calls, and not this process: {advice}"
        ));
    }
    let settings = setup
        .environment
        .user_folder("OPENCLAW_STATE_DIR", ".openclaw")
        .join("openclaw.json");
    setup.launch.login = login_by_words(&settings, &["\"oauth\""]);
    Ok(())
}
