//! Where in one conversation's past the words of a new message occur. A client waits for this, so it reads no text.

use std::collections::HashMap;

use longhaul_providers::hash;

use super::{Speaker, words};
use crate::sql::{Db, Row};
use crate::{Conversation, ConversationId, Result, Tenant};

/// A term that more passages of the dialogue hold tells too little to choose among them.
const COMMON: usize = 400;
/// Only a term that no more than this many hold, in the dialogue and in tools' output, points at an output.
const RARE: usize = 8;
const MOST_PASSAGES: usize = 40;
const MOST_ANCESTORS: usize = 8;

/// A passage is named by the content hash of its first item. It may be on any branch, so whoever quotes it must find it
/// on their own.
#[derive(Clone, Debug, Default)]
pub struct TermMatches {
    /// For each term, how many passages of the dialogue hold it, up to a bound.
    pub counts: Vec<usize>,
    /// The passages of the dialogue that hold the most and the rarest terms, best first.
    pub said: Vec<u64>,
    /// Calls and outputs, each with the place of a rare term that it holds.
    pub outputs: Vec<(u64, usize)>,
}

impl Tenant {
    /// The conversation, and those that it was forked from, nearest first. Without `is_whole` it ends at the first that
    /// has been indexed, since a fork's requests repeat its parent's.
    pub fn lineage(
        &self,
        conversation: &Conversation,
        is_whole: bool,
    ) -> Result<Vec<ConversationId>> {
        let select = "SELECT parent, (SELECT id FROM passages WHERE tenant = $1 AND conversation = $2 LIMIT 1)
                      FROM conversations WHERE tenant = $1 AND id = $2";
        let read = |row: &mut Row| {
            Ok((
                row.take::<Option<ConversationId>>()?,
                row.take::<Option<i64>>()?,
            ))
        };
        self.read_urgently(|db| {
            let mut lineage = Vec::new();
            let mut next = Some(conversation.id);
            while let Some(id) = next
                && lineage.len() <= MOST_ANCESTORS
            {
                lineage.push(id);
                // The conversation itself may not be stored yet.
                let known_parent = if id == conversation.id {
                    conversation.parent
                } else {
                    None
                };
                let (parent, passage) = db
                    .row(select, params![self.name(), id], read)?
                    .unwrap_or((known_parent, None));
                next = if is_whole || passage.is_none() {
                    parent
                } else {
                    None
                };
            }
            Ok(lineage)
        })
    }

    /// Searches the index as it stands. `terms` are from [`longhaul_providers::terms`].
    pub fn term_matches(
        &self,
        lineage: &[ConversationId],
        terms: &[String],
    ) -> Result<TermMatches> {
        self.read_urgently(|db| {
            let generation = self.generation(db)?;
            let mut passages_with = |speaker, term: &str, most| {
                let query = self.query_within(lineage, speaker, term);
                self.uncommon_matches(db, generation, &query, most)
            };
            let mut counts = Vec::new();
            let mut scores = HashMap::<u64, f64>::new();
            let mut outputs = Vec::new();
            for (place, term) in terms.iter().enumerate() {
                let said = passages_with(Speaker::User, term, COMMON)?;
                let count = said.as_ref().map_or(2 * COMMON, Vec::len);
                for id in said.into_iter().flatten() {
                    *scores.entry(id).or_default() +=
                        (4.0 * COMMON as f64 / (count + 2) as f64).ln();
                }
                if count <= RARE {
                    let found = passages_with(Speaker::Tool, term, RARE)?;
                    outputs.extend(found.into_iter().flatten().map(|id| (id, place)));
                }
                counts.push(count);
            }
            let mut best = Vec::from_iter(scores);
            best.sort_unstable_by(|one, other| other.1.total_cmp(&one.1).then(other.0.cmp(&one.0)));
            let best = Vec::from_iter(best.into_iter().take(MOST_PASSAGES).map(|(id, _)| id));

            let select = format!(
                "SELECT p.id, p.item FROM {} AS wanted CROSS JOIN passages p
             WHERE p.id = wanted.value AND p.tenant = $1",
                self.dialect().list_table("$2")
            );
            let ids = Vec::from_iter(outputs.iter().map(|(id, _)| id).chain(&best).copied());
            let read = |row: &mut Row| Ok((row.take()?, row.take()?));
            let items = HashMap::<u64, u64>::from_iter(db.rows(
                &select,
                params![self.name(), ids],
                read,
            )?);
            Ok(TermMatches {
                counts,
                said: best
                    .iter()
                    .filter_map(|id| items.get(id).copied())
                    .collect(),
                outputs: outputs
                    .iter()
                    .filter_map(|(id, place)| Some((*items.get(id)?, *place)))
                    .collect(),
            })
        })
    }

    /// The query for the passages that hold a term, among those like this speaker's.
    fn query_within(&self, lineage: &[ConversationId], speaker: Speaker, term: &str) -> String {
        let dialect = self.dialect();
        let scopes = Vec::from_iter(lineage.iter().filter_map(|id| words::scope(*id, speaker)));
        format!("{term}{}({})", dialect.and(), scopes.join(dialect.or()))
    }

    /// The ids of the passages that match, or `None` if there are more than `most`. That stays so until something is
    /// removed, which starts a new `generation`.
    fn uncommon_matches(
        &self,
        db: &mut Db,
        generation: u64,
        query: &str,
        most: usize,
    ) -> Result<Option<Vec<u64>>> {
        let key = hash(format!("{} {generation} {query}", self.name()));
        let common_terms = &self.caches.common_terms;
        if common_terms.lock().get(&key).is_some() {
            return Ok(None);
        }
        let select = self.dialect().select_matches();
        let ids = db.column(select, params![query, most as u64 + 1])?;
        if ids.len() > most {
            common_terms.lock().insert(key, ());
            return Ok(None);
        }
        Ok(Some(ids))
    }
}
