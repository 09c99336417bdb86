//! One request, from its first try to the answer that the client gets.

mod commit;
mod controls;
mod flattened;
mod lessons;
mod planning;
mod prepare;
mod recall;
mod recovery;
mod settle;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use longhaul_providers::Extras;
use longhaul_store::{ConversationId, Purpose};
use longhaul_strategies::{Cut, View};

pub(crate) use planning::in_force;

use crate::answer::Answer;
use crate::budget::Overspent;
use crate::context::Context;
use crate::recognise::Position;
use crate::request::Request;
use crate::upkeep::Job;
use lessons::Complaints;
use planning::Try;
use recovery::Recovery;

/// What to do next for a request.
pub enum Next {
    Send(Outgoing),
    /// Another replica is about to tell how the step before went. Ask again after this long.
    Wait(Duration),
    /// It cannot fit without a summary. Run the job, and ask again when that ends or after `compact.wait_seconds`.
    Summarise(Box<Job>),
    /// Nothing is left to try, so the client gets the last refusal.
    GiveUp,
}

pub struct Outgoing {
    pub body: Bytes,
    pub betas: Vec<&'static str>,
}

/// Why a request is not sent at all.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    Overspent(Overspent),
    /// The harness is to get an overflow error, which makes it compact its own history.
    HandBack {
        window: u64,
    },
}

/// What the newest try showed the provider.
pub struct Shown<'a> {
    pub conversation: ConversationId,
    pub view: &'a Arc<View>,
    pub extras: &'a Extras,
    pub cut: Option<Cut>,
}

pub struct Exchange {
    cx: Arc<Context>,
    request: Arc<Request>,
    /// `None` until the request has been recognised.
    places: Option<Places>,
    /// The newest try.
    sent: Option<Try>,
    /// Its answer, while we look for another.
    refusal: Option<Answer>,
    recovery: Recovery,
    complaints: Complaints,
    /// The same for every try, so that equal edits give equal bytes.
    new_folder: String,
    polls: u32,
    has_waited_for_summary: bool,
}

struct Places {
    /// Before any edit for this request. It is where the step goes back to if no model answers.
    start: Position,
    /// With the edits that have been stored for it.
    current: Position,
}

impl Exchange {
    pub(crate) fn new(cx: Arc<Context>, request: Request) -> Exchange {
        Exchange {
            cx,
            request: Arc::new(request),
            places: None,
            sent: None,
            refusal: None,
            recovery: Recovery::default(),
            complaints: Complaints::default(),
            new_folder: format!("{:010x}", fastrand::u64(..1 << 40)),
            polls: 0,
            has_waited_for_summary: false,
        }
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    /// `None` before the first try, and where a bug of ours has left even the edits in force unknown.
    pub fn shown(&self) -> Option<Shown<'_>> {
        let Try { position, view, plan, .. } = self.sent.as_ref()?;
        Some(Shown { conversation: position.id(), view, extras: &plan.extras, cut: plan.cut })
    }

    /// Whether it is worth holding a stream back for a moment, to see if an overflow error follows its first event.
    pub fn may_overflow(&self) -> bool {
        let is_near = |sent: &Try| sent.circumstances.model.window.is_none_or(|window| sent.plan.tokens > window / 8);
        self.sent.as_ref().is_some_and(|sent| !sent.position.is_observed && is_near(sent))
    }

    fn places(&self) -> &Places {
        self.places.as_ref().expect("a request is recognised before it is planned")
    }

    fn start(&self) -> &Position {
        &self.places().start
    }

    fn current(&self) -> &Position {
        &self.places().current
    }

    /// The start, as a replacement for whatever has been stored since.
    fn back_at_start(&self) -> Position {
        Position { own_step: self.current().own_step, ..self.start().clone() }
    }

    /// The conversation that this request takes a step further.
    pub(crate) fn advances(&self) -> Option<ConversationId> {
        self.sent.as_ref().filter(|sent| sent.purpose == Purpose::Step).map(|sent| sent.position.id())
    }
}
