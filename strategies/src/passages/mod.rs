//! At a human turn, brings back passages that have left the view and that match the user's new message.
//!
//! The engine asks the store where a [`Question`]'s terms occur, and passes that on as [`Found`]. Only what this
//! history holds, or what led to it, is ever quoted.

mod chapters;
mod choice;
mod lines;
mod overruling;
mod pointers;
mod question;
mod ranking;
mod text;
mod vocabulary;

use std::sync::Arc;

use longhaul_providers::Seconds;
use serde::{Deserialize, Serialize};

pub use chapters::FiledChapter;
pub use question::Question;
pub use ranking::NEAR;

use crate::draft::Draft;
use crate::steering::Steering;
use crate::{History, Mode, Reason, View};
use lines::Lines;
use ranking::Ranking;

const MOST_TOKENS: f64 = 2500.0;
const MOST_BYTES: f64 = 8200.0;
/// A small window gives them no more than this share of its limit.
const MOST_SHARE: f64 = 0.05;

/// What the store knows of a question. Where it is empty, only the newest dialogue is searched.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Found {
    /// For each of the question's terms, how many messages hold it.
    pub counts: Vec<usize>,
    /// The content hashes of the items that match best, on any branch.
    pub said: Vec<u64>,
    /// Those of calls and outputs, each with the place of a rare term that it holds.
    pub outputs: Vec<(u64, usize)>,
    /// This branch's dialogue before the harness compacted, in order.
    pub earlier: Vec<Earlier>,
    /// Those of [`FiledChapter::files_to_search`].
    pub chapters: Vec<Arc<FiledChapter>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Earlier {
    pub item: u64,
    pub by_user: bool,
    pub at: Seconds,
    /// All of the user's messages have it, and the assistant's near a match.
    pub text: Option<Arc<str>>,
}

/// What stands before one message of the user's until the next cut.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Passages {
    pub step: usize,
    /// The content hash of that message. They stand before no other.
    message: u64,
    pub text: String,
    /// A hash of each quote, so that none comes twice.
    quotes: Vec<u64>,
}

impl Passages {
    pub fn applies_to(&self, history: &History) -> bool {
        let items = history.steps.get(self.step).map_or(&[][..], |step| &history.items[step.items.clone()]);
        items.iter().any(|item| item.part.hash == self.message)
    }
}

/// Whether a note of ours is one with passages.
pub fn are_passages(note: &str) -> bool {
    note.starts_with(text::OPENING)
}

impl View {
    /// Whether a search could find anything that is not in it.
    pub fn has_left_anything(&self) -> bool {
        self.checkpoint.is_some() || self.past.is_some() || !self.edits.is_empty()
    }

    /// The print of the last step before the harness compacted.
    pub fn end_of_past(&self) -> Option<u64> {
        self.past.as_ref()?.last_step
    }

    pub fn end_past_at(&mut self, step: u64) {
        if let Some(past) = &mut self.past {
            Arc::make_mut(past).last_step = Some(step);
        }
    }
}

impl Draft<'_> {
    /// Only at first sight, where it costs no cache and no thinking.
    pub fn add_passages(&mut self, steering: &Steering) {
        let (context, step) = (self.context, self.history.steps.len() - 1);
        let is_first_sight = step >= self.state.steps && self.view.passages.iter().all(|it| it.step < step);
        let is_wanted = context.policy.passages.enabled && self.mode == Mode::Free;
        if !is_wanted || !is_first_sight || context.orders.overflow.is_some() || !self.view.has_left_anything() {
            return;
        }
        let Some(question) = Question::in_newest_step(self.history) else { return };
        let Some((passages, count)) = self.passages_for(&question, steering) else { return };
        self.view.to_mut().passages.push(Arc::new(passages));
        self.reasons.push(Reason::Passages(count as u64));
    }

    fn passages_for(&self, question: &Question, steering: &Steering) -> Option<(Passages, usize)> {
        let (found, layout) = (&*self.context.orders.found, self.layout());
        let lines = Lines::of(self, &layout, found, question);
        let ranking = Ranking::of(question, &lines, found);
        let mut steps = pointers::matching_steps(self, question, &ranking, found);
        let mut pool = ranking.worth_quoting(question, &lines);
        if self.history.prompt.has_safeguards() {
            let by_model = pool.extract_if(.., |quote| !lines.is_users(quote.line));
            steps.extend(by_model.filter_map(|quote| lines.step_of(quote.line)));
        }
        let pointers = pointers::in_words(self, steps);

        let room = self.limits.map_or(MOST_TOKENS, |limits| {
            let free = limits.limit as f64 - layout.weight() as f64 * self.scale;
            free.min(limits.limit as f64 * MOST_SHARE).min(MOST_TOKENS)
        });
        let room = (room / self.scale).min(MOST_BYTES) as usize;
        let mut quotes = choice::fitting(pool, &lines, room.checked_sub(text::framed(&[], &lines, &pointers).len())?);
        quotes.retain(|quote| !steering.retires(&quote.text));
        let count = quotes.chunk_by(|one, next| one.line == next.line).count() + pointers.len();
        let passages = Passages {
            step: self.history.steps.len() - 1,
            message: question.message,
            text: text::framed(&quotes, &lines, &pointers),
            quotes: quotes.iter().map(lines::Quote::hash).collect(),
        };
        (count > 0).then_some((passages, count))
    }

    /// Returns the first item that they stood before.
    pub fn drop_passages(&mut self) -> Option<usize> {
        let first = self.view.passages.first()?.step;
        self.view.to_mut().passages.clear();
        Some(self.history.steps.get(first)?.items.start)
    }
}
