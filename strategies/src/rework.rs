//! Finds the work that the agent did again, and counts it on the harm meter.

use longhaul_providers::{Action, Gist, is_same_file};

use crate::direct::Refetch;
use crate::harm::{Harm, Rework};
use crate::read_back::is_read_back;
use crate::{Decision, History, PlanContext, View};

/// An output repeats earlier ones that held this share of its lines.
const REPEATED_SHARE: f64 = 0.9;
/// For this many steps after a cut, the agent may be finding its place again.
const RECOVERY_STEPS: usize = 8;
/// An output is then put down to the cut if this share of its lines had left the view.
const RECOVERED_SHARE: f64 = 0.5;
/// How many of an output's lines are looked for.
const SAMPLE_LINES: usize = 32;

/// Counts an answered request, before it is settled, and returns what it adds. The agent made its newest calls
/// with the view `seen`, and the request went out with `sent`.
pub fn count_harm(
    decision: &mut Decision,
    context: &PlanContext,
    history: &History,
    seen: &View,
    sent: &View,
) -> Harm {
    let meter = &mut decision.state.meter;
    let keys = history.keys();
    let newest = history.newest().outputs.clone();
    let mut added = Harm::default();
    if std::mem::replace(&mut meter.counted, keys.outputs_fingerprint) != keys.outputs_fingerprint {
        let since_cut = history.steps.len().checked_sub(meter.cut_at_step);
        let finder = ReworkFinder {
            context,
            history,
            seen,
            first_step: decision
                .state
                .direct
                .first_step()
                .min(history.steps.len() - 1),
            is_recovering: meter.cut_at_step > 0
                && since_cut.is_some_and(|steps| steps <= RECOVERY_STEPS),
        };
        let refetches: Vec<Refetch> = newest
            .clone()
            .filter_map(|output| finder.count(output, &mut added))
            .collect();
        decision.state.direct.leave_out(history, &refetches);
        added.in_view.outputs = newest
            .clone()
            .filter(|&output| !sent.has_removed(history, output))
            .count() as u32;
    }
    if decision.cut.is_some() {
        meter.cut_at_step = history.steps.len();
    }
    if decision.cut.is_some() || decision.spilled > 0 {
        let leaves = |&output: &usize| {
            sent.has_removed(history, output) && !seen.has_removed(history, output)
        };
        added.removed.outputs = (0..history.outputs.len()).filter(leaves).count() as u32;
        added.dropped_reasoning =
            u32::from(!history.is_human_turn() && sent.lost_thinking != seen.lost_thinking);
    }
    meter.has_just_lost_reasoning = added.dropped_reasoning > 0;
    meter.harm += added;
    added
}

struct ReworkFinder<'a> {
    context: &'a PlanContext<'a>,
    history: &'a History<'a>,
    seen: &'a View,
    /// Steps before this one are not compared.
    first_step: usize,
    is_recovering: bool,
}

/// Where the lines of an output have appeared before. Each figure is a share of those lines.
#[derive(Default)]
struct LineOverlap {
    /// The lines that were in an earlier output, with no edit since that could have changed them.
    repeated: f64,
    /// The lines that are anywhere in the view, and those that are only in what has left.
    in_view: f64,
    gone: f64,
    /// The newest step that held any of the latter.
    gone_step: usize,
}

/// Where the original of a repeated output is.
#[derive(Clone, Copy, PartialEq)]
enum RepeatSource {
    Nowhere,
    InView,
    /// It has left the view, and was in this step.
    Gone(usize),
}

impl LineOverlap {
    fn place(&self) -> RepeatSource {
        if self.repeated < REPEATED_SHARE {
            RepeatSource::Nowhere
        } else if self.in_view >= self.gone {
            RepeatSource::InView
        } else {
            RepeatSource::Gone(self.gone_step)
        }
    }
}

impl<'a> ReworkFinder<'a> {
    /// Counts one output. Returns it if the direct run might not have needed it.
    fn count(&self, output: usize, harm: &mut Harm) -> Option<Refetch> {
        let history = self.history;
        let overlap = self.overlap(output);
        let refetch = |source_step| Refetch {
            output,
            source_step,
            is_certain: false,
        };
        if is_read_back(self.context, history, self.seen, output) {
            harm.removed.read_backs += 1;
            return Some(Refetch {
                is_certain: true,
                ..refetch(0)
            });
        }
        let call = history.call_of(output)?.gist();
        let (source, redone) = match call.action {
            Action::Plan => return None,
            Action::Edit => {
                let failed_edits = u32::from(history.output(output).gist().failed);
                (
                    self.place_of(self.last_read(call)),
                    Rework {
                        edits: 1,
                        failed_edits,
                        ..Rework::default()
                    },
                )
            }
            Action::Read | Action::Search => (
                overlap.place(),
                Rework {
                    reads: 1,
                    ..Rework::default()
                },
            ),
            _ => match self.place_of(self.equal_calls(output)) {
                RepeatSource::Nowhere => (
                    overlap.place(),
                    Rework {
                        reads: 1,
                        ..Rework::default()
                    },
                ),
                place => (
                    place,
                    Rework {
                        calls: 1,
                        ..Rework::default()
                    },
                ),
            },
        };
        match source {
            RepeatSource::Gone(_) => harm.removed += redone,
            RepeatSource::InView => harm.in_view += redone,
            RepeatSource::Nowhere => {}
        }
        let least_share = if self.is_recovering {
            RECOVERED_SHARE
        } else {
            REPEATED_SHARE
        };
        match source {
            RepeatSource::Gone(step) if redone.failed_edits > 0 => Some(refetch(step)),
            _ if call.action != Action::Edit && overlap.gone >= least_share => {
                Some(refetch(overlap.gone_step))
            }
            _ => None,
        }
    }

    /// Where these outputs are, given newest first. If any is in view, that decides.
    fn place_of(&self, outputs: impl IntoIterator<Item = usize>) -> RepeatSource {
        let mut place = RepeatSource::Nowhere;
        for output in outputs {
            if !self.seen.has_removed(self.history, output) {
                return RepeatSource::InView;
            } else if place == RepeatSource::Nowhere {
                place = RepeatSource::Gone(self.history.outputs[output].step);
            }
        }
        place
    }

    /// Compares an output's lines with earlier ones. A repeat after an edit does not count, since
    /// any agent then reads the file or runs the command again.
    fn overlap(&self, output: usize) -> LineOverlap {
        let history = self.history;
        let lines = &self.history.output(output).gist().lines;
        let sample: Vec<u32> = lines
            .iter()
            .copied()
            .step_by(lines.len().div_ceil(SAMPLE_LINES).max(1))
            .collect();
        if sample.is_empty() {
            return LineOverlap::default();
        }
        // Each set of the sample's lines is a mask of bits.
        let held_by = |gist: &Gist| -> u32 {
            let held = sample
                .iter()
                .enumerate()
                .filter(|(_, line)| gist.lines.binary_search(line).is_ok());
            held.map(|(bit, _)| 1 << bit).sum()
        };
        let mut repeated = 0;
        let mut in_view = 0;
        let mut gone = 0;
        let mut gone_step = 0;
        let mut edits: Vec<&Gist> = Vec::new();
        for (earlier, call) in self.earlier() {
            let step = history.outputs[earlier].step;
            let shown = held_by(history.output(earlier).gist());
            let written = held_by(call);
            for (held, is_gone) in [
                (shown, self.seen.has_removed(history, earlier)),
                (written, self.seen.hides(step)),
            ] {
                if is_gone && held != 0 {
                    gone |= held;
                    gone_step = gone_step.max(step);
                } else {
                    in_view |= held;
                }
            }
            let has_changed = || {
                edits
                    .iter()
                    .any(|edit| call.files.is_empty() || shares_a_file(edit, call))
            };
            if call.action == Action::Edit {
                edits.push(call);
            } else if shown & !repeated != 0 && !has_changed() {
                repeated |= shown;
            }
        }
        let share = |lines: u32| f64::from(lines.count_ones()) / sample.len() as f64;
        LineOverlap {
            repeated: share(repeated),
            in_view: share(in_view),
            gone: share(gone & !in_view),
            gone_step,
        }
    }

    /// The outputs of earlier steps with their calls, newest first.
    fn earlier(&self) -> impl Iterator<Item = (usize, &'a Gist)> {
        let history = self.history;
        let outputs =
            (history.steps[self.first_step].outputs.start..history.newest().outputs.start).rev();
        outputs.filter_map(move |output| Some((output, history.call_of(output)?.gist())))
    }

    /// The earlier outputs with the same call and result. It looks back only to the last edit of
    /// any file, after which a command is worth running again.
    fn equal_calls(&self, output: usize) -> Vec<usize> {
        let act = |it: usize| {
            (
                self.history.call_of(it).map(|call| call.part.hash),
                self.history.output(it).part.hash,
            )
        };
        let unchanged = self
            .earlier()
            .take_while(|(_, other)| other.action != Action::Edit);
        unchanged
            .map(|(earlier, _)| earlier)
            .filter(|&earlier| act(earlier) == act(output))
            .collect()
    }

    fn last_read(&self, edit: &Gist) -> Option<usize> {
        let is_of_its_file =
            |other: &Gist| other.action == Action::Read && shares_a_file(edit, other);
        self.earlier()
            .find(|(_, other)| is_of_its_file(other))
            .map(|(read, _)| read)
    }
}

fn shares_a_file(call: &Gist, other: &Gist) -> bool {
    call.files
        .iter()
        .any(|file| other.files.iter().any(|path| is_same_file(file, path)))
}
