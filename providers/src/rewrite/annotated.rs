//! A rewrite that leaves messages in place without the steps around them, and puts notes of our own between them.

use std::cell::LazyCell;
use std::ops::Deref;

use bytes::Bytes;

use super::dialogue::{Spelled, Text, own_fields, required_fields, spell};
use super::{Fate, Place, Placed, Rewrite, marker_member, native_messages, splice};
use crate::Prompt;
use crate::json::Node;
use crate::message::{self, Kind, Role, Section};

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

impl<'a> Rewrite<'a> {
    /// `notes` are in the order of the history.
    pub fn with_notes(self, notes: &'a [Note<'a>]) -> Annotated<'a> {
        Annotated { rewrite: self, notes, is_bare: false, had_reasoning: false }
    }
}

/// Without notes, it is the plain [`Rewrite`].
pub struct Annotated<'a> {
    rewrite: Rewrite<'a>,
    notes: &'a [Note<'a>],
    /// A reply keeps no field but `phase`, and joined messages only those of the first. Views that were stored in the
    /// first two formats were sent so, and must not change.
    pub is_bare: bool,
    /// The replies among the notes had a field for their reasoning. That decides until the client has a reply of its own.
    pub had_reasoning: bool,
}

impl<'a> Deref for Annotated<'a> {
    type Target = Rewrite<'a>;

    fn deref(&self) -> &Rewrite<'a> {
        &self.rewrite
    }
}

impl Annotated<'_> {
    /// The body to forward. With nothing to change it is the client's own, not a copy.
    pub fn apply(&self, prompt: &Prompt) -> Bytes {
        if self.notes.is_empty() {
            return self.rewrite.apply(prompt);
        }
        let placed: Vec<Placed> = self.placed(prompt).collect();
        let first = placed.partition_point(|placed| placed.entry.section != Section::History);
        let last_note = self.notes.iter().map(|note| note.before).chain(self.insertion.map(|own| own.before)).max();
        let last = placed.iter().rposition(Placed::loses_more_than_thinking).max(last_note).unwrap_or(first);
        let Some(dialogue) = placed.get(first..=last).filter(|dialogue| !dialogue.is_empty()) else {
            return self.rewrite.apply(prompt);
        };
        let mut patches = self.patches(prompt, first..last + 1);
        let spelled = spell(prompt, self.messages(prompt, dialogue, first), self.is_bare);
        let span = dialogue[0].entry.span.start..placed[last].entry.span.end;
        patches.push((span, crate::json::lossy(&spelled).into_owned().into()));
        splice(&prompt.body, patches).into()
    }

    /// What stays of these entries, with our own messages among them. `first` is the index of the first.
    fn messages(&self, prompt: &Prompt, entries: &[Placed], first: usize) -> Vec<Spelled> {
        let (mut messages, mut notes) = (Vec::new(), self.notes.iter().peekable());
        let mut follows_its_neighbour = None;
        let reply_fields = LazyCell::new(|| required_fields(prompt, self.had_reasoning));
        let mut index = first;
        for turn in entries.chunk_by(|one, next| one.entry.message.role == next.entry.message.role) {
            let parts = || turn.iter().flat_map(Placed::parts);
            let keeps_only_words = parts().any(|(_, fate)| fate == Fate::Remove)
                && parts().all(|(part, fate)| fate == Fate::Remove || part.kind == Kind::Assistant);
            for placed in turn {
                while let Some(note) = notes.next_if(|note| note.before <= index) {
                    let fields = if note.role == Role::Assistant && !self.is_bare { &reply_fields[..] } else { &[] };
                    messages.push(Spelled::of_texts(prompt.api, note.role, &[Text::ours(note.text, None)], fields));
                }
                if let Some(insertion) = self.insertion.filter(|insertion| insertion.before == index) {
                    // The provider's own summary replaces all that precedes it.
                    let at = messages.iter().take_while(|message: &&Spelled| message.role == Role::System).count();
                    let native = native_messages(prompt.api, insertion.native).into_iter();
                    let as_is = |json: String| Spelled {
                        role: Role::Assistant,
                        json: json.into(),
                        is_plain: false,
                        is_moved: true,
                    };
                    messages.splice(at..at, native.map(as_is));
                    let marker = self.added_marker(Place::Insertion).map(|long| marker_member(prompt, long));
                    messages.push(Spelled::of_texts(
                        prompt.api,
                        Role::User,
                        &[Text::ours(insertion.text, marker)],
                        &[],
                    ));
                }
                if !placed.is_gone() {
                    let is_moved = follows_its_neighbour != Some((index, messages.len()));
                    let message =
                        if keeps_only_words { self.words(prompt, placed) } else { self.edited(prompt, placed) };
                    messages.push(Spelled { is_moved, ..message });
                    follows_its_neighbour = Some((index + 1, messages.len()));
                }
                index += 1;
            }
        }
        messages
    }

    /// The assistant's text, without the ids, citations and signatures that refer to what has left.
    fn words(&self, prompt: &Prompt, placed: &Placed) -> Spelled {
        let source = &prompt.body[placed.entry.span.clone()];
        let fields_of = |original| {
            let mut fields = own_fields(original);
            fields.retain(|(key, _)| !self.is_bare || *key == b"phase");
            fields
        };
        let kept = placed.parts().enumerate().filter(|(_, (_, fate))| *fate != Fate::Remove);
        let texts = kept.map(|(offset, (part, _))| {
            let words = message::join(part.pieces.iter().map(|piece| Node::at(source, &piece.value)));
            let marker = self.added_marker(Place::Item(placed.first_item + offset));
            let fields = fields_of(Node::at(source, &part.span));
            Text { words, marker: marker.map(|long| marker_member(prompt, long)), fields }
        });
        Spelled::of_texts(prompt.api, Role::Assistant, &texts.collect::<Vec<_>>(), &fields_of(Node::root(source)))
    }

    fn edited(&self, prompt: &Prompt, placed: &Placed) -> Spelled {
        let (source, message, mut patches) =
            (&prompt.body[placed.entry.span.clone()], &placed.entry.message, Vec::new());
        self.message(prompt, source, &message.parts, placed.first_item, &mut patches);
        let is_plain = placed.parts().all(|(part, fate)| {
            let is_text = matches!(part.kind, Kind::User | Kind::Context | Kind::System | Kind::Assistant);
            fate == Fate::Remove || is_text || message.role != Role::Assistant && !matches!(part.kind, Kind::Output(_))
        });
        Spelled { role: message.role, json: splice(source, patches), is_plain, is_moved: false }
    }
}
