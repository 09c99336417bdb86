//! The writes that no request waits for.

use std::collections::HashMap;
use std::sync::Arc;

use longhaul_providers::{Seconds, Usd};
use longhaul_store::{
    Call, CallId, Conversation, ConversationId, NamedFile, Purpose, Record, SummaryAttempt, Tenant,
};

use super::step::KnownStep;

/// While the store is away, the oldest rows go once this many wait.
pub(super) const MOST_WAITING: usize = 100_000;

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
    pub charges: HashMap<CallId, Charge>,
}

/// What budgets need of a call that is not in the store yet.
#[derive(Clone, Copy)]
pub(super) struct Charge {
    pub conversation: Option<ConversationId>,
    pub at: Seconds,
    pub purpose: Purpose,
    pub subscription: bool,
    pub usd: Usd,
}

impl Charge {
    pub fn of(
        &Call {
            conversation,
            at,
            purpose,
            subscription,
            usd,
            ..
        }: &Call,
    ) -> Charge {
        Charge {
            conversation,
            at,
            purpose,
            subscription,
            usd: usd.unwrap_or_default(),
        }
    }
}

pub(super) fn body_bytes(record: &Record) -> usize {
    let Record::Call(_, Some(request)) = record else {
        return 0;
    };
    request.body.len() + request.reply.as_deref().map_or(0, str::len)
}
