//! A value to be removed, and the forms that it can take in stored text.

use std::collections::BTreeSet;
use std::ops::Range;

use memchr::memmem;

use crate::archive::skeleton::string_values;
use crate::{Result, StoreError};

const REPLACEMENT: &[u8] = b"[forgotten]";
/// Anything shorter would match by chance.
const SHORTEST: usize = 8;
/// Lines of a value that are this long are removed wherever they stand, since tools number, indent and cut lines.
const TELLING_LINE: usize = 16;
/// What titles, diffs and shortened outputs put after the start of a text that they cut, and before its end.
const AFTER_CUT: [&str; 3] = ["…", "...", "\n["];
const BEFORE_CUT: [&str; 3] = ["…", "...", "]\n"];

pub struct Secret {
    pub(super) forms: Vec<Vec<u8>>,
}

impl Secret {
    /// Space around the value is not part of it.
    pub fn new(value: &str) -> Result<Secret> {
        let value = value.trim_start_matches('\u{feff}').trim();
        if value.len() < SHORTEST {
            return Err(StoreError::Invalid(format!("the text to forget must be at least {SHORTEST} bytes long")));
        }
        let lines = value.lines().map(str::trim).filter(|line| line.len() >= TELLING_LINE);
        let mut forms: BTreeSet<String> =
            lines.chain([value, &value.replace("\r\n", "\n")]).map(String::from).collect();
        // JSON that a tool printed, in call arguments, in a request.
        for _ in 0..3 {
            let escaped: Vec<String> = forms.iter().flat_map(|form| escapings(form)).collect();
            forms.extend(escaped);
        }
        Ok(Secret { forms: forms.into_iter().map(String::into_bytes).collect() })
    }

    /// From forms as some JSON spells them.
    pub(super) fn spelled(found: BTreeSet<&[u8]>) -> Secret {
        let decode = |form: &&[u8]| serde_json::from_slice::<String>(&[b"\"", *form, b"\""].concat()).ok();
        let decoded = found.iter().filter_map(decode).map(String::into_bytes).filter(|form| form.len() >= SHORTEST);
        let forms: BTreeSet<Vec<u8>> = decoded.chain(found.iter().map(|form| form.to_vec())).collect();
        Secret { forms: forms.into_iter().collect() }
    }

    /// Where the value stands in `bytes`, by start. Spans may overlap.
    pub fn spans_in(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let mut spans: Vec<Range<usize>> = self.forms.iter().flat_map(|form| occurrences(bytes, form)).collect();
        spans.sort_by_key(|span| span.start);
        spans
    }

    /// `bytes` without the value, if they hold it.
    pub fn remove_from(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        splice(bytes, self.spans_in(bytes).into_iter().map(|span| (span, REPLACEMENT.to_vec())))
    }

    /// The same for JSON that must stay readable: only string values change.
    pub fn remove_from_json(&self, json: &[u8]) -> Option<Vec<u8>> {
        let clean = |(_, span): (_, Range<usize>)| {
            let text: String = serde_json::from_slice(&json[span.clone()]).ok()?;
            let cleaned = self.remove_from(text.as_bytes())?;
            Some((span, serde_json::to_vec(&String::from_utf8_lossy(&cleaned)).ok()?))
        };
        splice(json, string_values(json).filter_map(clean))
    }
}

/// Applies replacements that are sorted by their start, merging those that overlap. `None` if there are none.
fn splice(bytes: &[u8], replacements: impl Iterator<Item = (Range<usize>, Vec<u8>)>) -> Option<Vec<u8>> {
    let (mut spliced, mut done) = (Vec::new(), 0);
    for (span, replacement) in replacements {
        if span.start >= done {
            spliced.extend(&bytes[done..span.start]);
            spliced.extend(replacement);
        }
        done = done.max(span.end);
    }
    (done > 0).then(|| [&spliced, &bytes[done..]].concat())
}

/// Where `form` stands whole, or where its start or end stands next to a cut.
fn occurrences(bytes: &[u8], form: &[u8]) -> Vec<Range<usize>> {
    let shortest = SHORTEST.min(form.len());
    let starts = memmem::find_iter(bytes, &form[..shortest]).filter_map(|start| {
        let end = start + bytes[start..].iter().zip(form).take_while(|(a, b)| a == b).count();
        let is_cut = end == bytes.len() || AFTER_CUT.iter().any(|mark| bytes[end..].starts_with(mark.as_bytes()));
        is_cut.then_some(start..end)
    });
    let ends = memmem::find_iter(bytes, &form[form.len() - shortest..]).filter_map(|found| {
        let end = found + shortest;
        let start = end - bytes[..end].iter().rev().zip(form.iter().rev()).take_while(|(a, b)| a == b).count();
        BEFORE_CUT.iter().any(|mark| bytes[..start].ends_with(mark.as_bytes())).then_some(start..end)
    });
    memmem::find_iter(bytes, form).map(|start| start..start + form.len()).chain(starts).chain(ends).collect()
}

/// The ways in which JSON writers escape `text`: minimally, as Python does, as Go does, and as PHP does.
fn escapings(text: &str) -> [String; 4] {
    let quoted = serde_json::Value::from(text).to_string();
    let minimal = &quoted[1..quoted.len() - 1];
    let with_codes = |needs_code: fn(char) -> bool| -> String {
        let code = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
        minimal.chars().map(|c| if needs_code(c) { code(c) } else { c.to_string() }).collect()
    };
    let ascii = with_codes(|c| !c.is_ascii());
    [minimal.to_owned(), ascii.replace('/', "\\/"), ascii, with_codes(|c| "<>&".contains(c))]
}
