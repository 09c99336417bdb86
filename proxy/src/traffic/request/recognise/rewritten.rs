//! Finds a step by its call ids after the harness has rewritten the past, or without them after a switch of API.

use std::collections::HashMap;

use longhaul_store::{ConversationId, Found};
use longhaul_strategies::History;

use super::{Exchange, Match};

/// The index of each of a history's ends, by its two looser keys.
struct Ends {
    by_anchor: HashMap<u64, usize>,
    by_loose: HashMap<u64, usize>,
}

impl Ends {
    fn of(history: &History, from: usize) -> Ends {
        let ends = history.ends.iter().enumerate().skip(from).filter(|(_, end)| end.outputs > 0);
        Ends {
            by_anchor: ends.clone().filter_map(|(index, end)| Some((end.anchor?, index))).collect(),
            by_loose: ends.map(|(index, end)| (end.loose, index)).collect(),
        }
    }

    fn anchoring(&self, found: &Found) -> Option<usize> {
        self.by_anchor.get(&found.step.anchor?).copied()
    }
}

impl Exchange {
    /// Among the ends from `from` on.
    pub(super) fn deepest_rewritten(&self, history: &History, from: usize) -> Option<Match> {
        let ends = Some(Ends::of(history, from)).filter(|ends| !ends.by_loose.is_empty())?;
        self.app().recorder.catch_up();
        let [loose, anchors] = [&ends.by_loose, &ends.by_anchor].map(|index| Vec::from_iter(index.keys().copied()));
        let candidates = self.memory().ask(|tenant| tenant.find(&[], &loose, &anchors))?;
        let has_known_ids = candidates.iter().any(|found| ends.anchoring(found).is_some());
        let matches =
            candidates.into_iter().filter_map(|found| Some((found.step.at, self.confirm(history, &ends, found)?)));
        let deepest = matches.max_by(|a, b| a.1.end.cmp(&b.1.end).then(a.0.total_cmp(&b.0))).map(|(_, found)| found);
        if deepest.is_none() && has_known_ids && from <= 1 {
            self.warn_of_unknown_history(None);
        }
        deepest
    }

    /// A key only finds a candidate. Its outputs tell whether it is the same run.
    fn confirm(&self, history: &History, ends: &Ends, found: Found) -> Option<Match> {
        let (anchored, loose) = (ends.anchoring(&found), ends.by_loose.get(&found.step.loose).copied());
        let known = self.memory().decode(found);
        let state = &known.state.planner;
        let anchored = anchored.filter(|&end| state.shares_newest_output(history, history.ends[end]));
        let end = anchored.or(loose.filter(|&end| state.was_on_another_route(&self.route, history.ends[end])))?;
        Some(Match { known, end, is_rewritten: true })
    }

    pub(super) fn warn_of_unknown_history(&self, conversation: Option<ConversationId>) {
        let text = format!(
            "{} sent known call ids in a history that longhaul does not recognise, so earlier edits may not apply",
            self.arrival.caller.user_agent
        );
        self.app().warn(&self.memory().name, conversation, "unrecognised_history", text);
    }
}
