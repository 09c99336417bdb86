//! Finds the texts that could stay when their steps leave, and gives each a priority.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;

use longhaul_providers::{Kind, Part, Voice, hash};

use super::shorten::without_logs;
use crate::History;
use crate::checkpoint::{Past, PastMessage, Priority};
use crate::draft::Draft;
use crate::frames::as_data;
use crate::reminders::found_in;
use crate::transcript::arguments;
use crate::words::{abridged, grouped, opening, whole_sentences};

/// What stays of a text that was found in an output, and of an answer to a question.
const FOUND_BYTES: usize = 8000;
const ANSWER_BYTES: usize = 6000;
/// A shorter remark only announces the call after it. A longer one without a call spells a call as text.
const TELLING_REMARK_BYTES: std::ops::Range<usize> = 70..2000;
/// A line or two.
const GIST_BYTES: usize = 180;
/// Codex sends all the rules that apply under this heading, and again when they or its folder change.
const ALL_FOLDER_RULES: &str = "# AGENTS.md instructions";
/// No counter or clock is longer.
const COUNTER_BYTES: usize = 200;
/// About what the note before a reply weighs.
const NOTE_BYTES: usize = 110;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CandidateSource {
    /// All the assistant's text in the step.
    Words,
    /// An item on the user's side.
    Item(usize),
    /// Part of an output, which goes into the note that marks its gap.
    Quote,
    Past {
        by_assistant: bool,
    },
}

/// A text that could stay in the view. The budget decides whether it does.
#[derive(Clone, Debug)]
pub(super) struct KeepCandidate {
    pub origin: CandidateSource,
    pub step: usize,
    pub rank: Priority,
    /// Its weight, after any shortening.
    pub bytes: usize,
    /// Its text is held here if it may be shortened, or if the history does not have it in this
    /// form.
    pub text: Option<String>,
    pub shortened: Option<String>,
    pub stays: bool,
}

impl KeepCandidate {
    fn new(origin: CandidateSource, step: usize, rank: Priority, bytes: usize) -> KeepCandidate {
        KeepCandidate {
            origin,
            step,
            rank,
            bytes,
            text: None,
            shortened: None,
            stays: true,
        }
    }

    fn of_text(
        origin: CandidateSource,
        step: usize,
        rank: Priority,
        text: String,
    ) -> KeepCandidate {
        let bytes = Part::weight_of(&text);
        KeepCandidate {
            text: Some(text),
            ..KeepCandidate::new(origin, step, rank, bytes)
        }
    }

    pub fn shown(&self) -> Option<&str> {
        self.shortened.as_deref().or(self.text.as_deref())
    }

    /// The first lines of a reply, which stay once it has faded. `None` for a text that is not the
    /// assistant's.
    pub fn gist(&self) -> Option<KeepCandidate> {
        let (CandidateSource::Words | CandidateSource::Past { by_assistant: true }) = self.origin
        else {
            return None;
        };
        let text = self.shown()?.trim();
        let start = whole_sentences(text, GIST_BYTES);
        let verb = if start.len() < text.len() {
            "began"
        } else {
            "was"
        };
        let gist = format!(
            "Your reply {verb}: \"{}\"",
            as_data(&opening(start, GIST_BYTES))
        );
        let (origin, gist) = match self.origin {
            CandidateSource::Words => (CandidateSource::Words, gist),
            _ => (
                CandidateSource::Past {
                    by_assistant: false,
                },
                format!("[longhaul: {gist}]"),
            ),
        };
        let candidate = KeepCandidate::of_text(origin, self.step, Priority::Gist, gist);
        Some(KeepCandidate {
            bytes: candidate.bytes + NOTE_BYTES / 2,
            ..candidate
        })
    }

    /// Takes `shorter` if it saves more than the line that names the original's file will cost.
    pub fn shorten(&mut self, shorter: impl FnOnce(&str) -> String) {
        const FOOTER_BYTES: usize = 150;
        if self.origin == CandidateSource::Quote {
            return;
        }
        if let Some(shorter) = self.shown().map(shorter)
            && shorter.len() + 2 * FOOTER_BYTES < self.bytes
        {
            self.bytes = shorter.len() + FOOTER_BYTES;
            self.shortened = Some(shorter);
        }
    }
}

pub(super) fn of_past(past: Option<&Past>) -> Vec<KeepCandidate> {
    let candidate = |said: &PastMessage| {
        KeepCandidate::of_text(
            CandidateSource::Past {
                by_assistant: said.by_assistant,
            },
            0,
            said.rank,
            said.text.clone(),
        )
    };
    past.iter()
        .flat_map(|past| &past.said)
        .map(candidate)
        .collect()
}

pub(super) fn said_in_past(candidates: &[KeepCandidate]) -> Vec<PastMessage> {
    let said = |candidate: &KeepCandidate| match candidate.origin {
        CandidateSource::Past { by_assistant } => Some(PastMessage {
            rank: candidate.rank,
            by_assistant,
            text: candidate.shown()?.to_owned(),
        }),
        _ => None,
    };
    candidates
        .iter()
        .filter(|candidate| candidate.stays)
        .filter_map(said)
        .collect()
}

/// The candidates of the steps before `boundary` that are not kept whole, in the order of the
/// history.
pub(super) fn of_steps(
    draft: &Draft,
    boundary: usize,
    kept: &BTreeSet<usize>,
) -> Vec<KeepCandidate> {
    let history = draft.history;
    let mut reader = CandidateScanner {
        draft,
        history,
        turn_start: history.turn_start(),
        newer: HashSet::new(),
        has_newer_mode: false,
    };
    let mut candidates = Vec::new();
    for step in (0..history.steps.len()).rev() {
        let stays_whole = step >= boundary || kept.contains(&step);
        let items = history.steps[step]
            .items
            .clone()
            .rev()
            .filter(|&item| item >= history.head);
        let told: Vec<KeepCandidate> = items.filter_map(|item| reader.told(step, item)).collect();
        let quotes: Vec<KeepCandidate> = history.steps[step]
            .outputs
            .clone()
            .rev()
            .flat_map(|output| reader.quotes(output))
            .collect();
        if !stays_whole {
            let is_answered = told
                .iter()
                .chain(&quotes)
                .any(|candidate| candidate.rank <= Priority::Request);
            candidates.extend(
                told.into_iter()
                    .chain(quotes)
                    .chain(reader.words(step, is_answered)),
            );
        }
    }
    candidates.reverse();
    candidates
}

/// Goes through a history from its end, so that it knows which texts are repeated later.
struct CandidateScanner<'a> {
    draft: &'a Draft<'a>,
    history: &'a History<'a>,
    turn_start: usize,
    /// The harness's texts that are repeated later.
    newer: HashSet<u64>,
    has_newer_mode: bool,
}

impl CandidateScanner<'_> {
    fn words(&self, step: usize, is_answered: bool) -> Option<KeepCandidate> {
        let history = self.history;
        let items = history.items[history.steps[step].items.clone()].iter();
        let texts = items
            .filter(|item| item.part.kind == Kind::Assistant && !item.text().trim().is_empty());
        let bytes = texts
            .clone()
            .map(|item| item.part.weight)
            .reduce(|sum, next| sum + next)?;
        let has_result = history.steps[step]
            .outputs
            .clone()
            .any(|output| history.output(output).part.kind == Kind::User);
        let has_call = history.has_call(step);
        let is_reply = is_answered || !has_call && !has_result;
        let spells_a_call = !has_call && bytes >= TELLING_REMARK_BYTES.end;
        if !is_reply && (spells_a_call || bytes < TELLING_REMARK_BYTES.start) {
            return None;
        }
        let rank = if is_reply {
            Priority::Reply
        } else if step > self.turn_start {
            Priority::CurrentRemark
        } else {
            Priority::Remark
        };
        let bytes = if is_reply { bytes + NOTE_BYTES } else { bytes };
        let text = texts.map(|item| item.text()).collect::<Vec<_>>().join("\n");
        Some(KeepCandidate {
            text: Some(text),
            ..KeepCandidate::new(CandidateSource::Words, step, rank, bytes)
        })
    }

    /// An item on the user's side that is no tool's output.
    fn told(&mut self, step: usize, index: usize) -> Option<KeepCandidate> {
        let history = self.history;
        let origin = CandidateSource::Item(index);
        let item = history.items[index];
        let is_current = step >= self.turn_start;
        let Some(voice) = history.voice(index) else {
            return self.attachment(step, index);
        };
        let is_superseded = self.is_superseded(voice, &item.text());
        let rank = match voice {
            Voice::Person | Voice::Command if is_current && history.is_request(index) => {
                Priority::Current
            }
            Voice::Briefing if is_current && !is_superseded => Priority::Current,
            Voice::Person | Voice::Interruption => Priority::Request,
            Voice::Command if history.is_request(index) => Priority::Request,
            Voice::Summary => Priority::Request,
            // The harness builds its opening afresh for each request.
            Voice::Rules | Voice::Reminder if step == 0 => {
                return Some(KeepCandidate::new(origin, step, Priority::Opening, 0));
            }
            _ if is_superseded => return None,
            Voice::Rules | Voice::Mode => Priority::Rule,
            Voice::Report if !is_current => Priority::Finding,
            Voice::Report | Voice::Briefing => Priority::Report,
            _ => return None,
        };
        let mut candidate = KeepCandidate::of_text(origin, step, rank, item.text().into_owned());
        if item.part.kind == Kind::System {
            candidate.text = None;
        } else if rank == Priority::Request {
            candidate.shorten(without_logs);
        }
        Some(candidate)
    }

    /// An image stays with its request. So does whatever else the opening has; later steps stay whole for such blocks.
    fn attachment(&self, step: usize, index: usize) -> Option<KeepCandidate> {
        let history = self.history;
        let item = self.history.items[index];
        let mut beside = history.steps[step]
            .items
            .clone()
            .filter(|&other| history.items[other].entry == item.entry);
        let rank = match item.part.kind {
            Kind::Unknown if step == 0 => Priority::Opening,
            Kind::Image { nested: false } if step == self.turn_start => Priority::Opening,
            Kind::Image { nested: false }
                if !history.has_call(step) || beside.any(|it| history.is_request(it)) =>
            {
                Priority::Report
            }
            _ => return None,
        };
        Some(KeepCandidate::new(
            CandidateSource::Item(index),
            step,
            rank,
            item.part.weight,
        ))
    }

    fn quotes(&mut self, output: usize) -> Vec<KeepCandidate> {
        let history = self.history;
        let item = history.output(output);
        let step = history.outputs[output].step;
        if matches!(item.part.kind, Kind::Image { .. }) {
            return Vec::new();
        }
        let text = item.text();
        let tool = as_data(&opening(history.tool_of(output).unwrap_or("a tool"), 80));
        let number = self.draft.view.first_number() + step;
        let quote = |rank, about: String, text: String| {
            KeepCandidate::of_text(
                CandidateSource::Quote,
                step,
                rank,
                format!("{about}\n<found>\n{}\n</found>", as_data(&text)),
            )
        };
        if self.draft.context.harness.relays_user(history, output) {
            let call = history
                .call_of(output)
                .map(|call| opening(&arguments(&call.text()), 600))
                .unwrap_or_default();
            let about = format!("The user answered the call of {tool} at step {number}:");
            return vec![quote(
                Priority::Request,
                about,
                format!("Call: {call}\nAnswer: {}", abridged(&text, ANSWER_BYTES)),
            )];
        }
        let mut found = found_in(item, &text);
        found.reverse();
        found.retain(|(voice, text)| !self.is_superseded(*voice, text));
        let candidate = |(voice, text): (Voice, &str)| {
            let about = format!(
                "Found in the result of {tool} at step {number}, from the harness or from the tool:"
            );
            let bare = text
                .trim_start_matches("<system-reminder>")
                .trim_end_matches("</system-reminder>")
                .trim();
            quote(
                if voice == Voice::Person {
                    Priority::Found
                } else {
                    Priority::Rule
                },
                about,
                abridged(bare, FOUND_BYTES),
            )
        };
        found.into_iter().map(candidate).collect()
    }

    fn is_superseded(&mut self, voice: Voice, text: &str) -> bool {
        match voice {
            Voice::Mode => std::mem::replace(&mut self.has_newer_mode, true),
            Voice::Rules if text.starts_with(ALL_FOLDER_RULES) => {
                !self.newer.insert(hash(ALL_FOLDER_RULES))
            }
            // A reminder that differs from a later one only in its numbers is a counter or a clock.
            Voice::Rules if text.len() < COUNTER_BYTES && text.starts_with('<') => !self
                .newer
                .insert(hash(text.replace(|c: char| c.is_ascii_digit(), ""))),
            _ => !self.newer.insert(hash(text)),
        }
    }
}

/// Each shortened candidate that stays gets a file with its whole text, and says where that is.
pub(super) fn file_originals(draft: &mut Draft, candidates: &mut [KeepCandidate]) {
    for candidate in candidates.iter_mut().filter(|candidate| candidate.stays) {
        let (Some(whole), Some(shortened)) = (&candidate.text, &mut candidate.shortened) else {
            continue;
        };
        let file = draft.context.file(
            &draft.view.folder,
            "message-",
            whole.clone().into_bytes(),
            "txt",
        );
        let size = grouped(whole.len() as u64);
        let _ = write!(
            shortened,
            "\n[longhaul: shortened. All {size} bytes are in {}]",
            file.path.display()
        );
        draft.files.push(file);
    }
}
