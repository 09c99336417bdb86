//! A passage that a search has found, among those before and after it.

use std::collections::{HashMap, HashSet};

use longhaul_providers::{Api, Endpoint, NoMemo, Prompt, Seconds, Section};

use super::{Passage, Speaker};
use crate::branch::Branch;
use crate::sql::{Db, Row};
use crate::{CallId, ConversationId, Result, Tenant};

#[derive(Clone, Debug, PartialEq)]
pub struct Dated {
    /// As in [`super::Match::passage`].
    pub name: String,
    pub speaker: Speaker,
    /// When these words were first said in the conversation.
    pub at: Option<Seconds>,
    pub text: String,
    /// As in [`super::Match::rewound`].
    pub rewound: bool,
}

/// A call whose request is stored.
#[derive(Clone, Copy)]
struct Stored {
    call: CallId,
    api: Api,
    request: u64,
}

impl Stored {
    fn read(row: &mut Row) -> Result<Stored> {
        Ok(Stored { call: row.take()?, api: row.take()?, request: row.take()? })
    }
}

/// The start of a passage's hash.
pub(super) fn name(hash: u64) -> String {
    format!("{:08x}", hash >> 32)
}

impl Tenant {
    /// The longest history that holds the passage of this name, with its reply, and the passage's place in it.
    pub fn around(&self, holder: ConversationId, passage: &str) -> Result<Option<(Vec<Dated>, usize)>> {
        let select = "SELECT hash, call, speaker, at FROM passages WHERE tenant = ?1 AND conversation = ?2";
        let read = |row: &mut Row| Ok((row.take()?, (row.take()?, row.take()?, row.take()?)));
        self.update_index()?;
        self.read(|db| {
            let indexed = HashMap::<u64, (CallId, Speaker, Seconds)>::from_iter(db.rows(
                select,
                params![self.name(), holder],
                read,
            )?);
            let Some((&hash, &(first, ..))) = indexed.iter().find(|(hash, _)| name(**hash) == passage) else {
                return Ok(None);
            };
            let passages = self.last_history_with(db, holder, hash, first)?;
            let place = passages.iter().position(|passage| passage.hash == hash);
            let rewound = self.rewound_passages(db, holder)?;
            let dated = passages.into_iter().map(|Passage { speaker, text, hash, .. }| {
                let known = indexed.get(&hash);
                let speaker = known.map_or(speaker, |(_, speaker, _)| *speaker);
                Dated {
                    name: name(hash),
                    speaker,
                    at: known.map(|(.., at)| *at),
                    text,
                    rewound: rewound.contains(&hash),
                }
            });
            Ok(place.map(|place| (dated.collect(), place)))
        })
    }

    /// The hashes of those that a rewound call brought, and that the conversation's branch does not have as well.
    pub(super) fn rewound_passages(&self, db: &mut Db, holder: ConversationId) -> Result<HashSet<u64>> {
        let Branch { ends, rewound } = self.branch(db, holder)?;
        if rewound.is_empty() {
            return Ok(HashSet::new());
        }
        let select = "SELECT hash FROM passages
                      WHERE tenant = ?1 AND conversation = ?2 AND call IN (SELECT value FROM list(?3))";
        let calls = Vec::from_iter(rewound.iter().map(|call| call.0));
        let mut hashes = HashSet::from_iter(db.column::<u64>(select, params![self.name(), holder, calls])?);
        let select = "SELECT id, api, request FROM calls WHERE tenant = ?1 AND id = ?2 AND request IS NOT NULL";
        for end in ends {
            if let Some(stored) = db.row(select, params![self.name(), end], Stored::read)? {
                for passage in self.history_at(db, holder, stored)? {
                    hashes.remove(&passage.hash);
                }
            }
        }
        Ok(hashes)
    }

    /// Requests hold a passage from its `first` call until the harness compacts or rewinds, so that is bisected for.
    fn last_history_with(&self, db: &mut Db, holder: ConversationId, hash: u64, first: CallId) -> Result<Vec<Passage>> {
        let select = "SELECT id, api, request FROM calls WHERE tenant = ?1 AND conversation = ?2
                      AND request IS NOT NULL AND (purpose = 'step' OR id = ?3) ORDER BY at, serial";
        let calls = db.rows(select, params![self.name(), holder, first], Stored::read)?;
        let mut rest = &calls[calls.iter().position(|stored| stored.call == first).unwrap_or(0)..];
        // The newest call mostly has it.
        let (mut found, mut middle) = (Vec::new(), rest.len().saturating_sub(1));
        while let Some(&stored) = rest.get(middle) {
            let passages = self.history_at(db, holder, stored)?;
            if passages.iter().any(|passage| passage.hash == hash) {
                (found, rest) = (passages, &rest[middle + 1..]);
            } else {
                rest = &rest[..middle];
            }
            middle = rest.len() / 2;
        }
        Ok(found)
    }

    fn history_at(
        &self,
        db: &mut Db,
        holder: ConversationId,
        Stored { call, api, request }: Stored,
    ) -> Result<Vec<Passage>> {
        let body = self.assemble(db, holder, request)?.unwrap_or_default();
        let mut passages = Vec::new();
        if let Ok(prompt) = Prompt::read(&Endpoint::generate(api, ""), body.into(), &NoMemo) {
            let messages = prompt.entries.iter().filter(|entry| entry.section == Section::History);
            passages.extend(messages.flat_map(|entry| Passage::in_message(api, &prompt.body[entry.span.clone()])));
        }
        passages.extend(self.passages_of(db, holder, call.0, api)?);
        Ok(passages)
    }
}
