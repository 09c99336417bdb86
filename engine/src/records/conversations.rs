//! Finding and keeping conversations, with their controls and summaries.

use std::sync::Arc;

use longhaul_providers::{Endpoint, Prompt, hash};
use longhaul_store::{CallId, Controls, Conversation, ConversationId, Result, SummaryAttempt};
use longhaul_strategies::State;
use longhaul_strategies::steering::Steering;

use super::caches::CachedSnapshot;
use super::flush::flush;
use super::journal::MOST_WAITING;
use super::step::Snapshot;
use super::tenant::Records;
use crate::health::Part;

pub struct Conversations<'a>(pub &'a Records);

impl Conversations<'_> {
    /// `None` if it is unknown, forgotten or expired.
    pub fn snapshot(&self, id: ConversationId) -> Result<Option<Snapshot>> {
        let key = (self.0.key, id);
        let stamp = self.0.stamp();
        let earlier = self.0.caches.snapshots.get(&key);
        if let Some(earlier) = earlier
            .as_ref()
            .filter(|earlier| stamp.is_some() && earlier.stamp == stamp)
        {
            return Ok(Some(earlier.snapshot.clone()));
        }
        let journal = self.0.journal.lock();
        let waiting = journal.conversations.get(&id).cloned();
        let mut attempts = journal
            .summaries
            .iter()
            .rev()
            .filter(|attempt| attempt.conversation == id);
        let waiting_summary = attempts.find_map(|attempt| attempt.summary.clone());
        drop(journal);
        let stored = self.0.ask(|tenant| tenant.conversation_state(id))?;
        self.0.note_generation(stored.generation);
        let is_newer = |ours: &Conversation| {
            stored
                .conversation
                .as_ref()
                .is_none_or(|it| ours.active_at >= it.active_at)
        };
        let conversation = (waiting
            .map(Arc::unwrap_or_clone)
            .filter(is_newer)
            .or(stored.conversation))
        // The store that had it has been lost.
        .or_else(|| Some(earlier.as_ref()?.snapshot.conversation.clone()));
        let conversation = if stored.is_erased { None } else { conversation };
        let Some(conversation) = conversation else {
            self.0.caches.snapshots.invalidate(&key);
            return Ok(None);
        };
        let json = waiting_summary.or(stored.summary);
        let summary_json = json.as_ref().map(|json| (hash(json), json.len()));
        let summary = match earlier.filter(|earlier| earlier.summary_json == summary_json) {
            Some(earlier) => earlier.snapshot.summary.clone(),
            None => json.and_then(|json| serde_json::from_str(&json).ok()),
        };
        let steering = stored
            .steering
            .and_then(|json| serde_json::from_str(&json).ok())
            .unwrap_or_default();
        let snapshot = Snapshot {
            conversation,
            controls: stored.controls,
            steering,
            summary,
            own_usd: stored.own_usd,
        };
        self.0.caches.snapshots.insert(
            key,
            CachedSnapshot {
                snapshot: snapshot.clone(),
                stamp,
                summary_json,
            }
            .into(),
        );
        Ok(Some(snapshot))
    }

    /// From memory, if the store is known to have nothing newer.
    pub(super) fn unchanged(&self, id: ConversationId) -> Option<Snapshot> {
        let read = self.0.caches.snapshots.get(&(self.0.key, id))?;
        (read.stamp? == self.0.stamp()?).then(|| read.snapshot.clone())
    }

    pub(super) fn cached(&self, id: ConversationId) -> Option<Snapshot> {
        self.0
            .caches
            .snapshots
            .get(&(self.0.key, id))
            .map(|read| read.snapshot.clone())
    }

    /// The newest conversation with these hints, side conversations apart.
    pub fn of_session(&self, session: &str, agent: Option<&str>) -> Result<Option<Snapshot>> {
        let is_meant = |it: &&Arc<Conversation>| {
            it.session.as_deref() == Some(session) && it.agent.as_deref() == agent && !it.side
        };
        let waiting: Vec<_> = self
            .0
            .journal
            .lock()
            .conversations
            .values()
            .filter(is_meant)
            .cloned()
            .collect();
        let stored = self
            .0
            .ask(|tenant| tenant.conversation_of_session(session, agent))?
            .map(Arc::new);
        let newest = stored
            .into_iter()
            .chain(waiting)
            .max_by(|a, b| a.active_at.total_cmp(&b.active_at));
        newest.map_or(Ok(None), |conversation| self.snapshot(conversation.id))
    }

    /// The conversations that were active last, side conversations apart.
    pub fn recent(&self, count: usize) -> Result<Vec<Snapshot>> {
        flush(self.0);
        let rows = self.0.ask(|tenant| tenant.conversations(count))?;
        rows.iter()
            .filter(|row| !row.side)
            .filter_map(|row| self.snapshot(row.id).transpose())
            .collect()
    }

    /// The same within one folder, or among those whose folder is unknown.
    pub fn recent_in(&self, folder: Option<&str>, count: usize) -> Result<Vec<Snapshot>> {
        flush(self.0);
        let ids = self
            .0
            .ask(|tenant| tenant.conversations_in(folder, count))?;
        ids.into_iter()
            .filter_map(|id| self.snapshot(id).transpose())
            .collect()
    }

    /// The newest answered request up to the step with this state, as the client sent it, if it was archived.
    pub fn last_prompt(&self, endpoint: &Endpoint, state: &State) -> Result<Option<Prompt>> {
        let Some(sent) = &state.sent else {
            return Ok(None);
        };
        flush(self.0);
        let body = self.0.ask(|tenant| tenant.request(CallId(sent.call)))?;
        Ok(body.and_then(|body| Prompt::read(endpoint, body.into(), self.0).ok()))
    }

    /// Keeps a conversation without waiting for the store, unless a later request has moved it on.
    pub fn keep(&self, conversation: Conversation) {
        let key = (self.0.key, conversation.id);
        self.0.defer(|journal| {
            let unread = || CachedSnapshot {
                snapshot: Snapshot::new(conversation.clone()),
                stamp: None,
                summary_json: None,
            };
            let mut read = self
                .0
                .caches
                .snapshots
                .get(&key)
                .map_or_else(unread, Arc::unwrap_or_clone);
            if read.snapshot.conversation.active_at <= conversation.active_at {
                read.snapshot.conversation = conversation.clone();
                self.0.caches.snapshots.insert(key, read.into());
                if journal.conversations.len() < MOST_WAITING {
                    journal
                        .conversations
                        .insert(conversation.id, conversation.into());
                }
            }
        });
    }

    /// Changes a conversation's controls now.
    pub fn update_controls(
        &self,
        id: ConversationId,
        change: impl FnOnce(&mut Controls),
    ) -> Result<Controls> {
        self.0
            .reach(Part::Edits, |tenant| tenant.update_controls(id, change))
    }

    /// Gives a fork its parent's, unless it has its own already.
    pub fn inherit_steering(&self, id: ConversationId, steering: &Steering) -> Result<()> {
        let keep =
            |own: Option<String>| Ok(own.map_or_else(|| serde_json::to_string(steering), Ok)?);
        self.0
            .reach(Part::Edits, |tenant| tenant.update_steering(id, keep))
    }

    pub fn add_summary(&self, attempt: SummaryAttempt) {
        let key = (self.0.key, attempt.conversation);
        self.0.defer(|journal| {
            journal.summaries.push(attempt);
            if let Some(read) = self.0.caches.snapshots.get(&key) {
                self.0.caches.snapshots.insert(
                    key,
                    CachedSnapshot {
                        stamp: None,
                        ..Arc::unwrap_or_clone(read)
                    }
                    .into(),
                );
            }
        });
    }
}
