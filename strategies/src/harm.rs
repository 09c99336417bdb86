//! The harm meter: what the agent did again, apart for outputs that we had removed and for those still in its view.

use std::ops::AddAssign;

use longhaul_providers::{Action, Gist};
use serde::{Deserialize, Serialize};

use crate::read_back::is_read_back;
use crate::{Decision, EditKind, History, Situation, State, View};

/// A read repeats an earlier one that held this share of its lines.
const REPEATED_SHARE: f64 = 0.9;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Harm {
    pub removed: Redone,
    pub in_view: Redone,
    /// Cuts in the middle of a turn that took the model's reasoning.
    pub dropped_reasoning: u32,
}

/// What the agent did about the outputs on one side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Redone {
    /// All that have ever been on this side.
    pub outputs: u32,
    /// Reads and searches of our files.
    pub read_backs: u32,
    /// Reads and searches of the source that gave known lines.
    pub reads: u32,
    /// Other calls that gave the same result again.
    pub calls: u32,
    /// Edits of files whose last read is on this side.
    pub edits: u32,
    pub failed_edits: u32,
}

/// A conversation's counts, and what they have seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Meter {
    harm: Harm,
    /// The print of the outputs that have been counted.
    counted: u64,
    /// That of the last history whose newest step did nothing but make up for what we had removed.
    redone: u64,
}

impl Redone {
    pub fn total(&self) -> u32 {
        self.read_backs + self.reads + self.calls + self.failed_edits
    }
}

impl AddAssign for Redone {
    fn add_assign(&mut self, other: Redone) {
        self.outputs += other.outputs;
        self.read_backs += other.read_backs;
        self.reads += other.reads;
        self.calls += other.calls;
        self.edits += other.edits;
        self.failed_edits += other.failed_edits;
    }
}

impl AddAssign for Harm {
    fn add_assign(&mut self, other: Harm) {
        self.removed += other.removed;
        self.in_view += other.in_view;
        self.dropped_reasoning += other.dropped_reasoning;
    }
}

impl Harm {
    /// Whether removed outputs have been fetched again as often as the agent would have done anyway, so that any more
    /// is our doing.
    fn has_usual_repeats(&self) -> bool {
        let Harm { removed, in_view, .. } = self;
        let usual_rate = f64::from(in_view.total()) / f64::from(in_view.outputs.max(1));
        f64::from(removed.total() - removed.read_backs) >= (usual_rate * f64::from(removed.outputs)).floor()
    }
}

impl Meter {
    pub fn is_unused(&self) -> bool {
        *self == Meter::default()
    }

    /// Whether the agent would not have taken the newest step without us.
    pub fn is_newest_redone(&self, history: &History) -> bool {
        self.redone == history.keys().print
    }
}

impl State {
    /// Since the conversation's start, or that of the one from which it forked.
    pub fn harm(&self) -> Harm {
        self.meter.harm
    }

    /// Goes on counting from where `earlier` stopped.
    pub fn continue_harm_of(&mut self, earlier: &State) {
        self.meter = earlier.meter;
    }
}

impl Decision {
    /// Counts an answered request, before it is settled, and returns what it adds. The agent made its newest calls
    /// with the view `seen`, and the request went out with `sent`.
    pub fn count_harm(&mut self, situation: &Situation, history: &History, seen: &View, sent: &View) -> Harm {
        let (meter, keys, newest) = (&mut self.state.meter, history.keys(), history.newest().outputs.clone());
        let mut added = Harm::default();
        if std::mem::replace(&mut meter.counted, keys.outputs_print) != keys.outputs_print {
            let judge = Judge { situation, history, seen };
            newest.clone().for_each(|output| judge.count(output, &mut added));
            added.in_view.outputs = newest.clone().filter(|&output| !has_left(history, sent, output)).count() as u32;
            let is_ours = added.removed.read_backs > 0 || meter.harm.has_usual_repeats();
            if is_ours && !newest.is_empty() && added.removed.total() as usize == newest.len() {
                meter.redone = keys.print;
            }
        }
        if self.cut.is_some() || self.spilled > 0 {
            let leaves = |&output: &usize| has_left(history, sent, output) && !has_left(history, seen, output);
            added.removed.outputs = (0..history.outputs.len()).filter(leaves).count() as u32;
            added.dropped_reasoning = u32::from(!history.is_human_turn() && sent.lost_thinking != seen.lost_thinking);
        }
        meter.harm += added;
        added
    }
}

/// Wholly or in part.
fn has_left(history: &History, view: &View, output: usize) -> bool {
    view.hides(history.outputs[output].step) || view.edit(history, output).is_some_and(|it| it.kind != EditKind::Answer)
}

struct Judge<'a> {
    situation: &'a Situation<'a>,
    history: &'a History<'a>,
    seen: &'a View,
}

impl<'a> Judge<'a> {
    fn count(&self, output: usize, harm: &mut Harm) {
        if is_read_back(self.situation, self.history, self.seen, output) {
            harm.removed.read_backs += 1;
            return;
        }
        let Some(call) = self.history.call_of(output).map(|call| call.gist()) else { return };
        let (sources, redone): (Vec<usize>, _) = match call.action {
            Action::Read | Action::Search => (self.reads_with_its_lines(output, call), Redone { reads: 1, ..NOTHING }),
            Action::Run | Action::Ask | Action::Skill | Action::Other => {
                (self.equal_calls(output), Redone { calls: 1, ..NOTHING })
            }
            Action::Edit => {
                let failed_edits = u32::from(self.history.output(output).gist().failed);
                (Vec::from_iter(self.last_read(call)), Redone { edits: 1, failed_edits, ..NOTHING })
            }
            Action::Plan => return,
        };
        if sources.iter().any(|&source| !has_left(self.history, self.seen, source)) {
            harm.in_view += redone;
        } else if !sources.is_empty() {
            harm.removed += redone;
        }
    }

    /// The outputs of earlier steps with their calls, newest first.
    fn earlier(&self) -> impl Iterator<Item = (usize, &'a Gist)> {
        let history = self.history;
        let outputs = (0..history.newest().outputs.start).rev();
        outputs.filter_map(move |output| Some((output, history.call_of(output)?.gist())))
    }

    /// Back to the last edit of its file, after which an agent looks again anyway.
    fn reads_with_its_lines(&self, output: usize, call: &Gist) -> Vec<usize> {
        let holds_its_lines = |earlier: usize| {
            let [lines, known] = [output, earlier].map(|output| &self.history.output(output).gist().lines);
            let repeated = lines.iter().filter(|line| known.binary_search(line).is_ok()).count();
            !lines.is_empty() && repeated as f64 >= REPEATED_SHARE * lines.len() as f64
        };
        let related = self.earlier().filter(|(_, other)| other.subject == call.subject || names_a_file_of(call, other));
        let unchanged = related.take_while(|(_, other)| other.action != Action::Edit);
        unchanged.map(|(earlier, _)| earlier).filter(|&earlier| holds_its_lines(earlier)).collect()
    }

    /// Back to the last edit of any file, after which a command is worth running again.
    fn equal_calls(&self, output: usize) -> Vec<usize> {
        let act = |it: usize| (self.history.call_of(it).map(|call| call.part.hash), self.history.output(it).part.hash);
        let unchanged = self.earlier().take_while(|(_, other)| other.action != Action::Edit);
        unchanged.map(|(earlier, _)| earlier).filter(|&earlier| act(earlier) == act(output)).collect()
    }

    fn last_read(&self, edit: &Gist) -> Option<usize> {
        let is_of_its_file = |other: &Gist| other.action == Action::Read && shares_a_file(edit, other);
        self.earlier().find(|(_, other)| is_of_its_file(other)).map(|(read, _)| read)
    }
}

const NOTHING: Redone = Redone { outputs: 0, read_backs: 0, reads: 0, calls: 0, edits: 0, failed_edits: 0 };

/// One call may give a whole path, and another only its end.
fn shares_a_file(call: &Gist, other: &Gist) -> bool {
    let ends_with = |whole: &str, end: &str| std::path::Path::new(whole).ends_with(end.trim_start_matches("./"));
    call.files.iter().any(|file| other.files.iter().any(|path| ends_with(file, path) || ends_with(path, file)))
}

/// A search in a shell has its files only in its command.
fn names_a_file_of(call: &Gist, other: &Gist) -> bool {
    let is_in_command = |path: &String| path.rsplit('/').next().is_some_and(|name| call.subject.contains(name));
    shares_a_file(call, other) || call.action == Action::Search && other.files.iter().any(is_in_command)
}
