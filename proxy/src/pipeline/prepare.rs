//! From a request to the bytes that are sent: recognise, plan, commit new edits, splice.

use std::sync::Arc;

use bytes::Bytes;
use longhaul_providers::{Extras, Seconds};
use longhaul_store::{Commit, Conversation, Entry, NamedFile, Purpose, Revision, Step, ViewId};
use longhaul_strategies::{File, Files, History, Orders, Plan, State, View, plan};
use tokio::task::block_in_place;

use super::Exchange;
use super::exchange::Circumstances;
use super::recognise::Position;
use crate::failure::Failure;
use crate::health::{Part, contain};
use crate::inspect::splice;
use crate::memory::{Known, StepState};
use crate::recorder::Completion;
use crate::{background, models};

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
    /// It holds something that the provider has not yet accepted.
    pub is_new: bool,
}

enum Outcome {
    Ready(Box<Prepared>, Bytes),
    /// It cannot fit without a summary, and nothing has been stored.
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
        let (mut tries, mut was_first) = (0, false);
        let mut prepared = loop {
            let mut position = self.recognise(&history);
            summarised.into_iter().for_each(|conversation| self.rejoin(&mut position, conversation));
            let purpose = purpose(&history, &position);
            crate::budget::check(&self.arrival, Some(position.conversation.id))?;
            if purpose == Purpose::Step && !demands.way_back {
                self.hand_back_if_due(&history, &position)?;
                self.app().background.forget(self.memory(), position.conversation.id);
            }
            if demands.way_back {
                self.step_back(&mut position);
            }
            // Whoever loses the race for a new step sends the winner's decision, even one to change nothing.
            let follows_winner = was_first && !position.is_first && self.app().storage.is_shared();
            was_first |= position.is_first;
            let may_edit = position.is_certain && tries < COMMIT_TRIES && !follows_winner;
            let mut prepared = self.plan(&history, position, purpose, demands, may_edit);
            if prepared.plan.awaits_summary && !demands.has_waited {
                return Ok(Outcome::AwaitsSummary(Box::new(prepared)));
            }
            match if demands.way_back || !may_edit { Stored::Done } else { self.commit(&history, &mut prepared) } {
                Stored::Done => break prepared,
                Stored::Lost => tries += 1,
                Stored::Failed => tries = COMMIT_TRIES,
            }
        };
        let Prepared { position, plan, circumstances, .. } = &prepared;
        if let Some(id) = position.view_id {
            let mended = self.app().spill.mend(id, &position.view, &history, &circumstances.files);
            mended.unwrap_or_else(|cause| self.app().health.report(Part::SpillFolder, cause));
        }
        let body = contain("splicing", || splice(&history, &position.view, &plan.extras, &self.route));
        let accepted = position.state.as_ref().and_then(|state| state.accepted);
        prepared.is_new =
            position.view_id != accepted || Extras { drop_block: false, ..plan.extras.clone() } != Extras::default();
        if !demands.way_back {
            self.announce(&history, &prepared);
        }
        Ok(Outcome::Ready(Box::new(prepared), body.unwrap_or_else(|| self.prompt.body.clone())))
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

    fn step_back(&self, position: &mut Position) {
        position.view_id = position.state.as_ref().and_then(|state| state.accepted);
        position.view = self.memory().view(position.view_id).unwrap_or_default();
    }

    fn plan(
        &self,
        history: &History,
        position: Position,
        purpose: Purpose,
        demands: &Demands,
        may_edit: bool,
    ) -> Prepared {
        let controls = &position.controls;
        let orders = Orders {
            observe: self.app().config.observe || controls.withdrawn || demands.way_back,
            paused: controls.paused,
            no_cut: purpose != Purpose::Step,
            frozen: !may_edit,
            compact: controls.compact,
            pins: controls.pins.clone(),
            restore_all: controls.restore_all,
            overflowed: demands.overflowed,
            thinking_refused: demands.thinking_refused,
        };
        let mut circumstances = self.circumstances(self.arrival.at, orders, position.summary.clone());
        let prior = position.state.as_ref().map(|state| &state.planner);
        let planned =
            contain("the planner", || plan(&self.situation(&circumstances, history), history, &position.view, prior));
        let plan = planned.unwrap_or_else(|| {
            circumstances.orders.frozen = true;
            Plan::unchanged(history, &position.view, &self.route, prior)
        });
        Prepared { position, circumstances, plan, purpose, is_new: false }
    }

    /// Writes the files and stores the edits, in that order, so that nothing is ever named or sent before it is safe.
    pub(super) fn commit(&self, history: &History, prepared: &mut Prepared) -> Stored {
        let (app, memory) = (self.app(), self.memory());
        let Prepared { position, plan, circumstances, purpose, .. } = prepared;
        let is_unstored = position.view_id.is_none() && !position.view.is_empty();
        let is_changed =
            plan.view.is_some() || is_unstored || position.own_view.is_some_and(|own| Some(own) != position.view_id);
        // Replicas must agree on every step, also where one of them decides to change nothing.
        if !(is_changed || app.storage.is_shared() && *purpose == Purpose::Step) {
            return Stored::Done;
        }
        if !plan.files.is_empty()
            && app.health.watch(Part::SpillFolder, block_in_place(|| app.spill.write(&plan.files))).is_none()
        {
            return Stored::Failed;
        }
        let view = plan.view.clone().map_or_else(|| position.view.clone(), Arc::new);
        let revision = (plan.view.is_some() || is_unstored).then(|| revise(position, &view)).flatten();
        let view_id = revision.as_ref().map(|revision| revision.id).or(position.view_id).filter(|_| !view.is_empty());
        let mut files = std::mem::take(&mut plan.files);
        if is_unstored {
            // A fork holds its parent's files too, so that they outlive the parent.
            let inherited = position
                .view
                .files()
                .into_iter()
                .filter_map(|path| Some(File { content: circumstances.files.read(path)?, path: path.clone() }));
            files.extend(inherited);
        }
        let commit = Commit {
            conversation: self.touched(position, *purpose),
            step: self.step(history, position, view_id, &plan.state, self.arrival.at),
            revision,
            files: files.into_iter().map(|file| NamedFile { path: file.path, content: file.content.into() }).collect(),
            expected: position.own_view,
            is_first: position.is_first && app.storage.is_shared(),
        };
        match app.health.watch(Part::Edits, block_in_place(|| memory.tenant()?.commit(&commit))) {
            None => Stored::Failed,
            Some(Some(_winner)) => Stored::Lost,
            Some(None) => {
                view_id.into_iter().for_each(|id| memory.keep_view(id, view.clone()));
                (position.view, position.view_id, position.own_view, plan.view) = (view, view_id, view_id, None);
                position.is_first = false;
                Stored::Done
            }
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

    /// Records a step and its conversation, with whatever else is to be written, without waiting for the store.
    pub(super) fn remember(
        &self,
        history: &History,
        position: &Position,
        purpose: Purpose,
        state: &State,
        more: Vec<Entry>,
        completion: Option<Completion>,
    ) {
        let position = Position { conversation: self.touched(position, purpose), ..position.clone() };
        let mut entries = vec![Entry::Conversation(position.conversation.clone())];
        // Without the store's word on this step, writing it could hide a view that only the store has.
        entries.extend(
            position
                .is_certain
                .then(|| Entry::Step(self.step(history, &position, position.view_id, state, self.arrival.at))),
        );
        entries.extend(more);
        self.keep_in_memory(
            position,
            state,
            self.app().recorder.write_completed(&self.memory().name, entries, completion),
        );
    }

    /// Records a change in a step's state, which is no activity of the conversation.
    pub fn update_step(&self, history: &History, position: &Position, state: &State, at: Seconds) {
        let step = Entry::Step(self.step(history, position, position.view_id, state, at));
        let position = Position { conversation: self.touched(position, Purpose::Step), ..position.clone() };
        self.keep_in_memory(position, state, self.app().recorder.write(&self.memory().name, vec![step]));
    }

    fn keep_in_memory(&self, position: Position, state: &State, ticket: u64) {
        let (state, epoch) = (step_state(&position, state), self.app().storage.epoch());
        let Position { print, conversation, controls, view_id: view, summary, is_certain, .. } = position;
        if is_certain || view.is_some() {
            let ticket = if is_certain { ticket } else { u64::MAX };
            self.memory().remember(Known { print, conversation, controls, view, state, summary, ticket, epoch });
        }
    }

    pub(super) fn touched(&self, position: &Position, purpose: Purpose) -> Conversation {
        let known = &position.conversation;
        let head = if purpose == Purpose::Step { position.print } else { known.head };
        let run = self.arrival.route.run.as_ref().map(|run| run.id.clone()).or(known.run.clone());
        Conversation { head, run, active_at: self.arrival.at, ..known.clone() }
    }

    fn step(&self, history: &History, position: &Position, view: Option<ViewId>, state: &State, at: Seconds) -> Step {
        let (keys, state) = (history.keys(), serde_json::to_string(&step_state(position, state)).unwrap_or_default());
        Step {
            print: position.print,
            loose: keys.loose,
            anchor: keys.anchor,
            conversation: position.conversation.id,
            view,
            at,
            state,
        }
    }

    /// A count of tokens gets the edits in force, and changes nothing.
    pub(super) fn view_to_count(&self) -> (Bytes, Vec<&'static str>) {
        let history = History::new(&self.prompt);
        let view = if history.steps.len() > 1 { self.recognise(&history).view } else { Arc::default() };
        let extras = Extras { include_usage: false, ..Plan::unchanged(&history, &view, &self.route, None).extras };
        (splice(&history, &view, &extras, &self.route), self.betas(&view, &extras))
    }
}

pub(super) enum Stored {
    Done,
    /// Another request has stored other edits for this step, and they win.
    Lost,
    Failed,
}

fn purpose(history: &History, position: &Position) -> Purpose {
    let has_lost_tools = !history.has_tools() && position.state.as_ref().is_some_and(|state| state.planner.had_tools());
    let is_one_off = position.conversation.side && history.steps.len() == 1;
    if has_lost_tools || is_one_off || history.is_harness_compaction() { Purpose::Side } else { Purpose::Step }
}

fn step_state(position: &Position, planner: &State) -> StepState {
    StepState { planner: planner.clone(), accepted: position.state.as_ref().and_then(|state| state.accepted) }
}

/// Only what is new, where the view that it extends is stored.
fn revise(position: &Position, view: &View) -> Option<Revision> {
    let additions = position.view_id.and_then(|_| view.additions_to(&position.view));
    let parent = position.view_id.filter(|_| additions.is_some());
    let edits = serde_json::to_string(additions.as_ref().unwrap_or(view)).ok().filter(|_| !view.is_empty())?;
    Some(Revision { id: ViewId::random(), parent, conversation: position.conversation.id, edits })
}
