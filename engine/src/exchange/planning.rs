//! Asks the planner for one attempt. However it is held back, it may always make the cuts without
//! which a view cannot fit.

use std::sync::Arc;

use longhaul_store::Purpose;
use longhaul_strategies::passages::SearchQuery;
use longhaul_strategies::{
    Cut, Decision, Hold, Mode, PlanRequest, Reason, UserCommand, View, plan,
};

use super::attempt::{Attempt, Concessions};
use super::commit::Positions;
use super::flattened::fit_flattened;
use super::past::with_past;
use super::recovery::{Base, Proposal};
use crate::context::Incoming;
use crate::plan_inputs::PlanInputs;
use crate::recognise::{Position, Project};
use crate::records::{Feature, search_past};

pub(super) struct Planning<'a> {
    pub incoming: Incoming<'a>,
    pub positions: &'a Positions,
    /// The attempt that was refused, if this is not the first.
    pub previous: Option<&'a Attempt>,
    /// The name of the spill folder, for a view that has none yet.
    pub new_folder: &'a str,
    pub can_store: bool,
}

impl Planning<'_> {
    pub fn attempt(
        &self,
        Proposal {
            base, concessions, ..
        }: &Proposal,
    ) -> Attempt {
        let current = &self.positions.current;
        let position = match base {
            Base::Current => current.clone(),
            Base::Start => self.positions.back_at_start(),
            Base::Unedited => Position {
                view: Arc::default(),
                view_id: None,
                ..self.positions.back_at_start()
            },
        };
        let mut attempt = self.plan_from(position, concessions);
        if *base == Base::Unedited {
            attempt.plan.state.note_cut(Cut::Restored);
            attempt.plan.cut = Some(Cut::Restored);
            attempt.plan.reasons = vec![Reason::Unedited];
        }
        attempt.is_emergency |=
            !self.can_store && *base != Base::Current && attempt.view != current.view;
        if attempt.purpose == Purpose::Side
            && concessions.overflowed.is_some()
            && !attempt.position.is_observed
            && let Some(window) = attempt.inputs.model.window
        {
            attempt.fitted = fit_flattened(self.incoming, window);
        }
        attempt
    }

    fn plan_from(&self, mut position: Position, concessions: &Concessions) -> Attempt {
        let Incoming {
            cx,
            request,
            history,
        } = self.incoming;
        let purpose = position.purpose(history);
        let mut inputs = self.inputs(&position, purpose, concessions);
        let mut recalled = None;
        if purpose == Purpose::Step {
            recalled = with_past(
                self.incoming,
                &mut position,
                &inputs.context(request, history),
            );
        }
        let (recalled_view, recalled_files) = recalled.unzip();
        let mut base = recalled_view
            .clone()
            .map_or_else(|| position.view.clone(), Arc::new);
        let mut state = position.prior();

        // A view that had to be sent though it could not be stored is built on until the store is back.
        let emergency = if self.can_store || position.is_observed {
            None
        } else {
            cx.records
                .emergency_view(&position.project.fingerprints(history))
        };
        if let Some(emergency) = &emergency {
            inputs.orders.hold = None;
            base = emergency.view.clone();
            state = Some(&emergency.state);
        }
        if inputs.orders.mode == Mode::Free
            && inputs.orders.hold.is_none()
            && purpose == Purpose::Step
            && inputs.policy.passages.enabled
            && base.has_left_anything()
            && let Some(question) = SearchQuery::in_newest_step(history)
        {
            inputs.orders.found = search_past(
                &cx.records,
                &position.snapshot.conversation,
                &base,
                &question,
            )
            .into();
        }
        let context = &inputs.context(request, history);
        let steering = &position.snapshot.steering;
        let mut decision = plan(&PlanRequest {
            context,
            history,
            view: &base,
            state,
            steering,
        });

        decision.extras.include_usage &= !inputs.leaves_out(Feature::IncludeUsage);
        decision.files.extend(recalled_files.into_iter().flatten());
        let view = match decision.view.take().or(recalled_view) {
            Some(view) => self.without_secrets(view, &mut decision),
            None => base,
        };
        let is_emergency = !self.can_store && !Arc::ptr_eq(&view, &position.view);
        Attempt {
            position,
            inputs,
            plan: decision,
            purpose,
            view,
            is_emergency,
            fitted: None,
        }
    }

    fn inputs(
        &self,
        position: &Position,
        purpose: Purpose,
        concessions: &Concessions,
    ) -> PlanInputs {
        let Incoming { cx, request, .. } = self.incoming;
        let mut inputs = PlanInputs::of(cx, request, position, request.envelope.at);
        let project = Project::of(position.snapshot.conversation.project.as_deref());
        inputs.new_folder = project.spill_folder(self.new_folder);
        inputs.lower_window(concessions.ceiling);
        inputs.leave_out(concessions.without.iter().copied());
        let orders = &mut inputs.orders;
        orders.overflow = concessions.overflowed;
        orders.thinking_refused = concessions.loses_thinking;
        if concessions.overflowed.is_some() || concessions.loses_thinking {
            orders.hold = None;
        } else if !self.can_store || concessions.without.contains(&Feature::Edits) {
            orders.hold = Some(Hold::NoNewEdits);
        }
        if purpose != Purpose::Step && concessions.overflowed.is_none() {
            orders.mode = orders.mode.without_cuts();
        }
        let has_compacted =
            |sent: &Attempt| sent.plan.obeys_compact() && Arc::ptr_eq(&sent.view, &position.view);
        if orders.command == Some(UserCommand::Compact) && self.previous.is_some_and(has_compacted)
        {
            orders.command = None;
        }
        inputs
    }

    /// What the user had us forget stays out of new edits and files, though the harness goes on
    /// sending it.
    fn without_secrets(&self, view: View, decision: &mut Decision) -> Arc<View> {
        let Incoming { cx, request, .. } = self.incoming;
        let Some(secret) = cx.records.secrets_in(&request.prompt.body) else {
            return view.into();
        };
        for file in &mut decision.files {
            if let Some(cleaned) = secret.remove_from(&file.content) {
                file.content = cleaned;
            }
        }
        let cleaned = serde_json::to_vec(&view)
            .ok()
            .and_then(|json| secret.remove_from_json(&json));
        cleaned
            .and_then(|json| serde_json::from_slice(&json).ok())
            .unwrap_or(view)
            .into()
    }
}
