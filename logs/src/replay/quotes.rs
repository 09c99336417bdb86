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
    /// The event of the output in which it first stood.
    pub source: usize,
}

/// By the index of the assistant's event.
pub fn find(transcript: &LogTranscript) -> HashMap<usize, Vec<Quote>> {
    let arguments: Vec<String> = transcript
        .events
        .iter()
        .map(|(_, event)| arguments(event))
        .collect();
    let candidates: Vec<Vec<&str>> = arguments
        .iter()
        .map(|arguments| telling_lines(arguments))
        .collect();
    let lines = Vec::from_iter(BTreeSet::from_iter(candidates.iter().flatten().copied()));
    // It fails only for gigabytes of lines.
    let Ok(finder) = AhoCorasick::builder()
        .kind(Some(AhoCorasickKind::NoncontiguousNFA))
        .build(&lines)
    else {
        return HashMap::new();
    };
    // By line: the first event that holds it.
    let mut sources = vec![None; lines.len()];
    for (index, ((_, event), arguments)) in transcript.events.iter().zip(&arguments).enumerate() {
        let (LogEvent::User(text)
        | LogEvent::Output { text, .. }
        | LogEvent::Assistant { text, .. }) = event;
        for found in [text, arguments]
            .into_iter()
            .flat_map(|text| finder.find_overlapping_iter(text))
        {
            sources[found.pattern().as_usize()].get_or_insert(index);
        }
    }
    let quote = |line: &&str| {
        let source = sources[lines.binary_search(line).ok()?]?;
        matches!(transcript.events[source].1, LogEvent::Output { .. }).then(|| Quote {
            line: (*line).to_owned(),
            source,
        })
    };
    let quotes = candidates
        .iter()
        .map(|lines| Vec::from_iter(lines.iter().filter_map(quote)));
    quotes
        .enumerate()
        .filter(|(_, quotes)| !quotes.is_empty())
        .collect()
}

fn telling_lines(arguments: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    for line in arguments
        .lines()
        .map(|line| line.trim_start_matches(['+', '-', ' ', '\t']).trim_end())
    {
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
    let spelled: Vec<String> = calls
        .iter()
        .map(|call| call.arguments.to_string())
        .collect();
    let strings = spelled
        .iter()
        .flat_map(|json| Node::root(json.as_bytes()).strings().filter_map(Node::text));
    strings.map(|text| text.into_owned() + "\n").collect()
}

/// The first quote that a body, in these parts, lacks, if it lacks half of them or more: then the agent has to read again.
pub fn missed<'a>(quotes: &'a [Quote], body: &[&[u8]]) -> Option<&'a Quote> {
    let escape = |text: &str| {
        quote(text)[1..]
            .strip_suffix('"')
            .unwrap_or_default()
            .to_owned()
    };
    // Some APIs spell a call's arguments as JSON inside a JSON string.
    let is_held = |line: &str| {
        let is_in_body = |form: &String| {
            body.iter()
                .any(|part| memmem::find(part, form.as_bytes()).is_some())
        };
        [escape(line), escape(&escape(line))].iter().any(is_in_body)
    };
    let missing: Vec<&Quote> = quotes
        .iter()
        .filter(|quote| !is_held(&quote.line))
        .collect();
    missing
        .first()
        .copied()
        .filter(|_| missing.len() * 2 >= quotes.len())
}
