//! One request, from its first attempt to the answer that the client gets.
//!
//! [`Exchange`] recognises it, and then for each attempt plans (`planning`) and stores the edits
//! (`commit`). A refusal goes to `recovery`, and the last answer to `settle`.

mod attempt;
mod commit;
mod controls;
mod flattened;
mod learning;
mod outcome;
mod past;
mod planning;
mod recovery;
mod rows;
mod settle;

use std::sync::Arc;
use std::time::Duration;

use longhaul_providers::{Refusal, Seconds, Stop};
use longhaul_store::{Call, ConversationId, Purpose};
use longhaul_strategies::History;

pub(crate) use attempt::Attempt;
pub use outcome::{Halt, Next, Outgoing, Shown};

use crate::answer::Answer;
use crate::context::{Incoming, TenantContext};
use crate::health::catch_panic;
use crate::recognise::{OwnStep, recognise};
use crate::request::Request;
use crate::upkeep::{Held, Job};
use crate::{budget, ledger};
use commit::{Positions, Stored};
use learning::Refusals;
use planning::Planning;
use recovery::{Base, Recovery};
use settle::Settlement;

/// Each lost race means that another request has stored this very step, so a second look finds it.
const COMMIT_TRIES: usize = 3;
const POLL: Duration = Duration::from_millis(10);
/// A replica that has died never writes its outcome.
const MOST_POLLS: u32 = 100;

pub struct Exchange {
    cx: Arc<TenantContext>,
    request: Arc<Request>,
    /// `None` until the request has been recognised.
    positions: Option<Positions>,
    /// The newest attempt.
    sent: Option<Attempt>,
    /// Its answer, while we look for another attempt.
    refusal: Option<Answer>,
    recovery: Recovery,
    refusals: Refusals,
    /// The same for every attempt, so that equal edits give equal bytes.
    new_folder: String,
    polls: u32,
    has_waited_for_summary: bool,
}

impl Exchange {
    pub(crate) fn new(cx: Arc<TenantContext>, request: Request) -> Exchange {
        Exchange {
            cx,
            request: Arc::new(request),
            positions: None,
            sent: None,
            refusal: None,
            recovery: Recovery::default(),
            refusals: Refusals::default(),
            new_folder: format!("{:010x}", fastrand::u64(..1 << 40)),
            polls: 0,
            has_waited_for_summary: false,
        }
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    /// `None` before the first attempt, and where a bug has left even the edits in force unknown.
    pub fn shown(&self) -> Option<Shown<'_>> {
        let Attempt {
            position,
            view,
            plan,
            ..
        } = self.sent.as_ref()?;
        Some(Shown {
            conversation: position.id(),
            view,
            extras: &plan.extras,
            cut: plan.cut,
        })
    }

    /// Whether it is worth holding a stream back for a moment, to see if an overflow error follows
    /// its first event.
    pub fn may_overflow(&self) -> bool {
        let Some(sent) = &self.sent else { return false };
        let is_large = sent
            .inputs
            .model
            .window
            .is_none_or(|window| sent.plan.tokens > window / 8);
        is_large && !sent.position.is_observed
    }

    /// The conversation that this request takes a step further.
    pub(crate) fn advances(&self) -> Option<ConversationId> {
        let sent = self.sent.as_ref()?;
        (sent.purpose == Purpose::Step).then(|| sent.position.id())
    }

    pub(crate) fn prepare(&mut self, now: Seconds) -> Result<Next, Halt> {
        let cx = self.cx.clone();
        let request = self.request.clone();
        let prepared = catch_panic("preparing a request", || {
            let history = History::new(&request.prompt);
            let incoming = Incoming {
                cx: &cx,
                request: &request,
                history: &history,
            };
            if !self.locate(incoming, now)? {
                return Ok(Some(Next::Wait(POLL)));
            }
            Ok(self.next_attempt(incoming))
        });
        let next = prepared.transpose()?.flatten();
        Ok(next.unwrap_or_else(|| self.after_a_panic(&cx, &request)))
    }

    /// Returns whether another attempt may get past the answer.
    pub(crate) fn on_refusal(&mut self, answer: &Answer, now: Seconds) -> bool {
        let Some(sent) = &self.sent else { return false };
        let Some(refusal) = answer.refusal(&self.request.prompt.body) else {
            return false;
        };
        let history = History::new(&self.request.prompt);
        let incoming = Incoming {
            cx: &self.cx,
            request: &self.request,
            history: &history,
        };
        let mut fit = None;
        if let Refusal::Overflow(overflow) = refusal {
            let ceiling = self.recovery.concessions.ceiling;
            fit = Some(
                self.refusals
                    .read_overflow(incoming, sent, overflow, ceiling, now),
            );
        }
        self.refusals.note(answer);
        let body = sent.outgoing(&self.request, &history).body;
        let goes_on = self.recovery.note(refusal, fit, sent, &body);
        self.refusal = goes_on.then(|| answer.clone());
        goes_on
    }

    /// The newest attempt was lost with its connection, and is being sent again. Whether it was
    /// billed is unknown.
    pub(crate) fn on_resend(&self, answer: &Answer) {
        if let Some(sent) = &self.sent {
            let row = rows::row(&self.cx, &self.request, sent, answer);
            rows::record_unarchived(
                &self.cx,
                &self.request,
                Call {
                    stop: Some(Stop::Error),
                    ..row
                },
            );
        }
    }

    /// Returns the request, if it is worth holding for calls of our own.
    pub(crate) fn on_reply(self, answer: &Answer) -> Option<Held> {
        let Exchange {
            cx,
            request,
            recovery,
            refusals,
            ..
        } = self;
        let (Some(sent), Some(positions)) = (self.sent, self.positions) else {
            ledger::record_unread(&cx, &request.envelope, &request.prompt.model, answer);
            return None;
        };
        let history = History::new(&request.prompt);
        Settlement {
            cx: &cx,
            request: &request,
            history: &history,
            positions,
            sent,
            recovery,
            refusals,
        }
        .finish(answer)
    }

    /// Finds the request's position. False if it has to wait for that, and an error if it must not
    /// be sent.
    fn locate(&mut self, incoming: Incoming, now: Seconds) -> Result<bool, Halt> {
        let Incoming {
            cx,
            request,
            history,
        } = incoming;
        if let Some(positions) = &mut self.positions {
            if self.has_waited_for_summary {
                positions.read_newest_summary(cx);
            }
            return Ok(true);
        }
        let position = recognise(incoming);
        if cx.host.is_store_shared() && position.awaits_outcome(history) && self.polls < MOST_POLLS
        {
            self.polls += 1;
            return Ok(false);
        }
        let payer = position
            .snapshot
            .conversation
            .serves()
            .unwrap_or(position.id());
        budget::check(cx, &request.envelope, Some(payer), now).map_err(Halt::Overspent)?;
        if position.purpose(history) == Purpose::Step {
            controls::hand_back_if_due(incoming, &position)?;
        }
        self.positions = Some(Positions::new(position));
        Ok(true)
    }

    /// Plans, splices and commits, until there is something to send. `None` after a panic.
    fn next_attempt(&mut self, incoming: Incoming) -> Option<Next> {
        let Incoming {
            request, history, ..
        } = incoming;
        let mut commits_left = COMMIT_TRIES;
        loop {
            let positions = self.positions.as_ref()?;
            let previous = self.sent.as_ref();
            let Some(proposal) = self.recovery.propose(previous, &positions.start, history) else {
                return Some(Next::GiveUp);
            };
            let can_store = commits_left > 0 && positions.current.is_confirmed;
            let planning = Planning {
                incoming,
                positions,
                previous,
                new_folder: &self.new_folder,
                can_store,
            };
            let mut attempt = catch_panic("the planner", || planning.attempt(&proposal))?;
            let outgoing = catch_panic("splicing", || attempt.outgoing(request, history))?;
            if !self
                .recovery
                .is_worth_sending(&proposal, &attempt, &outgoing)
            {
                self.recovery.pass_over();
                continue;
            }
            if let Some(refused) = previous
                && self.recovery.repeats_first(&proposal)
            {
                let outgoing = refused.outgoing(request, history);
                return Some(self.send(refused.clone(), outgoing));
            }
            if attempt.plan.awaits_summary && can_store && !self.has_waited_for_summary {
                return Some(self.wait_for_summary(incoming, attempt));
            }
            let stored = if can_store {
                commit::commit(incoming, &mut attempt, previous.is_none())
            } else {
                Stored::Done
            };
            match stored {
                Stored::Done => {
                    self.announce(incoming, &mut attempt);
                    if let Some(refused) = &self.sent
                        && proposal.base == Base::Current
                    {
                        attempt.continue_from(refused);
                    }
                    self.recovery.adopt(proposal);
                    return Some(self.send(attempt, outgoing));
                }
                Stored::Lost if self.follow_winner(incoming) => commits_left -= 1,
                Stored::Lost | Stored::Failed => commits_left = 0,
            }
        }
    }

    /// Looks again after a lost race. Returns whether another commit is worth trying.
    fn follow_winner(&mut self, incoming: Incoming) -> bool {
        let Some(positions) = &mut self.positions else {
            return false;
        };
        let position = recognise(incoming);
        let has_appeared =
            positions.current.own_step == OwnStep::Absent && position.own_step != OwnStep::Absent;
        if self.sent.is_some() && positions.start.id() == position.id() {
            positions.current = position;
        } else {
            *positions = Positions::new(position);
        }
        // Replicas send the first decision on a step, even one to change nothing.
        !(has_appeared && incoming.cx.host.is_store_shared())
    }

    /// The step is kept as it stands, so that a client that tires of the wait finds its
    /// conversation again.
    fn wait_for_summary(&mut self, incoming: Incoming, attempt: Attempt) -> Next {
        self.has_waited_for_summary = true;
        let Attempt {
            position,
            inputs,
            plan,
            purpose,
            ..
        } = attempt;
        self.cx
            .conversations()
            .keep(position.conversation_after(&self.request, purpose));
        if let Some(Positions { current, .. }) = &mut self.positions
            && current.own_step == OwnStep::Absent
        {
            current.keep(incoming);
        }
        let job = Job::to_fit(
            self.cx.clone(),
            self.request.clone(),
            position,
            &inputs,
            plan.extras,
        );
        Next::Summarise(job.into())
    }

    fn announce(&mut self, incoming: Incoming, attempt: &mut Attempt) {
        commit::announce(incoming, attempt);
        let Some(positions) = &mut self.positions else {
            return;
        };
        if self.sent.is_none() {
            controls::note_arrival(incoming, &positions.start, attempt.purpose);
        }
        positions.current = attempt.position.clone();
    }

    fn send(&mut self, attempt: Attempt, outgoing: Outgoing) -> Next {
        let refused = self.sent.replace(attempt);
        if let Some((refused, answer)) = refused.zip(self.refusal.take()) {
            let row = rows::row(&self.cx, &self.request, &refused, &answer);
            rows::record_unarchived(&self.cx, &self.request, row);
        }
        Next::Send(outgoing)
    }

    /// A bug of ours costs the new edit. Only if it strikes again does it cost the edits in force.
    fn after_a_panic(&mut self, cx: &TenantContext, request: &Request) -> Next {
        if self.sent.is_some() {
            return Next::GiveUp;
        }
        let replayed = catch_panic("replaying the edits in force", || {
            let history = History::new(&request.prompt);
            let incoming = Incoming {
                cx,
                request,
                history: &history,
            };
            let positions = self
                .positions
                .get_or_insert_with(|| Positions::new(recognise(incoming)));
            let mut attempt = Attempt::in_force(incoming, positions.current.clone());
            let outgoing = attempt.outgoing(request, &history);
            catch_panic("announcing a step", || {
                self.announce(incoming, &mut attempt)
            });
            self.send(attempt, outgoing)
        });
        replayed.unwrap_or_else(|| Next::Send(Outgoing::unedited(request)))
    }
}
