//! Finding and keeping conversations, with their controls and summaries.

use std::sync::Arc;

use longhaul_providers::{Endpoint, Prompt, hash};
use longhaul_store::{CallId, Controls, Conversation, ConversationId, Result, SummaryAttempt};
use longhaul_strategies::State;
use longhaul_strategies::steering::Steering;

use super::Records;
use super::memory::ReadStanding;
use super::step::{Known, Standing};
use super::writing::MOST_WAITING;
use crate::health::Part;

impl Records {
    /// `None` if it is unknown, forgotten or expired.
    pub fn standing(&self, id: ConversationId) -> Result<Option<Standing>> {
        let (key, stamp) = ((self.key, id), self.stamp());
        let earlier = self.memory.standings.get(&key);
        if let Some(earlier) = earlier.as_ref().filter(|earlier| stamp.is_some() && earlier.stamp == stamp) {
            return Ok(Some(earlier.standing.clone()));
        }
        let (waiting, waiting_summary) = {
            let journal = self.journal.lock();
            let attempts = journal.summaries.iter().rev().filter(|attempt| attempt.conversation == id);
            (journal.conversations.get(&id).cloned(), attempts.filter_map(|attempt| attempt.summary.clone()).next())
        };
        let stored = self.ask(|tenant| tenant.standing(id))?;
        self.note_generation(stored.generation);
        let is_newer =
            |ours: &Conversation| stored.conversation.as_ref().is_none_or(|it| ours.active_at >= it.active_at);
        let conversation = (waiting.map(Arc::unwrap_or_clone).filter(is_newer).or(stored.conversation))
            // The store that had it has been lost.
            .or_else(|| Some(earlier.as_ref()?.standing.conversation.clone()));
        let Some(conversation) = conversation.filter(|_| !stored.is_erased) else {
            self.memory.standings.remove(&key);
            return Ok(None);
        };
        let json = waiting_summary.or(stored.summary);
        let summary_json = json.as_ref().map(|json| (hash(json), json.len()));
        let summary = match earlier.filter(|earlier| earlier.summary_json == summary_json) {
            Some(earlier) => earlier.standing.summary.clone(),
            None => json.and_then(|json| serde_json::from_str(&json).ok()),
        };
        let steering = stored.steering.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
        let standing = Standing { conversation, controls: stored.controls, steering, summary, own_usd: stored.own_usd };
        self.memory.standings.insert(key, ReadStanding { standing: standing.clone(), stamp, summary_json }.into());
        Ok(Some(standing))
    }

    /// From memory, if the store is known to have nothing newer.
    pub(super) fn unchanged_standing(&self, id: ConversationId) -> Option<Standing> {
        let read = self.memory.standings.get(&(self.key, id))?;
        (read.stamp? == self.stamp()?).then(|| read.standing.clone())
    }

    pub(super) fn remembered_standing(&self, id: ConversationId) -> Option<Standing> {
        self.memory.standings.get(&(self.key, id)).map(|read| read.standing.clone())
    }

    /// The newest conversation with these hints, side conversations apart.
    pub fn of_session(&self, session: &str, agent: Option<&str>) -> Result<Option<Standing>> {
        let is_meant = |it: &&Arc<Conversation>| {
            it.session.as_deref() == Some(session) && it.agent.as_deref() == agent && !it.side
        };
        let waiting: Vec<_> = self.journal.lock().conversations.values().filter(is_meant).cloned().collect();
        let stored = self.ask(|tenant| tenant.conversation_of_session(session, agent))?.map(Arc::new);
        let newest = stored.into_iter().chain(waiting).max_by(|a, b| a.active_at.total_cmp(&b.active_at));
        newest.map_or(Ok(None), |conversation| self.standing(conversation.id))
    }

    /// The conversations that were active last, side conversations apart.
    pub fn recent(&self, count: usize) -> Result<Vec<Standing>> {
        self.write();
        let rows = self.ask(|tenant| tenant.conversations(count))?;
        rows.iter().filter(|row| !row.side).filter_map(|row| self.standing(row.id).transpose()).collect()
    }

    /// The same within one folder, or among those whose folder is unknown.
    pub fn recent_in(&self, folder: Option<&str>, count: usize) -> Result<Vec<Standing>> {
        self.write();
        let ids = self.ask(|tenant| tenant.conversations_in(folder, count))?;
        ids.into_iter().filter_map(|id| self.standing(id).transpose()).collect()
    }

    pub fn head(&self, conversation: &Conversation) -> Result<Option<Known>> {
        self.deepest(&[conversation.head])
    }

    /// The newest answered request up to the step with this state, as the client sent it, if it was archived.
    pub fn last_prompt(&self, endpoint: &Endpoint, state: &State) -> Result<Option<Prompt>> {
        let Some(sent) = &state.sent else { return Ok(None) };
        self.write();
        let body = self.ask(|tenant| tenant.request(CallId(sent.call)))?;
        Ok(body.and_then(|body| Prompt::read(endpoint, body.into(), self).ok()))
    }

    /// Keeps a conversation without waiting for the store, unless a later request has moved it on.
    pub fn keep_conversation(&self, conversation: Conversation) {
        let key = (self.key, conversation.id);
        self.defer(|journal| {
            let unread =
                || ReadStanding { standing: Standing::new(conversation.clone()), stamp: None, summary_json: None };
            let mut read = self.memory.standings.get(&key).map_or_else(unread, Arc::unwrap_or_clone);
            if read.standing.conversation.active_at <= conversation.active_at {
                read.standing.conversation = conversation.clone();
                self.memory.standings.insert(key, read.into());
                if journal.conversations.len() < MOST_WAITING {
                    journal.conversations.insert(conversation.id, conversation.into());
                }
            }
        });
    }

    /// Changes a conversation's controls now.
    pub fn control(&self, id: ConversationId, change: impl FnOnce(&mut Controls)) -> Result<Controls> {
        self.reach(Part::Edits, |tenant| tenant.update_controls(id, change))
    }

    /// Gives a fork its parent's, unless it has its own already.
    pub fn inherit_steering(&self, id: ConversationId, steering: &Steering) -> Result<()> {
        let keep = |own: Option<String>| Ok(own.map_or_else(|| serde_json::to_string(steering), Ok)?);
        self.reach(Part::Edits, |tenant| tenant.update_steering(id, keep))
    }

    pub fn add_summary(&self, attempt: SummaryAttempt) {
        let key = (self.key, attempt.conversation);
        self.defer(|journal| {
            journal.summaries.push(attempt);
            if let Some(read) = self.memory.standings.get(&key) {
                self.memory.standings.insert(key, ReadStanding { stamp: None, ..Arc::unwrap_or_clone(read) }.into());
            }
        });
    }
}
