//! Finds JSON values in bytes without building them.
//!
//! The scan trusts brackets and quotes and checks little else. On any input it ends without a panic; on valid JSON it
//! agrees with serde_json. Use [`is_valid`] where validity matters.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{Deserializer, IgnoredAny, Visitor};

use crate::{Unreadable, hash, mix};

pub type Span = Range<usize>;

/// An object's key, without its quotes, and its value, both as they are written.
pub(crate) type Member<'a> = (&'a [u8], &'a [u8]);

/// Below this depth, [`Node::canonical_hash`] hashes bytes as they are.
const CANONICAL_DEPTH: usize = 24;
/// Far more than any API has settings.
const MOST_MEMBERS: usize = 4096;

/// One value. Its span is relative to the bytes that the root was made from.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    source: &'a [u8],
    start: usize,
    end: usize,
}

impl<'a> Node<'a> {
    /// Takes all of `source`, less surrounding white space, as one value.
    pub fn root(source: &'a [u8]) -> Self {
        let start = skip_space(source, 0);
        Node {
            source,
            start,
            end: source.trim_ascii_end().len().max(start),
        }
    }

    pub(crate) fn at(source: &'a [u8], span: &Span) -> Self {
        Node {
            source,
            start: span.start,
            end: span.end,
        }
    }

    pub fn span(self) -> Span {
        self.start..self.end
    }

    pub fn raw(self) -> &'a [u8] {
        self.source.get(self.span()).unwrap_or_default()
    }

    pub fn is_string(self) -> bool {
        self.raw().starts_with(b"\"")
    }

    pub fn is_array(self) -> bool {
        self.raw().starts_with(b"[")
    }

    pub fn is_object(self) -> bool {
        self.raw().starts_with(b"{")
    }

    /// The keys, as spelled, and values of an object. Nothing for any other value.
    pub fn members(self) -> impl Iterator<Item = (&'a [u8], Node<'a>)> {
        let mut next = self
            .is_object()
            .then(|| skip_space(self.source, self.start + 1));
        std::iter::from_fn(move || {
            let (key, start) = read_key(self.source, next.take()?)?;
            let end = skip_value(self.source, start)?;
            next = after_comma(self.source, end);
            Some((
                key,
                Node {
                    source: self.source,
                    start,
                    end,
                },
            ))
        })
    }

    /// The values of an array. Nothing for any other value.
    pub fn elements(self) -> impl Iterator<Item = Node<'a>> {
        let mut next = self
            .is_array()
            .then(|| skip_space(self.source, self.start + 1));
        std::iter::from_fn(move || {
            let start = next.take()?;
            let end = skip_value(self.source, start)?;
            next = after_comma(self.source, end);
            Some(Node {
                source: self.source,
                start,
                end,
            })
        })
    }

    /// A member's value. A null counts as absent.
    pub fn get(self, key: &str) -> Option<Node<'a>> {
        self.members()
            .find(|(name, _)| *name == key.as_bytes())
            .map(|(_, value)| value)
            .filter(|v| v.raw() != b"null")
    }

    pub fn path(self, keys: &[&str]) -> Option<Node<'a>> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    /// A string's text. A lone surrogate becomes replacement characters.
    pub fn text(self) -> Option<Cow<'a, str>> {
        if !self.is_string() {
            return None;
        }
        serde_json::Deserializer::from_slice(self.raw())
            .deserialize_bytes(Lossy)
            .ok()
    }

    /// A string's text, or any other value as it is spelled.
    pub fn text_or_raw(self) -> Cow<'a, str> {
        self.text().unwrap_or_else(|| lossy(self.raw()))
    }

    /// A member's text, or the empty string.
    pub fn word(self, key: &str) -> Cow<'a, str> {
        self.get(key).and_then(Node::text).unwrap_or_default()
    }

    /// A member that is a count. One too large to be real counts as absent, so sums cannot overflow.
    pub fn count(self, key: &str) -> Option<u64> {
        serde_json::from_slice::<u32>(self.get(key)?.raw())
            .ok()
            .map(u64::from)
    }

    pub fn flag(self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.raw() == b"true")
    }

    /// A hash that ignores key order, white space, the spelling of strings, and members named in `ignored`.
    pub fn canonical_hash(self, ignored: &[&str]) -> u64 {
        self.hash_to_depth(ignored, CANONICAL_DEPTH)
    }

    fn hash_to_depth(self, ignored: &[&str], depth: usize) -> u64 {
        if depth > 0 && self.is_object() {
            self.members()
                .filter(|(key, _)| !ignored.iter().any(|name| name.as_bytes() == *key))
                .map(|(key, value)| mix(hash(key), value.hash_to_depth(ignored, depth - 1)))
                .fold(1, u64::wrapping_add)
        } else if depth > 0 && self.is_array() {
            self.elements().fold(2, |chain, value| {
                mix(chain, value.hash_to_depth(ignored, depth - 1))
            })
        } else {
            hash(self.text_or_raw().as_bytes())
        }
    }

    /// Every string value inside this one, in order.
    pub fn strings(self) -> impl Iterator<Item = Node<'a>> {
        let mut at = self.start;
        std::iter::from_fn(move || {
            loop {
                let start = at + memchr::memchr(b'"', self.source.get(at..self.end)?)?;
                at = skip_string(self.source, start)?;
                if self.source.get(skip_space(self.source, at)) != Some(&b':') {
                    return Some(Node {
                        source: self.source,
                        start,
                        end: at,
                    });
                }
            }
        })
    }

    /// About how many values it holds at any depth: one, and one more for each comma between them.
    pub(crate) fn count_values(self) -> usize {
        let mut count = 1;
        let mut at = self.start;
        while at < self.end
            && let Some(&byte) = self.source.get(at)
        {
            count += usize::from(byte == b',');
            at = if byte == b'"' {
                skip_string(self.source, at).unwrap_or(self.end)
            } else {
                at + 1
            };
        }
        count
    }

    /// This object with members set or, for `None`, removed. All others keep their bytes and order.
    pub fn with(self, changes: &[(&str, Option<&[u8]>)]) -> Vec<u8> {
        let mut members: Vec<Member> = self
            .members()
            .map(|(key, value)| (key, value.raw()))
            .collect();
        for (name, value) in changes {
            match (
                members.iter_mut().find(|(key, _)| *key == name.as_bytes()),
                value,
            ) {
                (Some(member), Some(value)) => member.1 = value,
                (None, Some(value)) => members.push((name.as_bytes(), value)),
                (_, None) => members.retain(|(key, _)| *key != name.as_bytes()),
            }
        }
        object(members)
    }
}

/// An object made of keys and values that are already spelled as JSON.
pub(crate) fn object<'a>(members: impl IntoIterator<Item = Member<'a>>) -> Vec<u8> {
    let mut bytes = vec![b'{'];
    for (key, value) in members {
        let opening: &[u8] = if bytes.len() > 1 { b",\"" } else { b"\"" };
        for piece in [opening, key, b"\":", value] {
            bytes.extend_from_slice(piece);
        }
    }
    bytes.push(b'}');
    bytes
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Accepts what providers accept, lone surrogates and huge numbers included.
pub fn is_valid(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok())
}

/// An object's keys and the spans of its values. An array under `list_key` is left to `read_list`, which gets its
/// start and returns its end, so that one pass serves both. Only the punctuation between members is checked.
pub(crate) fn outline(
    object: Node,
    list_key: &str,
    mut read_list: impl FnMut(usize) -> Result<usize, Unreadable>,
) -> Result<Vec<(String, Span)>, Unreadable> {
    if !object.is_object() {
        return Err(Unreadable::NotAnObject);
    }
    let source = object.source;
    let mut members = Vec::new();
    let end = scan_sequence(source, object.start, b'}', |at| {
        let (key, start) = read_key(source, at).ok_or(Unreadable::Malformed)?;
        let is_list = key == list_key.as_bytes() && source.get(start) == Some(&b'[');
        let end = if is_list {
            read_list(start)?
        } else {
            skip_value(source, start).ok_or(Unreadable::Malformed)?
        };
        members.push((String::from_utf8_lossy(key).into_owned(), start..end));
        if members.len() > MOST_MEMBERS {
            Err(Unreadable::TooManyValues)
        } else {
            Ok(end)
        }
    })?;
    if end == object.end {
        Ok(members)
    } else {
        Err(Unreadable::Malformed)
    }
}

/// Calls `entry` at each entry after the bracket at `start`; it returns where that entry ends.
pub(crate) fn scan_sequence(
    source: &[u8],
    start: usize,
    closing: u8,
    mut entry: impl FnMut(usize) -> Result<usize, Unreadable>,
) -> Result<usize, Unreadable> {
    let mut at = skip_space(source, start + 1);
    if source.get(at) != Some(&closing) {
        at = entry(at)?;
        while let Some(next) = after_comma(source, at) {
            at = entry(next)?;
        }
        at = skip_space(source, at);
    }
    if source.get(at) == Some(&closing) {
        Ok(at + 1)
    } else {
        Err(Unreadable::Malformed)
    }
}

fn read_key(source: &[u8], at: usize) -> Option<(&[u8], usize)> {
    if source.get(at) != Some(&b'"') {
        return None;
    }
    let end = skip_string(source, at)?;
    let colon = skip_space(source, end);
    (source.get(colon) == Some(&b':'))
        .then(|| (&source[at + 1..end - 1], skip_space(source, colon + 1)))
}

fn after_comma(source: &[u8], at: usize) -> Option<usize> {
    let at = skip_space(source, at);
    (source.get(at) == Some(&b',')).then(|| skip_space(source, at + 1))
}

pub(crate) fn skip_space(source: &[u8], mut at: usize) -> usize {
    while matches!(source.get(at), Some(b' ' | b'\n' | b'\r' | b'\t')) {
        at += 1;
    }
    at
}

pub(crate) fn skip_value(source: &[u8], start: usize) -> Option<usize> {
    match source.get(start)? {
        b'"' => skip_string(source, start),
        b'{' | b'[' => skip_container(source, start),
        _ => {
            let length = source[start..]
                .iter()
                .take_while(|b| b.is_ascii_alphanumeric() || b"+-.".contains(b))
                .count();
            (length > 0).then_some(start + length)
        }
    }
}

fn skip_container(source: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 0usize;
    loop {
        match source.get(at)? {
            b'"' => at = skip_string(source, at)? - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

fn skip_string(source: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
    loop {
        at += memchr::memchr(b'"', source.get(at..)?)?;
        let backslashes = source[start..at]
            .iter()
            .rev()
            .take_while(|&&byte| byte == b'\\')
            .count();
        at += 1;
        if backslashes % 2 == 0 {
            return Some(at);
        }
    }
}

/// The lossy conversion alone is several times slower on valid text.
pub(crate) fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

struct Lossy;

impl<'de> Visitor<'de> for Lossy {
    type Value = Cow<'de, str>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
        Ok(lossy(bytes))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(lossy(bytes).into_owned().into())
    }
}
