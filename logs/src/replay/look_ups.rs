//! The steps that an agent takes to find its place again, after a cut or its harness's own compaction.
//!
//! Over 46 of Claude Code's own compactions in public logs, agents took 1.5 more steps that read a known file, and read
//! 26 KB more; searches and shell reads were not counted. The figures of two other tools come to 6 and 24 more requests.

use std::collections::HashSet;

use longhaul_providers::{Kind, Place};
use longhaul_strategies::{History, Layout};

/// The agent is taken to be working on this much of the newest calls and results.
const WORKING_SET_TOKENS: f64 = 50_000.0;
/// The look-ups after the whole working set is lost. A smaller loss costs proportionally fewer.
const STEPS_AFTER_FULL_LOSS: f64 = 6.0;
/// The size of what one look-up reads.
const BYTES_READ: usize = 3000;

#[derive(Default)]
pub struct LookUps {
    /// The newest calls and results of the last prompt.
    working_set: Vec<ToolItem>,
    /// The look-ups still to be made. A fraction is carried over to the next loss.
    owed: f64,
    taken: u64,
}

/// A call or a result, as a prompt shows it. A placeholder differs from its original in weight.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ToolItem {
    call: Option<u64>,
    content: u64,
    weight: usize,
}

impl LookUps {
    /// Adds look-ups for what this prompt lacks of the last one's working set.
    pub fn charge_loss(&mut self, history: &History, layout: &Layout) {
        let shown: HashSet<ToolItem> = newest_tool_items(history, layout).collect();
        let whole: usize = self.working_set.iter().map(|item| item.weight).sum();
        let lost: usize = self
            .working_set
            .iter()
            .filter(|item| !shown.contains(item))
            .map(|item| item.weight)
            .sum();
        self.owed += STEPS_AFTER_FULL_LOSS * lost as f64 / whole.max(1) as f64;
    }

    pub fn note_prompt(&mut self, history: &History, layout: &Layout, bytes_per_token: f64) {
        self.forget_prompt();
        let mut room = WORKING_SET_TOKENS * bytes_per_token;
        for item in newest_tool_items(history, layout) {
            self.working_set.push(item);
            room -= item.weight as f64;
            if room <= 0.0 {
                break;
            }
        }
    }

    /// The next prompt costs no step, whatever it lacks.
    pub fn forget_prompt(&mut self) {
        self.working_set.clear();
    }

    /// What the agent reads, if a look-up is due. It is filler, so that no look-up improves recall.
    pub fn take(&mut self) -> Option<String> {
        if self.owed < 1.0 {
            return None;
        }
        self.owed -= 1.0;
        self.taken += 1;
        Some(format!("{:x<BYTES_READ$}", self.taken))
    }
}

fn newest_tool_items(history: &History, layout: &Layout) -> impl Iterator<Item = ToolItem> {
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
            Some(ToolItem {
                call,
                content: part.hash,
                weight: piece.weight_through - before.weight_through,
            })
        })
}
