//! Text as words. Splitting it here gives both databases the same words, and keeps their query syntax out of reach.

use longhaul_providers::{hash, terms};
use rustc_hash::FxHashMap;

use super::Speaker;
use crate::ConversationId;

/// More repeats would hardly change a rank.
const MOST_REPEATS: usize = 3;
const EXCERPT_BYTES: usize = 150;
/// How much of an excerpt comes before its first match, at most.
const EXCERPT_LEAD: usize = 50;
/// How many matches in a text are weighed for its excerpt.
const MOST_MATCHES: usize = 2000;

/// The words that make a question of what is looked for.
const FILLERS: [&str; 37] = [
    "a", "about", "ago", "an", "and", "are", "at", "be", "did", "do", "does", "for", "had", "has",
    "have", "how", "i", "in", "is", "it", "of", "on", "our", "s", "that", "the", "this", "to",
    "was", "we", "were", "what", "when", "which", "who", "with", "you",
];

/// A term that marks the dialogue of one conversation, or its calls and outputs. No text gives a term with `ß`.
pub(super) fn scope(conversation: ConversationId, speaker: Speaker) -> Option<String> {
    match speaker {
        Speaker::User | Speaker::Assistant => Some(format!("ßsaid{}", conversation.0)),
        Speaker::Tool => Some(format!("ßtool{}", conversation.0)),
        Speaker::Thinking | Speaker::Harness => None,
    }
}

/// What the index gets of a passage: its scope and its terms, with spaces between.
pub(super) fn indexed(conversation: ConversationId, speaker: Speaker, text: &str) -> String {
    let mut words = scope(conversation, speaker).unwrap_or_default();
    let mut repeats = FxHashMap::default();
    terms::each_in(text, |_, term| {
        let seen = repeats.entry(hash(term)).or_insert(0);
        *seen += 1;
        if *seen <= MOST_REPEATS {
            words.extend([" ", term]);
        }
    });
    words
}

/// The distinct words to look for. Fillers count only where there is nothing else.
pub(super) fn wanted(query: &str) -> Vec<String> {
    let mut words = terms::required(query);
    words.sort();
    words.dedup();
    if words.iter().any(|word| !FILLERS.contains(&word.as_str())) {
        words.retain(|word| !FILLERS.contains(&word.as_str()));
    }
    words
}

/// Where each of the wanted words stands, with its number, in order. The database does not tell its stems, so the
/// words that share the longest prefix with a wanted word count as matches.
fn matches(text: &str, wanted: &[String]) -> Vec<(usize, usize)> {
    let mut words = Vec::new();
    terms::each_in(text, |at, term| words.push((at, term.to_owned())));
    let mut found = Vec::new();
    for (number, wanted) in wanted.iter().enumerate() {
        let likeness = |word: &str| {
            word.bytes()
                .zip(wanted.bytes())
                .take_while(|(a, b)| a == b)
                .count()
        };
        let best = words
            .iter()
            .map(|(_, word)| likeness(word))
            .max()
            .unwrap_or(0);
        let is_like = |word: &str| {
            word == wanted || best >= 3.max(wanted.len() / 2) && likeness(word) == best
        };
        found.extend(
            words
                .iter()
                .filter(|(_, word)| is_like(word))
                .take(MOST_MATCHES)
                .map(|(at, _)| (*at, number)),
        );
    }
    found.sort_unstable();
    found
}

/// One line, from where most of the wanted words stand together.
pub(super) fn excerpt(text: &str, wanted: &[String]) -> String {
    let found = matches(text, wanted);
    let variety = |first: &usize| {
        let near = found[*first..]
            .iter()
            .take_while(|(at, _)| *at < found[*first].0 + EXCERPT_BYTES - EXCERPT_LEAD);
        near.fold(0u64, |numbers, (_, number)| numbers | 1 << (number % 64))
            .count_ones()
    };
    let at = (0..found.len())
        .rev()
        .max_by_key(variety)
        .map_or(0, |first| found[first].0);
    let lead = text.ceil_char_boundary(at.saturating_sub(EXCERPT_LEAD));
    let start = if lead == 0 {
        0
    } else {
        text[lead..at]
            .find(char::is_whitespace)
            .map_or(lead, |space| lead + space)
    };
    let end = text.floor_char_boundary(start + EXCERPT_BYTES);
    let line = text[start..end]
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let mark = |is_cut: bool| if is_cut { "…" } else { "" };
    format!(
        "{}{line}{}",
        mark(start > 0),
        mark(end < text.trim_end().len())
    )
}
