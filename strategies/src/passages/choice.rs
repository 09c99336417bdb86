//! Fills the room for passages.

use std::collections::BTreeMap;

use super::dialogue::{DialogueQuote, SearchedDialogue};
use super::overruling::LaterWords;
use super::text;

/// No more are tried, since few of the rest could fit.
const MOST_TRIED: usize = 120;
const MOST_LATER_WORDS: usize = 12;

/// The first of `wanted` that fit in this many bytes, each with the later words that it needs. In their order.
pub(super) fn fitting(
    mut wanted: Vec<DialogueQuote>,
    dialogue: &SearchedDialogue,
    mut room: usize,
) -> Vec<DialogueQuote> {
    wanted.truncate(MOST_TRIED);
    let later = LaterWords::after(&wanted, dialogue);
    let mut chosen = BTreeMap::new();
    for quote in wanted {
        let Some(mut group) = later.needed_by(&quote, MOST_LATER_WORDS) else {
            continue;
        };
        group.push(quote);
        group.retain(|quote| !chosen.contains_key(&quote.spot()));
        let has_heading = |quote: &DialogueQuote| {
            chosen
                .range((quote.message, 0)..(quote.message + 1, 0))
                .next()
                .is_some()
        };
        let bytes = group
            .iter()
            .map(|quote| text::most_bytes(quote, dialogue, has_heading(quote)))
            .sum();
        if let Some(rest) = room.checked_sub(bytes) {
            room = rest;
            chosen.extend(group.into_iter().map(|quote| (quote.spot(), quote)));
        }
    }
    chosen.into_values().collect()
}
