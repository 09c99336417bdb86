//! The model's own summaries of older steps. The view keeps only their first lines, and each history
//! file ends with a whole one.

use std::path::PathBuf;
use std::sync::Arc;

use longhaul_providers::hash;

use super::query::{QueryKind, SearchQuery};
use crate::View;
use crate::checkpoint::history_files;
use crate::search_results::FiledChapter;
use crate::vocabulary::stem;

/// Only the chapters that have most of a question's terms are weighed line by line.
const MOST_CHAPTERS: usize = 6;

/// A term weighs the more the fewer chapters hold it.
pub(super) fn best_matches<'a>(
    query: &SearchQuery,
    chapters: &'a [Arc<FiledChapter>],
) -> Vec<&'a FiledChapter> {
    let mut scored = Vec::from_iter(chapters.iter().map(|chapter| (&**chapter, 0.0)));
    for term in &query.terms {
        let term = hash(stem(term));
        let holders = Vec::from_iter(
            scored
                .iter_mut()
                .filter(|(chapter, _)| chapter.stems.contains(&term)),
        );
        let weight = (1.0 + chapters.len() as f64 / holders.len().max(1) as f64).ln();
        for (_, score) in holders {
            *score += weight;
        }
    }
    scored.retain(|(_, score)| *score > 0.0);
    scored.sort_by(|one, other| other.1.total_cmp(&one.1));
    scored
        .into_iter()
        .take(MOST_CHAPTERS)
        .map(|(chapter, _)| chapter)
        .collect()
}

/// The history files of a view that may end with a chapter worth searching, oldest first.
pub fn files_to_search<'a>(view: &'a View, query: &SearchQuery) -> Vec<&'a PathBuf> {
    if query.kind == QueryKind::Tells {
        return Vec::new();
    }
    let of_past = view.past.iter().map(|past| &past.files);
    let own = view.checkpoint.iter().map(|checkpoint| &checkpoint.files);
    of_past
        .chain(own)
        .flat_map(|files| history_files(files))
        .collect()
}
