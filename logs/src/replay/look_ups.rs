//! The steps that an agent takes to find its place again, after a cut or its harness's own compaction.
//!
//! Over 46 of Claude Code's own compactions in public logs, agents took 1.5 more steps that read a known file, and read
//! 26 KB more; searches and shell reads were not counted. The figures of two other tools come to 6 and 24 more requests.

use std::collections::HashSet;

use longhaul_providers::{Kind, Place};
use longhaul_strategies::{History, Layout};

/// The newest calls and results, on which the agent is taken to be working.
const WORKING_SET_TOKENS: f64 = 50_000.0;
/// After the loss of all of those. The loss of a part costs that part of them.
const STEPS_AFTER_FULL_LOSS: f64 = 6.0;
const BYTES_READ: usize = 3000;

#[derive(Default)]
pub struct LookUps {
    /// Of the last prompt.
    working_set: Vec<Act>,
    /// A fraction of a step waits for the next loss.
    owed: f64,
    taken: u64,
}

/// A call or a result, as a prompt shows it. A placeholder differs from its original in weight.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Act {
    call: Option<u64>,
    content: u64,
    weight: usize,
}

impl LookUps {
    /// Owes steps for what this prompt lacks of the last one's working set.
    pub fn charge_loss(&mut self, history: &History, layout: &Layout) {
        let shown: HashSet<Act> = newest_acts(history, layout).collect();
        let whole: usize = self.working_set.iter().map(|act| act.weight).sum();
        let lost: usize = self
            .working_set
            .iter()
            .filter(|act| !shown.contains(act))
            .map(|act| act.weight)
            .sum();
        self.owed += STEPS_AFTER_FULL_LOSS * lost as f64 / whole.max(1) as f64;
    }

    pub fn note_prompt(&mut self, history: &History, layout: &Layout, bytes_per_token: f64) {
        self.forget_prompt();
        let mut room = WORKING_SET_TOKENS * bytes_per_token;
        for act in newest_acts(history, layout) {
            self.working_set.push(act);
            room -= act.weight as f64;
            if room <= 0.0 {
                break;
            }
        }
    }

    /// The next prompt costs no step, whatever it lacks.
    pub fn forget_prompt(&mut self) {
        self.working_set.clear();
    }

    /// What the agent reads, if it owes a step. It is filler, so that no look-up improves recall.
    pub fn take(&mut self) -> Option<String> {
        if self.owed < 1.0 {
            return None;
        }
        self.owed -= 1.0;
        self.taken += 1;
        Some(format!("{:x<BYTES_READ$}", self.taken))
    }
}

fn newest_acts(history: &History, layout: &Layout) -> impl Iterator<Item = Act> {
    layout
        .pieces
        .array_windows()
        .rev()
        .filter_map(|[before, piece]| {
            let Place::Item(item) = piece.place else {
                return None;
            };
            let part = history.items[item].part;
            let call = match &part.kind {
                Kind::Call(call) => call.id,
                Kind::Output(output) => output.call,
                _ => return None,
            };
            Some(Act {
                call,
                content: part.hash,
                weight: piece.weight_through - before.weight_through,
            })
        })
}
