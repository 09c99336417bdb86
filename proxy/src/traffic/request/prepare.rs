//! From a request to the bytes that are sent: recognise, plan, commit new edits, splice.

use std::sync::Arc;

use bytes::Bytes;
use longhaul_providers::Extras;
use longhaul_store::{Conversation, Purpose};
use longhaul_strategies::{History, Orders, Plan, plan};

use super::Exchange;
use super::commit::Stored;
use super::exchange::Circumstances;
use super::recognise::Position;
use crate::host::health::{Part, contain};
use crate::storage::inspect::splice;
use crate::traffic::background;
use crate::upstream::failure::Failure;
use crate::upstream::models;

/// Each lost race means that another request has stored this very step, so a second try finds it.
const COMMIT_TRIES: usize = 3;

/// What the provider's answer to an earlier try demands.
#[derive(Clone, Default)]
pub struct Demands {
    pub overflowed: Option<Option<u64>>,
    pub thinking_refused: bool,
    /// Send the last view that the provider accepted, with nothing added, and store nothing.
    pub way_back: bool,
    /// There has been a wait for a summary already.
    pub has_waited: bool,
}

pub struct Prepared {
    /// Its view is the one that is sent.
    pub position: Position,
    pub circumstances: Circumstances,
    pub plan: Plan,
    pub purpose: Purpose,
}

impl Prepared {
    /// It holds something that the provider has not yet accepted.
    pub fn is_new(&self) -> bool {
        let additions = Extras { drop_block: false, ..self.plan.extras.clone() };
        self.position.view_id != self.position.accepted() || additions != Extras::default()
    }

    /// It cannot fit without a summary, so nothing of it is stored yet.
    fn must_wait(&self, demands: &Demands) -> bool {
        self.plan.awaits_summary && !demands.has_waited
    }
}

enum Outcome {
    Ready(Box<Prepared>, Bytes),
    AwaitsSummary(Box<Prepared>),
}

impl Exchange {
    /// `None` after a panic that left even the edits in force unknown.
    pub(super) async fn prepare_or_wait(
        self: &Arc<Self>,
        mut demands: Demands,
    ) -> Result<Option<(Prepared, Bytes)>, Failure> {
        let mut summarised = None;
        loop {
            let prepare = || contain("preparing a request", || self.prepare(&demands, summarised.as_ref()));
            match self.arrival.work(prepare).transpose()? {
                None => return Ok(None),
                Some(Outcome::Ready(prepared, body)) => return Ok(Some((*prepared, body))),
                Some(Outcome::AwaitsSummary(prepared)) => {
                    summarised = Some(prepared.position.conversation.clone());
                    background::summarise_now(self, *prepared).await;
                }
            }
            demands.has_waited = true;
        }
    }

    fn prepare(&self, demands: &Demands, summarised: Option<&Conversation>) -> Result<Outcome, Failure> {
        let history = History::new(&self.prompt);
        let prepared = Box::new(self.decide(&history, demands, summarised)?);
        if prepared.must_wait(demands) {
            return Ok(Outcome::AwaitsSummary(prepared));
        }
        self.mend_files(&history, &prepared);
        let body =
            contain("splicing", || splice(&history, &prepared.position.view, &prepared.plan.extras, &self.route));
        if !demands.way_back {
            self.announce(&history, &prepared);
        }
        Ok(Outcome::Ready(prepared, body.unwrap_or_else(|| self.prompt.body.clone())))
    }

    /// Plans until the plan is stored. Where it cannot be, the last round makes no new edit.
    fn decide(
        &self,
        history: &History,
        demands: &Demands,
        summarised: Option<&Conversation>,
    ) -> Result<Prepared, Failure> {
        let (mut tries, mut was_first) = (0, false);
        loop {
            let (position, purpose) = self.locate(history, demands, summarised)?;
            // Whoever loses the race for a new step sends the winner's decision, even one to change nothing.
            let follows_winner = was_first && !position.is_first && self.app().storage.is_shared();
            was_first |= position.is_first;
            let may_edit = position.is_certain && tries < COMMIT_TRIES && !follows_winner;
            let orders = self.orders(&position, purpose, demands, may_edit);
            let mut prepared = self.plan(history, position, purpose, orders);
            if prepared.must_wait(demands) || demands.way_back || !may_edit {
                return Ok(prepared);
            }
            match self.commit(history, &mut prepared) {
                Stored::Done => return Ok(prepared),
                Stored::Lost => tries += 1,
                Stored::Failed => tries = COMMIT_TRIES,
            }
        }
    }

    /// Where the request stands and what it is for. Fails if it must not be sent.
    fn locate(
        &self,
        history: &History,
        demands: &Demands,
        summarised: Option<&Conversation>,
    ) -> Result<(Position, Purpose), Failure> {
        let mut position = self.recognise(history);
        if let Some(conversation) = summarised {
            self.rejoin(&mut position, conversation);
        }
        let purpose = purpose(history, &position);
        crate::traffic::budget::check(&self.arrival, Some(position.conversation.id))?;
        if demands.way_back {
            position.view_id = position.accepted();
            position.view = self.memory().view(position.view_id).unwrap_or_default();
        } else if purpose == Purpose::Step {
            self.hand_back_if_due(history, &position)?;
            self.app().background.forget(self.memory(), position.conversation.id);
        }
        Ok((position, purpose))
    }

    /// A new conversation is not stored while it waits for its summary, so recognition cannot find either of them.
    fn rejoin(&self, position: &mut Position, summarised: &Conversation) {
        if position.conversation.id != summarised.id && position.view_id.is_none() {
            let attempts = self.memory().ask(|tenant| tenant.summaries(summarised.id)).unwrap_or_default();
            let newest = attempts.into_iter().rev().find_map(|attempt| attempt.summary);
            position.summary = newest.and_then(|json| serde_json::from_str(&json).ok());
            position.conversation = summarised.clone();
        }
    }

    fn orders(&self, position: &Position, purpose: Purpose, demands: &Demands, may_edit: bool) -> Orders {
        let controls = &position.controls;
        Orders {
            observe: self.app().config.observe || controls.withdrawn || demands.way_back,
            paused: controls.paused,
            no_cut: purpose != Purpose::Step,
            frozen: !may_edit,
            compact: controls.compact,
            pins: controls.pins.clone(),
            restore_all: controls.restore_all,
            overflowed: demands.overflowed,
            thinking_refused: demands.thinking_refused,
            unseen_calls: position.unseen_calls.clone(),
        }
    }

    fn plan(&self, history: &History, position: Position, purpose: Purpose, orders: Orders) -> Prepared {
        let mut circumstances = self.circumstances(self.arrival.at, orders, position.summary.clone());
        let prior = position.state.as_ref().map(|state| &state.planner);
        let planned =
            contain("the planner", || plan(&self.situation(&circumstances, history), history, &position.view, prior));
        let plan = planned.unwrap_or_else(|| {
            circumstances.orders.frozen = true;
            Plan::unchanged(history, &position.view, &self.route, prior)
        });
        Prepared { position, circumstances, plan, purpose }
    }

    fn mend_files(&self, history: &History, Prepared { position, circumstances, .. }: &Prepared) {
        let Some(id) = position.view_id else { return };
        if let Err(cause) = self.app().spill.mend(id, &position.view, history, &circumstances.files) {
            self.app().health.report(Part::SpillFolder, cause);
        }
    }

    /// Makes the step known to later requests before the reply comes, and tells the user what needs telling.
    fn announce(&self, history: &History, Prepared { position, plan, purpose, circumstances, .. }: &Prepared) {
        let (app, memory, id) = (self.app(), self.memory(), position.conversation.id);
        if let Some(warning) = &plan.warning {
            app.warn(&memory.name, Some(id), "planner", warning.clone());
        }
        if circumstances.model.prices.is_none() {
            app.warn(&memory.name, None, "unpriced_model", models::unpriced_warning(&self.prompt.model));
        }
        if *purpose == Purpose::Step || position.conversation.side {
            self.remember(history, position, *purpose, &plan.state, Vec::new(), None);
        }
        self.update_controls(history, position, plan, *purpose);
    }

    /// A count of tokens gets the edits in force, and changes nothing.
    pub(super) fn view_to_count(&self) -> (Bytes, Vec<&'static str>) {
        let history = History::new(&self.prompt);
        let view = if history.steps.len() > 1 { self.recognise(&history).view } else { Arc::default() };
        let extras = Extras { include_usage: false, ..Plan::unchanged(&history, &view, &self.route, None).extras };
        (splice(&history, &view, &extras, &self.route), self.betas(&view, &extras))
    }
}

fn purpose(history: &History, position: &Position) -> Purpose {
    let has_lost_tools = !history.has_tools() && position.state.as_ref().is_some_and(|state| state.planner.had_tools());
    let is_one_off = position.conversation.side && history.steps.len() == 1;
    if has_lost_tools || is_one_off || history.is_harness_compaction() { Purpose::Side } else { Purpose::Step }
}
