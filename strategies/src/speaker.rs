//! Who speaks in each part of a history, and what a person may have said inside a tool's result.

use longhaul_providers::phrases::{CLINE_FEEDBACK, CLINE_TURN_ENDS, STEERING};
use longhaul_providers::{Item, Kind, Role, Voice};

use crate::History;
use crate::words::tail;

pub(crate) const SKILL_ANNOUNCEMENT: &str = "Launching skill:";
const REMINDER: (&str, &str) = ("<system-reminder>", "</system-reminder>");
/// No harness appends more to an output.
const MOST_APPENDED_BYTES: usize = 64 << 10;

impl History<'_> {
    /// Whose text an item is, by its own words and by what precedes it. `None` if it was sent as neither the user's
    /// nor the system's.
    pub fn voice(&self, item: usize) -> Option<Voice> {
        let (own, before) = (self.items[item], item.checked_sub(1).map(|before| self.items[before]));
        let voice = own.voice()?;
        let heading = before.filter(|before| before.entry == own.entry && before.voice() == Some(Voice::ResultHeading));
        let opens = |item: Option<Item>, words: &[&str]| item.is_some_and(|item| item.opens_with_any(40, words));
        Some(match voice {
            _ if opens(heading, &CLINE_TURN_ENDS) => Voice::Person,
            _ if heading.is_some() => Voice::Result,
            Voice::Result if opens(Some(own), &CLINE_TURN_ENDS) => Voice::Person,
            Voice::MaybeResult if !self.has_tools() && before.is_some_and(ends_in_a_call) => Voice::Result,
            Voice::Person if before.is_some_and(introduces_a_briefing) && own.role == Role::User => Voice::Briefing,
            Voice::MaybeResult => Voice::Person,
            voice => voice,
        })
    }

    /// Whether a person wrote in this step, or ran a skill.
    pub(crate) fn has_request(&self, step: usize) -> bool {
        self.steps[step].items.clone().any(|item| self.is_request(item))
    }

    pub(crate) fn is_request(&self, item: usize) -> bool {
        match self.voice(item) {
            Some(Voice::Command) => introduces_a_briefing(self.items[item]),
            voice => voice == Some(Voice::Person),
        }
    }

    pub(crate) fn has_call(&self, step: usize) -> bool {
        self.items[self.steps[step].items.clone()].iter().any(|item| matches!(item.part.kind, Kind::Call(_)))
    }

    /// The step in which the user made the request that is in progress. What they add in mid-turn belongs to it.
    pub(crate) fn turn_start(&self) -> usize {
        let breaks_off =
            |step: usize| self.steps[step].items.clone().any(|at| self.voice(at) == Some(Voice::Interruption));
        let starts_turn = |&step: &usize| self.has_request(step) && (!self.has_call(step) || breaks_off(step));
        (0..self.steps.len()).rfind(starts_turn).unwrap_or(0)
    }
}

/// Claude Code sends a skill's body right after one of these.
fn introduces_a_briefing(item: Item) -> bool {
    item.voice() == Some(Voice::Command) && item.opens_with_any(24, &["command-message"])
        || matches!(item.part.kind, Kind::Output(_)) && item.opens_with_any(24, &[SKILL_ANNOUNCEMENT])
}

/// A client without tool calls has the model write them as tags, in a code block or after "Action".
fn ends_in_a_call(item: Item) -> bool {
    let text = if item.part.kind == Kind::Assistant { item.text() } else { return false };
    text.trim_end().ends_with(['>', '`', '}']) || tail(&text, 2000).contains("Action")
}

/// An output, and what the harness has appended to it.
pub(crate) fn split_reminders(output: &str) -> (&str, &str) {
    let mut text = output;
    while let Some((opening, _)) = [REMINDER, STEERING].iter().find(|(_, closing)| text.trim_end().ends_with(closing))
        && let Some(start) = text.rfind(opening).filter(|start| output.len() - start <= MOST_APPENDED_BYTES)
    {
        text = text[..start].trim_end_matches('\n');
    }
    output.split_at(text.len())
}

/// What in an output claims to be a message from the user, or rules that last, each with its tags. A file could
/// forge either, so neither is ever presented as more than found there.
pub(crate) fn found_in<'t>(output: Item, text: &'t str) -> Vec<(Voice, &'t str)> {
    let reminders =
        split_reminders(text).1.split_inclusive(REMINDER.1).flat_map(|text| text.split_inclusive(STEERING.1));
    let reminders = reminders.map(str::trim).filter(|text| !text.is_empty());
    let lasting = reminders.map(|text| (Voice::of_reminder(text), text)).filter(|(voice, _)| *voice != Voice::Reminder);
    let feedback = CLINE_FEEDBACK.iter().filter(|_| output.part.kind == Kind::User).filter_map(|(open, close)| {
        let start = text.rfind(open)?;
        Some((Voice::Person, &text[start..start + text[start..].find(close)? + close.len()]))
    });
    lasting.chain(feedback).collect()
}
