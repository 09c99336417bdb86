//! Matches that are not quoted, since they are not the dialogue: only their step and file are given.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::query::{QueryKind, SearchQuery};
use super::ranking::Ranking;
use crate::search_results::SearchResults;

use crate::draft::Draft;

/// An output's rare terms must have this share of the weight of all the question's, and outweigh the view's best match.
const LEAST_SHARE: f64 = 0.45;
/// A term of this length is likely to be a name from the code.
const NAME_BYTES: usize = 14;
/// A shorter one, such as `v2`, is in all kinds of output.
const LEAST_NAME_BYTES: usize = 4;
const MOST_POINTERS: usize = 5;

/// The steps whose calls or outputs match, best first.
pub(super) fn matching_steps(
    draft: &Draft,
    query: &SearchQuery,
    ranking: &Ranking,
    found: &SearchResults,
) -> Vec<usize> {
    if query.kind == QueryKind::Tells || found.outputs.is_empty() {
        return Vec::new();
    }
    let mut scores = FxHashMap::<u64, f64>::default();
    let counts = |term: usize| {
        query.kind == QueryKind::AsksBack || query.terms.get(term).is_some_and(|term| is_name(term))
    };
    for (item, term) in BTreeSet::from_iter(found.outputs.iter().filter(|(_, term)| counts(*term)))
    {
        *scores.entry(*item).or_default() += ranking.weights.get(*term).unwrap_or(&0.0);
    }
    let least = ranking
        .best_in_view()
        .max(LEAST_SHARE * ranking.weights.iter().sum::<f64>());
    let mut steps = Vec::new();
    for (index, item) in draft.history.items.iter().enumerate().rev() {
        if let Some(score) = scores
            .remove(&item.part.hash)
            .filter(|score| *score > least)
        {
            steps.push((draft.history.step_of(index), score));
        }
    }
    steps.sort_by(|one, other| other.1.total_cmp(&one.1));
    steps.into_iter().map(|(step, _)| step).collect()
}

/// A word that the dialogue lacks is often just a plain one, which any long output may have.
fn is_name(term: &str) -> bool {
    let is_plain = term.bytes().all(|byte| byte.is_ascii_alphabetic());
    term.len()
        >= if is_plain {
            NAME_BYTES
        } else {
            LEAST_NAME_BYTES
        }
}

/// A line for each of the first few of these steps that has anything in a file, in their order.
pub(super) fn in_words(draft: &Draft, steps: Vec<usize>) -> Vec<String> {
    let history = draft.history;
    let view = &*draft.view;
    let mut lines = BTreeMap::new();
    for step in steps {
        let outputs = history.steps[step].outputs.clone();
        let mut files =
            Vec::from_iter(outputs.filter_map(|output| view.edit(history, output)?.file.as_ref()));
        let number = view.first_number() + step;
        if view.hides(step) {
            files.extend(
                view.checkpoint
                    .as_ref()
                    .and_then(|checkpoint| checkpoint.history_file_of(number)),
            );
        }
        if !files.is_empty() && lines.len() < MOST_POINTERS {
            let files = Vec::from_iter(files.iter().map(|path| path.display().to_string()));
            lines.insert(
                step,
                format!("Step {number} also matches: {}", files.join(", ")),
            );
        }
    }
    lines.into_values().collect()
}
