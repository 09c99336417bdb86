//! Splices edits into a body. Bytes that no edit touches are copied as they are.

mod dialogue;
mod patch;

use std::cell::LazyCell;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::compose::{self, TextPart};
use crate::json::{self, Node, Span, quote};
use crate::message::{self, Kind, MarkerSite, Part, Role, Section};
use crate::model_name::claude_version;
use crate::{Api, Entry, Prompt};
use dialogue::{Written, kept_fields, required_fields};
use patch::{Patch, remove_elements, shift, splice, with_member, with_next_comma};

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

/// A message of our own among the client's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Note<'a> {
    /// The index of the entry that it goes before.
    pub before: usize,
    /// The assistant's only for words that it once said itself.
    pub role: Role,
    pub text: &'a str,
}

impl<'a> Note<'a> {
    pub fn new(before: usize, role: Role, text: &'a str) -> Note<'a> {
        Note { before, role, text }
    }
}

/// All the changes to one request.
pub struct Rewrite<'a> {
    /// One for each of the prompt's items.
    pub fates: &'a [Fate<'a>],
    pub extras: &'a Extras,
    pub insertion: Option<Insertion<'a>>,
    /// In the order of the history. If there are any, the messages around them are written anew as a dialogue.
    pub notes: &'a [Note<'a>],
    /// A reply keeps no field but `phase`, and joined messages only those of the first. Views that were stored in the
    /// first two formats were sent so, and must not change.
    pub is_bare: bool,
    /// The replies among the notes had a field for their reasoning. That decides until the client has a reply of its own.
    pub had_reasoning: bool,
}

/// An entry, with the fates of its parts.
struct Placed<'a> {
    entry: &'a Entry,
    first_item: usize,
    fates: &'a [Fate<'a>],
}

impl<'a> Placed<'a> {
    fn parts(&self) -> impl Iterator<Item = (&'a Part, Fate<'a>)> + use<'a> {
        self.entry
            .message
            .parts
            .iter()
            .zip(self.fates.iter().copied())
    }

    fn is_gone(&self) -> bool {
        !self.fates.is_empty() && self.fates.iter().all(|fate| *fate == Fate::Remove)
    }

    fn loses_more_than_thinking(&self) -> bool {
        self.parts()
            .any(|(part, fate)| fate == Fate::Remove && part.kind != Kind::Thinking)
    }
}

impl<'a> Rewrite<'a> {
    /// A rewrite that adds no message.
    pub fn new(fates: &'a [Fate<'a>], extras: &'a Extras) -> Rewrite<'a> {
        Rewrite {
            fates,
            extras,
            insertion: None,
            notes: &[],
            is_bare: false,
            had_reasoning: false,
        }
    }

    /// The body to forward. With nothing to change it is the client's own, not a copy.
    pub fn apply(&self, prompt: &Prompt) -> Bytes {
        let (rewritten, patch) = match self.dialogue(prompt) {
            Some((entries, patch)) => (entries, Some(patch)),
            None => (0..0, self.insert(prompt)),
        };
        let mut patches = self.patches(prompt, rewritten);
        patches.extend(patch);
        if patches.is_empty() {
            prompt.body.clone()
        } else {
            splice(&prompt.body, patches).into()
        }
    }

    /// Writes the history anew up to the last note or removed step. Returns which entries that replaces, and how.
    fn dialogue(&self, prompt: &Prompt) -> Option<(Range<usize>, Patch)> {
        let last_note = self.notes.iter().map(|note| note.before).max()?;
        let last_added = last_note.max(self.insertion.map_or(0, |insertion| insertion.before));
        let placed: Vec<Placed> = self.placed(prompt).collect();
        let first = placed.partition_point(|placed| placed.entry.section != Section::History);
        let last = placed
            .iter()
            .rposition(Placed::loses_more_than_thinking)
            .unwrap_or(0)
            .max(last_added);
        let entries = placed.get(first..=last)?;
        let span = entries.first()?.entry.span.start..entries.last()?.entry.span.end;
        let written = dialogue::join(
            prompt,
            self.dialogue_messages(prompt, entries, first),
            self.is_bare,
        );
        Some((
            first..last + 1,
            (span, json::lossy(&written).into_owned().into()),
        ))
    }

    /// What stays of these entries, with our own messages among them. `first` is the index of the first.
    fn dialogue_messages(&self, prompt: &Prompt, entries: &[Placed], first: usize) -> Vec<Written> {
        let mut messages = Vec::new();
        let mut notes = self.notes.iter().peekable();
        let mut follows_its_neighbour = None;
        let reply_fields = LazyCell::new(|| required_fields(prompt, self.had_reasoning));
        let mut index = first;
        for turn in entries.chunk_by(|one, next| one.entry.message.role == next.entry.message.role)
        {
            let parts = || turn.iter().flat_map(Placed::parts);
            let keeps_only_words = parts().any(|(_, fate)| fate == Fate::Remove)
                && parts().all(|(part, fate)| fate == Fate::Remove || part.kind == Kind::Assistant);
            for placed in turn {
                while let Some(note) = notes.next_if(|note| note.before <= index) {
                    let fields = if note.role == Role::Assistant && !self.is_bare {
                        &reply_fields[..]
                    } else {
                        &[]
                    };
                    messages.push(Written::of_parts(
                        prompt.api,
                        note.role,
                        &[TextPart::new(note.text, None)],
                        fields,
                    ));
                }
                if let Some(insertion) = self.insertion
                    && insertion.before == index
                {
                    self.add_insertion(prompt, insertion, &mut messages);
                }
                if !placed.is_gone() {
                    let is_moved = follows_its_neighbour != Some((index, messages.len()));
                    let message = if keeps_only_words {
                        self.words(prompt, placed)
                    } else {
                        self.edited(prompt, placed)
                    };
                    messages.push(Written {
                        is_moved,
                        ..message
                    });
                    follows_its_neighbour = Some((index + 1, messages.len()));
                }
                index += 1;
            }
        }
        messages
    }

    fn add_insertion(&self, prompt: &Prompt, insertion: Insertion, messages: &mut Vec<Written>) {
        // The provider's own summary replaces all that precedes it.
        let at = messages
            .iter()
            .take_while(|message| message.role == Role::System)
            .count();
        let native = compose::native_summary_messages(prompt.api, insertion.native).into_iter();
        let as_is = |json: String| Written {
            role: Role::Assistant,
            json: json.into(),
            is_plain: false,
            is_moved: true,
        };
        messages.splice(at..at, native.map(as_is));
        let part = TextPart::new(
            insertion.text,
            self.added_marker_member(prompt, Place::Insertion),
        );
        messages.push(Written::of_parts(prompt.api, Role::User, &[part], &[]));
    }

    /// The assistant's text, without the ids, citations and signatures that refer to what has left.
    fn words(&self, prompt: &Prompt, placed: &Placed) -> Written {
        let source = &prompt.body[placed.entry.span.clone()];
        let kept = placed
            .parts()
            .enumerate()
            .filter(|(_, (_, fate))| *fate != Fate::Remove);
        let parts = kept.map(|(offset, (part, _))| TextPart {
            text: message::join(part.texts.iter().map(|text| Node::at(source, &text.value))),
            marker: self.added_marker_member(prompt, Place::Item(placed.first_item + offset)),
            fields: kept_fields(Node::at(source, &part.span), self.is_bare),
        });
        let fields = kept_fields(Node::root(source), self.is_bare);
        Written::of_parts(
            prompt.api,
            Role::Assistant,
            &parts.collect::<Vec<_>>(),
            &fields,
        )
    }

    fn edited(&self, prompt: &Prompt, placed: &Placed) -> Written {
        let source = &prompt.body[placed.entry.span.clone()];
        let message = &placed.entry.message;
        let mut patches = Vec::new();
        self.message(
            prompt,
            source,
            &message.parts,
            placed.first_item,
            &mut patches,
        );
        let is_plain = placed.parts().all(|(part, fate)| {
            let is_text = matches!(
                part.kind,
                Kind::User | Kind::Context | Kind::System | Kind::Assistant
            );
            fate == Fate::Remove
                || is_text
                || message.role != Role::Assistant && !matches!(part.kind, Kind::Output(_))
        });
        Written {
            role: message.role,
            json: splice(source, patches),
            is_plain,
            is_moved: false,
        }
    }

    fn placed<'b>(&'b self, prompt: &'b Prompt) -> impl Iterator<Item = Placed<'b>> {
        prompt.entries.iter().scan(0, |next_item, entry| {
            let first_item = std::mem::replace(next_item, *next_item + entry.message.parts.len());
            Some(Placed {
                entry,
                first_item,
                fates: self.fates.get(first_item..*next_item).unwrap_or_default(),
            })
        })
    }

    /// The changes to the settings, and to all entries but the `rewritten` ones.
    fn patches(&self, prompt: &Prompt, rewritten: Range<usize>) -> Vec<Patch> {
        let mut patches = self.settings(prompt);
        let mut removed = Vec::with_capacity(prompt.entries.len());
        for (index, placed) in self.placed(prompt).enumerate() {
            let Entry {
                section,
                span,
                message,
                ..
            } = placed.entry;
            let is_patched = !rewritten.contains(&index);
            if *section == Section::History {
                removed.push((span.clone(), is_patched && placed.is_gone()));
            }
            if is_patched && !placed.is_gone() {
                let start = patches.len();
                self.message(
                    prompt,
                    &prompt.body[span.clone()],
                    &message.parts,
                    placed.first_item,
                    &mut patches,
                );
                for (patched, _) in &mut patches[start..] {
                    *patched = shift(patched, span.start);
                }
            }
        }
        remove_elements(&prompt.body, &removed, &mut patches);
        patches
    }

    fn message(
        &self,
        prompt: &Prompt,
        source: &[u8],
        parts: &[Part],
        first_item: usize,
        patches: &mut Vec<Patch>,
    ) {
        let fate = |offset: usize| {
            self.fates
                .get(first_item + offset)
                .copied()
                .unwrap_or(Fate::Keep)
        };
        if (0..parts.len()).any(|offset| fate(offset) == Fate::Remove) {
            let mut blocks: Vec<(Span, bool)> = Vec::new();
            for (offset, part) in parts.iter().enumerate() {
                // A part that lies inside the one before shares its block, and one that is a member's value stays.
                let is_element = !source[..part.span.start].trim_ascii_end().ends_with(b":");
                if is_element
                    && blocks
                        .last()
                        .is_none_or(|(block, _)| block.end <= part.span.start)
                {
                    blocks.push((part.span.clone(), fate(offset) == Fate::Remove));
                }
            }
            let are_neighbours = |(one, _): &(Span, bool), (next, _): &(Span, bool)| {
                source[one.end..next.start].trim_ascii() == b","
            };
            for array in blocks.chunk_by(are_neighbours) {
                remove_elements(source, array, patches);
            }
        }
        for (offset, part) in parts.iter().enumerate() {
            let lengthen = first_item + offset < self.extras.lengthen_before;
            let added = self.added_marker(Place::Item(first_item + offset));
            match (fate(offset), &part.kind) {
                (Fate::Remove, _) => continue,
                // A Gemini result holds only media, of which plain text is one kind.
                (Fate::Replace(text), Kind::Image { nested: true })
                    if prompt.api == Api::Gemini =>
                {
                    let data = BASE64_STANDARD.encode(text);
                    let document =
                        format!(r#"{{"inlineData":{{"mimeType":"text/plain","data":"{data}"}}}}"#);
                    patches.push((part.span.clone(), document.into()));
                }
                (Fate::Replace(text), Kind::Image { .. }) => {
                    let marker = part
                        .markers
                        .first()
                        .map(|marker| marker.long || lengthen)
                        .or(added);
                    let text = TextPart::new(text, marker.map(|long| marker_member(prompt, long)));
                    patches.push((
                        part.span.clone(),
                        text.to_json(prompt.api, Role::User).into(),
                    ));
                    continue;
                }
                (Fate::Replace(text), Kind::Output(output)) => {
                    replace(source, part, output.is_object, text, patches)
                }
                (Fate::Replace(text), Kind::User | Kind::Context) => {
                    replace(source, part, false, text, patches)
                }
                _ => {}
            }
            for marker in part
                .markers
                .iter()
                .filter(|marker| lengthen && !marker.long)
            {
                patches.push(lengthened(Node::at(source, &marker.span)));
            }
            match (
                &part.marker_site,
                added.map(|long| marker_member(prompt, long)),
            ) {
                (MarkerSite::Object(start), Some(member)) => {
                    patches.push((start + 1..start + 1, format!("{member},").into()))
                }
                (MarkerSite::Bare(text), Some(member)) => {
                    let kind = compose::text_type(prompt.api, Role::User).unwrap_or_default();
                    patches.push((
                        text.start..text.start,
                        format!(r#"[{{"type":"{kind}","text":"#).into(),
                    ));
                    patches.push((text.end..text.end, format!(",{member}}}]").into()));
                }
                _ => {}
            }
        }
    }

    fn added_marker(&self, place: Place) -> Option<bool> {
        self.extras
            .markers
            .iter()
            .find(|(marked, _)| *marked == place)
            .map(|&(_, long)| long)
    }

    fn added_marker_member(&self, prompt: &Prompt, place: Place) -> Option<&'static str> {
        self.added_marker(place)
            .map(|long| marker_member(prompt, long))
    }

    fn insert(&self, prompt: &Prompt) -> Option<Patch> {
        let insertion = self.insertion?;
        let at = prompt.entries.get(insertion.before)?.span.start;
        let part = TextPart::new(
            insertion.text,
            self.added_marker_member(prompt, Place::Insertion),
        );
        let mut messages = compose::native_summary_messages(prompt.api, insertion.native);
        messages.push(compose::lone_checkpoint(prompt.api, &part));
        Some((at..at, (messages.join(",") + ",").into()))
    }

    fn settings(&self, prompt: &Prompt) -> Vec<Patch> {
        let mut patches = Vec::new();
        if self.extras.drop_block {
            patches.push(set(
                prompt,
                "thinking",
                "block_binding",
                r#"{"prefix_mismatch_behavior":"drop_block"}"#,
            ));
        }
        if self.extras.include_usage {
            patches.push(set(prompt, "stream_options", "include_usage", "true"));
        }
        if self.extras.lengthen_automatic {
            patches.extend(prompt.setting(&["cache_control"]).map(lengthened));
        }
        patches
    }
}

/// Sets one member of the top-level object `key`, which may be absent.
fn set(prompt: &Prompt, key: &str, name: &str, value: &str) -> Patch {
    if let Some(object) = prompt.raw_setting(key) {
        return with_member(object, name, value);
    }
    let at = prompt.end_of_settings();
    (at..at, format!(r#","{key}":{{"{name}":{value}}}"#).into())
}

fn lengthened(marker: Node) -> Patch {
    with_member(marker, "ttl", r#""1h""#)
}

/// The last span takes the text, since a marker is most often there. The others go.
fn replace(source: &[u8], output: &Part, is_object: bool, text: &str, patches: &mut Vec<Patch>) {
    let Some((last, earlier)) = output.texts.split_last() else {
        return;
    };
    patches.extend(
        earlier
            .iter()
            .map(|text| (with_next_comma(source, &text.element), "".into())),
    );
    let value = if is_object {
        format!(r#"{{"output":{}}}"#, quote(text))
    } else {
        quote(text)
    };
    patches.push((last.value.clone(), value.into()));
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
