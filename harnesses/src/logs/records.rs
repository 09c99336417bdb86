//! The JSON records of a log, read as far as they can be. A bad field costs only itself, and is named.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use longhaul_strategies::words::{grouped, opening};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;
use serde_path_to_error::{Path, Segment};

/// Where a log that is one JSON document keeps its records.
const LIST_KEYS: [&str; 3] = ["\"messages\"", "\"items\"", "\"history\""];
const NAMED_FLAWS: usize = 5;
const MOST_KINDS: usize = 20;
const KIND_BYTES: usize = 40;
/// A longer line is passed over. No provider takes a request of this size.
const LONGEST_LINE: u64 = 64 << 20;
/// A record with more bad fields than this is given up.
const MOST_REPAIRS: usize = 32;

#[derive(Clone, Copy)]
pub struct LogRecord<'a> {
    /// Where it starts, from 1.
    pub line: usize,
    pub json: &'a str,
}

impl LogRecord<'_> {
    pub fn is_blank(&self) -> bool {
        self.json.trim().is_empty()
    }
}

/// The lines of a text, one at a time. A byte-order mark tells its encoding.
pub struct LogLines<R> {
    text: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    line: String,
    number: usize,
    /// Why the text ended early, as a packed file that was cut short does.
    pub breaks_off: Option<String>,
}

impl<R: Read> LogLines<R> {
    pub fn new(bytes: R) -> LogLines<R> {
        let decoded = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .build(bytes);
        LogLines {
            text: BufReader::with_capacity(64 << 10, decoded),
            line: String::new(),
            number: 0,
            breaks_off: None,
        }
    }

    pub fn next(&mut self) -> io::Result<Option<LogRecord<'_>>> {
        if self.breaks_off.is_some() {
            return Ok(None);
        }
        let mut bytes = std::mem::take(&mut self.line).into_bytes();
        bytes.clear();
        match self.read_line(&mut bytes) {
            Ok(()) if bytes.is_empty() => return Ok(None),
            Ok(()) => self.number += 1,
            Err(error) if self.number == 0 => return Err(error),
            Err(error) => {
                self.breaks_off =
                    Some(format!("it breaks off after line {}: {error}", self.number));
                return Ok(None);
            }
        }
        self.line = String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
        let json = self
            .line
            .trim_start_matches('\u{feff}')
            .trim_end_matches(['\r', '\n']);
        Ok(Some(LogRecord {
            line: self.number,
            json,
        }))
    }

    fn read_line(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let length = self
            .text
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', bytes)?;
        if length as u64 == LONGEST_LINE && !bytes.ends_with(b"\n") {
            self.text.skip_until(b'\n')?;
        }
        Ok(())
    }
}

pub fn lines(text: &str) -> Vec<LogRecord<'_>> {
    let records = text
        .lines()
        .zip(1..)
        .map(|(json, line)| LogRecord { line, json });
    records.filter(|record| !record.is_blank()).collect()
}

/// Of a log that is one document: the document itself, for what it says of the session, then each element of its list.
/// One that breaks off gives the elements before the break.
pub fn document(text: &str) -> Vec<LogRecord<'_>> {
    let Some(start) = text.find(['{', '[']) else {
        return Vec::new();
    };
    let mut line = 1;
    let mut counted = 0;
    let mut record = |at: usize, length: usize| {
        line += text[std::mem::replace(&mut counted, at)..at]
            .matches('\n')
            .count();
        LogRecord {
            line,
            json: &text[at..at + length],
        }
    };
    let whole = &text[start..];
    let after_key = |key: &str| {
        whole
            .split_once(key)?
            .1
            .trim_start()
            .strip_prefix(':')?
            .trim_start()
            .strip_prefix('[')
    };
    let list = whole.strip_prefix('[').or_else(|| {
        LIST_KEYS
            .into_iter()
            .filter_map(after_key)
            .max_by_key(|rest| rest.len())
    });
    let is_session = whole.starts_with('{') && serde_json::from_str::<IgnoredAny>(whole).is_ok();
    let mut records = Vec::from_iter(is_session.then(|| record(start, whole.len())));
    let mut rest = list.unwrap_or_default();
    loop {
        rest = rest.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
        if rest.is_empty() || rest.starts_with(']') {
            return records;
        }
        let element = serde_json::Deserializer::from_str(rest)
            .into_iter::<&RawValue>()
            .next()
            .and_then(Result::ok);
        let length = element.map_or(rest.len(), |element| element.get().len());
        records.push(record(text.len() - rest.len(), length));
        rest = &rest[length..];
    }
}

/// What could not be read of a log.
#[derive(Clone, Debug, Default)]
pub struct ReadErrors {
    pub records: usize,
    /// The first few, each with its line and its field.
    pub named: Vec<String>,
    /// How many of each kind of content were passed over, such as `image`.
    pub passed_over: BTreeMap<String, u64>,
}

impl ReadErrors {
    pub fn read<T: DeserializeOwned>(&mut self, record: LogRecord) -> Option<T> {
        let (read, flaw) = serde_json::from_str(record.json)
            .map_or_else(|_| repaired(record), |read| (Some(read), None));
        self.add(flaw);
        read
    }

    pub fn add(&mut self, flaw: Option<String>) {
        let Some(flaw) = flaw else { return };
        self.records += 1;
        if self.named.len() < NAMED_FLAWS {
            self.named.push(flaw);
        }
    }

    /// Such as `document (1), image (3)`.
    pub fn kinds_in_words(passed_over: &BTreeMap<String, u64>) -> Option<String> {
        let kinds = passed_over
            .iter()
            .map(|(kind, count)| format!("{kind} ({})", grouped(*count)));
        kinds.reduce(|all, kind| format!("{all}, {kind}"))
    }

    pub fn pass_over(&mut self, kind: &str) {
        let kind = opening(kind, KIND_BYTES);
        let has_room = self.passed_over.len() < MOST_KINDS || self.passed_over.contains_key(&kind);
        *self
            .passed_over
            .entry(if has_room && !kind.is_empty() {
                kind
            } else {
                "other".into()
            })
            .or_default() += 1;
    }
}

/// Reads a record without its bad fields, and describes the first of them.
fn repaired<T: DeserializeOwned>(
    LogRecord { line, json }: LogRecord,
) -> (Option<T>, Option<String>) {
    let mut value: Value = match serde_json::from_str(&without_surrogates(json)) {
        Ok(value) => value,
        Err(error) => {
            let line = line + error.line().saturating_sub(1);
            let problem = error.to_string();
            let problem = problem.split(" at line ").next().unwrap_or_default();
            return (
                None,
                Some(format!(
                    "line {line}, column {}: not JSON ({problem})",
                    error.column()
                )),
            );
        }
    };
    tidy(&mut value);
    let mut flaw = None;
    let mut respelled = None::<(String, String)>;
    for _ in 0..MOST_REPAIRS {
        let error = match serde_path_to_error::deserialize(&value) {
            Ok(read) => return (Some(read), flaw),
            Err(error) => error,
        };
        let field = error.path().to_string();
        let problem = error.inner().to_string();
        let earlier = respelled.take().filter(|(tried, _)| *tried == field);
        if earlier.is_none() && respell(&mut value, error.path()).is_some() {
            respelled = Some((field, problem));
            continue;
        }
        flaw.get_or_insert(format!(
            "line {line}, field {field}: {}",
            earlier.map_or(problem, |(_, first)| first)
        ));
        if remove(&mut value, error.path()).is_none() {
            break;
        }
    }
    (None, flaw)
}

/// JavaScript writes half of a pair where it has cut a text in the middle of an emoji.
fn without_surrogates(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(start) = rest.find('\\') {
        mended.push_str(&rest[..start]);
        rest = &rest[start..];
        let length = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
            (Some(0xd800..0xe000), _) => {
                mended.push(char::REPLACEMENT_CHARACTER);
                rest = &rest[6..];
                continue;
            }
            _ => rest.ceil_char_boundary(2),
        };
        mended.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    mended + rest
}

/// A null is as good as no field, and 12.0 as 12.
fn tidy(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for field in fields.values_mut() {
                tidy(field);
            }
        }
        Value::Array(elements) => {
            for element in elements {
                tidy(element);
            }
        }
        Value::Number(number) => {
            if let Some(whole) = number
                .as_f64()
                .filter(|float| number.is_f64() && float.fract() == 0.0)
            {
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
}

fn follow<'v, 'p>(
    value: &'v mut Value,
    mut path: impl Iterator<Item = &'p Segment>,
) -> Option<&'v mut Value> {
    path.try_fold(value, |value, segment| match segment {
        Segment::Seq { index } => value.get_mut(index),
        Segment::Map { key } => value.get_mut(key),
        Segment::Enum { .. } | Segment::Unknown => None,
    })
}

/// Turns a number into a string, or a string into the number that it spells.
fn respell(value: &mut Value, path: &Path) -> Option<()> {
    let field = follow(value, path.iter())?;
    *field = match field {
        Value::Number(number) => number.to_string().into(),
        Value::String(text) => Value::Number(text.trim().parse().ok()?),
        _ => return None,
    };
    Some(())
}

fn remove(value: &mut Value, path: &Path) -> Option<Value> {
    let mut path = path.iter();
    match (path.next_back()?, follow(value, path)?) {
        (Segment::Map { key }, Value::Object(fields)) => fields.remove(key),
        (Segment::Seq { index }, Value::Array(elements)) if *index < elements.len() => {
            Some(elements.remove(*index))
        }
        _ => None,
    }
}
