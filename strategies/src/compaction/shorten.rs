//! Long messages are abridged, and filed whole.

use std::fmt::Write;

use super::lines::Line;
use crate::draft::Draft;
use crate::words::{abridged, grouped};

/// A longer run of lines that are not prose is a pasted log, of which this much stays.
const LOG_BYTES: usize = 2500;
const LOG_LINES: usize = 20;
const LOG_ENDS_BYTES: usize = 1200;

/// The text with each pasted log cut down to its two ends. What the user wrote around it stays.
pub(super) fn without_logs(text: &str) -> String {
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let is_blank = |line: &str| line.trim().is_empty();
    let runs = lines.chunk_by(|one, next| !is_prose(one) && !is_prose(next) || is_blank(one) && is_blank(next));
    let shortened = |run: &[&str]| match run.concat() {
        text if run.len() >= LOG_LINES && text.len() > LOG_BYTES => abridged(&text, LOG_ENDS_BYTES),
        text => text,
    };
    runs.map(shortened).collect()
}

/// Mostly plain words, in any script.
fn is_prose(line: &str) -> bool {
    let is_word = |word: &&str| {
        let word = word.trim_matches(|c: char| c.is_ascii_punctuation());
        !word.is_ascii() && word.contains(char::is_alphabetic)
            || !word.is_empty() && word.chars().all(|c| c.is_alphabetic() || "'-".contains(c))
    };
    let starts_with_a_time =
        line.trim_start_matches(['[', ' ']).bytes().take(4).filter(u8::is_ascii_digit).count() >= 3;
    !starts_with_a_time && line.split_whitespace().filter(is_word).count() * 2 > line.split_whitespace().count()
}

/// Each shortened line that stays gets a file, and says where it is.
pub(super) fn file_originals(draft: &mut Draft, lines: &mut [Line]) {
    for line in lines.iter_mut().filter(|line| line.stays) {
        let (Some(whole), Some(shortened)) = (&line.text, &mut line.shortened) else { continue };
        let file = draft.situation.file(&draft.view.folder, "message-", whole.clone().into_bytes(), "txt");
        let size = grouped(whole.len() as u64);
        let _ = write!(shortened, "\n[longhaul: shortened. All {size} bytes are in {}]", file.path.display());
        draft.files.push(file);
    }
}
