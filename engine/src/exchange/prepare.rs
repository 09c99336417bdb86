//! From a request to the bytes of its next try: recognise, plan, splice, commit.

use std::time::Duration;

use longhaul_providers::Seconds;
use longhaul_store::Purpose;
use longhaul_strategies::{Cut, History, Reason};

use super::commit::Stored;
use super::planning::{Try, in_force};
use super::recovery::{Base, Proposal};
use super::{Exchange, Halt, Next, Outgoing, Places};
use crate::budget;
use crate::health::contain;
use crate::ledger::unpriced_warning;
use crate::recognise::{OwnStep, Position, recognise};
use crate::records::Makeshift;
use crate::upkeep::Job;

/// Each lost race means that another request has stored this very step, so a second look finds it.
const COMMIT_TRIES: usize = 3;
const POLL: Duration = Duration::from_millis(10);
/// A replica that has died never writes its outcome.
const MOST_POLLS: u32 = 100;

impl Exchange {
    pub(crate) fn prepare(&mut self, now: Seconds) -> Result<Next, Halt> {
        let next = contain("preparing a request", || self.next_try(now)).transpose()?.flatten();
        Ok(next.unwrap_or_else(|| self.after_a_panic()))
    }

    /// `None` after a panic.
    fn next_try(&mut self, now: Seconds) -> Result<Option<Next>, Halt> {
        let request = self.request.clone();
        let history = History::new(&request.prompt);
        if let Some(wait) = self.locate(&history, now)? {
            return Ok(Some(wait));
        }
        let mut commits_left = COMMIT_TRIES;
        loop {
            let start = self.places.as_ref().map(|places| &places.start);
            let Some(proposal) = start.and_then(|start| self.recovery.propose(self.sent.as_ref(), start, &history))
            else {
                return Ok(Some(Next::GiveUp));
            };
            let can_store = commits_left > 0 && self.current().is_certain;
            let Some(mut planned) = contain("the planner", || self.plan_for(&history, &proposal, can_store)) else {
                return Ok(None);
            };
            let Some(outgoing) = contain("splicing", || planned.outgoing(&request, &history)) else { return Ok(None) };
            if !self.recovery.is_worth_sending(&proposal, &planned, &outgoing) {
                self.recovery.pass_over();
                continue;
            }
            if let Some(refused) = self.sent.clone().filter(|_| self.recovery.repeats_first(&proposal)) {
                let outgoing = refused.outgoing(&request, &history);
                return Ok(Some(self.send(refused, outgoing)));
            }
            if planned.plan.awaits_summary && can_store && !self.has_waited_for_summary {
                return Ok(Some(self.wait_for_summary(&history, planned)));
            }
            match if can_store { self.commit(&history, &mut planned) } else { Stored::Done } {
                Stored::Done => {
                    self.announce(&history, &mut planned);
                    self.sent
                        .iter()
                        .filter(|_| proposal.base == Base::Current)
                        .for_each(|it| planned.continue_from(it));
                    self.recovery.adopt(proposal);
                    return Ok(Some(self.send(planned, outgoing)));
                }
                Stored::Lost => commits_left = self.follow_winner(&history).min(commits_left - 1),
                Stored::Failed => commits_left = 0,
            }
        }
    }

    /// Finds the request's place, unless it has to wait for that. Fails if the request must not be sent.
    fn locate(&mut self, history: &History, now: Seconds) -> Result<Option<Next>, Halt> {
        if let Some(Places { start, current }) = &mut self.places {
            // The summary that it has waited for may be there now.
            let is_fresh = self.has_waited_for_summary && current.is_certain;
            if let Some(Ok(Some(standing))) = is_fresh.then(|| self.cx.records.standing(current.id())) {
                start.standing.summary = standing.summary.clone();
                current.standing.summary = standing.summary;
            }
            return Ok(None);
        }
        let position = recognise(&self.cx, &self.request, history);
        if self.is_outcome_awaited(history, &position) {
            self.polls += 1;
            return Ok(Some(Next::Wait(POLL)));
        }
        let payer = position.standing.conversation.serves().unwrap_or(position.id());
        budget::check(&self.cx, &self.request.envelope, Some(payer), now).map_err(Halt::Overspent)?;
        if position.purpose(history) == Purpose::Step {
            self.hand_back_if_due(history, &position)?;
        }
        self.place(position);
        Ok(None)
    }

    /// The replica that took the step before writes its outcome a moment after the reply. Without that, this step
    /// would be planned on a stale cache and bill.
    fn is_outcome_awaited(&self, history: &History, position: &Position) -> bool {
        let step_before = history.ends.iter().nth_back(1).map(|end| position.project.print(history, end));
        let follows = position.own_step == OwnStep::Absent && Some(position.state.parent) == step_before;
        let is_awaited = follows && position.state.is_in_flight && position.is_certain;
        is_awaited && self.cx.host.is_store_shared() && self.polls < MOST_POLLS
    }

    fn place(&mut self, mut position: Position) {
        position.state.is_in_flight &= position.own_step != OwnStep::Absent;
        self.places = Some(Places { start: position.clone(), current: position });
    }

    /// Looks again after a lost race. Returns how many more commits are worth trying.
    fn follow_winner(&mut self, history: &History) -> usize {
        let (was_absent, position) =
            (self.current().own_step == OwnStep::Absent, recognise(&self.cx, &self.request, history));
        // Replicas send the first decision on a step, even one to change nothing.
        let is_decided = was_absent && position.own_step != OwnStep::Absent && self.cx.host.is_store_shared();
        match &mut self.places {
            Some(places) if self.sent.is_some() && places.start.id() == position.id() => places.current = position,
            _ => self.place(position),
        }
        if is_decided { 0 } else { COMMIT_TRIES }
    }

    fn plan_for(&self, history: &History, Proposal { base, terms, .. }: &Proposal, can_store: bool) -> Try {
        let position = match base {
            Base::Current => self.current().clone(),
            Base::Start => self.back_at_start(),
            Base::Unedited => Position { view: Default::default(), view_id: None, ..self.back_at_start() },
        };
        let mut planned = self.plan(history, position, terms, can_store);
        if *base == Base::Unedited {
            planned.plan.state.note_cut(Cut::Restored);
            planned.plan.cut = Some(Cut::Restored);
            planned.plan.reasons = vec![Reason::Unedited];
        }
        planned.is_makeshift |= !can_store && *base != Base::Current && planned.view != self.current().view;
        if planned.purpose == Purpose::Side && terms.overflowed.is_some() && !planned.position.is_observed {
            planned.fitted = planned.circumstances.model.window.and_then(|window| self.fit_flattened(history, window));
        }
        planned
    }

    /// The step is kept as it stands, so that a client that tires of the wait finds its conversation again.
    fn wait_for_summary(&mut self, history: &History, planned: Try) -> Next {
        self.has_waited_for_summary = true;
        let Try { position, circumstances, plan, purpose, .. } = planned;
        self.cx.records.keep_conversation(position.conversation_after(&self.request, purpose));
        if let Some(places) = self.places.as_mut().filter(|places| places.current.own_step == OwnStep::Absent) {
            places.current.keep(&self.cx, &self.request, history);
        }
        Next::Summarise(
            Job::to_fit(self.cx.clone(), self.request.clone(), position, &circumstances, plan.extras).into(),
        )
    }

    /// Makes the step known to later requests before the reply comes, and tells the user what needs telling.
    fn announce(&mut self, history: &History, planned: &mut Try) {
        let (cx, request, at) = (&self.cx, &self.request, self.request.envelope.at);
        if planned.is_makeshift {
            self.write_makeshift_files(planned);
            let makeshift = Makeshift { view: planned.view.clone(), state: planned.plan.state.clone() };
            cx.records.set_makeshift(planned.position.print, Some(makeshift));
        } else {
            planned.position.state.planner = planned.plan.state.clone();
        }
        self.mend_files(history, planned);
        let Try { position, plan, purpose, circumstances, .. } = planned;
        for warning in &plan.warnings {
            cx.warn(Some(position.id()), "planner", warning.to_string(), at);
        }
        if circumstances.model.prices.is_none() {
            cx.warn(None, "unpriced_model", unpriced_warning(&request.prompt.model), at);
        }
        (position.state.is_in_flight, position.has_past) = (true, true);
        cx.records.keep_conversation(position.conversation_after(request, *purpose));
        if position.is_dialogue(history) {
            position.keep(cx, request, history);
        }
        if self.sent.is_none() {
            self.note_arrival(history, *purpose);
        }
        self.places.iter_mut().for_each(|places| places.current = position.clone());
    }

    fn send(&mut self, planned: Try, outgoing: Outgoing) -> Next {
        if let Some((refused, answer)) = self.sent.replace(planned).zip(self.refusal.take()) {
            self.record_refusal(&refused, &answer, false);
        }
        Next::Send(outgoing)
    }

    /// A bug of ours costs the new edit. Only if it strikes again does it cost the edits in force as well.
    fn after_a_panic(&mut self) -> Next {
        if self.sent.is_some() {
            return Next::GiveUp;
        }
        let request = self.request.clone();
        let replayed = contain("replaying the edits in force", || {
            let history = History::new(&request.prompt);
            if self.places.is_none() {
                self.place(recognise(&self.cx, &request, &history));
            }
            let mut planned = in_force(&self.cx, &request, &history, self.current().clone());
            let outgoing = planned.outgoing(&request, &history);
            contain("announcing a step", || self.announce(&history, &mut planned));
            self.send(planned, outgoing)
        });
        replayed.unwrap_or_else(|| Next::Send(Outgoing { body: request.prompt.body.clone(), betas: Vec::new() }))
    }
}
