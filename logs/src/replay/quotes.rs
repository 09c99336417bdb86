//! What the recorded agent took from earlier tool output: lines that its calls repeat. Recall is measured on these.

use std::collections::{BTreeSet, HashMap};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use longhaul_harnesses::logs::{LogEvent, LogTranscript};
use longhaul_providers::json::{Node, quote};
use memchr::memmem;

/// Shorter lines recur by chance, and longer ones are data.
const LINE_BYTES: std::ops::RangeInclusive<usize> = 30..=300;
const MOST_PER_STEP: usize = 12;

pub struct Quote {
    pub line: String,
    /// The index of the output event in which it first appeared.
    pub source: usize,
}

/// The quotes of each reply that has any, by the index of its event.
pub fn find(transcript: &LogTranscript) -> HashMap<usize, Vec<Quote>> {
    let arguments: Vec<String> = transcript
        .events
        .iter()
        .map(|(_, event)| arguments(event))
        .collect();
    let candidates: Vec<Vec<&str>> = arguments
        .iter()
        .map(|arguments| distinctive_lines(arguments))
        .collect();
    let lines = Vec::from_iter(BTreeSet::from_iter(candidates.iter().flatten().copied()));
    // It fails only for gigabytes of lines.
    let Ok(finder) = AhoCorasick::builder()
        .kind(Some(AhoCorasickKind::NoncontiguousNFA))
        .build(&lines)
    else {
        return HashMap::new();
    };
    // For each line, the first event that holds it.
    let mut sources = vec![None; lines.len()];
    for (index, ((_, event), arguments)) in transcript.events.iter().zip(&arguments).enumerate() {
        for text in [text_of(event), arguments] {
            for found in finder.find_overlapping_iter(text) {
                sources[found.pattern().as_usize()].get_or_insert(index);
            }
        }
    }
    let quote = |line: &&str| {
        let source = sources[lines.binary_search(line).ok()?]?;
        matches!(transcript.events[source].1, LogEvent::Output { .. }).then(|| Quote {
            line: (*line).to_owned(),
            source,
        })
    };
    let mut by_event = HashMap::new();
    for (index, lines) in candidates.iter().enumerate() {
        let quotes: Vec<Quote> = lines.iter().filter_map(quote).collect();
        if !quotes.is_empty() {
            by_event.insert(index, quotes);
        }
    }
    by_event
}

pub fn text_of(event: &LogEvent) -> &str {
    match event {
        LogEvent::User(text) | LogEvent::Output { text, .. } | LogEvent::Assistant { text, .. } => {
            text
        }
    }
}

fn distinctive_lines(arguments: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    for line in arguments.lines() {
        // A patch repeats a line behind a sign.
        let line = line.trim_start_matches(['+', '-', ' ', '\t']).trim_end();
        if LINE_BYTES.contains(&line.len()) && lines.len() < MOST_PER_STEP && !lines.contains(&line)
        {
            lines.push(line);
        }
    }
    lines
}

/// The strings in an event's calls, each ending a line.
fn arguments(event: &LogEvent) -> String {
    let LogEvent::Assistant { calls, .. } = event else {
        return String::new();
    };
    let mut lines = String::new();
    for call in calls {
        let json = call.arguments.to_string();
        for text in Node::root(json.as_bytes()).strings().filter_map(Node::text) {
            lines.push_str(&text);
            lines.push('\n');
        }
    }
    lines
}

/// The first quote that is in no part of the body, if half of them or more are missing. The agent then has to read again.
pub fn missed<'a>(quotes: &'a [Quote], body: &[&[u8]]) -> Option<&'a Quote> {
    let is_in_body = |text: &str| {
        body.iter()
            .any(|part| memmem::find(part, text.as_bytes()).is_some())
    };
    let mut missing = Vec::new();
    for quote in quotes {
        // Some APIs write a call's arguments as JSON inside a JSON string, which escapes them twice.
        let escaped = escape(&quote.line);
        if !is_in_body(&escaped) && !is_in_body(&escape(&escaped)) {
            missing.push(quote);
        }
    }
    if missing.len() * 2 < quotes.len() {
        return None;
    }
    missing.first().copied()
}

/// The text as it stands inside a JSON string.
fn escape(text: &str) -> String {
    quote(text)[1..]
        .strip_suffix('"')
        .unwrap_or_default()
        .to_owned()
}
