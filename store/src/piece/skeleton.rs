//! A piece of JSON with its long strings taken out. Any bytes come back exactly, JSON or not.

use std::ops::Range;

use crate::packing::{pack, unpack};
use crate::{Result, StoreError};

/// The keyed hash under which a long text is stored.
pub(crate) type ContentName = [u8; 16];

const LONG_STRING: usize = 512;

pub(crate) enum Segment {
    Literal(Vec<u8>),
    /// A string whose content is its decoded text, and so is shared with the file that holds the same.
    Text(ContentName),
    /// A string that we would escape differently. Its content is as it was sent.
    Raw(ContentName),
}

pub(crate) struct Skeleton(pub Vec<Segment>);

/// The JSON strings in `bytes`, with their quotes.
fn strings(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut quotes = memchr::memchr_iter(b'"', bytes).filter(|&at| {
        bytes[..at]
            .iter()
            .rev()
            .take_while(|&&byte| byte == b'\\')
            .count()
            .is_multiple_of(2)
    });
    std::iter::from_fn(move || Some(quotes.next()?..quotes.next()? + 1))
}

/// The strings that are not keys, each after the key that was last seen.
pub(crate) fn string_values(json: &[u8]) -> impl Iterator<Item = (&[u8], Range<usize>)> {
    let mut key: &[u8] = b"";
    strings(json).filter_map(move |span| {
        if json[span.end..].trim_ascii_start().starts_with(b":") {
            key = &json[span.start + 1..span.end - 1];
            return None;
        }
        Some((key, span))
    })
}

impl Skeleton {
    /// `store` stores a content and returns its name.
    pub fn extract(
        bytes: &[u8],
        mut store: impl FnMut(&[u8]) -> Result<ContentName>,
    ) -> Result<Skeleton> {
        let mut segments = Vec::new();
        let mut done = 0;
        for span in strings(bytes).filter(|span| span.len() >= LONG_STRING) {
            segments.push(Segment::Literal(bytes[done..span.start].to_vec()));
            done = span.end;
            let string = &bytes[span];
            segments.push(match serde_json::from_slice::<String>(string) {
                Ok(text) if serde_json::to_vec(&text)? == string => {
                    Segment::Text(store(text.as_bytes())?)
                }
                _ => Segment::Raw(store(string)?),
            });
        }
        segments.push(Segment::Literal(bytes[done..].to_vec()));
        Ok(Skeleton(segments))
    }

    /// The original bytes, or `None` if a content has gone.
    pub fn fill(
        &self,
        mut content: impl FnMut(&ContentName) -> Result<Option<Vec<u8>>>,
    ) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        for segment in &self.0 {
            match segment {
                Segment::Literal(literal) => bytes.extend(literal),
                Segment::Text(name) | Segment::Raw(name) => match (segment, content(name)?) {
                    (_, None) => return Ok(None),
                    (Segment::Text(_), Some(text)) => {
                        serde_json::to_writer(&mut bytes, &String::from_utf8_lossy(&text))?
                    }
                    (_, Some(raw)) => bytes.extend(raw),
                },
            }
        }
        Ok(Some(bytes))
    }

    pub fn pack(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for segment in &self.0 {
            let (tag, payload) = match segment {
                Segment::Literal(literal) => (b'L', &literal[..]),
                Segment::Text(name) => (b'T', &name[..]),
                Segment::Raw(name) => (b'R', &name[..]),
            };
            bytes.push(tag);
            bytes.extend((payload.len() as u32).to_le_bytes());
            bytes.extend(payload);
        }
        pack(&bytes)
    }

    pub fn unpack(packed: &[u8]) -> Result<Skeleton> {
        parse(&unpack(packed)?)
            .map(Skeleton)
            .ok_or_else(|| StoreError::Corrupt("a stored request is damaged".into()))
    }
}

fn parse(mut bytes: &[u8]) -> Option<Vec<Segment>> {
    let mut segments = Vec::new();
    while let [tag, rest @ ..] = bytes {
        let (length, rest) = rest.split_first_chunk()?;
        let (payload, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        segments.push(match tag {
            b'L' => Segment::Literal(payload.to_vec()),
            b'T' => Segment::Text(payload.try_into().ok()?),
            b'R' => Segment::Raw(payload.try_into().ok()?),
            _ => return None,
        });
        bytes = rest;
    }
    Some(segments)
}
