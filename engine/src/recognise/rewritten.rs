//! Finds a step by its call ids after the harness has rewritten the past, or without them after a switch of API.

use std::sync::Arc;

use longhaul_store::ConversationId;
use longhaul_strategies::Keys;

use super::Search;
use crate::records::{Known, KnownStep};

/// How many ends are looked up at once, newest first, so that memory does not grow with the history.
const ENDS_AT_ONCE: usize = 128;

impl Search<'_> {
    /// Among the ends from `from` on.
    pub(super) fn deepest_rewritten(&self, from: usize) -> Option<Known> {
        let ends = self.history.ends.iter().copied().enumerate().skip(from).filter(|(_, end)| end.outputs > 0);
        let mut has_known_ids = false;
        for ends in ends.collect::<Vec<_>>().rchunks(ENDS_AT_ONCE) {
            let loose: Vec<u64> = ends.iter().map(|(_, end)| end.loose).collect();
            let anchors: Vec<u64> = ends.iter().filter_map(|(_, end)| end.anchor).collect();
            let candidates = self.cx.records.similar(&loose, &anchors).ok()?;
            has_known_ids |= candidates.iter().any(|step| step.anchor.is_some_and(|anchor| anchors.contains(&anchor)));
            let mut matches: Vec<(usize, Arc<KnownStep>)> =
                candidates.into_iter().filter_map(|step| Some((self.confirm(ends, &step)?, step))).collect();
            matches.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.at.total_cmp(&b.1.at)));
            while let Some((end, step)) = matches.pop() {
                if let Some(standing) = self.cx.records.standing(step.conversation).ok()? {
                    return Some(Known { end, step, standing });
                }
            }
        }
        if has_known_ids && from <= 1 {
            self.warn_of_unknown_history(None);
        }
        None
    }

    /// A key only finds a candidate. Its outputs tell whether it is the same run, and then this gives its end.
    fn confirm(&self, ends: &[(usize, Keys)], step: &KnownStep) -> Option<usize> {
        let state = &step.state.planner;
        let anchored = ends.iter().rfind(|(_, end)| step.anchor.is_some() && end.anchor == step.anchor);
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
