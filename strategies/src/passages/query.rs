//! The user's new message, as a search.

use longhaul_providers::{Voice, terms};

use crate::History;
use crate::vocabulary::{is_filler, spaced, stem};
use crate::words::{head, quotations, tail};

/// A longer message brings its own material, and only the questions near its ends are searched for.
const SHORT_BYTES: usize = 700;
/// Each is one query of the store, and one bit of a mask.
const MOST_TERMS: usize = 24;
const MOST_PHRASES: usize = 3;
/// In a message of no more words, "that" and "it" stand for what was just said.
const BRIEF_WORDS: usize = 10;
const QUESTION_MARKS: [char; 4] = ['?', '？', '؟', '¿'];
const REMEMBERING: [&str; 3] = ["remind", "remember", "recall"];
const OF_THE_PAST: [&str; 20] = [
    "did",
    "was",
    "were",
    "had",
    "earlier",
    "ago",
    "yesterday",
    "previously",
    "originally",
    "said",
    "told",
    "wrote",
    "made",
    "gave",
    "found",
    "ran",
    "chose",
    "built",
    "got",
    "kept",
];

/// The more plainly a message asks about the past, the weaker a match may be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum QueryKind {
    AsksBack,
    /// It asks, or speaks of the past.
    Asks,
    /// It gives an order, or asks about what is at hand.
    Tells,
}

pub struct SearchQuery {
    /// Distinct, and without fillers.
    pub terms: Vec<String>,
    /// What it has in quotation marks, as [`spaced`] gives it.
    pub(super) phrases: Vec<String>,
    pub(super) kind: QueryKind,
    /// The content hash of the message.
    pub(super) message: u64,
}

impl SearchQuery {
    /// `None` unless a person has just spoken between turns, and said something to search for.
    pub fn in_newest_step(history: &History) -> Option<SearchQuery> {
        if !history.is_human_turn() {
            return None;
        }
        let typed = history
            .newest()
            .items
            .clone()
            .rfind(|&item| history.voice(item) == Some(Voice::Person))?;
        let item = history.items[typed];
        let text = searched_part(&Voice::as_typed(&item.text()));

        let mut terms: Vec<String> = Vec::new();
        for term in terms::hinted(&text) {
            if terms.len() < MOST_TERMS
                && !is_filler(&term)
                && terms.iter().all(|known| stem(known) != stem(&term))
            {
                terms.push(term);
            }
        }
        let quoted = quotations(&text).map(spaced);
        let phrases = Vec::from_iter(
            quoted
                .filter(|phrase| !phrase.trim().is_empty())
                .take(MOST_PHRASES),
        );
        let is_searchable = !terms.is_empty() || !phrases.is_empty();
        is_searchable.then(|| SearchQuery {
            terms,
            phrases,
            kind: kind(&text),
            message: item.part.hash,
        })
    }
}

fn searched_part(text: &str) -> String {
    if text.len() <= SHORT_BYTES {
        return text.to_owned();
    }
    let start = head(text, SHORT_BYTES);
    let lines = start
        .lines()
        .chain(tail(&text[start.len()..], SHORT_BYTES).lines());
    Vec::from_iter(lines.filter(|line| has_question(line))).join("\n")
}

/// The mark in an address or in code asks nothing.
fn has_question(text: &str) -> bool {
    let mut marks = text.match_indices(QUESTION_MARKS);
    marks.any(|(at, mark)| {
        mark != "?" || !text[at + 1..].starts_with(|next: char| next.is_ascii_alphanumeric())
    })
}

fn kind(text: &str) -> QueryKind {
    let words = terms::required(text);
    let has_any = |known: &[&str]| words.iter().any(|word| known.contains(&word.as_str()));
    let looks_back = has_any(&OF_THE_PAST) || has_any(&REMEMBERING) || has_past_verb(&words);
    let asks = has_question(text) || words.first().is_some_and(|first| first == "remind");
    let is_about_the_present =
        has_any(&["this", "these"]) || words.len() <= BRIEF_WORDS && has_any(&["that", "it"]);
    match (asks, looks_back) {
        (true, true) => QueryKind::AsksBack,
        (false, false) => QueryKind::Tells,
        _ if is_about_the_present => QueryKind::Tells,
        _ => QueryKind::Asks,
    }
}

/// A word in -ed is taken for a verb in the past tense where it closely follows a subject.
fn has_past_verb(words: &[String]) -> bool {
    let is_subject = |word: &str| ["you", "i", "we", "what", "which"].contains(&word);
    let is_past = |word: &String| word.len() > 4 && word.ends_with("ed") && !word.ends_with("eed");
    words
        .windows(3)
        .any(|words| is_subject(&words[0]) && words[1..].iter().any(is_past))
}
