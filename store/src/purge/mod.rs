//! Removing a secret from everything that a tenant has stored.

mod forgotten;
mod secret;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub use forgotten::Forgotten;
pub(crate) use forgotten::ForgottenCache;
pub use secret::Secret;

use crate::archive::Kind;
use crate::archive::skeleton::{Part, Skeleton};
use crate::packing::{pack, pack_state, unpack};
use crate::scan::Table;
use crate::sql::{Db, Intent, Row, Value};
use crate::{ConversationId, Result, Tenant};

#[derive(Clone, Copy)]
enum Format {
    Text,
    Json,
    State,
    Content,
    Piece,
}

/// Every column that can hold what an agent, a tool or a model said.
const COLUMNS: [(Table, &str, Format); 17] = [
    (Table::CONTENTS, "data", Format::Content),
    (Table::PIECES, "data", Format::Piece),
    (Table::REVISIONS, "edits", Format::Json),
    (Table::CONTROLS, "steering", Format::Json),
    (Table::STEPS, "state", Format::Json),
    (Table::STEPS, "packed_state", Format::State),
    (Table::SUMMARIES, "summary", Format::Json),
    (Table::SUMMARIES, "findings", Format::Json),
    (Table::SUMMARIES, "text", Format::Text),
    (Table::CONVERSATIONS, "title", Format::Text),
    (Table::CALLS, "extras", Format::Json),
    (Table::CALLS, "decision", Format::Text),
    (Table::CALLS, "break_place", Format::Text),
    (Table::CALLS, "break_diff", Format::Text),
    (Table::CALLS, "break_advice", Format::Text),
    (Table::NOTICES, "text", Format::Text),
    (Table::FACTS, "value", Format::Text),
];

/// A place that may still hold purged text, and that is not ours to change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leftover {
    /// A corrupt store that was set aside.
    SetAside(PathBuf),
    /// PostgreSQL's free space, write-ahead log and backups.
    DatabaseServer,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Purged {
    /// How many stored texts held the secret.
    pub places: u64,
    /// Those whose history held it.
    pub conversations: BTreeSet<ConversationId>,
    pub leftovers: Vec<Leftover>,
}

impl Tenant {
    /// Replaces the secret wherever it is stored and in all later writes, then rebuilds the database file and deletes
    /// its backups. [`Tenant::tidy_files`] does the same to the files on disk.
    pub fn purge(&self, secret: &Secret) -> Result<Purged> {
        self.transaction(Intent::Exclusive, |db| self.keep_secret_out(db, secret))?;
        let (mut places, mut conversations) = (0, BTreeSet::new());
        for (table, column, format) in COLUMNS {
            let columns = if let Format::Piece = format { "data, kind" } else { column };
            self.scan(table, columns, |page| {
                for (key, mut row) in page {
                    let Some((old, new)) = format.clean(&mut row, secret)? else { continue };
                    let holders = self.transaction(Intent::Exclusive, |db| {
                        replace(db, table, column, &key, [old, new])?;
                        self.after_replacing(db, format, &key)
                    })?;
                    conversations.extend(holders);
                    places += 1;
                }
                Ok(())
            })?;
        }
        Ok(Purged { places, conversations, leftovers: self.database.scrub()? })
    }

    /// Has caches, files and the search index follow. Returns the conversations whose history has changed.
    fn after_replacing(&self, db: &mut Db, format: Format, key: &[Value]) -> Result<Vec<ConversationId>> {
        let generation = self.next_generation(db)?;
        let holders: Vec<ConversationId> = match format {
            Format::Content => {
                for path in db.column::<String>("SELECT path FROM files WHERE tenant = ?1 AND content = ?2", key)? {
                    self.note_file_change(db, generation, &path)?;
                }
                db.column("SELECT conversation FROM holds WHERE tenant = ?1 AND content = ?2", key)?
            }
            Format::Piece => db.column("SELECT id FROM conversations WHERE tenant = ?1 AND id = ?2", &key[..2])?,
            Format::Text | Format::Json | Format::State => Vec::new(),
        };
        for holder in &holders {
            for unindex in [
                "DELETE FROM passages WHERE tenant = ?1 AND conversation = ?2",
                "UPDATE pieces SET searchable = 0 WHERE tenant = ?1 AND conversation = ?2 AND searchable = 1",
                "UPDATE conversations SET searchable = 0 WHERE tenant = ?1 AND id = ?2",
            ] {
                db.execute(unindex, params![self.name(), holder])?;
            }
        }
        Ok(holders)
    }
}

/// Leaves a value alone that has changed since it was read.
fn replace(db: &mut Db, table: Table, column: &str, key: &[Value], old_and_new: [Value; 2]) -> Result<()> {
    let (old, new) = (key.len() + 1, key.len() + 2);
    let (name, this_row) = (table.name, table.key_is("="));
    let update = format!("UPDATE {name} SET {column} = ?{new} WHERE tenant = ?1 AND {this_row} AND {column} = ?{old}");
    db.execute(&update, &[key, &old_and_new].concat()).map(drop)
}

impl Format {
    /// The row's value with and without the secret, if it holds it.
    fn clean(self, row: &mut Row, secret: &Secret) -> Result<Option<(Value<'static>, Value<'static>)>> {
        let old = row.values().next().unwrap_or(Value::Null);
        let text = |bytes: Vec<u8>| Value::Text(String::from_utf8_lossy(&bytes).into_owned().into());
        let blob = |bytes: Vec<u8>| Value::Blob(bytes.into());
        let new = match (self, &old) {
            (Format::Text, Value::Text(old)) => secret.remove_from(old.as_bytes()).map(text),
            (Format::Json, Value::Text(old)) => secret.remove_from_json(old.as_bytes()).map(text),
            (Format::State, Value::Blob(old)) => {
                secret.remove_from_json(&unpack(old)?).map(|new| blob(pack_state(&new)))
            }
            (Format::Content, Value::Blob(old)) => clean_bytes(&unpack(old)?, secret).map(|new| blob(pack(&new))),
            (Format::Piece, Value::Blob(old)) if row.take::<i64>()? != Kind::List as i64 => {
                clean_skeleton(Skeleton::unpack(old)?, secret).map(|new| blob(new.pack()))
            }
            _ => None,
        };
        Ok(new.map(|new| (old, new)))
    }
}

/// Decodes whatever JSON strings there are, for escapes of any style, and then looks at the bytes themselves.
fn clean_bytes(bytes: &[u8], secret: &Secret) -> Option<Vec<u8>> {
    let decoded = secret.remove_from_json(bytes);
    secret.remove_from(decoded.as_deref().unwrap_or(bytes)).or(decoded)
}

fn clean_skeleton(mut skeleton: Skeleton, secret: &Secret) -> Option<Skeleton> {
    let mut changed = false;
    for part in &mut skeleton.0 {
        if let Part::Literal(literal) = part
            && let Some(cleaned) = clean_bytes(literal, secret)
        {
            (*literal, changed) = (cleaned, true);
        }
    }
    changed.then_some(skeleton)
}
