//! Finds a step by its call ids after the harness has rewritten the past, or without them after a switch of API.

use std::sync::Arc;

use longhaul_store::Result;
use longhaul_strategies::HistoryKeys;

use super::compacted::{candidates, end_of_kept_turns};
use super::ending::is_anchored_at;
use super::position::Position;
use super::search::Search;
use crate::records::{KnownStep, StepMatch};

/// How many ends are looked up at once, newest first, so that memory does not grow with the history.
const ENDS_AT_ONCE: usize = 128;

/// A step that lies deeper than `exact`.
pub(super) fn rewritten(
    search: &Search,
    exact: Option<&StepMatch>,
    position: &mut Position,
) -> Option<StepMatch> {
    let from = exact.map_or(0, |exact| exact.end + 1);
    if exact.is_some() || search.summary.is_none() {
        return position.ask(|| Ok(deepest_alike(search, from)?.into_iter().next()));
    }
    // What is found here brings its whole past along, so it must be the only one, and the session's own.
    let own = search.own_session(position);
    position.ask(|| {
        let mut alike = deepest_alike(search, from)?;
        alike.retain(|known| own.is_none() || search.is_same_caller(&known.snapshot.conversation));
        if alike.len() == 1 {
            Ok(alike.pop())
        } else {
            end_of_kept_turns(search, &candidates(search, own)?)
        }
    })
}

/// The steps of this project that match the deepest end from `from` on, newest first.
fn deepest_alike(search: &Search, from: usize) -> Result<Vec<StepMatch>> {
    let ends = search
        .history
        .ends
        .iter()
        .copied()
        .enumerate()
        .skip(from)
        .filter(|(_, end)| end.outputs > 0);
    let mut has_known_ids = false;
    let mut is_foreign = false;
    for ends in ends.collect::<Vec<_>>().rchunks(ENDS_AT_ONCE) {
        let loose: Vec<u64> = ends.iter().map(|(_, end)| end.loose).collect();
        let anchors: Vec<u64> = ends.iter().filter_map(|(_, end)| end.anchor).collect();
        let candidates = search.cx.steps().similar(&loose, &anchors)?;
        has_known_ids |= candidates
            .iter()
            .any(|step| step.anchor.is_some_and(|anchor| anchors.contains(&anchor)));
        let mut matches: Vec<(usize, Arc<KnownStep>)> = candidates
            .into_iter()
            .filter_map(|step| Some((confirm(search, ends, &step)?, step)))
            .collect();
        matches.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.at.total_cmp(&a.1.at)));
        for matches in matches.chunk_by(|a, b| a.0 == b.0) {
            let mut found = Vec::new();
            for (end, step) in matches.iter().cloned() {
                match search.cx.conversations().snapshot(step.conversation)? {
                    Some(snapshot) if search.may_go_on(&snapshot.conversation, end) => {
                        found.push(StepMatch {
                            end,
                            step,
                            snapshot,
                        })
                    }
                    other => is_foreign |= other.is_some(),
                }
            }
            if !found.is_empty() {
                return Ok(found);
            }
        }
    }
    if has_known_ids && !is_foreign && from <= 1 {
        search.warn_of_unknown_history(None);
    }
    Ok(Vec::new())
}

/// A key only finds a candidate. Its outputs tell whether it is the same run, and then this gives its end.
fn confirm(search: &Search, ends: &[(usize, HistoryKeys)], step: &KnownStep) -> Option<usize> {
    let state = &step.state.planner;
    let anchored = ends
        .iter()
        .rfind(|(_, end)| is_anchored_at(step, search.history, end));
    let loose = || ends.iter().rfind(|(_, end)| end.loose == step.loose);
    let (index, _) = anchored
        .filter(|(_, end)| state.shares_newest_output(search.history, *end))
        .or_else(|| {
            loose().filter(|(_, end)| state.was_on_another_route(&search.request.route, *end))
        })?;
    Some(*index)
}
