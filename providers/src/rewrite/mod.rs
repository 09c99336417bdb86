//! Splices edits into a body. Bytes that no edit touches are copied as they are.

mod annotated;
mod dialogue;

use std::borrow::Cow;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::catalogue::claude_version;
use crate::json::{Node, Span, quote, skip_space};
use crate::message::{Kind, Part, Section, Site};
use crate::{Api, Entry, Prompt};
pub use annotated::{Annotated, Note};

/// The beta that [`Extras::drop_block`] needs.
pub const DROP_BLOCK_BETA: &str = "thinking-binding-controls-2026-08-01";

/// What becomes of one item.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate<'a> {
    Keep,
    /// An output, an image or a text in a user message becomes this text.
    Replace(&'a str),
    /// A message goes with the last of its parts.
    Remove,
    /// Sent, but the provider will drop it.
    Void,
}

/// A user message that stands for the steps that were removed.
#[derive(Clone, Copy, Debug)]
pub struct Insertion<'a> {
    /// The index of the entry that it goes before.
    pub before: usize,
    pub text: &'a str,
    /// The provider's own summary, as [`crate::Reply::compaction`] gave it.
    pub native: Option<&'a str>,
}

/// Something in the forwarded prompt that a marker can end at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Item(usize),
    Insertion,
}

/// The edits that leave the prompt's text alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extras {
    /// The markers to add, and whether each has the long lifetime.
    pub markers: Vec<(Place, bool)>,
    /// The client's markers on items before this index get the long lifetime.
    pub lengthen_before: usize,
    /// So does its top-level marker.
    pub lengthen_automatic: bool,
    /// Have the provider drop thinking that an edit has invalidated.
    pub drop_block: bool,
    pub include_usage: bool,
}

pub struct Rewrite<'a> {
    /// One for each of the prompt's items.
    pub fates: &'a [Fate<'a>],
    pub insertion: Option<Insertion<'a>>,
    pub extras: &'a Extras,
}

/// Bytes to put in place of a span of the body.
type Patch = (Span, Cow<'static, str>);

/// An entry, with the fates of its parts.
struct Placed<'a> {
    entry: &'a Entry,
    first_item: usize,
    fates: &'a [Fate<'a>],
}

impl<'a> Placed<'a> {
    fn parts(&self) -> impl Iterator<Item = (&'a Part, Fate<'a>)> + use<'a> {
        self.entry.message.parts.iter().zip(self.fates.iter().copied())
    }

    fn is_gone(&self) -> bool {
        !self.fates.is_empty() && self.fates.iter().all(|fate| *fate == Fate::Remove)
    }

    fn loses_more_than_thinking(&self) -> bool {
        self.parts().any(|(part, fate)| fate == Fate::Remove && part.kind != Kind::Thinking)
    }
}

impl Rewrite<'_> {
    /// The body to forward. With nothing to change it is the client's own, not a copy.
    pub fn apply(&self, prompt: &Prompt) -> Bytes {
        let mut patches = self.patches(prompt, 0..0);
        patches.extend(self.insert(prompt));
        if patches.is_empty() { prompt.body.clone() } else { splice(&prompt.body, patches).into() }
    }

    fn placed<'b>(&'b self, prompt: &'b Prompt) -> impl Iterator<Item = Placed<'b>> {
        prompt.entries.iter().scan(0, |next_item, entry| {
            let first_item = std::mem::replace(next_item, *next_item + entry.message.parts.len());
            Some(Placed { entry, first_item, fates: self.fates.get(first_item..*next_item).unwrap_or_default() })
        })
    }

    /// The changes to the settings, and to all entries but those that are `spelled_apart`.
    fn patches(&self, prompt: &Prompt, spelled_apart: Range<usize>) -> Vec<Patch> {
        let mut patches = self.settings(prompt);
        let mut removed = Vec::with_capacity(prompt.entries.len());
        for (index, placed) in self.placed(prompt).enumerate() {
            let (Entry { section, span, message, .. }, is_ours) = (placed.entry, !spelled_apart.contains(&index));
            if *section == Section::History {
                removed.push((span.clone(), is_ours && placed.is_gone()));
            }
            if is_ours && !placed.is_gone() {
                let start = patches.len();
                self.message(prompt, &prompt.body[span.clone()], &message.parts, placed.first_item, &mut patches);
                patches[start..].iter_mut().for_each(|(patched, _)| *patched = shift(patched, span.start));
            }
        }
        remove_elements(&prompt.body, &removed, &mut patches);
        patches
    }

    fn message(&self, prompt: &Prompt, source: &[u8], parts: &[Part], first_item: usize, patches: &mut Vec<Patch>) {
        let fate = |offset: usize| self.fates.get(first_item + offset).copied().unwrap_or(Fate::Keep);
        if (0..parts.len()).any(|offset| fate(offset) == Fate::Remove) {
            let mut blocks: Vec<(Span, bool)> = Vec::new();
            for (offset, part) in parts.iter().enumerate() {
                // A part that lies inside the one before shares its block, and one that is a member's value stays.
                let is_element = !source[..part.span.start].trim_ascii_end().ends_with(b":");
                if is_element && blocks.last().is_none_or(|(block, _)| block.end <= part.span.start) {
                    blocks.push((part.span.clone(), fate(offset) == Fate::Remove));
                }
            }
            let are_neighbours =
                |(one, _): &(Span, bool), (next, _): &(Span, bool)| source[one.end..next.start].trim_ascii() == b",";
            blocks.chunk_by(are_neighbours).for_each(|array| remove_elements(source, array, patches));
        }
        for (offset, part) in parts.iter().enumerate() {
            let lengthen = first_item + offset < self.extras.lengthen_before;
            let added = self.added_marker(Place::Item(first_item + offset));
            match (fate(offset), &part.kind) {
                (Fate::Remove, _) => continue,
                // A Gemini result holds only media, of which plain text is one kind.
                (Fate::Replace(text), Kind::Image { nested: true }) if prompt.api == Api::Gemini => {
                    let data = BASE64_STANDARD.encode(text);
                    let document = format!(r#"{{"inlineData":{{"mimeType":"text/plain","data":"{data}"}}}}"#);
                    patches.push((part.span.clone(), document.into()));
                }
                (Fate::Replace(text), Kind::Image { .. }) => {
                    let marker = part.markers.first().map(|marker| marker.long || lengthen).or(added);
                    patches.push((part.span.clone(), text_part(prompt, text, marker).into()));
                    continue;
                }
                (Fate::Replace(text), Kind::Output(output)) => replace(source, part, output.is_object, text, patches),
                (Fate::Replace(text), Kind::User | Kind::Context) => replace(source, part, false, text, patches),
                _ => {}
            }
            for marker in part.markers.iter().filter(|marker| lengthen && !marker.long) {
                patches.push(lengthened(Node::at(source, &marker.span)));
            }
            match (&part.site, added.map(|long| marker_member(prompt, long))) {
                (Site::Object(start), Some(member)) => {
                    patches.push((start + 1..start + 1, format!("{member},").into()))
                }
                (Site::Bare(text), Some(member)) => {
                    let kind = prompt.format().text_type.unwrap_or_default();
                    patches.push((text.start..text.start, format!(r#"[{{"type":"{kind}","text":"#).into()));
                    patches.push((text.end..text.end, format!(",{member}}}]").into()));
                }
                _ => {}
            }
        }
    }

    fn added_marker(&self, place: Place) -> Option<bool> {
        self.extras.markers.iter().find(|(marked, _)| *marked == place).map(|&(_, long)| long)
    }

    fn insert(&self, prompt: &Prompt) -> Option<Patch> {
        let insertion = self.insertion?;
        let at = prompt.entries.get(insertion.before)?.span.start;
        let message = match self.added_marker(Place::Insertion) {
            None => (prompt.format().user_message)(insertion.text).to_string(),
            marker => format!(r#"{{"role":"user","content":[{}]}}"#, text_part(prompt, insertion.text, marker)),
        };
        let native: String = native_messages(prompt.api, insertion.native).into_iter().map(|json| json + ",").collect();
        Some((at..at, format!("{native}{message},").into()))
    }

    fn settings(&self, prompt: &Prompt) -> Vec<Patch> {
        let mut patches = Vec::new();
        if self.extras.drop_block {
            patches.push(set(prompt, "thinking", "block_binding", r#"{"prefix_mismatch_behavior":"drop_block"}"#));
        }
        if self.extras.include_usage {
            patches.push(set(prompt, "stream_options", "include_usage", "true"));
        }
        patches.extend(prompt.setting(&["cache_control"]).filter(|_| self.extras.lengthen_automatic).map(lengthened));
        patches
    }
}

fn native_messages(api: Api, native: Option<&str>) -> Vec<String> {
    match (native, api) {
        (None, _) => Vec::new(),
        (Some(block), Api::Anthropic) => vec![format!(r#"{{"role":"assistant","content":[{block}]}}"#)],
        (Some(items), _) => Node::root(items.as_bytes()).elements().map(|item| item.text_or_raw().into()).collect(),
    }
}

/// Sets one member of the top-level object `key`, which may be absent.
fn set(prompt: &Prompt, key: &str, name: &str, value: &str) -> Patch {
    match prompt.vacancy(key) {
        Ok(at) => (at..at, format!(r#","{key}":{{"{name}":{value}}}"#).into()),
        Err(span) => with_member(Node::at(&prompt.body, &span), name, value),
    }
}

fn lengthened(marker: Node) -> Patch {
    with_member(marker, "ttl", r#""1h""#)
}

fn with_member(object: Node, name: &str, value: &str) -> Patch {
    let changed = object.with(&[(name, Some(value.as_bytes()))]);
    (object.span(), String::from_utf8_lossy(&changed).into_owned().into())
}

/// The last piece takes the text, since a marker is most often there. The others go.
fn replace(source: &[u8], output: &Part, is_object: bool, text: &str, patches: &mut Vec<Patch>) {
    let Some((last, earlier)) = output.pieces.split_last() else { return };
    patches.extend(earlier.iter().map(|piece| (with_next_comma(source, &piece.element), "".into())));
    let value = if is_object { format!(r#"{{"output":{}}}"#, quote(text)) } else { quote(text) };
    patches.push((last.value.clone(), value.into()));
}

fn text_part(prompt: &Prompt, text: &str, marker: Option<bool>) -> String {
    let kind = prompt.format().text_type.map(|kind| format!(r#""type":"{kind}","#)).unwrap_or_default();
    let marker = marker.map(|long| format!(",{}", marker_member(prompt, long))).unwrap_or_default();
    format!(r#"{{{kind}"text":{}{marker}}}"#, quote(text))
}

/// Claude's markers have one spelling on every API.
fn marker_member(prompt: &Prompt, long: bool) -> &'static str {
    let is_for_claude = prompt.api == Api::Anthropic || claude_version(&prompt.model).is_some();
    match (is_for_claude, long) {
        (true, true) => r#""cache_control":{"type":"ephemeral","ttl":"1h"}"#,
        (true, false) => r#""cache_control":{"type":"ephemeral"}"#,
        (false, _) => r#""prompt_cache_breakpoint":{"mode":"explicit"}"#,
    }
}

/// Removes the flagged elements of one array, each with one comma.
fn remove_elements(source: &[u8], elements: &[(Span, bool)], patches: &mut Vec<Patch>) {
    let Some(last_kept) = elements.iter().rposition(|(_, is_removed)| !is_removed) else { return };
    let earlier = elements[..last_kept].iter().filter(|(_, is_removed)| *is_removed);
    patches.extend(earlier.map(|(span, _)| (with_next_comma(source, span), "".into())));
    if let [(kept, _), .., (last, _)] = &elements[last_kept..] {
        patches.push((kept.end..last.end, "".into()));
    }
}

fn with_next_comma(source: &[u8], element: &Span) -> Span {
    element.start..skip_space(source, element.end) + 1
}

fn shift(span: &Span, by: usize) -> Span {
    span.start + by..span.end + by
}

/// A patch inside a span that another one replaced has nothing left to change, and is dropped.
fn splice(body: &[u8], mut patches: Vec<Patch>) -> Vec<u8> {
    patches.sort_by_key(|(span, _)| (span.start, span.end));
    let (added, removed) = patches.iter().fold((0, 0), |sum, (span, text)| (sum.0 + text.len(), sum.1 + span.len()));
    let mut spliced = Vec::with_capacity((body.len() + added).saturating_sub(removed));
    let mut copied = 0;
    for (span, text) in patches {
        if let Some(unchanged) = body.get(copied..span.start) {
            spliced.extend_from_slice(unchanged);
            spliced.extend_from_slice(text.as_bytes());
            copied = span.end;
        }
    }
    spliced.extend_from_slice(body.get(copied..).unwrap_or_default());
    spliced
}
