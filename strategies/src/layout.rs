//! A view laid over a history: what the provider will read, piece by piece.

use longhaul_providers::{
    Api, Extras, Fate, Insertion, Kind, Note, Part, Place, Rewrite, Role, hash, mix,
};

use crate::checkpoint::{Dialogue, Past, StepSide};
use crate::{Checkpoint, History, View};

/// One item of the forwarded prompt, or the checkpoint, with running totals up to it.
#[derive(Clone, Copy, Debug)]
pub struct LayoutPiece {
    pub place: Place,
    /// The item that this piece shows, or that the checkpoint stands before.
    pub item: usize,
    /// The weight of the prompt up to and including it.
    pub weight_through: usize,
    /// The hash of the prompt up to and including it. Equal hashes mean an equal prefix to the
    /// provider's cache.
    pub chain: u64,
}

pub struct Layout<'a> {
    /// What happens to each item of the history.
    pub fates: Vec<Fate<'a>>,
    /// The checkpoint's message.
    pub insertion: Option<Insertion<'a>>,
    pub pieces: Vec<LayoutPiece>,
    /// Our own messages. The weight of each counts with the piece that follows it.
    notes: Vec<Note<'a>>,
    /// See [`Rewrite::is_bare`].
    is_bare: bool,
    had_reasoning: bool,
}

impl<'a> Layout<'a> {
    /// `route` names the upstream and the model: a provider's own summary replays on no other.
    pub fn new(history: &History, view: &'a View, route: &str) -> Layout<'a> {
        let mut fates = vec![Fate::Keep; history.items.len()];
        for (output, edit) in view.edits_in(history) {
            fates[history.outputs[output].item] = Fate::Replace(&edit.text);
        }
        lose_thinking(history, view, &mut fates);
        let notes = view
            .past
            .as_deref()
            .map(|past| recalled(history, past))
            .unwrap_or_default();
        let is_bare = match &view.checkpoint {
            Some(checkpoint) => checkpoint.seal.is_of_an_old_format(),
            None => view.past.as_ref().is_some_and(|past| !past.has_fields),
        };
        let had_reasoning = view.past.as_ref().is_some_and(|past| past.had_reasoning);
        let pieces = Vec::with_capacity(history.items.len());
        let mut layout = Layout {
            fates,
            insertion: None,
            pieces,
            notes,
            is_bare,
            had_reasoning,
        };
        if let Some(checkpoint) = view
            .checkpoint
            .as_ref()
            .filter(|checkpoint| checkpoint.seal.steps < history.steps.len())
        {
            let (text, native) = checkpoint.text_for(route);
            let before = match &checkpoint.dialogue {
                Some(dialogue) => layout.keep_dialogue(history, checkpoint, dialogue),
                None => layout.hide_summarised(history, view, native.is_some()),
            };
            layout.insertion = Some(Insertion {
                before,
                text,
                native,
            });
        }
        layout.add_user_notes(history, view);
        layout.add_passages(history, view);
        layout.measure(history, route);
        layout
    }

    /// Removes the steps that have left, but for what was said in them. Returns the checkpoint's entry.
    fn keep_dialogue(
        &mut self,
        history: &History,
        checkpoint: &Checkpoint,
        dialogue: &'a Dialogue,
    ) -> usize {
        for step in (0..checkpoint.seal.steps).filter(|step| !checkpoint.kept_steps.contains(step))
        {
            let has_words = dialogue.words.contains(&step);
            let told = dialogue.told.get(&step);
            for index in history.steps[step]
                .items
                .clone()
                .filter(|&index| index >= history.head)
            {
                let item = history.items[index];
                let fate = &mut self.fates[index];
                let change = told
                    .and_then(|changes| changes.iter().find(|(hash, _)| *hash == item.part.hash));
                *fate = match (item.role, change) {
                    (Role::Assistant, _)
                        if has_words && item.part.kind == Kind::Assistant && !item.is_blank() =>
                    {
                        Fate::Keep
                    }
                    (Role::Assistant, _) | (_, Some((_, None))) => Fate::Remove,
                    (_, Some((_, Some(shortened)))) => Fate::Replace(shortened),
                    _ if step == 0 || told.is_some() && Dialogue::may_stay(history, index) => *fate,
                    _ => Fate::Remove,
                };
            }
        }
        let entry = |step, side| entry_of(history, step, side);
        self.notes.extend(
            dialogue
                .notes
                .iter()
                .map(|(step, side, text)| Note::new(entry(*step, *side), Role::User, text)),
        );
        if let Some(request) = &dialogue.first_request
            && !history.has_request(0)
        {
            let before = entry(1, StepSide::Assistant);
            let place = self
                .notes
                .partition_point(|earlier| earlier.before < before);
            self.notes
                .insert(place, Note::new(before, Role::User, request));
        }
        entry(
            dialogue.checkpoint_at.min(history.steps.len() - 1),
            dialogue.checkpoint_side,
        )
    }

    /// For a checkpoint of the first format, which quotes the user: removes its steps, and the user's words in those
    /// that stay. Returns its entry.
    fn hide_summarised(&mut self, history: &History, view: &View, is_native: bool) -> usize {
        for (index, step) in history.steps.iter().enumerate().take(view.boundary()) {
            // A step without outputs needs its user message, or two assistant turns would meet.
            let can_lose_words = index == 0
                || step
                    .outputs
                    .clone()
                    .any(|output| history.output(output).part.kind != Kind::User);
            for item in step.items.clone() {
                if view.hides(index)
                    || can_lose_words && history.items[item].part.kind == Kind::User
                {
                    self.fates[item] = Fate::Remove;
                }
            }
        }
        let opening = &history.items[history.steps[0].items.clone()];
        let after_user = opening
            .iter()
            .rposition(|item| item.role == Role::User)
            .map_or(opening.len(), |at| at + 1);
        // Anthropic takes its own block only as the first message.
        let is_first = is_native && history.prompt.api == Api::Anthropic;
        history.items[if is_first { history.head } else { after_user }].entry
    }

    /// Where a note's step has left, it goes before the user's next words that stay, or else before the tail.
    fn add_user_notes(&mut self, history: &History, view: &'a View) {
        let dialogue = view.dialogue();
        for note in view
            .user_notes()
            .iter()
            .filter(|note| note.step < history.steps.len())
        {
            let next_told = dialogue.and_then(|dialogue| dialogue.told.range(note.step..).next());
            let before = match (self.insertion, next_told) {
                _ if !view.hides(note.step) => entry_of(history, note.step, note.side),
                (None, _) => entry_of(history, note.step, note.side),
                (_, Some((step, _))) => entry_of(history, *step, StepSide::User),
                (Some(checkpoint), None) => {
                    checkpoint
                        .before
                        .min(entry_of(history, view.boundary(), StepSide::Assistant))
                }
            };
            self.insert_note(before, &note.text);
        }
    }

    fn add_passages(&mut self, history: &History, view: &'a View) {
        for passages in view
            .passages
            .iter()
            .filter(|passages| passages.applies_to(history))
        {
            let before = entry_of(history, passages.step, StepSide::User);
            self.insert_note(before, &passages.text);
        }
    }

    /// Adds a note before an entry, after the notes that are there already.
    fn insert_note(&mut self, before: usize, text: &'a str) {
        let place = self
            .notes
            .partition_point(|earlier| earlier.before <= before);
        self.notes
            .insert(place, Note::new(before, Role::User, text));
    }

    /// Fills in the pieces.
    fn measure(&mut self, history: &History, route: &str) {
        let mut last = LayoutPiece {
            place: Place::Insertion,
            item: 0,
            weight_through: 0,
            chain: hash(route),
        };
        let mut insertion = self.insertion;
        let mut notes = self.notes.iter().peekable();
        for (index, item) in history.items.iter().enumerate() {
            if index == history.head {
                last.chain = mix(last.chain, history.prompt.cache_settings_hash());
            }
            while let Some(note) = notes.next_if(|note| note.before <= item.entry) {
                last.weight_through += Part::weight_of(note.text);
                last.chain = mix(last.chain, hash(note.text));
            }
            let mut add = |place, weight: usize, content: u64| {
                let chain = mix(last.chain, content);
                last = LayoutPiece {
                    place,
                    item: index,
                    weight_through: last.weight_through + weight,
                    chain,
                };
                self.pieces.push(last);
            };
            if let Some(inserted) = insertion.take_if(|insertion| insertion.before <= item.entry) {
                let native = inserted.native.map_or(0, |native| native.len() / 2);
                add(
                    Place::Insertion,
                    Part::weight_of(inserted.text) + native,
                    hash(inserted.text),
                );
            }
            match self.fates[index] {
                Fate::Remove | Fate::Void => {}
                _ if (history.head..history.base).contains(&index) || item.part.weight == 0 => {}
                Fate::Keep => add(Place::Item(index), item.part.weight, item.part.hash),
                Fate::Replace(text) => add(Place::Item(index), Part::weight_of(text), hash(text)),
            }
        }
    }

    pub fn rewrite<'b>(&'b self, extras: &'b Extras) -> Rewrite<'b> {
        Rewrite {
            fates: &self.fates,
            extras,
            insertion: self.insertion,
            notes: &self.notes,
            is_bare: self.is_bare,
            had_reasoning: self.had_reasoning,
        }
    }

    /// Our own messages other than the checkpoint, in order.
    pub fn notes(&self) -> &[Note<'a>] {
        &self.notes
    }

    pub fn weight(&self) -> usize {
        self.weight_of_first(self.pieces.len())
    }

    pub(crate) fn weight_of_first(&self, pieces: usize) -> usize {
        self.pieces[..pieces]
            .last()
            .map_or(0, |piece| piece.weight_through)
    }

    /// The number of pieces before an item.
    pub(crate) fn pieces_before(&self, item: usize) -> usize {
        self.pieces.partition_point(|piece| piece.item < item)
    }

    pub(crate) fn weight_before(&self, item: usize) -> usize {
        self.weight_of_first(self.pieces_before(item))
    }

    /// What an item weighs in the view.
    pub fn weight_of(&self, item: usize) -> usize {
        let at = self.pieces.partition_point(|piece| piece.item <= item);
        let is_shown = self.pieces[..at]
            .last()
            .is_some_and(|piece| piece.place == Place::Item(item));
        if is_shown {
            self.weight_of_first(at) - self.weight_of_first(at - 1)
        } else {
            0
        }
    }

    /// Whether the first `pieces` are the prefix that had this hash.
    pub(crate) fn starts_with(&self, pieces: usize, chain: u64) -> bool {
        pieces
            .checked_sub(1)
            .and_then(|last| self.pieces.get(last))
            .is_some_and(|piece| piece.chain == chain)
    }
}

/// The entry with which one side of a step begins.
fn entry_of(history: &History, step: usize, side: StepSide) -> usize {
    let mut items = history.items[history.steps[step].items.start.max(history.head)..].iter();
    items
        .find(|item| side == StepSide::Assistant || item.role != Role::Assistant)
        .map_or(0, |item| item.entry)
}

fn lose_thinking(history: &History, view: &View, fates: &mut [Fate]) {
    // Thinking of other APIs, or of a model that does not bind it, is never touched.
    if history.prompt.api != Api::Anthropic {
        return;
    }
    for lost in &view.lost_thinking {
        let steps = history
            .steps
            .iter()
            .take(lost.steps.end)
            .skip(lost.steps.start);
        for item in steps.flat_map(|step| step.items.clone()) {
            if history.items[item].part.kind == Kind::Thinking && fates[item] != Fate::Remove {
                fates[item] = if lost.stripped || !history.prompt.can_drop_thinking() {
                    Fate::Remove
                } else {
                    Fate::Void
                };
            }
        }
    }
}

/// The messages of the past, which go before the first message of the history.
fn recalled<'a>(history: &History, past: &'a Past) -> Vec<Note<'a>> {
    let Some(first) = history.items.get(history.head) else {
        return Vec::new();
    };
    let said = past.said.iter().map(|said| {
        (
            if said.by_assistant {
                Role::Assistant
            } else {
                Role::User
            },
            &said.text,
        )
    });
    let all = [(Role::User, &past.opening)]
        .into_iter()
        .chain(said)
        .chain([(Role::User, &past.closing)]);
    all.map(|(role, text)| Note::new(first.entry, role, text))
        .collect()
}
