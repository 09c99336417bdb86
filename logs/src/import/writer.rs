//! Follows a log's branches, and writes its histories and calls a batch at a time.

use longhaul_harnesses::logs::BranchStatus;
use longhaul_providers::compose::{history_key, text_message};
use longhaul_providers::{Api, Role};
use longhaul_store::{
    Call, Conversation, ConversationId, Excerpt, Link, LoggedHistory, Record, Result, Tenant,
};

use super::buffer::Message;

/// A write of this size keeps a running proxy waiting only briefly.
const BATCH_BYTES: usize = 1 << 20;
const BATCH_CALLS: usize = 200;

pub struct Writer {
    api: Api,
    /// It is written with the first batch.
    conversation: Option<Conversation>,
    excerpt: Excerpt,
    calls: Vec<Record>,
    branch: Branch,
    /// The kept branch, while an abandoned one is followed.
    kept_branch: Option<Branch>,
}

#[derive(Clone, Default)]
struct Branch {
    history: LoggedHistory,
    /// The key of its newest step.
    step: Option<u64>,
}

impl Writer {
    pub fn new(id: ConversationId, api: Api, conversation: Option<Conversation>) -> Writer {
        let excerpt = Excerpt::new(id, history_key(api));
        Writer {
            api,
            conversation,
            excerpt,
            calls: Vec::new(),
            branch: Branch::default(),
            kept_branch: None,
        }
    }

    /// Goes to the branch on which the next entry stands.
    pub fn switch_branch(&mut self, standing: BranchStatus) {
        if standing == BranchStatus::Abandoned {
            self.kept_branch.get_or_insert_with(|| self.branch.clone());
        } else if let Some(kept) = self.kept_branch.take() {
            self.branch = kept;
        }
        if standing == BranchStatus::Summary {
            self.branch.history = LoggedHistory::default();
        }
    }

    pub fn add(&mut self, message: Message) {
        self.excerpt
            .add_message(&mut self.branch.history, message.json);
    }

    /// Makes this step the newest of its branch.
    pub fn link(&mut self, step: u64) -> Link {
        Link {
            step,
            parent: self.branch.step.replace(step),
        }
    }

    /// If the call comes with its reply, the history so far is stored as its request.
    pub fn add_call(&mut self, call: Call, reply: Option<&Message>) {
        if let Some(reply) = reply {
            self.excerpt.add_request(call.id, &self.branch.history);
            if !reply.said.trim().is_empty() {
                let message = text_message(self.api, Role::Assistant, &reply.said);
                self.excerpt.add_reply(call.id, message.to_string().into());
            }
        }
        self.calls.push(Record::Call(call.into(), None));
    }

    pub fn write_if_full(&mut self, tenant: &Tenant) -> Result<()> {
        if self.excerpt.bytes() < BATCH_BYTES && self.calls.len() < BATCH_CALLS {
            Ok(())
        } else {
            self.write(tenant)
        }
    }

    pub fn write(&mut self, tenant: &Tenant) -> Result<()> {
        let mut records = Vec::from_iter(self.conversation.take().map(Record::Conversation));
        records.push(Record::Excerpt(self.excerpt.take()));
        records.append(&mut self.calls);
        tenant.write(&records)
    }
}
