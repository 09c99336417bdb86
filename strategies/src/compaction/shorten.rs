//! Ways to shorten a long message of the user's.

use crate::words::abridged;

/// A longer run of lines that are not prose is a pasted log, of which this much stays.
const LOG_BYTES: usize = 2500;
const LOG_LINES: usize = 20;
const LOG_ENDS_BYTES: usize = 1200;
const RULE_WORDS: [&str; 12] = [
    "never",
    "always",
    "don't",
    "do not",
    "must",
    "from now on",
    "in future",
    "avoid",
    "prefer",
    "remember",
    "stop ",
    "no longer",
];

/// The text with each pasted log cut down to its two ends. What the user wrote around it stays.
pub(super) fn without_logs(text: &str) -> String {
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let is_blank = |line: &str| line.trim().is_empty();
    let runs = lines
        .chunk_by(|one, next| !is_prose(one) && !is_prose(next) || is_blank(one) && is_blank(next));
    let shortened = |run: &[&str]| match run.concat() {
        text if run.len() >= LOG_LINES && text.len() > LOG_BYTES => abridged(&text, LOG_ENDS_BYTES),
        text => text,
    };
    runs.map(shortened).collect()
}

/// For an old message: a long one is cut down to its two ends, and the sentences between them that set a rule.
pub(super) fn ends_and_rules(text: &str) -> String {
    if text.len() <= LOG_BYTES {
        return text.to_owned();
    }
    let ends = abridged(text, LOG_ENDS_BYTES * 2 / 3);
    let sentences = text
        .lines()
        .flat_map(|line| line.split_inclusive(". "))
        .map(str::trim);
    let rules: Vec<&str> = sentences
        .filter(|sentence| sets_a_rule(sentence) && !ends.contains(sentence))
        .collect();
    if rules.is_empty() {
        ends
    } else {
        format!("{ends}\n[From the part left out:]\n{}", rules.join("\n"))
    }
}

/// Whether a text sets a rule, going by its wording. The summaries' constraints carry rules in
/// other words and languages.
pub(super) fn sets_a_rule(text: &str) -> bool {
    let text = text.to_lowercase().replace('’', "'");
    RULE_WORDS.iter().any(|words| text.contains(words))
}

/// Whether a line is mostly plain words, in any script.
fn is_prose(line: &str) -> bool {
    let is_word = |word: &&str| {
        let word = word.trim_matches(|c: char| c.is_ascii_punctuation());
        !word.is_ascii() && word.contains(char::is_alphabetic)
            || !word.is_empty() && word.chars().all(|c| c.is_alphabetic() || "'-".contains(c))
    };
    let starts_with_a_time = line
        .trim_start_matches(['[', ' '])
        .bytes()
        .take(4)
        .filter(u8::is_ascii_digit)
        .count()
        >= 3;
    !starts_with_a_time
        && line.split_whitespace().filter(is_word).count() * 2 > line.split_whitespace().count()
}

#[test]
fn an_old_long_message_keeps_the_rule_in_its_middle() {
    let around = "We moved the customers over one at a time. ".repeat(40);
    let shorter = ends_and_rules(&format!("{around}Never touch the Zurich tenant. {around}"));
    assert!(
        shorter.ends_with("\n[From the part left out:]\nNever touch the Zurich tenant.")
            && shorter.len() < 1000
    );
    assert_eq!(ends_and_rules(&around), around);
}
