//! Picks out of a line what can be looked up: paths, names, numbers and telling words.

use std::collections::HashSet;

use crate::sections::unlisted;

const COMMON_WORDS: &str = "the and for with that this from must should always any all are was were has have \
    into when then than only also use user users want wants asked said keep make does before after each every none \
    closed can its but you now rather just will there what which they them out need needs";

const NEGATIONS: [&str; 9] = [
    "not", "no", "never", "don", "dont", "doesn", "shouldn", "without", "avoid",
];
/// The one stem of them all.
pub(super) const NEGATION: &str = "not";

/// A place in a file moves with every edit, so its number is an estimate too.
const BEFORE_ESTIMATES: [&str; 9] = [
    "about", "around", "roughly", "nearly", "over", "line", "lines", "step", "steps",
];
const CREATING: [&str; 7] = ["add", "creat", "writ", "new", "renam", "extra", "try"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Claim<'a> {
    /// A path, an identifier, a flag, a version or a hash.
    Name(&'a str),
    /// A whole number that is given as exact, with the rest of its line.
    Number(&'a str, &'a str),
}

impl<'a> Claim<'a> {
    pub fn text(self) -> &'a str {
        let (Claim::Name(text) | Claim::Number(text, _)) = self;
        text
    }
}

pub(super) fn claims(line: &str) -> Vec<Claim<'_>> {
    let mut rest = unlisted(line);
    let mut claims = Vec::new();
    let mut previous = "";
    while let Some(start) = rest.find(is_token_char) {
        let (gap, from_token) = rest.split_at(start);
        let (spelled, after) = from_token.split_at(token_length(from_token));
        let token = spelled
            .trim_end_matches(['.', '-', '/'])
            .trim_start_matches(['.', '/']);
        let is_glob = gap.ends_with('*') && !gap.ends_with("**")
            || after.starts_with('*') && !after.starts_with("**");
        let is_pattern =
            is_glob || gap.ends_with(['{', '}', '<', '…']) || after.starts_with(['{', '…']);
        let is_code = gap.ends_with('`') && after.starts_with('`');
        if token
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b',')
        {
            let is_estimate = gap.ends_with(['~', '≈', ':', '–', '<', '>'])
                || after.starts_with(['+', '%', '–'])
                || BEFORE_ESTIMATES
                    .iter()
                    .any(|word| previous.eq_ignore_ascii_case(word));
            if token.len() > 1 && !is_estimate {
                claims.push(Claim::Number(token, after));
            }
        } else if !is_pattern && (is_name(token) || is_code && token.len() > 2) {
            claims.push(Claim::Name(token));
        }
        previous = token;
        rest = after;
    }
    claims
}

/// Text in a script without spaces runs right up to a name, so only ASCII counts.
fn is_token_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_./-".contains(c)
}

/// A comma between thousands is part of its number.
fn token_length(text: &str) -> usize {
    let groups_digits = |at: usize| {
        let digits_after = text[at + 1..]
            .bytes()
            .take_while(u8::is_ascii_digit)
            .count();
        text[..at].ends_with(|c: char| c.is_ascii_digit()) && digits_after == 3
    };
    let ends = |(at, c): &(usize, char)| !(is_token_char(*c) || *c == ',' && groups_digits(*at));
    text.char_indices()
        .find(ends)
        .map_or(text.len(), |(at, _)| at)
}

/// Whether no sentence would have this token as a plain word.
pub(super) fn is_name(token: &str) -> bool {
    let bytes = token.as_bytes();
    let has_inner_capital = bytes
        .windows(2)
        .any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    let is_dotted = token
        .rsplit_once('.')
        .is_some_and(|(name, ending)| name.len() > 1 && ending.len() > 1);
    let is_flag = token.len() > 3 && token.starts_with("--");
    let has_digits = bytes.iter().filter(|byte| byte.is_ascii_digit()).count() >= 2;
    if token.starts_with(|c: char| c.is_ascii_digit()) {
        // Any other is a measure, a range or a date.
        let is_hash = token.len() >= 7 && bytes.iter().all(u8::is_ascii_hexdigit);
        let is_version = token.matches('.').count() >= 2 && !token.contains(['/', '-']);
        return is_hash || is_version || token.len() > 8 && is_file(token);
    }
    has_inner_capital || is_dotted || is_flag || has_digits || token.contains('_')
}

/// Whether the writer gives it as the exact name of something, and not as a word or a measure.
pub(super) fn is_exact(name: &str, line: &str) -> bool {
    let is_code = line
        .split('`')
        .skip(1)
        .step_by(2)
        .any(|code| code.contains(name) && !code.contains(['*', '{', '<', '…']));
    let has_letters = name.starts_with(|c: char| !c.is_ascii_digit());
    has_letters
        && (is_file(name)
            || name.contains('_')
            || name.starts_with("--")
            || is_code && (is_name(name) || name.contains('/')))
}

/// Whether a plan speaks of something that is not there yet.
pub(super) fn proposes(line: &str) -> bool {
    line.split_whitespace()
        .any(|word| CREATING.contains(&stem(&word.to_lowercase()).as_str()))
}

pub(super) fn is_file(token: &str) -> bool {
    token.rsplit_once('.').is_some_and(|(_, extension)| {
        (1..=4).contains(&extension.len())
            && extension.bytes().all(|byte| byte.is_ascii_lowercase())
    })
}

/// The telling words of a text in their order, cut short so that their endings do not matter.
pub(super) fn stems_in_order(text: &str) -> Vec<String> {
    let lower = text.to_lowercase();
    let mut stems = Vec::new();
    for word in lower.split(|c: char| !c.is_alphanumeric()) {
        if word.chars().any(is_unspaced) {
            let letters: Vec<char> = word.chars().collect();
            stems.extend(letters.windows(2).map(String::from_iter));
        } else if NEGATIONS.contains(&word) {
            stems.push(NEGATION.to_owned());
        } else if word.len() > 2 && !COMMON_WORDS.split(' ').any(|common| common == word) {
            stems.push(stem(word));
        }
    }
    stems
}

pub(super) fn stems(text: &str) -> HashSet<String> {
    stems_in_order(text).into_iter().collect()
}

fn stem(word: &str) -> String {
    let bare = |ending: &str| word.strip_suffix(ending).filter(|bare| bare.len() > 2);
    ["ing", "ed", "es", "s", "e"]
        .into_iter()
        .find_map(bare)
        .unwrap_or(word)
        .chars()
        .take(5)
        .collect()
}

/// Thai, kana and Chinese characters, in which a pair of letters has to stand for a word.
fn is_unspaced(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{9fff}')
}
