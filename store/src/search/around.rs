//! A passage that a search has found, among those before and after it.

use std::collections::{HashMap, HashSet};

use longhaul_providers::{Api, Endpoint, NoMemo, Prompt, Seconds, Section};

use super::{Passage, Speaker};
use crate::branch::Branch;
use crate::sql::{Db, Row};
use crate::{CallId, ConversationId, Result, Tenant};

#[derive(Clone, Debug, PartialEq)]
pub struct DatedPassage {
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
struct ArchivedCall {
    call: CallId,
    api: Api,
    request: u64,
}

impl ArchivedCall {
    fn read(row: &mut Row) -> Result<ArchivedCall> {
        Ok(ArchivedCall {
            call: row.take()?,
            api: row.take()?,
            request: row.take()?,
        })
    }
}

/// The start of a passage's hash.
pub(super) fn name(hash: u64) -> String {
    format!("{:08x}", hash >> 32)
}

impl Tenant {
    /// The longest history that holds the passage of this name, with its reply, and the passage's place in it.
    pub fn around(
        &self,
        conversation: ConversationId,
        passage: &str,
    ) -> Result<Option<(Vec<DatedPassage>, usize)>> {
        let select =
            "SELECT hash, call, speaker, at FROM passages WHERE tenant = $1 AND conversation = $2";
        let read = |row: &mut Row| Ok((row.take()?, (row.take()?, row.take()?, row.take()?)));
        self.update_index()?;
        self.read(|db| {
            let indexed = HashMap::<u64, (CallId, Speaker, Seconds)>::from_iter(db.rows(
                select,
                params![self.name(), conversation],
                read,
            )?);
            let Some((&hash, &(first, ..))) =
                indexed.iter().find(|(hash, _)| name(**hash) == passage)
            else {
                return Ok(None);
            };
            let passages = self.last_history_with(db, conversation, hash, first)?;
            let place = passages.iter().position(|passage| passage.hash == hash);
            let rewound = self.rewound_passages(db, conversation)?;
            let dated = passages.into_iter().map(
                |Passage {
                     speaker,
                     text,
                     hash,
                     ..
                 }| {
                    let known = indexed.get(&hash);
                    let speaker = known.map_or(speaker, |(_, speaker, _)| *speaker);
                    DatedPassage {
                        name: name(hash),
                        speaker,
                        at: known.map(|(.., at)| *at),
                        text,
                        rewound: rewound.contains(&hash),
                    }
                },
            );
            Ok(place.map(|place| (dated.collect(), place)))
        })
    }

    /// The hashes of those that a rewound call brought, and that the conversation's branch does not have as well.
    pub(super) fn rewound_passages(
        &self,
        db: &mut Db,
        conversation: ConversationId,
    ) -> Result<HashSet<u64>> {
        let Branch { ends, rewound } = self.branch(db, conversation)?;
        if rewound.is_empty() {
            return Ok(HashSet::new());
        }
        let select = format!(
            "SELECT hash FROM passages
             WHERE tenant = $1 AND conversation = $2 AND call {}",
            self.dialect().in_list("$3")
        );
        let calls = Vec::from_iter(rewound.iter().map(|call| call.0));
        let mut hashes = HashSet::from_iter(
            db.column::<u64>(&select, params![self.name(), conversation, calls])?,
        );
        let select = "SELECT id, api, request FROM calls WHERE tenant = $1 AND id = $2 AND request IS NOT NULL";
        for end in ends {
            if let Some(stored) = db.row(select, params![self.name(), end], ArchivedCall::read)? {
                for passage in self.history_at(db, conversation, stored)? {
                    hashes.remove(&passage.hash);
                }
            }
        }
        Ok(hashes)
    }

    /// Requests hold a passage from its `first` call until the harness compacts or rewinds, so that is bisected for.
    fn last_history_with(
        &self,
        db: &mut Db,
        conversation: ConversationId,
        hash: u64,
        first: CallId,
    ) -> Result<Vec<Passage>> {
        let select = "SELECT id, api, request FROM calls WHERE tenant = $1 AND conversation = $2
                      AND request IS NOT NULL AND (purpose = 'step' OR id = $3) ORDER BY at, serial";
        let calls = db.rows(
            select,
            params![self.name(), conversation, first],
            ArchivedCall::read,
        )?;
        let mut rest = &calls[calls
            .iter()
            .position(|stored| stored.call == first)
            .unwrap_or(0)..];
        // The newest call mostly has it.
        let mut found = Vec::new();
        let mut middle = rest.len().saturating_sub(1);
        while let Some(&stored) = rest.get(middle) {
            let passages = self.history_at(db, conversation, stored)?;
            if passages.iter().any(|passage| passage.hash == hash) {
                found = passages;
                rest = &rest[middle + 1..];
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
        conversation: ConversationId,
        ArchivedCall { call, api, request }: ArchivedCall,
    ) -> Result<Vec<Passage>> {
        let body = self
            .assemble(db, conversation, request)?
            .unwrap_or_default();
        let mut passages = Vec::new();
        if let Ok(prompt) = Prompt::read(&Endpoint::generate(api, ""), body.into(), &NoMemo) {
            let messages = prompt
                .entries
                .iter()
                .filter(|entry| entry.section == Section::History);
            passages.extend(
                messages
                    .flat_map(|entry| Passage::in_message(api, &prompt.body[entry.span.clone()])),
            );
        }
        passages.extend(self.passages_of(db, conversation, call.0, api)?);
        Ok(passages)
    }
}
