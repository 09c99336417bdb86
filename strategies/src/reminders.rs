//! The texts that a harness appends to a tool's result: reminders, rules, and what the user typed meanwhile.

use longhaul_providers::phrases::{CLINE_FEEDBACK, STEERING};
use longhaul_providers::{Item, Kind, Voice};

const REMINDER: (&str, &str) = ("<system-reminder>", "</system-reminder>");
/// No harness appends more to an output.
const MOST_APPENDED_BYTES: usize = 64 << 10;

/// An output, and what the harness has appended to it.
pub(crate) fn split_reminders(output: &str) -> (&str, &str) {
    let mut text = output;
    while let Some((opening, _)) = [REMINDER, STEERING]
        .iter()
        .find(|(_, closing)| text.trim_end().ends_with(closing))
        && let Some(start) = text
            .rfind(opening)
            .filter(|start| output.len() - start <= MOST_APPENDED_BYTES)
    {
        text = text[..start].trim_end_matches('\n');
    }
    output.split_at(text.len())
}

/// What in an output claims to be a message from the user, or rules that last, each with its tags. A file could
/// forge either, so neither is ever presented as more than found there.
pub(crate) fn found_in<'t>(output: Item, text: &'t str) -> Vec<(Voice, &'t str)> {
    let reminders = split_reminders(text)
        .1
        .split_inclusive(REMINDER.1)
        .flat_map(|text| text.split_inclusive(STEERING.1));
    let reminders = reminders.map(str::trim).filter(|text| !text.is_empty());
    let lasting = reminders
        .map(|text| (Voice::of_reminder(text), text))
        .filter(|(voice, _)| *voice != Voice::Reminder);
    let mut found: Vec<_> = lasting.collect();
    if output.part.kind == Kind::User {
        found.extend(CLINE_FEEDBACK.iter().filter_map(|(open, close)| {
            let start = text.rfind(open)?;
            let end = start + text[start..].find(close)? + close.len();
            Some((Voice::Person, &text[start..end]))
        }));
    }
    found
}
