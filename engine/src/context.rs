//! What the engine's parts share while they work for one tenant.

use std::collections::HashSet;
use std::sync::Arc;

use longhaul_config::{Budget, QuotaWeights};
use longhaul_providers::Seconds;
use longhaul_store::{ConversationId, Notice, Record};
use longhaul_strategies::History;
use parking_lot::Mutex;

use crate::health::Health;
use crate::host::Host;
use crate::records::{Conversations, Facts, Records, Spending, Steps, flush};
use crate::request::Request;

#[derive(Clone)]
pub struct Settings {
    /// This machine's name in the ledger.
    pub machine: String,
    pub budget: Budget,
    /// What tokens weigh on a subscription, for the planner.
    pub quota: QuotaWeights,
    /// Of new conversations: those that are only observed.
    pub holdout_share: f64,
    /// The most bytes of requests that wait to be archived. Zero archives none.
    pub waiting_bytes: usize,
    /// The most bytes of requests that are held for calls of our own. Past an eighth of it, bodies are left to the archive.
    pub held_bytes: usize,
}

pub struct TenantContext {
    pub settings: Settings,
    pub host: Arc<dyn Host>,
    pub health: Arc<Health>,
    pub records: Records,
    /// The conversations for which this process is writing a summary.
    pub summarising: Mutex<HashSet<ConversationId>>,
}

/// A client's request while the engine works on it.
#[derive(Clone, Copy)]
pub struct Incoming<'a> {
    pub cx: &'a TenantContext,
    pub request: &'a Request,
    pub history: &'a History<'a>,
}

impl TenantContext {
    pub fn conversations(&self) -> Conversations<'_> {
        Conversations(&self.records)
    }

    pub fn steps(&self) -> Steps<'_> {
        Steps(&self.records)
    }

    pub fn facts(&self) -> Facts<'_> {
        Facts(&self.records)
    }

    pub fn spending(&self) -> Spending<'_> {
        Spending(&self.records)
    }

    /// Brings all that waits in the journal into the store.
    pub fn flush(&self) {
        flush(&self.records);
    }

    /// Tells the user, in the log and the store. The same words about the same conversation are told once.
    /// Returns whether they were told now.
    pub fn warn(
        &self,
        conversation: Option<ConversationId>,
        kind: &str,
        text: String,
        at: Seconds,
    ) -> bool {
        let is_new = self.records.is_first_warning(conversation, &text);
        if is_new {
            let subject = conversation
                .map(|id| format!("conversation {id}: "))
                .unwrap_or_default();
            tracing::warn!("{subject}{text}");
            self.records.add(
                Record::Notice(Notice {
                    conversation,
                    at,
                    kind: kind.to_owned(),
                    text,
                }),
                None,
            );
        }
        is_new
    }

    /// `text`, which was taken from `source`, without the secrets that the user had us forget.
    pub fn without_secrets(&self, text: String, source: &[u8]) -> String {
        let cleaned = self
            .records
            .secrets_in(source)
            .and_then(|secret| secret.remove_from(text.as_bytes()));
        cleaned.map_or(text, |bytes| String::from_utf8_lossy(&bytes).into_owned())
    }
}
