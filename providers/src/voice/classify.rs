//! Tells the voice of a text by the phrases that harnesses use.

use std::borrow::Cow;

use super::Voice;
use crate::phrases::{
    FRAMES, INTERJECTION, OPENINGS, STEERING, TAGS, TASK_EVENT, TIME_STAMP, USER_INPUT,
};

/// What a reminder says near its start when it passes on rules.
const RULE_WORDS: [&str; 9] = [
    "claude.md",
    "agents.md",
    "gemini.md",
    "contents of /",
    "instructions",
    "rule",
    "hook",
    "memory",
    "available",
];
/// What one says when it was true only then. Any other reminder lasts, such as a list of tools or skills.
const PASSING_WORDS: [&str; 13] = [
    "todo list",
    "todowrite",
    "task tools",
    "was modified",
    "were modified",
    "malware",
    "diagnostic",
    "token usage",
    "the user opened the file",
    "the user selected",
    "called the read tool",
    "result of calling the",
    "the file exists but",
];
/// Only this much of a reminder is searched for those words.
const REMINDER_START_BYTES: usize = 400;

impl Voice {
    pub fn of(text: &str) -> Voice {
        let (framed, text) = split_frames(text.trim());
        if let Some(voice) = framed
            && text.is_empty()
        {
            return voice;
        }
        let tags: &[_] = if text.ends_with('>') { &TAGS } else { &[] };
        match tags
            .iter()
            .chain(&OPENINGS)
            .find(|(opening, _)| text.starts_with(opening))
        {
            Some(("<system-reminder>", _)) => Voice::of_reminder(text),
            Some(&(_, voice)) => voice,
            None => Voice::of_first_line(text),
        }
    }

    /// `text` without the rules and reminders that a harness has put in front of it.
    pub fn without_preamble(mut text: &str) -> &str {
        let after_one = |text| {
            let mut tags = TAGS
                .iter()
                .filter(|(_, voice)| matches!(voice, Voice::Rules | Voice::Reminder));
            let (tag, _) =
                tags.find(|(tag, _)| tag.ends_with('>') && str::starts_with(text, tag))?;
            Some(str::split_once(text, &tag.replacen('<', "</", 1))?.1)
        };
        while let Some(rest) = after_one(text.trim_start()) {
            text = rest;
        }
        text.trim_start()
    }

    /// What the user typed: `text` without its frames and preamble, or the command that a harness has recorded in it.
    pub fn as_typed(text: &str) -> Cow<'_, str> {
        let text = Voice::without_preamble(split_frames(text.trim_start()).1);
        let inside = |tag: &str| {
            let rest = text.split_once(&format!("<{tag}>"))?.1;
            Some(
                rest.split_once(&format!("</{tag}>"))
                    .map_or(rest, |(inside, _)| inside)
                    .trim(),
            )
        };
        if let Some(input) = text
            .strip_prefix(USER_INPUT.0)
            .and_then(|rest| rest.strip_suffix(USER_INPUT.1))
            && let Some((_attributes, typed)) = input.split_once('>')
        {
            return split_frames(typed).1.into();
        }
        if text.starts_with("<bash-input>") {
            return format!("!{}", inside("bash-input").unwrap_or_default()).into();
        }
        match inside("command-name").or(inside("command-message")) {
            Some(name) if text.starts_with("<command-") => {
                let typed = format!(
                    "/{} {}",
                    name.trim_start_matches('/'),
                    inside("command-args").unwrap_or_default()
                );
                typed.trim_end().to_owned().into()
            }
            _ => text.into(),
        }
    }

    /// For a system or developer message.
    pub(crate) fn of_system(text: &str) -> Voice {
        let text = text.trim_start();
        let is_reminder = text.starts_with("<system-reminder>") || text.starts_with(INTERJECTION);
        match Voice::of_reminder(text) {
            voice if is_reminder => voice,
            _ => Voice::Rules,
        }
    }

    /// For the text of a `<system-reminder>`, wherever it stands.
    pub fn of_reminder(text: &str) -> Voice {
        let start = text[..text.floor_char_boundary(REMINDER_START_BYTES)].to_lowercase();
        let says_any = |words: &[&str]| words.iter().any(|word| start.contains(word));
        if start.contains(&INTERJECTION.to_lowercase()) || text.starts_with(STEERING.0) {
            Voice::Person
        } else if start.contains("<task-notification>") {
            Voice::Report
        } else if start.contains("plan mode") {
            Voice::Mode
        } else if says_any(&PASSING_WORDS) && !says_any(&RULE_WORDS) {
            Voice::Reminder
        } else {
            Voice::Rules
        }
    }

    fn of_first_line(text: &str) -> Voice {
        let (line, rest) = text.split_once('\n').unwrap_or((text, ""));
        // Cline and its forks: `[read_file for 'a.rs'] Result:`. A command in the brackets may have several lines.
        let is_cline_result =
            text.starts_with('[') && (line.contains("] Result:") || text.ends_with("] Result:"));
        // pi: a `!` command.
        let is_shell_output = line.starts_with("Ran `")
            && (rest.starts_with("```") || rest.starts_with("(no output)"));
        match text {
            _ if is_cline_result && text.ends_with("] Result:") => Voice::ResultHeading,
            _ if is_cline_result || is_shell_output => Voice::Result,
            "[Request interrupted by user]" | "[Request interrupted by user for tool use]" => {
                Voice::Interruption
            }
            // Claude Code, after the result of its tool search.
            "Tool loaded." => Voice::Reminder,
            _ => Voice::Person,
        }
    }
}

/// The voice of the frames at the start of `text`, of which one that lasts decides, and what follows them.
fn split_frames(mut text: &str) -> (Option<Voice>, &str) {
    let mut voice = None;
    while let Some((own, rest)) = first_frame(text) {
        if voice.is_none_or(|voice| voice == Voice::Reminder) {
            voice = Some(own);
        }
        text = rest.trim_start();
    }
    (voice, text)
}

fn first_frame(text: &str) -> Option<(Voice, &str)> {
    if starts_with_time_stamp(text) {
        return Some((Voice::Reminder, text.split_once(']')?.1));
    }
    let &(_, closing, voice) = FRAMES
        .iter()
        .find(|(opening, ..)| text.starts_with(opening))?;
    let (frame, rest) = text.split_once(closing)?;
    Some((
        if frame.contains(TASK_EVENT) {
            Voice::Report
        } else {
            voice
        },
        rest,
    ))
}

fn starts_with_time_stamp(text: &str) -> bool {
    let fits = |(wanted, found): (u8, u8)| match wanted {
        b'9' => found.is_ascii_digit(),
        b'a' => found.is_ascii_alphabetic(),
        _ => found == wanted,
    };
    text.len() > TIME_STAMP.len() && TIME_STAMP.bytes().zip(text.bytes()).all(fits)
}

#[cfg(test)]
mod tests {
    use super::Voice::{self, *};

    #[test]
    fn each_kind_of_text_has_its_voice() {
        let texts = [
            ("Fix the build.", Person),
            ("<task>Fix the build.</task>", Person),
            (
                "<system-reminder>Be brief.</system-reminder>\nNow fix it.",
                Person,
            ),
            ("[Request interrupted by user] but go on", Person),
            ("Ran `make` and it failed.\nWhy?", Person),
            (
                "<system-reminder>\nThe user sent a new message while you were working:\nStop</system-reminder>",
                Person,
            ),
            (
                "<command-name>/model</command-name>\n<command-args></command-args>",
                Command,
            ),
            ("[Request interrupted by user for tool use]", Interruption),
            ("Base directory for this skill: /s\n\nDeploy now.", Briefing),
            (
                "<system-reminder>\nContents of /p/CLAUDE.md:\nUse tabs.</system-reminder>",
                Rules,
            ),
            (
                "<system-reminder>\nPlan mode is active.</system-reminder>",
                Mode,
            ),
            (
                "<system-reminder>Your todo list is empty.</system-reminder>",
                Reminder,
            ),
            ("Tool loaded.", Reminder),
            (
                "<system-update>\nThe instructions have changed: use tabs.\n</system-update>",
                Rules,
            ),
            (
                "<conversation-checkpoint>\n<summary>\nDone.\n</summary>\n</conversation-checkpoint>",
                Summary,
            ),
            (
                "<system-reminder>These tools are new: lookup</system-reminder>",
                Rules,
            ),
            (
                "<task-notification>Done</task-notification>\nFull transcript at /t",
                Report,
            ),
            (
                "This session is being continued from a previous conversation that ran out of context.",
                Summary,
            ),
            ("[execute_command for 'a\nb'] Result:", ResultHeading),
            ("[read_file for 'a.rs'] Result:\nfn main() {}", Result),
            (
                "<bash-stdout>ok</bash-stdout><bash-stderr></bash-stderr>",
                Result,
            ),
            ("Ran `ls`\n```\na.rs\n```", Result),
            ("Observation: 3 files", MaybeResult),
            (
                "<current_datetime>2027</current_datetime>\n\nFix the <div>",
                Person,
            ),
            (
                "<current_datetime>2027</current_datetime>\n<system_notification>Done</system_notification>",
                Report,
            ),
            (
                "<system_reminder>a</system_reminder>Fix it.<system_reminder>b</system_reminder>",
                Person,
            ),
            (
                "[Sat 2027-01-02 18:17 UTC] [OpenClaw heartbeat poll]",
                Reminder,
            ),
            (
                "[SYSTEM] This run is not complete until you call submit_and_exit.",
                Reminder,
            ),
            (
                "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\nNo jobs\n<<<END_OPENCLAW_INTERNAL_CONTEXT>>>",
                Reminder,
            ),
            ("[SYSTEM] is what the log says.", Person),
        ];
        for (text, voice) in texts {
            assert_eq!(Voice::of(text), voice, "{text}");
        }
    }
}
