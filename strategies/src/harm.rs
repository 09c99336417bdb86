//! The harm meter: what the agent did again, apart for outputs that we had removed and for those still in its view.

use std::ops::AddAssign;

use longhaul_providers::{Action, Gist, is_same_file};
use serde::{Deserialize, Serialize};

use crate::direct::Refetch;
use crate::read_back::is_read_back;
use crate::{Decision, EditKind, History, PlanContext, State, View};

/// An output repeats earlier ones that held this share of its lines.
const REPEATED_SHARE: f64 = 0.9;
/// For this many steps after a cut, the agent may be finding its place again.
const RECOVERY_STEPS: usize = 8;
/// An output is then put down to the cut if this share of its lines had left the view.
const RECOVERED_SHARE: f64 = 0.5;
/// How many of an output's lines are looked for.
const SAMPLE_LINES: usize = 32;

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
    /// Outputs that gave known lines, whichever tool fetched them.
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
    /// The size of the history at the last cut.
    cut_at_step: usize,
    /// The request that was counted last had a cut that took the reasoning of an open turn.
    #[serde(skip)]
    pub has_just_lost_reasoning: bool,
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

impl Meter {
    pub fn is_unused(&self) -> bool {
        *self == Meter::default()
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
    pub fn count_harm(&mut self, context: &PlanContext, history: &History, seen: &View, sent: &View) -> Harm {
        let (meter, keys, newest) = (&mut self.state.meter, history.keys(), history.newest().outputs.clone());
        let mut added = Harm::default();
        if std::mem::replace(&mut meter.counted, keys.outputs_print) != keys.outputs_print {
            let since_cut = history.steps.len().checked_sub(meter.cut_at_step);
            let judge = Judge {
                context,
                history,
                seen,
                first_step: self.state.direct.first_step().min(history.steps.len() - 1),
                is_recovering: meter.cut_at_step > 0 && since_cut.is_some_and(|steps| steps <= RECOVERY_STEPS),
            };
            let refetches: Vec<Refetch> = newest.clone().filter_map(|output| judge.count(output, &mut added)).collect();
            self.state.direct.leave_out(history, &refetches);
            added.in_view.outputs = newest.clone().filter(|&output| !has_left(history, sent, output)).count() as u32;
        }
        if self.cut.is_some() {
            meter.cut_at_step = history.steps.len();
        }
        if self.cut.is_some() || self.spilled > 0 {
            let leaves = |&output: &usize| has_left(history, sent, output) && !has_left(history, seen, output);
            added.removed.outputs = (0..history.outputs.len()).filter(leaves).count() as u32;
            added.dropped_reasoning = u32::from(!history.is_human_turn() && sent.lost_thinking != seen.lost_thinking);
        }
        meter.has_just_lost_reasoning = added.dropped_reasoning > 0;
        meter.harm += added;
        added
    }
}

/// Wholly or in part.
fn has_left(history: &History, view: &View, output: usize) -> bool {
    view.hides(history.outputs[output].step) || view.edit(history, output).is_some_and(|it| it.kind != EditKind::Answer)
}

struct Judge<'a> {
    context: &'a PlanContext<'a>,
    history: &'a History<'a>,
    seen: &'a View,
    /// Nothing older is compared.
    first_step: usize,
    is_recovering: bool,
}

/// Where the lines of an output had been before, each figure as a share of them.
#[derive(Default)]
struct Origin {
    /// In an output that nothing can have changed since.
    repeated: f64,
    /// In anything at all that is in view, and else in anything that has left.
    in_view: f64,
    gone: f64,
    /// The newest step that held any of the latter.
    gone_step: usize,
}

/// Where that is which an output repeats.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Nowhere,
    InView,
    /// With its step.
    Gone(usize),
}

impl Origin {
    fn place(&self) -> Place {
        if self.repeated < REPEATED_SHARE {
            Place::Nowhere
        } else if self.in_view >= self.gone {
            Place::InView
        } else {
            Place::Gone(self.gone_step)
        }
    }
}

impl<'a> Judge<'a> {
    /// Also says whether the direct run might have done without this output.
    fn count(&self, output: usize, harm: &mut Harm) -> Option<Refetch> {
        let (history, origin) = (self.history, self.origin(output));
        let refetch = |source_step| Refetch { output, source_step, is_certain: false };
        if is_read_back(self.context, history, self.seen, output) {
            harm.removed.read_backs += 1;
            return Some(Refetch { is_certain: true, ..refetch(0) });
        }
        let call = history.call_of(output)?.gist();
        let (source, redone) = match call.action {
            Action::Plan => return None,
            Action::Edit => {
                let failed_edits = u32::from(history.output(output).gist().failed);
                (self.place_of(self.last_read(call)), Redone { edits: 1, failed_edits, ..NOTHING })
            }
            Action::Read | Action::Search => (origin.place(), Redone { reads: 1, ..NOTHING }),
            _ => match self.place_of(self.equal_calls(output)) {
                Place::Nowhere => (origin.place(), Redone { reads: 1, ..NOTHING }),
                place => (place, Redone { calls: 1, ..NOTHING }),
            },
        };
        match source {
            Place::Gone(_) => harm.removed += redone,
            Place::InView => harm.in_view += redone,
            Place::Nowhere => {}
        }
        let least_share = if self.is_recovering { RECOVERED_SHARE } else { REPEATED_SHARE };
        match source {
            Place::Gone(step) if redone.failed_edits > 0 => Some(refetch(step)),
            _ if call.action != Action::Edit && origin.gone >= least_share => Some(refetch(origin.gone_step)),
            _ => None,
        }
    }

    /// `outputs` are newest first. One that is in view is enough.
    fn place_of(&self, outputs: impl IntoIterator<Item = usize>) -> Place {
        let mut place = Place::Nowhere;
        for output in outputs {
            if !has_left(self.history, self.seen, output) {
                return Place::InView;
            } else if place == Place::Nowhere {
                place = Place::Gone(self.history.outputs[output].step);
            }
        }
        place
    }

    /// After an edit, any agent reads that file again, and runs any command again.
    fn origin(&self, output: usize) -> Origin {
        let (history, lines) = (self.history, &self.history.output(output).gist().lines);
        let sample: Vec<u32> = lines.iter().copied().step_by(lines.len().div_ceil(SAMPLE_LINES).max(1)).collect();
        if sample.is_empty() {
            return Origin::default();
        }
        // Each set of the sample's lines is a mask of bits.
        let held_by = |gist: &Gist| -> u32 {
            let held = sample.iter().enumerate().filter(|(_, line)| gist.lines.binary_search(line).is_ok());
            held.map(|(bit, _)| 1 << bit).sum()
        };
        let (mut repeated, mut in_view, mut gone, mut gone_step) = (0, 0, 0, 0);
        let mut edits: Vec<&Gist> = Vec::new();
        for (earlier, call) in self.earlier() {
            let step = history.outputs[earlier].step;
            let (shown, written) = (held_by(history.output(earlier).gist()), held_by(call));
            for (held, is_gone) in [(shown, has_left(history, self.seen, earlier)), (written, self.seen.hides(step))] {
                if is_gone && held != 0 {
                    gone |= held;
                    gone_step = gone_step.max(step);
                } else {
                    in_view |= held;
                }
            }
            let has_changed = || edits.iter().any(|edit| call.files.is_empty() || shares_a_file(edit, call));
            if call.action == Action::Edit {
                edits.push(call);
            } else if shown & !repeated != 0 && !has_changed() {
                repeated |= shown;
            }
        }
        let share = |lines: u32| f64::from(lines.count_ones()) / sample.len() as f64;
        Origin { repeated: share(repeated), in_view: share(in_view), gone: share(gone & !in_view), gone_step }
    }

    /// The outputs of earlier steps with their calls, newest first.
    fn earlier(&self) -> impl Iterator<Item = (usize, &'a Gist)> {
        let history = self.history;
        let outputs = (history.steps[self.first_step].outputs.start..history.newest().outputs.start).rev();
        outputs.filter_map(move |output| Some((output, history.call_of(output)?.gist())))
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

fn shares_a_file(call: &Gist, other: &Gist) -> bool {
    call.files.iter().any(|file| other.files.iter().any(|path| is_same_file(file, path)))
}
