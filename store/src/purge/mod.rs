//! Removing a secret from everything that a tenant has stored.

mod forgotten;
mod hashes;
mod secret;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub use forgotten::Forgotten;
pub(crate) use forgotten::{FORGOTTEN, ForgottenCache};
pub use secret::Secret;

use crate::archive::Kind;
use crate::archive::skeleton::{Part, Skeleton};
use crate::packing::{pack, pack_state, unpack};
use crate::scan::{Fields, Table};
use crate::sql::{Db, Erased, Intent, Value};
use crate::{ConversationId, Result, Tenant};

#[derive(Clone, Copy)]
enum Format {
    Text,
    Json,
    State,
    Content,
    Piece,
}

type Column = (Table, &'static str, Format);

/// Every column that can hold what an agent, a tool or a model said.
const COLUMNS: [Column; 18] = [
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
    (Table::CALLS, "error", Format::Text),
    (Table::CALLS, "break_place", Format::Text),
    (Table::CALLS, "break_diff", Format::Text),
    (Table::CALLS, "break_advice", Format::Text),
    (Table::NOTICES, "text", Format::Text),
    (Table::FACTS, "value", Format::Text),
];

/// A place that may still hold what was forgotten, and that is not ours to change.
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
}

impl Tenant {
    /// Replaces the secret wherever it is stored and in all later writes, then rebuilds the database file and deletes
    /// its backups. [`Tenant::tidy_files`] does the same to the files on disk.
    pub fn purge(&self, secret: &Secret) -> Result<Purged> {
        self.transaction(Intent::Exclusive, |db| self.keep_secret_out(db, secret))?;
        let mut purged = Purged::default();
        self.scan_texts(|(table, column, format), key, old| {
            let Some(new) = format.clean(&old, secret)? else { return Ok(()) };
            let holders = self.transaction(Intent::Exclusive, |db| {
                replace(db, table, column, key, [old, new])?;
                self.after_replacing(db, format, key)
            })?;
            purged.conversations.extend(holders);
            purged.places += 1;
            Ok(())
        })?;
        self.database.scrub(Erased::Text)?;
        Ok(purged)
    }

    /// The copies that were made before upgrades. Forgetting deletes those that may hold what it removes.
    pub fn upgrade_backups(&self) -> Result<Vec<PathBuf>> {
        self.database.backend.backups()
    }

    pub fn leftovers(&self) -> Result<Vec<Leftover>> {
        self.database.backend.leftovers()
    }

    /// The forgotten secrets that stand whole somewhere in this tenant's part of the store.
    pub(crate) fn stored_secrets(&self, forgotten: &Forgotten) -> Result<Option<Secret>> {
        let mut forms = BTreeSet::new();
        if forgotten.has_secrets() {
            self.scan_texts(|(.., format), _, value| {
                forms.extend(format.texts(value)?.iter().flat_map(|text| forgotten.forms_in(text)));
                Ok(())
            })?;
        }
        Ok(Secret::spelled(forms))
    }

    /// Gives each value of [`COLUMNS`], with its row's key.
    fn scan_texts(&self, mut each: impl FnMut(Column, &[Value], Value<'static>) -> Result<()>) -> Result<()> {
        for column @ (table, name, format) in COLUMNS {
            let selected = if let Format::Piece = format { "CASE WHEN kind <> 0 THEN data END" } else { name };
            self.scan(table, selected, |page| {
                page.into_iter().try_for_each(|(key, mut row)| row.values().try_for_each(|it| each(column, &key, it)))
            })?;
        }
        Ok(())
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

/// Takes the secret out of a row that is on its way into the store.
pub(crate) fn clean_row(table: Table, row: &mut Fields, secret: &Secret) -> Result<()> {
    if table.name == Table::PIECES.name && row.get("kind") == Some(&Value::Int(Kind::List as i64)) {
        return Ok(());
    }
    for (_, column, format) in COLUMNS.iter().filter(|(its, ..)| its.name == table.name) {
        let Some(old) = row.get(column) else { continue };
        if let Some(new) = format.clean(old, secret)? {
            row.set(column, new);
        }
    }
    Ok(())
}

impl Format {
    /// The value without the secret, if it holds it.
    fn clean(self, old: &Value, secret: &Secret) -> Result<Option<Value<'static>>> {
        let text = |bytes: Vec<u8>| Value::Text(String::from_utf8_lossy(&bytes).into_owned().into());
        let blob = |bytes: Vec<u8>| Value::Blob(bytes.into());
        Ok(match (self, old) {
            (Format::Text, Value::Text(old)) => secret.remove_from(old.as_bytes()).map(text),
            (Format::Json, Value::Text(old)) => secret.remove_from_json(old.as_bytes()).map(text),
            (Format::State, Value::Blob(old)) => {
                secret.remove_from_json(&unpack(old)?).map(|new| blob(pack_state(&new)))
            }
            (Format::Content, Value::Blob(old)) => clean_bytes(&unpack(old)?, secret).map(|new| blob(pack(&new))),
            (Format::Piece, Value::Blob(old)) => {
                clean_skeleton(Skeleton::unpack(old)?, secret).map(|new| blob(new.pack()))
            }
            _ => None,
        })
    }

    /// The texts in a value, unpacked.
    fn texts(self, value: Value) -> Result<Vec<Vec<u8>>> {
        let literal = |part| if let Part::Literal(bytes) = part { Some(bytes) } else { None };
        Ok(match (self, value) {
            (Format::Piece, Value::Blob(packed)) => {
                Skeleton::unpack(&packed)?.0.into_iter().filter_map(literal).collect()
            }
            (_, Value::Blob(packed)) => vec![unpack(&packed)?],
            (_, Value::Text(text)) => vec![text.into_owned().into_bytes()],
            _ => Vec::new(),
        })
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
