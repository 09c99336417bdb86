//! Escapes text from a tool, a model or a person, so that it cannot pass for our own tags or
//! headings.

/// Our own tags, and those in which harnesses speak.
const TAGS: [&str; 10] = [
    "checkpoint",
    "summary",
    "record",
    "found",
    "transcript",
    "earlier-summary",
    "user",
    "notes",
    "past",
    "system-reminder",
];
/// How a heading in a transcript and a note of ours open.
const LABELS: [&str; 2] = ["[step ", "[longhaul"];

/// Makes a text safe to put between two of our tags.
pub(crate) fn as_data(text: &str) -> String {
    without_tags(&without_labels(text))
}

pub(crate) fn without_tags(text: &str) -> String {
    let starts_with_tag = |rest: &str| {
        let name = rest.trim_start_matches(|c: char| c == '/' || c.is_whitespace());
        let name = name
            .split(|c: char| !c.is_alphanumeric() && c != '-')
            .next();
        TAGS.iter()
            .any(|tag| name.is_some_and(|name| name.eq_ignore_ascii_case(tag)))
    };
    let mut pieces = text.split('<');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |safe, rest| {
        safe + if starts_with_tag(rest) { "&lt;" } else { "<" } + rest
    })
}

/// A line that reads as one of our headings gets a backslash before it. So does one that has such backslashes already,
/// so the text can be had back exactly.
pub fn without_labels(text: &str) -> String {
    let is_label = |line: &str| {
        let words = line.trim_start_matches(|c: char| c == '\\' || c.is_whitespace());
        LABELS.iter().any(|label| {
            words
                .get(..label.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(label))
        })
    };
    let lines = text.split_inclusive(['\n', '\r', '\u{2028}']);
    lines
        .flat_map(|line| [if is_label(line) { "\\" } else { "" }, line])
        .collect()
}
