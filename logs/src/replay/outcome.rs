//! What one run of a transcript came to.

use std::ops::AddAssign;

use longhaul_providers::Usage;
use longhaul_strategies::quota::QuotaAmount;
use serde::Serialize;

/// A run's outcome, with the quota that it would use on a subscription.
#[derive(Clone, Copy, Default)]
pub struct RunResult {
    pub outcome: Outcome,
    pub quota: QuotaAmount,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Outcome {
    /// It includes summaries, keep-warm calls, second reads and look-ups, and is zero for an unpriced model.
    pub usd: f64,
    /// The agent's calls, second reads and look-ups included, and the sum of their prompts.
    pub calls: u64,
    pub prompt_tokens: u64,
    /// Steps that quoted earlier output, and those for which the prompt no longer held it.
    pub quoting_steps: u64,
    pub rereads: u64,
    /// Steps that the agent took to find its place again.
    pub look_ups: u64,
    pub cuts: u64,
    /// The cuts that cost the model the reasoning of an open turn.
    pub reasoning_cuts: u64,
    pub summaries: u64,
    pub keep_warm_calls: u64,
    pub harness_compactions: u64,
}

impl Outcome {
    pub(super) fn add_call(&mut self, usage: &Usage) {
        self.calls += 1;
        self.prompt_tokens += usage.prompt();
    }

    /// The share of the quoting steps whose prompt still held what they quoted.
    pub fn recall(&self) -> Option<f64> {
        (self.quoting_steps > 0).then(|| 1.0 - self.rereads as f64 / self.quoting_steps as f64)
    }
}

impl AddAssign for Outcome {
    fn add_assign(&mut self, other: Outcome) {
        self.usd += other.usd;
        self.calls += other.calls;
        self.prompt_tokens += other.prompt_tokens;
        self.quoting_steps += other.quoting_steps;
        self.rereads += other.rereads;
        self.look_ups += other.look_ups;
        self.cuts += other.cuts;
        self.reasoning_cuts += other.reasoning_cuts;
        self.summaries += other.summaries;
        self.keep_warm_calls += other.keep_warm_calls;
        self.harness_compactions += other.harness_compactions;
    }
}
