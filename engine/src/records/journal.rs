//! The writes that no request waits for, and the reads of money and facts that must see them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use longhaul_providers::{Seconds, Usd};
use longhaul_store::{
    Call, CallId, Conversation, ConversationId, NamedFile, Purpose, Record, Replies, Result, Spend, SummaryAttempt,
    Tenant,
};

use super::Records;
use super::memory::ReadFact;
use super::step::KnownStep;
use crate::host::Event;

const DEEPEST_SUB_AGENT: usize = 32;

/// Slow work that completes a ledger row, such as counting tokens. It finds all earlier rows in the store, if it gets it.
pub type Completion = Box<dyn FnOnce(&mut Call, Option<&Tenant>) + Send>;

/// Each part stays here until the store has it.
#[derive(Default)]
pub(super) struct Journal {
    pub steps: HashMap<u64, Arc<KnownStep>>,
    pub conversations: HashMap<ConversationId, Arc<Conversation>>,
    pub facts: HashMap<String, Arc<str>>,
    pub summaries: Vec<SummaryAttempt>,
    pub files: Vec<(ConversationId, Vec<NamedFile>)>,
    /// Calls and notices that the writer has yet to take.
    pub rows: Vec<(Record, Option<Completion>)>,
    /// Of the calls that are not in the store yet.
    pub replies: Replies,
    pub charges: HashMap<CallId, Charge>,
}

/// What budgets need of a call that is not in the store yet.
#[derive(Clone, Copy)]
pub(super) struct Charge {
    conversation: Option<ConversationId>,
    at: Seconds,
    purpose: Purpose,
    subscription: bool,
    usd: Usd,
}

impl Charge {
    fn counts_as(&self, spend: Spend, records: &Records) -> bool {
        match spend {
            Spend::Conversation(id) => !self.subscription && self.conversation.map(|it| records.payer(it)) == Some(id),
            Spend::Since(since) => !self.subscription && self.at >= since,
            Spend::KeepWarmSince(since) => self.purpose == Purpose::KeepWarm && self.at >= since,
        }
    }
}

impl Records {
    pub(super) fn defer(&self, write: impl FnOnce(&mut Journal)) {
        write(&mut self.journal.lock());
        self.host.notify(Event::Backlog(self.memory.backlog().bytes));
    }

    /// Whether a request's body may wait with its row. If not, little is lost: the next has the same history.
    pub fn has_room_for_a_body(&self, bytes: usize) -> bool {
        self.memory.backlog().bytes + bytes <= self.memory.most_waiting_bytes
    }

    /// Adds a call or a notice.
    pub fn add(&self, record: Record, completion: Option<Completion>) {
        self.memory.waiting_rows.fetch_add(1, Ordering::Relaxed);
        self.memory.waiting_bytes.fetch_add(body_bytes(&record), Ordering::Relaxed);
        self.defer(|journal| {
            if let Record::Call(call, _) = &record {
                let Call { id, conversation, at, purpose, subscription, usd, .. } = **call;
                journal
                    .charges
                    .insert(id, Charge { conversation, at, purpose, subscription, usd: usd.unwrap_or_default() });
            }
            journal.rows.push((record, completion));
        });
    }

    /// It is archived with its call, which must follow.
    pub fn add_reply(&self, call: CallId, text: &str) {
        self.memory.waiting_bytes.fetch_add(text.len(), Ordering::Relaxed);
        self.journal.lock().replies.insert(call, text.into());
    }

    /// Has the store take over files that no commit has.
    pub fn add_files(&self, holder: ConversationId, files: Vec<NamedFile>) {
        self.defer(|journal| journal.files.push((holder, files)));
    }

    pub fn spent(&self, spend: Spend) -> Result<Usd> {
        let waiting = self.journal.lock().charges.clone();
        let counted = waiting.into_iter().filter(|(_, charge)| charge.counts_as(spend, self));
        let (calls, usd): (Vec<CallId>, Vec<Usd>) = counted.map(|(id, charge)| (id, charge.usd)).unzip();
        Ok(self.ask(|tenant| tenant.spent_without(spend, &calls))? + usd.into_iter().sum())
    }

    /// The conversation whose budget covers this one: itself, unless it is a sub-agent or a side call.
    pub fn payer(&self, id: ConversationId) -> ConversationId {
        let standing = |id| self.remembered_standing(id).or_else(|| self.standing(id).ok()?);
        let line = std::iter::successors(Some(id), |id| standing(*id)?.conversation.serves());
        line.take(DEEPEST_SUB_AGENT).last().unwrap_or(id)
    }

    /// Counts a keep-warm call before it is made, if what has been spent `since` leaves room for it under `cap`.
    /// Its row must follow, under the id that this returns.
    pub fn reserve_keep_warm(&self, usd: Usd, at: Seconds, since: Seconds, cap: Usd) -> Result<Option<CallId>> {
        let _alone = self.reserving.lock();
        let id = (self.spent(Spend::KeepWarmSince(since))? + usd <= cap).then(CallId::random);
        let charge = Charge { conversation: None, at, purpose: Purpose::KeepWarm, subscription: true, usd };
        self.journal.lock().charges.extend(id.map(|id| (id, charge)));
        Ok(id)
    }

    /// As the store had it at most `staleness` ago, or as last read while the store is away.
    pub fn fact(&self, key: &str, now: Seconds, staleness: Seconds) -> Result<Option<Arc<str>>> {
        if let Some(value) = self.journal.lock().facts.get(key) {
            return Ok(Some(value.clone()));
        }
        let place = (self.key, key.to_owned());
        let known = self.memory.facts.get(&place);
        if let Some(known) = known.as_ref().filter(|known| (now - known.at).abs() < staleness) {
            return Ok(known.value.clone());
        }
        let value = match self.ask(|tenant| tenant.fact(key)) {
            Ok(value) => value.map(Arc::from),
            Err(error) => known.ok_or(error)?.value,
        };
        self.memory.facts.insert(place, ReadFact { value: value.clone(), at: now });
        Ok(value)
    }

    pub fn set_fact(&self, key: String, value: &impl serde::Serialize, now: Seconds) {
        let value: Arc<str> = serde_json::to_string(value).unwrap_or_default().into();
        self.memory.facts.insert((self.key, key.clone()), ReadFact { value: Some(value.clone()), at: now });
        self.defer(|journal| drop(journal.facts.insert(key, value)));
    }
}

pub(super) fn body_bytes(record: &Record) -> usize {
    if let Record::Call(_, Some(request)) = record { request.body.len() } else { 0 }
}
