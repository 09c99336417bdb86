//! The writes that stay off the request path, a batch at a time.

use std::collections::{BTreeMap, HashMap};

use xxhash_rust::xxh3::xxh3_64;

use crate::archive::Additions;
use crate::ledger::{self, Filing};
use crate::rollups::Rollup;
use crate::sql::{Db, Intent};
use crate::{Call, Conversation, ConversationId, Entry, Notice, Result, Step, Tenant, conversations, steps};

/// The project is part of a key, whose size PostgreSQL limits.
const LONGEST_PROJECT: usize = 500;

/// Entries, ready to be inserted. Every writer locks steps first, then conversations, each in key order.
#[derive(Default)]
struct Batch<'a> {
    /// What the archive knew is true only in this generation.
    generation: u64,
    steps: Vec<&'a Step>,
    conversations: BTreeMap<ConversationId, Conversation>,
    archive: Additions,
    /// With the root piece of each one's request.
    calls: Vec<(&'a Call, Option<u64>)>,
    notices: Vec<&'a Notice>,
}

impl Tenant {
    /// Writes all entries or none.
    pub fn write(&self, entries: &[Entry]) -> Result<()> {
        let batch = self.read(|db| Batch::prepare(db, self, entries))?;
        self.transaction(Intent::Background, |db| {
            // Something has been removed meanwhile. Nothing can be during this transaction.
            let is_stale = self.generation(db)? != batch.generation;
            if is_stale { Batch::prepare(db, self, entries)? } else { batch }.store(db, self.name())
        })?;
        self.read(|db| self.database.backend.maintain(db))
    }
}

impl<'a> Batch<'a> {
    fn prepare(db: &mut Db, tenant: &Tenant, entries: &'a [Entry]) -> Result<Batch<'a>> {
        let mut batch = Batch { generation: tenant.generation(db)?, ..Batch::default() };
        for entry in entries {
            match entry {
                Entry::Conversation(conversation) => batch.add_conversation(conversation),
                Entry::Step(step) => batch.steps.push(step),
                Entry::Call(call, request) => {
                    let archived = call.conversation.zip(request.as_ref());
                    let root = archived.map(|(holder, request)| batch.archive.add(db, tenant, holder, request));
                    batch.calls.push((call, root.transpose()?));
                }
                Entry::Notice(notice) => batch.notices.push(notice),
            }
        }
        batch.steps.sort_by_key(|step| step.print);
        Ok(batch)
    }

    fn add_conversation(&mut self, conversation: &Conversation) {
        let earlier = self.conversations.get(&conversation.id);
        if earlier.is_none_or(|earlier| earlier.active_at <= conversation.active_at) {
            let started_at = earlier.unwrap_or(conversation).started_at;
            self.conversations.insert(conversation.id, Conversation { started_at, ..conversation.clone() });
        }
    }

    fn store(&self, db: &mut Db, tenant: &str) -> Result<()> {
        for step in &self.steps {
            steps::put(db, tenant, step, step.view, false)?;
        }
        for conversation in self.conversations.values() {
            conversations::put(db, tenant, conversation)?;
        }
        self.archive.store(db, tenant)?;
        let projects = self.projects(db, tenant)?;
        let mut rollup = Rollup::default();
        for &(call, request) in &self.calls {
            let project = call.conversation.and_then(|id| projects.get(&id)).map_or("", String::as_str);
            let project = &project[..project.floor_char_boundary(LONGEST_PROJECT)];
            ledger::add(db, tenant, call, &Filing { project, request, serial: ledger::next_serial() }, &mut rollup)?;
        }
        rollup.store(db, tenant)?;
        self.notices.iter().try_for_each(|notice| add_notice(db, tenant, notice))
    }

    fn projects(&self, db: &mut Db, tenant: &str) -> Result<HashMap<ConversationId, String>> {
        let ids: Vec<u64> = self.calls.iter().filter_map(|(call, _)| Some(call.conversation?.0)).collect();
        let select = "SELECT id, project FROM conversations WHERE tenant = ?1 AND id IN (SELECT value FROM list(?2))";
        Ok(db.rows(select, params![tenant, ids], |row| Ok((row.take()?, row.or_default()?)))?.into_iter().collect())
    }
}

fn add_notice(db: &mut Db, tenant: &str, Notice { conversation, at, kind, text }: &Notice) -> Result<()> {
    let id = xxh3_64(&serde_json::to_vec(&(conversation, at, kind, text))?);
    let insert = "INSERT INTO notices (tenant, id, conversation, at, kind, text) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                  ON CONFLICT DO NOTHING";
    db.execute(insert, params![tenant, id, conversation, at, kind, text]).map(drop)
}
