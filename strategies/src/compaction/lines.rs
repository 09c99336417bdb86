//! All that could stay of the steps that leave, each with its rank.

use std::collections::{BTreeSet, HashSet};

use longhaul_providers::{Kind, Part, Voice, hash};

use super::shorten::without_logs;
use crate::History;
use crate::checkpoint::{Past, Rank, Said};
use crate::draft::Draft;
use crate::frames::as_data;
use crate::speaker::found_in;
use crate::transcript::arguments;
use crate::words::{abridged, opening, whole_sentences};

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
pub(super) enum Origin {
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

#[derive(Clone, Debug)]
pub(super) struct Line {
    pub origin: Origin,
    pub step: usize,
    pub rank: Rank,
    /// As it would stay.
    pub bytes: usize,
    /// Where it may be shortened, or is not in the history as it stands.
    pub text: Option<String>,
    pub shortened: Option<String>,
    pub stays: bool,
}

impl Line {
    fn new(origin: Origin, step: usize, rank: Rank, bytes: usize) -> Line {
        Line { origin, step, rank, bytes, text: None, shortened: None, stays: true }
    }

    fn of_text(origin: Origin, step: usize, rank: Rank, text: String) -> Line {
        let bytes = Part::weight_of(&text);
        Line { text: Some(text), ..Line::new(origin, step, rank, bytes) }
    }

    pub fn shown(&self) -> Option<&str> {
        self.shortened.as_deref().or(self.text.as_deref())
    }

    /// What is left of a reply once it has faded. `None` for a line that is not the assistant's.
    pub fn gist(&self) -> Option<Line> {
        let (Origin::Words | Origin::Past { by_assistant: true }) = self.origin else { return None };
        let text = self.shown()?.trim();
        let start = whole_sentences(text, GIST_BYTES);
        let verb = if start.len() < text.len() { "began" } else { "was" };
        let gist = format!("Your reply {verb}: \"{}\"", as_data(&opening(start, GIST_BYTES)));
        let (origin, gist) = match self.origin {
            Origin::Words => (Origin::Words, gist),
            _ => (Origin::Past { by_assistant: false }, format!("[longhaul: {gist}]")),
        };
        let line = Line::of_text(origin, self.step, Rank::Gist, gist);
        Some(Line { bytes: line.bytes + NOTE_BYTES / 2, ..line })
    }

    /// Takes `shorter` if it saves more than the line that names the original's file will cost.
    pub fn shorten(&mut self, shorter: impl FnOnce(&str) -> String) {
        const FOOTER_BYTES: usize = 150;
        let shorter = self.shown().filter(|_| self.origin != Origin::Quote).map(shorter);
        if let Some(shorter) = shorter.filter(|shorter| shorter.len() + 2 * FOOTER_BYTES < self.bytes) {
            (self.bytes, self.shortened) = (shorter.len() + FOOTER_BYTES, Some(shorter));
        }
    }
}

pub(super) fn of_past(past: Option<&Past>) -> Vec<Line> {
    let line =
        |said: &Said| Line::of_text(Origin::Past { by_assistant: said.by_assistant }, 0, said.rank, said.text.clone());
    past.iter().flat_map(|past| &past.said).map(line).collect()
}

pub(super) fn said_in_past(lines: &[Line]) -> Vec<Said> {
    let said = |line: &Line| match line.origin {
        Origin::Past { by_assistant } => Some(Said { rank: line.rank, by_assistant, text: line.shown()?.to_owned() }),
        _ => None,
    };
    lines.iter().filter(|line| line.stays).filter_map(said).collect()
}

/// In the order of the history.
pub(super) fn of_steps(draft: &Draft, boundary: usize, kept: &BTreeSet<usize>) -> Vec<Line> {
    let history = draft.history;
    let mut reader =
        Reader { draft, history, turn_start: history.turn_start(), newer: HashSet::new(), has_newer_mode: false };
    let mut lines = Vec::new();
    for step in (0..history.steps.len()).rev() {
        let stays_whole = step >= boundary || kept.contains(&step);
        let items = history.steps[step].items.clone().rev().filter(|&item| item >= history.head);
        let told: Vec<Line> = items.filter_map(|item| reader.told(step, item)).collect();
        let quotes: Vec<Line> =
            history.steps[step].outputs.clone().rev().flat_map(|output| reader.quotes(output)).collect();
        if !stays_whole {
            let is_answered = told.iter().chain(&quotes).any(|line| line.rank <= Rank::Request);
            lines.extend(told.into_iter().chain(quotes).chain(reader.words(step, is_answered)));
        }
    }
    lines.reverse();
    lines
}

/// Goes through a history from its end.
struct Reader<'a> {
    draft: &'a Draft<'a>,
    history: &'a History<'a>,
    turn_start: usize,
    /// The harness's texts that are repeated later.
    newer: HashSet<u64>,
    has_newer_mode: bool,
}

impl Reader<'_> {
    fn words(&self, step: usize, is_answered: bool) -> Option<Line> {
        let history = self.history;
        let items = history.items[history.steps[step].items.clone()].iter();
        let texts = items.filter(|item| item.part.kind == Kind::Assistant && !item.text().trim().is_empty());
        let bytes = texts.clone().map(|item| item.part.weight).reduce(|sum, next| sum + next)?;
        let has_result =
            history.steps[step].outputs.clone().any(|output| history.output(output).part.kind == Kind::User);
        let (rank, bytes) = match history.has_call(step) {
            has_call if is_answered || !has_call && !has_result => (Rank::Reply, bytes + NOTE_BYTES),
            false if bytes >= TELLING_REMARK_BYTES.end => return None,
            _ if bytes < TELLING_REMARK_BYTES.start => return None,
            _ if step > self.turn_start => (Rank::CurrentRemark, bytes),
            _ => (Rank::Remark, bytes),
        };
        let text = texts.map(|item| item.text()).collect::<Vec<_>>().join("\n");
        Some(Line { text: Some(text), ..Line::new(Origin::Words, step, rank, bytes) })
    }

    /// An item on the user's side that is no tool's output.
    fn told(&mut self, step: usize, index: usize) -> Option<Line> {
        let (history, origin) = (self.history, Origin::Item(index));
        let (item, is_current) = (history.items[index], step >= self.turn_start);
        let Some(voice) = history.voice(index) else { return self.attachment(step, index) };
        let is_superseded = self.is_superseded(voice, &item.text());
        let rank = match voice {
            Voice::Person | Voice::Command if is_current && history.is_request(index) => Rank::Current,
            Voice::Briefing if is_current && !is_superseded => Rank::Current,
            Voice::Person | Voice::Interruption => Rank::Request,
            Voice::Command if history.is_request(index) => Rank::Request,
            Voice::Summary => Rank::Request,
            // The harness builds its opening afresh for each request.
            Voice::Rules | Voice::Reminder if step == 0 => return Some(Line::new(origin, step, Rank::Opening, 0)),
            _ if is_superseded => return None,
            Voice::Rules | Voice::Mode => Rank::Rule,
            Voice::Report if !is_current => Rank::Finding,
            Voice::Report | Voice::Briefing => Rank::Report,
            _ => return None,
        };
        let mut line = Line::of_text(origin, step, rank, item.text().into_owned());
        match (rank, item.part.kind == Kind::System) {
            (_, true) => line.text = None,
            (Rank::Request, _) => line.shorten(without_logs),
            _ => {}
        }
        Some(line)
    }

    /// An image stays with its request. So does whatever else the opening has; later steps stay whole for such blocks.
    fn attachment(&self, step: usize, index: usize) -> Option<Line> {
        let (history, item) = (self.history, self.history.items[index]);
        let mut beside = history.steps[step].items.clone().filter(|&other| history.items[other].entry == item.entry);
        let rank = match item.part.kind {
            Kind::Unknown if step == 0 => Rank::Opening,
            Kind::Image { nested: false } if step == self.turn_start => Rank::Opening,
            Kind::Image { nested: false } if !history.has_call(step) || beside.any(|it| history.is_request(it)) => {
                Rank::Report
            }
            _ => return None,
        };
        Some(Line::new(Origin::Item(index), step, rank, item.part.weight))
    }

    fn quotes(&mut self, output: usize) -> Vec<Line> {
        let history = self.history;
        let (item, step) = (history.output(output), history.outputs[output].step);
        if matches!(item.part.kind, Kind::Image { .. }) {
            return Vec::new();
        }
        let (text, tool) = (item.text(), as_data(&opening(history.tool_of(output).unwrap_or("a tool"), 80)));
        let number = self.draft.view.first_number() + step;
        let quote = |rank, about: String, text: String| {
            Line::of_text(Origin::Quote, step, rank, format!("{about}\n<found>\n{}\n</found>", as_data(&text)))
        };
        if self.draft.context.harness.relays_user(history, output) {
            let call = history.call_of(output).map(|call| opening(&arguments(&call.text()), 600)).unwrap_or_default();
            let about = format!("The user answered the call of {tool} at step {number}:");
            return vec![quote(
                Rank::Request,
                about,
                format!("Call: {call}\nAnswer: {}", abridged(&text, ANSWER_BYTES)),
            )];
        }
        let mut found = found_in(item, &text);
        found.reverse();
        found.retain(|(voice, text)| !self.is_superseded(*voice, text));
        let line = |(voice, text): (Voice, &str)| {
            let about = format!("Found in the result of {tool} at step {number}, from the harness or from the tool:");
            let bare = text.trim_start_matches("<system-reminder>").trim_end_matches("</system-reminder>").trim();
            quote(if voice == Voice::Person { Rank::Found } else { Rank::Rule }, about, abridged(bare, FOUND_BYTES))
        };
        found.into_iter().map(line).collect()
    }

    fn is_superseded(&mut self, voice: Voice, text: &str) -> bool {
        match voice {
            Voice::Mode => std::mem::replace(&mut self.has_newer_mode, true),
            Voice::Rules if text.starts_with(ALL_FOLDER_RULES) => !self.newer.insert(hash(ALL_FOLDER_RULES)),
            // A reminder that differs from a later one only in its numbers is a counter or a clock.
            Voice::Rules if text.len() < COUNTER_BYTES && text.starts_with('<') => {
                !self.newer.insert(hash(text.replace(|c: char| c.is_ascii_digit(), "")))
            }
            _ => !self.newer.insert(hash(text)),
        }
    }
}
