//! One way to send a request. After a refusal, a request may have several.

use std::sync::Arc;

use bytes::Bytes;
use longhaul_store::Purpose;
use longhaul_strategies::{Cut, Decision, History, Reason, ReportedOverflow, View};

use super::outcome::Outgoing;
use crate::context::Incoming;
use crate::plan_inputs::PlanInputs;
use crate::rebuild::splice;
use crate::recognise::Position;
use crate::records::Feature;
use crate::request::Request;

#[derive(Clone)]
pub(crate) struct Attempt {
    /// Its view is the one that is stored.
    pub position: Position,
    pub inputs: PlanInputs,
    pub plan: Decision,
    pub purpose: Purpose,
    /// The view that is sent.
    pub view: Arc<View>,
    /// The view cannot be stored, and is sent only because nothing else would get through.
    pub is_emergency: bool,
    /// A body that is sent in place of the view. See [`super::flattened`].
    pub fitted: Option<Bytes>,
}

/// What an attempt gives up, because an earlier one was refused.
#[derive(Clone, Debug, Default)]
pub struct Concessions {
    pub without: Vec<Feature>,
    pub loses_thinking: bool,
    pub overflowed: Option<ReportedOverflow>,
    /// Stands in for the window.
    pub ceiling: Option<u64>,
}

impl Attempt {
    /// The edits in force and nothing more. It asks nothing of the planner.
    pub fn in_force(incoming: Incoming, position: Position) -> Attempt {
        let Incoming {
            cx,
            request,
            history,
        } = incoming;
        Attempt {
            inputs: PlanInputs::of(cx, request, &position, request.envelope.at),
            plan: Decision::unchanged(history, &position.view, &request.route, position.prior()),
            purpose: position.purpose(history),
            view: position.view.clone(),
            position,
            is_emergency: false,
            fitted: None,
        }
    }

    pub fn outgoing(&self, request: &Request, history: &History) -> Outgoing {
        let body = match &self.fitted {
            Some(body) => body.clone(),
            None => splice(history, &self.view, &self.plan.extras, &request.route),
        };
        Outgoing {
            body,
            betas: request.betas(&self.view, &self.plan.extras),
        }
    }

    /// Whether it uses a feature. `start` is the position before any edit for this request.
    pub fn has(&self, feature: Feature, start: &Position) -> bool {
        let extras = &self.plan.extras;
        match feature {
            Feature::Markers => !extras.markers.is_empty() || extras.lengthen_before > 0,
            Feature::IncludeUsage => extras.include_usage,
            Feature::DropBlock => extras.drop_block,
            Feature::Edits => !Arc::ptr_eq(&self.view, &start.view) && self.view != start.view,
        }
    }

    /// Takes on the edits of a refused attempt that it builds on, so that the ledger has them with
    /// the answered call.
    pub fn continue_from(&mut self, refused: &Attempt) {
        let plan = &mut self.plan;
        let earlier = &refused.plan;
        if plan.cut.is_none() || earlier.cut == Some(Cut::Compacted) {
            plan.cut = earlier.cut;
        }
        let is_edit = |reason: &Reason| !matches!(reason, Reason::NoCut(_));
        if earlier.reasons.iter().any(is_edit) {
            let reasons = earlier.reasons.iter().chain(&plan.reasons);
            plan.reasons = reasons.copied().filter(is_edit).collect();
        }
        plan.spilled += earlier.spilled;
    }
}
