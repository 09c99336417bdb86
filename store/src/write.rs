//! The writes that stay off the request path, a batch at a time.

use std::collections::{BTreeMap, HashMap};

use longhaul_providers::{Role, compose};
use xxhash_rust::xxh3::xxh3_64;

use crate::archive::Additions;
use crate::ids::next_serial;
use crate::ledger::{self, StoreColumns};
use crate::sql::{Db, Dialect, Intent, Row};
use crate::{
    Call, Conversation, ConversationId, Forgotten, Notice, Record, Result, Step, Tenant,
    conversations, steps,
};

/// The project is part of a key, whose size PostgreSQL limits.
const LONGEST_PROJECT: usize = 500;

/// Records, ready to be inserted. Every writer locks steps first, then conversations, each in key order.
struct Batch<'a> {
    steps: Vec<&'a Step>,
    conversations: BTreeMap<ConversationId, Conversation>,
    archive: Additions<'a>,
    /// With the root piece of each one's request.
    calls: Vec<(&'a Call, Option<u64>)>,
    notices: Vec<&'a Notice>,
}

impl Tenant {
    /// Writes all records or none. What has been forgotten is left out of them.
    pub fn write(&self, records: &[Record]) -> Result<()> {
        // The transaction checks that this is current. On SQLite, preparing again in there would block all other writers.
        let forgotten = if self.shared {
            self.last_forgotten()
        } else {
            self.read(|db| self.forgotten_in(db))
        }?;
        let kept = forgotten.filter_records(records);
        let batch = self.read(|db| Batch::prepare(db, self, &kept, &forgotten))?;
        self.transaction(Intent::Background, |db| {
            let newest = self.forgotten_in(db)?;
            if newest.generation == forgotten.generation {
                return batch.store(db, self, &forgotten);
            }
            // Something has been removed meanwhile. Nothing can be during this transaction.
            Batch::prepare(db, self, &newest.filter_records(records), &newest)?
                .store(db, self, &newest)
        })?;
        batch.archive.note_stored();
        self.read(|db| self.database.backend.maintain(db))
    }
}

impl<'a> Batch<'a> {
    fn prepare(
        db: &mut Db,
        tenant: &'a Tenant,
        records: &'a [Record],
        forgotten: &'a Forgotten,
    ) -> Result<Batch<'a>> {
        let archive = Additions::new(tenant, forgotten);
        let mut batch = Batch {
            steps: Vec::new(),
            conversations: BTreeMap::new(),
            archive,
            calls: Vec::new(),
            notices: Vec::new(),
        };
        let mut roots = HashMap::new();
        for record in records {
            match record {
                Record::Conversation(conversation) => batch.add_conversation(conversation),
                Record::Step(step) => batch.steps.push(step),
                Record::Call(call, request) => {
                    let mut root = roots.remove(&call.id);
                    if let Some(conversation) = call.conversation
                        && let Some(request) = request
                    {
                        root = Some(batch.archive.add(db, conversation, request)?);
                        if let Some(text) = &request.reply {
                            let message =
                                compose::text_message(call.api, Role::Assistant, text).to_string();
                            batch
                                .archive
                                .add_reply(conversation, call.id, message.as_bytes())?;
                        }
                    }
                    batch.calls.push((call, root));
                }
                Record::Excerpt(excerpt) => {
                    batch.archive.add_excerpt(excerpt)?;
                    roots.extend(excerpt.requests.iter().copied());
                }
                Record::Notice(notice) => batch.notices.push(notice),
            }
        }
        batch.steps.sort_by_key(|step| step.fingerprint);
        Ok(batch)
    }

    fn add_conversation(&mut self, conversation: &Conversation) {
        let earlier = self.conversations.get(&conversation.id);
        if earlier.is_none_or(|earlier| earlier.active_at <= conversation.active_at) {
            let started_at = earlier.unwrap_or(conversation).started_at;
            self.conversations.insert(
                conversation.id,
                Conversation {
                    started_at,
                    ..conversation.clone()
                },
            );
        }
    }

    fn store(&self, db: &mut Db, tenant: &Tenant, forgotten: &Forgotten) -> Result<()> {
        if self.calls.iter().any(|(call, _)| call.purpose.is_own()) {
            tenant.database.outdate_stamps();
        }
        let dialect = tenant.dialect();
        let tenant = tenant.name();
        // No statement may hold a step twice.
        let mut steps: Vec<_> = self
            .steps
            .chunk_by(|one, next| one.fingerprint != next.fingerprint)
            .map(|steps| steps::upsert(tenant, steps))
            .collect();
        let last_steps = steps.pop().unwrap_or_else(|| steps::upsert(tenant, &[]));
        for upsert in steps {
            db.insert(&[upsert])?;
        }
        let mut changed = db.insert(&[
            last_steps,
            conversations::upsert(tenant, self.conversations.values(), forgotten),
        ])?;
        let mut projects: HashMap<_, _> = changed.iter_mut().map(project).collect::<Result<_>>()?;
        self.reopen_others(db, dialect, tenant, &mut projects)?;
        let file = |&(call, request): &(&'a Call, Option<u64>)| {
            let project = call
                .conversation
                .and_then(|id| projects.get(&id))
                .map_or("", String::as_str);
            let project = &project[..project.floor_char_boundary(LONGEST_PROJECT)];
            (
                call,
                StoreColumns {
                    project,
                    request,
                    serial: next_serial(),
                },
            )
        };
        ledger::add(
            db,
            tenant,
            self.archive.inserts().into(),
            &self.calls.iter().map(file).collect::<Vec<_>>(),
        )?;
        self.notices
            .iter()
            .try_for_each(|notice| add_notice(db, tenant, notice))
    }

    /// Marks the conversations that get new pieces as not yet indexed, which also locks them against an update of the
    /// search index. Adds the project of each call's conversation to `projects`, and skips those that are in it already.
    fn reopen_others(
        &self,
        db: &mut Db,
        dialect: Dialect,
        tenant: &str,
        projects: &mut HashMap<ConversationId, String>,
    ) -> Result<()> {
        let update = format!(
            "UPDATE conversations SET erased = 0, searchable = 0, kept_from = NULL
             WHERE tenant = $1 AND id {} RETURNING id, project",
            dialect.in_list("$2")
        );
        let select = format!(
            "SELECT id, project FROM conversations WHERE tenant = $1 AND id {}",
            dialect.in_list("$2")
        );
        let of_calls = self
            .calls
            .iter()
            .filter_map(|(call, _)| call.conversation)
            .collect();
        for (sql, ids) in [(update, self.archive.conversations()), (select, of_calls)] {
            let others: Vec<u64> = ids
                .iter()
                .filter(|id| !projects.contains_key(id))
                .map(|id| id.0)
                .collect();
            if !others.is_empty() {
                projects.extend(db.rows(&sql, params![tenant, others], project)?);
            }
        }
        Ok(())
    }
}

fn project(row: &mut Row) -> Result<(ConversationId, String)> {
    Ok((row.take()?, row.or_default()?))
}

fn add_notice(
    db: &mut Db,
    tenant: &str,
    Notice {
        conversation,
        at,
        kind,
        text,
    }: &Notice,
) -> Result<()> {
    let id = xxh3_64(&serde_json::to_vec(&(conversation, at, kind, text))?);
    let insert = "INSERT INTO notices (tenant, id, conversation, at, kind, text) VALUES ($1, $2, $3, $4, $5, $6)
                  ON CONFLICT DO NOTHING";
    db.execute(insert, params![tenant, id, conversation, at, kind, text])
        .map(drop)
}
