//! Finds a request's place in the tree of histories: the deepest stored step that it extends.

use std::collections::HashMap;
use std::sync::Arc;

use longhaul_providers::{hash, mix};
use longhaul_store::{Controls, Conversation, ConversationId, ViewId};
use longhaul_strategies::summary::Summary;
use longhaul_strategies::{History, Keys, View};

use super::Exchange;
use crate::health::Part;
use crate::memory::{Known, StepState};

/// How many of a history's newest ends are tried before all of them are.
const NEAR_ENDS: usize = 4;

/// Where a request stands.
#[derive(Clone)]
pub struct Position {
    /// The key of this request's own step.
    pub print: u64,
    pub conversation: Conversation,
    pub controls: Controls,
    pub view: Arc<View>,
    /// `None` for a view that is not stored as it is, for this conversation.
    pub view_id: Option<ViewId>,
    /// The view of the stored step with this request's own print, if there is one.
    pub own_view: Option<ViewId>,
    /// No step with this request's own print is known.
    pub is_first: bool,
    /// `None` if no stored step precedes it.
    pub state: Option<StepState>,
    pub summary: Option<Arc<Summary>>,
    /// The store answered, so nothing newer is hidden from us.
    pub is_certain: bool,
}

/// A stored step, and the index of the end of this history that it matches.
struct Match {
    known: Known,
    end: usize,
    /// The harness has rewritten what lies before it.
    is_rewritten: bool,
}

impl Exchange {
    pub(super) fn recognise(&self, history: &History) -> Position {
        let prints: Vec<u64> = history.ends.iter().map(|end| self.print(history, end)).collect();
        let mut position = self.new_position(history);
        if self.prompt.is_delta {
            return self.continue_delta(position);
        }
        let exact = self.deepest_exact(&prints, &mut position.is_certain);
        position.is_first = exact.as_ref().is_none_or(|exact| exact.known.print != position.print);
        // Where the request simply follows its conversation's newest step, there is nothing more to find.
        let is_plain = exact.as_ref().is_some_and(|exact| {
            exact.known.conversation.head == exact.known.print
                && history.ends[exact.end].steps + 1 >= history.steps.len()
        });
        let is_open = !is_plain && position.is_certain && !history.outputs.is_empty();
        let rewritten =
            is_open.then(|| self.deepest_rewritten(history, exact.as_ref().map_or(0, |exact| exact.end + 1))).flatten();
        let found = rewritten.or(exact.filter(|exact| !self.is_another_start(history, exact)));
        match found {
            Some(found) => self.inherit(position, history, found),
            None => self.join_session(position, history),
        }
    }

    /// A title or routing call may repeat a conversation's first message, but it has no tools.
    fn print(&self, history: &History, end: &Keys) -> u64 {
        if end.steps == 1 && !history.has_tools() { mix(end.print, 0) } else { end.print }
    }

    fn new_position(&self, history: &History) -> Position {
        let arrival = &self.arrival;
        let print = self.print(history, &history.keys());
        let conversation = Conversation {
            id: ConversationId::random(),
            parent: None,
            title: String::new(),
            harness: arrival.caller.harness(history).name().to_owned(),
            project: None,
            session: arrival.caller.session.clone(),
            agent: arrival.caller.agent.clone(),
            run: None,
            side: !history.has_tools() && !self.prompt.is_delta,
            head: print,
            started_at: arrival.at,
            active_at: arrival.at,
        };
        let is_certain = !arrival.app.health.has(Part::Store);
        let (controls, view, view_id, own_view, state, summary) = Default::default();
        Position { print, conversation, controls, view, view_id, own_view, is_first: false, state, summary, is_certain }
    }

    /// Memory has the steps that the recorder has yet to write. For all others the store is right.
    fn deepest_exact(&self, prints: &[u64], is_certain: &mut bool) -> Option<Match> {
        let (memory, app) = (self.memory(), self.app());
        let remembered = prints.iter().enumerate().rev().find_map(|(end, print)| Some((end, memory.step(*print)?)));
        let is_stored = remembered
            .as_ref()
            .is_some_and(|(_, step)| app.recorder.has_written(step.ticket) && step.epoch == app.storage.epoch());
        let lookup = |from: usize, to: usize| {
            let found = memory.ask(|tenant| tenant.find(&prints[from..to], &[], &[]))?;
            let ends = found
                .into_iter()
                .filter_map(|found| Some((prints.iter().rposition(|print| *print == found.step.print)?, found)));
            Some(ends.max_by_key(|(end, _)| *end).map(|(end, found)| Match {
                known: memory.decode(found),
                end,
                is_rewritten: false,
            }))
        };
        let near = remembered.as_ref().map_or(prints.len().saturating_sub(NEAR_ENDS), |(end, _)| *end);
        let stored = match is_certain.then(|| lookup(near, prints.len())).flatten() {
            Some(None) if near > 0 && (remembered.is_none() || is_stored) => lookup(0, near),
            answer => answer,
        };
        *is_certain = stored.is_some();
        let stored = stored.flatten();
        let Some((end, step)) = remembered.filter(|_| !(is_stored && *is_certain)) else { return stored };
        let mut known = Known::clone(&step);
        let head = match stored {
            Some(stored)
                if stored.end > end || stored.known.view != known.view && known.epoch == stored.known.epoch =>
            {
                return Some(stored);
            }
            Some(stored) => Some(stored.known),
            None => is_certain
                .then(|| memory.ask(|tenant| tenant.find_head(known.conversation.id)))
                .flatten()
                .flatten()
                .map(|head| memory.decode(head)),
        };
        if let Some(head) = head.filter(|head| head.conversation.id == known.conversation.id) {
            (known.controls, known.summary) = (head.controls, head.summary);
        }
        Some(Match { known, end, is_rewritten: false })
    }

    /// Finds a step by its call ids after the harness has rewritten the past, or without them after a switch of API.
    fn deepest_rewritten(&self, history: &History, from: usize) -> Option<Match> {
        let (memory, ends) =
            (self.memory(), history.ends.iter().enumerate().skip(from).filter(|(_, end)| end.outputs > 0));
        let by_anchor: HashMap<u64, usize> =
            ends.clone().filter_map(|(index, end)| Some((end.anchor?, index))).collect();
        let by_loose: HashMap<u64, usize> = ends.map(|(index, end)| (end.loose, index)).collect();
        if by_loose.is_empty() {
            return None;
        }
        self.app().recorder.catch_up();
        let keys = |index: &HashMap<u64, usize>| index.keys().copied().collect::<Vec<_>>();
        let mut has_known_ids = false;
        let matches = memory
            .ask(|tenant| tenant.find(&[], &keys(&by_loose), &keys(&by_anchor)))?
            .into_iter()
            .filter_map(|found| {
                let (anchored, loose, at) = (
                    found.step.anchor.and_then(|anchor| by_anchor.get(&anchor)),
                    by_loose.get(&found.step.loose),
                    found.step.at,
                );
                has_known_ids |= anchored.is_some();
                let known = memory.decode(found);
                let state = &known.state.planner;
                let anchored = anchored.filter(|&&end| state.shares_newest_output(history, history.ends[end]));
                let end =
                    *anchored.or(loose.filter(|&&end| state.was_on_another_route(&self.route, history.ends[end])))?;
                Some((at, Match { known, end, is_rewritten: true }))
            });
        let deepest = matches.max_by(|a, b| a.1.end.cmp(&b.1.end).then(a.0.total_cmp(&b.0))).map(|(_, found)| found);
        if deepest.is_none() && has_known_ids && from <= 1 {
            self.warn_of_unknown_history(None);
        }
        deepest
    }

    fn warn_of_unknown_history(&self, conversation: Option<ConversationId>) {
        let text = format!(
            "{} sent known call ids in a history that longhaul does not recognise, so earlier edits may not apply",
            self.arrival.caller.user_agent
        );
        self.app().warn(&self.memory().name, conversation, "unrecognised_history", text);
    }

    /// Two conversations may open with the same words. Once one has gone on, that opening starts another.
    fn is_another_start(&self, history: &History, found: &Match) -> bool {
        let (conversation, caller) = (&found.known.conversation, &self.arrival.caller);
        let has_gone_on = || {
            let head = self.memory().ask(|tenant| tenant.find_head(conversation.id)).flatten();
            head.is_some_and(|head| head.step.print != found.known.print)
        };
        let is_opening = history.ends[found.end].steps == 1;
        let is_other_caller = conversation.session != caller.session || conversation.agent != caller.agent;
        is_opening
            && (is_other_caller && caller.session.is_some() || {
                self.app().recorder.catch_up();
                has_gone_on()
            })
    }

    fn inherit(
        &self,
        mut position: Position,
        history: &History,
        Match { known, end, is_rewritten }: Match,
    ) -> Position {
        let (memory, keys) = (self.memory(), history.ends[end]);
        let view = memory.view(known.view);
        position.is_certain &= view.is_some();
        position.view = view.unwrap_or_default();
        position.own_view = known.view.filter(|_| known.print == position.print);
        position.view_id =
            known.view.filter(|_| known.epoch == self.app().storage.epoch() && !position.view.is_empty());
        let mut state = known.state;
        if is_rewritten {
            let lost = |before: usize, now: usize| before as isize - now as isize;
            let (lost_steps, lost_outputs) =
                (lost(state.planner.steps, keys.steps), lost(state.planner.outputs, keys.outputs));
            let rebased = position.view.rebased(history, lost_steps, lost_outputs);
            if lost_steps == 0 && rebased.checkpoint.is_none() && position.view.checkpoint.is_some() {
                self.warn_of_unknown_history(Some(known.conversation.id));
            }
            if rebased != *position.view {
                (position.view, position.view_id, state.accepted) = (Arc::new(rebased), None, None);
            }
            state.planner.rebase(keys, lost_steps > 0);
        }
        position.state = Some(state);
        let is_fork = self.arrival.caller.agent.is_some() && known.conversation.agent != self.arrival.caller.agent;
        if is_fork {
            (position.conversation.parent, position.view_id) = (Some(known.conversation.id), None);
        } else {
            position.conversation =
                Conversation { side: known.conversation.side && known.print == position.print, ..known.conversation };
            (position.controls, position.summary) = (known.controls, known.summary);
        }
        position
    }

    /// With no step to go by, the session header may still tell whose compaction, side call or sub-agent this is.
    fn join_session(&self, mut position: Position, history: &History) -> Position {
        let (memory, caller) = (self.memory(), &self.arrival.caller);
        (position.conversation.title, position.conversation.project) = (history.title(), history.project());
        let Some(session) = caller.session.as_deref().filter(|_| position.is_certain) else { return position };
        self.app().recorder.catch_up();
        let find = |agent| memory.ask(|tenant| tenant.find_session(session, agent)).flatten();
        let goes_on =
            |controls: &Controls| history.is_harness_compaction() || controls.harness_compacting && history.has_tools();
        match find(caller.agent.as_deref()) {
            Some(found) if goes_on(&found.controls) => {
                (position.conversation, position.controls) = (found.conversation, found.controls)
            }
            _ if position.conversation.side || caller.agent.is_some() => {
                position.conversation.parent = find(None).map(|found| found.conversation.id)
            }
            _ => {}
        }
        position
    }

    /// A delta has no history to go by, only the id of the reply that it continues.
    fn continue_delta(&self, mut position: Position) -> Position {
        let memory = self.memory();
        let print = reply_print(&self.prompt.continues().unwrap_or_default());
        position.print = mix(print, position.print);
        let stored = || memory.ask(|tenant| tenant.find(&[print], &[], &[]))?.pop().map(|found| memory.decode(found));
        if let Some(known) = stored().or_else(|| memory.step(print).map(Arc::unwrap_or_clone)) {
            (position.conversation, position.controls) =
                (Conversation { side: false, ..known.conversation }, known.controls);
        }
        position
    }
}

/// The key of the step under which a reply's id is stored.
pub(super) fn reply_print(id: &str) -> u64 {
    mix(hash(id), 1)
}
