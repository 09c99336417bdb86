//! What one run of a transcript came to.

use std::ops::AddAssign;

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Outcome {
    /// With summaries, keep-warm calls, second reads and look-ups. Zero for an unpriced model.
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
    pub reasoning_cuts: u64,
    pub summaries: u64,
    pub keep_warm_calls: u64,
    pub harness_compactions: u64,
}

impl Outcome {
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
