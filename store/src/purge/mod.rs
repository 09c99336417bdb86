//! Removing a secret from everything that a tenant has stored.

mod blocklist;

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::packing::{pack, pack_state, unpack};
use crate::piece::PieceKind;
use crate::piece::skeleton::{Segment, Skeleton};
use crate::scan::{Fields, Table};
use crate::sql::{Db, Erased, Intent, Value};
use crate::{ConversationId, Forgotten, Leftover, Result, Secret, Tenant};

#[derive(Clone, Copy)]
enum Encoding {
    Text,
    Json,
    State,
    Content,
    Piece,
}

type Column = (Table, &'static str, Encoding);

/// Every column that can hold what an agent, a tool or a model said.
const COLUMNS: [Column; 18] = [
    (Table::CONTENTS, "data", Encoding::Content),
    (Table::PIECES, "data", Encoding::Piece),
    (Table::REVISIONS, "edits", Encoding::Json),
    (Table::CONTROLS, "steering", Encoding::Json),
    (Table::STEPS, "state", Encoding::Json),
    (Table::STEPS, "packed_state", Encoding::State),
    (Table::SUMMARIES, "summary", Encoding::Json),
    (Table::SUMMARIES, "findings", Encoding::Json),
    (Table::SUMMARIES, "text", Encoding::Text),
    (Table::CONVERSATIONS, "title", Encoding::Text),
    (Table::CALLS, "extras", Encoding::Json),
    (Table::CALLS, "decision", Encoding::Text),
    (Table::CALLS, "error", Encoding::Text),
    (Table::CALLS, "break_place", Encoding::Text),
    (Table::CALLS, "break_diff", Encoding::Text),
    (Table::CALLS, "break_advice", Encoding::Text),
    (Table::NOTICES, "text", Encoding::Text),
    (Table::FACTS, "value", Encoding::Text),
];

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
        self.transaction(Intent::Exclusive, |db| self.block_secret(db, secret))?;
        let mut purged = Purged::default();
        self.scan_texts(|(table, column, encoding), key, old| {
            let Some(new) = encoding.clean(&old, secret)? else {
                return Ok(());
            };
            let holders = self.transaction(Intent::Exclusive, |db| {
                replace(db, table, column, key, [old, new])?;
                self.after_replacing(db, encoding, key)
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
            self.scan_texts(|(.., encoding), _, value| {
                forms.extend(
                    encoding
                        .texts(value)?
                        .iter()
                        .flat_map(|text| forgotten.forms_in(text)),
                );
                Ok(())
            })?;
        }
        Ok(Secret::of_json_forms(forms))
    }

    /// Gives each value of [`COLUMNS`], with its row's key.
    fn scan_texts(
        &self,
        mut each: impl FnMut(Column, &[Value], Value<'static>) -> Result<()>,
    ) -> Result<()> {
        for column @ (table, name, encoding) in COLUMNS {
            let selected = if let Encoding::Piece = encoding {
                "CASE WHEN kind <> 0 THEN data END"
            } else {
                name
            };
            self.scan(table, selected, |page| {
                for (key, mut row) in page {
                    row.values()
                        .try_for_each(|value| each(column, &key, value))?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Invalidates the caches, files and search index that hold the old value.
    /// Returns the conversations whose history has changed.
    fn after_replacing(
        &self,
        db: &mut Db,
        encoding: Encoding,
        key: &[Value],
    ) -> Result<Vec<ConversationId>> {
        let generation = self.next_generation(db)?;
        let holders: Vec<ConversationId> = match encoding {
            Encoding::Content => {
                for path in db.column::<String>(
                    "SELECT path FROM files WHERE tenant = $1 AND content = $2",
                    key,
                )? {
                    self.note_file_change(db, generation, &path)?;
                }
                db.column(
                    "SELECT conversation FROM holds WHERE tenant = $1 AND content = $2",
                    key,
                )?
            }
            Encoding::Piece => db.column(
                "SELECT id FROM conversations WHERE tenant = $1 AND id = $2",
                &key[..2],
            )?,
            Encoding::Text | Encoding::Json | Encoding::State => Vec::new(),
        };
        for holder in &holders {
            for unindex in [
                "DELETE FROM passages WHERE tenant = $1 AND conversation = $2",
                "UPDATE pieces SET searchable = 0 WHERE tenant = $1 AND conversation = $2 AND searchable = 1",
                "UPDATE conversations SET searchable = 0 WHERE tenant = $1 AND id = $2",
            ] {
                db.execute(unindex, params![self.name(), holder])?;
            }
        }
        Ok(holders)
    }
}

/// Leaves a value alone that has changed since it was read.
fn replace(
    db: &mut Db,
    table: Table,
    column: &str,
    key: &[Value],
    old_and_new: [Value; 2],
) -> Result<()> {
    let old = key.len() + 1;
    let new = key.len() + 2;
    let name = table.name;
    let this_row = table.key_is("=");
    let update = format!(
        "UPDATE {name} SET {column} = ${new} WHERE tenant = $1 AND {this_row} AND {column} = ${old}"
    );
    db.execute(&update, &[key, &old_and_new].concat()).map(drop)
}

/// Takes the secret out of a row that is on its way into the store.
pub(crate) fn clean_row(table: Table, row: &mut Fields, secret: &Secret) -> Result<()> {
    if table.name == Table::PIECES.name
        && row.get("kind") == Some(&Value::Int(PieceKind::List as i64))
    {
        return Ok(());
    }
    for (_, column, encoding) in COLUMNS.iter().filter(|(its, ..)| its.name == table.name) {
        let Some(old) = row.get(column) else { continue };
        if let Some(new) = encoding.clean(old, secret)? {
            row.set(column, new);
        }
    }
    Ok(())
}

impl Encoding {
    /// The value without the secret, if it holds it.
    fn clean(self, old: &Value, secret: &Secret) -> Result<Option<Value<'static>>> {
        let text =
            |bytes: Vec<u8>| Value::Text(String::from_utf8_lossy(&bytes).into_owned().into());
        let blob = |bytes: Vec<u8>| Value::Blob(bytes.into());
        Ok(match (self, old) {
            (Encoding::Text, Value::Text(old)) => secret.remove_from(old.as_bytes()).map(text),
            (Encoding::Json, Value::Text(old)) => secret.remove_from_json(old.as_bytes()).map(text),
            (Encoding::State, Value::Blob(old)) => secret
                .remove_from_json(&unpack(old)?)
                .map(|new| blob(pack_state(&new))),
            (Encoding::Content, Value::Blob(old)) => secret
                .remove_from_any(&unpack(old)?)
                .map(|new| blob(pack(&new))),
            (Encoding::Piece, Value::Blob(old)) => {
                clean_skeleton(Skeleton::unpack(old)?, secret).map(|new| blob(new.pack()))
            }
            _ => None,
        })
    }

    /// The texts in a value, unpacked.
    fn texts(self, value: Value) -> Result<Vec<Vec<u8>>> {
        let literal = |segment| {
            if let Segment::Literal(bytes) = segment {
                Some(bytes)
            } else {
                None
            }
        };
        Ok(match (self, value) {
            (Encoding::Piece, Value::Blob(packed)) => Skeleton::unpack(&packed)?
                .0
                .into_iter()
                .filter_map(literal)
                .collect(),
            (_, Value::Blob(packed)) => vec![unpack(&packed)?],
            (_, Value::Text(text)) => vec![text.into_owned().into_bytes()],
            _ => Vec::new(),
        })
    }
}

fn clean_skeleton(mut skeleton: Skeleton, secret: &Secret) -> Option<Skeleton> {
    let mut changed = false;
    for segment in &mut skeleton.0 {
        if let Segment::Literal(literal) = segment
            && let Some(cleaned) = secret.remove_from_any(literal)
        {
            *literal = cleaned;
            changed = true;
        }
    }
    changed.then_some(skeleton)
}
