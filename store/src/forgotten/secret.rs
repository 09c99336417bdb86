//! A value to be removed, and the forms that it can take in stored text.

use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use crate::piece::skeleton::string_values;
use crate::{Result, StoreError};

const REPLACEMENT: &[u8] = b"[forgotten]";
/// Anything shorter would match by chance.
const SHORTEST: usize = 8;
/// Lines of a value that are this long are removed wherever they stand, since tools number, indent and cut lines.
const DISTINCTIVE_LINE: usize = 16;
/// What titles, diffs and shortened outputs put after the start of a text that they cut, and before its end.
const AFTER_CUT: [&str; 3] = ["…", "...", "\n["];
const BEFORE_CUT: [&str; 3] = ["…", "...", "]\n"];
/// A place this far inside the stretch that was last compared is passed over, or a text that repeats itself would be
/// compared in full at every byte.
const DEEP_INSIDE: usize = 256;

pub struct Secret {
    /// Sorted. None is shorter than [`SHORTEST`].
    pub(crate) forms: Vec<Vec<u8>>,
    /// The same from their last byte to their first, sorted.
    reversed: Vec<Vec<u8>>,
    /// Finds each form, and the first and the last bytes of each, in one pass.
    finder: AhoCorasick,
    /// What each of the finder's patterns is.
    kinds: Vec<PatternKind>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum PatternKind {
    Whole,
    Start,
    End,
}

impl Secret {
    /// Room for any key file. Each line is looked for in every later request, so a whole log would be a burden.
    pub const MOST_BYTES: usize = 64 << 10;

    /// Space around the value is not part of it.
    pub fn new(value: impl AsRef<[u8]>) -> Result<Secret> {
        let invalid =
            |rule: String| StoreError::Invalid(format!("the text to forget must be {rule}"));
        if value.as_ref().len() > Secret::MOST_BYTES {
            return Err(invalid(format!(
                "at most {} KiB long; give only the secret",
                Secret::MOST_BYTES >> 10
            )));
        }
        let value = str::from_utf8(value.as_ref()).map_err(|_| invalid("UTF-8".into()))?;
        let value = value.trim_start_matches('\u{feff}').trim();
        if value.len() < SHORTEST {
            return Err(invalid(format!("at least {SHORTEST} bytes long")));
        }
        let lines = value
            .lines()
            .map(str::trim)
            .filter(|line| line.len() >= DISTINCTIVE_LINE);
        let mut forms: BTreeSet<String> = lines
            .chain([value, &value.replace("\r\n", "\n")])
            .map(String::from)
            .collect();
        // JSON that a tool printed, in call arguments, in a request.
        for _ in 0..3 {
            let escaped: Vec<String> = forms.iter().flat_map(|form| escapings(form)).collect();
            forms.extend(escaped);
        }
        Secret::of_forms(forms.into_iter().map(String::into_bytes).collect())
            .ok_or_else(|| invalid("shorter".into()))
    }

    /// From forms as some JSON spells them. `None` if there are none.
    pub(crate) fn of_json_forms(mut found: BTreeSet<Vec<u8>>) -> Option<Secret> {
        let decode = |form: &Vec<u8>| {
            serde_json::from_slice::<String>(&[b"\"", &form[..], b"\""].concat()).ok()
        };
        let decoded: Vec<Vec<u8>> = found
            .iter()
            .filter_map(decode)
            .map(String::into_bytes)
            .collect();
        found.extend(decoded);
        Secret::of_forms(found)
    }

    fn of_forms(forms: BTreeSet<Vec<u8>>) -> Option<Secret> {
        let forms: Vec<Vec<u8>> = forms
            .into_iter()
            .filter(|form| form.len() >= SHORTEST)
            .collect();
        if forms.is_empty() {
            return None;
        }
        let mut reversed: Vec<Vec<u8>> = forms
            .iter()
            .map(|form| form.iter().rev().copied().collect())
            .collect();
        reversed.sort_unstable();
        let mut patterns = BTreeSet::new();
        for form in &forms {
            patterns.insert((PatternKind::Whole, &form[..]));
            patterns.insert((PatternKind::Start, &form[..SHORTEST]));
            patterns.insert((PatternKind::End, &form[form.len() - SHORTEST..]));
        }
        let (kinds, patterns): (Vec<PatternKind>, Vec<&[u8]>) = patterns.into_iter().unzip();
        // A full table of states would take hundreds of times the room of the forms.
        let finder = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(patterns)
            .ok()?;
        Some(Secret {
            forms,
            reversed,
            finder,
            kinds,
        })
    }

    /// Where the value stands in `bytes`, whole or next to a cut, by start. Spans may overlap.
    pub fn spans_in(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let mut spans = Vec::<Range<usize>>::new();
        let mut starts = Vec::new();
        let mut ends = Vec::new();
        for found in self.finder.find_overlapping_iter(bytes) {
            match (self.kinds[found.pattern()], spans.last_mut()) {
                (PatternKind::Whole, Some(last)) if found.start() < last.end => {
                    *last = last.start.min(found.start())..found.end()
                }
                (PatternKind::Whole, _) => spans.push(found.range()),
                (PatternKind::Start, _) => starts.push(found.start()),
                (PatternKind::End, _) => ends.push(found.end()),
            }
        }
        spans.extend(self.cut_starts(bytes, &starts));
        spans.extend(self.cut_ends(bytes, &ends));
        spans.sort_by_key(|span| span.start);
        spans
    }

    fn cut_starts(&self, bytes: &[u8], starts: &[usize]) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        let mut end = 0;
        for &start in starts {
            if start + DEEP_INSIDE < end {
                continue;
            }
            end = start + longest_common_prefix(&self.forms, bytes[start..].iter());
            if end == bytes.len()
                || AFTER_CUT
                    .iter()
                    .any(|mark| bytes[end..].starts_with(mark.as_bytes()))
            {
                spans.push(start..end);
            }
        }
        spans
    }

    fn cut_ends(&self, bytes: &[u8], ends: &[usize]) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        let mut start = bytes.len();
        for &end in ends.iter().rev() {
            if start + DEEP_INSIDE < end {
                continue;
            }
            start = end - longest_common_prefix(&self.reversed, bytes[..end].iter().rev());
            if BEFORE_CUT
                .iter()
                .any(|mark| bytes[..start].ends_with(mark.as_bytes()))
            {
                spans.push(start..end);
            }
        }
        spans
    }

    /// `bytes` without the value, if they hold it.
    pub fn remove_from(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        splice(
            bytes,
            self.spans_in(bytes)
                .into_iter()
                .map(|span| (span, REPLACEMENT.to_vec())),
        )
    }

    /// The same for JSON that must stay readable: only string values change.
    pub fn remove_from_json(&self, json: &[u8]) -> Option<Vec<u8>> {
        let clean = |(_, span): (_, Range<usize>)| {
            let text: String = serde_json::from_slice(&json[span.clone()]).ok()?;
            let cleaned = self.remove_from(text.as_bytes())?;
            Some((
                span,
                serde_json::to_vec(&String::from_utf8_lossy(&cleaned)).ok()?,
            ))
        };
        splice(json, string_values(json).filter_map(clean))
    }

    /// The same for bytes that may be JSON. It looks in the decoded strings first, and then in the bytes.
    pub(crate) fn remove_from_any(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let decoded = self.remove_from_json(bytes);
        self.remove_from(decoded.as_deref().unwrap_or(bytes))
            .or(decoded)
    }
}

/// Applies replacements that are sorted by their start, merging those that overlap. `None` if there are none.
fn splice(
    bytes: &[u8],
    replacements: impl Iterator<Item = (Range<usize>, Vec<u8>)>,
) -> Option<Vec<u8>> {
    let mut spliced = Vec::new();
    let mut done = 0;
    for (span, replacement) in replacements {
        if span.start >= done {
            spliced.extend(&bytes[done..span.start]);
            spliced.extend(replacement);
        }
        done = done.max(span.end);
    }
    (done > 0).then(|| [&spliced, &bytes[done..]].concat())
}

/// The longest prefix that `text` shares with any of `sorted`. The best one is next to where `text` would be sorted in.
fn longest_common_prefix<'a>(
    sorted: &'a [Vec<u8>],
    text: impl Iterator<Item = &'a u8> + Clone,
) -> usize {
    let place = sorted.partition_point(|form| form.iter().lt(text.clone()));
    let neighbours = sorted[place.saturating_sub(1)..].iter().take(2);
    neighbours
        .map(|form| {
            form.iter()
                .zip(text.clone())
                .take_while(|(a, b)| a == b)
                .count()
        })
        .max()
        .unwrap_or(0)
}

/// The ways in which JSON writers escape `text`: minimally, as Python does, as Go does, and as PHP does.
fn escapings(text: &str) -> [String; 4] {
    let quoted = serde_json::Value::from(text).to_string();
    let minimal = &quoted[1..quoted.len() - 1];
    let with_codes = |needs_code: fn(char) -> bool| -> String {
        let mut coded = String::with_capacity(minimal.len());
        for c in minimal.chars() {
            if needs_code(c) {
                coded.extend(
                    c.encode_utf16(&mut [0; 2])
                        .iter()
                        .map(|unit| format!("\\u{unit:04x}")),
                );
            } else {
                coded.push(c);
            }
        }
        coded
    };
    let ascii = with_codes(|c| !c.is_ascii());
    [
        minimal.to_owned(),
        ascii.replace('/', "\\/"),
        ascii,
        with_codes(|c| "<>&".contains(c)),
    ]
}
