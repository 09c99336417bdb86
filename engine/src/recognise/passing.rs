//! Finds the request before this one, where that ended with a message which this one leaves out.
//! See [`super::ending`].

use std::sync::Arc;

use longhaul_store::Result;

use super::position::Position;
use super::search::Search;
use crate::records::StepMatch;

/// The request before this one, if this history has all of it but its last messages, and it lies past `exact`.
pub(super) fn before_passing_message(
    search: &mut Search,
    exact: Option<&StepMatch>,
    position: &mut Position,
) -> Option<StepMatch> {
    let newest = search.history.steps.len();
    let end = search
        .history
        .ends
        .iter()
        .rposition(|end| end.steps < newest)?;
    if exact.is_some_and(|exact| exact.end >= end) {
        return None;
    }
    let known = position.ask(|| ending_at(search, end))?;
    // From here on it counts as the step at that end.
    search.fingerprints[end] = known.step.fingerprint;
    Some(known)
}

/// Of several, the newest from which no other request has gone on.
fn ending_at(search: &Search, end: usize) -> Result<Option<StepMatch>> {
    let ends = &search.history.ends;
    let cx = &search.cx;
    let of_step = (0..=end)
        .rev()
        .take_while(|&at| ends[at].steps == ends[end].steps);
    let anchors: Vec<u64> = of_step
        .map(|at| ends[at].anchor.unwrap_or(search.fingerprints[at]))
        .collect();
    let mut found = Vec::new();
    for step in cx.steps().similar(&[], &anchors)? {
        if step
            .state
            .ending
            .as_ref()
            .is_some_and(|ending| ending.fingerprints.contains(&search.fingerprints[end]))
            && let Some(snapshot) = cx.conversations().snapshot(step.conversation)?
            && search.may_go_on(&snapshot.conversation, end)
        {
            let mut step = Arc::unwrap_or_clone(step);
            if ends[end].steps == 1 {
                // It was taken with the message that has gone.
                step.state.opening = None;
            }
            found.push(StepMatch {
                end,
                step: step.into(),
                snapshot,
            });
        }
    }
    let rank = |known: &StepMatch| {
        let conversation = &known.snapshot.conversation;
        (
            !search.is_other_caller(conversation),
            conversation.head == known.step.fingerprint,
            known.step.at.to_bits(),
        )
    };
    Ok(found.into_iter().max_by_key(rank))
}
