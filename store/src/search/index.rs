//! Bringing the index up to date, apart from the calls that add to it.
//!
//! Calls are taken in order, so a passage gets the date of the first that had it. A piece is marked `searchable` once
//! all below it is in the index, so each call costs only what is new in it.

use std::collections::HashSet;

use longhaul_providers::{Api, Seconds};

use super::{Passage, Speaker, words};
use crate::piece::{PieceKind, list_members};
use crate::sql::{Db, Intent, Row};
use crate::{CallId, ConversationId, Purpose, Result, Tenant};

/// How many calls are read, and how many messages written, at a time.
const BATCH: usize = 50;

/// The condition under which the request or the reply of `calls c` is not yet in the index.
const IS_UNINDEXED: &str =
    "EXISTS (SELECT 1 FROM pieces p WHERE p.tenant = $1 AND p.conversation = $2 AND p.id IN (c.request, c.id)
                 AND p.searchable = 0)";

#[derive(Clone, Copy)]
struct UnindexedCall {
    call: CallId,
    api: Api,
    request: u64,
    at: Seconds,
    /// When the assistant wrote what is new in the request: at the call before.
    answered_at: Seconds,
    /// The request ends in the harness's own question, such as that for a summary.
    is_harnesses: bool,
}

/// A message that the index lacks.
struct UnindexedMessage {
    source: UnindexedCall,
    piece: u64,
    is_reply: bool,
    is_harnesses: bool,
}

impl Tenant {
    /// Indexes the messages that have been archived since the last time.
    pub fn update_index(&self) -> Result<()> {
        self.update_index_with(|_, _| {})
    }

    /// The same, and tells before each conversation how many are done, and of how many.
    pub fn update_index_with(&self, progress: impl Fn(usize, usize)) -> Result<()> {
        let select =
            "SELECT id FROM conversations WHERE tenant = $1 AND erased = 0 AND searchable = 0
                      ORDER BY started_at";
        let ids = self.read(|db| db.column(select, params![self.name()]))?;
        for (done, &id) in ids.iter().enumerate() {
            progress(done, ids.len());
            self.update_index_of(id)?;
        }
        Ok(())
    }

    /// The same for one conversation.
    pub fn update_index_of(&self, id: ConversationId) -> Result<()> {
        while !self.index_conversation(id)? {}
        self.transaction(Intent::Background, |db| {
            mark_if_indexed(db, self.name(), id)
        })
    }

    /// False if something was removed meanwhile, since the words that were read may have been purged.
    fn index_conversation(&self, conversation: ConversationId) -> Result<bool> {
        let (generation, sources) = self.read(|db| {
            Ok((
                self.generation(db)?,
                self.unindexed_calls(db, conversation)?,
            ))
        })?;
        let write = |work: &dyn Fn(&mut Db) -> Result<()>| {
            self.transaction(Intent::Background, |db| {
                if self.generation(db)? == generation {
                    work(db).map(|()| true)
                } else {
                    Ok(false)
                }
            })
        };
        for sources in sources.chunks(BATCH) {
            let mut visited = HashSet::new();
            let mut messages = Vec::new();
            for source in sources {
                messages.extend(
                    self.read(|db| {
                        self.unindexed_messages(db, conversation, *source, &mut visited)
                    })?,
                );
            }
            for messages in messages.chunks(BATCH) {
                let mut passages = Vec::new();
                for message in messages {
                    let found = self.read(|db| {
                        self.passages_of(db, conversation, message.piece, message.source.api)
                    })?;
                    for mut passage in found {
                        if passage.speaker == Speaker::User && message.is_harnesses {
                            passage.speaker = Speaker::Harness;
                        }
                        passages.push((
                            message,
                            words::indexed(conversation, passage.speaker, &passage.text),
                            passage,
                        ));
                    }
                }
                let add = |db: &mut Db| {
                    passages.iter().try_for_each(|(message, words, passage)| {
                        self.add(db, conversation, message, passage, words)
                    })
                };
                if !write(&add)? {
                    return Ok(false);
                }
            }
            let mark = format!(
                "UPDATE pieces SET searchable = 1 WHERE tenant = $1 AND conversation = $2 AND id {}",
                self.dialect().in_list("$3")
            );
            let visited = Vec::from_iter(visited);
            if !write(&|db| {
                db.execute(&mark, params![self.name(), conversation, visited])
                    .map(drop)
            })? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn unindexed_calls(
        &self,
        db: &mut Db,
        conversation: ConversationId,
    ) -> Result<Vec<UnindexedCall>> {
        let select = format!(
            "SELECT id, api, request, at, purpose, CAST(CASE WHEN {IS_UNINDEXED} THEN 1 ELSE 0 END AS BIGINT)
             FROM calls c WHERE tenant = $1 AND conversation = $2 AND request IS NOT NULL ORDER BY at, serial"
        );
        let mut sources = Vec::new();
        let mut before = None;
        for mut row in db.query(&select, params![self.name(), conversation])? {
            let call = row.take()?;
            let api = row.take()?;
            let request = row.take()?;
            let at = row.take()?;
            let is_step = row.take::<Purpose>()? == Purpose::Step;
            let (answered_at, has_had_step) = before.unwrap_or((at, false));
            if row.take()? {
                sources.push(UnindexedCall {
                    call,
                    api,
                    request,
                    at,
                    answered_at,
                    is_harnesses: !is_step && has_had_step,
                });
            }
            if is_step || !has_had_step {
                before = Some((at, is_step));
            }
        }
        Ok(sources)
    }

    /// In the order of the request, and then the reply. Adds the pieces that it passes to `visited`.
    fn unindexed_messages(
        &self,
        db: &mut Db,
        conversation: ConversationId,
        source: UnindexedCall,
        visited: &mut HashSet<u64>,
    ) -> Result<Vec<UnindexedMessage>> {
        let select = "SELECT kind, CASE WHEN kind = 0 THEN data END FROM pieces
                      WHERE tenant = $1 AND conversation = $2 AND id = $3 AND searchable = 0";
        let read = |row: &mut Row| Ok((row.take::<i64>()?, row.or_default::<Vec<u8>>()?));
        let mut waiting = vec![source.call.0, source.request];
        let mut messages = Vec::new();
        while let Some(piece) = waiting.pop() {
            if visited.contains(&piece) {
                continue;
            }
            let Some((kind, members)) =
                db.row(select, params![self.name(), conversation, piece], read)?
            else {
                continue;
            };
            visited.insert(piece);
            waiting.extend(list_members(&members).rev());
            if kind >= PieceKind::Message as i64 {
                messages.push(UnindexedMessage {
                    source,
                    piece,
                    is_reply: kind == PieceKind::Reply as i64,
                    is_harnesses: false,
                });
            }
        }
        if let Some(last) = messages.iter_mut().rfind(|message| !message.is_reply) {
            last.is_harnesses = source.is_harnesses;
        }
        Ok(messages)
    }

    /// A passage that is there already keeps its date. One that a fork took over has the date of the original.
    fn add(
        &self,
        db: &mut Db,
        conversation: ConversationId,
        message: &UnindexedMessage,
        passage: &Passage,
        words: &str,
    ) -> Result<()> {
        let insert = "INSERT INTO passages (tenant, conversation, hash, piece, call, api, speaker, item, sent_by, at)
                      VALUES ($1, $2, $3, $4, $5, $6, $7, $9, $10, COALESCE(
                          (SELECT p.at FROM conversations c CROSS JOIN passages p WHERE c.tenant = $1 AND c.id = $2
                           AND p.tenant = $1 AND p.conversation = c.parent AND p.hash = $3 AND p.at < $8), $8))
                      ON CONFLICT DO NOTHING RETURNING id";
        let mark_sent = "UPDATE passages SET item = $4, sent_by = $5
                         WHERE tenant = $1 AND conversation = $2 AND hash = $3 AND sent_by IS NULL";
        let UnindexedMessage {
            source,
            piece,
            is_reply,
            ..
        } = message;
        let Passage {
            speaker,
            hash,
            item,
            ..
        } = passage;
        let at = match speaker {
            Speaker::Assistant | Speaker::Thinking if !is_reply => source.answered_at,
            _ => source.at,
        };
        let sent_by = (!is_reply).then_some(source.call);
        let tenant = self.name();
        let values = params![
            tenant,
            conversation,
            hash,
            piece,
            source.call,
            source.api,
            speaker,
            at,
            item,
            sent_by
        ];
        if let Some(id) = db.value::<i64>(insert, values)? {
            db.execute(self.dialect().insert_words(), params![id, words])?;
        } else if *speaker == Speaker::Assistant && !is_reply {
            db.execute(
                mark_sent,
                params![tenant, conversation, hash, item, sent_by],
            )?;
        }
        Ok(())
    }

    pub(super) fn passages_of(
        &self,
        db: &mut Db,
        conversation: ConversationId,
        piece: u64,
        api: Api,
    ) -> Result<Vec<Passage>> {
        Ok(self
            .assemble(db, conversation, piece)?
            .map(|message| Passage::in_message(api, &message))
            .unwrap_or_default())
    }
}

/// The first update changes nothing, but waits for whoever is adding pieces, so that the second statement sees them.
fn mark_if_indexed(db: &mut Db, tenant: &str, conversation: ConversationId) -> Result<()> {
    let lock = "UPDATE conversations SET searchable = searchable WHERE tenant = $1 AND id = $2";
    let mark = format!(
        "UPDATE conversations SET searchable = 1 WHERE tenant = $1 AND id = $2 AND NOT EXISTS
         (SELECT 1 FROM calls c WHERE c.tenant = $1 AND c.conversation = $2 AND c.request IS NOT NULL
          AND {IS_UNINDEXED})"
    );
    db.execute(lock, params![tenant, conversation])?;
    db.execute(&mark, params![tenant, conversation]).map(drop)
}
