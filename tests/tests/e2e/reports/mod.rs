//! What a user can see and order: breaks, context, cost, budgets, controls and the dashboard.

mod bill;
mod breaks;
mod budgets;
mod context;
mod cost;
mod figures;
mod harm;
mod holdout;
mod listing;
mod orders;
mod quiz;
mod quota;
mod saving;

use std::sync::Arc;

use longhaul_sim::{ModelAnswer, SeenCall};
use longhaul_tests::{Agent, Proxy, lines};
use serde_json::{Value, json};

/// Prunes shell output within a few steps, and writes no summary.
const TIGHT: &str = "spill.above_bytes = 30000\ncompact.limit_tokens = 40000\ncompact.enabled = false\nprune.keep_recent_tokens = 4000\n";

/// A step without thinking, so that the past can change without the provider refusing it.
fn work(agent: &mut Agent, label: &str, bytes: usize) -> Arc<SeenCall> {
    let record = agent.ask(ModelAnswer::call(
        "bash",
        json!({"command": format!("make {label}")}),
    ));
    agent.conversation.results([lines(label, bytes)]);
    record
}

fn work_steps(agent: &mut Agent, steps: usize, bytes: usize) {
    for _ in 0..steps {
        work(
            agent,
            &format!("job{}", agent.conversation.messages.len() / 2),
            bytes,
        );
    }
}

#[track_caller]
fn cli(proxy: &Proxy, args: &[&str]) -> String {
    proxy.settle();
    proxy.cli(args).success()
}

#[track_caller]
fn cli_json(proxy: &Proxy, args: &[&str]) -> Value {
    serde_json::from_str(&cli(proxy, &[args, &["--json"]].concat())).unwrap()
}

/// What a command that must fail says.
#[track_caller]
fn refusal(proxy: &Proxy, args: &[&str]) -> String {
    proxy.settle();
    let finished = proxy.cli(args);
    assert_ne!(finished.code, Some(0), "{}", finished.stdout);
    finished.stderr
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() < 1e-5, "{found} is not {expected}");
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts
        .iter()
        .for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

/// The sum of the samples whose line starts with `name` and holds `label`.
fn metric(proxy: &Proxy, name: &str, label: &str) -> f64 {
    let text = proxy.get("/metrics").text();
    let samples = text
        .lines()
        .filter(|line| line.starts_with(&format!("longhaul_{name}{{")) && line.contains(label));
    samples
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}
