//! All that the user and the assistant have said on this branch, in order, and whether the view still has it.

use std::borrow::Cow;

use longhaul_providers::{Fate, Kind, Voice, hash};
use rustc_hash::FxHashSet;

use crate::days::{StepDates, UtcDay};
use crate::draft::Draft;
use crate::search_results::{EarlierMessage, SearchResults};
use crate::words::{head, whole_sentences};
use crate::{History, Layout};

/// A quote is whole lines of text up to this size, or the sentences of a longer line up to twice as much.
const QUOTE_BYTES: usize = 400;
/// A shorter start, such as a heading, stays with what follows it.
const LEAST_QUOTE_BYTES: usize = 80;
/// No more of one message is read.
const LONGEST_MESSAGE_BYTES: usize = 100_000;

#[derive(Clone, Copy)]
enum MessageRef<'a> {
    Earlier(&'a EarlierMessage),
    Item(usize),
}

pub(super) struct SearchedDialogue<'a> {
    history: &'a History<'a>,
    fates: &'a [Fate<'a>],
    days: StepDates,
    /// See [`crate::View::first_number`].
    pub first_number: usize,
    all: Vec<MessageRef<'a>>,
    /// The hashes of the texts and quotes that notes of ours hold.
    noted: FxHashSet<u64>,
}

/// A paragraph or so of one message.
#[derive(Clone)]
pub(super) struct DialogueQuote {
    pub message: usize,
    /// Its index among the quotes of its message, and how many of those there are.
    pub place: usize,
    pub count: usize,
    pub text: String,
    pub is_in_view: bool,
}

impl DialogueQuote {
    pub fn spot(&self) -> (usize, usize) {
        (self.message, self.place)
    }

    pub fn hash(&self) -> u64 {
        hash(&self.text)
    }
}

impl<'a> SearchedDialogue<'a> {
    /// All the messages but the user's new one.
    pub fn of(
        draft: &'a Draft,
        layout: &'a Layout,
        found: &'a SearchResults,
    ) -> SearchedDialogue<'a> {
        let history = draft.history;
        let newest = draft.history.newest().items.start;
        let is_said = |&index: &usize| match history.items[index].part.kind {
            Kind::Assistant => history.items[index].part.weight > 0,
            Kind::User => index < newest && history.voice(index) == Some(Voice::Person),
            _ => false,
        };
        let items = Vec::from_iter((history.head..history.items.len()).filter(is_said));
        let mut all = Vec::from_iter(found.earlier.iter().map(MessageRef::Earlier));
        // The harness keeps its newest steps when it compacts.
        let kept = FxHashSet::from_iter(
            items
                .iter()
                .take(all.len())
                .map(|&index| history.items[index].part.hash),
        );
        all.retain(|message| !matches!(message, MessageRef::Earlier(earlier) if kept.contains(&earlier.item)));
        all.extend(items.into_iter().map(MessageRef::Item));

        let recalled = draft
            .view
            .past
            .iter()
            .flat_map(|past| &past.said)
            .map(|said| hash(said.text.trim()));
        let quoted = draft
            .view
            .passages
            .iter()
            .flat_map(|passages| passages.quotes.iter().copied());
        SearchedDialogue {
            history,
            fates: &layout.fates,
            days: draft.days(),
            first_number: draft.view.first_number(),
            all,
            noted: recalled.chain(quoted).collect(),
        }
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn content_hash(&self, message: usize) -> u64 {
        match self.all[message] {
            MessageRef::Earlier(earlier) => earlier.item,
            MessageRef::Item(index) => self.history.items[index].part.hash,
        }
    }

    pub fn is_users(&self, message: usize) -> bool {
        match self.all[message] {
            MessageRef::Earlier(earlier) => earlier.by_user,
            MessageRef::Item(index) => self.history.items[index].part.kind == Kind::User,
        }
    }

    /// `None` before the harness compacted.
    pub fn step_of(&self, message: usize) -> Option<usize> {
        match self.all[message] {
            MessageRef::Earlier(_) => None,
            MessageRef::Item(index) => Some(self.history.step_of(index)),
        }
    }

    pub fn day_of(&self, message: usize) -> Option<UtcDay> {
        match self.all[message] {
            MessageRef::Earlier(earlier) => Some(UtcDay::at(earlier.at)),
            MessageRef::Item(index) => {
                // The assistant's words in a step answer the request that ended with the step before.
                let step = self.history.step_of(index);
                self.days.of(if self.is_users(message) {
                    step
                } else {
                    step.saturating_sub(1)
                })
            }
        }
    }

    /// About the length of its text, which this does not read.
    pub fn bytes(&self, message: usize) -> usize {
        let bytes = match self.all[message] {
            MessageRef::Earlier(earlier) => earlier.text.as_deref().map_or(0, str::len),
            MessageRef::Item(index) => self.history.items[index].part.weight,
        };
        bytes.min(LONGEST_MESSAGE_BYTES)
    }

    pub fn text(&self, message: usize) -> Cow<'a, str> {
        match self.all[message] {
            MessageRef::Earlier(earlier) => earlier.text.as_deref().unwrap_or_default().into(),
            MessageRef::Item(index) => self.history.items[index].text(),
        }
    }

    pub fn is_whole_in_view(&self, message: usize) -> bool {
        match self.all[message] {
            MessageRef::Earlier(_) => self.noted.contains(&hash(self.text(message).trim())),
            MessageRef::Item(index) => {
                index >= self.history.base && self.fates[index] == Fate::Keep
            }
        }
    }

    pub fn quotes(&self, message: usize) -> Vec<DialogueQuote> {
        let fate = match self.all[message] {
            MessageRef::Item(index) => Some(self.fates[index]),
            MessageRef::Earlier(_) => None,
        };
        let shortened = if let Some(Fate::Replace(text)) = fate {
            text
        } else {
            ""
        };
        let text = self.text(message);
        let is_whole = self.is_whole_in_view(message);
        let paragraphs = paragraphs(head(text.trim(), LONGEST_MESSAGE_BYTES));
        let quote = |(place, text): (usize, &&str)| {
            let is_in_view =
                is_whole || shortened.contains(text) || self.noted.contains(&hash(text));
            DialogueQuote {
                message,
                place,
                count: paragraphs.len(),
                text: (*text).to_owned(),
                is_in_view,
            }
        };
        paragraphs.iter().enumerate().map(quote).collect()
    }
}

fn paragraphs(mut text: &str) -> Vec<&str> {
    let mut paragraphs = Vec::new();
    while !text.is_empty() {
        let line_end = head(text, QUOTE_BYTES)
            .rfind('\n')
            .filter(|&end| end >= LEAST_QUOTE_BYTES);
        let end = match line_end {
            Some(end) if text.len() > QUOTE_BYTES => end,
            _ => whole_sentences(text, 2 * QUOTE_BYTES).len(),
        };
        // A stretch of blanks has no sentence, and is passed over.
        let end = if end == 0 {
            head(text, QUOTE_BYTES).len()
        } else {
            end
        };
        paragraphs.push(text[..end].trim_end());
        text = text[end..].trim_start_matches(['\r', '\n']);
    }
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs
}
