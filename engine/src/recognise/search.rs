//! A request that is being recognised, and the questions that all parts of that work ask of it.

use std::cell::OnceCell;

use longhaul_providers::Kind;
use longhaul_store::{Compaction, Conversation, ConversationId};
use longhaul_strategies::{HarnessSummary, History};

use super::position::Position;
use super::project::Project;
use crate::context::TenantContext;
use crate::records::{Snapshot, StepMatch};
use crate::request::Request;

pub(super) struct Search<'a> {
    pub cx: &'a TenantContext,
    pub request: &'a Request,
    pub history: &'a History<'a>,
    /// The fingerprint at each of the history's ends.
    pub fingerprints: Vec<u64>,
    /// The agent's working directory.
    pub folder: Option<String>,
    /// The harness's own summary, if the history opens with one.
    pub summary: Option<HarnessSummary>,
    pub own_session: OnceCell<Option<Snapshot>>,
}

impl Search<'_> {
    /// The newest conversation with the caller's ids.
    pub fn own_session(&self, position: &mut Position) -> Option<&Snapshot> {
        let caller = &self.request.envelope.caller;
        let session = caller.session.as_deref()?;
        let find = || {
            position.ask(|| {
                self.cx
                    .conversations()
                    .of_session(session, caller.agent.as_deref())
            })
        };
        self.own_session.get_or_init(find).as_ref()
    }

    /// From memory alone, and no longer certain, if the store does not answer.
    pub fn deepest(&self, fingerprints: &[u64], position: &mut Position) -> Option<StepMatch> {
        let stored = position.ask(|| self.cx.steps().deepest(fingerprints));
        if position.is_confirmed {
            stored
        } else {
            self.cx.steps().deepest_remembered(fingerprints)
        }
    }

    /// The request follows its conversation's newest step, so there is nothing more to find.
    pub fn simply_follows(&self, known: &StepMatch) -> bool {
        known.snapshot.conversation.head == known.step.fingerprint && self.is_next_to(known)
    }

    pub fn is_next_to(&self, known: &StepMatch) -> bool {
        self.history.ends[known.end].steps + 1 >= self.history.steps.len()
    }

    pub fn is_same_caller(&self, conversation: &Conversation) -> bool {
        let caller = &self.request.envelope.caller;
        caller.session.is_some()
            && caller.session == conversation.session
            && caller.agent == conversation.agent
    }

    pub fn is_other_caller(&self, conversation: &Conversation) -> bool {
        let caller = &self.request.envelope.caller;
        match caller.session.as_ref().zip(conversation.session.as_ref()) {
            Some((ours, its)) => ours != its || caller.agent != conversation.agent,
            None => caller.agent.is_some() && caller.agent != conversation.agent,
        }
    }

    /// The conversation's newest step is in this history.
    pub fn leads_here(&self, conversation: &Conversation) -> bool {
        self.fingerprints
            .iter()
            .rev()
            .any(|fingerprint| *fingerprint == conversation.head)
    }

    /// Whether a history that is like the conversation's up to this end may be taken for it. Opening words prove
    /// nothing, and only a session's own id follows it into another folder.
    pub fn may_go_on(&self, conversation: &Conversation, end: usize) -> bool {
        let its = Project::of(conversation.project.as_deref());
        let ours = Project::of(self.folder.as_deref());
        let session = &self.request.envelope.caller.session;
        let is_same_session = session.is_some() && *session == conversation.session;
        let is_telling = self.history.ends[end].steps > 1 || self.summary.is_some();
        if its == Project::UNKNOWN || ours == Project::UNKNOWN {
            its == ours || is_telling || is_same_session
        } else {
            its == ours || is_telling && (is_same_session || self.may_be_same_folder(conversation))
        }
    }

    /// A prompt does not say where a path ends, so words that come and go on its line look like a part of it.
    fn may_be_same_folder(&self, conversation: &Conversation) -> bool {
        let has_more_words = |one: &str, other: &str| {
            one.strip_prefix(other)
                .is_some_and(|rest| rest.starts_with(' '))
        };
        let folders = conversation.project.as_deref().zip(self.folder.as_deref());
        folders.is_some_and(|(its, ours)| has_more_words(its, ours) || has_more_words(ours, its))
    }

    /// The conversation's compaction that the harness has gone on from with this history's summary.
    pub fn taken_up_in<'s>(&self, snapshot: &'s Snapshot) -> Option<&'s Compaction> {
        let id = self.summary?.id;
        snapshot
            .controls
            .compactions
            .iter()
            .rfind(|compaction| compaction.summary == Some(id))
    }

    /// Gives a new conversation its title and project.
    pub fn name(&self, position: &mut Position) {
        let history = self.history;
        let conversation = &mut position.snapshot.conversation;
        let first = history
            .items
            .iter()
            .find(|item| item.part.kind == Kind::User);
        let source = first.map(|item| item.text()).unwrap_or_default();
        conversation.title = self.cx.without_secrets(history.title(), source.as_bytes());
        conversation.project = self.folder.clone();
    }

    pub fn warn_of_unknown_history(&self, conversation: Option<ConversationId>) {
        let envelope = &self.request.envelope;
        let text = format!(
            "{} sent known call ids in a history that longhaul does not recognise, so earlier edits may not apply",
            envelope.caller.user_agent
        );
        self.cx
            .warn(conversation, "unrecognised_history", text, envelope.at);
    }
}
