//! Finds a step by its call ids after the harness has rewritten the past, or without them after a switch of API.

use std::sync::Arc;

use longhaul_store::{ConversationId, Result};
use longhaul_strategies::Keys;

use super::{Position, Search};
use crate::records::{Known, KnownStep};

/// How many ends are looked up at once, newest first, so that memory does not grow with the history.
const ENDS_AT_ONCE: usize = 128;

impl Search<'_> {
    /// A step that lies deeper than `exact`.
    pub(super) fn rewritten(&self, exact: Option<&Known>, position: &mut Position) -> Option<Known> {
        let from = exact.map_or(0, |exact| exact.end + 1);
        if exact.is_some() || self.summary.is_none() {
            return position.ask(|| Ok(self.deepest_alike(from)?.into_iter().next()));
        }
        // What is found here brings its whole past along, so it must be the only one, and the session's own.
        let own = self.own_session(position);
        position.ask(|| {
            let mut alike = self.deepest_alike(from)?;
            alike.retain(|known| own.is_none() || self.is_same_caller(&known.standing.conversation));
            if alike.len() == 1 { Ok(alike.pop()) } else { self.end_of_kept_turns(&self.candidates(own)?) }
        })
    }

    /// The steps of this project that match the deepest end from `from` on, newest first.
    fn deepest_alike(&self, from: usize) -> Result<Vec<Known>> {
        let ends = self.history.ends.iter().copied().enumerate().skip(from).filter(|(_, end)| end.outputs > 0);
        let (mut has_known_ids, mut is_foreign) = (false, false);
        for ends in ends.collect::<Vec<_>>().rchunks(ENDS_AT_ONCE) {
            let loose: Vec<u64> = ends.iter().map(|(_, end)| end.loose).collect();
            let anchors: Vec<u64> = ends.iter().filter_map(|(_, end)| end.anchor).collect();
            let candidates = self.cx.records.similar(&loose, &anchors)?;
            has_known_ids |= candidates.iter().any(|step| step.anchor.is_some_and(|anchor| anchors.contains(&anchor)));
            let mut matches: Vec<(usize, Arc<KnownStep>)> =
                candidates.into_iter().filter_map(|step| Some((self.confirm(ends, &step)?, step))).collect();
            matches.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.at.total_cmp(&a.1.at)));
            for matches in matches.chunk_by(|a, b| a.0 == b.0) {
                let mut found = Vec::new();
                for (end, step) in matches.iter().cloned() {
                    match self.cx.records.standing(step.conversation)? {
                        Some(standing) if self.may_go_on(&standing.conversation, end) => {
                            found.push(Known { end, step, standing })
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
            self.warn_of_unknown_history(None);
        }
        Ok(Vec::new())
    }

    /// A key only finds a candidate. Its outputs tell whether it is the same run, and then this gives its end.
    fn confirm(&self, ends: &[(usize, Keys)], step: &KnownStep) -> Option<usize> {
        let state = &step.state.planner;
        let anchored = ends.iter().rfind(|(_, end)| step.is_anchored_at(self.history, end));
        let loose = || ends.iter().rfind(|(_, end)| end.loose == step.loose);
        let (index, _) = (anchored.filter(|(_, end)| state.shares_newest_output(self.history, *end)))
            .or_else(|| loose().filter(|(_, end)| state.was_on_another_route(&self.request.route, *end)))?;
        Some(*index)
    }

    pub(super) fn warn_of_unknown_history(&self, conversation: Option<ConversationId>) {
        let envelope = &self.request.envelope;
        let text = format!(
            "{} sent known call ids in a history that longhaul does not recognise, so earlier edits may not apply",
            envelope.caller.user_agent
        );
        self.cx.warn(conversation, "unrecognised_history", text, envelope.at);
    }
}
