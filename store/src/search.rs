//! Finding words in stored conversations. The index is brought up to date apart from the calls that add to it.

use std::collections::BTreeSet;

use longhaul_providers::Seconds;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::archive::skeleton::{Skeleton, string_values};
use crate::sql::{Db, Intent, Row};
use crate::{ConversationId, Result, Tenant};

/// Keys whose values are the wire format's own, not what anyone said.
const UNSAID: [&str; 9] =
    ["type", "role", "id", "call_id", "tool_call_id", "tool_use_id", "ttl", "status", "media_type"];
const LONGEST_WORD: usize = 64;
const EXCERPTS: usize = 3;
const EXCERPT_MARGIN: usize = 60;

/// A conversation in which some messages hold all the words.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Hit {
    pub conversation: ConversationId,
    pub title: String,
    pub active_at: Seconds,
    pub messages: u64,
    /// A line from each of a few of them, exact matches first.
    pub excerpts: Vec<String>,
}

impl Tenant {
    /// The conversations with a message that holds every word of `text`, in any case. Newest first.
    pub fn search(&self, text: &str, limit: usize) -> Result<Vec<Hit>> {
        self.update_index()?;
        let words = words(text);
        let matching = format!(
            "p.tenant = ?1 AND p.id IN (SELECT rowid FROM passage_words WHERE {})",
            self.database.backend.word_match()
        );
        let conversations = format!(
            "SELECT c.id, c.title, c.active_at, found.messages
             FROM (SELECT conversation, COUNT(*) AS messages FROM passages p WHERE {matching} GROUP BY conversation) AS found
             CROSS JOIN conversations c WHERE c.tenant = ?1 AND c.id = found.conversation AND c.erased = 0
             ORDER BY c.active_at DESC LIMIT ?3"
        );
        let pieces = format!("SELECT piece FROM passages p WHERE {matching} AND conversation = ?3 LIMIT 30");
        let read = |row: &mut Row| {
            let (conversation, title, active_at) = (row.take()?, row.take()?, row.take()?);
            Ok(Hit { conversation, title, active_at, messages: row.take()?, excerpts: Vec::new() })
        };
        if words.is_empty() {
            return Ok(Vec::new());
        }
        self.read(|db| {
            let mut hits = db.rows(&conversations, params![self.name(), words, limit.min(1 << 30)], read)?;
            for hit in &mut hits {
                let pieces = db.column(&pieces, params![self.name(), words, hit.conversation])?;
                hit.excerpts = self.excerpts(db, hit.conversation, &pieces, text)?;
            }
            Ok(hits)
        })
    }

    fn excerpts(&self, db: &mut Db, holder: ConversationId, pieces: &[u64], wanted: &str) -> Result<Vec<String>> {
        let mut excerpts = BTreeSet::new();
        for &piece in pieces {
            excerpts.extend(self.assemble(db, holder, piece)?.map(|message| excerpt(&said(&message), wanted)));
        }
        Ok(excerpts.into_iter().take(EXCERPTS).map(|(_, line)| line).collect())
    }

    /// Indexes the messages that have been archived since the last time.
    pub fn update_index(&self) -> Result<()> {
        let select = "SELECT id FROM conversations WHERE tenant = ?1 AND erased = 0 AND searchable = 0";
        for id in self.read(|db| db.column(select, params![self.name()]))? {
            let mut after = Some(i64::MIN);
            while let Some(piece) = after {
                after = self.index_batch(id, piece)?;
            }
        }
        Ok(())
    }

    /// Returns the piece after which to go on, if there is more.
    fn index_batch(&self, holder: ConversationId, after: i64) -> Result<Option<i64>> {
        let tenant = self.name();
        let (generation, batch) = self.read(|db| Ok((self.generation(db)?, self.unindexed(db, holder, after)?)))?;
        let Some(&(last, _)) = batch.last() else {
            return self.transaction(Intent::Background, |db| mark_if_indexed(db, tenant, holder)).map(|()| None);
        };
        self.transaction(Intent::Background, |db| {
            if self.generation(db)? != generation {
                // These words may have been purged since they were read.
                return Ok(Some(after));
            }
            batch.iter().try_for_each(|(piece, words)| add_passage(db, tenant, holder, *piece, words))?;
            Ok(Some(last))
        })
    }

    /// The next few messages that the index lacks, with their words.
    fn unindexed(&self, db: &mut Db, holder: ConversationId, after: i64) -> Result<Vec<(i64, String)>> {
        let select = "SELECT id, data FROM pieces WHERE tenant = ?1 AND conversation = ?2 AND id > ?3
                      AND kind = 2 AND searchable = 0 ORDER BY id LIMIT 50";
        let mut batch = Vec::new();
        for mut row in db.query(select, params![self.name(), holder, after])? {
            let (piece, packed): (i64, Vec<u8>) = (row.take()?, row.take()?);
            let message = Skeleton::unpack(&packed)?.fill(|name| self.content(db, name))?;
            batch.push((piece, words(&said(&message.unwrap_or_default()))));
        }
        Ok(batch)
    }
}

/// The idle update waits for whoever is adding pieces, so that the second statement sees them.
fn mark_if_indexed(db: &mut Db, tenant: &str, holder: ConversationId) -> Result<()> {
    let lock = "UPDATE conversations SET searchable = searchable WHERE tenant = ?1 AND id = ?2";
    let mark = "UPDATE conversations SET searchable = 1 WHERE tenant = ?1 AND id = ?2 AND NOT EXISTS
                (SELECT 1 FROM pieces WHERE tenant = ?1 AND conversation = ?2 AND kind = 2 AND searchable = 0)";
    [lock, mark].into_iter().try_for_each(|update| db.execute(update, params![tenant, holder]).map(drop))
}

/// Messages with the same words, such as one with and without a cache marker, share a passage.
fn add_passage(db: &mut Db, tenant: &str, holder: ConversationId, piece: i64, words: &str) -> Result<()> {
    let insert = "INSERT INTO passages (tenant, conversation, hash, piece) VALUES (?1, ?2, ?3, ?4)
                  ON CONFLICT DO NOTHING RETURNING id";
    if let Some(id) = db.value::<i64>(insert, params![tenant, holder, xxh3_64(words.as_bytes()), piece])? {
        db.execute("INSERT INTO passage_words (rowid, words) VALUES (?1, ?2)", params![id, words])?;
    }
    let mark = "UPDATE pieces SET searchable = 1 WHERE tenant = ?1 AND conversation = ?2 AND id = ?3";
    db.execute(mark, params![tenant, holder, piece]).map(drop)
}

/// The text in a message of any API, without ids, images and signatures.
fn said(message: &[u8]) -> String {
    let is_encoded = |text: &str| text.len() > 256 && !text.contains([' ', '\n', '"']) && text.is_ascii();
    let values = string_values(message).filter(|(key, _)| !UNSAID.iter().any(|unsaid| unsaid.as_bytes() == *key));
    let mut text = String::new();
    for (key, span) in values {
        let value = serde_json::from_slice(&message[span.clone()]);
        let value: String = value.unwrap_or_else(|_| String::from_utf8_lossy(&message[span]).into_owned());
        if key == b"arguments" {
            text += &said(value.as_bytes());
        } else if !is_encoded(&value) {
            text += &value;
            text.push('\n');
        }
    }
    text
}

/// The distinct words in lower case, with spaces between. In scripts without spaces, each character is a word.
fn words(text: &str) -> String {
    let stands_alone = |c: char| matches!(c, '\u{2e80}'..='\u{9fff}' | '\u{0e00}'..='\u{0eff}');
    let text = text.to_lowercase();
    let runs = text.split(|c: char| !c.is_alphanumeric() || stands_alone(c));
    let alone = text.matches(|c: char| c.is_alphanumeric() && stands_alone(c));
    let words: BTreeSet<&str> = runs.chain(alone).filter(|word| (1..=LONGEST_WORD).contains(&word.len())).collect();
    Vec::from_iter(words).join(" ")
}

/// Whether the match is inexact, and the text around `wanted` or else around its longest word.
fn excerpt(text: &str, wanted: &str) -> (bool, String) {
    let folded = text.to_ascii_lowercase();
    let find = |needle: &str| folded.find(&needle.to_ascii_lowercase()).map(|at| at..at + needle.len());
    let exact = find(wanted.trim());
    let longest = wanted.split(|c: char| !c.is_alphanumeric()).max_by_key(|word| word.len());
    let found = exact.clone().or_else(|| find(longest?)).unwrap_or(0..0);
    let start = text.floor_char_boundary(found.start.saturating_sub(EXCERPT_MARGIN));
    let end = text.ceil_char_boundary(found.end + EXCERPT_MARGIN);
    let line = text[start..end].split_whitespace().collect::<Vec<_>>().join(" ");
    let mark = |is_cut: bool| if is_cut { "…" } else { "" };
    (exact.is_none(), format!("{}{line}{}", mark(start > 0), mark(end < text.trim_end().len())))
}
