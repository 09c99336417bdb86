//! Lays out the texts that stay, with a note at each gap and at each new day.

use std::collections::BTreeSet;
use std::fmt::Write;

use longhaul_providers::{Action, Kind, Role};

use super::candidates::{CandidateSource, KeepCandidate};
use crate::History;
use crate::checkpoint::{Dialogue, Priority, StepSide};
use crate::days::{StepDates, UtcDay};
use crate::draft::Draft;
use crate::frames::as_data;
use crate::words::{counted, opening};

const MOST_NAMED_FILES: usize = 6;

pub(super) fn arrange(
    draft: &Draft,
    boundary: usize,
    kept: &BTreeSet<usize>,
    candidates: &[KeepCandidate],
    days: &StepDates,
) -> Dialogue {
    let history = draft.history;
    let folder = draft.context.files.root().join(&draft.view.folder);
    let verb = if draft.view.past.is_some() {
        "This part began"
    } else {
        "It began"
    };
    let began = days
        .of(0)
        .map(|day| format!(" {verb} on {day}."))
        .unwrap_or_default();
    let preamble = format!(
        "[longhaul: the older tool calls of this conversation and their results were moved to files in {}, and notes \
         like this one mark where. Those calls were really made: new work needs new calls.{began}]",
        folder.display()
    );
    let dialogue = Dialogue {
        notes: vec![(0, StepSide::User, preamble)],
        checkpoint_at: boundary,
        ..Dialogue::default()
    };
    let mut walk = GapNoteWriter {
        history,
        first_number: draft.view.first_number(),
        days,
        dialogue,
        gap: Gap::default(),
        day: days.of(0),
        has_replied: false,
        is_in_run: false,
        results_from: None,
        takes_text_after_result: draft.capabilities.takes_text_after_result,
    };
    let staying: Vec<&KeepCandidate> = candidates
        .iter()
        .filter(|candidate| {
            candidate.stays && !matches!(candidate.origin, CandidateSource::Past { .. })
        })
        .collect();
    for step in 0..boundary {
        let of_step = &staying[staying.partition_point(|candidate| candidate.step < step)
            ..staying.partition_point(|candidate| candidate.step <= step)];
        if kept.contains(&step) {
            walk.keep(step)
        } else {
            walk.dissolve(step, of_step)
        }
    }
    walk.dialogue.checkpoint_at = walk.results_from.unwrap_or(boundary);
    walk.mark(walk.dialogue.checkpoint_at, StepSide::Assistant, None);
    walk.dialogue
        .notes
        .sort_by_key(|(step, side, _)| (*step, *side));
    let request_before = |end: usize| {
        (0..end)
            .rfind(|&step| history.has_request(step))
            .unwrap_or(0)
    };
    let last_turn = request_before(boundary).min(history.turn_start());
    let oldest_gist = staying
        .iter()
        .find(|candidate| candidate.rank == Priority::Gist)
        .map(|candidate| candidate.step);
    // Once replies fade, most compactions take some of their first lines out.
    let settled = oldest_gist.unwrap_or(last_turn);
    let oldest_exchange = request_before(oldest_gist.unwrap_or(0));
    Dialogue {
        settled,
        oldest_exchange,
        ..walk.dialogue
    }
}

/// A scratch file keeps its folder, or it would read as a change to the project.
fn short_name(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or(path);
    opening(
        if path.strip_prefix("/tmp/") == Some(name) {
            path
        } else {
            name
        },
        60,
    )
}

/// What has left since the last note.
#[derive(Default)]
struct Gap {
    steps: Option<(usize, usize)>,
    calls: usize,
    /// Replies that have left whole, and what is left of others.
    has_replies: bool,
    gists: Vec<String>,
    requests: usize,
    changed: Vec<String>,
    quotes: Vec<String>,
}

struct GapNoteWriter<'a> {
    history: &'a History<'a>,
    first_number: usize,
    days: &'a StepDates,
    dialogue: Dialogue,
    gap: Gap,
    /// The last day that a note has named.
    day: Option<UtcDay>,
    /// Until something of the assistant's stays, one note covers all the gaps.
    has_replied: bool,
    /// A note has said that the user's messages follow one another without their replies.
    is_in_run: bool,
    /// The first of the kept steps whose results end the view so far, on a server that takes no note after a result.
    results_from: Option<usize>,
    takes_text_after_result: bool,
}

impl GapNoteWriter<'_> {
    /// Passes a step that stays whole.
    fn keep(&mut self, step: usize) {
        if self.results_from.is_none() {
            self.mark(step, StepSide::Assistant, None);
        }
        let ends_in_results = !self.takes_text_after_result && self.history.has_call(step);
        self.has_replied = true;
        self.results_from = if ends_in_results {
            self.results_from.or(Some(step))
        } else {
            None
        };
    }

    /// Passes a step that leaves, except for its `staying` texts.
    fn dissolve(&mut self, step: usize, staying: &[&KeepCandidate]) {
        let history = self.history;
        let has_words = staying.iter().any(|candidate| {
            candidate.origin == CandidateSource::Words && candidate.rank != Priority::Gist
        });
        if has_words {
            // Remarks run on to the end of their gap.
            if self.results_from.is_none()
                && (!self.has_replied && self.gap.has_replies || !history.has_call(step))
            {
                self.mark(step, StepSide::Assistant, None);
            }
            self.dialogue.words.insert(step);
            self.has_replied = true;
            self.results_from = None;
        }
        self.widen_gap(step, has_words, staying);
        let is_told = |item: usize| {
            staying
                .iter()
                .find(|candidate| candidate.origin == CandidateSource::Item(item))
        };
        let items = history.steps[step]
            .items
            .clone()
            .filter(|&item| item >= history.head);
        let items: Vec<usize> = items
            .filter(|&item| history.items[item].role != Role::Assistant)
            .collect();
        if step > 0 && !items.iter().any(|&item| is_told(item).is_some()) {
            // The step counts as a gap, so that a note stands between two of the assistant's turns.
            self.gap.steps.get_or_insert((step, step)).1 = step;
            self.gap.requests += usize::from(history.has_request(step));
            return;
        }
        let today = self
            .days
            .of(step)
            .filter(|today| Some(*today) != self.day && history.has_request(step));
        let opens_a_run = self.gap.has_replies && !self.is_in_run;
        if self.has_replied || today.is_some() || opens_a_run || !self.gap.quotes.is_empty() {
            self.mark(step, StepSide::User, today);
        }
        let may_stay = |item: &usize| {
            step == 0 && history.voice(*item).is_some() || Dialogue::may_stay(history, *item)
        };
        let change = |item: usize| match is_told(item) {
            Some(candidate) => Some((
                history.items[item].part.hash,
                Some(candidate.shortened.clone()?),
            )),
            None => Some((history.items[item].part.hash, None)),
        };
        // Two texts of one step may be the same, and the one that stays decides.
        let has_twin = |(hash, text): &(u64, Option<String>)| {
            text.is_none()
                && items
                    .iter()
                    .any(|&item| history.items[item].part.hash == *hash && is_told(item).is_some())
        };
        let changes = items
            .iter()
            .copied()
            .filter(may_stay)
            .filter_map(change)
            .filter(|change| !has_twin(change));
        self.dialogue.told.insert(step, changes.collect());
        self.results_from = None;
    }

    fn widen_gap(&mut self, step: usize, has_words: bool, staying: &[&KeepCandidate]) {
        let history = self.history;
        let gap = &mut self.gap;
        let outputs = history.steps[step].outputs.clone();
        let results = outputs
            .clone()
            .filter(|&output| !matches!(history.output(output).part.kind, Kind::Image { .. }))
            .count();
        let gist = staying
            .iter()
            .find(|candidate| candidate.rank == Priority::Gist)
            .and_then(|candidate| candidate.text.clone());
        let loses_reply = step > 0 && results == 0 && !has_words && gist.is_none();
        if results > 0 || loses_reply || gist.is_some() {
            gap.steps.get_or_insert((step, step)).1 = step;
        }
        self.has_replied |= gist.is_some();
        gap.gists.extend(gist);
        gap.calls += results;
        gap.has_replies |= loses_reply;
        let edits = outputs
            .filter_map(|output| history.successful_call(output))
            .filter(|call| call.action == Action::Edit);
        for name in edits
            .flat_map(|call| &call.files)
            .map(|path| short_name(path))
        {
            if !gap.changed.contains(&name) {
                gap.changed.push(name);
            }
        }
        let quotes = staying
            .iter()
            .filter(|candidate| candidate.origin == CandidateSource::Quote);
        gap.quotes
            .extend(quotes.filter_map(|candidate| candidate.text.clone()));
    }

    /// Closes the gap with a note, if there is anything to say.
    fn mark(&mut self, step: usize, side: StepSide, today: Option<UtcDay>) {
        let gap = std::mem::take(&mut self.gap);
        let mut sentences: Vec<String> = gap.in_words(self.first_number).into_iter().collect();
        if gap.has_replies && !self.has_replied && side == StepSide::User {
            sentences
                .push("Your replies to the next messages are also only in the files.".to_owned());
            self.is_in_run = true;
        }
        if let Some(today) = today {
            sentences.push(
                match self.day.replace(today).map(|before| today.since(before)) {
                    Some(1) => format!("Now it is {today}, the next day."),
                    Some(days) => format!("Now it is {today}, {days} days later."),
                    None => format!("Now it is {today}."),
                },
            );
        }
        if !sentences.is_empty() {
            let quotes: String = gap.quotes.iter().flat_map(|quote| ["\n", quote]).collect();
            self.dialogue.notes.push((
                step,
                side,
                format!("[longhaul: {}{quotes}]", sentences.join(" ")),
            ));
        }
    }
}

impl Gap {
    fn in_words(&self, first_number: usize) -> Option<String> {
        let (first, last) = self
            .steps
            .map(|(first, last)| (first_number + first, first_number + last))?;
        let parts = [
            (self.requests > 0).then(|| counted(self.requests as u64, "user message")),
            self.has_replies.then(|| "your replies".to_owned()),
            (self.calls > 0).then(|| counted(self.calls as u64, "tool call")),
        ];
        let what = match parts
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" and ")
        {
            parts if !parts.is_empty() => parts,
            _ if self.gists.is_empty() => "a message of the harness".to_owned(),
            _ => "a reply".to_owned(),
        };
        let steps = if first == last {
            format!("step {first}")
        } else {
            format!("steps {first} to {last}")
        };
        let mut words = format!("{what} taken out, {steps}.");
        if !self.changed.is_empty() {
            let named =
                as_data(&self.changed[..self.changed.len().min(MOST_NAMED_FILES)].join(", "));
            let more = if self.changed.len() > MOST_NAMED_FILES {
                " and more"
            } else {
                ""
            };
            let _ = write!(words, " Changed: {named}{more}.");
        }
        words.extend(self.gists.iter().flat_map(|gist| [" ", gist]));
        Some(words)
    }
}
