//! Asks the planner for one try. However it is held back, it may always make the cuts without which a view cannot fit.

use std::sync::Arc;

use bytes::Bytes;
use longhaul_store::Purpose;
use longhaul_strategies::passages::Question;
use longhaul_strategies::{Command, Cut, Decision, History, Hold, Input, Mode, Reason, View, plan};

use super::recovery::Terms;
use super::{Exchange, Outgoing};
use crate::circumstances::Circumstances;
use crate::context::Context;
use crate::rebuild::splice;
use crate::recognise::{Position, Project};
use crate::records::Feature;
use crate::request::Request;

/// One way to send a request.
#[derive(Clone)]
pub(crate) struct Try {
    /// Its view is the one that is stored.
    pub position: Position,
    pub circumstances: Circumstances,
    pub plan: Decision,
    pub purpose: Purpose,
    /// The one that is sent.
    pub view: Arc<View>,
    /// The view cannot be stored, and is sent only because nothing else would get through.
    pub is_makeshift: bool,
    /// A body that stands in for the view.
    pub fitted: Option<Bytes>,
}

impl Try {
    pub fn outgoing(&self, request: &Request, history: &History) -> Outgoing {
        let body =
            self.fitted.clone().unwrap_or_else(|| splice(history, &self.view, &self.plan.extras, &request.route));
        Outgoing { body, betas: request.betas(&self.view, &self.plan.extras) }
    }

    /// Takes on the edits of a refused try that it builds on, so that the ledger has them with the answered call.
    pub fn continue_from(&mut self, refused: &Try) {
        let (plan, earlier) = (&mut self.plan, &refused.plan);
        plan.cut = if earlier.cut == Some(Cut::Compacted) { earlier.cut } else { plan.cut.or(earlier.cut) };
        let is_done = |reason: &Reason| !matches!(reason, Reason::NoCut(_));
        if earlier.reasons.iter().any(is_done) {
            plan.reasons = earlier.reasons.iter().chain(&plan.reasons).copied().filter(is_done).collect();
        }
        plan.spilled += earlier.spilled;
    }
}

/// The edits in force and nothing more. It asks nothing of the planner.
pub(crate) fn in_force(cx: &Context, request: &Request, history: &History, position: Position) -> Try {
    let circumstances = Circumstances::of(cx, request, &position, request.envelope.at);
    let (view, purpose) = (position.view.clone(), position.purpose(history));
    let plan = Decision::unchanged(history, &view, &request.route, position.prior());
    Try { position, circumstances, plan, purpose, view, is_makeshift: false, fitted: None }
}

impl Exchange {
    pub(super) fn plan(&self, history: &History, mut position: Position, terms: &Terms, can_store: bool) -> Try {
        let (request, purpose) = (&*self.request, position.purpose(history));
        let mut circumstances = self.circumstances(&position, purpose, terms, can_store);
        let situation = circumstances.situation(request, history);
        let recalled = (purpose == Purpose::Step).then(|| self.with_past(&mut position, &situation, history)).flatten();
        let (recalled, recalled_files) = recalled.unzip();
        let mut base = recalled.clone().map_or_else(|| position.view.clone(), Arc::new);
        let mut state = position.prior();

        // A view that had to be sent though it could not be stored is built on until the store is back.
        let prints = history.ends.iter().map(|end| position.project.print(history, end));
        let makeshift = if can_store || position.is_observed { None } else { self.cx.records.makeshift(prints) };
        if let Some(makeshift) = &makeshift {
            circumstances.orders.hold = None;
            base = makeshift.view.clone();
            state = Some(&makeshift.state);
        }
        if circumstances.orders.mode == Mode::Free
            && circumstances.orders.hold.is_none()
            && purpose == Purpose::Step
            && circumstances.policy.passages.enabled
            && base.has_left_anything()
            && let Some(question) = Question::in_newest_step(history)
        {
            circumstances.orders.found =
                self.cx.records.search(&position.standing.conversation, &base, &question).into();
        }
        let situation = &circumstances.situation(request, history);
        let mut planned =
            plan(&Input { situation, history, view: &base, state, steering: &position.standing.steering });

        planned.extras.include_usage &= !circumstances.leaves_out(Feature::IncludeUsage);
        planned.files.extend(recalled_files.into_iter().flatten());
        let view = planned.view.take().or(recalled).map_or(base, |view| self.without_secrets(view, &mut planned));
        let is_makeshift = !can_store && !Arc::ptr_eq(&view, &position.view);
        Try { position, circumstances, plan: planned, purpose, view, is_makeshift, fitted: None }
    }

    fn circumstances(&self, position: &Position, purpose: Purpose, terms: &Terms, can_store: bool) -> Circumstances {
        let mut circumstances = Circumstances::of(&self.cx, &self.request, position, self.request.envelope.at);
        let project = Project::of(position.standing.conversation.project.as_deref());
        circumstances.new_folder = project.spill_folder(&self.new_folder);
        circumstances.lower_window(terms.ceiling);
        circumstances.leave_out(terms.without.iter().copied());
        let orders = &mut circumstances.orders;
        orders.overflow = terms.overflowed;
        orders.thinking_refused = terms.loses_thinking;
        if terms.overflowed.is_some() || terms.loses_thinking {
            orders.hold = None;
        } else if !can_store || terms.without.contains(&Feature::Edits) {
            orders.hold = Some(Hold::NoNewEdits);
        }
        if purpose != Purpose::Step && terms.overflowed.is_none() {
            orders.mode = orders.mode.without_cuts();
        }
        // An earlier try of this request has obeyed already.
        if orders.command == Some(Command::Compact)
            && self
                .sent
                .as_ref()
                .is_some_and(|sent| sent.plan.obeys_compact() && Arc::ptr_eq(&sent.view, &position.view))
        {
            orders.command = None;
        }
        circumstances
    }

    /// What the user had us forget stays out of new edits and files, though the harness goes on sending it.
    fn without_secrets(&self, view: View, plan: &mut Decision) -> Arc<View> {
        let Some(secret) = self.cx.records.secrets_in(&self.request.prompt.body) else { return view.into() };
        for file in &mut plan.files {
            secret.remove_from(&file.content).into_iter().for_each(|cleaned| file.content = cleaned);
        }
        let cleaned = serde_json::to_vec(&view).ok().and_then(|json| secret.remove_from_json(&json));
        cleaned.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or(view).into()
    }
}
