//! A conversation's memory, for another session: one that `longhaul run --from` starts, or one that reads a hand-over.

use std::path::Path;

use longhaul_providers::Prompt;
use longhaul_store::{ConversationId, Result, Tenant};
use longhaul_strategies::summary::Summary;
use longhaul_strategies::{
    EndedHistory, History, PlanContext, SpillFile, SpillFiles, State, View, ViewLimits, carry_on,
    move_past_to, prepend_past, recall,
};

use crate::rebuild::load_view;
use crate::records::StepState;
use crate::stretches::Stretch;

pub struct Carried {
    /// It has nothing but the past.
    pub view: View,
    /// All that it names, in the situation's new folder.
    pub files: Vec<SpillFile>,
    /// The number of the newest request's step 0.
    pub first_number: usize,
}

/// What a conversation has to pass on.
pub struct CarryOver<'a> {
    pub conversation: ConversationId,
    pub stretches: &'a [Stretch],
    /// The first step of the newest request that the next session is shown in some other way.
    pub shown_from: Option<usize>,
    /// Those of the next session.
    pub limits: Option<ViewLimits>,
}

impl CarryOver<'_> {
    /// `None` if its newest request is not stored.
    pub fn carry(&self, tenant: &Tenant, context: &PlanContext) -> Result<Option<Carried>> {
        let snapshot = tenant.conversation_state(self.conversation)?;
        let summary: Option<Summary> = snapshot
            .summary
            .as_deref()
            .map(serde_json::from_str)
            .transpose()?;
        let steering = snapshot
            .steering
            .as_deref()
            .map(serde_json::from_str)
            .transpose()?
            .unwrap_or_default();
        let mut store = Pending {
            store: context.files,
            files: Vec::new(),
        };
        let mut current: Option<LastRequest> = None;
        for stretch in self.needed(tenant)? {
            let Some(mut next) = LastRequest::of(tenant, stretch)? else {
                return Ok(None);
            };
            if let Some(ended) = current {
                let context = PlanContext {
                    files: &store,
                    summary: None,
                    ..*context
                };
                let history = History::new(&next.prompt);
                let (past, files) =
                    recall(&context, ended.with(&History::new(&ended.prompt)), &history);
                // Its checkpoint has numbered the steps without this past.
                next.view.checkpoint = None;
                next.view = prepend_past(&next.view, &past, &context, &history);
                store.files.extend(files);
                store.keep_named(&past);
            }
            current = Some(next);
        }
        let Some(ended) = current else {
            return Ok(None);
        };
        let history = History::new(&ended.prompt);
        let end = self.shown_from.unwrap_or(history.steps.len());
        let last = PlanContext {
            files: &store,
            summary: summary.as_ref(),
            ..*context
        };
        let (mut view, files) = carry_on(&last, ended.with(&history), end, self.limits, &steering);
        if let Some(link) = self.stretches.last().and_then(|stretch| stretch.last.link) {
            view.end_past_at(link.step);
        }
        store.files.extend(files);
        let files = move_past_to(&mut view, context.new_folder, &store);
        Ok(Some(Carried {
            view,
            files,
            first_number: ended.view.first_number(),
        }))
    }

    /// A view mostly holds all that came before it. One that was imported, observed or released does not.
    fn needed(&self, tenant: &Tenant) -> Result<&[Stretch]> {
        let certain = &self.stretches[self
            .stretches
            .iter()
            .rposition(|stretch| stretch.is_in_doubt)
            .unwrap_or(0)..];
        for (at, stretch) in certain.iter().enumerate().skip(1) {
            let view = stretch
                .last
                .view
                .map(|id| load_view(tenant, id))
                .transpose()?;
            if !view.is_some_and(|view| view.has_past()) {
                return Ok(&certain[at - 1..]);
            }
        }
        Ok(&certain[certain.len().saturating_sub(1)..])
    }
}

/// A stretch's last request, with its reply.
struct LastRequest {
    prompt: Prompt,
    view: View,
    state: State,
}

impl LastRequest {
    fn of(tenant: &Tenant, stretch: &Stretch) -> Result<Option<LastRequest>> {
        let Stretch { last, reply, .. } = stretch;
        let Some(original) = stretch.prompt(tenant)? else {
            return Ok(None);
        };
        let view = last
            .view
            .map(|id| load_view(tenant, id))
            .transpose()?
            .unwrap_or_default();
        let prompt = reply
            .as_ref()
            .and_then(|reply| original.followed_by(reply))
            .unwrap_or(original);
        let step = tenant
            .steps(&Vec::from_iter(last.link.map(|link| link.step)))?
            .pop();
        let state = step
            .and_then(|step| serde_json::from_str::<StepState>(&step.state).ok())
            .unwrap_or_default();
        Ok(Some(LastRequest {
            prompt,
            view,
            state: state.planner,
        }))
    }

    fn with<'a>(&'a self, history: &'a History<'a>) -> EndedHistory<'a> {
        EndedHistory {
            history,
            view: &self.view,
            state: &self.state,
        }
    }
}

/// The stored files, and those that have yet to be stored.
struct Pending<'a> {
    store: &'a dyn SpillFiles,
    files: Vec<SpillFile>,
}

impl Pending<'_> {
    fn keep_named(&mut self, view: &View) {
        let named = view.files();
        self.files.retain(|file| named.contains(&file.path));
    }
}

impl SpillFiles for Pending<'_> {
    fn root(&self) -> &Path {
        self.store.root()
    }

    fn name(&self, content: &[u8]) -> String {
        self.store.name(content)
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let pending = self.files.iter().rfind(|file| file.path == path);
        pending
            .map(|file| file.content.clone())
            .or_else(|| self.store.read(path))
    }
}
