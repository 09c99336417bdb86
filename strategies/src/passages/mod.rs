//! At a human turn, brings back passages that have left the view and that match the user's new message.
//!
//! The engine asks the store where a [`SearchQuery`]'s terms occur, and passes that on as [`SearchResults`]. Only what this
//! history holds, or what led to it, is ever quoted.

mod choice;
mod dialogue;
mod overruling;
mod pointers;
mod query;
mod ranking;
mod text;

use std::sync::Arc;

pub use crate::search_results::{EarlierMessage, SearchResults};
pub use query::SearchQuery;
pub use ranking::NEAR;

use crate::draft::Draft;
use crate::steering::Steering;
use crate::view::Passages;
use crate::{Mode, Reason};
use dialogue::SearchedDialogue;
use ranking::Ranking;

const MOST_TOKENS: f64 = 2500.0;
const MOST_BYTES: f64 = 8200.0;
/// A small window gives them no more than this share of its limit.
const MOST_SHARE: f64 = 0.05;

/// Whether a note of ours is one with passages.
pub fn are_passages(note: &str) -> bool {
    note.starts_with(text::OPENING)
}

/// Adds passages only to a message that the provider has not seen, where they cost no cache and no
/// thinking.
pub(crate) fn add_passages(draft: &mut Draft, steering: &Steering) {
    let context = draft.context;
    let step = draft.history.steps.len() - 1;
    let is_first_sight =
        step >= draft.state.steps && draft.view.passages.iter().all(|it| it.step < step);
    let is_wanted = context.policy.passages.enabled && draft.mode == Mode::Free;
    if !is_wanted
        || !is_first_sight
        || context.orders.overflow.is_some()
        || !draft.view.has_left_anything()
    {
        return;
    }
    let Some(query) = SearchQuery::in_newest_step(draft.history) else {
        return;
    };
    let Some((passages, count)) = passages_for(draft, &query, steering) else {
        return;
    };
    draft.view.to_mut().passages.push(Arc::new(passages));
    draft.reasons.push(Reason::Passages(count as u64));
}

fn passages_for(
    draft: &Draft,
    query: &SearchQuery,
    steering: &Steering,
) -> Option<(Passages, usize)> {
    let found = &*draft.context.orders.found;
    let layout = draft.layout();
    let dialogue = SearchedDialogue::of(draft, &layout, found);
    let ranking = Ranking::of(query, &dialogue, found);
    let mut steps = pointers::matching_steps(draft, query, &ranking, found);
    let mut pool = ranking.worth_quoting(query, &dialogue);
    if draft.history.prompt.has_safeguards() {
        let by_model = pool.extract_if(.., |quote| !dialogue.is_users(quote.message));
        steps.extend(by_model.filter_map(|quote| dialogue.step_of(quote.message)));
    }
    let pointers = pointers::in_words(draft, steps);

    let room = draft.limits.map_or(MOST_TOKENS, |limits| {
        let free = limits.limit as f64 - layout.weight() as f64 * draft.tokens_per_byte;
        free.min(limits.limit as f64 * MOST_SHARE).min(MOST_TOKENS)
    });
    let room = (room / draft.tokens_per_byte).min(MOST_BYTES) as usize;
    let mut quotes = choice::fitting(
        pool,
        &dialogue,
        room.checked_sub(text::framed(&[], &dialogue, &pointers).len())?,
    );
    quotes.retain(|quote| !steering.retires(&quote.text));
    let count = quotes
        .chunk_by(|one, next| one.message == next.message)
        .count()
        + pointers.len();
    let passages = Passages {
        step: draft.history.steps.len() - 1,
        message: query.message,
        text: text::framed(&quotes, &dialogue, &pointers),
        quotes: quotes.iter().map(dialogue::DialogueQuote::hash).collect(),
    };
    (count > 0).then_some((passages, count))
}
