//! Claude Code.

mod bedrock;
mod launch;
mod logs;
mod managed;
pub(super) mod policy;

pub use launch::settings_with;
use longhaul_providers::Api;
use longhaul_providers::catalogue::{Model, claude_version};
use longhaul_strategies::{Habits, KeptTail, usual_threshold};

use crate::Harness;

pub static HARNESS: Harness = Harness {
    habits: Habits {
        name: "claude-code",
        threshold,
        counts_new_outputs: true,
        compacts_warm: true,
        tail: KeptTail::Tokens(0.0),
        recovers_from_overflow: true,
        question_tool: Some("AskUserQuestion"),
        relays_refusals: true,
        ..Habits::UNKNOWN
    },
    title: "Claude Code",
    program: "claude",
    user_agent: Some("claude-cli/"),
    session_header: Some("x-claude-code-session-id"),
    agent_header: Some("x-claude-code-agent-id"),
    prepare: launch::prepare,
    obstacle: Some(|inquiry| policy::obstacle(inquiry, inquiry.program)),
    proxies_like_node: true,
    resume: Some("claude --resume"),
    list_sessions: Some("claude --resume"),
    start: "claude",
    logs: Some(&logs::LOGS),
    ..Harness::DEFAULT
};

/// Measured on version 2.1.
fn threshold(model: &Model, name: &str, api: Api, asks_long_window: bool) -> Option<u64> {
    let usual = usual_threshold(model, api);
    let own = match claude_version(name) {
        Some(version) if version > (4, 6) => 367_000,
        Some(_) if !asks_long_window => 167_000,
        _ => return usual,
    };
    Some(usual.map_or(own, |usual| usual.min(own)))
}
