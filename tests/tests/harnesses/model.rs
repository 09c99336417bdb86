//! The scripted model: it plays a list of moves, and answers the harness's side calls with plain text.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;

use longhaul_sim::{ModelAnswer, SeenPrompt, SimRole, Simulator, StallGate, UnitContent};

use crate::harness::Harness;

pub const FINISHED: &str = "The task is finished.";
pub const HARNESS_SUMMARY: &str =
    "<state_snapshot><summary>Many logs were read.</summary></state_snapshot>";

/// Words by which the harnesses ask for a summary at the end of the history.
const COMPACTION_WORDS: [&str; 3] = [
    "create a detailed summary",
    "CONTEXT CHECKPOINT COMPACTION",
    "<state_snapshot>",
];

pub enum Move {
    Say(ModelAnswer),
    /// Reads, with the harness's own tool, the file that the newest result names.
    ReadBack,
    /// Lets a stalled reply go, and takes a small step.
    Open(StallGate),
}

/// Steps up to this one are nearly all tool output, so pruning is enough. Later ones need a summary.
pub const TERSE_STEPS: u64 = 18;

/// Steps that each read one log.
pub fn work(harness: Harness, steps: Range<u64>) -> Vec<Move> {
    let step = |number| ModelAnswer {
        text: prose(number, if number < TERSE_STEPS { 60 } else { 9000 }),
        ..harness.shell(&format!("cat part-{number}.log"))
    };
    steps.map(|number| Move::Say(step(number))).collect()
}

/// Whether the prompt has the call of this step of [`work`].
pub fn has_call(prompt: &SeenPrompt, step: u64) -> bool {
    prompt.contains(&format!("cat part-{step}.log"))
}

/// Text that does not repeat, since Gemini CLI stops a model that seems to loop.
pub fn prose(seed: u64, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let character = |at: usize| {
        if at % 72 == 71 {
            '\n'
        } else if at % 6 == 5 {
            ' '
        } else {
            random.lowercase()
        }
    };
    (0..bytes).map(character).collect()
}

pub fn play(simulator: &Simulator, harness: Harness, spill_folder: PathBuf, moves: Vec<Move>) {
    let mut moves = VecDeque::from(moves);
    simulator.set_model(move |prompt| {
        if !is_agent_step(prompt) {
            return ModelAnswer::text(HARNESS_SUMMARY);
        }
        let answer = match moves.pop_front() {
            Some(Move::Say(answer)) => answer,
            Some(Move::ReadBack) => {
                let result = prompt.results().pop().unwrap_or_default();
                let start = result
                    .find(&*spill_folder.to_string_lossy())
                    .unwrap_or(result.len());
                let path = result[start..]
                    .split(|c: char| c.is_whitespace() || "\\\"'`,;)]>".contains(c))
                    .next();
                harness.read(path.unwrap_or_default().trim_end_matches('.'))
            }
            Some(Move::Open(gate)) => {
                gate.open();
                harness.shell("pwd")
            }
            None => ModelAnswer::text(FINISHED),
        };
        answer.thinking("What comes next?")
    });
}

pub fn is_agent_step(prompt: &SeenPrompt) -> bool {
    let mut newest = prompt
        .units
        .iter()
        .rev()
        .take_while(|unit| unit.role != SimRole::Assistant);
    let asks_for_summary = newest.any(|unit| {
        let text = unit.content.text();
        unit.role == SimRole::User
            && !text.contains("Many logs")
            && COMPACTION_WORDS.iter().any(|words| text.contains(words))
    });
    !asks_for_summary
        && prompt
            .units
            .iter()
            .any(|unit| matches!(&unit.content, UnitContent::Tools(tools) if tools.len() > 100))
}
