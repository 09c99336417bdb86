//! Some clients end each request with a message that the next one leaves out, such as the time of day. Nothing tells
//! it from a message that stays, so a step that ends in one is kept under the keys that come before it.

use std::sync::Arc;

use longhaul_providers::Kind;
use longhaul_store::Result;
use longhaul_strategies::{History, Keys};

use super::{Position, Project, Search};
use crate::records::{Ending, Known, KnownStep};

/// The keys at which a later history may go on, without what follows them in this one.
fn early_ends<'a>(history: &'a History) -> &'a [Keys] {
    let Some(afterword) = history.afterword() else { return &[] };
    let newest = history.newest();
    let ends = &history.ends[history.ends.partition_point(|end| end.steps < history.steps.len())..];
    // The first end of a human turn lies right after the assistant's words, where no request ends.
    let is_spoken = history.items[newest.items.start..afterword].iter().any(|item| item.part.kind == Kind::User);
    let skipped = usize::from(history.steps.len() > 1 && is_spoken);
    ends.get(skipped..ends.len().saturating_sub(1)).unwrap_or_default()
}

impl KnownStep {
    pub(super) fn with_ending(mut self, history: &History, project: Project) -> KnownStep {
        self.state.ending = None;
        if let ends @ [first, ..] = early_ends(history) {
            let prints: Vec<u64> = ends.iter().map(|end| project.print(history, end)).collect();
            let anchor = self.anchor.replace(first.anchor.unwrap_or(prints[0]));
            self.loose = first.loose;
            self.state.ending = Some(Ending { prints, anchor });
        }
        self
    }

    /// Whether the step's request reached as far as `end`, by its call ids.
    pub(super) fn is_anchored_at(&self, history: &History, end: &Keys) -> bool {
        let own = self.state.ending.as_ref().map_or(self.anchor, |ending| ending.anchor);
        let is_answered = end.steps < history.steps.len() && history.steps[end.steps - 1].keys == *end;
        end.anchor.is_some() && (end.anchor == own || is_answered && end.anchor == self.anchor)
    }
}

impl Search<'_> {
    /// The request before this one, if this history has all of it but its last messages, and it lies past `exact`.
    pub(super) fn before_passing_message(&mut self, exact: Option<&Known>, position: &mut Position) -> Option<Known> {
        let newest = self.history.steps.len();
        let end = self.history.ends.iter().rposition(|end| end.steps < newest)?;
        if exact.is_some_and(|exact| exact.end >= end) {
            return None;
        }
        let known = position.ask(|| self.ending_at(end))?;
        // From here on it counts as the step at that end.
        self.prints[end] = known.step.print;
        Some(known)
    }

    /// Of several, the newest from which no other request has gone on.
    fn ending_at(&self, end: usize) -> Result<Option<Known>> {
        let (ends, records) = (&self.history.ends, &self.cx.records);
        let of_step = (0..=end).rev().take_while(|&at| ends[at].steps == ends[end].steps);
        let anchors: Vec<u64> = of_step.map(|at| ends[at].anchor.unwrap_or(self.prints[at])).collect();
        let mut found = Vec::new();
        for step in records.similar(&[], &anchors)? {
            if step.state.ending.as_ref().is_some_and(|ending| ending.prints.contains(&self.prints[end]))
                && let Some(standing) = records.standing(step.conversation)?
                && self.may_go_on(&standing.conversation, end)
            {
                let mut step = Arc::unwrap_or_clone(step);
                if ends[end].steps == 1 {
                    // It was taken with the message that has gone.
                    step.state.opening = None;
                }
                found.push(Known { end, step: step.into(), standing });
            }
        }
        let rank = |known: &Known| {
            let conversation = &known.standing.conversation;
            (!self.is_other_caller(conversation), conversation.head == known.step.print, known.step.at.to_bits())
        };
        Ok(found.into_iter().max_by_key(rank))
    }
}
