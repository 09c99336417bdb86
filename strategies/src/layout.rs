//! A view laid over a history: what the provider will read, piece by piece.

use longhaul_providers::{Api, Extras, Fate, Insertion, Kind, Part, Place, Rewrite, Role, hash, mix};

use crate::{History, View};

#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub place: Place,
    /// The item that it is, or stands before.
    pub item: usize,
    /// The weight of the prompt up to and including it.
    pub weight_through: usize,
    /// The hash of the same. Equal hashes mean an equal prefix to the provider's cache.
    pub chain: u64,
}

pub struct Layout<'a> {
    pub fates: Vec<Fate<'a>>,
    pub insertion: Option<Insertion<'a>>,
    pub pieces: Vec<Piece>,
}

impl<'a> Layout<'a> {
    /// `route` names the upstream and the model: a provider's own summary replays on no other.
    pub fn new(history: &History, view: &'a View, route: &str) -> Layout<'a> {
        let mut fates = vec![Fate::Keep; history.items.len()];
        for (&output, edit) in view.edits.range(..history.outputs.len()) {
            if history.output(output).part.hash == edit.hash {
                fates[history.outputs[output].item] = Fate::Replace(&edit.text);
            }
        }
        lose_thinking(history, view, &mut fates);
        let checkpoint = view.checkpoint.as_ref().filter(|checkpoint| checkpoint.seal.steps < history.steps.len());
        let insertion = checkpoint.map(|checkpoint| {
            hide_summarised(history, view, &mut fates);
            let opening = &history.items[history.steps[0].items.clone()];
            let after_user =
                opening.iter().rposition(|item| item.role == Role::User).map_or(opening.len(), |at| at + 1);
            let (text, native) = checkpoint.text_for(route);
            // Anthropic takes its own block only as the first message.
            let is_first = native.is_some() && history.prompt.api == Api::Anthropic;
            Insertion { before: history.items[if is_first { history.head } else { after_user }].entry, text, native }
        });
        let mut layout = Layout { fates, insertion, pieces: Vec::with_capacity(history.items.len()) };
        layout.measure(history, route);
        layout
    }

    fn measure(&mut self, history: &History, route: &str) {
        let mut last = Piece { place: Place::Insertion, item: 0, weight_through: 0, chain: hash(route) };
        let mut insertion = self.insertion;
        for (index, item) in history.items.iter().enumerate() {
            if index == history.head {
                last.chain = mix(last.chain, history.prompt.cache_settings_hash());
            }
            let mut add = |place, weight: usize, content: u64| {
                let chain = mix(last.chain, content);
                last = Piece { place, item: index, weight_through: last.weight_through + weight, chain };
                self.pieces.push(last);
            };
            if let Some(inserted) = insertion.take_if(|insertion| insertion.before <= item.entry) {
                let native = inserted.native.map_or(0, |native| native.len() / 2);
                add(Place::Insertion, Part::weight_of(inserted.text) + native, hash(inserted.text));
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
        Rewrite { fates: &self.fates, insertion: self.insertion, extras }
    }

    pub fn weight(&self) -> usize {
        self.weight_of_first(self.pieces.len())
    }

    pub(crate) fn weight_of_first(&self, pieces: usize) -> usize {
        self.pieces[..pieces].last().map_or(0, |piece| piece.weight_through)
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
        let is_shown = self.pieces[..at].last().is_some_and(|piece| piece.place == Place::Item(item));
        if is_shown { self.weight_of_first(at) - self.weight_of_first(at - 1) } else { 0 }
    }

    /// Whether the first `pieces` are the prefix that had this hash.
    pub(crate) fn starts_with(&self, pieces: usize, chain: u64) -> bool {
        pieces.checked_sub(1).and_then(|last| self.pieces.get(last)).is_some_and(|piece| piece.chain == chain)
    }
}

fn lose_thinking(history: &History, view: &View, fates: &mut [Fate]) {
    // Thinking of other APIs, or of a model that does not bind it, is never touched.
    for lost in view.lost_thinking.iter().filter(|_| history.prompt.api == Api::Anthropic) {
        let steps = history.steps.iter().take(lost.steps.end).skip(lost.steps.start);
        for item in steps.flat_map(|step| step.items.clone()) {
            if history.items[item].part.kind == Kind::Thinking && fates[item] != Fate::Remove {
                fates[item] =
                    if lost.stripped || !history.prompt.can_drop_thinking() { Fate::Remove } else { Fate::Void };
            }
        }
    }
}

/// Removes the steps that the checkpoint stands for, and the user's words in those that stay, since it quotes them.
fn hide_summarised(history: &History, view: &View, fates: &mut [Fate]) {
    for (index, step) in history.steps.iter().enumerate().take(view.boundary()) {
        let is_hidden = view.hides(index);
        // A step without outputs needs its user message, or two assistant turns would meet.
        let can_lose_words = index == 0 || !step.outputs.is_empty();
        for item in step.items.clone() {
            if is_hidden || can_lose_words && history.items[item].part.kind == Kind::User {
                fates[item] = Fate::Remove;
            }
        }
    }
}
