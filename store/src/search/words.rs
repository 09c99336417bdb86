//! Text as words. Splitting it here gives both databases the same words, and keeps their query syntax out of reach.

use std::collections::HashMap;
use std::ops::Range;

const LONGEST_WORD: usize = 64;
/// More repeats would hardly change a rank.
const MOST_REPEATS: usize = 3;
const EXCERPT_BYTES: usize = 150;
/// How much of an excerpt comes before its first match, at most.
const EXCERPT_LEAD: usize = 50;
/// How many matches in a text are weighed for its excerpt.
const MOST_MATCHES: usize = 2000;

/// The words that make a question of what is looked for.
#[rustfmt::skip]
const FILLERS: [&str; 37] = [
    "a", "about", "ago", "an", "and", "are", "at", "be", "did", "do", "does", "for", "had", "has", "have", "how", "i",
    "in", "is", "it", "of", "on", "our", "s", "that", "the", "this", "to", "was", "we", "were", "what", "when", "which",
    "who", "with", "you",
];

/// Each word's place. In scripts without spaces, each character is a word.
fn spans(text: &str) -> impl Iterator<Item = Range<usize>> {
    let stands_alone = |c: char| matches!(c, '\u{2e80}'..='\u{9fff}' | '\u{0e00}'..='\u{0eff}');
    let mut characters = text.char_indices().peekable();
    let words = std::iter::from_fn(move || {
        let (start, first) = characters.find(|(_, c)| c.is_alphanumeric())?;
        let mut end = start + first.len_utf8();
        while let Some((_, next)) =
            characters.next_if(|&(_, c)| c.is_alphanumeric() && !stands_alone(c) && !stands_alone(first))
        {
            end += next.len_utf8();
        }
        Some(start..end)
    });
    words.filter(|word| word.len() <= LONGEST_WORD)
}

/// What the index gets of a text: its words in lower case, with spaces between.
pub(super) fn indexed(text: &str) -> String {
    let (text, mut repeats) = (text.to_lowercase(), HashMap::new());
    let words = spans(&text).map(|span| &text[span]).filter(|word| {
        let seen = repeats.entry(*word).or_insert(0);
        *seen += 1;
        *seen <= MOST_REPEATS
    });
    words.collect::<Vec<_>>().join(" ")
}

/// The distinct words to look for. Fillers count only where there is nothing else.
pub(super) fn wanted(query: &str) -> Vec<String> {
    let query = query.to_lowercase();
    let mut words: Vec<String> = spans(&query).map(|span| query[span].to_owned()).collect();
    words.sort();
    words.dedup();
    if words.iter().any(|word| !FILLERS.contains(&word.as_str())) {
        words.retain(|word| !FILLERS.contains(&word.as_str()));
    }
    words
}

/// Where each of the wanted words stands, with its number, in order. The stems are the database's secret, so the
/// words that start most like it stand for it.
fn matches(text: &str, wanted: &[String]) -> Vec<(usize, usize)> {
    let words: Vec<(usize, String)> = spans(text).map(|span| (span.start, text[span].to_lowercase())).collect();
    let mut found = Vec::new();
    for (number, wanted) in wanted.iter().enumerate() {
        let likeness = |word: &str| word.bytes().zip(wanted.bytes()).take_while(|(a, b)| a == b).count();
        let best = words.iter().map(|(_, word)| likeness(word)).max().unwrap_or(0);
        let is_like = |word: &str| word == wanted || best >= 3.max(wanted.len() / 2) && likeness(word) == best;
        found.extend(words.iter().filter(|(_, word)| is_like(word)).take(MOST_MATCHES).map(|(at, _)| (*at, number)));
    }
    found.sort_unstable();
    found
}

/// One line, from where most of the wanted words stand together.
pub(super) fn excerpt(text: &str, wanted: &[String]) -> String {
    let found = matches(text, wanted);
    let variety = |first: &usize| {
        let near = found[*first..].iter().take_while(|(at, _)| *at < found[*first].0 + EXCERPT_BYTES - EXCERPT_LEAD);
        near.fold(0u64, |numbers, (_, number)| numbers | 1 << (number % 64)).count_ones()
    };
    let at = (0..found.len()).rev().max_by_key(variety).map_or(0, |first| found[first].0);
    let lead = text.ceil_char_boundary(at.saturating_sub(EXCERPT_LEAD));
    let start = if lead == 0 { 0 } else { text[lead..at].find(char::is_whitespace).map_or(lead, |space| lead + space) };
    let end = text.floor_char_boundary(start + EXCERPT_BYTES);
    let line = text[start..end].split_whitespace().collect::<Vec<_>>().join(" ");
    let mark = |is_cut: bool| if is_cut { "…" } else { "" };
    format!("{}{line}{}", mark(start > 0), mark(end < text.trim_end().len()))
}
