//! What the recorded agent took from earlier tool output: lines that its calls repeat. Recall is measured on these.

use std::collections::HashMap;

use longhaul_providers::json::{Node, quote};
use memchr::memmem;

use super::{Event, Transcript};

/// Shorter lines recur by chance, and longer ones are data.
const LINE_BYTES: std::ops::RangeInclusive<usize> = 30..=300;
const MOST_PER_STEP: usize = 12;

pub struct Quote {
    pub line: String,
    /// The event of the output in which it first stood.
    pub source: usize,
}

/// By the index of the assistant's event.
pub fn find(transcript: &Transcript) -> HashMap<usize, Vec<Quote>> {
    let (mut earlier, mut starts, mut quotes) = (String::new(), Vec::new(), HashMap::new());
    for (index, (_, event)) in transcript.events.iter().enumerate() {
        let (Event::User(text) | Event::Output { text, .. } | Event::Assistant { text, .. }) = event;
        let arguments = arguments(event);
        let mut lines: Vec<&str> = Vec::new();
        for line in arguments.lines().map(|line| line.trim_start_matches(['+', '-', ' ', '\t']).trim_end()) {
            if LINE_BYTES.contains(&line.len()) && lines.len() < MOST_PER_STEP && !lines.contains(&line) {
                lines.push(line);
            }
        }
        let quoted = lines.into_iter().filter_map(|line| {
            let at = memmem::find(earlier.as_bytes(), line.as_bytes())?;
            let source = starts.partition_point(|start| *start <= at) - 1;
            matches!(transcript.events[source].1, Event::Output { .. }).then(|| Quote { line: line.to_owned(), source })
        });
        quotes.extend(Some((index, quoted.collect::<Vec<_>>())).filter(|(_, found)| !found.is_empty()));
        starts.push(earlier.len());
        earlier.extend([text, "\n", &arguments]);
    }
    quotes
}

/// The strings in an event's calls, each ending a line.
fn arguments(event: &Event) -> String {
    let Event::Assistant { calls, .. } = event else { return String::new() };
    let spelled: Vec<String> = calls.iter().map(|call| call.arguments.to_string()).collect();
    let strings = spelled.iter().flat_map(|json| Node::root(json.as_bytes()).strings().filter_map(Node::text));
    strings.map(|text| text.into_owned() + "\n").collect()
}

/// The first quote that a body lacks, if it lacks half of them or more: then the agent has to read again.
pub fn missed<'a>(quotes: &'a [Quote], body: &[u8]) -> Option<&'a Quote> {
    let escape = |text: &str| quote(text)[1..].strip_suffix('"').unwrap_or_default().to_owned();
    // Some APIs spell a call's arguments as JSON inside a JSON string.
    let is_held = |line: &str| {
        [escape(line), escape(&escape(line))].iter().any(|form| memmem::find(body, form.as_bytes()).is_some())
    };
    let missing: Vec<&Quote> = quotes.iter().filter(|quote| !is_held(&quote.line)).collect();
    missing.first().copied().filter(|_| missing.len() * 2 >= quotes.len())
}
